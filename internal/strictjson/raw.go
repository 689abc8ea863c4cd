package strictjson

import (
	"bytes"
	"fmt"
	"slices"
	"unicode/utf8"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
)

const space = " \t\r\n"

// A Member is one name and raw value of a JSON object.
type Member struct {
	Name  string
	Value []byte
}

// Members is a JSON object opened one level deep, in order. No method changes
// its receiver.
type Members []Member

// Split opens one level of a JSON object. The values are subslices of object.
// It checks the syntax of the whole and refuses duplicate names at this level,
// but tolerates invalid UTF-8 and lone surrogates, which real results contain.
func Split(object []byte) (Members, error) {
	members := make(Members, 0, 4)
	valid := level(object, '{', func(name, value []byte) bool {
		members = append(members, Member{validText(name), value})
		return len(members) <= MaxEntries
	})
	if len(members) > MaxEntries {
		return nil, crowded()
	}
	if !valid {
		return nil, refusal(object, true, "want a JSON object")
	}
	if name, ok := members.repeated(); ok {
		return nil, duplicate(name)
	}
	return members, nil
}

// Elements opens one level of a JSON array, as [Split] does an object.
func Elements(array []byte) ([][]byte, error) {
	var elements [][]byte
	valid := level(array, '[', func(_, value []byte) bool {
		elements = append(elements, value)
		return len(elements) <= MaxEntries
	})
	if len(elements) > MaxEntries {
		return nil, crowded()
	}
	if !valid {
		return nil, refusal(array, true, "want a JSON array")
	}
	return elements, nil
}

func crowded() error {
	return fmt.Errorf("a JSON object or array has more than %d entries; send less at a time", MaxEntries)
}

func (m Members) repeated() (string, bool) {
	if len(m) <= 16 {
		for i := range m {
			if m[:i].index(m[i].Name) >= 0 {
				return m[i].Name, true
			}
		}
		return "", false
	}
	seen := make(map[string]bool, len(m))
	for _, member := range m {
		if seen[member.Name] {
			return member.Name, true
		}
		seen[member.Name] = true
	}
	return "", false
}

func (m Members) index(name string) int {
	for i := range m {
		if m[i].Name == name {
			return i
		}
	}
	return -1
}

// Get returns the raw value of the member with exactly this name, or nil.
func (m Members) Get(name string) []byte {
	if i := m.index(name); i >= 0 {
		return m[i].Value
	}
	return nil
}

// Text returns the named member's string, or "" if it is absent or no string.
func (m Members) Text(name string) string {
	s, _ := Unquote(m.Get(name))
	return s
}

// Set returns the members with name set to the raw JSON value: in its old place
// if it had one, or else last.
func (m Members) Set(name string, value []byte) Members {
	out := append(make(Members, 0, len(m)+1), m...)
	if i := m.index(name); i >= 0 {
		out[i].Value = value
		return out
	}
	return append(out, Member{name, value})
}

// Delete returns the members without name.
func (m Members) Delete(name string) Members {
	if i := m.index(name); i >= 0 {
		return slices.Concat(m[:i], m[i+1:])
	}
	return m
}

// Append appends the members to dst as a JSON object. An empty value is
// written as null.
func (m Members) Append(dst []byte) []byte {
	size := len("{}")
	for _, member := range m {
		size += len(member.Name) + len(member.Value) + len(`"":,`)
	}
	dst = append(slices.Grow(dst, size), '{')
	for i, member := range m {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(Quote(dst, member.Name), ':')
		if len(member.Value) == 0 {
			dst = append(dst, "null"...)
		}
		dst = append(dst, member.Value...)
	}
	return append(dst, '}')
}

// Array appends the raw elements to dst as a JSON array.
func Array(dst []byte, elements [][]byte) []byte {
	size := len("[]")
	for _, element := range elements {
		size += len(element) + len(",")
	}
	dst = append(slices.Grow(dst, size), '[')
	for i, element := range elements {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(dst, element...)
	}
	return append(dst, ']')
}

// Quote appends s to dst as a JSON string. Invalid UTF-8 becomes U+FFFD.
func Quote(dst []byte, s string) []byte {
	dst, _ = jsontext.AppendQuote(dst, s) // The error only reports that replacement.
	return dst
}

// Unquote decodes a JSON string, and reports whether raw was one. Invalid UTF-8
// and lone surrogates become U+FFFD.
func Unquote(raw []byte) (string, bool) {
	if skipString(raw, 0) != len(raw) {
		return "", false
	}
	return validText(raw), true
}

// validText decodes a string whose syntax has been checked.
func validText(raw []byte) string {
	if bytes.IndexByte(raw, '\\') < 0 && utf8.Valid(raw) {
		return string(raw[1 : len(raw)-1])
	}
	s, _ := unescape(raw) // The error only reports U+FFFD.
	return s
}

// Compact drops the white space between the tokens of valid JSON and changes
// nothing else. It returns data itself when there is none.
func Compact(data []byte) []byte {
	var out []byte
	kept := 0
	for i := 0; i < len(data); {
		switch data[i] {
		case '"':
			i = StringEnd(data, i)
		case ' ', '\t', '\r', '\n':
			if out == nil {
				out = make([]byte, 0, len(data))
			}
			out = append(out, data[kept:i]...)
			i++
			kept = i
		default:
			i++
		}
	}
	if out == nil {
		return data
	}
	return append(out, data[kept:]...)
}

// StringEnd returns the index just past the JSON string that opens at
// data[start], or len(data) if it never closes. It does not check the string.
func StringEnd(data []byte, start int) int {
	for i := start + 1; ; i++ {
		n := bytes.IndexByte(data[i:], '"')
		if n < 0 {
			return len(data)
		}
		i += n
		escapes := 0
		for data[i-1-escapes] == '\\' {
			escapes++
		}
		if escapes%2 == 0 {
			return i + 1
		}
	}
}

// Offset returns where part begins in whole. It must be a non-empty subslice of
// whole, as the values from [Split] and [Elements] are.
func Offset(whole, part []byte) int {
	return int(uintptr(unsafe.Pointer(&part[0])) - uintptr(unsafe.Pointer(&whole[0]))) // Only the distance is used.
}
