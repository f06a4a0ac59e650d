// Package yield moves a goroutine behind the others that are ready on its processor.
//
// runtime.Gosched moves it to the global queue instead, behind every goroutine that
// has been preempted, each of which then runs for 10 ms.
package yield

// A Yielder is for one goroutine at a time. The zero value is ready for use.
type Yielder struct {
	resumed chan struct{}
	resume  func()
}

// Yield waits for a goroutine of its own. The scheduler runs the newest goroutine
// first, and puts the one that it displaces at the back of the processor's queue,
// which is why two are started. Only speed depends on that order.
func (y *Yielder) Yield() {
	if y.resumed == nil {
		y.resumed = make(chan struct{}, 1)
		y.resume = func() { y.resumed <- struct{}{} }
	}
	go y.resume()
	go func() {}()
	<-y.resumed
}
