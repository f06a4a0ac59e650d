package ready

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/eddy/eddy/internal/sock"
)

// past has a monotonic reading, which makes it cheap to compare with the present.
var past = time.Now()

// A parker waits for a descriptor in Go's own poller, as package net waits for a
// socket. The goroutine then gives up its processor at once. In a blocking system
// call it would keep it for up to 20 ms, and the goroutines and timers of that
// processor would wait.
type parker struct {
	file  *os.File
	conn  syscall.RawConn
	woken atomic.Bool // the file's deadline is set, or about to be
}

// open takes over fd, also when it fails.
func (p *parker) open(fd int) error {
	// Package os gives only a non-blocking descriptor to the poller.
	if err := unix.SetNonblock(fd, true); err != nil {
		sock.Close(fd)
		return os.NewSyscallError("fcntl", err)
	}
	p.file = os.NewFile(uintptr(fd), "epoll")
	p.conn, _ = p.file.SyscallConn() // fails only for a nil file
	if err := p.file.SetReadDeadline(time.Time{}); err != nil {
		p.close()
		return fmt.Errorf("the runtime cannot wait for an epoll descriptor: %w", err)
	}
	return nil
}

// parkUntil calls done, and again whenever the descriptor may have become readable,
// until it returns true or there is a wake.
func (p *parker) parkUntil(done func(fd uintptr) bool) error {
	err := p.conn.Read(done)
	if err != nil && errors.Is(err, os.ErrDeadlineExceeded) {
		// A wake that comes between these two is answered by this return.
		err = p.file.SetReadDeadline(time.Time{})
		p.woken.Store(false)
	}
	return err
}

// wake sets a deadline that has passed. That takes no system call, and the goroutine
// becomes the next to run on the caller's processor.
func (p *parker) wake() {
	if !p.woken.Swap(true) {
		_ = p.file.SetReadDeadline(past) // fails only after close
	}
}

func (p *parker) close() { _ = p.file.Close() }
