//go:build unix

package sock

import (
	"net"
	"runtime"

	"golang.org/x/sys/unix"
)

// maxSkipped bounds one Accept, in case an error that normally belongs to a
// single connection turns out to be the listener's own.
const maxSkipped = 1024

// Accept returns the next connection with l's Options, or ErrAgain. It passes
// over those that failed while they were queued.
func (l *Listener) Accept() (Socket, error) {
	fd, peer, errno := accept(l.FD)
	for skipped := 0; errno != 0; skipped++ {
		if !skippable(errno) || skipped == maxSkipped {
			return Socket{FD: -1}, syscallError("accept", errno)
		}
		fd, peer, errno = accept(l.FD)
	}
	s := Socket{FD: fd, Unix: isUnixAddr(l.Addr), Peer: peer}
	if tcp, ok := l.Addr.(*net.TCPAddr); ok && (len(tcp.IP) == 0 || tcp.IP.IsUnspecified()) {
		s.Local = localAddr(fd)
	}
	// Only TCP on Linux inherits every option. A failure here means a multipath
	// connection, which does without, or a broken one, which the first read reports.
	if runtime.GOOS != "linux" || s.Unix || l.setEach {
		_ = l.Options.apply(uintptr(fd), s.Unix)
	}
	return s, nil
}

func skippable(errno unix.Errno) bool {
	switch errno {
	case unix.EINTR, unix.ECONNABORTED, unix.ECONNRESET, unix.ETIMEDOUT, unix.EPROTO, unix.ENOPROTOOPT,
		unix.EOPNOTSUPP, unix.ENETDOWN, unix.ENETUNREACH, unix.EHOSTDOWN, unix.EHOSTUNREACH:
		return true
	}
	return errno == errNoNetwork
}
