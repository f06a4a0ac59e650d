package ready

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"golang.org/x/sys/unix"
)

const evEOF = 0x8000

// A model is a kernelQueue that behaves as kqueue(2) describes, over real Linux
// descriptors. It is stricter than any kernel, and takes every liberty that one may.
type model struct {
	misuse func(string)
	random *rand.Rand
	epolls [2]int // by filter, so that each filter has edges of its own
	both   int    // readable when one of epolls is
	notes  map[note]registration
	closed bool

	refuse func(kevent) bool // makes an addition fail; may be nil
}

// A note is what identifies a kevent.
type note struct {
	fd     int
	filter filter
}

type registration struct {
	inode uint64 // tells a descriptor from a later one with the same number
	clear bool
}

func newModel(seed uint64, misuse func(string)) (*model, error) {
	m := &model{misuse: misuse, random: rand.New(rand.NewPCG(seed, 0)), notes: make(map[note]registration)}
	var err error
	if m.both, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return nil, err
	}
	for i := range m.epolls {
		if m.epolls[i], err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
			return nil, err
		}
		if err = unix.EpollCtl(m.both, unix.EPOLL_CTL_ADD, m.epolls[i], &unix.EpollEvent{Events: unix.EPOLLIN}); err != nil {
			return nil, err
		}
	}
	return m, nil
}

func (m *model) descriptor() int { return m.both }

func (m *model) fail(errno unix.Errno, format string, args ...any) error {
	m.misuse(fmt.Sprintf(format, args...))
	return errno
}

func (m *model) kevent(changes, events []kevent) (int, error) {
	switch {
	case m.closed:
		return 0, m.fail(unix.EBADF, "use after close")
	case len(changes) > maxEdges || len(events) > maxEdges:
		return 0, m.fail(unix.EINVAL, "list too long")
	case len(changes) > 0 && len(events) > 0:
		return 0, m.fail(unix.EINVAL, "a failed change would come back as an event")
	}
	for _, c := range changes {
		if err := m.apply(c); err != nil {
			return 0, err
		}
	}
	switch {
	case m.random.IntN(16) == 0 && len(changes) > 0:
		return 0, unix.EINTR // the changes stand
	case len(events) == 0:
		return 0, nil
	}
	return m.collect(events)
}

func inode(fd int) (uint64, bool) {
	var stat unix.Stat_t
	err := unix.Fstat(fd, &stat)
	return stat.Ino, err == nil
}

func (m *model) apply(c kevent) error {
	key := note{c.fd, c.filter}
	old, known := m.notes[key]
	current, open := inode(c.fd)
	switch {
	case known && (!open || current != old.inode):
		delete(m.notes, key)
		return m.fail(unix.EBADF, "descriptor %d closed before delete", c.fd)
	case !open:
		return m.fail(unix.EBADF, "descriptor %d is not open", c.fd)
	case c.flags == evDelete && !known:
		return m.fail(unix.ENOENT, "delete of unknown filter %v", key)
	case c.flags == evDelete:
		delete(m.notes, key)
		return unix.EpollCtl(m.epolls[c.filter], unix.EPOLL_CTL_DEL, c.fd, nil)
	case c.flags&^evClear != evAdd:
		return m.fail(unix.EINVAL, "unexpected flags %#x", c.flags)
	case known:
		return m.fail(unix.EINVAL, "filter %v added twice", key)
	}
	return m.add(c, registration{current, c.flags&evClear != 0})
}

func (m *model) add(c kevent, reg registration) error {
	if other, ok := m.notes[note{c.fd, 1 - c.filter}]; ok && other.clear != reg.clear {
		return m.fail(unix.EINVAL, "mixed trigger modes on descriptor %d", c.fd)
	}
	if accepts, _ := unix.GetsockoptInt(c.fd, unix.SOL_SOCKET, unix.SO_ACCEPTCONN); accepts == 1 && c.filter == filterWrite {
		return m.fail(unix.EINVAL, "write filter on listener %d", c.fd)
	}
	if m.refuse != nil && m.refuse(c) {
		return unix.ENOMEM
	}
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLRDHUP, Fd: int32(c.fd)}
	if c.filter == filterWrite {
		event.Events = unix.EPOLLOUT
	}
	if reg.clear {
		event.Events |= unix.EPOLLET
	}
	m.notes[note{c.fd, c.filter}] = reg
	return unix.EpollCtl(m.epolls[c.filter], unix.EPOLL_CTL_ADD, c.fd, &event)
}

func (m *model) collect(events []kevent) (int, error) {
	found := events[:0]
	var raw [maxEdges]unix.EpollEvent
	for f, epoll := range m.epolls {
		n, err := unix.EpollWait(epoll, raw[:len(events)/2], 0)
		if err != nil {
			return 0, err
		}
		for _, e := range raw[:n] {
			event := kevent{fd: int(e.Fd), filter: filter(f)}
			if e.Events&(unix.EPOLLRDHUP|unix.EPOLLHUP) != 0 {
				event.flags = evEOF // however much is still unread
			}
			found = append(found, event)
		}
	}
	// Only beside real events, so that an idle queue stays idle.
	if len(found) > 0 && len(found) < len(events) && m.random.IntN(3) == 0 {
		found = append(found, m.spurious())
	}
	m.random.Shuffle(len(found), func(i, j int) { found[i], found[j] = found[j], found[i] })
	return len(found), nil
}

func (m *model) spurious() kevent {
	notes := slices.SortedFunc(maps.Keys(m.notes), func(a, b note) int {
		return 2*(a.fd-b.fd) + int(a.filter) - int(b.filter)
	})
	chosen := notes[m.random.IntN(len(notes))]
	return kevent{fd: chosen.fd, filter: chosen.filter}
}

func (m *model) close() {
	if m.closed {
		m.misuse("closed twice")
		return
	}
	for key := range m.notes {
		m.misuse(fmt.Sprintf("filter %v never deleted", key))
	}
	m.closed = true
	_ = unix.Close(m.both)
	for _, fd := range m.epolls {
		_ = unix.Close(fd)
	}
}
