package ready

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/eddy/eddy/internal/driver"
	"github.com/eddy/eddy/internal/sock"
)

// A gauge is a Batcher that only measures the batches, and leaves them to plain calls.
type gauge struct{ mostTransfers, mostBytes int }

func (g *gauge) Transfer(batch []Transfer) int {
	size := 0
	for _, t := range batch {
		size += len(t.Into)
		for _, p := range t.From {
			size += len(p)
		}
	}
	g.mostTransfers, g.mostBytes = max(g.mostTransfers, len(batch)), max(g.mostBytes, size)
	return 0
}

func (*gauge) Close() {}

// A tally counts the events of many streams.
type tally struct {
	driver.Events
	receives, sends, largestSend int
}

func (c *tally) Received(driver.Token, []byte) { c.receives++ }

func (c *tally) Sent(_ driver.Token, n int, _ error) {
	c.sends++
	c.largestSend = max(c.largestSend, n)
}

func TestNoSystemCallOfABroadcastIsLong(t *testing.T) {
	const streams = 3 * MaxBatch
	for _, size := range []int{1, 100 << 10, 512 << 10} {
		var events tally
		var batches gauge
		d, err := OpenBatched(&events, &batches)
		must(t, err)
		message := make([]byte, size)
		for range streams {
			ours, theirs := tcpPair(t)
			token, err := d.Attach(sock.Socket{FD: ours})
			must(t, err)
			must(t, d.Receive(token, driver.Data))
			must(t, unix.Send(theirs, []byte("x"), 0))
			d.Send(token, [][]byte{message, message})
		}
		for events.sends < streams || events.receives < streams {
			must(t, d.Poll(driver.Forever))
		}
		d.Close()
		if batches.mostTransfers < 2 || batches.mostTransfers > MaxBatch || max(batches.mostBytes, events.largestSend) > sock.MaxTransfer {
			t.Errorf("messages of %d bytes made batches of %+v, and a send of %d", size, batches, events.largestSend)
		}
	}
}

func TestReadSizeFitsTheStreamsMessages(t *testing.T) {
	for _, size := range []int{1, 512, minRead - 64, minRead, 5000, 16 << 10, 64 << 10, 100 << 10} {
		s := stream{flags: readable | closed}
		s.adjustReadSize(s.readSize(), true)
		for range maxSizeClass {
			if s.adjustReadSize(size, false); s.readSize() <= size {
				t.Errorf("a message of %d bytes fills a read of %d", size, s.readSize())
			}
		}
		if s.readSize() > max(4*size, minRead) || s.flags&(1<<sizeClassShift-1) != readable|closed {
			t.Errorf("messages of %d bytes leave reads of %d, and flags %#x", size, s.readSize(), s.flags)
		}
	}
}

// A meddler acts on the other stream at the first event of a batch of two.
type meddler struct {
	driver.Events
	act          func(other driver.Token)
	tokens       [2]driver.Token
	data, inputs int
}

func (m *meddler) Received(t driver.Token, _ []byte) { m.data++; m.meddle(t) }

func (m *meddler) InputEnded(t driver.Token, _ error) { m.inputs++; m.meddle(t) }

func (*meddler) Released(driver.Token) {}

func (m *meddler) meddle(t driver.Token) {
	if m.data+m.inputs == 1 {
		m.act(m.tokens[0] ^ m.tokens[1] ^ t)
	}
}

func TestEventMayPauseOrCloseAStreamThatItsBatchHasRead(t *testing.T) {
	pause := func(d driver.Driver, t driver.Token) { _ = d.Receive(t, driver.Off) }
	for name, row := range map[string]struct {
		sendsData bool
		act       func(driver.Driver, driver.Token)
		want      int // events
	}{
		"data is not lost to a pause":   {true, pause, 2},
		"the end of input waits":        {false, pause, 1},
		"a closed stream hears no more": {true, func(d driver.Driver, t driver.Token) { d.End(t, driver.Close) }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			var m meddler
			d, err := OpenEpoll(&m)
			must(t, err)
			defer d.Close()
			m.act = func(other driver.Token) { row.act(d, other) }
			for i := range m.tokens {
				ours, theirs := socketPair(t)
				m.tokens[i], err = d.Attach(sock.Socket{FD: ours, Unix: true})
				must(t, err)
				must(t, d.Receive(m.tokens[i], driver.Data))
				if row.sendsData {
					must(t, unix.Send(theirs, []byte("x"), 0))
				} else {
					sock.CloseWrite(theirs)
				}
			}
			for range 3 {
				must(t, d.Poll(0))
			}
			if got := m.data + m.inputs; got != row.want {
				t.Errorf("%d events, want %d", got, row.want)
			}
		})
	}
}
