package main

import (
	"bytes"
	"context"
	"net"
	"time"

	"github.com/eddy/eddy"
)

const (
	readBytes = 1 << 10
	// queryTime stands for a call to a database.
	queryTime = time.Millisecond
	// workerQueue is far more than the benchmark has messages in flight, so that a
	// loop never blocks on the channel.
	workerQueue = 256
)

// A replier echoes a message, in the way that is usual for each API. The message
// is valid only during the call.
type replier interface {
	fromCallback(c *eddy.Conn, msg []byte)
	// fromGoroutine leaves a failed write for the next read to find.
	fromGoroutine(conn net.Conn, msg []byte)
}

func handler(r replier) eddy.Handler {
	return eddy.Handler{Data: func(c *eddy.Conn, in []byte) int {
		r.fromCallback(c, in)
		return len(in)
	}}
}

func acceptAll(ln net.Listener, r replier) error {
	for {
		conn, err := ln.Accept()
		if err != nil {
			return err
		}
		go readAll(conn, r)
	}
}

func readAll(conn net.Conn, r replier) {
	defer conn.Close()
	buf := make([]byte, readBytes)
	for {
		n, err := conn.Read(buf)
		if err != nil {
			return
		}
		r.fromGoroutine(conn, buf[:n])
	}
}

// direct replies at once.
type direct struct{}

func (direct) fromCallback(c *eddy.Conn, msg []byte) { c.Write(msg) }

func (direct) fromGoroutine(conn net.Conn, msg []byte) { _, _ = conn.Write(msg) }

// A worker is one goroutine that sends the replies of all the connections.
type worker chan reply

// A reply goes to conn or, if that is nil, to ref.
type reply struct {
	conn net.Conn
	ref  eddy.Ref
	msg  []byte
}

func startWorker() worker {
	w := make(worker, workerQueue)
	go func() {
		// The client reports a reply that could not be sent.
		for r := range w {
			if r.conn != nil {
				_, _ = r.conn.Write(r.msg)
			} else {
				_ = r.ref.Send(r.msg)
			}
		}
	}()
	return w
}

func (w worker) fromCallback(c *eddy.Conn, msg []byte) {
	w <- reply{ref: c.Ref(), msg: bytes.Clone(msg)}
}

func (w worker) fromGoroutine(conn net.Conn, msg []byte) {
	w <- reply{conn: conn, msg: bytes.Clone(msg)}
}

// afterQuery replies after a blocking call, which a callback has to move off its loop.
type afterQuery struct{}

func query(msg []byte) []byte {
	time.Sleep(queryTime)
	return msg
}

func (afterQuery) fromCallback(c *eddy.Conn, msg []byte) {
	kept := bytes.Clone(msg)
	work := func(context.Context) ([]byte, error) { return query(kept), nil }
	if err := eddy.Await(c, work, writeResult); err != nil {
		c.CloseWithError(err)
	}
}

func writeResult(c *eddy.Conn, result []byte, err error) {
	if err != nil {
		c.CloseWithError(err)
		return
	}
	c.Write(result)
}

func (afterQuery) fromGoroutine(conn net.Conn, msg []byte) { _, _ = conn.Write(query(msg)) }
