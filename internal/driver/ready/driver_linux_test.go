package ready

import (
	"bytes"
	"context"
	"net"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/sock"
)

// socketPair leaves the first descriptor to the caller.
func socketPair(t *testing.T) (ours, theirs int) {
	t.Helper()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	must(t, err)
	t.Cleanup(func() { sock.Close(pair[1]) })
	return pair[0], pair[1]
}

// tcpPair leaves the first descriptor to the caller.
func tcpPair(t *testing.T) (ours, theirs int) {
	t.Helper()
	ln, err := sock.Listen("127.0.0.1:0", sock.ListenOptions{})
	must(t, err)
	defer func() { _ = ln.Close() }()
	take := func(c net.Conn, err error) int {
		must(t, err)
		s, err := sock.Take(c, true)
		must(t, err)
		return s.FD
	}
	theirs = take(sock.Dialer(sock.Options{}).DialContext(context.Background(), "tcp", ln.Addr().String()))
	t.Cleanup(func() { sock.Close(theirs) })
	return take(ln.Accept()), theirs
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A sink is one receiving stream on an epoll driver. Other events would panic.
type sink struct {
	driver.Events
	*reactor
	t     *testing.T
	token driver.Token
	got   []byte
	sent  int
}

func newSink(t *testing.T, s sock.Socket) *sink {
	t.Helper()
	k := &sink{t: t}
	d, err := OpenEpoll(k)
	must(t, err)
	t.Cleanup(d.Close)
	k.reactor = d.(*reactor)
	k.token, err = d.Attach(s)
	must(t, err)
	must(t, d.Receive(k.token, driver.Data))
	return k
}

func (k *sink) Received(_ driver.Token, p []byte)   { k.got = append(k.got, p...) }
func (k *sink) Sent(_ driver.Token, n int, _ error) { k.sent += n }

func (k *sink) pollUntil(done func() bool) {
	for deadline := time.Now().Add(10 * time.Second); !done(); {
		if err := k.Poll(time.Second); err != nil || time.Now().After(deadline) {
			k.t.Fatalf("stuck after receiving %q; Poll: %v", k.got, err)
		}
	}
}

func (k *sink) expect(want string) {
	k.pollUntil(func() bool { return string(k.got) == want })
}

func TestIdleStreamIsSmall(t *testing.T) {
	if size := unsafe.Sizeof(stream{}); size > 32 {
		t.Errorf("a stream takes %d bytes", size)
	}
}

func TestShortTCPReadIsNotFollowedByAnother(t *testing.T) {
	ours, theirs := tcpPair(t)
	k := newSink(t, sock.Socket{FD: ours})
	must(t, unix.Send(theirs, []byte("ping"), 0))
	k.expect("ping")
	if k.ready.Len() > 0 {
		t.Error("the stream is due for another read")
	}
}

func TestDataBehindAnUrgentMarkArrives(t *testing.T) {
	ours, theirs := tcpPair(t)
	must(t, unix.Send(theirs, []byte("before!"), unix.MSG_OOB))
	must(t, unix.Send(theirs, []byte(" after"), 0))
	newSink(t, sock.Socket{FD: ours}).expect("before after")
}

func TestDataBehindControlDataArrives(t *testing.T) {
	ours, theirs := socketPair(t)
	must(t, unix.Sendmsg(theirs, []byte("before"), unix.UnixRights(theirs), nil, 0))
	must(t, unix.Send(theirs, []byte(" after"), 0))
	newSink(t, sock.Socket{FD: ours, Unix: true}).expect("before after")
}

func TestSteadyStateDoesNotAllocate(t *testing.T) {
	ours, theirs := tcpPair(t)
	k := newSink(t, sock.Socket{FD: ours})
	message, scratch := bytes.Repeat([]byte("x"), 512), make([]byte, 4096)
	replies := [][][]byte{{message}, {message[:100], message[100:]}}
	allocs := testing.AllocsPerRun(100, func() {
		for _, reply := range replies {
			k.got, k.sent = k.got[:0], 0
			_, _ = sock.Send(theirs, message)
			k.pollUntil(func() bool { return len(k.got) == len(message) })
			k.Send(k.token, reply)
			k.pollUntil(func() bool { return k.sent == len(message) })
			_, _ = sock.Recv(theirs, scratch)
			k.Wake()
			_ = k.Poll(driver.Forever)
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations per round", allocs)
	}
}
