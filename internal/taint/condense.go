package taint

import (
	"bytes"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign/internal/strictjson"
)

const (
	maxWhole = 8 << 10 // a result up to this size is kept as it is
	maxToken = 2 << 10 // the longest value that is traced

	// The shares of a condensed result.
	headBytes    = 6 << 10
	addressBytes = 3 << 10
	linkBytes    = 5 << 10
	ibanBytes    = 1 << 10
	fieldBytes   = 4 << 10

	maxCandidates = 2000 // looked at for each share, however few are new
)

// Condense returns what is kept of a result as evidence. Up to 8 KiB that is the
// result itself. Of a larger one it is a result of about 16 KiB at most, with
// the opening text and then the first mail addresses, links and IBANs. No value
// is cut in such a way that a part of it could be vouched for.
//
// The values at the trusted paths in fields are kept as well, up to 4 KiB more,
// at the cost of decoding the result.
func Condense(result []byte, fields ...string) []byte {
	if len(result) <= maxWhole {
		return result
	}
	// The text opens with a gap so that it is never taken for JSON with fields.
	c := condenser{result: result, seen: map[string]bool{}}
	c.out = append(make([]byte, 0, maxWhole), `{"content":[{"type":"text","text":"`+gap+`\n`...)
	c.head()
	c.tokens("@", addressBytes)
	c.tokens("www.", linkBytes-c.tokens("://", linkBytes*4/5))
	c.ibans()
	c.out = append(c.out, `"}]`...)
	if len(fields) > 0 {
		c.fields(fields)
	}
	return append(c.out, '}')
}

// A condenser copies pieces of raw JSON strings without decoding them.
type condenser struct {
	result, out []byte
	seen        map[string]bool
}

func (c *condenser) head() {
	room := headBytes
	var key []byte
	scalars(c.result, func(token []byte, isKey bool) bool {
		if isKey {
			key = token
			return true
		}
		if token[0] == '"' {
			token = token[1:max(1, len(token)-1)]
		}
		switch k := string(key); {
		case k == `"type"` || k == `"mimeType"` || len(token) > room && (k == `"data"` || k == `"blob"`):
			return true
		case len(token) > room:
			for room > 0 && breakAt(token, room) == 0 {
				room--
			}
			c.out = append(append(c.out, bytes.TrimRight(token[:room], `\`)...), " "+gap+`\n`...)
			return false
		}
		c.out = append(append(c.out, token...), `\n`...)
		room -= len(token) + len(`\n`)
		return room > 0
	})
}

// breakAt returns the length of the white space or quote at raw[i], if any.
func breakAt(raw []byte, i int) int {
	switch {
	case raw[i] == ' ' || raw[i] == '"':
		return 1
	case raw[i] == '\\' && i+1 < len(raw) && isSpaceEscape(raw[i+1]):
		return 2
	}
	return 0
}

// tokens keeps the unbroken runs of text that contain sign, and returns how much
// of room they took.
func (c *condenser) tokens(sign string, room int) (used int) {
	raw, from := c.result, 0
	for range maxCandidates {
		i := bytes.Index(raw[from:], []byte(sign))
		if i < 0 || room-used < 32 {
			break
		}
		start, end := from+i, from+i
		for start > 0 && from+i-start <= maxToken && breakAt(raw, start) == 0 {
			start--
		}
		for end < len(raw) && end-start <= maxToken && breakAt(raw, end) == 0 {
			end++
		}
		if from = max(end, from+i+len(sign)); end-start <= maxToken {
			token := bytes.TrimRight(raw[start+breakAt(raw, start):end], `\`)
			used += c.keep(gap+" ", token, " "+gap, room-used)
		}
	}
	return used
}

func (c *condenser) keep(before string, token []byte, after string, room int) int {
	size := len(before) + len(token) + len(after) + len(`\n`)
	if size > room || c.seen[string(token)] {
		return 0
	}
	c.seen[string(token)] = true
	c.out = append(append(append(append(c.out, before...), token...), after...), `\n`...)
	return size
}

// ibans keeps what has the form of an IBAN and stands clear of other text. It
// looks at every second byte, which meets one of the two check digits.
func (c *condenser) ibans() {
	raw, room, candidates := c.result, ibanBytes, 0
	for i := 4; i < len(raw)-16; i += 2 {
		if raw[i]-'0' > 9 {
			continue
		}
		start := i - 2
		if raw[i-1]-'0' <= 9 {
			start--
		}
		if raw[start]-'A' > 25 || raw[start+1]-'A' > 25 || raw[start+3]-'0' > 9 {
			continue
		}
		if strings.IndexByte(` "':(>`, raw[start-1]) < 0 && (start < 2 || breakAt(raw, start-2) != 2) {
			continue
		}
		end := start
		for end < len(raw) && end-start < 40 && isAlnum(rune(raw[end])) {
			end++
		}
		for group := end - start + 1; group == 5 && end-start < 50; end += group {
			group = ibanGroup(raw[end:min(end+6, len(raw))])
		}
		around := text{raw: string(raw[start:min(end+8, len(raw))])}
		if isIBAN(strings.ReplaceAll(around.raw[:end-start], " ", "")) && around.closes(end-start, ".-/@") {
			room -= c.keep("", raw[start:end], "", room)
		}
		if candidates++; candidates == maxCandidates || room < 32 {
			return
		}
	}
}

// fields keeps the values at each path, as one object for each.
func (c *condenser) fields(paths []string) {
	var objects [][]byte
	for i, values := range fieldValues(c.result, paths) {
		var kept [][]byte
		room, seen := fieldBytes/len(paths), map[string]bool{}
		for _, v := range values {
			if len(v) < room && !seen[v] {
				seen[v] = true
				kept = append(kept, strictjson.Quote(nil, v))
				room -= len(kept[len(kept)-1]) + len(",")
			}
		}
		object := strictjson.Array(nil, kept)
		for _, step := range slices.Backward(strings.Split(paths[i], ".")) {
			object = strictjson.Members{{Name: step, Value: object}}.Append(nil)
		}
		objects = append(objects, object)
	}
	c.out = strictjson.Array(append(c.out, `,"structuredContent":`...), objects)
}
