package resp

import (
	"errors"
	"strconv"
)

var (
	// ErrHTTP means that the peer is speaking HTTP, as when a web page makes a
	// browser post commands to the port. It must get no reply.
	ErrHTTP = errors.New("resp: an HTTP request was sent to a Redis-protocol port")
	// ErrReplyTooLarge means that a reply passed [Server].MaxReply.
	ErrReplyTooLarge = errors.New("resp: reply is larger than the limit")
)

// A ProtocolError is input that is malformed or past a limit. Nothing after it in
// the stream can be trusted.
type ProtocolError struct {
	// Reason is what Redis puts after "ERR Protocol error: ", such as "invalid bulk
	// length".
	Reason string
	// Offset is where the faulty part starts, counted from the start of its command
	// or reply.
	Offset int
}

// Error escapes the peer's byte that Reason may hold, so that it is safe to log.
func (e *ProtocolError) Error() string {
	quoted := strconv.Quote(e.Reason)
	return "resp: protocol error: " + quoted[1:len(quoted)-1]
}

func malformed(offset int, reason string) error {
	return &ProtocolError{Reason: reason, Offset: offset}
}
