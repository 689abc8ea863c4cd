// Package schema checks a tool's arguments against its JSON Schema, and words
// each fault so that a model can mend the call.
//
// Drafts 4 to 2020-12 are understood; 2020-12 is the default. Patterns are
// ECMAScript, known formats are asserted, numbers are exact, and nothing is
// ever loaded from a file or the network. A schema may come from a server that
// is not trusted, so the cost of compiling and applying one is bounded.
package schema

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/countersign-dev/countersign/internal/strictjson"
)

const (
	location    = "tool:///schema"
	maxDocument = 1 << 20
)

// Options adjust how a schema is enforced.
type Options struct {
	// Closed refuses unknown fields, at the top and in nested objects that list
	// their properties, except where the schema has its own additionalProperties.
	Closed bool
	// Declared holds more top-level names that the letter-case check protects.
	Declared []string
}

// A Schema is a compiled JSON Schema. It is safe for concurrent use.
type Schema struct {
	root     *node
	nodes    map[*jsonschema.Schema]*node
	declared names
	document []byte
	defaults strictjson.Members
}

// Compile compiles a JSON Schema. An empty document stands for any object.
func Compile(doc []byte, opts Options) (_ *Schema, err error) {
	defer recoverAs(&err)
	if len(doc) > maxDocument {
		return nil, fmt.Errorf("the schema has %d bytes, over the limit of %d", len(doc), maxDocument)
	}
	if len(bytes.TrimSpace(doc)) == 0 {
		doc = []byte(`{"type":"object"}`)
	}
	value, err := strictjson.Object(doc)
	if err != nil {
		return nil, fmt.Errorf("reading the schema: %w", err)
	}
	doc = bytes.Clone(strictjson.Compact(doc))
	if opts.Closed {
		dialect, _ := value["$schema"].(string)
		return Compile(closed(doc, true, strings.Contains(dialect, "draft-0")), Options{Declared: opts.Declared})
	}
	s := &Schema{document: doc, defaults: defaults(doc)}
	for _, name := range opts.Declared {
		s.declared.add(name)
	}
	if s.root, s.nodes, err = compileGraph(value); err != nil {
		return nil, err
	}
	return s, nil
}

// refuseLoad keeps a $ref or $schema from reading a file or the network.
type refuseLoad struct{}

func (refuseLoad) Load(string) (any, error) {
	return nil, errors.New("a schema may refer only to itself and to the standard drafts")
}

// Validate checks arguments that [strictjson.Object] decoded. Its error lists
// the faults for the model, and never repeats a long value.
//
// Many decoders match keys without regard to case, so a key that differs from a
// declared one only by case could carry an unchecked value to the tool. Such
// keys are refused at any depth, as are top-level keys that differ only by case
// from each other, unless both are declared.
func (s *Schema) Validate(args map[string]any) (err error) {
	defer recoverAs(&err)
	w := walker{schema: s, args: args, limit: baseSteps}
	if err := w.walk(args, s.root.applied); err != nil {
		return err
	}
	if err := s.root.Validate(args); err != nil {
		fault, ok := errors.AsType[*jsonschema.ValidationError](err)
		if !ok {
			return fmt.Errorf("checking the arguments: %w", err)
		}
		s.describe(&w.faults, fault)
	}
	return w.faults.err()
}

// Defaults returns the top-level properties that have a default, with its
// value. The caller must not change them.
func (s *Schema) Defaults() strictjson.Members { return s.defaults }

// Declares reports whether name is one of the schema's top-level properties.
func (s *Schema) Declares(name string) bool {
	return slices.ContainsFunc(s.root.applied, func(n *node) bool { return n.Properties[name] != nil })
}

// Document returns the schema as it is enforced, which is what a model should
// be shown. The caller must not change it.
func (s *Schema) Document() []byte { return s.document }

// recoverAs turns a panic into an error: a pattern that ran out of time, or the
// validator meeting a schema that it cannot cope with.
func recoverAs(err *error) {
	switch cause := recover().(type) {
	case nil:
	case slowPatternError:
		*err = cause
	default:
		*err = fmt.Errorf("the schema could not be applied: %.200v", cause)
	}
}
