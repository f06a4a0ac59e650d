package async

import (
	"cmp"
	"crypto/tls"
	"net"
	"time"
	"weak"

	"github.com/eddy/eddy"
)

// A stream is the state of a connection, guarded by the lock of its lane.
type stream struct {
	lane   *lane
	socket *eddy.Conn // for the loop alone, but for its addresses
	owner  *Conn      // nil while the collector may take it: see forgotten.go

	reads, writes queue
	numReads      int32
	numWrites     int32 // less the early ones
	earlyBytes    int32 // what the early writes count for
	flags         flags
	prev, next    *stream // in the lane
	rare          *rareState
}

// rareState is what an idle connection usually does without.
type rareState struct {
	remote  net.Addr // unless it is an IP address
	reason  error    // why the socket closed
	unread  []byte   // input that was left at EOF
	timer   *eddy.Timer
	timerAt time.Duration // zero unless the timer is running
	owner   weak.Pointer[Conn]
	tls     *tls.ConnectionState
	proxy   *eddy.ProxyHeader
}

type flags uint16

const (
	// What the engine has said.
	inputHeld  flags = 1 << iota // it keeps input that no read wanted
	inputEnded                   // the peer has finished sending
	congested
	ended // the socket is closed

	// What the program has asked for.
	writeClosed
	freed
	aborting

	// How far the loop has got with that.
	toldCloseWrite
	closeTimed
	toldClose

	// The lists of the lane that it is on.
	onDue
	onStarved
	onUnused
)

// has reports whether any of the flags in f is set.
func (s *stream) has(f flags) bool { return s.flags&f != 0 }

func (s *stream) set(f flags, on bool) {
	s.flags &^= f
	if on {
		s.flags |= f
	}
}

func (s *stream) needRare() *rareState {
	if s.rare == nil {
		s.rare = new(rareState)
	}
	return s.rare
}

// refusal is the error for a call on a freed stream.
func (s *stream) refusal() error {
	if s.lane.closed {
		return ErrClosed
	}
	return ErrFreed
}

// failure is the error for an operation on a stream that has ended.
func (s *stream) failure() error { return cmp.Or(s.rare.reason, net.ErrClosed) }

// admit makes an operation for c, if the limits allow one beside the queued ones.
func (s *stream) admit(c *Conn, queued int32, buf []byte, value any, deadline time.Time) (*operation, error) {
	w := s.lane.watcher
	if int(queued) >= w.config.MaxPendingPerConn || !w.reserve() {
		return nil, errTooManyPending
	}
	s.owner = c
	op := s.lane.spare.get()
	op.buf, op.value = buf, value
	if !deadline.IsZero() {
		op.deadline = max(deadline.Sub(w.epoch), 1)
	}
	return op, nil
}

// report publishes the result of an operation, or news.
func (s *stream) report(r Result) {
	r.Conn = s.owner
	s.lane.publish(r)
	s.noteIfUnused()
}

// notify reports news that no submission has reserved room for. There is at most
// one of each kind for a connection.
func (s *stream) notify(op Op, err error) {
	s.lane.watcher.pending.Add(1)
	s.report(Result{Op: op, Err: err})
}

// visitSoon has the loop call visit.
func (s *stream) visitSoon() {
	if !s.has(onDue | ended) {
		s.flags |= onDue
		s.lane.due = append(s.lane.due, s)
	}
}

// visit brings the socket in line with what the program has asked for. It runs on
// the loop, and may release the lock for a while.
func (s *stream) visit() {
	if s.has(ended) {
		return
	}
	if s.has(aborting) {
		s.socket.Abort()
		return
	}
	s.feedWrites()
	s.expireReads()
	if s.has(inputHeld) && (s.numReads > 0 || s.has(freed)) {
		s.socket.Resume()
	}
	s.passOnClose()
	s.watchDeadlines()
}

// passOnClose ends the output once no write is left.
func (s *stream) passOnClose() {
	switch drained := s.writes.front() == nil; {
	case !s.has(freed|writeClosed) || s.has(toldClose|aborting):
	case drained && s.has(freed):
		s.flags |= toldClose
		s.socket.CloseWithError(nil)
	case drained && !s.has(toldCloseWrite):
		s.flags |= toldCloseWrite
		_ = s.socket.CloseWrite() // if it is closing already, Closed says why
	case s.has(freed) && !s.has(closeTimed):
		s.flags |= closeTimed
		if timeout := s.socket.Limits().CloseTimeout; timeout > 0 {
			s.socket.After(timeout, onCloseTimeout)
		}
	}
}

// watchDeadlines makes sure of a visit by the deadlines of the first read and the
// first write. A timer that is too early is left to fire, which is cheaper than
// moving it for every operation.
func (s *stream) watchDeadlines() {
	read, write := s.reads.deadline(), s.writes.deadline()
	when := min(cmp.Or(read, write), cmp.Or(write, read))
	if when == 0 {
		return
	}
	rare := s.needRare()
	if rare.timerAt != 0 && rare.timerAt <= when {
		return
	}
	rare.timerAt = when
	if wait := when - s.lane.now(); rare.timer == nil {
		rare.timer = s.socket.After(wait, onDeadline)
	} else {
		rare.timer.Reset(wait)
	}
}

// free starts the close. c is nil if the program has forgotten the connection.
func (s *stream) free(c *Conn, cause error) {
	if s.has(freed) {
		return
	}
	s.owner = c
	s.flags |= freed
	s.failReads(cause)
	if s.rare != nil {
		s.rare.unread = nil
	}
	if s.has(ended) {
		s.retire()
	}
	s.visitSoon()
}

// end completes what is pending on a socket that has closed.
func (s *stream) end(reason error) {
	if s.earlyBytes > 0 {
		reason = cmp.Or(reason, net.ErrClosed) // output was dropped, unknown to the engine
	}
	s.flags |= ended
	s.needRare().reason, s.rare.timer = reason, nil
	s.failReads(s.failure())
	for s.writes.front() != nil {
		s.finishWrite(s.failure())
	}
	if s.has(freed) {
		s.retire()
	}
}

// retire is the end of a stream that is both freed and ended.
func (s *stream) retire() {
	if s.owner != nil {
		s.notify(OpFree, s.rare.reason)
	}
	s.lane.remove(s)
}
