package netconn

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"

	"github.com/eddy/eddy"
)

// maxAhead is the most input that waits for a Read before the loop pauses. It
// resumes when half has been read.
const maxAhead = 64 << 10

// aheadPool spares idle connections a buffer.
var aheadPool = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Read waits for input. The error is [io.EOF] only if the peer finished sending
// in good order. The loop reads ahead by up to 64 KiB, plus what the engine has
// received by the time that it pauses.
func (c *Conn) Read(p []byte) (int, error) {
	c.readMu.Lock()
	defer c.readMu.Unlock()
	c.mu.Lock()
	n, err := c.read(p)
	resume := c.paused && (c.ahead == nil || c.ahead.Len() <= maxAhead/2)
	if resume {
		c.paused = false
	}
	c.mu.Unlock()
	if resume {
		c.onLoop((*eddy.Conn).Resume)
	}
	return n, err
}

func (c *Conn) read(p []byte) (int, error) {
	for {
		switch {
		case c.closed:
			return 0, c.opError("read", net.ErrClosed)
		case len(p) == 0:
			return 0, nil
		case c.readDeadline.passed:
			if c.readTimeout == nil {
				c.readTimeout = c.opError("read", os.ErrDeadlineExceeded)
			}
			return 0, c.readTimeout
		case c.ahead != nil:
			return c.readAhead(p), nil
		case c.inputEnd == io.EOF: //nolint:errorlint // a reason that wraps it is no clean end
			return 0, io.EOF
		case c.inputEnd != nil:
			return 0, c.opError("read", c.inputEnd)
		}
		c.dest, c.filled = p, 0
		c.readable.Wait()
		c.dest = nil
		if c.loopWaits {
			c.loopWaits = false
			c.handedOver <- struct{}{}
		}
		if c.filled > 0 {
			return c.filled, nil
		}
	}
}

func (c *Conn) readAhead(p []byte) int {
	n := copy(p, c.ahead.Next(len(p)))
	if c.ahead.Len() == 0 {
		c.dropAhead()
	}
	return n
}

func (c *Conn) dropAhead() {
	if c.ahead != nil {
		c.ahead.Reset()
		aheadPool.Put(c.ahead)
		c.ahead = nil
	}
}

// received copies input straight to a waiting Read, and keeps what it can of the rest.
func (c *Conn) received(ec *eddy.Conn, in []byte) (consumed int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return len(in)
	}
	if c.dest != nil {
		consumed = copy(c.dest[c.filled:], in)
		c.filled += consumed
		defer c.wakeReader(ec)
	}
	if consumed == len(in) {
		return consumed
	}
	if c.ahead == nil {
		c.ahead = aheadPool.Get().(*bytes.Buffer)
	}
	end := min(len(in), consumed+maxAhead-c.ahead.Len())
	c.ahead.Write(in[consumed:end])
	if end < len(in) {
		c.paused = true
		ec.Pause()
	}
	return end
}

// wakeReader has the Read that is waiting return its input.
//
// Of several goroutines that are woken together, only the last runs next. With one
// processor the others queue behind any goroutine that is computing, for 20 ms. So
// there the loop waits for each reader, which in turn makes the loop the next to run.
func (c *Conn) wakeReader(ec *eddy.Conn) {
	c.readable.Signal()
	if c.handedOver == nil {
		ec.Loop().Yield()
		return
	}
	c.loopWaits = true
	c.mu.Unlock()
	defer c.mu.Lock()
	<-c.handedOver
}

func (c *Conn) peerFinished() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endInput(io.EOF)
}

// endInput records the first reason that no more input will come.
func (c *Conn) endInput(reason error) {
	if c.inputEnd == nil {
		c.inputEnd = reason
		c.readable.Signal()
	}
}
