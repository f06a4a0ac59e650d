package drivertest

import (
	"net/netip"
	"runtime"

	"github.com/eddy/eddy/internal/driver"
)

var openScenarios = []scenario{
	{"AcceptReportsAddresses", acceptReportsAddresses, tcpAndUnix},
	{"AcceptOffAndOn", acceptOffAndOn, tcpAndUnix},
	{"AcceptBacklogOneAtATime", acceptBacklogOneAtATime, tcpAndUnix},
	{"AttachInsideAccepted", attachInsideAccepted, tcpAndUnix},
	{"PeerResetBeforeAccept", peerResetBeforeAccept, tcpOnly},
	{"DataAndFINBeforeAccept", dataAndFINBeforeAccept, tcpAndUnix},
	{"EndListener", endListener, tcpAndUnix},
	{"EndListenerInsideAccepted", endListenerInsideAccepted, tcpAndUnix},
	{"Connect", connectSucceeds, tcpAndUnix},
	{"ConnectRefused", connectRefused, tcpAndUnix},
	{"EndDuringConnect", endDuringConnect, tcpAndUnix},
}

func acceptReportsAddresses(r *rig) {
	l := r.listen()
	r.must(l.receive(driver.Data))
	p := r.dial(l)
	socket := r.accept(l)
	r.check(socket.Unix == (r.network == "unix"), "Unix is %t", socket.Unix)
	r.check((socket.Object == nil) == r.cfg.Native, "Object is %T", socket.Object)
	r.check(socket.Peer == addrPort(p.LocalAddr()), "Peer is %v, want %v", socket.Peer, p.LocalAddr())
	r.check(socket.Local == netip.AddrPort{}, "Local is %v, want zero for the listener's own address", socket.Local)
	s := r.attach(socket, p)
	r.must(s.receive(driver.Data))
	r.roundTrip(s, 100)
}

func acceptOffAndOn(r *rig) {
	l := r.listen()
	for range 2 {
		r.dial(l)
		r.dial(l)
		r.settle()
		r.check(len(l.accepted) == 0, "a listener that is off accepted")
		r.must(l.receive(driver.Data))
		r.accept(l).Discard()
		r.accept(l).Discard()
		r.must(l.receive(driver.Off))
		r.settle()
	}
}

func acceptBacklogOneAtATime(r *rig) {
	const clients = 60
	l := r.listen()
	waiting := map[netip.AddrPort]int{}
	for range clients {
		waiting[addrPort(r.dial(l).LocalAddr())]++
	}
	l.onAccepted = func() { _ = l.receive(driver.Off) }
	for range clients {
		r.must(l.receive(driver.Data))
		socket := r.accept(l)
		waiting[socket.Peer]--
		r.check(waiting[socket.Peer] >= 0, "accepted %v, which is not waiting", socket.Peer)
		socket.Discard()
	}
}

func attachInsideAccepted(r *rig) {
	l := r.listen()
	p := r.dial(l)
	r.must(p.write(100))
	var s *stream
	l.onAccepted = func() {
		s, l.accepted = r.attach(l.accepted[0], p), nil
		_ = s.receive(driver.Data)
		s.send(50)
	}
	r.must(l.receive(driver.Data))
	r.do(func() error { return p.read(50) })
	r.until("Received", func() bool { return s.received == 100 })
}

func peerResetBeforeAccept(r *rig) {
	l := r.listen()
	gone := r.dial(l)
	goneAddr := addrPort(gone.LocalAddr())
	r.must(gone.abort())
	p := r.dial(l)
	r.must(l.receive(driver.Data))
	socket := r.accept(l)
	// The system may drop the dead connection or hand it over.
	if socket.Peer != addrPort(p.LocalAddr()) {
		r.check(socket.Peer == goneAddr || runtime.GOOS != "linux", "Peer is %v, want %v", socket.Peer, goneAddr)
		dead := r.attach(socket, gone)
		r.must(dead.receive(driver.Data))
		r.until("InputEnded", dead.inputIsOver)
		r.release(dead, driver.Close)
		socket = r.accept(l)
	}
	s := r.attach(socket, p)
	r.must(s.receive(driver.Data))
	r.roundTrip(s, 100)
}

func dataAndFINBeforeAccept(r *rig) {
	l := r.listen()
	p := r.dial(l)
	r.must(p.finish(1000))
	r.must(l.receive(driver.Data))
	s := r.attach(r.accept(l), p)
	s.echo()
	r.must(s.receive(driver.Data))
	r.wantEOF(s, 1000)
	r.until("Sent", s.flushed)
	r.release(s, driver.Close)
	r.do(func() error { return p.readToEOF(1000) })
}

func endListener(r *rig) {
	s, _ := r.pair(driver.Data)
	l := r.shared
	r.settle()
	late := r.dial(l)
	r.release(l, driver.Close)
	if len(l.accepted) > 0 { // see rule 6
		r.accept(l).Discard()
	}
	r.do(late.readToEnd)
	// A free TCP port may be another process's by now; the path is still ours.
	if r.network == "unix" {
		c, err := r.cfg.Network.Dial(l.addr)
		if err == nil {
			_ = c.Close()
			r.t.Error("a released listener takes connections")
		}
	}
	r.roundTrip(s, 100)
}

func endListenerInsideAccepted(r *rig) {
	l := r.listen()
	for range 20 {
		r.dial(l)
	}
	l.onAccepted = func() { l.end(driver.Close) }
	r.must(l.receive(driver.Data))
	r.accept(l).Discard()
	r.until("Released", l.isReleased)
	for _, p := range r.peers {
		r.do(p.readToEnd)
	}
}

func connectSucceeds(r *rig) {
	to, accept := r.cfg.Network.Accepting(r.t, r.network)
	s := r.connect(to)
	r.until("Connected", func() bool { return !s.connecting })
	r.must(s.connectErr)
	s.peer = r.newPeer(accept())
	s.pattern = s.peer.pattern
	r.check(s.local == addrPort(s.peer.RemoteAddr()), "local address is %v, want %v", s.local, s.peer.RemoteAddr())
	r.settle()
	r.must(s.receive(driver.Data))
	r.roundTrip(s, 300_000)
	r.release(s, driver.Close)
	r.do(func() error { return s.peer.readToEOF(0) })
}

// connectToNothing returns nil if Connect itself reports the refusal, which a
// kernel knows at once for a Unix socket.
func (r *rig) connectToNothing() *stream {
	r.t.Helper()
	t, err := r.d.Connect(r.cfg.Network.Refusing(r.t, r.network))
	if isRefusal(err) {
		return nil
	}
	s := r.track(t, err)
	s.connecting = true
	return s
}

func connectRefused(r *rig) {
	s := r.connectToNothing()
	if s == nil {
		return
	}
	r.until("Connected", func() bool { return !s.connecting })
	r.check(isRefusal(s.connectErr), "Connected with %v, want a refusal", s.connectErr)
	r.settle()
	r.release(s, driver.Close)
}

func endDuringConnect(r *rig) {
	for _, how := range endings {
		for polls := range 3 {
			end := func(s *stream) {
				for range polls {
					r.poll(0)
				}
				r.release(s, how)
			}
			to, _ := r.cfg.Network.Accepting(r.t, r.network)
			end(r.connect(to))
			if s := r.connectToNothing(); s != nil {
				end(s)
			}
		}
	}
	r.settle()
}
