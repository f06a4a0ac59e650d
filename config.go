package eddy

import (
	"cmp"
	"fmt"
	"log/slog"
	"runtime"
	"time"

	"github.com/eddy/eddy/internal/policy"
)

const (
	maxLoops           = 1024
	descriptorsPerLoop = 5
)

// Config holds the settings of an [Engine]. The zero value is a safe default.
type Config struct {
	// Backend chooses how the engine does I/O. The default is [Auto].
	Backend Backend
	// Loops is the number of event loops, at most 1024. The default is GOMAXPROCS.
	Loops int
	// MaxConns is the most connections open at once; further ones are reset as
	// soon as they are accepted, unless one that is still in its handshake can
	// make way. The default is the process's descriptor limit less a reserve.
	MaxConns int
	// BufferBudget is the most bytes that all connections together hold in input
	// and output buffers. When it runs out, those that hold the most are closed
	// with [ErrBufferBudget]. The default is 1 GiB.
	BufferBudget int
	// MaxHandshakes is the most TLS handshakes under way at once, each with a
	// goroutine. For one more, the peer that has stalled longest is dropped. The
	// default is 4096.
	MaxHandshakes int
	// MaxWorkers is the most calls of [Await] and [Go] that run at once. The
	// default is 256.
	MaxWorkers int
	// MaxWorkQueue is the most of them that wait for their turn. The default is
	// 100,000.
	MaxWorkQueue int
	// Limits are the limits of every connection, unless overridden.
	Limits Limits
	// DrainSpread spreads the calls of Drain evenly over this long, so that the
	// clients do not all reconnect at once. Dialled connections come last, as the
	// others may need them. By default all are drained at once.
	DrainSpread time.Duration
	// Grace is how long [Engine.Serve] lets a drain take, beyond DrainSpread. The
	// default is 10 s.
	Grace time.Duration
	// StuckAfter is how long a callback may hold up its loop before its connection
	// and stack are logged, at most once a minute for each loop. It is noticed up to
	// a quarter later. The default is 1 s; negative turns the warning off.
	StuckAfter time.Duration
	// Logger receives panics, accept errors and stuck loops. The default is
	// [slog.Default].
	Logger *slog.Logger
}

func (cfg Config) withDefaults() (Config, error) {
	if cfg.Loops < 0 || cfg.Loops > maxLoops {
		return cfg, fmt.Errorf("eddy: %d loops is out of range; use 1 to %d, or 0 for one per CPU", cfg.Loops, maxLoops)
	}
	if err := cmp.Or(
		notNegative("MaxConns", cfg.MaxConns), notNegative("BufferBudget", cfg.BufferBudget),
		notNegative("MaxHandshakes", cfg.MaxHandshakes), notNegative("MaxWorkers", cfg.MaxWorkers),
		notNegative("MaxWorkQueue", cfg.MaxWorkQueue), notNegative("Grace", cfg.Grace),
		notNegative("DrainSpread", cfg.DrainSpread),
	); err != nil {
		return cfg, err
	}
	cfg.MaxHandshakes = cmp.Or(cfg.MaxHandshakes, 4096)
	cfg.MaxWorkers = cmp.Or(cfg.MaxWorkers, 256)
	cfg.MaxWorkQueue = cmp.Or(cfg.MaxWorkQueue, 100_000)
	cfg.Backend = cmp.Or(cfg.Backend, Auto)
	cfg.Loops = cmp.Or(cfg.Loops, min(runtime.GOMAXPROCS(0), maxLoops))
	cfg.MaxConns = cmp.Or(cfg.MaxConns, policy.MaxConns(descriptorsPerLoop*cfg.Loops))
	cfg.BufferBudget = cmp.Or(cfg.BufferBudget, 1<<30)
	cfg.Grace = cmp.Or(cfg.Grace, 10*time.Second)
	cfg.StuckAfter = cmp.Or(cfg.StuckAfter, time.Second)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	var err error
	cfg.Limits, err = cfg.Limits.over(&defaultLimits)
	return cfg, err
}

func notNegative[T int | time.Duration](name string, value T) error {
	if value < 0 {
		return fmt.Errorf("eddy: %s cannot be negative (%v); use 0 for the default", name, value)
	}
	return nil
}

