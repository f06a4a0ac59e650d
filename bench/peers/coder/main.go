// Coder is a WebSocket echo server on github.com/coder/websocket.
package main

import (
	"bytes"
	"context"
	"net"
	"net/http"

	"github.com/coder/websocket"

	"github.com/eddy/eddy/bench/peers/internal/host"
)

// echo reuses one buffer, where Read would allocate for every message.
func echo(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer func() { _ = conn.CloseNow() }()
	ctx := context.Background() // one that could end would be watched in every call
	var message bytes.Buffer
	for {
		kind, in, err := conn.Reader(ctx)
		if err != nil {
			return
		}
		message.Reset()
		if _, err := message.ReadFrom(in); err != nil || conn.Write(ctx, kind, message.Bytes()) != nil {
			return
		}
	}
}

func main() {
	host.Run(func(ln net.Listener) error { return http.Serve(ln, http.HandlerFunc(echo)) })
}
