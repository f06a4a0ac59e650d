package broadcast

import (
	"bufio"
	"fmt"
	"testing"
	"time"

	"github.com/eddy/eddy"
	"github.com/eddy/eddy/internal/enginetest"
)

// serve subscribes every connection to "a". Its small socket buffers hide little.
func serve(t *testing.T, backend eddy.Backend, hub *Hub) (addr string) {
	return enginetest.Listen(t, enginetest.Start(t, eddy.Config{Backend: backend, Loops: 3}), eddy.Handler{
		Open: func(c *eddy.Conn) {
			s, _ := hub.Subscribe(c, "a", lines)
			c.SetState(s)
			c.WriteString("ready\n")
		},
		Data:   enginetest.Discard,
		Closed: func(c *eddy.Conn, _ error) { subscriptionOf(c).Leave() },
	}, &eddy.ListenOptions{Socket: eddy.SocketOptions{SendBuffer: 64 << 10}})
}

func TestSlowReaderOutlastsABurstThatEndsAStalledOne(t *testing.T) {
	const messages, size = 240, 50_000
	enginetest.Each(t, func(t *testing.T, backend eddy.Backend) {
		hub := New(Config{Allowance: 1, Grace: 300 * time.Millisecond})
		addr := serve(t, backend, hub)
		slow, stalled := enginetest.Dial(t, addr), enginetest.Dial(t, addr)
		slow.Expect("ready\n")
		stalled.Expect("ready\n")
		published := enginetest.Go(func() (err error) {
			for i := 0; i < messages && err == nil; i++ {
				err = hub.PublishWait(t.Context(), "a", []byte(numbered(i, size)))
			}
			return err
		})
		for i := range messages {
			slow.Expect(numbered(i, size) + "\n")
			time.Sleep(3 * time.Millisecond) // its pace, which keeps it behind for over twice Grace
		}
		must(t, enginetest.Receive(t, published))
		slow.Reset()
		enginetest.Eventually(t, "both to have gone", func() bool {
			hub.mu.Lock()
			defer hub.mu.Unlock()
			return len(hub.topics) == 0
		})
		stalled.ExpectReset()
	})
}

func TestConcurrentPublishersKeepTheirOrder(t *testing.T) {
	const publishers, subscribers = 4, 12
	each := enginetest.Size(500, 50_000)
	enginetest.Each(t, func(t *testing.T, backend eddy.Backend) {
		hub := New(Config{MaxPending: 500}) // so that they often wait
		addr := serve(t, backend, hub)
		var results []<-chan error
		orders := make([][]byte, subscribers)
		for i := range orders {
			c := enginetest.Dial(t, addr)
			c.Expect("ready\n")
			results = append(results, enginetest.Go(func() error {
				var next [publishers]int
				for in := bufio.NewReader(c); len(orders[i]) < publishers*each; {
					var from, n int
					if _, err := fmt.Fscanln(in, &from, &n); err != nil || n != next[from] {
						return fmt.Errorf("got %d from %d, want %d: %w", n, from, next[from], err)
					}
					next[from]++
					orders[i] = append(orders[i], byte(from))
				}
				return nil
			}))
		}
		for from := range publishers {
			results = append(results, enginetest.Go(func() (err error) {
				for n := 0; n < each && err == nil; n++ {
					err = hub.PublishWait(t.Context(), "a", fmt.Append(nil, from, n))
				}
				return err
			}))
		}
		for _, result := range results {
			must(t, enginetest.Receive(t, result))
		}
		for _, order := range orders {
			if string(order) != string(orders[0]) {
				t.Fatal("two subscribers saw different orders")
			}
		}
	})
}
