package eddy

import "github.com/eddy/eddy/internal/driver"

// A connTable finds a connection by the slot of its token. It grows by pages,
// which leaves no garbage.
type connTable []*[connsPerPage]*Conn

const connsPerPage = 511 // with the allocator's header, 4 KiB

func (ct connTable) get(t driver.Token) *Conn {
	return ct[t.Slot()/connsPerPage][t.Slot()%connsPerPage]
}

func (ct *connTable) place(t driver.Token) **Conn {
	for t.Slot() >= len(*ct)*connsPerPage {
		*ct = append(*ct, new([connsPerPage]*Conn))
	}
	return &(*ct)[t.Slot()/connsPerPage][t.Slot()%connsPerPage]
}

// A connList is work for one phase of a turn. What is added while it runs waits
// for the next turn.
type connList struct{ next, spare []*Conn }

func (cl *connList) add(c *Conn) { cl.next = append(cl.next, c) }

func (cl *connList) any() bool { return len(cl.next) > 0 }

func (cl *connList) run(f func(*Conn)) {
	if !cl.any() {
		return
	}
	batch := cl.next
	cl.next, cl.spare = cl.spare[:0], batch
	for i, c := range batch {
		batch[i] = nil
		f(c)
	}
}

// requeue puts back what an interrupted run did not reach.
func (cl *connList) requeue() {
	for _, c := range cl.spare {
		if c != nil {
			cl.add(c)
		}
	}
	cl.spare = nil
}
