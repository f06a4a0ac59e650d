package ws

import (
	"strings"

	"github.com/eddy/eddy/http1"
)

// allListed reports whether every item of the fields with that name is valid.
func allListed(r *http1.Request, name string, valid func(string) bool) bool {
	for item := range listed(r, name) {
		if !valid(item) {
			return false
		}
	}
	return true
}

// isExtension reports whether offer has the form of RFC 6455, section 9.1.
func isExtension(offer string) bool {
	name, params, hasParams := strings.Cut(offer, ";")
	if hasParams {
		for param := range strings.SplitSeq(params, ";") {
			key, value, hasValue := strings.Cut(param, "=")
			if !isToken(trim(key)) || hasValue && !isToken(unquote(trim(value))) {
				return false
			}
		}
	}
	return isToken(trim(name))
}

func isToken(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool {
		return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
	})
}

// unquote undoes the quotes around value and its escapes. A backslash that escapes
// nothing stays, so that the result is no token.
func unquote(value string) string {
	last := len(value) - 1
	if last < 1 || value[0] != '"' || value[last] != '"' {
		return value
	}
	var plain []byte
	for i := 1; i < last; i++ {
		if value[i] == '\\' && i+1 < last {
			i++
		}
		plain = append(plain, value[i])
	}
	return string(plain)
}
