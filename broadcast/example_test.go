package broadcast_test

import (
	"fmt"

	"github.com/eddy/eddy"
	"github.com/eddy/eddy/broadcast"
	"github.com/eddy/eddy/eddytest"
)

// A news feed over plain TCP, a line for each message.
func Example() {
	hub := broadcast.New(broadcast.Config{})
	lines := &broadcast.Format{Append: func(dst, msg []byte) []byte {
		return append(append(dst, msg...), '\n')
	}}
	leave := func(c *eddy.Conn) { c.State().(*broadcast.Subscription).Leave() }
	handler := eddy.Handler{
		Open: func(c *eddy.Conn) {
			subscription, err := hub.Subscribe(c, "news", lines)
			c.SetState(subscription)
			if err != nil {
				c.CloseWithError(err)
			}
		},
		Data:   func(_ *eddy.Conn, in []byte) int { return len(in) },
		Drain:  func(c *eddy.Conn) { leave(c); c.Close() },
		Closed: func(c *eddy.Conn, _ error) { leave(c) },
	}

	server := eddytest.NewServer(handler, eddy.Config{Loops: 2})
	ann, bob := server.Connect(), server.Connect()
	if err := hub.Publish("news", []byte("rain at noon")); err != nil { // from any goroutine
		fmt.Println(err)
	}
	server.Advance(0)
	fmt.Print(ann.Output(), bob.Output())
	// Output:
	// rain at noon
	// rain at noon
}
