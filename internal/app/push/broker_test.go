package push

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/eddy/eddy"
	"github.com/eddy/eddy/internal/enginetest"
)

// The tests against a real Redis are in the interop module.

func TestBrokerURLIsNeverQuoted(t *testing.T) {
	for _, rawURL := range []string{
		"", "127.0.0.1:6379", "http://:hunter2@127.0.0.1", "redis://:hunter2@127.0.0.1:x", "redis:hunter2@127.0.0.1", "redis://:hunter2%zz@127.0.0.1",
		"redis://hunter2#x@127.0.0.1", "redis://:12/hunter2@127.0.0.1", "redis://127.0.0.1/hunter2", "redis://127.0.0.1?hunter2=1",
	} {
		if _, err := ParseBroker(rawURL, "", DefaultPrefix); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", rawURL, err)
		}
	}
	for rawURL, want := range map[string]string{"redis://:a%2Fb@127.0.0.1": "a/b", "rediss://127.0.0.1:1": "other", "unix:///run/redis.sock": "other"} {
		if broker, err := ParseBroker(rawURL, "other", DefaultPrefix); err != nil || broker.options.Password != want {
			t.Errorf("%q: %v", rawURL, err)
		}
	}
	if _, err := ParseBroker("redis://127.0.0.1", "", "a*"); err == nil {
		t.Error("a prefix with a wildcard was taken")
	}
}

func TestNodeWithoutItsBrokerRefusesEveryoneAndHidesThePassword(t *testing.T) {
	enginetest.Each(t, func(t *testing.T, backend eddy.Backend) {
		_, addr := enginetest.Serve(t, eddy.Config{Backend: backend, Loops: 1}, eddy.Handler{Data: func(c *eddy.Conn, in []byte) int {
			c.WriteString("-ERR unknown command, with args beginning with: 'hunter2'\r\n")
			return len(in)
		}})
		broker, err := ParseBroker("redis://:hunter2@"+addr, "", DefaultPrefix)
		must(t, err)
		r := start(t, backend, Config{Broker: broker})
		r.ask(http.StatusServiceUnavailable, "POST /topics/a", "x")
		r.ask(http.StatusServiceUnavailable, "GET /topics/a", "")
		r.ask(http.StatusServiceUnavailable, "GET /topics/a", "", handshake...)
		if log := r.log.String(); r.Ready() == nil || !strings.Contains(log, "unknown command") || strings.Contains(log, "hunter2") {
			t.Errorf("Ready gives %v, and the log is: %s", r.Ready(), log)
		}
	})
}

func TestPublisherThatHangsUpKeepsItsPlaceUntilTheMessageIsBack(t *testing.T) {
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	// This broker takes messages, but sends none back and answers no ping.
	_, addr := enginetest.Serve(t, eddy.Config{Loops: 1}, eddy.Handler{Data: func(c *eddy.Conn, in []byte) int {
		switch command := string(in); {
		case strings.Contains(command, "psubscribe"):
			c.WriteString("*3\r\n$10\r\npsubscribe\r\n$1\r\n*\r\n:1\r\n")
		case strings.Contains(command, "publish"):
			c.WriteString(":1\r\n")
			hangUp()
		case !strings.Contains(command, "ping"):
			c.WriteString("-ERR unknown command\r\n")
		}
		return len(in)
	}})
	broker, err := ParseBroker("redis://"+addr, "", DefaultPrefix)
	must(t, err)
	r := start(t, eddy.Auto, Config{Broker: broker})
	must(t, r.Ready())
	published := enginetest.Go(func() error { return r.relay.publish(ctx, "a", nil) })
	enginetest.Receive(t, ctx.Done())
	select {
	case err := <-published:
		if err == nil && r.Ready() == nil {
			t.Error("its place is free while the message is on its way")
		}
	case <-time.After(100 * time.Millisecond):
		r.Close()
		_ = enginetest.Receive(t, published)
	}
}
