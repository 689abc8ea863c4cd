package strictjson

import (
	"encoding/binary"
	"math/bits"
)

// A relayed message is opened one level at a time, so its long strings are
// passed over several times. The functions here check syntax eight bytes at a
// time, and leave the wording of errors to jsontext. Each takes the index at
// which something starts and returns the index after it, or bad.
const bad = -1

const maxRelayedDepth = 10_000

// level calls yield with the raw name (nil in an array) and value of each entry
// of data, and reports whether data is one valid object or array. It gives up
// if yield returns false.
func level(data []byte, opening byte, yield func(name, value []byte) bool) bool {
	i := skipSpace(data, 0)
	if i == len(data) || data[i] != opening {
		return false
	}
	i = skipEntries(data, i, 1, yield)
	return i != bad && skipSpace(data, i) == len(data)
}

func skipEntries(data []byte, i, depth int, yield func(name, value []byte) bool) int {
	if depth > maxRelayedDepth {
		return bad
	}
	closing := closer(data[i])
	i, more := firstEntry(data, i)
	for more {
		var name []byte
		if closing == '}' {
			start, end := i, skipString(data, i)
			if i = skipColon(data, end); i == bad {
				return bad
			}
			name = data[start:end]
		}
		end := skipValue(data, i, depth)
		if end == bad || yield != nil && !yield(name, data[i:end:end]) {
			return bad
		}
		i, more = nextEntry(data, end, closing)
	}
	return i
}

// closer returns '}' for '{', and ']' for '['.
func closer(opening byte) byte { return opening + 2 }

// firstEntry goes from an opening bracket to the first entry, or else past the
// closing one.
func firstEntry(data []byte, opening int) (i int, more bool) {
	if i = skipSpace(data, opening+1); i < len(data) && data[i] == closer(data[opening]) {
		return i + 1, false
	}
	return i, true
}

// nextEntry does the same from the end of an entry.
func nextEntry(data []byte, i int, closing byte) (_ int, more bool) {
	switch i = skipSpace(data, i); {
	case i < len(data) && data[i] == ',':
		return skipSpace(data, i+1), true
	case i < len(data) && data[i] == closing:
		return i + 1, false
	}
	return bad, false
}

// skipColon goes from the end of a name, which may be bad, to its value.
func skipColon(data []byte, i int) int {
	if i == bad {
		return bad
	}
	if i = skipSpace(data, i); i == len(data) || data[i] != ':' {
		return bad
	}
	return skipSpace(data, i+1)
}

func skipValue(data []byte, i, depth int) int {
	if i == len(data) {
		return bad
	}
	var literal string
	switch data[i] {
	case '"':
		return skipString(data, i)
	case '{', '[':
		return skipEntries(data, i, depth+1, nil)
	case 't':
		literal = "true"
	case 'f':
		literal = "false"
	case 'n':
		literal = "null"
	default:
		return skipNumber(data, i)
	}
	if end := i + len(literal); end <= len(data) && string(data[i:end]) == literal {
		return end
	}
	return bad
}

func skipSpace(data []byte, i int) int {
	for i < len(data) && data[i] <= ' ' && (data[i] == ' ' || data[i] == '\n' || data[i] == '\t' || data[i] == '\r') {
		i++
	}
	return i
}

func skipNumber(data []byte, i int) int {
	if data[i] == '-' {
		i++
	}
	if i < len(data) && data[i] == '0' {
		i++
	} else if i = skipDigits(data, i); i == bad {
		return bad
	}
	if i < len(data) && data[i] == '.' {
		if i = skipDigits(data, i+1); i == bad {
			return bad
		}
	}
	if i < len(data) && data[i]|0x20 == 'e' {
		if i++; i < len(data) && (data[i] == '+' || data[i] == '-') {
			i++
		}
		return skipDigits(data, i)
	}
	return i
}

func skipDigits(data []byte, start int) int {
	i := start
	for i < len(data) && data[i]-'0' <= 9 {
		i++
	}
	if i == start {
		return bad
	}
	return i
}

func skipString(data []byte, i int) int {
	if i == len(data) || data[i] != '"' {
		return bad
	}
	for i++; ; i += 2 {
		if i = skipPlain(data, i); i < len(data) && data[i] == '"' {
			return i + 1
		}
		if i+1 >= len(data) || data[i] != '\\' {
			return bad
		}
		switch data[i+1] {
		case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		case 'u':
			if i+6 > len(data) || !isHex(data[i+2]) || !isHex(data[i+3]) || !isHex(data[i+4]) || !isHex(data[i+5]) {
				return bad
			}
			i += 4
		default:
			return bad
		}
	}
}

func isHex(c byte) bool { return c-'0' <= 9 || (c|0x20)-'a' <= 5 }

// skipPlain returns the index of the next quote, backslash or control
// character, or len(data).
func skipPlain(data []byte, i int) int {
	for ; i+16 <= len(data); i += 16 {
		block := data[i : i+16 : i+16]
		if found := special(binary.LittleEndian.Uint64(block)); found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
		if found := special(binary.LittleEndian.Uint64(block[8:])); found != 0 {
			return i + 8 + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(data) && data[i] >= ' ' && data[i] != '"' && data[i] != '\\' {
		i++
	}
	return i
}

// special sets the high bit of the first such byte in word, and of none before
// it. Flipping bit 1 moves the quote next to the control characters.
func special(word uint64) uint64 {
	const each = 0x0101010101010101
	return (((word ^ 0x02*each) - 0x21*each) | ((word ^ '\\'*each) - each)) &^ word & (0x80 * each)
}
