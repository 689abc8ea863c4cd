package strictjson

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// A fault is something wrong in JSON that is well-formed.
type fault struct {
	what, remedy string
	where        jsontext.Pointer
}

func (f *fault) Error() string { return f.what + at(f.where) + "; " + f.remedy }

// within puts one more step at the front of the place of a fault, if there is one.
func (f *fault) within(step string) {
	if f != nil {
		f.where = jsontext.Pointer("").AppendToken(fmt.Sprintf("%.120s", step)) + f.where
	}
}

func duplicate(name string) *fault {
	return &fault{what: fmt.Sprintf("duplicate key %.64q", name), remedy: "give each key once"}
}

func at(p jsontext.Pointer) string {
	if p == "" {
		return ""
	}
	return fmt.Sprintf(" at %.120q", string(p))
}

// refusal says what is wrong with the syntax of data or, if nothing is, what
// was wanted in its place.
func refusal(data []byte, lenient bool, wanted string) error {
	d := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(lenient))
	_, err := d.ReadValue()
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the JSON is empty or cut short; send one complete value")
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("invalid JSON%s (byte %d): %w; send well-formed JSON in UTF-8", at(syntax.JSONPointer), syntax.ByteOffset, syntax.Err)
	}
	if len(bytes.TrimLeft(d.UnreadBuffer(), space)) > 0 {
		return fmt.Errorf("unexpected text after the JSON value, at byte %d; send exactly one value", d.InputOffset())
	}
	return errors.New(wanted)
}
