package kv

import (
	"bytes"
	"strconv"

	"github.com/eddy/eddy/internal/app/kv/keyspace"
	"github.com/eddy/eddy/resp"
)

// scanStride is the most buckets that a scan visits under one hold of a lock.
const scanStride = 256

// walk goes on from cursor, a bucket at a time, until visit has returned false or
// every key has been seen. It returns the next cursor, which is 0 at the end.
//
// A cursor is a shard's index above that shard's own 32-bit cursor.
func (x *executor) walk(cursor uint64, visit func(*shard, keyspace.Entry) (more bool)) uint64 {
	index, at := int(cursor>>32%shardCount), uint32(cursor)
	for more := true; more && index < shardCount; {
		x.visit(index, func(sh *shard) {
			for range scanStride {
				at = sh.Scan(at, func(e keyspace.Entry) { more = visit(sh, e) && more })
				if at == 0 || !more {
					return
				}
			}
		})
		if at == 0 {
			index++
		}
	}
	return uint64(index%shardCount)<<32 | uint64(at)
}

// A listing gathers the live keys that match a pattern.
type listing struct {
	x       *executor
	pattern []byte
	encoded []byte
	count   int
}

func (l *listing) tooLarge() bool { return int64(len(l.encoded)) > l.x.reply.room }

func (l *listing) consider(sh *shard, e keyspace.Entry) (more bool) {
	if key := sh.Key(e); matchGlob(l.pattern, key) && !l.x.isExpired(sh.Deadline(e)) && !l.tooLarge() {
		l.encoded = resp.AppendBulk(l.encoded, key)
		l.count++
	}
	return !l.tooLarge()
}

func (x *executor) keys(args [][]byte) error {
	x.lock(allShards)
	list := listing{x: x, pattern: args[1]}
	for i := range x.store.shards {
		sh := &x.store.shards[i]
		for e := range sh.All() {
			if !list.consider(sh, e) {
				return errReplyTooLarge
			}
		}
	}
	return x.reply.encodedArray(list.count, list.encoded)
}

func (x *executor) scan(args [][]byte) error {
	cursor, ok := parseCursor(args[1])
	if !ok {
		return replyError("ERR invalid cursor")
	}
	list := listing{x: x, pattern: []byte("*")}
	count, wantsStrings := int64(10), true
	for opts := args[2:]; len(opts) > 0; opts = opts[2:] {
		switch {
		case len(opts) < 2:
			return errSyntax
		case is(opts[0], "count"):
			if count, ok = resp.ParseInt(opts[1]); !ok {
				return errNotInteger
			}
			if count < 1 {
				return errSyntax
			}
		case is(opts[0], "match"):
			list.pattern = opts[1]
		case is(opts[0], "type"):
			wantsStrings = is(opts[1], "string")
		default:
			return errSyntax
		}
	}
	cursor = x.walk(cursor, func(sh *shard, e keyspace.Entry) bool {
		count--
		return (!wantsStrings || list.consider(sh, e)) && count > 0
	})
	if list.tooLarge() {
		return errReplyTooLarge
	}
	x.reply.array(2)
	x.reply.texts(strconv.FormatUint(cursor, 10))
	return x.reply.encodedArray(list.count, list.encoded)
}

// parseCursor takes what C's strtoul does: also a sign, or nothing at all.
func parseCursor(arg []byte) (cursor uint64, ok bool) {
	digits := excerpt(arg, maxExcerpt)
	if len(digits) == 0 {
		return 0, true
	}
	digits, negative := bytes.CutPrefix(digits, []byte("-"))
	if !negative {
		digits = bytes.TrimPrefix(digits, []byte("+"))
	}
	cursor, err := strconv.ParseUint(string(digits), 10, 64)
	if negative {
		cursor = -cursor
	}
	return cursor, err == nil
}
