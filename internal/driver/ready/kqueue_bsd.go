//go:build darwin || dragonfly || freebsd || netbsd || openbsd

package ready

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/sock"
)

// OpenKqueue is the driver.Opener of the kqueue backend.
func OpenKqueue(events driver.Events) (driver.Driver, error) {
	fd, err := unix.Kqueue()
	if err != nil {
		return nil, os.NewSyscallError("kqueue", err)
	}
	unix.CloseOnExec(fd)
	return openKqueue(events, &systemQueue{fd: fd})
}

// The build fails here if this system's flags are not the ones assumed.
var _ = [1]struct{}{}[(evAdd^unix.EV_ADD)|(evDelete^unix.EV_DELETE)|(evClear^unix.EV_CLEAR)]

var systemFilters = [...]int{filterRead: unix.EVFILT_READ, filterWrite: unix.EVFILT_WRITE}

type systemQueue struct {
	fd     int
	list   [maxEdges]unix.Kevent_t // the kernel lets changes and events share one
	noWait unix.Timespec
}

func (q *systemQueue) kevent(changes, events []kevent) (int, error) {
	for i, c := range changes {
		q.list[i] = unix.Kevent_t{}
		unix.SetKevent(&q.list[i], c.fd, systemFilters[c.filter], int(c.flags))
	}
	n, err := unix.Kevent(q.fd, q.list[:len(changes)], q.list[:len(events)], &q.noWait)
	if err != nil {
		return 0, err
	}
	for i, e := range q.list[:n] {
		events[i] = kevent{fd: int(e.Ident), filter: filterRead}
		if e.Filter == unix.EVFILT_WRITE {
			events[i].filter = filterWrite
		}
	}
	return n, nil
}

func (q *systemQueue) descriptor() int { return q.fd }

func (q *systemQueue) close() { sock.Close(q.fd) }
