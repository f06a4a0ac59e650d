package ws_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/eddy/eddy"
	"github.com/eddy/eddy/http1"
	"github.com/eddy/eddy/ws"
)

// An echo server at ws://127.0.0.1:8080/ws.
func Example() {
	sockets := &ws.Server{
		Message: func(c *ws.Conn, kind ws.Kind, msg []byte) { _ = c.Write(kind, msg) },
	}
	var routes http1.Router
	routes.Route("GET /ws", sockets.Serve)
	server := http1.Server{Handle: routes.Serve}
	log.Fatal(eddy.ListenAndServe(context.Background(), "127.0.0.1:8080", server.Handler()))
}

// A goroutine sends through a Ref, at the peer's pace, until the connection closes.
func ExampleRef() {
	sockets := &ws.Server{Open: func(c *ws.Conn) {
		go func(peer ws.Ref) {
			for now := range time.Tick(time.Second) {
				if peer.SendWait(context.Background(), ws.Text, []byte(now.String())) != nil {
					return
				}
			}
		}(c.Ref())
	}}
	server := http1.Server{Handle: sockets.Serve}
	log.Fatal(eddy.ListenAndServe(context.Background(), "127.0.0.1:8080", server.Handler()))
}

// A handler of its own can refuse a request, or attach what it has learned from it.
func ExampleServer_Upgrade() {
	sockets := &ws.Server{Message: func(c *ws.Conn, kind ws.Kind, msg []byte) {
		_ = c.Write(kind, fmt.Appendf(nil, "%s says %s", c.State(), msg))
	}}
	server := http1.Server{Handle: func(r *http1.Request) {
		name := string(r.Query("name"))
		if name == "" {
			r.RespondString(400, "text/plain", "who are you?\n")
			return
		}
		_, _ = sockets.Upgrade(r, name) // which answers a bad handshake itself
	}}
	log.Fatal(eddy.ListenAndServe(context.Background(), "127.0.0.1:8080", server.Handler()))
}

func ExampleParseHeader() {
	in := []byte("\x81\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58")
	var h ws.Header
	n, err := ws.ParseHeader(&h, in)
	if err != nil || n == 0 || h.Length > int64(len(in)-n) {
		log.Fatal("not a whole frame: ", err)
	}
	payload := in[n:][:h.Length]
	ws.Mask(payload, h.Key)
	fmt.Println(h.Kind == ws.Text, string(payload))
	// Output: true Hello
}
