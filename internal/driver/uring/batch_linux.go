package uring

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/eddy/eddy/internal/driver/ready"
	"github.com/eddy/eddy/internal/sock"
)

// A batcher is a ready.Batcher over a ring.
type batcher struct {
	ring    ring
	results [ready.MaxBatch]int32

	// A send of several buffers takes the next of these.
	vectors     [ready.MaxBatch]vector
	usedVectors int
}

type vector struct {
	header unix.Msghdr
	iovecs []unix.Iovec
}

func newBatcher() (*batcher, error) {
	b := new(batcher)
	if err := b.ring.open(ready.MaxBatch); err != nil {
		return nil, err
	}
	// A filter may allow a ring to be set up and deny its use.
	b.ring.add(opNop, 0, 0, 0, 0)
	if _, err := b.ring.run(b.results[:]); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

func (b *batcher) Transfer(batch []ready.Transfer) int {
	for i := range batch {
		b.add(&batch[i])
	}
	made, _ := b.ring.run(b.results[:]) // plain calls make the rest
	for i := range b.usedVectors {
		clear(b.vectors[i].iovecs) // or they would keep sent bytes from the collector
	}
	b.usedVectors = 0
	for i, result := range b.results[:made] {
		switch t := &batch[i]; {
		case result >= 0:
			t.N = int(result)
		case result == -int32(unix.EAGAIN):
			t.Err = sock.ErrAgain
		case t.Into != nil:
			t.Err = os.NewSyscallError("recv", unix.Errno(-result))
		default:
			t.Err = os.NewSyscallError("send", unix.Errno(-result))
		}
	}
	return made
}

func (b *batcher) add(t *ready.Transfer) {
	const sendFlags = unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL
	switch {
	case t.Into != nil:
		b.ring.add(opRecv, t.FD, address(&t.Into[0]), len(t.Into), unix.MSG_DONTWAIT)
	case len(t.From) == 1:
		b.ring.add(opSend, t.FD, address(&t.From[0][0]), len(t.From[0]), sendFlags)
	default:
		b.ring.add(opSendmsg, t.FD, address(b.describe(t.From)), 1, sendFlags)
	}
}

func (b *batcher) describe(bufs [][]byte) *unix.Msghdr {
	v := &b.vectors[b.usedVectors]
	b.usedVectors++
	v.iovecs = v.iovecs[:0]
	for _, p := range bufs {
		iovec := unix.Iovec{Base: &p[0]}
		iovec.SetLen(len(p))
		v.iovecs = append(v.iovecs, iovec)
	}
	v.header.Iov = &v.iovecs[0]
	v.header.SetIovlen(len(bufs))
	return &v.header
}

func (b *batcher) Close() { b.ring.close() }
