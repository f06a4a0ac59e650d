package uring

import "sync"

// A backlog holds the requests that found the submission queue full, oldest first.
// It is in pooled pages, as each broadcast to a crowd fills it and empties it again.
type backlog struct{ first, last *backlogPage }

type backlogPage struct {
	next         *backlogPage
	taken, added int
	requests     [255]sqe // which fits the page into 16 KiB
}

var backlogPages = sync.Pool{New: func() any { return new(backlogPage) }}

func (b *backlog) empty() bool { return b.first == nil }

// add returns the entry for a new request, which the caller must overwrite.
func (b *backlog) add() *sqe {
	if b.empty() || b.last.added == len(b.last.requests) {
		page := backlogPages.Get().(*backlogPage)
		if b.empty() {
			b.first = page
		} else {
			b.last.next = page
		}
		b.last = page
	}
	b.last.added++
	return &b.last.requests[b.last.added-1]
}

func (b *backlog) take() sqe {
	page := b.first
	oldest := page.requests[page.taken]
	if page.taken++; page.taken == page.added {
		if b.first = page.next; b.empty() {
			b.last = nil
		}
		page.next, page.taken, page.added = nil, 0, 0
		backlogPages.Put(page)
	}
	return oldest
}
