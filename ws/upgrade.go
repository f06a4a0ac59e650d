package ws

import (
	"bytes"
	"crypto/sha1"
	"encoding/base64"
	"iter"
	"strconv"
	"strings"

	"github.com/eddy/eddy"
	"github.com/eddy/eddy/http1"
)

const (
	keyField        = "Sec-WebSocket-Key"
	versionField    = "Sec-WebSocket-Version"
	protocolField   = "Sec-WebSocket-Protocol"
	extensionsField = "Sec-WebSocket-Extensions"

	version  = "13"
	keyBytes = 16
	keySalt  = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
)

var (
	errMethod     = &http1.Error{Status: 405, Reason: "a WebSocket handshake must use GET"}
	errNotUpgrade = &http1.Error{Status: 426, Reason: "this address takes only WebSocket connections"}
	errVersion    = &http1.Error{Status: 426, Reason: "the WebSocket version must be 13"}
	errBody       = &http1.Error{Status: 400, Reason: "a WebSocket handshake must have no body"}
	errKey        = &http1.Error{Status: 400, Reason: "there must be one Sec-WebSocket-Key, of 16 bytes in base64"}
	errProtocols  = &http1.Error{Status: 400, Reason: "Sec-WebSocket-Protocol must be a list of tokens"}
	errExtensions = &http1.Error{Status: 400, Reason: "Sec-WebSocket-Extensions is malformed"}
	errOrigin     = &http1.Error{Status: 403, Reason: "pages from that origin may not connect"}
)

// Serve is Upgrade with no state, in the form that [http1.Router.Route] takes.
func (s *Server) Serve(r *http1.Request) { _, _ = s.Upgrade(r, nil) }

// Upgrade answers r's handshake, with any fields from [http1.Request.AddHeader], and
// takes over its connection. The result has state as its [Conn.State], and Open has
// been called with it. Only callbacks of r's loop may call Upgrade.
//
// If r is not an acceptable handshake, Upgrade answers it with the status and reason
// of the [*http1.Error] that it returns. The other error is [net.ErrClosed]. After
// an error no callback is made.
func (s *Server) Upgrade(r *http1.Request, state any) (*Conn, error) {
	if err := s.checkHandshake(r); err != nil {
		refuse(r, err)
		return nil, err
	}
	c := &Conn{conn: r.Conn(), server: s, state: state}
	r.AddHeader("Sec-WebSocket-Accept", acceptance(r.Header(keyField)))
	if c.protocol = s.chooseProtocol(r); c.protocol != nil {
		r.AddHeader(protocolField, *c.protocol)
	}
	if s.Compress {
		var response string
		if response, c.windowBits = chooseDeflate(listed(r, extensionsField)); c.windowBits != 0 {
			r.AddHeader(extensionsField, response)
		}
	}
	if err := r.Upgrade("websocket", handler); err != nil {
		return nil, err
	}
	c.conn.SetState(c)
	if need := inputNeeded(c.maxMessage()); s.MaxMessage > 0 && need > c.conn.Limits().MaxInput {
		_ = c.conn.SetLimits(eddy.Limits{MaxInput: need}) // contradicts no other limit
	}
	c.startHeartbeat()
	if s.Open != nil {
		s.Open(c)
	}
	return c, nil
}

// IsUpgrade reports whether r asks for a WebSocket, for an address that serves plain
// requests too. It does not check the rest of the handshake.
func IsUpgrade(r *http1.Request) bool {
	return r.HeaderHas("Upgrade", "websocket") && r.HeaderHas("Connection", "upgrade") && r.Proto() != "HTTP/1.0"
}

func (s *Server) checkHandshake(r *http1.Request) *http1.Error {
	allows := s.CheckOrigin
	if allows == nil {
		allows = SameOrigin
	}
	switch {
	case r.Method() != "GET" && r.Method() != "HEAD":
		return errMethod
	case r.Method() == "HEAD" || !IsUpgrade(r): // HEAD gets what a plain GET does
		return errNotUpgrade
	case string(only(r, versionField)) != version:
		return errVersion
	case r.ContentLength() != 0:
		return errBody
	case !isKey(only(r, keyField)):
		return errKey
	case !allListed(r, protocolField, isToken):
		return errProtocols
	case !allListed(r, extensionsField, isExtension):
		return errExtensions
	case !allows(r):
		return errOrigin
	}
	return nil
}

