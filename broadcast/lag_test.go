package broadcast

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/eddy/eddy"
)

func TestStalledSubscriberIsResetAndDelaysNobody(t *testing.T) {
	r := newRig(t, Config{}, eddy.Config{})
	stalled, reader := r.join("a", lines), r.join("a", lines)
	stalled.Stall()
	r.expect(reader, r.flow("a", 200, 10_000))
	r.Advance(4 * time.Second)
	r.expectOpen(stalled, true)
	r.Advance(time.Second)
	if _, reason := stalled.Closed(); !errors.Is(reason, eddy.ErrAborted) {
		t.Errorf("the stalled subscriber's reason: %v", reason)
	}
	r.expect(reader, r.flow("a", 1, 10))
}

func TestPauseWithinTheAllowanceLosesNothing(t *testing.T) {
	r := newRig(t, Config{}, eddy.Config{})
	m := r.join("a", lines)
	m.Stall()
	want := r.flow("a", 900, 1000)
	r.Advance(30 * time.Second)
	m.Resume()
	r.expect(m, want)
}

func TestBacklogCutsTheFurthestBehindFirst(t *testing.T) {
	r := newRig(t, Config{MaxBacklog: 1_000_000}, eddy.Config{})
	far, near, elsewhere := r.join("a", lines), r.join("a", lines), r.join("b", lines)
	far.Stall()
	elsewhere.Stall()
	wantElsewhere := r.flow("b", 30, 10_000)
	r.expect(near, r.flow("a", 70, 10_000))
	near.Stall()
	r.expectOpen(far, true)
	want := r.flow("a", 30, 10_000)
	r.expectOpen(far, false)
	near.Resume()
	r.expect(near, want)
	elsewhere.Resume()
	r.expect(elsewhere, wantElsewhere)
}

func TestLaggedCanTellOfTheGapAndCarryOn(t *testing.T) {
	r := newRig(t, Config{Allowance: 1000}, eddy.Config{})
	format := &Format{Append: appendLine}
	format.Lagged = func(c *eddy.Conn) {
		c.WriteString("gap\n")
		r.subscribe(c, "a", format)
	}
	m := r.join("a", format)
	m.Stall()
	all := r.flow("a", 300, 1000)
	r.Advance(6 * time.Second)
	r.publish("a", "later")
	m.Resume()
	before, found := strings.CutSuffix(m.Output(), "gap\nlater\n")
	if !found || !strings.HasPrefix(all, before) || len(before)%1000 != 0 || before == all {
		t.Errorf("got %d bytes of %d, and the notice: %v", len(before), len(all), found)
	}
}

func TestBacklogIsNeverLostBehindACleanEnd(t *testing.T) {
	for name, test := range map[string]struct {
		leave     bool
		maxOutput int
		complete  bool
	}{
		"Leave, then Close":       {leave: true, complete: true},
		"Close alone":             {},
		"more than the conn fits": {leave: true, maxOutput: 100_000},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, Config{}, eddy.Config{Limits: eddy.Limits{MaxOutput: test.maxOutput}})
			m := r.join("a", lines)
			m.Stall()
			want := r.flow("a", 50, 10_000)
			r.on(m, func(c *eddy.Conn) {
				if test.leave {
					subscriptionOf(c).Leave()
				}
				c.Close()
			})
			m.Resume()
			if complete := m.Output() == want; complete != test.complete || m.EOF() != complete {
				t.Errorf("complete is %v, and EOF %v", complete, m.EOF())
			}
		})
	}
}

func TestSmallOutputLimitOnlySlowsDelivery(t *testing.T) {
	r := newRig(t, Config{}, eddy.Config{Limits: eddy.Limits{HighWater: 1000, MaxOutput: 1000}})
	m := r.join("a", lines)
	m.Stall()
	want := r.flow("a", 200, 700)
	m.Resume()
	r.expect(m, want)
}
