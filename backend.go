package eddy

import (
	"errors"
	"fmt"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/driver/portable"
	"github.com/eddy/eddy/internal/driver/ready"
	"github.com/eddy/eddy/internal/driver/uring"
)

// A Backend names a way of doing I/O. Handlers behave the same on all of them.
type Backend string

// The backends. One that is asked for by name either runs or fails with the reason.
const (
	// Auto picks the first of the others that works on this system.
	Auto Backend = "auto"
	// Uring is Epoll with io_uring to make many reads or sends in one system call. It
	// is supported on Linux 6.1 and later.
	Uring Backend = "uring"
	// Epoll runs on Linux.
	Epoll Backend = "epoll"
	// Kqueue runs on macOS, FreeBSD, OpenBSD, NetBSD and DragonFly.
	Kqueue Backend = "kqueue"
	// Portable runs anywhere, with goroutines over package net. It alone can
	// adopt listeners and connections that have no descriptor.
	Portable Backend = "portable"
)

type backend struct {
	name   Backend
	open   driver.Opener
	native bool // the driver takes descriptors, not values of package net
}

// backends is in order of speed.
var backends = []backend{
	{Uring, uring.Open, true},
	{Epoll, ready.OpenEpoll, true},
	{Kqueue, ready.OpenKqueue, true},
	{Portable, portable.Open, false},
}

// startBackend starts an engine on the backend that cfg asks for. Starting every
// loop is the only probe that can be trusted.
func startBackend(cfg Config) (*Engine, error) {
	var passedOver error
	for _, b := range backends {
		if cfg.Backend != Auto && cfg.Backend != b.name {
			continue
		}
		e := newEngine(cfg, b, systemClock())
		err := e.start()
		switch {
		case err == nil:
			e.fallback = passedOver
			return e, nil
		case cfg.Backend != Auto:
			return nil, fmt.Errorf("eddy: backend %s is unavailable: %w; use backend auto to take the best that works", b.name, err)
		case !errors.Is(err, errors.ErrUnsupported):
			// Another system's backend is not worth a mention.
			passedOver = errors.Join(passedOver, fmt.Errorf("%s: %w", b.name, err))
		}
	}
	if cfg.Backend == Auto {
		return nil, fmt.Errorf("eddy: no backend works: %w", passedOver)
	}
	return nil, fmt.Errorf("eddy: unknown backend %q; use auto, uring, epoll, kqueue or portable", cfg.Backend)
}

// Backend returns the backend that the engine runs on, never [Auto].
func (e *Engine) Backend() Backend { return e.backend.name }

// FallbackReason says why [Auto] passed over a faster backend of this operating
// system, or is nil if it did not.
func (e *Engine) FallbackReason() error { return e.fallback }
