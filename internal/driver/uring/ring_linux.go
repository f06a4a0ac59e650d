package uring

import (
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A ring is a pair of io_uring queues. Both are empty between calls of run, which
// may come from any thread, one at a time.
type ring struct {
	fd                int
	ringsMap, sqesMap []byte
	sqHead, sqTail    *atomic.Uint32
	cqHead, cqTail    *atomic.Uint32
	sqes              []sqe
	cqes              []cqe
	queued            uint32 // requests that the next run submits
}

func (r *ring) open(entries uint32) error {
	p := setupParams{flags: setupSubmitAll}
	fd, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, uintptr(entries), uintptr(unsafe.Pointer(&p)), 0)
	if errno != 0 {
		return os.NewSyscallError("io_uring_setup", errno)
	}
	*r = ring{fd: int(fd)}

	size := max(p.sq.array+4*p.sqEntries, p.cq.cqes+uint32(unsafe.Sizeof(cqe{}))*p.cqEntries)
	var err error
	if r.ringsMap, err = r.mmap(offsetRings, size); err == nil {
		r.sqesMap, err = r.mmap(offsetSQEs, uint32(unsafe.Sizeof(sqe{}))*p.sqEntries)
	}
	if err != nil {
		r.close()
		return err
	}
	word := func(offset uint32) *atomic.Uint32 { return (*atomic.Uint32)(unsafe.Pointer(&r.ringsMap[offset])) }
	r.sqHead, r.sqTail = word(p.sq.head), word(p.sq.tail)
	r.cqHead, r.cqTail = word(p.cq.head), word(p.cq.tail)
	r.sqes = view[sqe](r.sqesMap, p.sqEntries)
	r.cqes = view[cqe](r.ringsMap[p.cq.cqes:], p.cqEntries)
	for i := range p.sqEntries {
		word(p.sq.array + 4*i).Store(i)
	}
	return nil
}

func (r *ring) mmap(offset int64, size uint32) ([]byte, error) {
	b, err := unix.Mmap(r.fd, offset, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_POPULATE)
	return b, os.NewSyscallError("mmap", err)
}

func view[T any](memory []byte, n uint32) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[0])), n)
}

// address is for memory on the heap that stays referenced until run returns.
func address[T any](p *T) uint64 { return uint64(uintptr(unsafe.Pointer(p))) }

func unmap(memory []byte) {
	if memory != nil {
		_ = unix.Munmap(memory) // fails only for a range that is not a mapping
	}
}

func (r *ring) close() {
	unmap(r.ringsMap)
	unmap(r.sqesMap)
	_ = unix.Close(r.fd)
}

// add queues a request that cannot wait. The ring must have room for it.
func (r *ring) add(opcode uint8, fd int, addr uint64, length int, flags uint32) {
	// The other fields are zero from the start.
	e := &r.sqes[(r.sqHead.Load()+r.queued)&uint32(len(r.sqes)-1)]
	e.opcode, e.fd, e.addr, e.len, e.opFlags, e.userData = opcode, int32(fd), addr, uint32(length), flags, uint64(r.queued)
	r.queued++
}

// run submits the queued requests, and returns how many the kernel took. It stores
// their results in the order of the requests, and forgets the other requests.
func (r *ring) run(results []int32) (int, error) {
	first := r.sqHead.Load()
	r.sqTail.Store(first + r.queued)
	_, _, errno := unix.RawSyscall6(unix.SYS_IO_URING_ENTER, uintptr(r.fd), uintptr(r.queued), 0, 0, 0, 0)
	taken := r.sqHead.Load() - first
	if taken < r.queued {
		r.sqTail.Store(first + taken)
	}
	r.queued = 0

	head := r.cqHead.Load()
	for r.cqTail.Load()-head < taken {
		// No kernel is known to put off such a request. If one does, it still has
		// the buffers, so there is no way on but to wait.
		_, _, _ = unix.Syscall6(unix.SYS_IO_URING_ENTER, uintptr(r.fd), 0, uintptr(taken), enterGetEvents, 0, 0)
	}
	for i := range taken {
		c := &r.cqes[(head+i)&uint32(len(r.cqes)-1)]
		results[c.userData] = c.result
	}
	r.cqHead.Store(head + taken)
	if errno != 0 {
		return int(taken), os.NewSyscallError("io_uring_enter", errno)
	}
	return int(taken), nil
}
