package scrub

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	knownKind = "known-secret"

	minAnywhere = 8 // shorter values are found only as whole words
	minNumber   = 6 // shorter numbers are ports, years and counts
	minKnown    = 4
)

type secret struct{ name, value string }

// secretsOf returns the values that can be told from ordinary text, by name.
func secretsOf(known map[string]string) []secret {
	var secrets []secret
	seen := make(map[string]bool, len(known))
	for _, name := range slices.Sorted(maps.Keys(known)) {
		value := strings.TrimSpace(strings.TrimPrefix(known[name], "\ufeff"))
		if !seen[value] && distinctive([]byte(value)) {
			seen[value] = true
			if name == "" {
				name = knownKind
			}
			secrets = append(secrets, secret{name, value})
		}
	}
	return secrets
}

func distinctive(value []byte) bool {
	switch n := len(value); {
	case n >= minAnywhere:
		return true
	case digit.count(value) == n:
		return n >= minNumber
	default:
		return n >= minKnown && letter.count(value) < n
	}
}

// A form is one way to write a secret.
type form struct {
	text   []byte
	secret *secret
	anchor int  // where the indexed literal starts in text
	wraps  bool // encoders break it into lines
}

type knownSet struct {
	forms   []form
	indexes [3]index // widest first: a wider one takes fewer probes
	ascii   [utf8.RuneSelf]bool
	wide    map[rune]bool // with ascii, the characters whose escapes could hide a secret
	margin  int           // how far a secret can reach from such an escape
}

func newKnownSet(secrets []secret) *knownSet {
	k := &knownSet{indexes: [3]index{newIndex(8, 8), newIndex(4, 4), newIndex(3, 2)}, wide: map[rune]bool{}, margin: 2 * maxContext}
	for c := range byte(utf8.RuneSelf) {
		// Encoders escape these four and control characters, and no pattern's anchor has them.
		k.ascii[c] = c >= ' ' && !strings.ContainsRune(`<>&'`, rune(c))
	}
	for i := range secrets {
		s := &secrets[i]
		for _, r := range s.value {
			if r < utf8.RuneSelf {
				k.ascii[r] = true
			} else {
				// Half of a surrogate pair that is escaped twice reads as RuneError.
				k.wide[r], k.wide[utf8.RuneError] = true, true
			}
		}
		for _, text := range spellings(s.value) {
			k.add(form{text: []byte(text), secret: s})
		}
		for _, text := range encodings([]byte(s.value)) {
			if len(text) >= minAnywhere {
				k.add(form{text: []byte(text), secret: s, wraps: true})
			}
		}
	}
	for i := range k.indexes {
		k.indexes[i].seal()
	}
	return k
}

func (k *knownSet) hides(r rune) bool {
	if r < utf8.RuneSelf {
		return k.ascii[r]
	}
	return k.wide[r]
}

// add indexes f. A form that wraps gets two literals side by side, where it has
// room, since a line break can split only one of them.
func (k *knownSet) add(f form) {
	k.margin = max(k.margin, 2*len(f.text))
	literals := 1
	if f.wraps && len(f.text) >= 2*k.indexes[1].width {
		literals = 2
	}
	x := &k.indexes[slices.IndexFunc(k.indexes[:], func(x index) bool { return literals*x.width <= len(f.text) })]
	// Tokens of one issuer share their start, and files of one format their end too.
	f.anchor = len(f.text) - literals*x.width
	if f.anchor > 128 {
		f.anchor /= 2
	}
	for range literals {
		x.add(f.text[f.anchor:], len(k.forms))
		k.forms = append(k.forms, f)
		f.anchor += x.width
	}
}

func (k *knownSet) find(text []byte) (spans []span) {
	for i := range k.indexes {
		k.indexes[i].scan(text, func(id, at int) {
			f := &k.forms[id]
			start, end, ok := f.match(text, at)
			if !ok {
				return
			}
			if n := len(spans) - 1; n >= 0 && spans[n].secret == f.secret && spans[n].start <= start && start < spans[n].end {
				spans[n].end = max(spans[n].end, end)
				return
			}
			spans = append(spans, span{start: start, end: end, kind: knownKind, secret: f.secret})
		})
	}
	return spans
}

