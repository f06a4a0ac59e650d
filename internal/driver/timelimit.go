package driver

import "time"

// pollTime is about how long one Poll goes on delivering input.
const pollTime = 2 * time.Millisecond

var epoch = time.Now()

// Now returns the time on the monotonic clock, which costs half as much as time.Now.
func Now() time.Duration { return time.Since(epoch) }

// A TimeLimit bounds the part of a Poll that serves streams, whose events may be slow.
type TimeLimit struct{ end time.Duration }

// NewTimeLimit starts a limit for n streams. For just one it does not read the clock.
func NewTimeLimit(n int) TimeLimit {
	if n <= 1 {
		return TimeLimit{}
	}
	return TimeLimit{Now() + pollTime}
}

// Reached reports whether the other streams should be left for the next Poll.
func (l TimeLimit) Reached() bool { return l.end != 0 && Now() >= l.end }
