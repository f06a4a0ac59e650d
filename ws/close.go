package ws

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/eddy/eddy"
)

// An unansweredError is [eddy.ErrCloseTimeout], with a text that fits a close frame.
type unansweredError struct{}

func (unansweredError) Error() string { return "ws: peer did not answer the close frame in time" }

func (unansweredError) Timeout() bool { return true }

func (unansweredError) Unwrap() error { return eddy.ErrCloseTimeout }

// closeRetry is how long a close frame waits for a Ref's send to get out of its way.
const closeRetry = 10 * time.Millisecond

// Close begins the close handshake. The close frame follows every message that has
// been accepted, also by a [Ref], and no more are accepted or delivered. Closed comes
// when the peer has answered, or after [Server].CloseTimeout. Close undoes a Pause,
// but the answer is not read during an [eddy.Await]. A reason that is not UTF-8 or
// has over 123 bytes is mended and cut.
//
// The error is [net.ErrClosed] if the connection was already closing, or says that
// code is not one that can be sent, in which case nothing has happened.
func (c *Conn) Close(code Code, reason string) error {
	if err := checkOwnCode(code); err != nil {
		return err
	}
	c.stopDelivery()
	if c.has(closing) {
		return net.ErrClosed
	}
	c.beginClose(closeFrame(code, reason))
	return nil
}

func checkOwnCode(code Code) error {
	if code != NoStatus && !code.mayBeSent() {
		return errOwnCode
	}
	return nil
}

// CloseStatus returns the code and reason in the peer's close frame, or [Abnormal]
// if none has come. The reason is UTF-8, but otherwise whatever the peer chose.
func (c *Conn) CloseStatus() (code Code, reason string) {
	if c.rare == nil || c.rare.peerCode == 0 {
		return Abnormal, ""
	}
	return c.rare.peerCode, c.rare.peerReason
}

// stopDelivery reads on whatever held it back, as the peer may have to finish
// sending before it reads the close frame.
func (c *Conn) stopDelivery() {
	if !c.has(deaf) {
		c.flags |= deaf
		c.conn.SetAutoPause(false)
		c.conn.Resume()
	}
}

// beginClose refuses further output, and sends frame last unless it is nil.
func (c *Conn) beginClose(frame []byte) {
	c.flags |= closing
	c.stopHeartbeat()
	c.needRare().closeFrame = frame
	if c.gate.shut() {
		c.followSends()
	} else {
		c.sendClose()
	}
}

// followSends takes the close frame through the loop's inbox, behind the messages
// that a Ref has put there.
func (c *Conn) followSends() {
	retry := func(*eddy.Conn) { c.followSends() }
	switch busy := c.gate.busy(); {
	case busy && c.conn.Congested(): // a SendWait can take as long as the peer does
		c.conn.AfterFlush(retry)
	case busy || errors.Is(c.conn.Ref().Do(func(*eddy.Conn) { c.sendClose() }), eddy.ErrInboxFull):
		c.conn.After(closeRetry, retry)
	}
}

func (c *Conn) sendClose() {
	if frame := c.rare.closeFrame; frame != nil {
		c.rare.closeFrame = nil
		if _, err := c.conn.Write(frame); errors.Is(err, eddy.ErrOutputFull) {
			c.rare.closeFrame = frame
			c.conn.AfterFlush(func(*eddy.Conn) { c.sendClose() })
			return
		}
	}
	if c.has(inputOver) {
		c.hangUp()
	} else if timeout := c.server.closeTimeout(); timeout > 0 {
		c.conn.AfterFlush(func(*eddy.Conn) {
			c.conn.After(timeout, func(*eddy.Conn) { c.endInput(unansweredError{}, nil) })
		})
	}
}

// endInput is the peer's half of the close. If ours has not begun, it is frame.
func (c *Conn) endInput(failure error, frame []byte) {
	if c.has(inputOver) {
		return
	}
	c.flags |= inputOver
	c.needRare().failure = failure
	c.stopDelivery()
	if !c.has(closing) {
		c.beginClose(frame)
	} else if c.rare.closeFrame == nil {
		c.hangUp()
	}
}

// hangUp lets the peer take a long queue at its own pace, which the engine's
// CloseTimeout would not.
func (c *Conn) hangUp() {
	if c.conn.Congested() {
		c.conn.AfterFlush(func(ec *eddy.Conn) { ec.CloseWithError(c.rare.failure) })
	} else {
		c.conn.CloseWithError(c.rare.failure)
	}
}

func (c *Conn) peerClosed(payload []byte) error {
	code, reason, err := parseClose(payload)
	if err == nil {
		rare := c.needRare()
		rare.peerCode, rare.peerReason = code, string(reason)
		c.endInput(nil, closeFrame(code, rare.peerReason))
	}
	return err
}

// fail closes for a violation, without waiting for an answer.
func (c *Conn) fail(err error) {
	violation, _ := errors.AsType[*Error](err)
	c.endInput(err, closeFrame(violation.Code, violation.Reason))
}

func (c *Conn) eof() { c.endInput(io.ErrUnexpectedEOF, nil) }

func (c *Conn) drain() {
	switch {
	case c.has(closing):
	case c.server.Drain != nil:
		c.server.Drain(c)
	default:
		c.beginClose(closeFrame(GoingAway, "the server is shutting down"))
	}
}

func (c *Conn) closed(err error) {
	switch {
	case !c.has(inputOver):
		err = cmp.Or(err, net.ErrClosed) // through the engine's Conn, with no handshake
	case err == nil:
		err = c.rare.failure
	case c.rare.failure != nil && !errors.Is(err, c.rare.failure):
		err = fmt.Errorf("%w, and then %w", c.rare.failure, err)
	}
	c.flags |= closing | deaf | inputOver
	c.gate.shut()
	if c.server.Closed != nil {
		c.server.Closed(c, err)
	}
}
