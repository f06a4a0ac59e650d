package main

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"time"
)

// A client is one connection, with at most one request in flight.
type client struct {
	conn           net.Conn
	pause, timeout time.Duration
	// random is seeded with the connection's number, so every server gets the same load.
	random         *rand.Rand
	request, reply []byte
}

func dial(c config, number int) (*client, error) {
	conn, err := net.DialTimeout("tcp", c.addr, c.timeout)
	if err != nil {
		return nil, err
	}
	return &client{
		conn: conn, pause: c.pause, timeout: c.timeout, random: rand.New(rand.NewPCG(uint64(number), 0)),
		request: make([]byte, c.size), reply: make([]byte, c.size),
	}, nil
}

func (c *client) askUntil(end time.Time) (times []time.Duration, err error) {
	if err := c.conn.SetDeadline(end.Add(2*c.pause + c.timeout)); err != nil {
		return nil, err
	}
	for len(times) == 0 || time.Now().Before(end) {
		// A fixed pause would keep the connections in step with each other, and with
		// whatever the server does periodically.
		time.Sleep(time.Duration(float64(c.pause) * (0.5 + c.random.Float64())))
		took, err := c.ask()
		if err != nil {
			return nil, err
		}
		times = append(times, took)
	}
	return times, nil
}

// ask sends new bytes each time, so that a repeated or misdirected reply shows.
func (c *client) ask() (time.Duration, error) {
	for i := range c.request {
		c.request[i] = byte(c.random.Uint32())
	}
	began := time.Now()
	if _, err := c.conn.Write(c.request); err != nil {
		return 0, err
	}
	if _, err := io.ReadFull(c.conn, c.reply); err != nil {
		return 0, fmt.Errorf("no reply: %w", err)
	}
	took := time.Since(began)
	if !bytes.Equal(c.reply, c.request) {
		return 0, fmt.Errorf("wrong reply: got %.16x, want %.16x", c.reply, c.request)
	}
	return took, nil
}
