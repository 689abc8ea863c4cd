package scrub

import "unicode/utf8"

// A class is a set of ASCII characters.
type class uint16

const (
	digit class = 1 << iota
	upperHex
	upperRest
	lowerHex
	lowerRest
	dash
	underscore
	plusSlash
	equals
	dot
	tilde
	percentSign
	space // with control characters
	quote

	upper     = upperHex | upperRest
	lower     = lowerHex | lowerRest
	letter    = upper | lower
	alnum     = letter | digit
	hexDigit  = digit | upperHex | lowerHex
	word      = alnum | underscore
	base64Std = alnum | plusSlash
	base64URL = word | dash
	token68   = base64URL | plusSlash | equals | dot | tilde // what RFC 9110 allows in credentials
)

// classes is constant. Go has no constant arrays.
var classes = func() (table [256]class) {
	for _, set := range []struct {
		members string
		class   class
	}{
		{"0123456789", digit}, {"ABCDEF", upperHex}, {"GHIJKLMNOPQRSTUVWXYZ", upperRest},
		{"abcdef", lowerHex}, {"ghijklmnopqrstuvwxyz", lowerRest}, {"-", dash}, {"_", underscore},
		{"+/", plusSlash}, {"=", equals}, {".", dot}, {"~", tilde}, {"%", percentSign}, {"\"'`", quote},
	} {
		for _, c := range []byte(set.members) {
			table[c] = set.class
		}
	}
	for c := range ' ' + 1 {
		table[c] = space
	}
	return table
}()

func (set class) has(c byte) bool { return classes[c]&set != 0 }

func (set class) members() (members []byte) {
	for c := range byte(utf8.RuneSelf) {
		if set.has(c) {
			members = append(members, c)
		}
	}
	return members
}

// at reports whether text has a byte at i, and that is in the set.
func (set class) at(text []byte, i int) bool { return i >= 0 && i < len(text) && set.has(text[i]) }

// end returns where the run of the set's characters from i ends.
func (set class) end(text []byte, i int) int {
	for i < len(text) && set.has(text[i]) {
		i++
	}
	return i
}

// start returns where the run that ends at i starts, looking back at most limit bytes.
func (set class) start(text []byte, i, limit int) int {
	for stop := max(i-limit, 0); i > stop && set.has(text[i-1]); {
		i--
	}
	return i
}

func (set class) count(text []byte) (n int) {
	for _, c := range text {
		if set.has(c) {
			n++
		}
	}
	return n
}

func hasAt(text []byte, i int, literal string) bool {
	return i >= 0 && i+len(literal) <= len(text) && string(text[i:i+len(literal)]) == literal
}

// startsWord reports whether no letter or digit stands before i. The end of an
// escape such as \n, \u003e, %3D or a terminal's colour code is not one.
func startsWord(text []byte, i int) bool {
	switch {
	case !alnum.at(text, i-1), hasAt(text, i-2, `\`), hasAt(text, i-6, `\u`), hasAt(text, i-4, `\x`):
		return true
	case text[i-1] == 'm' || text[i-1] == 'K':
		if j := digit.start(text, i-1, 3); hasAt(text, j-1, "[") || j < i-1 && hasAt(text, j-1, ";") {
			return true
		}
	}
	return hasAt(text, i-3, "%") && hexDigit.has(text[i-2]) && hexDigit.has(text[i-1])
}

// looksRandom reports whether text changes between digits, capitals and small
// letters as often as generated tokens do, and words and names do not.
func looksRandom(text []byte) bool {
	changes := 0
	for i := 1; i < len(text); i++ {
		a, b := text[i-1], text[i]
		if alnum.has(a) && alnum.has(b) && (digit.has(a) != digit.has(b) || lower.has(a) && upper.has(b)) {
			changes++
		}
	}
	return changes*8 >= len(text)
}
