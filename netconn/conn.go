package netconn

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/eddy/eddy"
)

// inboxRetry is how long a request waits for room in a loop's inbox.
const inboxRetry = time.Millisecond

// A Conn is a [net.Conn] on one of an engine's loops. Its methods are safe from
// any number of goroutines at once, but may wait, so a callback must not call them.
//
// Errors other than [io.EOF] are [*net.OpError]. If the engine ended the
// connection, they match its reason, such as [eddy.ErrIdleTimeout]; but only the
// deadlines, which can be moved, give [os.ErrDeadlineExceeded].
type Conn struct {
	ref           eddy.Ref
	local, remote net.Addr
	tls           *tls.ConnectionState
	proxy         *eddy.ProxyHeader

	// One Read and one Write run at a time, so a Write is never interleaved.
	readMu, writeMu sync.Mutex

	// mu is shared with the loop, so nothing waits while holding it.
	mu     sync.Mutex
	closed bool // by Close or Abort

	readable     sync.Cond
	dest         []byte        // of the Read that is waiting
	filled       int           // bytes of dest
	ahead        *bytes.Buffer // input that no Read has asked for; nil if none
	paused       bool          // ahead was full
	inputEnd     error         // what follows ahead, once known
	handedOver   chan struct{} // see wakeReader; nil with several processors
	loopWaits    bool          // on handedOver
	readDeadline deadline
	readTimeout  error // kept, as net/http provokes one for every request

	outputEnd     error // why Write is refused
	writeDeadline deadline
	writing       bool
	sendCtx       context.Context // serves every Write until one is interrupted
	cancelSend    context.CancelFunc
}

// handler returns the callbacks that drive a Conn. A new one is offered to take,
// on the loop, and reset if that declines.
func handler(take func(*Conn) bool) eddy.Handler {
	return eddy.Handler{
		Open: func(ec *eddy.Conn) {
			c := &Conn{ref: ec.Ref(), local: ec.LocalAddr(), remote: ec.RemoteAddr(), tls: ec.TLS(), proxy: ec.ProxyHeader()}
			c.readable.L = &c.mu
			if runtime.GOMAXPROCS(0) == 1 {
				c.handedOver = make(chan struct{}, 1)
			}
			ec.SetState(c)
			ec.SetAutoPause(false) // a blocked Write must not hold up a Read
			if !take(c) {
				ec.Abort()
			}
		},
		Data:   func(ec *eddy.Conn, in []byte) int { return connOf(ec).received(ec, in) },
		EOF:    func(ec *eddy.Conn) { connOf(ec).peerFinished() },
		Drain:  func(*eddy.Conn) {}, // a request may be under way
		Closed: func(ec *eddy.Conn, reason error) { connOf(ec).ended(reason) },
	}
}

func connOf(ec *eddy.Conn) *Conn { return ec.State().(*Conn) }

// ended passes the engine's reason on to Read and Write. Input that has arrived
// can still be read.
func (c *Conn) ended(reason error) {
	if reason == nil {
		reason = net.ErrClosed
	} else if errors.Is(reason, os.ErrDeadlineExceeded) {
		reason = finalTimeout{reason}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endOutput(reason)
	c.endInput(reason)
}

// A finalTimeout is one of the engine's timeouts, which end a connection. It must
// not pass for a deadline, or a caller that moves it and tries again would spin.
type finalTimeout struct{ reason error }

func (e finalTimeout) Error() string { return e.reason.Error() }

func (e finalTimeout) Is(target error) bool {
	return target != os.ErrDeadlineExceeded && errors.Is(e.reason, target)
}

// Close ends the calls of Read and Write, and returns at once. The engine goes on
// to deliver all that Write accepted, as [eddy.Conn.Close] describes.
func (c *Conn) Close() error {
	if err := c.markClosed(); err != nil {
		return err
	}
	_ = c.ref.Close() // fails only if the engine has ended the connection
	return nil
}

// Abort is Close that drops the undelivered output and resets the connection, so
// that the peer cannot take half a reply for a whole one. It cannot cut short a
// close that the engine has begun, as after a timeout or once both directions have
// ended.
func (c *Conn) Abort() error {
	if err := c.markClosed(); err != nil {
		return err
	}
	c.onLoop((*eddy.Conn).Abort)
	return nil
}

func (c *Conn) markClosed() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return c.opError("close", net.ErrClosed)
	}
	c.closed = true
	c.inputEnd, c.outputEnd = net.ErrClosed, net.ErrClosed
	c.dropAhead()
	c.readDeadline.stop()
	c.writeDeadline.stop()
	c.readable.Signal()
	c.interruptWrite()
	return nil
}

// onLoop has the loop call f, unless the connection is closing.
func (c *Conn) onLoop(f func(*eddy.Conn)) {
	for errors.Is(c.ref.Do(f), eddy.ErrInboxFull) {
		time.Sleep(inboxRetry)
	}
}

// LocalAddr returns this end's address, which is shared and must not be changed.
func (c *Conn) LocalAddr() net.Addr { return c.local }

// RemoteAddr returns the peer's address, which is shared and must not be changed.
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

// ProxyHeader returns the connection's PROXY header, or nil if it had none.
func (c *Conn) ProxyHeader() *eddy.ProxyHeader { return c.proxy }

func (c *Conn) opError(op string, err error) error {
	return &net.OpError{Op: op, Net: c.local.Network(), Source: c.local, Addr: c.remote, Err: err}
}
