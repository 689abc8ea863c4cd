package scrub

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"hash/crc32"
	"slices"
	"strings"
	"unicode/utf8"
)

// A span is a stretch of text to mask, or a placeholder that stands there already.
type span struct {
	start, end int
	kind       string
	secret     *secret // for a known value
	value      string  // for a pattern: what matched
	rank       rank
	bare       bool // it covers a JSON number, so its placeholder needs quotes
}

// A rank says how a span fares against one that it overlaps.
type rank uint8

const (
	byShape   rank = iota // its kind is certain
	byContext             // a more exact kind may name it
	marker                // a placeholder: what lies within it is no secret
)

// settle orders spans and joins those that overlap. It takes out placeholders,
// and reports whether there were any.
func settle(spans []span) (settled []span, marked bool) {
	slices.SortStableFunc(spans, func(a, b span) int {
		return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(b.end, a.end), cmp.Compare(a.rank, b.rank))
	})
	settled = spans[:0]
	markerEnd := 0
	for _, sp := range spans {
		switch last := len(settled) - 1; {
		case sp.rank == marker:
			marked, markerEnd = true, sp.end
		case sp.end <= markerEnd, sp.start == sp.end:
		case last >= 0 && sp.start < settled[last].end:
			settled[last].join(sp)
		default:
			settled = append(settled, sp)
		}
	}
	return settled, marked
}

// join extends sp over a span that starts within it.
func (sp *span) join(other span) {
	if other.end > sp.end {
		sp.end = other.end
	}
	if sp.secret == nil && other.secret != nil {
		sp.secret = other.secret
		if other.start == sp.start && other.end == sp.end {
			sp.kind, sp.value = knownKind, ""
		}
	}
}

// fitJSON reshapes settled spans so that masking them leaves valid JSON valid:
// each covers whole characters of one string, or one whole number.
func fitJSON(raw []byte, spans []span) []span {
	fitted := make([]span, 0, len(spans))
	for i := 0; i < len(raw) && len(spans) > 0; {
		var end int
		start, bare := i, false
		switch c := raw[i]; {
		case c == '"':
			start, end = i+1, stringEnd(raw, i+1)
			i = end + 1
		case c == '-' || digit.has(c):
			end, bare = (alnum|dash|dot|plusSlash).end(raw, i), true
			i = end
		default:
			i++
			continue
		}
		for from := start; len(spans) > 0 && spans[0].start < end; spans = spans[1:] {
			sp := spans[0]
			if sp.end > from && from < end {
				if bare {
					sp.start, sp.end, sp.bare = start, end, true
				} else {
					sp.start, sp.end = wholeChars(raw[:end], from, max(sp.start, from), min(sp.end, end))
				}
				fitted, from = append(fitted, sp), sp.end
			}
			if spans[0].end > end {
				break
			}
		}
	}
	return fitted
}

// stringEnd returns the position of the quote that ends the string whose content starts at start.
func stringEnd(raw []byte, start int) int {
	for i := start; ; i++ {
		n := bytes.IndexByte(raw[i:], '"')
		if n < 0 {
			return len(raw)
		}
		if i += n; backslashesBefore(raw[start:i])%2 == 0 {
			return i
		}
	}
}

func backslashesBefore(text []byte) int { return len(text) - len(bytes.TrimRight(text, `\`)) }

// wholeChars widens start and end so that they split no escape and no UTF-8
// sequence. A character is known to begin at from.
func wholeChars(text []byte, from, start, end int) (int, int) {
	for i := from; ; {
		_, n := utf8.DecodeRune(text[i:])
		if text[i] == '\\' {
			_, n = escape(text, i)
		}
		if i <= start && start < i+n {
			start = i
		}
		if i += n; i >= end {
			return start, i
		}
	}
}

// A placeholder is [REDACTED:kind:hash]. The hash is a keyed digest of the secret
// followed by a checksum, by which placeholders are told from imitations. The
// checksum has no key, so that they are still recognised after a change of key.
const (
	placeholderPrefix = "[REDACTED:"
	digestLen         = 12
	checksumLen       = 4
	maxKindLen        = 32
)

func (s *Scrubber) mask(text []byte, spans []span) []byte {
	size := len(text)
	for _, sp := range spans {
		size += len(placeholderPrefix) + len(sp.kind) + digestLen + checksumLen + len(`":]"`) - (sp.end - sp.start)
	}
	out, from := make([]byte, 0, size), 0
	mac := hmac.New(sha256.New, s.key)
	digest := make([]byte, 0, sha256.Size)
	for _, sp := range spans {
		value := sp.value
		if value == "" {
			value = sp.secret.value
		}
		mac.Reset()
		mac.Write([]byte(value))
		quote := ""
		if sp.bare {
			quote = `"`
		}
		out = append(append(out, text[from:sp.start]...), quote...)
		body := len(out) + len(placeholderPrefix)
		out = append(append(append(out, placeholderPrefix...), sp.kind...), ':')
		out = hex.AppendEncode(out, mac.Sum(digest)[:digestLen/2])
		sum := checksum(out[body:])
		out = append(append(append(out, sum[:]...), ']'), quote...)
		from = sp.end
	}
	return append(out, text[from:]...)
}

func checksum(body []byte) (sum [checksumLen]byte) {
	crc := crc32.ChecksumIEEE(body)
	hex.Encode(sum[:], []byte{byte(crc >> 8), byte(crc)}) //nolint:gosec // the low bytes are wanted
	return sum
}

// placeholderEnd returns the end of the placeholder whose kind starts at i, or 0.
// Only real kinds count, or a forged one could shield a secret.
func placeholderEnd(text []byte, i int, kinds map[string]bool) int {
	colon := (lower | digit | dash).end(text[:min(len(text), i+maxKindLen)], i)
	end := colon + 1 + digestLen + checksumLen
	if !hasAt(text, colon, ":") || !hasAt(text, end, "]") || !kinds[string(text[i:colon])] {
		return 0
	}
	if sum := checksum(text[i : end-checksumLen]); !bytes.Equal(sum[:], text[end-checksumLen:end]) {
		return 0
	}
	return end + 1
}

// identity returns what a pattern's placeholder is derived from: the matched
// text, less the escapes and line breaks that vary with where it stands.
func identity(matched []byte) string {
	var out strings.Builder
	out.Grow(len(matched))
	for i := 0; i < len(matched); {
		c, next := char(matched, i)
		switch {
		case c >= utf8.RuneSelf:
			out.Write(matched[i:next])
		case !space.has(c):
			out.WriteByte(c)
		}
		i = next
	}
	return out.String()
}
