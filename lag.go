package eddy

import "time"

// lagWindow is the least time for which Stats.Lag remembers a slow turn.
const lagWindow = 30 * time.Second

// A recentMax is the largest value of this lagWindow and the one before. It needs
// no timer to forget.
type recentMax struct {
	end               time.Duration // of the current window
	current, previous time.Duration
}

func (r *recentMax) add(now, value time.Duration) {
	if now >= r.end {
		if r.previous = r.current; now >= r.end+lagWindow {
			r.previous = 0
		}
		r.current, r.end = 0, now.Truncate(lagWindow)+lagWindow
	}
	r.current = max(r.current, value)
}

func (r *recentMax) at(now time.Duration) time.Duration {
	r.add(now, 0)
	return max(r.current, r.previous)
}
