package resp

import (
	"errors"

	"github.com/eddy/eddy"
)

// A Conn is one client of a [Server]. Its methods never block, and are for callbacks of
// its own loop only. While it is idle it holds no buffer and no table of arguments.
type Conn struct {
	transport *eddy.Conn
	server    *Server
	batch     *batch // while commands run
	state     any
	version   Version
	parser    Parser

	draining bool
	closing  bool
	owed     int // while draining, the input that is still to be run
	reason   error
}

// Conn returns the engine's connection, for its addresses, loop, Ref, timers and
// limits. Write, pause and close through c, which keeps them in order with its batch.
func (c *Conn) Conn() *eddy.Conn { return c.transport }

// State returns the value given to SetState.
func (c *Conn) State() any { return c.state }

// SetState stores a value of the server's own with the connection.
func (c *Conn) SetState(v any) { c.state = v }

// Version returns the version in which replies are written. It starts as [RESP2].
func (c *Conn) Version() Version { return c.version }

// SetVersion changes the version of the replies written from now on, as HELLO does.
func (c *Conn) SetVersion(v Version) { c.version = v }

// SetLimits replaces the limits on the client's commands, from the very next one. While
// they say Unauthenticated, a client that is behind with its replies is not read from.
func (c *Conn) SetLimits(limits Limits) {
	c.parser.Limits = limits
	// Many clients write a whole pipeline before they read.
	c.transport.SetAutoPause(limits.Unauthenticated && !c.closing)
}

// Pause stops running and reading the client's commands, from the very next one.
func (c *Conn) Pause() {
	c.endBatchSoon()
	c.transport.Pause()
}

// Resume undoes Pause.
func (c *Conn) Resume() { c.transport.Resume() }

// Close runs no more commands, sends the replies that have been written or reserved,
// and closes the connection, as QUIT does. Later writes are dropped.
func (c *Conn) Close() { c.CloseWithError(nil) }

// CloseWithError is Close with a reason for [Server].Closed to get.
func (c *Conn) CloseWithError(reason error) {
	if c.closing {
		return
	}
	c.closing, c.reason = true, reason
	if c.batch != nil {
		c.batch.close()
	} else {
		c.closeTransport()
	}
}

// closeTransport lets the client take large replies at its own pace, which the
// engine's CloseTimeout would not.
func (c *Conn) closeTransport() {
	t := c.transport
	if !t.Congested() {
		t.CloseWithError(c.reason)
		return
	}
	t.SetAutoPause(false) // the client may not read until it has sent everything
	t.Resume()
	t.AfterFlush(func(t *eddy.Conn) { t.CloseWithError(c.reason) })
}

// data runs one batch. The engine calls it again for the rest.
func (c *Conn) data(in []byte) int {
	switch {
	case c.closing:
		return len(in)
	case c.transport.Congested() || len(in) < c.parser.Need():
		return 0
	}
	b := c.beginBatch()
	defer c.leaveBatch(b)
	consumed := c.runCommands(b, in)
	c.endBatch(b)
	if c.closing {
		return len(in)
	}
	return consumed
}

func (c *Conn) runCommands(b *batch, in []byte) (consumed int) {
	limit := min(len(in), batchBytes)
	if c.draining {
		limit = min(limit, c.owed)
	}
	var timer batchTimer
	for consumed < limit && len(b.out) < b.room && timer.allowsMore(c.transport.Loop()) {
		args, n, err := c.parser.Parse(in[consumed:], b.args)
		if cap(args) != cap(b.args) {
			b.args = args
		}
		if n == 0 {
			c.checkUnfinished(len(in)-consumed, err)
			break
		}
		consumed += n
		if len(args) > 0 {
			b.ran, b.whole = true, b.extent()
			c.server.Handle(c, args)
		}
	}
	if c.draining {
		c.owed -= consumed
	}
	c.closeIfDrained(b)
	return consumed
}

func (c *Conn) closeIfDrained(b *batch) {
	if c.draining && c.owed <= 0 && !b.awaits {
		c.Close()
	}
}

// checkUnfinished refuses a command, of which size bytes have come, if it can never be
// run.
func (c *Conn) checkUnfinished(size int, err error) {
	if err == nil {
		if max(size+1, c.parser.Need()) <= c.transport.Limits().MaxInput {
			return
		}
		err = malformed(0, "command is larger than the input limit")
	}
	if bad, ok := errors.AsType[*ProtocolError](err); ok {
		c.WriteError("ERR Protocol error: " + bad.Reason)
	}
	c.CloseWithError(err)
}

// drain draws the line at what has arrived, as a busy client's input is never empty.
func (c *Conn) drain() {
	c.draining, c.owed = true, len(c.transport.Unconsumed())
	if c.owed == 0 {
		c.Close()
	}
}

func (c *Conn) closed(err error) {
	c.closing = true
	if c.reason != nil && !errors.Is(err, c.reason) {
		err = errors.Join(c.reason, err)
	}
	if c.server.Closed != nil {
		c.server.Closed(c, err)
	}
}
