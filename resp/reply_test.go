package resp_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/eddy/eddy/resp"
)

func describe(r resp.Reply) string {
	switch r.Kind {
	case resp.Array, resp.Set, resp.Push, resp.Map:
		var elements []string
		for element := range r.Elements() {
			elements = append(elements, describe(element))
		}
		return fmt.Sprintf("%c%d%s", r.Kind, r.Len, elements)
	case resp.Int, resp.Bool:
		return fmt.Sprintf("%c%d", r.Kind, r.Int)
	}
	return fmt.Sprintf("%c%s", r.Kind, r.Data)
}

// replies is transcript for replies.
func replies(input string, step int) string {
	var p resp.ReplyParser
	var out []string
	for start, end := 0, 0; start < len(input); {
		r, n, err := p.Parse([]byte(input[start:end]))
		switch bad, isBad := errors.AsType[*resp.ProtocolError](err); {
		case isBad:
			return strings.Join(append(out, bad.Reason), " ")
		case string(r.Raw) != input[start:start+n]:
			panic("Raw is not the reply")
		case n > 0:
			out, start = append(out, describe(r)), start+n
		case end == len(input):
			return strings.Join(append(out, "..."), " ")
		default:
			end += min(step, len(input)-end)
		}
	}
	return strings.Join(out, " ")
}

var replyCases = map[string]string{
	"+OK\r\n-ERR no\r\n:-12\r\n:+3\r\n+\r\n":        "+OK -ERR no :-12 :3 +",
	"$2\r\n\r\n\r\n$0\r\n\r\n$-1\r\n*-1\r\n_\r\n":   "$\r\n $ _ _ _",
	"*3\r\n*0\r\n*1\r\n$-1\r\n:1\r\n":               "*3[*0[] *1[_] :1]",
	"#t\r\n#f\r\n,-1.5e3\r\n,inf\r\n,nan\r\n":       "#1 #0 ,-1.5e3 ,inf ,nan",
	"(-99999999999999999999\r\n!3\r\nA\nB\r\n":      "(-99999999999999999999 !A\nB",
	"=6\r\ntxt:hi\r\n>1\r\n~1\r\n%1\r\n+k\r\n_\r\n": "=hi >1[~1[%1[+k _]]]",
	"|1\r\n+ttl\r\n*1\r\n:1\r\n+v\r\n":              "+v",
	"*2\r\n|1\r\n+a\r\n+b\r\n|0\r\n:1\r\n:2\r\n":    "*2[:1 :2]",
	"%2147483647\r\n$536870912\r\n":                 "...",
	"*2147483648\r\n":                               "invalid multibulk length",
	"%-1\r\n":                                       "invalid multibulk length",
	"*?\r\n":                                        "invalid multibulk length",
	"$536870913\r\n":                                "invalid bulk length",
	"$9223372036854775807\r\n":                      "invalid bulk length",
	"$-2\r\n":                                       "invalid bulk length",
	"$1\r\nab\r\n":                                  "expected CR LF",
	"+OK\n":                                         "expected CR LF",
	"+a\rb\r\n":                                     "expected CR LF",
	"=3\r\ntxt\r\n":                                 "verbatim string has no format",
	":9223372036854775808\r\n":                      "invalid value of type ':'",
	":007\r\n:-0\r\n:+-1\r\n":                       ":7 :0 invalid value of type ':'",
	"#x\r\n":                                        "invalid value of type '#'",
	",-nan\r\n,-NAN\r\n,nan(0x1)\r\n,-nan(ind)\r\n": ",-nan ,-NAN ,nan(0x1) ,-nan(ind)",
	",nan(\r\n":                                     "invalid value of type ','",
	",one\r\n":                                      "invalid value of type ','",
	"(1.5\r\n":                                      "invalid value of type '('",
	"_x\r\n":                                        "invalid value of type '_'",
	"HTTP/1.1":                                      "unknown reply type 'H'",
	"+" + strings.Repeat("x", 64<<10):               "too big reply line",
	strings.Repeat("*1\r\n", 64) + "_\r\n":          strings.Repeat("*1[", 64) + "_" + strings.Repeat("]", 64),
	strings.Repeat("*1\r\n", 65):                    "reply is nested too deeply",
	strings.Repeat("|0\r\n", 65):                    "reply is nested too deeply",
}

func TestRepliesOfBothVersions(t *testing.T) {
	for input, want := range replyCases {
		for _, step := range []int{math.MaxInt, 1 + len(input)/300} {
			if got := replies(input, step); got != want {
				t.Errorf("%.60q in steps of %d gives %.80q, want %.80q", input, step, got, want)
			}
		}
	}
}

func TestAnUnfinishedReplyIsNotParsedAgain(t *testing.T) {
	whole := []byte("*1000\r\n" + strings.Repeat("$1\r\nx\r\n", 1000))
	in := bytes.Clone(whole)
	var p resp.ReplyParser
	for end := 20; end < len(in); end += 5 {
		if _, n, err := p.Parse(in[:end]); n != 0 || err != nil {
			t.Fatalf("at %d: %d, %v", end, n, err)
		}
		clear(in[:end-10])
	}
	if r, _, err := p.Parse(whole); r.Len != 1000 {
		t.Fatalf("got %d elements, %v", r.Len, err)
	}
}

