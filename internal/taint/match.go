package taint

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// gap stands where [Condense] left text out. A value of several words may have
// run on into it.
const gap = "\uFFFC"

// A text is evidence, ready to be searched.
type text struct {
	raw, lower string
	prose      bool // written by a person, so a sentence may open with a capital
}

func newText(raw string) text { return text{raw: raw, lower: lower(raw)} }

// find returns where v first stands whole in t.
func (t text) find(v value) (start, end int, ok bool) {
	if !strings.ContainsFunc(v.key, isWord) || strings.Contains(v.raw, gap) {
		return 0, 0, false
	}
	haystack, needle := t.lower, v.key
	switch v.kind {
	case opaque:
		haystack = t.raw
	case iban:
		needle = v.key[:4]
	case phone:
		needle = v.key[:1]
	default:
	}
	for from := 0; ; from = start + len(needle) {
		i := strings.Index(haystack[from:], needle)
		if i < 0 {
			return 0, 0, false
		}
		start = from + i
		if end, ok = t.wholeAt(v, start); ok {
			return start, end, true
		}
	}
}

func (t text) wholeAt(v value, start int) (int, bool) {
	end := start + len(v.key)
	switch v.kind {
	case address:
		return end, t.opens(start, ".+-@/%!&$#") && (t.closes(end, ".-@+") || t.runsOn(v, end))
	case link:
		return t.linkAt(v, start)
	case iban, phone:
		return t.groupsAt(v, start)
	default:
	}
	before, after := t.raw[:start], t.raw[end:]
	joiners := ".+-@/~%&#"
	if only(v.key, isDigit, "") && (endsWithDigit(before, ",:") || startsWithDigit(after, ",:") || endsWithAny(before, "$.")) {
		return end, false
	}
	if endsWithAny(before, "/~") || v.key[0] == '/' && endsWithAny(before, ".:") || strings.HasPrefix(after, "://") {
		return end, false
	}
	if strings.Contains(v.key, "/") {
		joiners += "?:"
	}
	return end, t.opens(start, joiners) && t.closes(end, joiners) && !t.nearGap(start, end) &&
		(v.kind != name || !t.inLongerName(start, end))
}

