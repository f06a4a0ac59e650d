//go:build linux

// Nbio-ws is a WebSocket echo server on github.com/lesismal/nbio.
package main

import (
	"log"
	"net/http"

	"github.com/lesismal/nbio"
	"github.com/lesismal/nbio/nbhttp"
	"github.com/lesismal/nbio/nbhttp/websocket"

	"github.com/eddy/eddy/bench/peers/internal/peer"
)

func main() {
	settings := peer.Parse()
	upgrader := websocket.NewUpgrader()
	upgrader.KeepaliveTime = 0 // or every message would reset a timer
	upgrader.OnMessage(func(c *websocket.Conn, kind websocket.MessageType, message []byte) {
		_ = c.WriteMessage(kind, message) // nbio closes the connection if it fails
	})
	upgrader.Engine = nbhttp.NewEngine(nbhttp.Config{
		Network:                 "tcp",
		Addrs:                   []string{settings.Addr},
		Listen:                  peer.Listen,
		NPoller:                 settings.Loops,
		ReadBufferSize:          settings.Buffer,
		EpollMod:                nbio.EPOLLET,
		ReleaseWebsocketPayload: true,
		// Handlers run on the poller, as Eddy's do, and not on a pool of goroutines.
		ServerExecutor: func(f func()) { f() },
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = upgrader.Upgrade(w, r, nil) // which answers a bad request itself
		}),
	})
	if err := upgrader.Engine.Start(); err != nil {
		log.Fatal(err)
	}
	upgrader.Engine.Wait()
}
