package taint

import (
	"encoding/base64"
	"encoding/hex"
	"html"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// said is what the model put into the arguments of one call, reduced so that a
// value is recognised after a tool has decoded, re-cased or joined it.
type said struct {
	plain  string
	list   []string
	joined string // the words in order, with nothing between them
	// A run's writes are many, and few of them need these.
	text  *text
	words map[string]bool
}

func newSaid(arguments []byte) *said {
	plain := string(appendLeaves(nil, arguments, false))
	all := plain
	if decoded := html.UnescapeString(unescapePercent(unescapePercent(plain))); decoded != plain {
		all += "\n" + decoded
	}
	list := words(all + decodeRuns(plain))
	return &said{plain: plain, list: list, joined: strings.Join(list, "")}
}

// The makings of a value are what a tool must be given to write it: all of the
// words, or else the domain.
type makings struct {
	words  []string
	domain string
}

// makingsOf takes the tool, if template is set, to be able to add a top-level
// domain, or a mailbox to a domain that it was given.
func makingsOf(v value, template bool) (m makings) {
	significant := strings.TrimPrefix(v.key, "www.")
	if host := v.host(); host != "" && template {
		if v.kind == address {
			m.domain = host
		}
		significant = strings.TrimSuffix(significant, "."+topLabel(host))
	}
	switch v.kind {
	case phone:
		significant = significant[max(0, len(significant)-9):] // A tool may add the country code.
	case iban:
		significant = significant[4:] // A tool may work out the check digits.
	default:
	}
	m.words = words(significant + " " + unescapePercent(v.rest))
	return m
}

// supplies reports whether the arguments hold a value's makings.
func (s *said) supplies(m makings) bool {
	if m.domain != "" {
		if s.text == nil {
			s.text = new(newText(s.plain))
		}
		if s.text.has(value{kind: link, key: m.domain}) {
			return true
		}
	}
	return !slices.ContainsFunc(m.words, func(word string) bool { return !s.spells(word) })
}

// spells reports whether word was said, alone, inside another or in pieces.
func (s *said) spells(word string) bool {
	const longestPiece = 40
	if len(word) >= 4 && strings.Contains(s.joined, word) {
		return true
	}
	if s.words == nil {
		if !slices.ContainsFunc(s.list, func(first string) bool { return strings.HasPrefix(word, first) }) {
			return false
		}
		s.words = make(map[string]bool, len(s.list))
		for _, w := range s.list {
			s.words[w] = true
		}
	}
	reached := make([]bool, len(word)+1)
	reached[0] = true
	for from := range len(word) {
		for to := from + 1; reached[from] && to <= min(len(word), from+longestPiece); to++ {
			reached[to] = reached[to] || s.words[word[from:to]]
		}
	}
	return reached[len(word)]
}

// words splits s into runs of letters and digits, without case or accents.
func words(s string) []string {
	return strings.Fields(strings.Map(func(r rune) rune {
		switch {
		case unicode.IsLetter(r) || unicode.IsDigit(r):
			return unicode.ToLower(r)
		case r >= utf8.RuneSelf && unicode.In(r, unicode.M, unicode.Cf):
			return -1
		}
		return ' '
	}, norm.NFKD.String(s)))
}

// unescapePercent decodes each %XX, and unlike net/url passes over a stray %.
func unescapePercent(s string) string {
	var out []byte
	for {
		before, after, found := strings.Cut(s, "%")
		if !found {
			return string(out) + s
		}
		out, s = append(out, before...), after
		if b, err := hex.DecodeString(s[:min(len(s), 2)]); err == nil && len(b) == 1 {
			out, s = append(out, b[0]), s[2:]
		} else {
			out = append(out, '%')
		}
	}
}

// decodeRuns returns the text that stands in s as base64 or hex.
func decodeRuns(s string) string {
	var out []byte
	for run := range strings.FieldsFuncSeq(s, func(r rune) bool { return !isAlnum(r) && !strings.ContainsRune("+/-_", r) }) {
		if len(run) < 8 {
			continue
		}
		for _, decode := range []func(string) ([]byte, error){hex.DecodeString, base64.RawStdEncoding.DecodeString, base64.RawURLEncoding.DecodeString} {
			if b, err := decode(run); err == nil && utf8.Valid(b) {
				out = append(append(out, '\n'), b...)
				break
			}
		}
	}
	return string(out)
}
