package sock

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// CanSplice says whether NewPipe can work on this system.
const CanSplice = true

// A Pipe carries bytes from one socket to another inside the kernel.
type Pipe struct{ fds [2]int }

// NewPipe returns an empty pipe that holds size bytes, if the system allows that.
func NewPipe(size int) (*Pipe, error) {
	p := new(Pipe)
	if err := unix.Pipe2(p.fds[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, os.NewSyscallError("pipe2", err)
	}
	_, _ = unix.FcntlInt(uintptr(p.fds[0]), unix.F_SETPIPE_SZ, size) // a smaller pipe works too
	return p, nil
}

// Fill moves up to n bytes from socket into p. It returns 0, nil at the end of input.
func (p *Pipe) Fill(socket uintptr, n int) (int, error) { return splice(socket, uintptr(p.fds[1]), n) }

// Drain moves up to n bytes from p into socket.
func (p *Pipe) Drain(socket uintptr, n int) (int, error) { return splice(uintptr(p.fds[0]), socket, n) }

// Close frees p and drops what it holds.
func (p *Pipe) Close() {
	Close(p.fds[0])
	Close(p.fds[1])
}

// splice may pass MaxTransfer, as it moves whole pages and copies nothing.
func splice(from, to uintptr, n int) (int, error) {
	for {
		moved, _, errno := syscall.RawSyscall6(unix.SYS_SPLICE, from, 0, to, 0, uintptr(n), unix.SPLICE_F_NONBLOCK)
		if errno == 0 {
			return int(moved), nil
		}
		if errno != unix.EINTR {
			return 0, syscallError("splice", errno)
		}
	}
}
