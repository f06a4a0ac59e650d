// Package proxyproto parses versions 1 and 2 of HAProxy's PROXY protocol header.
package proxyproto

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

const (
	// MaxLen is the length of the longest header that version 2 can express.
	MaxLen = fixedLenV2 + 65535

	maxLenV1    = 107
	fixedLenV2  = 16
	signatureV1 = "PROXY "
	signatureV2 = "\r\n\r\n\x00\r\nQUIT\n"

	commandLocal, commandProxy = 0x20, 0x21
	familyTCP4, familyTCP6     = 0x11, 0x21
	typeChecksum, typePadding  = 0x03, 0x04
)

// ErrInvalid is wrapped by every error of Parse.
var ErrInvalid = errors.New("invalid PROXY protocol header")

// A Header is what a proxy says about a connection.
type Header struct {
	// Source and Destination are zero if the proxy speaks for itself, as in a
	// health check, or for a client that did not use TCP.
	Source, Destination netip.AddrPort

	// Extensions are checked, and left packed so that thousands cost no more than their bytes.
	Extensions []byte
}

// TLVs yields the type-length-value fields of extensions in order, less the padding.
func TLVs(extensions []byte) iter.Seq2[byte, []byte] {
	return func(yield func(kind byte, value []byte) bool) {
		for rest := extensions; ; {
			kind, value, ok := cutTLV(rest)
			if !ok || kind != typePadding && !yield(kind, value) {
				return
			}
			rest = rest[3+len(value):]
		}
	}
}

// Trusts reports whether peer is in one of the prefixes.
func Trusts(prefixes []netip.Prefix, peer netip.Addr) bool {
	peer = peer.Unmap().WithZone("")
	return slices.ContainsFunc(prefixes, func(p netip.Prefix) bool {
		return p.Contains(peer) || p.Addr().Is4In6() && p.Contains(netip.AddrFrom16(peer.As16()))
	})
}

// Parse reads the header at the start of b, and keeps no reference to b. It
// returns a length of 0 if the header may be valid but is not all there.
func Parse(b []byte) (h Header, length int, err error) {
	switch {
	case mayStartWith(b, signatureV2):
		return parseV2(b)
	case mayStartWith(b, signatureV1):
		return parseV1(b)
	}
	return h, 0, invalid("the connection does not start with one")
}

func invalid(why string) error { return fmt.Errorf("%w: %s", ErrInvalid, why) }

func mayStartWith(b []byte, signature string) bool {
	n := min(len(b), len(signature))
	return string(b[:n]) == signature[:n]
}

func parseV1(b []byte) (h Header, length int, err error) {
	line, _, whole := bytes.Cut(b[:min(len(b), maxLenV1)], []byte("\r\n"))
	if !whole {
		if len(b) >= maxLenV1 {
			return h, 0, invalid("no CRLF in the first 107 bytes")
		}
		return h, 0, nil
	}
	switch fields := strings.Split(string(line), " "); {
	case fields[1] == "UNKNOWN":
	case len(fields) == 6 && (fields[1] == "TCP4" || fields[1] == "TCP6"):
		h.Source = parseAddrPort(fields[2], fields[4], fields[1] == "TCP4")
		h.Destination = parseAddrPort(fields[3], fields[5], fields[1] == "TCP4")
		if !h.Source.IsValid() || !h.Destination.IsValid() {
			return Header{}, 0, invalid("bad address or port")
		}
	default:
		return h, 0, invalid("want TCP4 or TCP6 with two addresses and two ports, or UNKNOWN")
	}
	return h, len(line) + 2, nil
}

func parseAddrPort(addrText, portText string, is4 bool) netip.AddrPort {
	addr, addrErr := netip.ParseAddr(addrText)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if addrErr != nil || portErr != nil || addr.Is4() != is4 || addr.Zone() != "" || len(portText) > 1 && portText[0] == '0' {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(addr.Unmap(), uint16(port))
}

// addressLen is the size of the address block for each address family.
var addressLen = [...]int{0, 12, 36, 216}

func parseV2(b []byte) (h Header, length int, err error) {
	if len(b) < fixedLenV2 {
		return h, 0, nil
	}
	command, family := b[12], b[13]
	if command != commandLocal && command != commandProxy {
		return h, 0, invalid("unknown version or command")
	}
	if command == commandProxy && (int(family>>4) >= len(addressLen) || family&0xf > 2) {
		return h, 0, invalid("unknown address family or transport")
	}
	length = fixedLenV2 + int(binary.BigEndian.Uint16(b[14:]))
	if len(b) < length {
		return h, 0, nil
	}
	if command == commandLocal || family>>4 == 0 {
		return h, length, nil // the rest is to be skipped
	}
	header := bytes.Clone(b[:length])
	body, size := header[fixedLenV2:], addressLen[family>>4]
	if len(body) < size {
		return h, 0, invalid("too short for its addresses")
	}
	if family == familyTCP4 || family == familyTCP6 {
		n := (size - 4) / 2
		h.Source, h.Destination = addrPort(body[:n], body[2*n:]), addrPort(body[n:2*n], body[2*n+2:])
	}
	if len(body) > size {
		h.Extensions = body[size:]
	}
	if err := checkTLVs(header, h.Extensions); err != nil {
		return Header{}, 0, err
	}
	return h, length, nil
}

func addrPort(ip, port []byte) netip.AddrPort {
	addr, _ := netip.AddrFromSlice(ip)
	return netip.AddrPortFrom(addr.Unmap(), binary.BigEndian.Uint16(port))
}

func cutTLV(b []byte) (kind byte, value []byte, ok bool) {
	if len(b) < 3 {
		return 0, nil, false
	}
	end := 3 + int(binary.BigEndian.Uint16(b[1:]))
	if end > len(b) {
		return 0, nil, false
	}
	return b[0], b[3:end:end], true
}

// checkTLVs checks the fields, which are the tail of header, and its checksum.
func checkTLVs(header, tlvs []byte) error {
	var checksum []byte
	for len(tlvs) > 0 {
		kind, value, ok := cutTLV(tlvs)
		if !ok {
			return invalid("a TLV runs past the end")
		}
		if kind == typeChecksum {
			if checksum != nil || len(value) != 4 {
				return invalid("malformed checksum")
			}
			checksum = value
		}
		tlvs = tlvs[3+len(value):]
	}
	if checksum != nil {
		want := binary.BigEndian.Uint32(checksum)
		clear(checksum) // it is computed with its own field zero
		if crc32.Checksum(header, crc32.MakeTable(crc32.Castagnoli)) != want {
			return invalid("wrong checksum")
		}
		binary.BigEndian.PutUint32(checksum, want)
	}
	return nil
}
