package resp

import (
	"math"
	"strconv"
)

// AppendSimple appends a simple string such as OK. A CR or LF in text becomes a
// space, so that text cannot forge another reply.
func AppendSimple(dst []byte, text string) []byte { return appendLine(dst, '+', text) }

// AppendError appends an error, whose text starts with a code such as ERR. A CR or LF
// in text becomes a space.
func AppendError(dst []byte, text string) []byte { return appendLine(dst, '-', text) }

// AppendInt appends an integer.
func AppendInt(dst []byte, n int64) []byte { return appendNumber(dst, ':', n) }

// AppendBulk appends a string of any bytes.
func AppendBulk[T ~[]byte | ~string](dst []byte, data T) []byte {
	dst = appendNumber(dst, '$', int64(len(data)))
	return append(append(dst, data...), '\r', '\n')
}

// AppendArray appends the header of an array, which n values must follow.
func AppendArray(dst []byte, n int) []byte { return appendNumber(dst, '*', int64(n)) }

// AppendCommand appends a command in array form, name first.
func AppendCommand[T ~[]byte | ~string](dst []byte, args ...T) []byte {
	dst = AppendArray(dst, len(args))
	for _, arg := range args {
		dst = AppendBulk(dst, arg)
	}
	return dst
}

// A Version is a version of the protocol. Its methods append the values that RESP3
// added; under any other version they append what Redis sends in their place.
type Version int

// The versions, numbered as in the HELLO command.
const (
	RESP2 Version = 2
	RESP3 Version = 3
)

// AppendNull appends the reply for a missing string.
func (v Version) AppendNull(dst []byte) []byte {
	if v == RESP3 {
		return append(dst, "_\r\n"...)
	}
	return append(dst, "$-1\r\n"...)
}

// AppendNullArray appends the reply for a missing array, as for a failed EXEC.
func (v Version) AppendNullArray(dst []byte) []byte {
	if v == RESP3 {
		return v.AppendNull(dst)
	}
	return AppendArray(dst, -1)
}

// AppendMap appends the header of a map, which a key and a value must follow for each
// pair. In RESP2 it is a flat array.
func (v Version) AppendMap(dst []byte, pairs int) []byte {
	if v == RESP3 {
		return appendNumber(dst, '%', int64(pairs))
	}
	return appendNumber(dst, '*', 2*int64(pairs))
}

// AppendSet appends the header of a set of n values. In RESP2 it is an array.
func (v Version) AppendSet(dst []byte, n int) []byte {
	return appendNumber(dst, v.mark(Set, Array), int64(n))
}

// AppendPush appends the header of a message of n values that answers no command. In
// RESP2 it is an array.
func (v Version) AppendPush(dst []byte, n int) []byte {
	return appendNumber(dst, v.mark(Push, Array), int64(n))
}

// AppendBool appends true or false. In RESP2 it is the integer 1 or 0.
func (v Version) AppendBool(dst []byte, b bool) []byte {
	switch {
	case v == RESP3 && b:
		return append(dst, "#t\r\n"...)
	case v == RESP3:
		return append(dst, "#f\r\n"...)
	case b:
		return AppendInt(dst, 1)
	}
	return AppendInt(dst, 0)
}

// AppendDouble appends f, in the fewest digits that give it back exactly. In RESP2 it
// is a bulk string.
func (v Version) AppendDouble(dst []byte, f float64) []byte {
	text := make([]byte, 0, 32)
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		text = append(text, "nan"...)
	case math.IsInf(f, 1):
		text = append(text, "inf"...)
	case math.IsInf(f, -1):
		text = append(text, "-inf"...)
	case size >= 1e-4 && size < 1e17: // where Redis writes no exponent
		text = strconv.AppendFloat(text, f, 'f', -1, 64)
	default:
		text = strconv.AppendFloat(text, f, 'g', -1, 64)
	}
	if v == RESP3 {
		return appendLine(dst, ',', text)
	}
	return AppendBulk(dst, text)
}

// AppendBigNumber appends an integer of any size, given as decimal digits after an
// optional sign. In RESP2, or if digits is no such number, it is a bulk string.
func (v Version) AppendBigNumber(dst []byte, digits string) []byte {
	if v == RESP3 && isInteger(digits) {
		return appendLine(dst, '(', digits)
	}
	return AppendBulk(dst, digits)
}

// AppendVerbatim appends plain text that a client should show unquoted, as for INFO.
// In RESP2 it is a bulk string.
func (v Version) AppendVerbatim(dst []byte, text string) []byte {
	if v != RESP3 {
		return AppendBulk(dst, text)
	}
	const format = "txt:"
	dst = append(appendNumber(dst, '=', int64(len(format)+len(text))), format...)
	return append(append(dst, text...), '\r', '\n')
}

func (v Version) mark(resp3, resp2 Kind) byte {
	if v == RESP3 {
		return byte(resp3)
	}
	return byte(resp2)
}

func appendNumber(dst []byte, mark byte, n int64) []byte {
	switch small := byte(n); {
	case uint64(n) < 10:
		return append(dst, mark, '0'+small, '\r', '\n')
	case uint64(n) < 100:
		return append(dst, mark, '0'+small/10, '0'+small%10, '\r', '\n')
	}
	return append(strconv.AppendInt(append(dst, mark), n, 10), '\r', '\n')
}

func appendLine[T []byte | string](dst []byte, mark byte, text T) []byte {
	dst = append(dst, mark)
	for i := range len(text) {
		b := text[i]
		if b == '\r' || b == '\n' {
			b = ' '
		}
		dst = append(dst, b)
	}
	return append(dst, '\r', '\n')
}
