package ws

import (
	"cmp"

	"github.com/eddy/eddy"
)

// Traffic only sets a flag. One timer on the loop's wheel looks at it once a period.

const (
	// A ping waits behind earlier output, in both kernels and in any proxy, where it
	// cannot be seen. So the peer gets another period for each backlogStep that it
	// is not known to have read, up to about what those buffers can hold.
	backlogStep = 64 << 10
	maxBacklog  = 16 << 20
)

// A pulse holds positions in the connection's output.
type pulse struct {
	pingEnd  int64 // of the latest ping
	read     int64 // by the peer, as a pong has shown
	patience int   // the looks left for an answer; 0 if none is awaited
}

// notePong must not take the answer to an earlier [Conn.Ping] for the heartbeat's, or
// the peer would lose its time for the output between the two. That to a later one
// counts, as a peer may answer only its latest ping.
func (c *Conn) notePong(payload []byte) {
	if len(payload) == 0 || c.has(pinged) {
		c.pulse.read = c.pulse.pingEnd
	}
}

func (c *Conn) startHeartbeat() {
	if period := c.server.heartbeat(); period > 0 {
		c.timer = c.conn.After(period, func(ec *eddy.Conn) { from(ec).look() })
	}
}

func (c *Conn) stopHeartbeat() {
	if c.timer != nil {
		c.timer.Stop()
	}
	c.hear()
}

func (c *Conn) hear() {
	if c.flags |= heard; c.has(overdue) {
		c.pardon()
	}
}

func (c *Conn) look() {
	// Unlike Every, this leaves a whole period between looks on a loop that ran late.
	c.timer.Reset(c.server.heartbeat())
	p := &c.pulse
	switch {
	case c.has(overdue):
	case c.has(heard) || p.patience == 0:
		c.flags &^= heard
		c.expectAnswer()
	case c.conn.Written() < p.pingEnd: // a peer that takes nothing is for StallTimeout
	default:
		if p.patience--; p.patience == 0 {
			c.condemn()
		}
	}
}

// expectAnswer pings even a peer that is talking, as proxies drop a connection on
// which the server is silent. With one ping out at a time, a pong says which it answers.
func (c *Conn) expectAnswer() {
	p := &c.pulse
	if p.read == p.pingEnd {
		if c.writeControl(Ping, nil) != nil {
			p.patience = 0
			return
		}
		c.flags &^= pinged
		p.pingEnd = c.conn.Written() + int64(c.conn.Queued())
	}
	p.patience = 1 + int(min(p.pingEnd-p.read, maxBacklog)/backlogStep)
}

// condemn leaves the verdict to the engine, which knows whether the silence is the
// peer's or comes from a pause in reading.
func (c *Conn) condemn() {
	c.flags |= overdue
	limit, own := c.server.heartbeat(), c.conn.Limits().ReadIdleTimeout
	if c.needRare().readIdle = own; own > 0 {
		limit = min(limit, own)
	}
	_ = c.conn.SetLimits(eddy.Limits{ReadIdleTimeout: limit}) // contradicts no other limit
}

func (c *Conn) pardon() {
	c.flags &^= overdue
	_ = c.conn.SetLimits(eddy.Limits{ReadIdleTimeout: cmp.Or(c.rare.readIdle, -1)})
}
