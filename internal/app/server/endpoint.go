package server

import (
	"flag"
	"fmt"
	"net"
	"slices"

	"github.com/eddy/eddy"
)

// An endpoint is a socket that is bound, but on which nobody accepts yet.
type endpoint struct {
	net.Listener
	extra *Extra // nil for the main service
}

// An Extra is an optional address with a handler of its own. It has the main
// addresses' socket options, TLS and -proxy-from.
type Extra struct {
	name, addr string
	handler    eddy.Handler
}

// Extra defines the flag name, which takes an address and is also its key in the
// log. Call it before the flags are parsed.
func (s *Server) Extra(flags *flag.FlagSet, name, usage string) *Extra {
	x := &Extra{name: name}
	flags.Func(name, usage, func(addr string) error {
		x.addr = addr
		return checkAddr(addr)
	})
	s.extras = append(s.extras, x)
	return x
}

// Handle sets the handler, which is used if the flag was given. Call it in the
// setup function of [Server.Run].
func (x *Extra) Handle(h eddy.Handler) { x.handler = h }

// Exposed reports whether some listener, other than that of -admin, is beyond
// loopback. It is valid from the setup function of [Server.Run] on, and covers
// inherited sockets too.
func (s *Server) Exposed() bool { return slices.ContainsFunc(s.endpoints, endpoint.exposed) }

func (p endpoint) exposed() bool {
	tcp, ok := p.Addr().(*net.TCPAddr)
	return ok && !tcp.IP.IsLoopback()
}

// ReadyWhen makes /readyz fail while check returns an error. check runs off the
// loops and must not block. Call it before Run or in its setup function.
func (s *Server) ReadyWhen(check func() error) { s.checks = append(s.checks, check) }

func (s *Server) bind() error {
	addrs := s.addrs
	if len(addrs) == 0 {
		addrs = []string{s.defaultAddr}
	}
	for _, addr := range addrs {
		ln, err := s.listen.Listen(addr)
		if err != nil {
			return err
		}
		s.endpoints = append(s.endpoints, endpoint{Listener: ln})
	}
	for _, x := range s.extras {
		if x.addr == "" {
			continue
		}
		ln, err := s.listen.Listen(x.addr)
		if err != nil {
			return fmt.Errorf("-%s: %w", x.name, err)
		}
		s.endpoints = append(s.endpoints, endpoint{ln, x})
	}
	return nil
}
