package eddy

// Yield is a hint from a callback that has woken another goroutine. The loop then lets
// the goroutines that are ready run after this turn's events, so that what they send
// at once goes out in the turn's batch. That saves CPU time where many connections
// each wake a goroutine. Low latency does not depend on it.
func (l *Loop) Yield() { l.woken++ }

// yieldToWoken leaves a single goroutine alone. That is the next to run when the loop
// parks, and yielding would move it to the back of the queue.
func (l *Loop) yieldToWoken() {
	if l.woken > 1 {
		l.yielder.Yield()
	}
	l.woken = 0
}
