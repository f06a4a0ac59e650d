package aof

import (
	"strconv"

	"github.com/eddy/eddy/resp"
)

// maxIdleBatchBytes is the most memory that an empty Batch keeps.
const maxIdleBatchBytes = 1 << 20

// A Batch collects the effects of one command or transaction. The zero value
// is empty. Its methods copy their arguments, and times are Unix milliseconds.
//
// No record reads one key and writes another, and none can fail. So each
// replays in a compacted file whether or not the scan had come to its key.
type Batch struct {
	records []byte
	count   int
}

// Empty reports whether b holds no effect.
func (b *Batch) Empty() bool { return b.count == 0 }

// Size returns the bytes in the records of b.
func (b *Batch) Size() int { return len(b.records) }

// Set records that key has value until expiresAt, or for ever if that is 0.
func (b *Batch) Set(key, value []byte, expiresAt int64) {
	if expiresAt == 0 {
		b.begin("*3\r\n$3\r\nSET\r\n").bulk(key).bulk(value)
		return
	}
	b.begin("*5\r\n$3\r\nSET\r\n").bulk(key).bulk(value).bulk([]byte("PXAT")).number(expiresAt)
}

// Delete records that key was deleted, expired or evicted.
func (b *Batch) Delete(key []byte) { b.begin("*2\r\n$3\r\nDEL\r\n").bulk(key) }

// Expire records that key now lasts until at, or for ever if that is 0.
func (b *Batch) Expire(key []byte, at int64) {
	if at == 0 {
		b.begin("*2\r\n$7\r\nPERSIST\r\n").bulk(key)
		return
	}
	b.begin("*3\r\n$9\r\nPEXPIREAT\r\n").bulk(key).number(at)
}

// Append records that suffix was added to the value of key.
func (b *Batch) Append(key, suffix []byte) {
	b.begin("*3\r\n$6\r\nAPPEND\r\n").bulk(key).bulk(suffix)
}

// SetRange records that part was written over the value of key, from offset.
func (b *Batch) SetRange(key []byte, offset int, part []byte) {
	b.begin("*4\r\n$8\r\nSETRANGE\r\n").bulk(key).number(int64(offset)).bulk(part)
}

// Flush records that every key was deleted.
func (b *Batch) Flush() { b.begin("*1\r\n$8\r\nFLUSHALL\r\n") }

func (b *Batch) begin(head string) *Batch {
	b.records = append(b.records, head...)
	b.count++
	return b
}

func (b *Batch) bulk(p []byte) *Batch {
	b.records = resp.AppendBulk(b.records, p)
	return b
}

func (b *Batch) number(n int64) *Batch {
	var digits [20]byte
	return b.bulk(strconv.AppendInt(digits[:0], n, 10))
}

var (
	multiRecord = []byte("*1\r\n$5\r\nMULTI\r\n")
	execRecord  = []byte("*1\r\n$4\r\nEXEC\r\n")
)

// copyTo adds the records to q, so that they replay all or not at all, and
// returns their size.
func (b *Batch) copyTo(q *queue) int {
	before := q.size
	if b.count > 1 {
		q.add(multiRecord)
	}
	q.add(b.records)
	if b.count > 1 {
		q.add(execRecord)
	}
	return q.size - before
}

func (b *Batch) reset() {
	b.records, b.count = b.records[:0], 0
	if cap(b.records) > maxIdleBatchBytes {
		b.records = nil
	}
}