// opens reports whether a value can begin at start: going left, no word is
// reached directly or through joiners alone.
func (t text) opens(start int, joiners string) bool {
	before := t.raw[:start]
	if strings.HasSuffix(before, `\`) {
		return false
	}
	trimmed, ok := strings.CutSuffix(before, "'")
	if !ok {
		if trimmed, ok = strings.CutSuffix(before, "’"); !ok {
			trimmed = strings.TrimRight(before[max(0, start-8):], joiners)
		}
	}
	if n := len(trimmed); n >= 2 && trimmed[n-2] == '\\' && isSpaceEscape(trimmed[n-1]) {
		return true
	}
	r, size := utf8.DecodeLastRuneInString(trimmed)
	return size == 0 || !continues(r, t.raw[start])
}

// closes is the mirror of opens. A possessive "'s" ends a value.
func (t text) closes(end int, joiners string) bool {
	after := t.raw[end:]
	if escape, ok := strings.CutPrefix(after, `\`); ok {
		return escape == "" || isSpaceEscape(escape[0]) || escape[0] == '"' || escape[0] == '\''
	}
	trimmed, ok := strings.CutPrefix(after, "'")
	if !ok {
		trimmed, ok = strings.CutPrefix(after, "’")
	}
	if ok {
		trimmed = strings.TrimPrefix(trimmed, "s")
	} else {
		trimmed = strings.TrimLeft(after, joiners)
	}
	r, size := utf8.DecodeRuneInString(trimmed)
	return size == 0 || !continues(r, t.raw[end-1])
}

// runsOn reports whether a person left out the space after a sentence that ends
// in v's host, as in "see example.com.Then". Two letters could be a country.
func (t text) runsOn(v value, end int) bool {
	next, ok := strings.CutPrefix(t.raw[end:min(end+24, len(t.raw))], ".")
	word, _, spaced := strings.Cut(next, " ")
	return t.prose && ok && spaced && v.rest == "" && isGeneric(topLabel(t.raw[:end])) &&
		len(word) > 2 && isUpper(rune(word[0])) && only(word[1:], unicode.IsLower, ",'")
}

// continues reports whether r belongs to the same word as the byte edge. Scripts
// that are written without spaces do not carry on a Latin word.
func continues(r rune, edge byte) bool {
	return isWord(r) && (edge >= utf8.RuneSelf || r < utf8.RuneSelf ||
		!unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai))
}

// isSpaceEscape recognises \n, \r and \t, as printed strings contain them.
func isSpaceEscape(c byte) bool { return c == 'n' || c == 'r' || c == 't' }

func (t text) nearGap(start, end int) bool {
	return strings.HasSuffix(strings.TrimRight(t.raw[:start], " ()-"), gap) ||
		strings.HasPrefix(strings.TrimLeft(t.raw[end:], " ()-"), gap)
}

// inLongerName reports whether capitalised words run on to either side, as they
// do for "Ann" and "Lee" in "Ann Lee".
func (t text) inLongerName(start, end int) bool {
	capitalised := func(s string) bool {
		first, size := utf8.DecodeRuneInString(s)
		second, _ := utf8.DecodeRuneInString(s[size:])
		return unicode.IsUpper(first) && unicode.IsLetter(second)
	}
	if !capitalised(t.raw[start:]) {
		return false
	}
	if next, ok := strings.CutPrefix(t.raw[end:], " "); ok && capitalised(next) {
		return true
	}
	before, ok := strings.CutSuffix(t.raw[:start], " ")
	earlier := strings.TrimRightFunc(before, unicode.IsLetter)
	if !ok || !capitalised(before[len(earlier):]) {
		return false
	}
	earlier = strings.TrimRight(earlier, " ")
	opensSentence := earlier == "" || endsWithAny(earlier, ".!?:-*\n")
	return !t.prose || !opensSentence
}

// linkAt matches a link whose host stands at start. The scheme may be left out
// on either side, and may be raised to https but not lowered.
func (t text) linkAt(v value, start int) (int, bool) {
	end := start + len(v.key)
	if !strings.HasPrefix(t.raw[end:], v.rest) {
		return end, false
	}
	end += len(v.rest)
	switch before := t.lower[:start]; {
	case strings.HasSuffix(before, "https://") && v.scheme != "http":
		start -= len("https://")
	case strings.HasSuffix(before, "http://"):
		start -= len("http://")
	}
	before := t.raw[:start]
	if endsWithAny(before, "/@") || !t.opens(start, ".+-%&?#") {
		return end, false
	}
	// A link in the query of another is only a part of that one.
	if window := before[max(0, start-maxToken):]; strings.HasSuffix(window, "=") &&
		strings.Contains(window[strings.LastIndexAny(window, " \n\t\"'<>")+1:], "?") {
		return end, false
	}
	if t.runsOn(v, end) {
		return end, true
	}
	if !strings.ContainsAny(v.rest, "?#") && strings.HasPrefix(t.raw[end:], "/") {
		end++
	}
	joiners := ".:!?*/#@&=+-%~$"
	if v.rest != "" {
		joiners += ",;("
	}
	return end, !strings.ContainsAny(t.raw[end:min(end+1, len(t.raw))], "/#@&=+%~$") && t.closes(end, joiners)
}

// groupsAt matches an IBAN or phone number however its characters are grouped.
func (t text) groupsAt(v value, start int) (int, bool) {
	separators := " "
	if v.kind == phone {
		separators = phoneSeparators
	}
	end, group := start, 0
	for i := range len(v.key) {
		for skipped := 0; skipped < 2 && end < len(t.lower) && strings.IndexByte(separators, t.lower[end]) >= 0; skipped++ {
			end, group = end+1, 0
		}
		if end == len(t.lower) || t.lower[end] != v.key[i] {
			return end, false
		}
		end, group = end+1, group+1
	}
	before, after := t.raw[:start], t.raw[end:]
	if !t.opens(start, ".-/@") || !t.closes(end, ".-/@") || t.nearGap(start, end) {
		return end, false
	}
	if v.kind == phone {
		return end, !endsWithAny(before, "+") && !endsWithDigit(before, separators) && !startsWithDigit(after, separators)
	}
	return end, group != 4 || ibanGroup(after) == 0
}

// ibanGroup returns the length of a space and one more group at the start of s.
func ibanGroup[T string | []byte](s T) int {
	n := 1
	for n < len(s) && (isDigit(rune(s[n])) || isUpper(rune(s[n]))) {
		n++
	}
	if n == 1 || n > 5 || s[0] != ' ' || n < len(s) && isAlnum(rune(s[n])) {
		return 0
	}
	return n
}

func endsWithAny(s, chars string) bool {
	return s != "" && strings.IndexByte(chars, s[len(s)-1]) >= 0
}

// endsWithDigit reports whether s ends with a digit and then only separators.
func endsWithDigit(s, separators string) bool {
	return endsWithAny(strings.TrimRight(s[max(0, len(s)-3):], separators), "0123456789")
}

func startsWithDigit(s, separators string) bool {
	s = strings.TrimLeft(s[:min(len(s), 3)], separators)
	return s != "" && isDigit(rune(s[0]))
}

// excerpt returns a match with a little of the text around it.
func (t text) excerpt(start, end int) string {
	const margin = 80
	from, to := max(0, start-margin), min(len(t.raw), min(end, start+4*margin)+margin)
	s := strings.Join(strings.Fields(strings.ToValidUTF8(t.raw[from:to], "")), " ")
	if from > 0 {
		s = "…" + s
	}
	if to < len(t.raw) {
		s += "…"
	}
	return strings.ReplaceAll(s, gap, "…")
}
