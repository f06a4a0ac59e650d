package resp

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/eddy/eddy"
)

// inboxRetry is how long a loop whose inbox is full is given to empty it.
const inboxRetry = 10 * time.Millisecond

// A Barrier keeps replies from being sent. Its methods are safe from any goroutine at
// any time, and do not wait. One of them must be called; later calls do nothing.
type Barrier struct {
	transport *eddy.Conn
	slot      *eddy.Slot // nil if the connection had closed
	settled   atomic.Bool
}

// PlaceBarrier keeps back all replies of the current batch, also those already written,
// and whatever follows them, until the barrier is released: for instance when a log has
// been synced. Later commands still run, until [eddy.Limits].HighWater bytes or
// MaxPending barriers are waiting. A close waits too. Call it once a batch, from
// [Server].EndBatch.
func (c *Conn) PlaceBarrier() *Barrier {
	c.endBatchSoon()
	slot, _ := c.forceSlot() // if c has closed, no reply of this batch will be sent
	return &Barrier{transport: c.transport, slot: slot}
}

// Release lets the replies go, up to the connection's next barrier, once its earlier
// barriers have been released too.
func (b *Barrier) Release() { b.settle(func(*eddy.Loop) { _ = b.slot.Fill(nil) }) }

// Abort resets the connection, so that the replies are never sent.
func (b *Barrier) Abort() { b.settle(func(*eddy.Loop) { b.transport.Abort() }) }

func (b *Barrier) settle(f func(*eddy.Loop)) {
	if b.slot != nil && !b.settled.Swap(true) {
		b.post(f)
	}
}

// post does not use the Ref, which refuses as soon as a close starts to wait for the
// barrier. A loop that has stopped has closed the connection.
func (b *Barrier) post(f func(*eddy.Loop)) {
	if err := b.transport.Loop().Do(f); errors.Is(err, eddy.ErrInboxFull) {
		time.AfterFunc(inboxRetry, func() { b.post(f) }) // or the client would wait for ever
	}
}
