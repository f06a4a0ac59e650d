package uring

import (
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// completionsPerEntry sizes the completion queue. The kernel keeps what does not
// fit, so this is a matter of speed only.
const completionsPerEntry = 4

// A ring is a pair of io_uring queues, used by the thread that made it.
type ring struct {
	fd                  int
	ringsMap, sqesMap   []byte
	sqHead, sqTail      *atomic.Uint32
	sqFlags             *atomic.Uint32
	cqHead, cqTail      *atomic.Uint32
	sqes                []sqe
	cqes                []cqe
	queuedTo, submitted uint32 // our copies of the submission tail and head
	reaped              uint32 // our copy of the completion head
	backlog             backlog
	waitFlags           uintptr
	wait                waitArgs
}

func (r *ring) open(entries uint32) error {
	p := setupParams{
		flags:     setupCQSize | setupSubmitAll | setupTaskrunFlag | setupSingleIssuer | setupDeferTaskrun,
		cqEntries: completionsPerEntry * entries,
	}
	fd, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, uintptr(entries), uintptr(unsafe.Pointer(&p)), 0)
	if errno != 0 {
		return os.NewSyscallError("io_uring_setup", errno)
	}
	*r = ring{fd: int(fd), waitFlags: enterGetEvents | enterExtArg}
	if p.features&featureNoIOWait != 0 {
		r.waitFlags |= enterNoIOWait // or an idle server shows as waiting for disk
	}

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
	r.sqHead, r.sqTail, r.sqFlags = word(p.sq.head), word(p.sq.tail), word(p.sq.flags)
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

// address is for memory that is mapped, or on the heap and kept referenced until
// the kernel is done with it.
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

func (r *ring) full() bool { return int(r.queuedTo-r.submitted) == len(r.sqes) }

// next returns the entry for a new request, which the caller must overwrite.
// Requests reach the kernel in order, on the next enter that has room.
func (r *ring) next() *sqe {
	if !r.backlog.empty() || r.full() {
		return r.backlog.add()
	}
	return r.nextInQueue()
}

func (r *ring) nextInQueue() *sqe {
	r.queuedTo++
	return &r.sqes[(r.queuedTo-1)&uint32(len(r.sqes)-1)]
}

func (r *ring) completion(i uint32) *cqe { return &r.cqes[i&uint32(len(r.cqes)-1)] }

func (r *ring) hasRequests() bool { return r.queuedTo != r.submitted || !r.backlog.empty() }

// hasDeferredWork reports whether an enter is known to have completions to post.
func (r *ring) hasDeferredWork() bool { return r.sqFlags.Load()&(sqTaskrun|sqCQOverflow) != 0 }

// submit hands over the queued requests and collects completions. It does not
// block, so it can skip the scheduler.
func (r *ring) submit() error {
	for !r.backlog.empty() && !r.full() {
		*r.nextInQueue() = r.backlog.take()
	}
	r.sqTail.Store(r.queuedTo)
	_, _, errno := unix.RawSyscall6(unix.SYS_IO_URING_ENTER, uintptr(r.fd), uintptr(r.queuedTo-r.submitted), 0, enterGetEvents, 0, 0)
	r.submitted = r.sqHead.Load()
	return enterError(errno)
}

// await blocks until there is a completion, or for timeout if that is not negative.
func (r *ring) await(timeout time.Duration) error {
	r.wait.timeout = 0
	if timeout >= 0 {
		r.wait.seconds, r.wait.ns = int64(timeout/time.Second), int64(timeout%time.Second)
		r.wait.timeout = address(&r.wait.seconds)
	}
	_, _, errno := unix.Syscall6(unix.SYS_IO_URING_ENTER, uintptr(r.fd), 0, 1, r.waitFlags, uintptr(unsafe.Pointer(&r.wait)), waitArgsSize)
	return enterError(errno)
}

func enterError(errno unix.Errno) error {
	switch errno {
	case 0, unix.ETIME, unix.EINTR, unix.EAGAIN, unix.EBUSY: // at worst, a reason to come back
		return nil
	}
	return os.NewSyscallError("io_uring_enter", errno)
}
