package restart_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/eddy/eddy"
	"github.com/eddy/eddy/restart"
)

func Example() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}

	process, err := restart.New(restart.Config{})
	check(err)
	defer process.Close()
	ln, err := process.Listen("echo", "127.0.0.1:0", nil)
	check(err)
	engine, err := eddy.New(eddy.Config{})
	check(err)
	_, err = engine.AdoptListener(ln, eddy.Handler{
		Data: func(c *eddy.Conn, in []byte) int { c.Write(in); return len(in) },
	}, nil)
	check(err)

	stop() // a real server would wait for its signal
	fmt.Println(process.Serve(ctx, engine.Serve))
	// Output: <nil>
}

// A load balancer that asks every second stops sending clients within the delay.
func ExampleProcess_Ready() {
	process, err := restart.New(restart.Config{DrainDelay: 5 * time.Second})
	if err != nil {
		log.Fatal(err)
	}
	defer process.Close()
	routes := http.NewServeMux()
	routes.HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := process.Ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	fmt.Println(process.Ready())
	// Output: the server is starting
}
