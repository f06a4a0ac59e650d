package broadcast

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/eddy/eddy"
)

// Refusals. The call that returns one has had no effect.
var (
	// ErrBusy means that a loop has yet to hand out earlier messages.
	ErrBusy = errors.New("broadcast: messages are coming faster than the loops send them")
	// ErrTooManyTopics means that [Config].MaxTopics topics have subscribers.
	ErrTooManyTopics = errors.New("broadcast: too many topics")
)

// Config holds the limits of a [Hub]. A field that is not positive takes its default.
// Sizes are of messages as encoded.
type Config struct {
	// MaxTopics is the most topics that have subscribers. The default is 100,000.
	MaxTopics int
	// MaxPending is the bytes of one topic waiting for one loop at which publishers
	// are held back. The default is 256 KiB.
	MaxPending int
	// Allowance is the bytes by which a subscriber may be behind without having to
	// read. The default is 1 MiB.
	Allowance int
	// Grace is how long a subscriber that is further behind may take nothing. That is
	// noticed up to twice as late. The default is 5 s.
	Grace time.Duration
	// MaxBacklog is the most bytes that one loop keeps for subscribers that are
	// behind. As many waiting for the loop, of all topics, hold publishers back.
	// The default is 64 MiB.
	MaxBacklog int
}

// A Format is one way to put messages on a connection. Subscribers share an encoding
// if they have the same *Format, which must not change once it is in use.
type Format struct {
	// Append appends msg to dst as it goes on the wire, and keeps neither. It runs
	// inside Publish, and must not use the Hub. If it is nil, messages go as they are.
	Append func(dst, msg []byte) []byte

	// Write stands in for [eddy.Conn.WriteShared], for a protocol that has to refuse
	// messages once it has begun its own close. It must not use the Hub.
	Write func(c *eddy.Conn, messages []byte) error

	// Lagged is called, as a callback of c, when c has been cut off. Its
	// subscription has ended after a whole message, and later ones are lost. Lagged
	// can say so to the peer, and then close c or subscribe again. If it is nil,
	// c is aborted.
	Lagged func(c *eddy.Conn)
}

var asIs Format

func (f *Format) encode(msg []byte) []byte {
	if f.Append == nil {
		return slices.Clone(msg)
	}
	const framing = 16 // enough for most formats, which then allocate nothing
	return f.Append(make([]byte, 0, len(msg)+framing), msg)
}

// A Hub is a set of topics. A topic exists only while it has subscribers, and a Hub
// holds no goroutine, so neither needs closing.
type Hub struct {
	config Config

	mu     sync.Mutex
	topics map[string][]*feed
	shards map[*eddy.Loop]*shard
	room   chan struct{} // closed when a loop takes messages; nil if nobody waits
}

// New returns a hub with no topics.
func New(config Config) *Hub {
	return &Hub{
		config: Config{
			MaxTopics:  positiveOr(config.MaxTopics, 100_000),
			MaxPending: positiveOr(config.MaxPending, 256<<10),
			Allowance:  positiveOr(config.Allowance, 1<<20),
			Grace:      positiveOr(config.Grace, 5*time.Second),
			MaxBacklog: positiveOr(config.MaxBacklog, 64<<20),
		},
		topics: make(map[string][]*feed),
		shards: make(map[*eddy.Loop]*shard),
	}
}

func positiveOr[T int | time.Duration](value, fallback T) T { return cmp.Or(max(value, 0), fallback) }

// Publish queues msg for every subscriber of topic, or for none. Any goroutine may
// call it, callbacks too. It does not wait, and does not keep msg. The errors are
// [ErrBusy] and those of [eddy.Loop.Do].
func (h *Hub) Publish(topic string, msg []byte) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.publish(topic, msg)
}

// PublishWait is Publish that waits, until ctx ends, where that would return
// [ErrBusy]. A callback must not call it, except in the work of [eddy.Await].
func (h *Hub) PublishWait(ctx context.Context, topic string, msg []byte) error {
	for {
		room, err := h.publishOrWatch(topic, msg)
		if room == nil {
			return err
		}
		select {
		case <-room:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (h *Hub) publishOrWatch(topic string, msg []byte) (room <-chan struct{}, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.publish(topic, msg); !errors.Is(err, ErrBusy) {
		return nil, err
	}
	if h.room == nil {
		h.room = make(chan struct{})
	}
	return h.room, nil
}

func (h *Hub) announceRoom() {
	if h.room != nil {
		close(h.room)
		h.room = nil
	}
}

// publish does all that can fail or panic before it queues anything.
func (h *Hub) publish(topic string, msg []byte) error {
	feeds := h.topics[topic]
	for _, f := range feeds {
		if f.pendingBytes >= h.config.MaxPending || f.shard.pendingBytes >= h.config.MaxBacklog {
			return ErrBusy
		}
	}
	encoded := make(map[*Format][]byte)
	for _, f := range feeds {
		if _, done := encoded[f.format]; !done {
			encoded[f.format] = f.format.encode(msg)
		}
		if err := f.shard.wake(); err != nil {
			return err
		}
	}
	for _, f := range feeds {
		f.add(encoded[f.format])
	}
	return nil
}

// Subscribe sends c the messages of topic that are published from now on, in format,
// which may be nil. Only callbacks of c's loop may call it. The first message follows
// whatever the current callback writes. The error is [ErrTooManyTopics].
//
// The subscription must be ended with [Subscription.Leave], in Closed at the latest.
func (h *Hub) Subscribe(c *eddy.Conn, topic string, format *Format) (*Subscription, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f, err := h.feed(c.Loop(), topic, cmp.Or(format, &asIs))
	if err != nil {
		return nil, err
	}
	f.sealed = true // the batch that is filling is not for c
	s := &Subscription{conn: c, feed: f, from: f.published, index: len(f.subscriptions)}
	f.subscriptions = append(f.subscriptions, s)
	return s, nil
}

func (h *Hub) feed(l *eddy.Loop, topic string, format *Format) (*feed, error) {
	feeds := h.topics[topic]
	for _, f := range feeds {
		if f.shard.loop == l && f.format == format {
			return f, nil
		}
	}
	if feeds == nil && len(h.topics) >= h.config.MaxTopics {
		return nil, ErrTooManyTopics
	}
	if h.shards[l] == nil {
		h.shards[l] = newShard(h, l)
	}
	f := &feed{shard: h.shards[l], topic: strings.Clone(topic), format: format}
	f.shard.feeds++
	h.topics[f.topic] = append(feeds, f)
	return f, nil
}

// forget removes a feed that has lost its last subscriber.
func (h *Hub) forget(f *feed) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if feeds := slices.DeleteFunc(h.topics[f.topic], func(other *feed) bool { return other == f }); len(feeds) > 0 {
		h.topics[f.topic] = feeds
	} else {
		delete(h.topics, f.topic)
	}
	f.shard.pendingBytes -= f.pendingBytes
	f.pending, f.pendingBytes = nil, 0
	if f.shard.feeds--; f.shard.feeds == 0 {
		delete(h.shards, f.shard.loop)
	}
	h.announceRoom()
}
