package sock

import (
	"errors"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

type settings map[option]int

func (want settings) check(t *testing.T, role string, fd int) {
	t.Helper()
	for opt, value := range want {
		if got, err := unix.GetsockoptInt(fd, opt.level, opt.number); got != value || err != nil {
			t.Errorf("%s socket: %s = %d, %v; want %d", role, opt.name, got, err, value)
		}
	}
}

func (want settings) checkObject(t *testing.T, role string, c any) {
	t.Helper()
	must(t, withDescriptor(c.(syscall.Conn), func(fd uintptr) error {
		want.check(t, role, int(fd))
		return nil
	}))
}

func TestOptionsReachEverySocket(t *testing.T) {
	custom := Options{
		Delay: true, KeepAlive: 1500 * time.Millisecond, UserTimeout: 7 * time.Second,
		ReceiveBuffer: 20000, SendBuffer: 30000,
	}
	// Linux doubles buffer sizes.
	customTCP := settings{
		optNoDelay: 0, optKeepAlive: 1, optKeepIdle: 2, optKeepInterval: 2, optKeepCount: 9,
		optUserTimeout: 7000, optReceiveBuffer: 40000, optSendBuffer: 60000,
	}
	for _, c := range []struct {
		name, addr string
		options    Options
		want       settings
	}{
		{"defaults", "127.0.0.1:0", Options{}, settings{
			optNoDelay: 1, optKeepAlive: 1, optKeepIdle: 15, optKeepInterval: 15, optKeepCount: 9, optUserTimeout: 0,
		}},
		{"no probes", "127.0.0.1:0", Options{KeepAlive: -1}, settings{optKeepAlive: 0}},
		{"rare probes", "127.0.0.1:0", Options{KeepAlive: 100 * time.Hour}, settings{optKeepIdle: 32767}},
		{"IPv4", "127.0.0.1:0", custom, customTCP},
		{"IPv6", "[::1]:0", custom, customTCP},
		{"Unix", "unix:" + socketPath(t), custom, settings{optReceiveBuffer: 40000, optSendBuffer: 60000}},
	} {
		t.Run(c.name, func(t *testing.T) {
			ln := listen(t, c.addr, ListenOptions{Options: c.options})
			c.want.checkObject(t, "listening", ln)
			for role, conn := range map[string]net.Conn{"dialled": dial(t, ln.Addr(), c.options), "net's accepted": acceptConn(t, ln)} {
				must(t, Configure(conn, c.options))
				c.want.checkObject(t, role, conn)
			}
			must(t, ln.Close())

			l, err := TakeListener(listen(t, c.addr, ListenOptions{}), c.options, true)
			must(t, err)
			defer l.Close()
			fd, _ := connect(t, targetOf(l.Addr, c.options))
			c.want.check(t, "connected", fd)
			s := acceptNative(t, l)
			defer s.Discard()
			c.want.check(t, "accepted", s.FD)
		})
	}
}

func TestMultipathListenerGivesItsOptionsToPlainClients(t *testing.T) {
	var config net.ListenConfig
	config.SetMultipathTCP(true)
	ln, err := config.Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	l, err := TakeListener(ln, Options{UserTimeout: 7 * time.Second}, true)
	must(t, err)
	defer l.Close()
	dial(t, l.Addr, Options{})
	s := acceptNative(t, l)
	defer s.Discard()
	settings{optUserTimeout: 7000, optNoDelay: 1, optKeepAlive: 1}.check(t, "accepted", s.FD)
}

func TestNetsConnectionsHaveKeepAliveWithoutConfigure(t *testing.T) {
	ln := listen(t, "127.0.0.1:0", ListenOptions{Options: Options{KeepAlive: 7 * time.Second}})
	dial(t, ln.Addr(), Options{})
	settings{optKeepAlive: 1, optKeepIdle: 7, optKeepInterval: 7, optKeepCount: 9}.checkObject(t, "accepted", acceptConn(t, ln))
}

func TestListenerOptions(t *testing.T) {
	o := ListenOptions{ReusePort: true, FastOpen: true, DeferAccept: true, Backlog: 7}
	l := listenNative(t, "127.0.0.1:0", o)
	settings{
		optReusePort: 1, optFastOpen: fastOpenQueue, optDeferAccept: deferAcceptSeconds,
		{"SO_PROTOCOL", unix.SOL_SOCKET, unix.SO_PROTOCOL}: unix.IPPROTO_TCP,
	}.check(t, "listening", l.FD)
	// On a listener Sacked holds the length of the queue. QEMU's user mode passes
	// on only the first bytes of the structure, which an empty window gives away.
	info, err := unix.GetsockoptTCPInfo(l.FD, unix.IPPROTO_TCP, unix.TCP_INFO)
	must(t, err)
	if truncated := info.Snd_cwnd == 0; !truncated && info.Sacked != 7 {
		t.Errorf("backlog %d, want 7", info.Sacked)
	}
	listen(t, l.Addr.String(), o)
	dial(t, listen(t, "unix:"+socketPath(t), o).Addr(), Options{})
}

func TestFullUnixBacklogFailsConnect(t *testing.T) {
	const backlog = 3
	to := targetOf(listen(t, "unix:"+socketPath(t), ListenOptions{Backlog: backlog}).Addr(), Options{})
	for range backlog + 1 { // Linux queues one more than it is asked to
		connect(t, to)
	}
	_, err := Connect(to)
	wantError(t, err, unix.EAGAIN, "connect")
	_, err = Listen("unix:"+to.Path, ListenOptions{})
	wantError(t, err, errAddrInUse, "stop the server")
}

func TestControlRunsLast(t *testing.T) {
	o := Options{UserTimeout: time.Second, Control: func(network, _ string, raw syscall.RawConn) error {
		if network != "tcp4" {
			t.Errorf("Control got network %q", network)
		}
		return control(raw, func(fd uintptr) error { return optUserTimeout.set(fd, 1234) })
	}}
	want := settings{optUserTimeout: 1234}
	ln := listen(t, "127.0.0.1:0", ListenOptions{Options: o})
	want.checkObject(t, "listening", ln)
	want.checkObject(t, "dialled", dial(t, ln.Addr(), o))
	fd, _ := connect(t, targetOf(ln.Addr(), o))
	want.check(t, "connected", fd)
}

func TestFailuresLeaveNothingOpen(t *testing.T) {
	ln := listen(t, "127.0.0.1:0", ListenOptions{})
	before, err := os.ReadDir("/proc/self/fd")
	must(t, err)
	refusal := errors.New("refused by Control")
	o := Options{Control: func(string, string, syscall.RawConn) error { return refusal }}
	_, err = Listen("127.0.0.1:0", ListenOptions{Options: o})
	wantError(t, err, refusal)
	_, err = Listen(ln.Addr().String(), ListenOptions{})
	wantError(t, err, errAddrInUse)
	_, err = Connect(targetOf(ln.Addr(), o))
	wantError(t, err, refusal)
	_, err = Connect(&Target{Path: socketPath(t)})
	wantError(t, err, unix.ENOENT)
	if after, _ := os.ReadDir("/proc/self/fd"); len(after) != len(before) {
		t.Errorf("%d descriptors before, %d after", len(before), len(after))
	}
}
