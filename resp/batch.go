package resp

import (
	"errors"
	"math"
	"sync"
	"time"

	"github.com/eddy/eddy"
)

const (
	// batchBytes of commands or of replies end a batch. That is enough to make its
	// costs vanish, and little enough for congestion to be noticed in time.
	batchBytes = 32 << 10

	// batchTime ends a batch of slow commands, so that the engine can serve others.
	batchTime = time.Millisecond
	// maxUntimed is the most commands between two readings of the clock.
	maxUntimed = 64

	// minShared is the size below which a copy is cheaper than a piece of its own.
	minShared = 4 << 10

	// Larger tables and buffers are not kept for the next batch.
	maxSpareArgs  = 1024
	maxSpareBytes = 512 << 10
)

// A batch gathers the replies to a run of commands. None of it reaches the engine
// before the batch ends, so that [Server].EndBatch can still hold all of it back.
type batch struct {
	args    [][]byte
	out     []byte
	inserts []insert
	shared  int64 // bytes in inserts
	room    int   // no further command is run once out has this length

	ran     bool // some code of the server's
	awaits  bool
	resumed bool // by Await, perhaps during congestion
	direct  bool // it is one write from outside any batch
	ended   bool
	closed  bool
	late    bool // it began after the close

	whole extent // before the current command
	kept  extent // when it was closed
}

// A batchTimer holds a batch to batchTime, counted from the end of its first command.
// The clock costs a third of a cheap command, so it is read for the second command,
// and after that for one in maxUntimed.
type batchTimer struct {
	commands, nextReading int
	end                   time.Time
}

func (t *batchTimer) allowsMore(l *eddy.Loop) bool {
	t.commands++
	return t.commands <= max(t.nextReading, 1) || t.read(l)
}

func (t *batchTimer) read(l *eddy.Loop) bool {
	now := l.Now()
	if t.nextReading == 0 {
		t.end, t.nextReading = now.Add(batchTime), t.commands
		return true
	}
	t.nextReading = t.commands + maxUntimed - 1
	return now.Before(t.end)
}

// An extent is how much a batch has gathered.
type extent struct{ out, inserts int }

func (b *batch) extent() extent { return extent{len(b.out), len(b.inserts)} }

func (b *batch) cutTo(e extent) {
	clear(b.inserts[e.inserts:])
	b.out, b.inserts = b.out[:e.out], b.inserts[:e.inserts]
}

// An insert is a shared value or a slot that goes in before out[at].
type insert struct {
	at     int
	shared []byte
	slot   *Slot
}

var batches = sync.Pool{New: func() any { return &batch{args: make([][]byte, 0, 8)} }}

func (c *Conn) beginBatch() *batch {
	b := batches.Get().(*batch)
	b.room, c.batch = batchBytes, b
	if b.late = c.closing; b.late {
		b.close()
	}
	return b
}

func (c *Conn) endBatchSoon() {
	if c.batch != nil {
		c.batch.room = 0
	}
}

// close makes what has been written so far the last of the output.
func (b *batch) close() {
	b.closed, b.kept, b.room = true, b.extent(), 0
}

func (c *Conn) callEndBatch(b *batch) {
	if b.ended {
		return
	}
	b.ended = true
	if b.ran && c.server.EndBatch != nil {
		c.server.EndBatch(c)
	}
}

func (c *Conn) endBatch(b *batch) {
	c.callEndBatch(b)
	switch err := c.send(b); {
	case errors.Is(err, eddy.ErrOutputFull):
		c.closing, c.reason = true, err
		c.transport.Abort() // a message is missing, so the end must not look clean
	case err != nil: // the engine is closing it
		c.closing = true
	case b.closed && !b.late:
		c.closeTransport()
	}
}

// leaveBatch follows endBatch, or takes its place after a panic.
func (c *Conn) leaveBatch(b *batch) {
	if !b.ended {
		defer func() { c.batch = nil }()
		c.callEndBatch(b)
		return
	}
	c.batch = nil
	if cap(b.args) > maxSpareArgs || cap(b.out) > maxSpareBytes || cap(b.inserts) > maxSpareArgs {
		return
	}
	// What was used is a prefix of the table, and would pin the input.
	for i, table := 0, b.args[:cap(b.args)]; i < len(table) && table[i] != nil; i++ {
		table[i] = nil
	}
	clear(b.inserts)
	*b = batch{args: b.args, out: b.out[:0], inserts: b.inserts[:0]}
	batches.Put(b)
}

// send gives the replies to the engine. A batch starts only while the connection is not
// congested, which bounds the queue, so MaxOutput must not refuse a large reply.
func (c *Conn) send(b *batch) error {
	t, out := c.transport, b.out
	if size := int64(len(out)) + b.shared; size > 0 && !b.direct {
		// Queued takes longer with every slot. Commands run only up to HighWater.
		if limits := t.Limits(); size > int64(limits.MaxOutput-limits.HighWater) || b.resumed {
			limit := limits.MaxOutput
			_ = t.SetLimits(eddy.Limits{MaxOutput: math.MaxInt}) // contradicts nothing
			defer func() { _ = t.SetLimits(eddy.Limits{MaxOutput: limit}) }()
		}
	}
	at := 0
	for _, in := range b.inserts {
		err := c.sendBytes(out[at:in.at])
		switch {
		case err != nil:
		case in.slot != nil:
			err = in.slot.place(c)
		default:
			err = t.WriteShared(in.shared)
		}
		if at = in.at; err != nil {
			return err
		}
	}
	return c.sendBytes(out[at:])
}

func (c *Conn) sendBytes(p []byte) (err error) {
	if len(p) > 0 {
		_, err = c.transport.Write(p)
	}
	return err
}

// forceSlot goes past MaxPending if it must, as the command has already run. The
// connection is congested then, and runs no more.
func (c *Conn) forceSlot() (*eddy.Slot, error) {
	t := c.transport
	slot, err := t.ReserveSlot()
	if !errors.Is(err, eddy.ErrTooManyPending) {
		return slot, err
	}
	limit := t.Limits().MaxPending
	for lifted := limit + 1; errors.Is(err, eddy.ErrTooManyPending); lifted++ {
		_ = t.SetLimits(eddy.Limits{MaxPending: lifted}) // contradicts nothing
		slot, err = t.ReserveSlot()
	}
	_ = t.SetLimits(eddy.Limits{MaxPending: limit})
	return slot, err
}
