package netconn

import (
	"cmp"
	"fmt"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eddy/eddy"
)

const (
	// The length of the queue of connections that wait for Accept.
	defaultBacklog = 4096
	maxBacklog     = 1 << 16

	// lastCallTime is how long after a listener's close its connections have to finish
	// their set-up and be accepted. It equals the engine's patience in a drain.
	lastCallTime = time.Second
	// setupPoll is the time between looks at whether any set-up is left.
	setupPoll = 5 * time.Millisecond
)

var errEngineStopped = fmt.Errorf("%w: %w", net.ErrClosed, eddy.ErrShutdown)

// A Listener is a [net.Listener] on an engine. Its methods are safe from any
// goroutine, but Accept and Close wait, so a callback must not call them.
type Listener struct {
	engine *eddy.Engine
	inner  *eddy.Listener
	queue  chan *Conn
	open   atomic.Int64 // connections between Open and Closed

	mu      sync.Mutex
	closed  bool // by Close
	stopped bool // queue is closed
}

// Listen opens addr on e as [eddy.Engine.Listen] does. opts may be nil.
//
// The engine accepts connections as they come. They wait for Accept in a queue
// of opts.Backlog (4096 by default, at most 65,536), and further ones are reset.
func Listen(e *eddy.Engine, addr string, opts *eddy.ListenOptions) (*Listener, error) {
	return listen(e, opts, func(h eddy.Handler, o *eddy.ListenOptions) (*eddy.Listener, error) {
		if runtime.GOOS == "windows" {
			o.Backlog = 0 // the kernel's queue cannot be set there, but ours can
		}
		return e.Listen(addr, h, o)
	})
}

// AdoptListener is Listen for a listener that is already open, such as one from
// package restart. It takes over from as [eddy.Engine.AdoptListener] does.
func AdoptListener(e *eddy.Engine, from net.Listener, opts *eddy.ListenOptions) (*Listener, error) {
	return listen(e, opts, func(h eddy.Handler, o *eddy.ListenOptions) (*eddy.Listener, error) {
		return e.AdoptListener(from, h, o)
	})
}

func listen(e *eddy.Engine, opts *eddy.ListenOptions, start func(eddy.Handler, *eddy.ListenOptions) (*eddy.Listener, error)) (*Listener, error) {
	o := *cmp.Or(opts, &eddy.ListenOptions{})
	ln := &Listener{engine: e, queue: make(chan *Conn, min(cmp.Or(max(o.Backlog, 0), defaultBacklog), maxBacklog))}
	h := handler(ln.enqueue)
	ended := h.Closed
	h.Closed = func(c *eddy.Conn, reason error) {
		ln.open.Add(-1)
		ended(c, reason)
	}
	var err error
	if ln.inner, err = start(h, &o); err != nil {
		return nil, err
	}
	go ln.stopWithEngine(o.TLS != nil || len(o.ProxyFrom) > 0 || o.Admit != nil)
	return ln, nil
}

// enqueue reports whether there was room for c.
func (ln *Listener) enqueue(c *Conn) bool {
	ln.open.Add(1)
	ln.mu.Lock()
	defer ln.mu.Unlock()
	if ln.stopped {
		return false
	}
	select {
	case ln.queue <- c:
		return true
	default:
		return false
	}
}

// stopWithEngine ends the queue once nothing more can join it.
func (ln *Listener) stopWithEngine(hasSetup bool) {
	<-ln.inner.Done()
	ln.awaitTurn() // the last connections may still be on their way to their loops
	if hasSetup {
		ln.awaitSetups()
	}
	ln.mu.Lock()
	defer ln.mu.Unlock()
	ln.stopped = true
	close(ln.queue)
}

// awaitTurn waits until every loop has got through what is in its inbox now.
func (ln *Listener) awaitTurn() {
	var turned sync.WaitGroup
	for _, l := range ln.engine.Loops() {
		turned.Add(1)
		if l.Do(func(*eddy.Loop) { turned.Done() }) != nil {
			turned.Done()
		}
	}
	turned.Wait()
}

// awaitSetups waits for PROXY headers and handshakes. None is left if ln has opened
// every connection of the engine; beside other connections, only time can tell.
func (ln *Listener) awaitSetups() {
	ln.awaitTurn() // the statistics are those of a turn's end
	for deadline := time.Now().Add(lastCallTime); time.Now().Before(deadline); {
		if ln.engine.Stats().Conns <= ln.open.Load() {
			return
		}
		select {
		case <-time.After(setupPoll):
		case <-ln.engine.Done():
			return
		}
	}
}

// Accept waits for the next connection, which is a [*Conn], or with TLS a
// [*TLSConn].
//
// After Close, or when the engine shuts down, it first returns the connections that the
// engine has already accepted, allowing a second for their set-up. Then the error matches
// [net.ErrClosed], and unless Close was called also [eddy.ErrShutdown].
func (ln *Listener) Accept() (net.Conn, error) {
	if c, ok := <-ln.queue; ok {
		return c.public(), nil
	}
	ln.mu.Lock()
	defer ln.mu.Unlock()
	if ln.closed {
		return nil, ln.opError("accept", net.ErrClosed)
	}
	return nil, ln.opError("accept", errEngineStopped)
}

// Close frees the address and ends the calls of Accept. Connections carry on, even
// those that Accept has yet to return: another process that shares the socket cannot
// serve them. Any that Accept has not taken after a second are reset.
func (ln *Listener) Close() error {
	ln.mu.Lock()
	already := ln.closed
	ln.closed = true
	ln.mu.Unlock()
	ln.inner.Close()
	<-ln.inner.Done()
	if already {
		return ln.opError("close", net.ErrClosed)
	}
	time.AfterFunc(lastCallTime, func() {
		for c := range ln.queue {
			_ = c.Abort() // nobody else has c, so it is open
		}
	})
	return nil
}

// Addr returns the address that ln listens on.
func (ln *Listener) Addr() net.Addr { return ln.inner.Addr() }

func (ln *Listener) opError(op string, err error) error {
	return &net.OpError{Op: op, Net: ln.Addr().Network(), Addr: ln.Addr(), Err: err}
}
