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
