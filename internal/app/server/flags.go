package server

import (
	"flag"
	"fmt"
	"math"
	"time"

	"github.com/eddy/eddy"
	"github.com/eddy/eddy/certs"
	"github.com/eddy/eddy/internal/app/cli"
	"github.com/eddy/eddy/internal/sock"
)

const (
	defaultGrace = 10 * time.Second
	maxLoops     = 1024 // see [eddy.Config]
)

// Defaults are the settings that differ from one server to another.
type Defaults struct {
	// Port is the loopback port that is served if no address is given.
	Port int
	// IdleTimeout is the default of -idle-timeout. Zero means none.
	IdleTimeout time.Duration
	// NoRestart, if set, is why this program cannot restart in place. SIGUSR2
	// logs it, and the server carries on.
	NoRestart string
}

// A Server holds the values of the flags that every server has.
type Server struct {
	defaultAddr        string
	addrs              []string
	backend            *eddy.Backend
	loops, maxConns    *int
	idleTimeout, grace *time.Duration
	listen             eddy.ListenOptions
	certs              certs.Config
	extras             []*Extra
	checks             []func() error
	endpoints          []endpoint
}

// New defines the common flags in flags. Parse them, then call [Server.Run].
func New(flags *flag.FlagSet, defaults Defaults) *Server {
	s := &Server{defaultAddr: loopback(defaults.Port)}
	flags.Func("addr", "listen on `HOST:PORT` or unix:PATH; repeatable (default "+s.defaultAddr+")", s.addAddr)
	flags.Func("port", "short for -addr 127.0.0.1:`N`; 0 takes a free port", s.addPort)
	s.backend = cli.Choice(flags, "backend", "the I/O backend's `name`", eddy.Auto, eddy.Uring, eddy.Epoll, eddy.Kqueue, eddy.Portable)
	s.loops = cli.Int(flags, "loops", "run `N` event loops; 1 is single-threaded (default GOMAXPROCS)", 0, maxLoops)
	s.maxConns = cli.Int(flags, "max-conns", "refuse connections beyond `N` (default the descriptor limit less a reserve)", 0, math.MaxInt)
	s.idleTimeout = cli.Duration(flags, "idle-timeout", "close a connection that is silent both ways for this `duration`; 0 means never", defaults.IdleTimeout)
	s.grace = cli.Duration(flags, "grace", "reset the connections that are left after draining for this `duration`", defaultGrace)
	flags.BoolVar(&s.listen.ReusePort, "reuseport", false, "share the port with other processes (SO_REUSEPORT)")
	flags.BoolVar(&s.listen.FastOpen, "fastopen", false, "accept data in the handshake (TCP_FASTOPEN)")
	flags.BoolVar(&s.listen.DeferAccept, "defer-accept", false, "open a connection only once it has sent something (TCP_DEFER_ACCEPT)")
	s.defineTLSFlags(flags)
	return s
}

func (s *Server) addAddr(addr string) error {
	if err := checkAddr(addr); err != nil {
		return err
	}
	s.addrs = append(s.addrs, addr)
	return nil
}

func (s *Server) addPort(value string) error {
	port, err := cli.ParseInt(value, 0, math.MaxUint16)
	if err != nil {
		return err
	}
	s.addrs = append(s.addrs, loopback(port))
	return nil
}

func checkAddr(addr string) error {
	_, _, err := sock.ParseAddr(addr)
	return err
}

func loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }
