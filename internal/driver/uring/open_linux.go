package uring

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/driver/ready"
)

// Rings count against RLIMIT_MEMLOCK, and closed ones go on doing so for a moment,
// so a lack of memory is worth a short wait.
const memoryWait = 250 * time.Millisecond

// Open is a driver.Opener.
func Open(events driver.Events) (driver.Driver, error) {
	b, err := newBatcher()
	for giveUp := time.Now().Add(memoryWait); errors.Is(err, unix.ENOMEM) && time.Now().Before(giveUp); {
		time.Sleep(memoryWait / 25)
		b, err = newBatcher()
	}
	if err != nil {
		return nil, explain(err)
	}
	return ready.OpenBatched(events, b)
}

// explain does not wrap err, whose ENOSYS would pass for errors.ErrUnsupported,
// the mark of another system's backend.
func explain(err error) error {
	var hint string
	switch {
	case errors.Is(err, unix.EPERM), errors.Is(err, unix.EACCES):
		hint = "io_uring is denied by a seccomp profile, a security module or kernel.io_uring_disabled"
	case errors.Is(err, unix.ENOSYS):
		hint = "io_uring is missing from this kernel or hidden by a sandbox"
	case errors.Is(err, unix.EINVAL):
		hint = "Linux 6.1 or later is needed"
	case errors.Is(err, unix.ENOMEM):
		hint = "raise the locked-memory limit, ulimit -l"
	default:
		return err
	}
	return fmt.Errorf("%s (%s)", err.Error(), hint)
}
