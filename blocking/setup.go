package blocking

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/eddy/eddy"
	"github.com/eddy/eddy/internal/policy"
	"github.com/eddy/eddy/internal/proxyproto"
)

const (
	defaultHandshakeTimeout = 20 * time.Second
	// stalledAfter is how old a set-up must be to lose its place to a newcomer at
	// the connection limit. In a mere burst, the oldest is the nearest to finishing.
	stalledAfter = time.Second
)

var (
	errUntrustedProxy = errors.New("blocking: the peer is not one of the proxies in ListenOptions.ProxyFrom")
	errEvicted        = fmt.Errorf("blocking: Config.MaxHandshakes or MaxConns is reached, and this peer had stalled longest: %w", eddy.ErrHandshakeTimeout)
	errRefused        = errors.New("blocking: refused by Admit")
)

// setupOptions returns a copy of o, or nil if it asks for nothing to come between
// accept and the handler.
func setupOptions(o eddy.ListenOptions) (*eddy.ListenOptions, error) {
	if len(o.ProxyFrom) == 0 && o.Admit == nil && o.TLS == nil {
		return nil, nil
	}
	if err := policy.CheckSetup(o.ProxyFrom, o.TLS); err != nil {
		return nil, err
	}
	o.ProxyFrom = slices.Clone(o.ProxyFrom)
	o.Limits.HandshakeTimeout = cmp.Or(o.Limits.HandshakeTimeout, defaultHandshakeTimeout)
	return &o, nil
}

// peerOf returns the zero value for a peer that has no IP address.
func peerOf(c net.Conn) netip.AddrPort {
	tcp, _ := c.RemoteAddr().(*net.TCPAddr)
	peer := tcp.AddrPort()
	return netip.AddrPortFrom(peer.Addr().Unmap(), peer.Port())
}

func (ln *Listener) trusts(c net.Conn) bool {
	if ln.setup == nil || len(ln.setup.ProxyFrom) == 0 {
		return true
	}
	_, isUnix := c.RemoteAddr().(*net.UnixAddr)
	return isUnix || proxyproto.Trusts(ln.setup.ProxyFrom, peerOf(c).Addr())
}

// evict takes the oldest set-up off the books if a newcomer needs its place, as
// otherwise peers that stall could lock everyone else out. The caller holds s.mu,
// and must cut the result.
func (s *Server) evict(newcomer *conn) *conn {
	front := s.settingUp.Front()
	if front == nil {
		return nil
	}
	oldest := front.Value.(*conn)
	tooMany := newcomer.listener.shakesHands() && s.settingUp.Len() >= s.config.MaxHandshakes
	inTheWay := len(s.conns) >= s.config.MaxConns && time.Since(oldest.openedAt) >= stalledAfter
	if !tooMany && !inTheWay {
		return nil
	}
	s.settingUp.Remove(front)
	delete(s.conns, oldest)
	oldest.evicted = true
	return oldest
}

// shakesHands reports whether a connection waits for its peer before the handler.
func (ln *Listener) shakesHands() bool {
	return ln.setup != nil && (ln.setup.TLS != nil || len(ln.setup.ProxyFrom) > 0)
}

// setUp reports whether c.top is ready for the handler.
func (s *Server) setUp(c *conn) bool {
	w := &wire{Conn: c.Conn}
	stopWatching := context.AfterFunc(c.ctx, func() { _ = c.Close() })
	defer stopWatching() // after a panic too, or its clean close could overtake the reset
	top, err := c.establish(w)
	drained := !stopWatching()

	s.mu.Lock()
	switch {
	case c.evicted:
		err = errEvicted
	case drained:
		err = eddy.ErrShutdown
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = eddy.ErrHandshakeTimeout
	case errors.Is(err, errRefused):
		s.stats.Refused++
	case err == nil:
		s.stats.Opened++
		if c.listener.setup.TLS != nil {
			s.stats.Handshakes++
		}
		s.leaveSetup(c)
		c.top = top
	}
	s.mu.Unlock()

	switch {
	case err == nil:
		return true
	case errors.Is(err, eddy.ErrHandshakeTimeout):
		c.listener.handshakeFailed(w.RemoteAddr(), err)
	case !drained && !c.cut.Load() && !errors.Is(err, errRefused):
		if w.heard { // else a health check or a port scan
			c.listener.handshakeFailed(w.RemoteAddr(), err)
		}
		c.handled.Store(true) // close in good order, so that the peer gets the alert
	}
	return false
}

// leaveSetup needs s.mu.
func (s *Server) leaveSetup(c *conn) {
	if c.place != nil {
		s.settingUp.Remove(c.place)
		c.place = nil
	}
}

// establish goes through the PROXY header, the admission hook and the TLS
// handshake, and returns the connection that the handler is to use.
func (c *conn) establish(w *wire) (top net.Conn, err error) {
	opts, top := c.listener.setup, c.Conn
	startTimeout := func() {
		if timeout := opts.Limits.HandshakeTimeout; timeout > 0 {
			_ = c.SetDeadline(time.Now().Add(timeout)) // the read reports a broken connection
		}
	}
	if len(opts.ProxyFrom) > 0 {
		startTimeout()
		if err := w.readProxyHeader(); err != nil {
			return nil, fmt.Errorf("blocking: %w", err)
		}
		top = w
	}
	if opts.Admit != nil {
		release, err := opts.Admit(peerOf(w))
		if err != nil {
			return nil, errRefused
		}
		c.release = release
	}
	if opts.TLS != nil {
		startTimeout()
		w.underTLS = true
		secure := tls.Server(w, opts.TLS)
		if err := secure.HandshakeContext(c.ctx); err != nil {
			return nil, fmt.Errorf("blocking: TLS handshake: %w", err)
		}
		top = secure
	}
	_ = c.SetDeadline(time.Time{}) // as above
	return top, nil
}

func (ln *Listener) handshakeFailed(peer net.Addr, err error) {
	s := ln.server
	s.count(&s.stats.HandshakeErrors)
	if hook := ln.setup.HandshakeFailed; hook != nil {
		s.call(peer, func() { hook(peer, err) })
	} else {
		ln.warn(&ln.nextHandshakeWarning, "blocking: handshake failed; more within a minute are only counted", "peer", peer, "err", err)
	}
}
