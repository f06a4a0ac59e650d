// Gorilla is a WebSocket echo server on github.com/gorilla/websocket.
package main

import (
	"bytes"
	"net"
	"net/http"

	"github.com/gorilla/websocket"

	"github.com/eddy/eddy/bench/peers/internal/host"
)

// upgrader takes over the buffers of net/http, which is cheaper than a pool for
// connections that are always busy.
var upgrader websocket.Upgrader

// echo reuses one buffer, where ReadMessage would allocate for every message.
func echo(w http.ResponseWriter, r *http.Request) {
	conn, err := upgrader.Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer conn.Close()
	var message bytes.Buffer
	for {
		kind, in, err := conn.NextReader()
		if err != nil {
			return
		}
		message.Reset()
		if _, err := message.ReadFrom(in); err != nil || conn.WriteMessage(kind, message.Bytes()) != nil {
			return
		}
	}
}

func main() {
	host.Run(func(ln net.Listener) error { return http.Serve(ln, http.HandlerFunc(echo)) })
}
