// Package strictjson reads JSON so that every reader of the same bytes sees the
// same value, and edits raw JSON without disturbing what it does not touch.
//
// [Object] and [Value] decode what a model wrote and refuse anything that two
// parsers could read differently. [Split] and [Elements] open one level of a
// message that is only passing through.
package strictjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// MaxDepth is how deeply [Object] and [Value] let arrays and objects nest.
	MaxDepth = 64

	// Exact arithmetic costs memory in proportion to these. Every float64 fits.
	maxNumberLength = 400
	maxExponent     = 400
)

// A reader is a decoder that parses straight from the caller's bytes.
type reader struct {
	jsontext.Decoder
	input bytes.Buffer
}

var readers = sync.Pool{New: func() any { return new(reader) }}

// open leaves duplicate names to its callers, which have the names at hand.
func open(data []byte, lenient bool) *reader {
	r, _ := readers.Get().(*reader)
	r.input = *bytes.NewBuffer(data)
	r.Reset(&r.input, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(lenient))
	return r
}

func (r *reader) close() {
	r.input = bytes.Buffer{}
	r.Reset(&r.input)
	readers.Put(r)
}

// end refuses anything but white space after the value just read.
func (r *reader) end() error {
	if len(bytes.TrimLeft(r.UnreadBuffer(), space)) > 0 {
		return fmt.Errorf("unexpected text after the JSON value, at byte %d; send exactly one value", r.InputOffset())
	}
	return nil
}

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
// trailing data, nesting beyond [MaxDepth] and numbers too large for exact
// arithmetic. Its errors say where the fault is and how to mend it. The result
// shares no memory with data.
func Value(data []byte) (any, error) {
	r := open(data, false)
	defer r.close()
	v, err := r.value()
	if err == nil {
		err = r.end()
	}
	if err != nil {
		return nil, explain(err)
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

func (r *reader) value() (any, error) {
	kind := r.PeekKind()
	if kind == '{' || kind == '[' {
		if r.StackDepth() >= MaxDepth {
			return nil, fmt.Errorf("JSON is nested more than %d levels deep%s; flatten it", MaxDepth, at(r.StackPointer()))
		}
		if _, err := r.ReadToken(); err != nil {
			return nil, err
		}
		if kind == '{' {
			return r.object()
		}
		return r.array()
	}
	raw, err := r.ReadValue()
	if err != nil {
		return nil, err
	}
	switch kind {
	case '"':
		return text(raw), nil
	case '0':
		if !modest(raw) {
			return nil, fmt.Errorf("number out of range%s; use at most %d digits and an exponent within ±%d, or a string",
				at(r.StackPointer()), maxNumberLength, maxExponent)
		}
		return json.Number(raw), nil
	case 't', 'f':
		return kind == 't', nil
	}
	return nil, nil
}

func (r *reader) object() (any, error) {
	object := map[string]any{}
	for r.PeekKind() != '}' {
		raw, err := r.ReadValue()
		if err != nil {
			return nil, err
		}
		name, before := text(raw), len(object)
		if object[name], err = r.value(); err != nil {
			return nil, err
		}
		if len(object) == before {
			return nil, duplicate(name, r.StackPointer().Parent())
		}
	}
	_, err := r.ReadToken()
	return object, err
}

func (r *reader) array() (any, error) {
	array := []any{}
	for r.PeekKind() != ']' {
		v, err := r.value()
		if err != nil {
			return nil, err
		}
		array = append(array, v)
	}
	_, err := r.ReadToken()
	return array, err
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

func duplicate(name string, parent jsontext.Pointer) error {
	return fmt.Errorf("duplicate key %.64q%s; give each key once", name, at(parent))
}

func at(p jsontext.Pointer) string {
	if p == "" {
		return ""
	}
	return fmt.Sprintf(" at %.120q", string(p))
}

// explain rewords the decoder's errors for whoever wrote the JSON.
func explain(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the JSON is empty or cut short; send one complete value")
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("invalid JSON%s (byte %d): %w; send well-formed JSON in UTF-8",
			at(syntax.JSONPointer), syntax.ByteOffset, syntax.Err)
	}
	return err
}
