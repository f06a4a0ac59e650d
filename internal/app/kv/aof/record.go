package aof

import (
	"bytes"
	"errors"
	"fmt"
	"math"
)

const (
	maxArgBytes = 512 << 20
	maxArgs     = math.MaxInt32
)

// errShort means that the bytes are the beginning of a well-formed record.
var errShort = errors.New("the record is incomplete")

// A kind says what a record is for.
type kind int

const (
	unknown kind = iota
	write
	multi
	exec
	selectDB
)

// kindOf knows the commands that a Batch holds, and the others that a plain
// file of Redis's can have if it holds only strings.
func kindOf(name []byte) kind {
	var upper [len("INCRBYFLOAT")]byte
	if len(name) > len(upper) {
		return unknown
	}
	for i, c := range name {
		if upper[i] = c; 'a' <= c && c <= 'z' {
			upper[i] -= 'a' - 'A'
		}
	}
	switch string(upper[:len(name)]) {
	case "SET", "DEL", "PEXPIREAT", "PERSIST", "APPEND", "SETRANGE", "FLUSHALL",
		"SETNX", "SETEX", "PSETEX", "GETSET", "GETDEL", "MSET", "MSETNX",
		"INCR", "DECR", "INCRBY", "DECRBY", "INCRBYFLOAT",
		"UNLINK", "RENAME", "RENAMENX", "EXPIRE", "PEXPIRE", "EXPIREAT", "FLUSHDB":
		return write
	case "MULTI":
		return multi
	case "EXEC":
		return exec
	case "SELECT":
		return selectDB
	}
	return unknown
}

// A record is one command of the file.
type record struct {
	kind kind
	args [][]byte
}

// parse reads the record at the start of p, and returns its size. Unlike the
// parser for clients it lets no byte go unchecked, since only the framing can
// tell damage from a record that was cut short.
func (r *record) parse(p []byte, argLimit int) (size int, err error) {
	count, size, err := parseLength(p, '*', argLimit)
	if err != nil {
		return 0, err
	}
	if count == 0 {
		return 0, errors.New("the record is empty")
	}
	r.args = r.args[:0]
	for i := range count {
		length, n, err := parseLength(p[size:], '$', maxArgBytes)
		if err != nil {
			return 0, err
		}
		if size += n; length > len(p)-size {
			return 0, errShort
		}
		r.args = append(r.args, p[size:size+length:size+length])
		if err := parseLineEnd(p[size+length:]); err != nil {
			return 0, err
		}
		size += length + 2
		if i > 0 {
			continue
		}
		if r.kind = kindOf(r.args[0]); r.kind == unknown {
			return 0, fmt.Errorf("%.40q is not a command that writes strings", r.args[0])
		}
	}
	return size, nil
}

// parseLength reads a line such as "$12\r\n".
func parseLength(p []byte, mark byte, limit int) (length, size int, err error) {
	if len(p) == 0 {
		return 0, 0, errShort
	}
	if p[0] != mark {
		return 0, 0, fmt.Errorf("found %q in place of %q", p[:min(len(p), 16)], mark)
	}
	for size = 1; size < len(p) && '0' <= p[size] && p[size] <= '9'; size++ {
		digit := int(p[size] - '0')
		if length > (limit-digit)/10 || size > 1 && length == 0 {
			return 0, 0, fmt.Errorf("the length %q is out of range", p[:size+1])
		}
		length = length*10 + digit
	}
	if size == 1 && len(p) > 1 {
		return 0, 0, fmt.Errorf("found %q in place of a length", p[1:2])
	}
	return length, size + 2, parseLineEnd(p[size:])
}

func parseLineEnd(p []byte) error {
	switch {
	case len(p) >= 2 && p[0] == '\r' && p[1] == '\n':
		return nil
	case len(p) == 0 || len(p) == 1 && p[0] == '\r':
		return errShort
	}
	return fmt.Errorf("found %q in place of the line end \"\\r\\n\"", p[:min(len(p), 2)])
}

// Bounds on the search of goodRecordsAt, which keep it linear.
const (
	convincingRecords = 8
	maxSearchArgs     = 64
)

// goodRecordsAt looks into p, a record that claims to go on past the end of the
// file, for records of the file that it would swallow. It returns where they
// start, or -1. A value may hold something like a record too, so they have to
// be many or to go on to the end.
func goodRecordsAt(p []byte) int {
	var r record
	for at := 0; ; {
		i := bytes.Index(p[at:], []byte("\r\n*"))
		if i < 0 {
			return -1
		}
		at += i + 2
		rest := p[at:]
		for count := 0; ; count++ {
			size, err := r.parse(rest, maxSearchArgs)
			if count == convincingRecords || count > 0 && errors.Is(err, errShort) {
				return at
			}
			if err != nil {
				break
			}
			rest = rest[size:]
		}
	}
}
