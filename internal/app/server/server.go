// Package server is what Eddy's server programs have in common: their flags,
// their log, and their life from listening to the end of the drain.
package server

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/eddy/eddy"
)

// Run starts an engine, asks setup for a handler, and serves that on every
// address until ctx ends. Then it drains. Having to reset connections at the end
// of the grace period is logged, and is not a failure.
func (s *Server) Run(ctx context.Context, log *slog.Logger, setup func(*eddy.Engine) (eddy.Handler, error)) error {
	engine, err := s.newEngine(log)
	if err != nil {
		return err
	}
	var handler eddy.Handler
	if err = cmp.Or(s.loadCertificates(log), s.bind()); err == nil {
		handler, err = setup(engine)
	}
	about := []any{"backend", string(engine.Backend()), "loops", len(engine.Loops())}
	if reason := engine.FallbackReason(); reason != nil {
		about = append(about, "fallback", reason)
	}
	var attrs []any
	for _, p := range s.endpoints {
		key, h := "addr", handler
		if p.extra != nil {
			key, h = p.extra.name, p.extra.handler
		}
		if unix, ok := p.Addr().(*net.UnixAddr); ok {
			defer os.Remove(unix.Name)
		}
		if err == nil {
			_, err = engine.AdoptListener(p.Listener, h, &s.listen)
		}
		attrs = append(attrs, key, flagForm(p.Addr()))
	}
	if err != nil {
		abandon(ctx, engine.Shutdown)
		return err
	}
	log.Info("listening", append(attrs, about...)...)
	return s.serve(ctx, log, engine.Serve, func() int64 { return engine.Stats().Conns })
}

// A listenFunc starts to serve one address, and returns the one that it got.
type listenFunc func(addr string) (net.Addr, error)

func (s *Server) newEngine(log *slog.Logger) (*eddy.Engine, error) {
	return eddy.New(eddy.Config{
		Backend:  *s.backend,
		Loops:    *s.loops,
		MaxConns: *s.maxConns,
		Limits:   eddy.Limits{IdleTimeout: *s.idleTimeout},
		Grace:    s.gracePeriod(),
		Logger:   log,
	})
}

// gracePeriod is never 0, which a Config takes for its default.
func (s *Server) gracePeriod() time.Duration { return max(*s.grace, time.Nanosecond) }

func (s *Server) runEngine(ctx context.Context, log *slog.Logger, engine *eddy.Engine, listen listenFunc) error {
	about := []any{"backend", string(engine.Backend()), "loops", len(engine.Loops())}
	if reason := engine.FallbackReason(); reason != nil {
		about = append(about, "fallback", reason)
	}
	if err := s.listenAll(log, about, listen); err != nil {
		abandon(ctx, engine.Shutdown)
		return err
	}
	return s.serve(ctx, log, engine.Serve, func() int64 { return engine.Stats().Conns })
}

// abandon shuts down with no grace.
func abandon(ctx context.Context, shutdown func(context.Context) error) {
	stopped, stop := context.WithCancel(ctx)
	stop()
	_ = shutdown(stopped) // the cause matters more than who was cut off
}

func (s *Server) listenAll(log *slog.Logger, about []any, listen listenFunc) error {
	if err := s.loadCertificates(log); err != nil {
		return err
	}
	addrs := s.addrs
	if len(addrs) == 0 {
		addrs = []string{s.defaultAddr}
	}
	var attrs []any
	for _, addr := range addrs {
		bound, err := listen(addr)
		if err != nil {
			return err
		}
		attrs = append(attrs, "addr", flagForm(bound))
	}
	log.Info("listening", append(attrs, about...)...)
	return nil
}

// flagForm writes addr as -addr takes it.
func flagForm(addr net.Addr) string {
	if addr.Network() == "unix" {
		return "unix:" + addr.String()
	}
	return addr.String()
}

func (s *Server) serve(ctx context.Context, log *slog.Logger, serve func(context.Context) error, conns func() int64) error {
	// The server hears of the signal after the log, so that the lines keep their order.
	draining, drain := context.WithCancel(context.WithoutCancel(ctx))
	defer drain()
	defer context.AfterFunc(ctx, func() {
		log.Info("draining", "conns", conns(), "grace", *s.grace)
		drain()
	})()

	err := serve(draining)
	if late, ok := errors.AsType[*eddy.ShutdownError](err); ok {
		log.Warn("stopped before every connection had finished", "forced", late.Forced, "cause", late.Err)
		return nil
	}
	return err
}
