package broadcast

import (
	"slices"

	"github.com/eddy/eddy"
)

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
	feeds       int
	due         []*feed // those with batches queued
	queuedBytes int
	woken       bool // run is on its way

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
	sh.due = slices.DeleteFunc(sh.due, func(f *feed) bool { return len(f.queue) == 0 })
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
