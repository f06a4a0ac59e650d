package aof

import "sync"

const chunkBytes = 256 << 10

var chunkPool = sync.Pool{New: func() any { return new([chunkBytes]byte) }}

// A queue holds bytes on their way to a file. It is made of chunks so that
// growing, which happens under locks, never copies what it already holds.
type queue struct {
	chunks [][]byte
	size   int
}

func (q *queue) add(p []byte) {
	q.size += len(p)
	for len(p) > 0 {
		if len(q.chunks) == 0 || len(q.chunks[len(q.chunks)-1]) == chunkBytes {
			q.chunks = append(q.chunks, chunkPool.Get().(*[chunkBytes]byte)[:0])
		}
		last := &q.chunks[len(q.chunks)-1]
		n := min(len(p), chunkBytes-len(*last))
		*last, p = append(*last, p[:n]...), p[n:]
	}
}

// takeFrom moves all of other to the end of q.
func (q *queue) takeFrom(other *queue) {
	q.chunks = append(q.chunks, other.chunks...)
	q.size += other.size
	clear(other.chunks)
	other.chunks, other.size = other.chunks[:0], 0
}

// writeTo moves the bytes to the end of f. After an error the chunk that failed
// is still queued, and another call writes it over whatever part of it got there.
func (q *queue) writeTo(f *logFile) error {
	for i, chunk := range q.chunks {
		if _, err := f.WriteAt(chunk, f.size); err != nil {
			q.chunks = q.chunks[i:]
			return err
		}
		f.size += int64(len(chunk))
		q.size -= len(chunk)
		q.chunks[i] = nil
		chunkPool.Put((*[chunkBytes]byte)(chunk[:chunkBytes]))
	}
	q.chunks = q.chunks[:0]
	return nil
}
