package eddy

import (
	"container/list"
	"fmt"
	"net"
	"sync/atomic"

	"github.com/eddy/eddy/internal/sock"
)

var errDisplaced = fmt.Errorf("eddy: Config.MaxConns is reached, and this peer had been longest in its handshake: %w", ErrHandshakeTimeout)

// unopened holds a loop's accepted connections that are still being set up. At
// the connection limit the oldest makes way for a newcomer, or peers that never
// finish a handshake could fill every place.
type unopened struct {
	conns list.List    // of *Conn, oldest first
	spare atomic.Int64 // their number, less the newcomers on their way
}

func (u *unopened) add(c *Conn) {
	c.rare.setup.place = u.conns.PushBack(c)
	u.spare.Add(1)
}

func (u *unopened) remove(c *Conn) {
	if s := c.rare.setup; s.place != nil {
		u.conns.Remove(s.place)
		s.place = nil
		u.spare.Add(-1)
	}
}

// displace finds a place for s at the connection limit, or refuses it.
func (ln *Listener) displace(s sock.Socket, local *net.Addr) {
	e := ln.loop.engine
	l := ln.loop
	for _, other := range e.loops {
		if other.unopened.spare.Load() > l.unopened.spare.Load() {
			l = other
		}
	}
	if l.unopened.spare.Load() <= 0 {
		ln.refuse(ln.loop, s)
		return
	}
	l.unopened.spare.Add(-1)
	e.holds.Add(1)
	if !l.post(func(*Loop) { ln.takePlace(l, s, local) }) {
		s.Discard()
		e.release()
	}
}

func (ln *Listener) takePlace(l *Loop, s sock.Socket, local *net.Addr) {
	defer l.engine.release()
	l.unopened.spare.Add(1)
	if l.admit() {
		ln.newConn(l, s, local).attach(s)
		return
	}
	oldest := l.unopened.conns.Front()
	if oldest == nil {
		ln.refuse(l, s)
		return
	}
	l.engine.conns.Add(1) // one too many until either has gone
	l.hold()
	c := ln.newConn(l, s, local)
	c.attach(s) // which asks Admit, unless a PROXY header has to come first
	if !c.has(ended) {
		oldest.Value.(*Conn).abort(errDisplaced)
	}
}
