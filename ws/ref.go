package ws

import (
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/eddy/eddy"
)

// A Ref is a handle on a connection that is safe from any goroutine at any time.
// Refs are comparable, and one goroutine's calls take effect in order. From the
// moment the connection starts to close, its methods return [net.ErrClosed] for
// ever, as do those of the zero Ref.
type Ref struct{ conn *Conn }

// Ref returns a handle on c for other goroutines.
func (c *Conn) Ref() Ref { return Ref{c} }

// Send queues a copy of msg as one message, whole or not at all, and does not wait.
// What it accepts goes out before any close frame. Compression happens on the
// caller's goroutine. The errors are those of [Conn.Write] and [eddy.Ref.Send].
func (r Ref) Send(kind Kind, msg []byte) error { return r.send(kind, msg, eddy.Ref.Send) }

// SendWait is Send for a producer that should keep pace with the peer: see
// [eddy.Ref.SendWait]. A callback must not call it.
func (r Ref) SendWait(ctx context.Context, kind Kind, msg []byte) error {
	return r.send(kind, msg, func(to eddy.Ref, frame []byte) error { return to.SendWait(ctx, frame) })
}

// SendPrepared is Send with nothing to check or frame. It still copies p: for many
// receivers it is cheaper to call [Conn.WritePrepared] on each of their loops.
func (r Ref) SendPrepared(p *Prepared) error {
	if !r.enter() {
		return net.ErrClosed
	}
	defer r.conn.gate.leave()
	return r.conn.conn.Ref().Send(p.frame(r.conn.windowBits))
}

var scratch = sync.Pool{New: func() any { return new([]byte) }}

func (r Ref) send(kind Kind, msg []byte, queue func(eddy.Ref, []byte) error) error {
	if !r.enter() {
		return net.ErrClosed
	}
	defer r.conn.gate.leave()
	if err := checkMessage(kind, msg); err != nil {
		return err
	}
	buf := scratch.Get().(*[]byte)
	defer scratch.Put(buf)
	frame := appendMessage(func(n int) []byte { return slices.Grow((*buf)[:0], n) }, kind, msg, r.conn.windowBits)
	if cap(frame) <= maxKeptBuffer {
		*buf = frame
	}
	return queue(r.conn.conn.Ref(), frame)
}

// Do runs f on the connection's loop, soon, as one of its callbacks. If Do returns
// nil, f will run before Closed, though the connection may have started to close by
// then. It refuses with [eddy.ErrInboxFull].
func (r Ref) Do(f func(*Conn)) error {
	if !r.enter() {
		return net.ErrClosed
	}
	defer r.conn.gate.leave()
	return r.conn.conn.Ref().Do(func(*eddy.Conn) { f(r.conn) })
}

// Close calls [Conn.Close] on the loop, after the requests accepted so far. It does
// not wait. The errors are those of Do and of Conn.Close.
func (r Ref) Close(code Code, reason string) error {
	if err := checkOwnCode(code); err != nil {
		return err
	}
	err := r.Do(func(c *Conn) { _ = c.Close(code, reason) }) // or it is closing already
	if err == nil {
		r.conn.gate.shut()
	}
	return err
}

func (r Ref) enter() bool { return r.conn != nil && r.conn.gate.enter() }

// A gate counts the calls of a Ref that are under way, so that the loop can put the
// close frame behind them with no lock to wait for.
type gate struct{ word atomic.Uint32 }

const (
	gateShut = 1 << iota
	gateUsed
	gateCall // the unit of the count
)

func (g *gate) enter() bool {
	for {
		word := g.word.Load()
		if word&gateShut != 0 {
			return false
		}
		if g.word.CompareAndSwap(word, (word|gateUsed)+gateCall) {
			return true
		}
	}
}

func (g *gate) leave() { g.word.Add(^uint32(gateCall - 1)) }

// shut lets no more calls in, and reports whether there has ever been one.
func (g *gate) shut() (used bool) { return g.word.Or(gateShut)&gateUsed != 0 }

func (g *gate) busy() bool { return g.word.Load() >= gateCall }
