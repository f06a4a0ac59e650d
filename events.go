package eddy

import (
	"net/netip"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/sock"
)

// loopEvents routes a driver's events to their connection, listener or dial. It is a
// type of its own to keep these methods out of the public API.
type loopEvents Loop

func (l *loopEvents) Accepted(t driver.Token, s sock.Socket) {
	l.beginTurn()
	l.listeners[t].accepted(s)
}

func (l *loopEvents) AcceptFailed(t driver.Token, err error) { l.listeners[t].acceptFailed(err) }

func (l *loopEvents) Connected(t driver.Token, local netip.AddrPort, err error) {
	l.beginTurn()
	l.attempts[t].connected(local, err)
}

// beginTurn is for events that can reach a callback before anything has asked for the
// time. The watchdog would take the loop for asleep.
func (l *loopEvents) beginTurn() { (*Loop)(l).now() }

func (l *loopEvents) Received(t driver.Token, p []byte) { l.conns.get(t).received(p) }

func (l *loopEvents) InputEnded(t driver.Token, err error) { l.conns.get(t).inputEnded(err) }

func (l *loopEvents) Sent(t driver.Token, n int, err error) { l.conns.get(t).sent(n, err) }

func (l *loopEvents) Readable(t driver.Token) { l.conns.get(t).readable() }

func (l *loopEvents) Writable(t driver.Token) { l.conns.get(t).writable() }

func (l *loopEvents) Released(t driver.Token) {
	if place := l.conns.place(t); *place != nil {
		l.released.Push(*place)
		*place = nil
		return
	}
	if ln := l.listeners[t]; ln != nil {
		delete(l.listeners, t)
		ln.finish()
	}
	delete(l.attempts, t)
}

// releaseAll stands in for the events that a closed driver no longer sends.
func (l *Loop) releaseAll() {
	for c := range l.allConns {
		(*loopEvents)(l).Released(c.token)
	}
	for t := range l.listeners {
		(*loopEvents)(l).Released(t)
	}
}
