package proxyproto

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
)

const (
	addresses4 = "\xc0\x00\x02\x01\xc6\x33\x64\x02\x03\xe8\x01\xbb"
	longest6   = "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"
	nobody     = "invalid AddrPort invalid AddrPort"
)

func v2(command, family byte, body string) string {
	return string(binary.BigEndian.AppendUint16(append([]byte(signatureV2), command, family), uint16(len(body)))) + body
}

func tlv(kind byte, value string) string {
	return string(binary.BigEndian.AppendUint16([]byte{kind}, uint16(len(value)))) + value
}

func describe(h Header) string {
	text := fmt.Sprint(h.Source, h.Destination)
	for kind, value := range TLVs(h.Extensions) {
		text += fmt.Sprintf(" %x=%q", kind, value)
	}
	return text
}

// valid follows sections 2.1 and 2.2 of HAProxy's proxy-protocol.txt.
var valid = map[string]string{
	"PROXY TCP4 192.0.2.1 198.51.100.2 0 65535\r\n":                   "192.0.2.1:0 198.51.100.2:65535",
	"PROXY TCP6 2001:DB8::1 ::1 1 2\r\n":                              "[2001:db8::1]:1 [::1]:2",
	"PROXY TCP6 ::ffff:192.0.2.1 ::1 1 2\r\n":                         "192.0.2.1:1 [::1]:2",
	"PROXY UNKNOWN\r\n":                                               nobody,
	"PROXY UNKNOWN " + longest6 + " " + longest6 + " 65535 65535\r\n": nobody,

	v2(0x21, 0x11, addresses4): "192.0.2.1:1000 198.51.100.2:443",
	v2(0x21, 0x11, addresses4+tlv(1, "h2")+tlv(4, "pad")+tlv(0xe0, "")): `192.0.2.1:1000 198.51.100.2:443 1="h2" e0=""`,
	v2(0x20, 0x00, ""):                                    nobody,
	v2(0x20, 0xff, "skipped"):                             nobody,
	v2(0x20, 0x11, addresses4):                            nobody,
	v2(0x21, 0x00, "skipped"):                             nobody,
	v2(0x21, 0x12, addresses4):                            nobody,
	v2(0x21, 0x31, strings.Repeat("/", 216)+tlv(5, "id")): nobody + ` 5="id"`,
	v2(0x21, 0x12, addresses4+tlv(4, strings.Repeat("\x00", 65535-12-3))): nobody,
}

var malformed = []string{
	"G", "proxy ", "PROXY\t", "PROXY \r\n", "\r\n\r\n\x01",
	"PROXY UDP4 192.0.2.1 192.0.2.2 1 2\r\n",
	"PROXY TCP4 192.0.2.1 192.0.2.2 1\r\n",
	"PROXY TCP4 192.0.2.1 192.0.2.2 1 2 \r\n",
	"PROXY TCP4  192.0.2.1 192.0.2.2 1 2\r\n",
	"PROXY TCP4 192.0.2.01 192.0.2.2 1 2\r\n",
	"PROXY TCP4 192.0.2.1 192.0.2.2 01 2\r\n",
	"PROXY TCP4 192.0.2.1 192.0.2.2 +1 2\r\n",
	"PROXY TCP4 192.0.2.1 192.0.2.2 1 65536\r\n",
	"PROXY TCP4 192.0.2.1 192.0.2.2 1 2\nhello\r\n",
	"PROXY TCP4 ::1 ::1 1 2\r\n",
	"PROXY TCP6 192.0.2.1 ::1 1 2\r\n",
	"PROXY TCP6 fe80::1%eth0 ::1 1 2\r\n",
	"PROXY UNKNOWN " + strings.Repeat("x", 92) + "\r\n",
	v2(0x11, 0x11, addresses4), v2(0x22, 0x11, addresses4), v2(0x21, 0x41, addresses4), v2(0x21, 0x13, addresses4),
	v2(0x21, 0x11, addresses4[:11]), v2(0x21, 0x21, addresses4), v2(0x21, 0x31, addresses4),
	v2(0x21, 0x11, addresses4+"\x01\x00"),
	v2(0x21, 0x11, addresses4+"\x01\x00\x02x"),
	v2(0x21, 0x11, addresses4+tlv(3, "abc")),
	v2(0x21, 0x11, addresses4+tlv(3, "abcd")),
}

