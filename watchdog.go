package eddy

import (
	"context"
	"fmt"
	"runtime/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/eddy/eddy/internal/policy"
)

const (
	// stuckLooks is how many looks in a row must find a loop in the same place.
	// Counting looks, not time, spares a process that was suspended.
	stuckLooks = 4
	minLookGap = time.Millisecond

	loopLabel = "eddy_loop"
	// profileDepth is about where the profile cuts off the outer frames of a stack.
	profileDepth = 120
)

// A watchdog logs the callback that holds up a loop. Its timer runs only while the
// loop is taking turns.
type watchdog struct {
	turnStart atomic.Int64         // on the engine's clock, plus 1; zero between turns
	suspect   atomic.Pointer[Conn] // whose callback came last in this turn
	armed     atomic.Bool
	timer     *time.Timer // nil if the warning is off
	gap       time.Duration
	label     string // of the loop's goroutine

	mu          sync.Mutex // held for a look
	stopped     bool
	last        place
	sameLooks   int
	nextWarning time.Duration
}

// A place is where a loop is in its work.
type place struct {
	turnStart int64
	conn      *Conn
}

// start is called on the loop's goroutine.
func (w *watchdog) start(l *Loop) {
	if after := l.engine.config.StuckAfter; after > 0 {
		w.gap = max(after/stuckLooks, minLookGap)
		w.label = fmt.Sprintf("%d@%p", l.index, l.engine)
		pprof.SetGoroutineLabels(pprof.WithLabels(context.Background(), pprof.Labels(loopLabel, w.label)))
		w.timer = time.AfterFunc(time.Hour, func() { w.look(l) })
		w.timer.Stop()
	}
}

func (w *watchdog) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped = true; w.timer != nil {
		w.timer.Stop()
	}
	w.last = place{}
}

func (w *watchdog) beginTurn(now time.Duration) {
	w.turnStart.Store(int64(now) + 1)
	if w.timer != nil && !w.armed.Load() {
		w.arm()
	}
}

func (w *watchdog) endTurn() {
	w.turnStart.Store(0)
	w.blame(nil)
}

func (w *watchdog) blame(c *Conn) {
	if w.timer != nil && w.suspect.Load() != c {
		w.suspect.Store(c)
	}
}

// turnAge returns how long the turn under way has taken, or 0 between turns.
func (w *watchdog) turnAge(now time.Duration) time.Duration {
	if start := w.turnStart.Load(); start != 0 {
		return max(now-time.Duration(start-1), 0)
	}
	return 0
}

func (w *watchdog) arm() {
	if w.armed.CompareAndSwap(false, true) {
		w.timer.Reset(w.gap)
	}
}

func (w *watchdog) look(l *Loop) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// This disarms before it looks for a turn, and beginTurn does the reverse, so at
	// least one of the two sees the other.
	w.armed.Store(false)
	here := place{w.turnStart.Load(), w.suspect.Load()}
	if here != w.last {
		w.last, w.sameLooks = here, 0
	} else {
		w.sameLooks++
	}
	if w.stopped || here.turnStart == 0 {
		return
	}
	if now := l.engine.clock.elapsed(); w.sameLooks >= stuckLooks && now >= w.nextWarning {
		w.warn(l, here, now)
	}
	w.arm()
}

func (w *watchdog) warn(l *Loop, here place, now time.Duration) {
	attrs := []any{"loop", l.index, "for", w.turnAge(now).Round(time.Millisecond)}
	if c := here.conn; c != nil {
		attrs = append(attrs, "conn", c.id, "local", c.LocalAddr())
		if c.peer.IsValid() {
			attrs = append(attrs, "peer", c.peer)
		}
	}
	stack := labelledStack(w.label)
	if here != (place{w.turnStart.Load(), w.suspect.Load()}) {
		stack = "the callback returned before its stack could be taken"
	}
	w.nextWarning = now + policy.WarningPeriod
	l.engine.config.Logger.Warn("eddy: a callback is blocking its loop; move slow work to Await", append(attrs, "stack", stack)...)
}

// labelledStack finds a loop's stack in the goroutine profile, which unlike
// runtime.Stack does not stop the other loops while it visits every goroutine.
func labelledStack(label string) string {
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder cannot fail
	var stack strings.Builder
	for record := range strings.SplitSeq(profile.String(), "\n\n") {
		// Goroutines that a callback starts inherit the label, and pprof.Do replaces it.
		ours := strings.Contains(record, `"`+label+`"`)
		isLoop := strings.Contains(record, "eddy.(*Loop).run+") || ours && strings.Count(record, "\n") >= profileDepth
		if !isLoop || !ours && strings.Contains(record, loopLabel) {
			continue
		}
		for line := range strings.Lines(record) {
			if frame := strings.Fields(line); len(frame) >= 4 && frame[0] == "#" && frame[1] != "labels:" {
				function, _, _ := strings.Cut(frame[2], "+0x")
				fmt.Fprintf(&stack, "%s\n\t%s\n", function, strings.Join(frame[3:], " "))
			}
		}
	}
	return stack.String()
}
