package resp

import (
	"bytes"
	"context"
	"errors"

	"github.com/eddy/eddy"
)

var errDeferredTwice = errors.New("resp: the deferred reply has already been given")

// Await runs slow work on another goroutine, and then calls then on the loop to write
// the reply. The client's later commands wait meanwhile, so they see its effects. It is
// for [Server].Handle and for then itself, and must be the last thing that they do.
//
// Work must not use c or the command's arguments: copy them. then is called exactly
// once, with the errors of [eddy.Await]; if the work is refused, at once.
func Await[T any](c *Conn, work func(context.Context) (T, error), then func(c *Conn, result T, err error)) {
	err := eddy.Await(c.transport, work, func(_ *eddy.Conn, result T, err error) {
		b := c.beginBatch()
		defer c.leaveBatch(b)
		b.ran, b.resumed = true, true
		then(c, result, err)
		c.closeIfDrained(b)
		c.endBatch(b)
	})
	if err != nil {
		then(c, *new(T), err)
	} else if b := c.batch; b != nil {
		b.awaits, b.room = true, 0
	}
}

// A Deferred is the place of a reply that is not ready. It is for its connection's
// loop only.
type Deferred struct {
	slot   *eddy.Slot // nil until the batch ends, or if the connection has closed
	early  []byte
	filled bool
}

// Defer keeps the place of the current command's reply, and lets later commands run, as
// a proxy does. Their replies, and a close, wait until it is filled, so it must be.
// After [eddy.Limits].MaxPending of them, the client's commands wait too.
func (c *Conn) Defer() *Deferred {
	d, b := new(Deferred), c.writing()
	b.inserts = append(b.inserts, insert{at: len(b.out), deferred: d})
	b.room = 0 // the engine counts the slots, and so must have this one
	c.wrote(b, b.out)
	return d
}

// Fill gives a copy of the encoded reply. If the client has gone, the reply is dropped.
// Fill panics if it is called twice.
func (d *Deferred) Fill(encoded []byte) {
	if d.filled {
		panic(errDeferredTwice)
	}
	d.filled = true
	if d.slot != nil {
		_ = d.slot.Fill(encoded) // Closed has the reason
	} else {
		d.early = bytes.Clone(encoded)
	}
}

func (d *Deferred) place(c *Conn) (err error) {
	if d.slot, err = c.reserveSlot(); err == nil && d.filled {
		err, d.early = d.slot.Fill(d.early), nil
	}
	return err
}

// A Hold keeps replies from being sent. Its methods are safe from any goroutine and do
// not wait. One of them must be called; later calls, and those of the zero Hold, do
// nothing. Their errors are those of [eddy.Loop.Do], and mean that nothing was done.
type Hold struct {
	transport *eddy.Conn
	slot      *eddy.Slot
}

// Hold keeps back all replies of the current batch, also those already written, and
// whatever follows them, until the hold is released: for instance when a log has been
// synced. Later commands still run, until [eddy.Limits].HighWater bytes or MaxPending
// holds are waiting. A close waits too. Call it once a batch, from [Server].EndBatch.
func (c *Conn) Hold() Hold {
	c.endBatchSoon()
	slot, err := c.reserveSlot()
	if err != nil {
		return Hold{} // closed, so no reply of this batch will be sent
	}
	return Hold{c.transport, slot}
}

// Release lets the replies go, up to the connection's next hold, once its earlier
// holds have been released too.
func (h Hold) Release() error { return h.settle(false) }

// Abort resets the connection, so that the replies are never sent.
func (h Hold) Abort() error { return h.settle(true) }

func (h Hold) settle(abort bool) error {
	if h.slot == nil {
		return nil
	}
	// Not through the Ref, which refuses as soon as a close starts to wait for this.
	return h.transport.Loop().Do(func(*eddy.Loop) {
		if h.slot.Fill(nil) == nil && abort {
			h.transport.Abort()
		}
	})
}
