// Gorilla-hub serves one topic of "eddy push" with github.com/gorilla/websocket.
// A message is framed once, each subscriber has a bounded queue, so that a slow
// one delays nobody, and none holds a write buffer while it is idle.
package main

import (
	"flag"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"

	"github.com/gorilla/websocket"

	"github.com/eddy/eddy/bench/peers/internal/host"
)

const (
	queueLength = 64
	maxMessage  = 1 << 20
)

// Subscribers send nothing but control frames, so a tiny read buffer will do.
var upgrader = websocket.Upgrader{ReadBufferSize: 128, WriteBufferPool: new(sync.Pool)}

type subscriber struct {
	conn  *websocket.Conn
	queue chan *websocket.PreparedMessage
}

type hub struct {
	mu          sync.Mutex
	subscribers []subscriber
}

func (h *hub) subscribe(w http.ResponseWriter, r *http.Request) {
	conn, err := upgrader.Upgrade(w, r, nil)
	if err != nil {
		return
	}
	s := subscriber{conn, make(chan *websocket.PreparedMessage, queueLength)}
	h.mu.Lock()
	h.subscribers = append(h.subscribers, s)
	h.mu.Unlock()
	// Returning frees the request, and the large stack and buffers of net/http.
	go s.write()
	go h.read(s)
}

// read answers pings, and notices when the subscriber leaves.
func (h *hub) read(s subscriber) {
	for {
		if _, _, err := s.conn.NextReader(); err != nil {
			break
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.subscribers = slices.DeleteFunc(h.subscribers, func(other subscriber) bool { return other == s })
	close(s.queue)
}

// write sets no deadline, which would cost a timer for each message: a subscriber
// that stalls is closed when its queue is full.
func (s subscriber) write() {
	defer s.conn.Close()
	batcher, _ := s.conn.NetConn().(*batchingConn)
	for message := range s.queue {
		if batcher != nil {
			batcher.more.Store(len(s.queue) > 0)
		}
		if s.conn.WritePreparedMessage(message) != nil {
			return
		}
	}
}

func (h *hub) publish(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxMessage))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	message, _ := websocket.NewPreparedMessage(websocket.TextMessage, body) // fails only for a bad type
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.subscribers {
		select {
		case s.queue <- message:
		default:
			_ = s.conn.Close()
		}
	}
	w.WriteHeader(http.StatusNoContent)
}

func main() {
	batching := flag.Bool("batching", false, "send all the messages in a subscriber's queue with one system call")
	var h hub
	mux := http.NewServeMux()
	mux.HandleFunc("GET /topics/main", h.subscribe)
	mux.HandleFunc("POST /topics/main", h.publish)
	host.Run(func(ln net.Listener) error {
		if *batching {
			ln = batchingListener{ln}
		}
		return http.Serve(ln, mux)
	})
}
