package scrub

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"
	"sync"
	"unicode/utf16"
	"unicode/utf8"
)

// Matchers read text as it stands, and cope with the escapes that every encoder
// writes, such as \n and \". Only an escape that can stand inside a secret, such
// as \u0041 or \/, makes the stretch around it worth decoding.

// maxDepth is how many levels of JSON inside JSON strings are decoded.
const maxDepth = 4

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// escape decodes the JSON escape whose backslash is at i, and returns its length.
// A backslash that starts none stands for itself.
func escape(text []byte, i int) (r rune, n int) {
	if i+1 == len(text) {
		return '\\', 1
	}
	switch c := text[i+1]; c {
	case '"', '\\', '/':
		return rune(c), 2
	case 'n':
		return '\n', 2
	case 't':
		return '\t', 2
	case 'r':
		return '\r', 2
	case 'b':
		return '\b', 2
	case 'f':
		return '\f', 2
	}
	if r = codeUnit(text, i); r < 0 {
		return '\\', 1
	}
	if !utf16.IsSurrogate(r) {
		return r, 6
	}
	if r = utf16.DecodeRune(r, codeUnit(text, i+6)); r != utf8.RuneError {
		return r, 12
	}
	return r, 6
}

// codeUnit returns the value of the \uXXXX at i, or -1.
func codeUnit(text []byte, i int) (r rune) {
	if i+6 > len(text) || text[i] != '\\' || text[i+1] != 'u' {
		return -1
	}
	for _, c := range text[i+2 : i+6] {
		if !hexDigit.has(c) {
			return -1
		}
		r = r<<4 | rune(c&15+c>>6*9)
	}
	return r
}

// char returns the character at i, read through any depth of escaping, and the
// position after it. It is 0 at the end of text, and 0x80 or more beyond ASCII.
func char(text []byte, i int) (c byte, next int) {
	if i >= len(text) {
		return 0, i
	}
	if text[i] != '\\' {
		return text[i], i + 1
	}
	for last := i + 1<<maxDepth; i < last && hasAt(text, i+1, `\`); {
		i++
	}
	r, n := escape(text, i)
	return byte(min(r, utf8.RuneSelf)), i + n //nolint:gosec // bounded by min
}

// unescape appends text to out with one level of escapes decoded.
func unescape(out, text []byte) []byte {
	out = slices.Grow(out, len(text))
	for i := 0; i < len(text); {
		if text[i] == '\\' {
			r, n := escape(text, i)
			out, i = utf8.AppendRune(out, r), i+n
			continue
		}
		n := bytes.IndexByte(text[i:], '\\')
		if n < 0 {
			n = len(text) - i
		}
		out, i = append(out, text[i:i+n]...), i+n
	}
	return out
}

// relocate turns spans in the unescaped form of text into spans in text, plus base.
func relocate(spans []span, text []byte, base int) {
	if len(spans) == 0 {
		return
	}
	edges := make([]*int, 0, 2*len(spans))
	for i := range spans {
		edges = append(edges, &spans[i].start, &spans[i].end)
	}
	slices.SortFunc(edges, func(a, b *int) int { return cmp.Compare(*a, *b) })
	i, decoded := 0, 0
	for _, edge := range edges {
		for decoded < *edge {
			if text[i] != '\\' {
				i, decoded = i+1, decoded+1
				continue
			}
			r, n := escape(text, i)
			i, decoded = i+n, decoded+utf8.RuneLen(r)
		}
		*edge = base + i
	}
}

// obscured returns the first stretch of text after from in which escapes could
// hide a secret, or an empty one. It is cut at spaces, which split no escape.
func (k *knownSet) obscured(text []byte, from int) (start, end int) {
	at := k.nextHiding(text, from)
	if at < 0 {
		return 0, 0
	}
	start = from + max(bytes.LastIndexByte(text[from:max(from, at-k.margin)], ' '), 0)
	for end = at; ; {
		// Looking a margin ahead keeps the next stretch's own margin clear of this one.
		next := min(end+k.margin, len(text))
		gap := bytes.IndexByte(text[next:], ' ')
		if gap < 0 {
			return start, len(text)
		}
		next += gap
		if k.nextHiding(text[:min(next+k.margin, len(text))], end+1) < 0 {
			return start, next
		}
		end = next
	}
}

// nextHiding returns the position of the first escape from i on that could be
// part of a secret, or -1. It does not ask at which depth the backslash counts.
func (k *knownSet) nextHiding(text []byte, i int) int {
	first := bytes.IndexByte(text[i:], '\\')
	if first < 0 {
		return -1
	}
	for i += first; ; i++ {
		if i = skipCommonEscapes(text, i); i+1 >= len(text) {
			return -1
		}
		if text[i] != '\\' || text[i+1] != '/' && text[i+1] != 'u' {
			continue
		}
		if len(k.wide) == 0 && text[i+1] == 'u' && !hasAt(text, i+2, "00") {
			// Some encoders escape every character of other scripts.
			for i+10 <= len(text) && string(text[i+6:i+8]) == `\u` && string(text[i+8:i+10]) != "00" && text[i+2] != '\\' {
				i += 6
			}
			continue
		}
		if r, n := escape(text, i); n > 1 && k.hides(r) {
			return i
		}
	}
}

// skipCommonEscapes advances i while it meets no backslash before an odd byte.
// Of the characters that JSON has after a backslash, only u and / are odd.
func skipCommonEscapes(text []byte, i int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; i+33 <= len(text); i += 32 {
		block := (*[33]byte)(text[i : i+33])
		// The lowest byte with its high bit set marks the first pair among the eight from n.
		pairs := func(n int) uint64 {
			x := (binary.LittleEndian.Uint64(block[n:]) ^ ones*'\\') | ones&^binary.LittleEndian.Uint64(block[n+1:])
			return (x - ones) &^ x
		}
		if (pairs(0)|pairs(8)|pairs(16)|pairs(24))&highs == 0 {
			continue
		}
		for n := 0; ; n += 8 {
			if found := pairs(n) & highs; found != 0 {
				return i + n + bits.TrailingZeros64(found)/8
			}
		}
	}
	return i
}