func refuse(r *http1.Request, err *http1.Error) {
	switch err.Status {
	case 405:
		r.AddHeader("Allow", "GET, HEAD")
	case 426:
		r.AddHeader("Upgrade", "websocket")
		r.AddHeader(versionField, version)
	}
	r.RespondString(err.Status, "text/plain; charset=utf-8", err.Reason+"\n")
}

func isKey(key []byte) bool {
	var room [keyBytes + 2]byte
	decoded, err := base64.StdEncoding.AppendDecode(room[:0], key)
	return err == nil && len(decoded) == keyBytes
}

func acceptance(key []byte) string {
	sum := sha1.Sum(append(append(make([]byte, 0, 64), key...), keySalt...))
	return base64.StdEncoding.EncodeToString(sum[:])
}

// SameOrigin reports whether r comes from a page of the host and port that it is
// addressed to, or from a client that is not a browser and so names no origin. Under
// TLS the page must be https too. Only callbacks of r's loop may call it.
//
// Browsers send their cookies with any page's handshake, so without such a check
// every site that a user visits could act in that user's name.
func SameOrigin(r *http1.Request) bool {
	if r.Header("Origin") == nil {
		return true
	}
	scheme, host, _ := strings.Cut(strings.ToLower(string(only(r, "Origin"))), "://")
	var defaultPort string
	switch {
	case scheme == "https":
		defaultPort = ":443"
	case scheme == "http" && r.Conn().TLS() == nil:
		defaultPort = ":80"
	default:
		return false
	}
	own := strings.ToLower(string(r.Host()))
	return host != "" && strings.TrimSuffix(host, defaultPort) == strings.TrimSuffix(own, defaultPort)
}

func (s *Server) chooseProtocol(r *http1.Request) *string {
	for i, protocol := range s.Protocols {
		for offer := range listed(r, protocolField) {
			if offer == protocol {
				return &s.Protocols[i]
			}
		}
	}
	return nil
}

// chooseDeflate answers the first offer of permessage-deflate that it can meet.
// windowBits is 0 if there is none.
func chooseDeflate(offers iter.Seq[string]) (response string, windowBits uint8) {
	for offer := range offers {
		name, params, _ := strings.Cut(offer, ";")
		if trim(name) != "permessage-deflate" {
			continue
		}
		response = "permessage-deflate; server_no_context_takeover; client_no_context_takeover"
		switch asked, ok := parseDeflateParams(params); {
		case ok && asked == 0:
			return response, maxWindowBits
		case ok:
			return response + "; server_max_window_bits=" + strconv.Itoa(asked), uint8(asked)
		}
	}
	return "", 0
}

// parseDeflateParams returns the window that the client asks of the server, or 0.
// An offer with an unknown, repeated or malformed parameter has to be declined.
func parseDeflateParams(params string) (serverBits int, ok bool) {
	seen := make(map[string]bool, 4)
	for param := range strings.FieldsFuncSeq(params, func(r rune) bool { return r == ';' }) {
		name, value, hasValue := strings.Cut(param, "=")
		name = trim(name)
		bits := parseWindowBits(unquote(trim(value)))
		switch name {
		case "server_no_context_takeover", "client_no_context_takeover":
			ok = !hasValue
		case "client_max_window_bits":
			ok = !hasValue || bits != 0
		case "server_max_window_bits":
			ok, serverBits = bits != 0, bits
		default:
			ok = false
		}
		if !ok || seen[name] {
			return 0, false
		}
		seen[name] = true
	}
	return serverBits, true
}

func parseWindowBits(value string) int {
	for bits := minWindowBits; bits <= maxWindowBits; bits++ {
		if value == strconv.Itoa(bits) {
			return bits
		}
	}
	return 0
}

// only returns the value of the field with that name, or nil unless there is just one.
func only(r *http1.Request, name string) (value []byte) {
	for field, v := range r.Headers() {
		if bytes.EqualFold(field, []byte(name)) {
			if value != nil {
				return nil
			}
			value = v
		}
	}
	return value
}

// listed yields the comma-separated items of all the fields with that name, except
// empty ones, which HTTP ignores. Even in quotes, the fields of a handshake may hold
// only tokens, and so no other commas.
func listed(r *http1.Request, name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for field, value := range r.Headers() {
			if !bytes.EqualFold(field, []byte(name)) {
				continue
			}
			for item := range strings.SplitSeq(string(value), ",") {
				if item = trim(item); item != "" && !yield(item) {
					return
				}
			}
		}
	}
}

func trim(s string) string { return strings.Trim(s, " \t") }
