package search

import (
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
	"golang.org/x/text/unicode/norm"
)

// Fold returns the form in which texts are compared. It is the same for all that
// differ only in case or in how their accents are encoded: σ and ς, ß and ss, and
// the dotted and dotless i of Turkish fall together. The page's script has a twin.
func Fold(text string) string {
	var room [1024]byte
	out, settled := room[:0], true
	for i := 0; i < len(text); {
		if b := text[i]; b < utf8.RuneSelf {
			out = append(out, lowerASCII[b])
			i++
			continue
		}
		r, size := utf8.DecodeRuneInString(text[i:])
		folded := foldRune(r)
		out = append(out, folded.text...)
		settled = settled && folded.standsAlone
		i += size
	}
	if settled {
		return string(out)
	}
	return compose(string(out))
}

// foldSlowly defines Fold, which applies it a character at a time. Going through
// upper case, unlike Unicode's case folding, is something that browsers can do too.
func foldSlowly(text string) string {
	upper := cases.Upper(language.Und).String(strings.ToLower(norm.NFD.String(text)))
	return compose(strings.ToLower(upper))
}

func compose(text string) string {
	return norm.NFC.String(strings.ReplaceAll(text, "i\u0307", "i"))
}

var lowerASCII = func() (table [utf8.RuneSelf]byte) {
	for b := range table {
		table[b] = strings.ToLower(string(rune(b)))[0]
	}
	return table
}()

type foldedRune struct {
	text        string
	standsAlone bool // it never combines with what comes before it
}

// foldedRunes remembers the first two planes, which have every letter with a case.
var foldedRunes [0x20000]atomic.Pointer[foldedRune]

func foldRune(r rune) *foldedRune {
	if int(r) >= len(foldedRunes) {
		return &foldedRune{text: string(r)}
	}
	folded := foldedRunes[r].Load()
	if folded == nil {
		text := foldSlowly(string(r))
		folded = &foldedRune{text, norm.NFC.PropertiesString(text).BoundaryBefore()}
		foldedRunes[r].Store(folded)
	}
	return folded
}
