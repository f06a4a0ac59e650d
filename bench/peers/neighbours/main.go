// Neighbours is an echo server that shares its process with other work. The flag
// -scene chooses that work, and -api chooses the network library. Every library
// runs in the same binary, so that the programs differ in nothing else.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"strconv"

	"github.com/eddy/eddy"
	"github.com/eddy/eddy/bench/peers/internal/peer"
	"github.com/eddy/eddy/netconn"
)

func main() {
	// peer.Parse would fill in a number of loops, and hide Eddy's own default.
	port := flag.Int("port", 1512, "the port on 127.0.0.1")
	loops := flag.Int("loops", 0, "the number of event loops (default: Eddy's); net ignores it")
	backend := flag.String("backend", string(eddy.Auto), "Eddy's backend")
	api := flag.String("api", "callbacks", "callbacks, netconn or net")
	name := flag.String("scene", "plain", "plain, worker, await, busy or garbage")
	flag.Parse()
	start, ok := scenes[*name]
	if !ok {
		log.Fatalf("unknown scene %q", *name)
	}
	config := eddy.Config{Backend: eddy.Backend(*backend), Loops: *loops}
	log.Fatal(serve(*api, config, "127.0.0.1:"+strconv.Itoa(*port), start()))
}

func serve(api string, config eddy.Config, addr string, r replier) error {
	switch api {
	case "callbacks":
		engine, err := newEngine(config)
		if err != nil {
			return err
		}
		if _, err := engine.Listen(addr, handler(r), nil); err != nil {
			return err
		}
		return engine.Serve(context.Background())
	case "netconn":
		engine, err := newEngine(config)
		if err != nil {
			return err
		}
		ln, err := netconn.Listen(engine, addr, nil)
		if err != nil {
			return err
		}
		return acceptAll(ln, r)
	case "net":
		ln, err := peer.Listen("tcp", addr)
		if err != nil {
			return err
		}
		return acceptAll(ln, r)
	}
	return fmt.Errorf("unknown API %q", api)
}

func newEngine(config eddy.Config) (*eddy.Engine, error) {
	engine, err := eddy.New(config)
	if err == nil {
		log.Printf("backend=%s loops=%d", engine.Backend(), len(engine.Loops()))
	}
	return engine, err
}
