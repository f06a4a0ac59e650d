// Redcon is the least store that answers PING, GET and SET on github.com/tidwall/redcon.
// Unlike the other servers of that protocol it has no expiry, limits or statistics.
package main

import (
	"bytes"
	"net"
	"sync"

	"github.com/tidwall/redcon"

	"github.com/eddy/eddy/bench/peers/internal/host"
)

type store struct {
	mu sync.RWMutex
	// The pointer lets a key be overwritten with no allocation.
	values map[string]*[]byte
}

func (s *store) serve(conn redcon.Conn, cmd redcon.Command) {
	is := func(name string, args int) bool {
		return len(cmd.Args) == 1+args && bytes.EqualFold(cmd.Args[0], []byte(name))
	}
	switch {
	case is("GET", 1):
		s.get(conn, cmd.Args[1])
	case is("SET", 2):
		s.set(cmd.Args[1], cmd.Args[2])
		conn.WriteString("OK")
	case is("PING", 0):
		conn.WriteString("PONG")
	default:
		conn.WriteError("ERR unknown command")
	}
}

func (s *store) get(conn redcon.Conn, key []byte) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if value := s.values[string(key)]; value != nil {
		conn.WriteBulk(*value) // into a buffer, which is sent after the last command read
	} else {
		conn.WriteNull()
	}
}

func (s *store) set(key, value []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	held := s.values[string(key)]
	if held == nil {
		held = new([]byte)
		s.values[string(key)] = held
	}
	*held = append((*held)[:0], value...)
}

func main() {
	s := store{values: map[string]*[]byte{}}
	host.Run(func(ln net.Listener) error { return redcon.Serve(ln, s.serve, nil, nil) })
}
