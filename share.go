package eddy

import "time"

const (
	// shareTime is how long one connection's calls of Data may go on while other work
	// waits. What is left then goes on in a later turn.
	shareTime = time.Millisecond
	// callsPerReading spaces the readings of the clock, each of which costs a quarter of
	// a small HTTP request.
	callsPerReading = 8
)

// A share limits a run of callbacks in time.
type share struct {
	calls uint
	end   time.Duration
}

// readClock returns the time, and keeps it for the shares that are running.
func (l *Loop) readClock() time.Duration {
	l.lastReading = l.engine.clock.elapsed()
	return l.lastReading
}

// newShare returns a share that starts now.
func (l *Loop) newShare() share { return share{end: l.readClock() + shareTime} }

// phaseShare returns the share of a phase of this turn. That is as long as the turn has
// taken so far, so that under load the phases before it cannot starve it.
func (l *Loop) phaseShare() share {
	now := l.readClock()
	return share{end: now + max(shareTime, now-l.turnTime)}
}

// roughShare is newShare without the cost, for a run that is usually one callback. It
// starts at the last reading of the clock, so it may be over early.
func (l *Loop) roughShare() share { return share{end: l.lastReading + shareTime} }

// allows reports whether there is time for one more callback, and counts it. There is
// always time for the first.
func (s *share) allows(l *Loop) bool {
	if s.calls > 0 {
		if s.calls == 1 || s.calls%callsPerReading == 0 {
			l.readClock()
		}
		if l.lastReading >= s.end {
			return false
		}
	}
	s.calls++
	return true
}

// runPhase calls f for the first n connections of q, or as many as its share allows,
// and returns how many that was.
func (l *Loop) runPhase(q *connQueue, n int, f func(*Conn)) (done int) {
	var phase share
	if n > 1 {
		phase = l.phaseShare()
	}
	for ; done < n && phase.allows(l); done++ {
		f(q.Pop())
	}
	return done
}
