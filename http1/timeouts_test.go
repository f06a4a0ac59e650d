package http1_test

import (
	"bufio"
	"fmt"
	"math"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/eddy/eddy"
	"github.com/eddy/eddy/eddytest"
	et "github.com/eddy/eddy/internal/enginetest"
)

func TestTimeoutsEndSlowSenders(t *testing.T) {
	const long = "Content-Length: 1000000"
	for name, c := range map[string]struct {
		first, eachSecond string
		seconds           int
		want              string
	}{
		"silent":            {"", "", 10, ""},
		"first head":        {"", "G", 10, "408 close"},
		"later head":        {hello + "GET /", "a", 10, "200 hi, 408 close"},
		"idle":              {hello, "", 120, "200 hi"},
		"idle after a CRLF": {hello + "\r\n", "", 120, "200 hi"},
		"body":              {request("POST /echo", long), "a", 30, "408 close"},
		"chunks":            {chunked("/echo", ""), "1\r\na\r\n", 30, "408 close"},
		"trailers":          {chunked("/echo", "0\r\n"), "A: b\r\n", 30, "408 close"},
		"streamed body":     {request("POST /stream/count", long), "a", 30, "408 close"},
		"echoed body":       {request("POST /stream/echo", long), "", 30, "200 cut"},
	} {
		t.Run(name, func(t *testing.T) {
			sim, peer := simulate(site())
			peer.Send(c.first)
			for range c.seconds {
				peer.Send(c.eachSecond)
				sim.Advance(time.Second)
			}
			expectOpen(t, peer)
			sim.Advance(200 * time.Millisecond)
			expectResponses(t, peer, c.want)
			expect(t, "closed in good order", peer.EOF(), true)
		})
	}
}

func TestSteadyClientsMeetNoTimeout(t *testing.T) {
	sim, peer := simulate(site())
	for range 20 {
		peer.Send(hello[:5])
		sim.Advance(9 * time.Second)
		peer.Send(hello[5:])
		sim.Advance(119 * time.Second)
		expectResponses(t, peer, "200 hi")
	}
	peer.Send(request("POST /echo", "Content-Length: 163840"))
	for range 10 {
		sim.Advance(29 * time.Second)
		peer.Send(strings.Repeat("a", 16<<10))
	}
	expectResponses(t, peer, "200 (163840 bytes)")
}

func TestTimeThatTheServerTakesIsNotCounted(t *testing.T) {
	sim, peer := simulateWith(site(), eddy.Config{Limits: eddy.Limits{WorkTimeout: -1, StallTimeout: -1}})
	sim.SetWorkTime(time.Hour)
	peer.Send(request("POST /stream/count", "Content-Length: 2") + "a")
	sim.Advance(time.Hour + 29*time.Second)
	peer.Stall()
	peer.Send("b" + request("GET /bytes/500000") + hello[:5])
	sim.Advance(2 * time.Hour)
	peer.Resume()
	sim.Advance(9 * time.Second)
	peer.Send(hello[5:])
	expectResponses(t, peer, "200 2, 200 (500000 bytes), 200 hi")
}

func TestTimeoutsCanBeTurnedOff(t *testing.T) {
	for _, never := range []time.Duration{-1, math.MaxInt64} {
		server := site()
		server.HeadTimeout, server.BodyTimeout, server.IdleTimeout = never, never, never
		sim, peer := simulate(server)
		for _, b := range post("/echo", "ab") + hello {
			sim.Advance(time.Hour)
			peer.Send(string(b))
		}
		expectResponses(t, peer, "200 ab, 200 hi")
	}
}

func TestDateFollowsTheClock(t *testing.T) {
	sim, peer := simulate(site())
	date := func() time.Time {
		peer.Send(hello)
		response, err := http.ReadResponse(bufio.NewReader(strings.NewReader(peer.Output())), nil)
		et.Must(t, err)
		date, err := time.Parse(http.TimeFormat, response.Header.Get("Date"))
		et.Must(t, err)
		return date
	}
	first := date()
	sim.Advance(61 * time.Second)
	expect(t, "time between the dates", date().Sub(first), 61*time.Second)
}

func TestLastResponseEarnsTimeByItsSize(t *testing.T) {
	const size = 60_000 // too small to congest
	sim, slow := simulateWith(site(), eddy.Config{Limits: eddy.Limits{StallTimeout: -1}})
	stuck := sim.Connect()
	for _, peer := range []*eddytest.Peer{slow, stuck} {
		peer.Stall()
		peer.Send(request(fmt.Sprint("GET /bytes/", size), "Connection: close"))
	}
	sim.Advance(119 * time.Second)
	slow.Resume()
	expectResponses(t, slow, fmt.Sprintf("200 (%d bytes) close", size))
	expectClosed(t, slow)
	sim.Advance(2 * time.Second)
	_, reason := stuck.Closed()
	expect(t, "the reason of a client that does not read", reason, eddy.ErrCloseTimeout)
}
