// Package strictjson reads JSON so that every reader of the same bytes sees the
// same value, and edits raw JSON without disturbing what it does not touch.
//
// [Object] and [Value] decode what a model wrote and refuse anything that two
// parsers could read differently. [Split] and [Elements] open one level of a
// message that is only passing through.
package strictjson

import (
	"encoding/json"
	"fmt"
	"strconv"
	"unicode/utf8"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// MaxDepth is how deeply [Object] and [Value] let arrays and objects nest.
	MaxDepth = 64
	// MaxValues is how many values they decode. Each costs far more memory than
	// the two bytes that it takes to write.
	MaxValues = 1_000_000
	// MaxEntries is how many members or elements one opened level may have.
	MaxEntries = 250_000

	// Exact arithmetic costs memory in proportion to these. Every float64 fits.
	maxNumberLength = 400
	maxExponent     = 400
)

// Object decodes a JSON object as [Value] does, and refuses any other value.
func Object(data []byte) (map[string]any, error) {
	v, err := Value(data)
	if err != nil {
		return nil, err
	}
	object, ok := v.(map[string]any)
	if !ok {
		return nil, fmt.Errorf(`got %s, want a JSON object such as {"name": "value"}`, TypeOf(v))
	}
	return object, nil
}

// Value decodes one JSON value into map[string]any, []any, string, bool, nil
// and [json.Number]. It refuses duplicate keys, invalid UTF-8, lone surrogates,
// trailing data, nesting beyond [MaxDepth], more than [MaxValues] and numbers too
// large for exact arithmetic.
//
// Its errors say where the fault is and how to mend it. The result
// shares no memory with data.
func Value(data []byte) (any, error) {
	d := decoder{data: data}
	v, end := d.value(skipSpace(data, 0), 0)
	switch {
	case d.fault != nil:
		return nil, d.fault
	case end == bad || skipSpace(data, end) < len(data):
		return nil, refusal(data, false, "invalid JSON")
	}
	return v, nil
}

// TypeOf names the JSON type of a decoded value.
func TypeOf(v any) string {
	switch v.(type) {
	case map[string]any:
		return "object"
	case []any:
		return "array"
	case string:
		return "string"
	case bool:
		return "boolean"
	case nil:
		return "null"
	}
	return "number"
}

// A decoder's methods take the index at which a value starts, and return the
// index after it, or bad. Then fault is set, unless the syntax is at fault.
type decoder struct {
	data   []byte
	values int
	fault  *fault
}

func (d *decoder) refuse(what, remedy string) (any, int) {
	d.fault = &fault{what: what, remedy: remedy}
	return nil, bad
}

func (d *decoder) value(i, depth int) (any, int) {
	if i == len(d.data) {
		return nil, bad
	}
	c := d.data[i]
	switch d.values++; {
	case d.values > MaxValues:
		return d.refuse(fmt.Sprintf("JSON has more than %d values", MaxValues), "send less at a time")
	case c == '"':
		return d.text(i)
	case (c == '{' || c == '[') && depth == MaxDepth:
		return d.refuse(fmt.Sprintf("JSON is nested more than %d levels deep", MaxDepth), "flatten it")
	case c == '{':
		return d.object(i, depth+1)
	case c == '[':
		return d.array(i, depth+1)
	}
	end := skipValue(d.data, i, depth)
	switch {
	case end == bad || c == 'n':
		return nil, end
	case c == 't' || c == 'f':
		return c == 't', end
	case !modest(d.data[i:end]):
		return d.refuse("number out of range", fmt.Sprintf("use at most %d digits and an exponent within ±%d, or a string", maxNumberLength, maxExponent))
	}
	return json.Number(d.data[i:end]), end
}

func (d *decoder) text(i int) (string, int) {
	if i == len(d.data) || d.data[i] != '"' {
		return "", bad
	}
	if end := skipPlain(d.data, i+1); end < len(d.data) && d.data[end] == '"' && utf8.Valid(d.data[i+1:end]) {
		return string(d.data[i+1 : end]), end + 1
	}
	end := StringEnd(d.data, i)
	s, err := unescape(d.data[i:end])
	if err != nil {
		return "", bad
	}
	return s, end
}

// unescape decodes a JSON string. With an error, it has put U+FFFD in the place
// of invalid UTF-8 and lone surrogates, or stopped at bad syntax.
func unescape(raw []byte) (string, error) {
	b, err := jsontext.AppendUnquote(make([]byte, 0, len(raw)), raw)
	return unsafe.String(unsafe.SliceData(b), len(b)), err // Nothing else refers to b.
}

func (d *decoder) object(i, depth int) (any, int) {
	object := map[string]any{}
	i, more := firstEntry(d.data, i)
	for more {
		name, end := d.text(i)
		if i = skipColon(d.data, end); i == bad {
			return nil, bad
		}
		before := len(object)
		if object[name], end = d.value(i, depth); end == bad {
			d.fault.within(name)
			return nil, bad
		}
		if len(object) == before {
			d.fault = duplicate(name)
			return nil, bad
		}
		i, more = nextEntry(d.data, end, '}')
	}
	return object, i
}

func (d *decoder) array(i, depth int) (any, int) {
	array := []any{}
	i, more := firstEntry(d.data, i)
	for more {
		v, end := d.value(i, depth)
		if end == bad {
			d.fault.within(strconv.Itoa(len(array)))
			return nil, bad
		}
		array = append(array, v)
		i, more = nextEntry(d.data, end, ']')
	}
	return array, i
}

func modest(number []byte) bool {
	if len(number) > maxNumberLength {
		return false
	}
	for i, c := range number {
		if c == 'e' || c == 'E' {
			exponent, err := strconv.Atoi(string(number[i+1:]))
			return err == nil && -maxExponent <= exponent && exponent <= maxExponent
		}
	}
	return true
}