func appendEveryKind(dst []byte, v resp.Version) []byte {
	dst = v.AppendNullArray(v.AppendNull(resp.AppendArray(dst, 9)))
	dst = v.AppendBool(v.AppendBool(v.AppendMap(dst, 1), true), false)
	dst = v.AppendDouble(v.AppendDouble(v.AppendSet(dst, 2), 1e6), math.Inf(-1))
	dst = v.AppendBigNumber(v.AppendPush(dst, 1), "-12")
	dst = resp.AppendInt(v.AppendVerbatim(dst, "a\n"), math.MinInt64)
	return resp.AppendError(resp.AppendSimple(dst, "OK"), "ERR no")
}

func TestWritersCoverBothVersions(t *testing.T) {
	const rest = ":-9223372036854775808\r\n+OK\r\n-ERR no\r\n"
	for v, want := range map[resp.Version]string{
		resp.RESP2: "*9\r\n$-1\r\n*-1\r\n*2\r\n:1\r\n:0\r\n*2\r\n$7\r\n1000000\r\n$4\r\n-inf\r\n*1\r\n$3\r\n-12\r\n$2\r\na\n\r\n" + rest,
		resp.RESP3: "*9\r\n_\r\n_\r\n%1\r\n#t\r\n#f\r\n~2\r\n,1000000\r\n,-inf\r\n>1\r\n(-12\r\n=6\r\ntxt:a\n\r\n" + rest,
	} {
		if got := string(appendEveryKind(nil, v)); got != want {
			t.Errorf("RESP%d: got %q, want %q", v, got, want)
		}
	}
}

func TestTextCannotForgeAReply(t *testing.T) {
	const text = "1\r\n+OK"
	out := resp.RESP3.AppendBigNumber(resp.AppendError(resp.AppendSimple(nil, text), text), text)
	if want := "+1  +OK\r\n-1  +OK\r\n$6\r\n1\r\n+OK\r\n"; string(out) != want {
		t.Errorf("got %q, want %q", out, want)
	}
}

func randomReply(rng *rand.Rand, dst []byte, depth int) (out []byte, description string) {
	switch choice := rng.IntN(3 + min(depth, 2)); choice {
	case 0:
		n := rng.Int64()>>rng.IntN(64) - 5
		return resp.AppendInt(dst, n), fmt.Sprint(":", n)
	case 1:
		text := randomText(rng, 120)
		return resp.AppendBulk(dst, text), "$" + text
	case 2:
		return resp.Version(2 + rng.IntN(2)).AppendNull(dst), "_"
	default:
		n := rng.IntN(4)
		elements := make([]string, n*(choice-2))
		if out, description = resp.AppendArray(dst, n), "*"; choice == 4 {
			out, description = resp.RESP3.AppendMap(dst, n), "%"
		}
		for i := range elements {
			out, elements[i] = randomReply(rng, out, depth-1)
		}
		return out, fmt.Sprint(description, n) + fmt.Sprint(elements)
	}
}

func checkAnyReply(t *testing.T, input string, step int) {
	t.Helper()
	if whole, cut := replies(input, math.MaxInt), replies(input, step); whole != cut {
		t.Fatalf("%q gives %q, but in steps of %d %q", input, whole, step, cut)
	}
}

func TestRandomRepliesSurviveAnyCut(t *testing.T) {
	rng := rand.New(rand.NewPCG(9, 2))
	for range 3000 {
		encoded, want := randomReply(rng, nil, 4)
		step := 1 + rng.IntN(9)
		if got := replies(string(encoded), step); got != want {
			t.Fatalf("%q gives %q, want %q", encoded, got, want)
		}
		checkAnyReply(t, spoil(rng, string(encoded)), step)
	}
}

func FuzzReplyParser(f *testing.F) {
	for input := range replyCases {
		f.Add(input[:min(len(input), 300)], uint8(0))
	}
	f.Fuzz(func(t *testing.T, input string, step uint8) { checkAnyReply(t, input, 1+int(step)+len(input)/256) })
}

func TestTheCodecAllocatesNothing(t *testing.T) {
	commands := command("SET", "key", "value") + `SET "k\x41" 'v'` + "\r\n"
	buf, table := make([]byte, 0, 1024), make([][]byte, 3)
	var parser resp.Parser
	var replyParser resp.ReplyParser
	var values int
	allocs := testing.AllocsPerRun(10, func() {
		values = 0
		in := buf[:copy(buf[:cap(buf)], commands)]
		for start, end := 0, 1; end <= len(in); end++ {
			args, n, _ := parser.Parse(in[start:end], table)
			start, values = start+n, values+len(args)
		}
		r, _, _ := replyParser.Parse(appendEveryKind(buf, resp.RESP3))
		for range r.Elements() {
			values++
		}
	})
	if allocs != 0 || values != 6+9 {
		t.Errorf("%v allocations for %d values", allocs, values)
	}
}
