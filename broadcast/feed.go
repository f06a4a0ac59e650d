package broadcast

import "slices"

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
	queue       []*batch
	queuedBytes int
	published   int64 // the end of the newest batch
	sealed      bool  // which takes no more messages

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
	n, weight := len(f.queue), len(data)
	if n == 0 {
		f.shard.due = append(f.shard.due, f)
	}
	if n > 0 && !f.sealed && len(f.queue[n-1].data)+len(data) <= batchBytes {
		f.queue[n-1].data = append(f.queue[n-1].data, data...)
	} else {
		// Clipped, so that a second message moves the batch to memory of its own.
		f.queue = append(f.queue, &batch{data: slices.Clip(data), start: f.published})
		f.sealed = false
		weight += batchOverhead
	}
	f.published += int64(weight)
	f.queuedBytes += weight
	f.shard.queuedBytes += weight
}

// take moves a turn's worth of batches to taken. Handing out more than a turn can
// send would put the fastest reader behind, where it is publishers that should wait.
func (f *feed) take(taken []delivery) []delivery {
	for bytes := 0; len(f.queue) > 0; {
		b := f.queue[0]
		if bytes > 0 && bytes+len(b.data) > batchBytes {
			return taken
		}
		bytes += len(b.data)
		f.queue[0], f.queue = nil, f.queue[1:]
		f.queuedBytes -= b.weight()
		f.shard.queuedBytes -= b.weight()
		taken = append(taken, delivery{f, b})
	}
	f.queue = nil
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
