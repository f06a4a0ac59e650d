package main

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
)

// Gorilla makes a system call for every message. This goes under it to avoid that.

var batches = sync.Pool{New: func() any { return new(bytes.Buffer) }}

type batchingListener struct{ net.Listener }

func (l batchingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &batchingConn{Conn: conn}, nil
}

// A batchingConn holds writes back while more is set. Gorilla makes one at a time.
type batchingConn struct {
	net.Conn
	more atomic.Bool
	held *bytes.Buffer
}

func (c *batchingConn) Write(p []byte) (int, error) {
	more := c.more.Load()
	if c.held == nil {
		if !more {
			return c.Conn.Write(p)
		}
		c.held = batches.Get().(*bytes.Buffer)
	}
	c.held.Write(p)
	if more {
		return len(p), nil
	}
	if _, err := c.held.WriteTo(c.Conn); err != nil {
		return 0, err
	}
	batches.Put(c.held)
	c.held = nil
	return len(p), nil
}
