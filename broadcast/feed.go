package broadcast

import (
	"slices"

	"github.com/eddy/eddy"
)

const (
	// batchBytes bounds a batch of several messages, and what a feed hands out in a
	// turn. At the engine's default high mark, it congests no reader that keeps up.
	batchBytes = 64 << 10
	// batchOverhead is what a batch counts for beyond its bytes, so that a backlog
	// of tiny messages is bounded too.
	batchOverhead = 64
)

// A batch is one or more whole messages. Its data is frozen once a loop has taken it.
type batch struct {
	data  []byte
	start int64  // the weight of the feed's earlier batches
	next  *batch // set only for the sake of subscribers that are behind
}

func (b *batch) weight() int { return len(b.data) + batchOverhead }

func (b *batch) end() int64 { return b.start + int64(b.weight()) }

// A feed is the subscribers of one topic that have a loop and a format in common.
type feed struct {
	shard  *shard
	topic  string
	format *Format

	// Under the hub's lock.
	pending      []*batch
	pendingBytes int
	published    int64 // the end of the newest batch
	sealed       bool  // which takes no more messages

	// The loop's own.
	subscriptions []*Subscription
	delivered     int64  // the end of the newest batch that has been handed out
	last          *batch // that batch, while some subscriber is behind
	behind        int    // how many are
	backlog       int64  // what they hold, or a little more
}

// add queues a message, which other feeds may share.
func (f *feed) add(data []byte) {
	if len(data) == 0 {
		return
	}
	n, weight := len(f.pending), len(data)
	if n == 0 {
		f.shard.due = append(f.shard.due, f)
	}
	if n > 0 && !f.sealed && len(f.pending[n-1].data)+len(data) <= batchBytes {
		f.pending[n-1].data = append(f.pending[n-1].data, data...)
	} else {
		// Clipped, so that a second message moves the batch to memory of its own.
		f.pending = append(f.pending, &batch{data: slices.Clip(data), start: f.published})
		f.sealed = false
		weight += batchOverhead
	}
	f.published += int64(weight)
	f.pendingBytes += weight
	f.shard.pendingBytes += weight
}

// take moves a turn's worth of batches to taken. Handing out more than a turn can
// send would put the fastest reader behind, where it is publishers that should wait.
func (f *feed) take(taken []delivery) []delivery {
	for bytes := 0; len(f.pending) > 0; {
		b := f.pending[0]
		if bytes > 0 && bytes+len(b.data) > batchBytes {
			return taken
		}
		bytes += len(b.data)
		f.pending[0], f.pending = nil, f.pending[1:]
		f.pendingBytes -= b.weight()
		f.shard.pendingBytes -= b.weight()
		taken = append(taken, delivery{f, b})
	}
	f.pending = nil
	return taken
}

func (f *feed) deliver(b *batch) {
	if f.behind > 0 {
		f.last.next = b
	}
	f.last, f.delivered = b, b.end()
	var backlog int64
	for _, s := range f.subscriptions {
		if s.lag == nil && (b.start < s.from || s.offer(b)) {
			continue
		}
		backlog = max(backlog, s.keep(b))
	}
	f.setBacklog(backlog)
}

// trim cuts off the subscribers that are more than limit behind.
func (f *feed) trim(limit int64) {
	var backlog int64
	for _, s := range slices.Backward(f.subscriptions) { // a cut moves the last one
		if distance := s.distance(); distance > limit {
			s.cut()
		} else {
			backlog = max(backlog, distance)
		}
	}
	f.setBacklog(backlog)
}

func (f *feed) setBacklog(backlog int64) {
	switch {
	case backlog > 0 && f.backlog == 0:
		f.shard.lagging[f] = struct{}{}
	case backlog == 0 && f.backlog > 0:
		delete(f.shard.lagging, f)
	}
	f.shard.backlog += backlog - f.backlog
	f.backlog = backlog
	if f.behind == 0 {
		f.last = nil
	}
}

type delivery struct {
	feed  *feed
	batch *batch
}

// A shard is one loop's part of a hub.
type shard struct {
	hub  *Hub
	loop *eddy.Loop
	run  func(*eddy.Loop) // deliver, made once

	// Under the hub's lock.
	feeds        int
	due          []*feed // those with batches pending
	pendingBytes int
	woken        bool // run is on its way

	// The loop's own.
	taken   []delivery
	lagging map[*feed]struct{} // those with a backlog
	backlog int64
}

func newShard(h *Hub, l *eddy.Loop) *shard {
	sh := &shard{hub: h, loop: l, lagging: make(map[*feed]struct{})}
	sh.run = sh.deliver
	return sh
}

func (sh *shard) wake() (err error) {
	if !sh.woken {
		err = sh.loop.Do(sh.run)
		sh.woken = err == nil
	}
	return err
}

func (sh *shard) deliver(*eddy.Loop) {
	sh.take()
	for _, d := range sh.taken {
		d.feed.deliver(d.batch)
	}
	clear(sh.taken)
	sh.taken = sh.taken[:0]
	if sh.backlog > int64(sh.hub.config.MaxBacklog) {
		sh.shed()
	}
}

func (sh *shard) take() {
	sh.hub.mu.Lock()
	defer sh.hub.mu.Unlock()
	for _, f := range sh.due {
		sh.taken = f.take(sh.taken)
	}
	sh.due = slices.DeleteFunc(sh.due, func(f *feed) bool { return len(f.pending) == 0 })
	sh.woken = false
	if len(sh.due) > 0 && sh.wake() != nil {
		sh.loop.After(0, sh.run) // the inbox is full, and these have been accepted
		sh.woken = true
	}
	sh.hub.announceRoom()
}

// shed cuts off those who are furthest behind. It makes room to spare, so that it
// need not look at everyone again in the next turn.
func (sh *shard) shed() {
	most := int64(sh.hub.config.MaxBacklog)
	target := most - most/8
	for limit := target; sh.backlog > target; limit /= 2 {
		for f := range sh.lagging {
			if f.backlog > limit && sh.backlog > target {
				f.trim(limit)
			}
		}
	}
}
