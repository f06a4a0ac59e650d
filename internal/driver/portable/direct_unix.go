//go:build unix

package portable

import (
	"errors"

	"github.com/eddy/eddy/internal/sock"
)

// A directWriter sends from the loop what a socket takes at once, which saves a
// goroutine for nearly every reply.
type directWriter struct {
	attempt func(fd uintptr) // send, bound once
	bufs    [][]byte
	n       int
	err     error
}

// write returns 0, nil if it has sent nothing.
func (w *directWriter) write(s *stream, bufs [][]byte) (int, error) {
	if s.raw == nil {
		return 0, nil
	}
	if w.attempt == nil {
		w.attempt = w.send
	}
	w.bufs = bufs
	if s.raw.Control(w.attempt) != nil || errors.Is(w.err, sock.ErrAgain) {
		return 0, nil
	}
	s.fail(w.err)
	return w.n, w.err
}

func (w *directWriter) send(fd uintptr) { w.n, w.err = sock.SendBuffers(int(fd), w.bufs) }
