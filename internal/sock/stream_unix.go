//go:build unix

package sock

import (
	"os"

	"golang.org/x/sys/unix"
)

const (
	maxSendBuffers = 64
	sendFlags      = unix.MSG_NOSIGNAL | unix.MSG_DONTWAIT
)

func syscallError(call string, errno unix.Errno) error {
	if errno == unix.EAGAIN {
		return ErrAgain
	}
	return os.NewSyscallError(call, errno)
}