// Limits bound what one connection may cost. A zero field is inherited: by a
// connection from its listener, by a listener from the engine, and by the engine
// from the default given here. A negative timeout turns that timeout off.
type Limits struct {
	// HighWater is the queued output, in bytes, above which a connection is
	// congested. The default is 64 KiB.
	HighWater int
	// LowWater is the queued output at which congestion ends. The default is a
	// quarter of HighWater.
	LowWater int
	// MaxOutput is the queued output beyond which writes are refused. One write
	// of any size fits an empty queue. The default is 64 MiB.
	MaxOutput int
	// MaxInput is the most unconsumed input, and so the largest message that Data
	// can wait for. The default is 32 MiB.
	MaxInput int
	// MaxPending is the most files and slots in the output, and also the most
	// unanswered calls of [Go]. The default is 1024.
	MaxPending int

	// IdleTimeout closes a connection on which no byte has moved either way for
	// this long. The default is none.
	IdleTimeout time.Duration
	// ReadIdleTimeout closes a connection whose peer has sent nothing for this
	// long, not counting pauses in reading. The default is none.
	ReadIdleTimeout time.Duration
	// StallTimeout resets a connection whose peer has taken none of the waiting
	// output for this long; that is noticed up to a quarter later. The default
	// is 60 s.
	StallTimeout time.Duration
	// CloseTimeout is how long Close may take in all. The default is 30 s.
	CloseTimeout time.Duration
	// HandshakeTimeout is how long a PROXY header may take, and how long a TLS
	// handshake. The default is 20 s.
	HandshakeTimeout time.Duration
	// WorkTimeout is how long a call of [Await] or [Go] may take, counting its
	// wait for a worker. The default is 30 s.
	WorkTimeout time.Duration
}

var defaultLimits = Limits{
	HighWater:        64 << 10,
	LowWater:         16 << 10,
	MaxOutput:        64 << 20,
	MaxInput:         32 << 20,
	MaxPending:       1024,
	StallTimeout:     60 * time.Second,
	CloseTimeout:     30 * time.Second,
	HandshakeTimeout: 20 * time.Second,
	WorkTimeout:      30 * time.Second,
}

// over fills the zero fields of lim from base, and checks the result. An
// inherited mark gives way to one that was set.
func (lim Limits) over(base *Limits) (Limits, error) {
	if min(lim.HighWater, lim.LowWater, lim.MaxOutput, lim.MaxInput, lim.MaxPending) < 0 {
		return lim, fmt.Errorf("eddy: sizes in Limits cannot be negative (%+v); use 0 for the default", lim)
	}
	lim.MaxOutput = cmp.Or(lim.MaxOutput, max(base.MaxOutput, lim.HighWater))
	lim.HighWater = cmp.Or(lim.HighWater, min(base.HighWater, lim.MaxOutput))
	if lim.HighWater == base.HighWater {
		lim.LowWater = cmp.Or(lim.LowWater, base.LowWater)
	}
	lim.LowWater = cmp.Or(lim.LowWater, lim.HighWater/4)
	if lim.LowWater > lim.HighWater || lim.HighWater > lim.MaxOutput {
		return lim, fmt.Errorf("eddy: Limits must have LowWater (%d) <= HighWater (%d) <= MaxOutput (%d)",
			lim.LowWater, lim.HighWater, lim.MaxOutput)
	}
	lim.MaxInput = cmp.Or(lim.MaxInput, base.MaxInput)
	lim.MaxPending = cmp.Or(lim.MaxPending, base.MaxPending)
	lim.IdleTimeout = cmp.Or(lim.IdleTimeout, base.IdleTimeout)
	lim.ReadIdleTimeout = cmp.Or(lim.ReadIdleTimeout, base.ReadIdleTimeout)
	lim.StallTimeout = cmp.Or(lim.StallTimeout, base.StallTimeout)
	lim.CloseTimeout = cmp.Or(lim.CloseTimeout, base.CloseTimeout)
	lim.HandshakeTimeout = cmp.Or(lim.HandshakeTimeout, base.HandshakeTimeout)
	lim.WorkTimeout = cmp.Or(lim.WorkTimeout, base.WorkTimeout)
	return lim, nil
}