// match checks for the whole form around its literal, which stands at at.
func (f *form) match(text []byte, at int) (start, end int, ok bool) {
	start = at - f.anchor
	end = start + len(f.text)
	if start >= 0 && bytes.HasPrefix(text[start:], f.text) {
		return start, end, len(f.text) >= minAnywhere || startsWord(text, start) && !alnum.at(text, end)
	}
	if !f.wraps {
		return 0, 0, false
	}
	start, end = at, at
	for _, c := range f.text[f.anchor:] {
		if end = skipBreak(text, end); end == len(text) || text[end] != c {
			return 0, 0, false
		}
		end++
	}
	for _, c := range slices.Backward(f.text[:f.anchor]) {
		if start = skipBreakBack(text, start) - 1; start < 0 || text[start] != c {
			return 0, 0, false
		}
	}
	return start, end, true
}

// maxBreak bounds a line break with its escapes and the next line's indent.
const maxBreak = 48

// skipBreak returns the position after the white space at i, escaped or not.
func skipBreak(text []byte, i int) int {
	for last := min(i+maxBreak, len(text)); i < last; {
		c, next := char(text, i)
		if !space.has(c) {
			break
		}
		i = next
	}
	return i
}

// skipBreakBack is skipBreak for the white space that ends at i.
func skipBreakBack(text []byte, i int) int {
	for first := max(i-maxBreak, 0); i > first; {
		switch c := text[i-1]; {
		case space.has(c):
			i--
		case (c == 'n' || c == 'r' || c == 't') && hasAt(text, i-2, `\`):
			for i--; i > first && text[i-1] == '\\'; {
				i--
			}
		default:
			return i
		}
	}
	return i
}

// spellings returns value as it stands in text, in JSON strings and in URLs.
func spellings(value string) []string {
	forms := []string{value}
	if strings.ContainsAny(value, "\"\\\n\r\t\b\f") {
		escaper := strings.NewReplacer(`"`, `\"`, `\`, `\\`, "\n", `\n`, "\r", `\r`, "\t", `\t`, "\b", `\b`, "\f", `\f`)
		for i := range maxDepth {
			forms = append(forms, escaper.Replace(forms[i]))
		}
	}
	for _, digits := range []string{"0123456789ABCDEF", "0123456789abcdef"} {
		forms = append(forms, percent(value, digits, 0, ""))
		// Encoders differ in the punctuation that they keep.
		for _, kept := range []string{"~", "*", "~/", "~!*'()", "~$&+=:@", "~$&+=,;", "~!*'();/?:@&=+$,#"} {
			encoded := percent(value, digits, base64URL|dot, kept)
			forms = append(forms, encoded, strings.ReplaceAll(encoded, "%20", "+"))
		}
	}
	forms = append(forms, url.QueryEscape(url.QueryEscape(value))) // a URL in a URL's query
	slices.Sort(forms)
	return slices.Compact(forms)
}

// percent encodes the bytes of value that are in neither plain nor kept.
func percent(value, digits string, plain class, kept string) string {
	if plain.count([]byte(value)) == len(value) {
		return value
	}
	out := make([]byte, 0, 3*len(value))
	for _, c := range []byte(value) {
		if plain.has(c) || strings.IndexByte(kept, c) >= 0 {
			out = append(out, c)
		} else {
			out = append(out, '%', digits[c>>4], digits[c&15])
		}
	}
	return string(out)
}

// encodings returns value in hex and base64. Inside longer data its base64
// depends on its offset, so there is a form for each of the three, less the
// characters at either end that its neighbours share.
func encodings(value []byte) []string {
	hexed := hex.EncodeToString(value)
	forms := []string{hexed, strings.ToUpper(hexed)}
	for offset := range 3 {
		data := append(make([]byte, offset, offset+len(value)), value...)
		start, end := (offset*8+5)/6, len(data)*8/6
		std := base64.StdEncoding.EncodeToString(data)[start:end]
		forms = append(forms, std, base64.URLEncoding.EncodeToString(data)[start:end], percent(std, "0123456789ABCDEF", alnum, ""))
	}
	slices.Sort(forms)
	return slices.Compact(forms)
}
