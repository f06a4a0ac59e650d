package portable

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/sock"
)

// A pipeListener accepts what is put in its queue. A nil there is a failure.
type pipeListener struct {
	queue  chan net.Conn
	closed chan struct{}
}

var errAccept = errors.New("accept failed")

func (p pipeListener) Accept() (net.Conn, error) {
	select {
	case c := <-p.queue:
		if c == nil {
			return nil, &net.OpError{Op: "accept", Err: errAccept}
		}
		return c, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p pipeListener) Close() error   { close(p.closed); return nil }
func (p pipeListener) Addr() net.Addr { return &net.IPAddr{} }

func (l *loop) listenOnPipes() (driver.Token, chan<- net.Conn) {
	ln := pipeListener{queue: make(chan net.Conn), closed: make(chan struct{})}
	taken, err := sock.TakeListener(ln, sock.Options{}, false)
	must(l.t, err)
	token, err := l.Listen(taken)
	must(l.t, err)
	must(l.t, l.Receive(token, driver.Data))
	return token, ln.queue
}

// exchange sends a large message in each direction.
func (l *loop) exchange(token driver.Token, far net.Conn) {
	message := make([]byte, 3*maxWrite)
	_, _ = rand.Read(message)
	got := make([]byte, len(message))
	wrote := l.background(func() error { _, err := far.Write(message); return err })
	read := l.background(func() error { _, err := io.ReadFull(far, got); return err })
	for rest := message; len(rest) > 0; {
		rest = rest[l.send(token, rest[:1], rest[1:]):]
		must(l.t, l.writeErr)
	}
	wrote()
	read()
	l.until("the input", func() bool { return len(l.input) >= len(message) })
	if !bytes.Equal(l.input, message) || !bytes.Equal(got, message) {
		l.t.Error("the message changed on its way")
	}
}

func wantEOF(c net.Conn) func() error {
	return func() error { _, err := io.Copy(io.Discard, c); return err }
}

func TestServesPipeListener(t *testing.T) {
	l := newLoop(t)
	listener, queue := l.listenOnPipes()
	near, far := pipe(t)
	queue <- near
	l.until("Accepted", func() bool { return len(l.accepted) == 1 })
	token, err := l.Attach(l.accepted[0])
	must(t, err)
	must(t, l.Receive(token, driver.Data))
	l.exchange(token, far)

	for _, token := range []driver.Token{listener, token} {
		if err := l.Control(token, func(uintptr) {}); !errors.Is(err, driver.ErrNotHandled) {
			t.Errorf("Control returned %v", err)
		}
	}
	if n, err := l.Inspect(token); n != sock.Unknown || err != nil {
		t.Errorf("Inspect returned %d, %v", n, err)
	}
	l.End(token, driver.CloseWrite) // a pipe cannot, and stays as it is
	l.background(func() error { _, err := far.Write([]byte{0}); return err })()
	l.End(token, driver.Close)
	l.background(wantEOF(far))()
}

func TestAcceptFailureTurnsListenerOff(t *testing.T) {
	l := newLoop(t)
	listener, queue := l.listenOnPipes()
	queue <- nil
	l.until("AcceptFailed", func() bool { return l.acceptErr != nil })
	if !errors.Is(errAccept, l.acceptErr) {
		t.Errorf("AcceptFailed with %v", l.acceptErr)
	}
	if e := l.Driver.(*portable).endpoints.Get(listener); e.mode != driver.Off || e.jobs != 0 {
		t.Error("the listener is still accepting")
	}
	must(t, l.Receive(listener, driver.Data))
	near, _ := pipe(t)
	queue <- near
	l.until("Accepted", func() bool { return len(l.accepted) == 1 })
	l.accepted[0].Discard()
}

func TestConnectionAcceptedAsTheListenerEndsIsDelivered(t *testing.T) {
	l := newLoop(t)
	listener, queue := l.listenOnPipes()
	near, _ := pipe(t)
	queue <- near
	l.End(listener, driver.Close)
	l.until("Released", func() bool { return l.released == 1 })
	if len(l.accepted) != 1 {
		t.Fatalf("%d connections were reported before Released", len(l.accepted))
	}
	must(t, near.SetDeadline(time.Time{})) // which fails once it is closed
	l.accepted[0].Discard()
}

func TestUndeliveredConnectionIsClosedWithTheDriver(t *testing.T) {
	l := newLoop(t)
	_, queue := l.listenOnPipes()
	near, far := pipe(t)
	queue <- near
	l.stop()
	if err := near.SetDeadline(time.Time{}); err == nil {
		t.Fatal("the connection is still open")
	}
	must(t, wantEOF(far)())
}

// A slowCloser is a wrapper whose Close first waits for the peer to read.
type slowCloser struct{ net.Conn }

func (c slowCloser) NetConn() net.Conn { return c.Conn }

func (c slowCloser) Close() error {
	_, _ = c.Write([]byte("goodbye"))
	return c.Conn.Close()
}

func TestBlockedCloseHoldsUpOnlyItsStream(t *testing.T) {
	l := newLoop(t)
	var slowPeers []net.Conn
	for range 2 {
		near, far := pipe(t)
		l.End(l.attach(slowCloser{near}), driver.Close)
		slowPeers = append(slowPeers, far)
	}
	near, far := pipe(t)
	l.exchange(l.attach(near), far)
	if l.released != 0 {
		t.Error("Released came before Close returned")
	}
	l.background(wantEOF(slowPeers[0]))()
	l.until("Released", func() bool { return l.released == 1 })
	l.stop() // must cut the other short
}

// overTLS wraps both ends of a connection.
func overTLS(t *testing.T, near, far net.Conn) (server, client *tls.Conn) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{DNSNames: []string{"eddy.test"}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	leaf, err := x509.ParseCertificate(der)
	must(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(leaf)
	certificates := []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}
	return tls.Server(near, &tls.Config{Certificates: certificates, SessionTicketsDisabled: true}),
		tls.Client(far, &tls.Config{RootCAs: roots, ServerName: "eddy.test"})
}

func TestTLSHalfCloses(t *testing.T) {
	for name, pair := range map[string]func(*testing.T) (net.Conn, net.Conn){"pipe": pipe, "tcp": tcpPair} {
		t.Run(name, func(t *testing.T) {
			l := newLoop(t)
			near, far := pair(t)
			server, client := overTLS(t, near, far)
			token := l.attach(server)
			l.exchange(token, client)
			l.End(token, driver.CloseWrite)
			l.background(wantEOF(client))()
			l.background(client.CloseWrite)()
			l.until("InputEnded", func() bool { return l.inputEnded })
			must(t, l.inputErr)
		})
	}
}

func TestTLSResetSendsNoCloseAlert(t *testing.T) {
	l := newLoop(t)
	near, far := tcpPair(t)
	server, client := overTLS(t, near, far)
	token := l.attach(server)
	l.exchange(token, client)
	l.End(token, driver.Reset)
	l.until("Released", func() bool { return l.released == 1 })
	if n, _ := io.Copy(io.Discard, far); n > 0 {
		t.Errorf("%d bytes followed the last message", n)
	}
}