// expectHeader checks header alone, with data behind it, and cut short anywhere.
func expectHeader(t *testing.T, header, want string) {
	t.Helper()
	wire := []byte(header + "PROXY data\r\n")
	for end := range len(wire) + 1 {
		h, n, err := Parse(wire[:end])
		if err != nil || end < len(header) && n != 0 || end >= len(header) && (n != len(header) || describe(h) != want) {
			t.Fatalf("%d bytes of %.200q gave %s, %d, %v; want %s", end, header, describe(h), n, err, want)
		}
	}
}

func TestValidHeaders(t *testing.T) {
	for header, want := range valid {
		expectHeader(t, header, want)
	}
}

func TestMalformedHeaders(t *testing.T) {
	for _, header := range malformed {
		if h, n, err := Parse([]byte(header)); !errors.Is(err, ErrInvalid) || n != 0 {
			t.Errorf("%q gave %s, %d, %v", header, describe(h), n, err)
		}
	}
}

func TestRandomHeadersRoundTripAndChecksumsCatchAnyFlippedBit(t *testing.T) {
	source := rand.NewChaCha8([32]byte{1})
	random := rand.New(source)
	noise := func(n int) []byte {
		b := make([]byte, n)
		_, _ = source.Read(b) // never fails
		return b
	}
	for range 300 {
		kind := []struct {
			name   string
			family byte
			size   int
		}{{"TCP4", 0x11, 4}, {"TCP6", 0x21, 16}}[random.IntN(2)]
		body := noise(2*kind.size + 4)
		from, _ := netip.AddrFromSlice(body[:kind.size])
		to, _ := netip.AddrFromSlice(body[kind.size : 2*kind.size])
		ports := binary.BigEndian.Uint32(body[2*kind.size:])
		want := fmt.Sprint(netip.AddrPortFrom(from, uint16(ports>>16)), netip.AddrPortFrom(to, uint16(ports)))
		expectHeader(t, fmt.Sprintf("PROXY %s %v %v %d %d\r\n", kind.name, from, to, ports>>16, ports&0xffff), want)

		value := noise(random.IntN(40))
		header := []byte(v2(0x21, kind.family, string(body)+tlv(3, "\x00\x00\x00\x00")+tlv(0xe1, string(value))))
		sum := header[fixedLenV2+len(body)+3:][:4]
		binary.BigEndian.PutUint32(sum, crc32.Checksum(header, crc32.MakeTable(crc32.Castagnoli)))
		expectHeader(t, string(header), fmt.Sprintf("%s 3=%q e1=%q", want, sum, value))

		header[fixedLenV2+random.IntN(len(body))] ^= 1 << random.IntN(8)
		if _, _, err := Parse(header); err == nil {
			t.Fatalf("%q passed its checksum", header)
		}
	}
}

func TestTrusts(t *testing.T) {
	var prefixes []netip.Prefix
	for _, text := range []string{"10.0.0.1/8", "fe80::/10", "::ffff:192.0.2.0/120"} {
		prefixes = append(prefixes, netip.MustParsePrefix(text))
	}
	for peer, want := range map[string]bool{
		"10.9.9.9": true, "::ffff:10.9.9.9": true, "fe80::1%eth0": true, "192.0.2.7": true,
		"11.0.0.1": false, "::10.9.9.9": false, "192.0.3.7": false, "::1": false,
	} {
		if got := Trusts(prefixes, netip.MustParseAddr(peer)); got != want {
			t.Errorf("trusts %s: %v", peer, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	for header := range valid {
		f.Add([]byte(header[:min(len(header), 300)]), uint16(20))
	}
	for _, header := range malformed {
		f.Add([]byte(header), uint16(15))
	}
	f.Fuzz(func(t *testing.T, input []byte, cut uint16) {
		wire := bytes.Clone(input)
		h, n, err := Parse(wire)
		if !bytes.Equal(wire, input) || n > min(len(wire), MaxLen) || err != nil && (n != 0 || !errors.Is(err, ErrInvalid)) {
			t.Fatalf("got %d and %v, and the input is %q", n, err, wire)
		}
		want := describe(h)
		if clear(wire); describe(h) != want {
			t.Fatal("the header refers to its input")
		}
		// Whatever is decided on a part of the input holds for the whole.
		early, earlyN, earlyErr := Parse(input[:min(int(cut), len(input))])
		if earlyErr != nil && err == nil || earlyN > 0 && (earlyN != n || describe(early) != want) || earlyN == 0 && n > 0 && int(cut) >= n {
			t.Fatalf("a part gave %d and %v, the whole %d and %v", earlyN, earlyErr, n, err)
		}
	})
}
