package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/countersign-dev/countersign/internal/strictjson"
)

const (
	maxFaults   = 20
	maxFault    = 1000 // bytes in one fault
	maxExpected = 400  // bytes quoted from the schema
	maxGot      = 48   // bytes quoted from the arguments
)

// faults collects what is wrong with a call, one line for each thing.
type faults struct {
	lines  []string
	more   int
	within int // steps of each path that an enclosing fault has already named
}

func (f *faults) full() bool { return len(f.lines) >= maxFaults }

func (f *faults) add(where []string, format string, args ...any) {
	if f.full() {
		f.more++
		return
	}
	line := fmt.Sprintf(format, args...)
	if len(where) > f.within {
		line = pathText(where[f.within:]) + ": " + line
	}
	if line = clip(line, maxFault); !slices.Contains(f.lines, line) {
		f.lines = append(f.lines, line)
	}
}

func (f *faults) join(separator string) string {
	slices.Sort(f.lines)
	text := strings.Join(f.lines, separator)
	if f.more > 0 {
		text += fmt.Sprintf("%sand %d more", separator, f.more)
	}
	return text
}

func (f *faults) err() error {
	if len(f.lines) == 0 {
		return nil
	}
	return errors.New(f.join("\n"))
}

func (s *Schema) describe(f *faults, e *jsonschema.ValidationError) {
	where := e.InstanceLocation
	switch k := e.ErrorKind.(type) {
	case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf:
		for _, cause := range e.Causes {
			s.describe(f, cause)
		}
	case *kind.AnyOf, *kind.OneOf:
		s.describeChoice(f, e)
	case *kind.Required:
		for _, name := range k.Missing {
			f.add(where, "missing required field %s", quoteName(name))
		}
	case *kind.AdditionalProperties:
		if f.full() {
			f.more++
			return
		}
		f.add(where, "unknown field %s; %s", nameList(k.Properties), s.validFields(e.SchemaURL))
	case *kind.FalseSchema:
		if owner, ok := strings.CutSuffix(e.SchemaURL, "/unevaluatedProperties"); ok && len(where) > 0 && !f.full() {
			f.add(where[:len(where)-1], "unknown field %s; %s", quoteName(where[len(where)-1]), s.validFields(owner))
			return
		}
		f.add(where, "not allowed; leave it out")
	case *kind.PropertyNames:
		// The validator reuses this error's path for later values.
		inner := faults{}
		for _, cause := range e.Causes {
			s.describe(&inner, cause)
		}
		f.add(nil, "field name %s is not allowed: %s", quoteName(k.Property), inner.join(", "))
	default:
		if f.full() {
			f.more++
			return
		}
		f.add(where, "%s", requirement(k))
	}
}

// describeChoice explains a value that fits none of its forms, or too many.
// Forms of another type are left out when there is one of the right type.
func (s *Schema) describeChoice(f *faults, e *jsonschema.ValidationError) {
	where := e.InstanceLocation
	if len(e.Causes) == 0 || f.full() {
		f.add(where, "fits more than one of the allowed forms; it must fit exactly one")
		return
	}
	var near []*jsonschema.ValidationError
	var wrong kind.Type
	for _, form := range e.Causes {
		leaf := form
		for _, ok := leaf.ErrorKind.(*kind.Reference); ok && len(leaf.Causes) == 1; _, ok = leaf.ErrorKind.(*kind.Reference) {
			leaf = leaf.Causes[0]
		}
		if t, ok := leaf.ErrorKind.(*kind.Type); ok && len(leaf.InstanceLocation) == len(where) {
			wrong = kind.Type{Got: t.Got, Want: append(wrong.Want, t.Want...)}
		} else {
			near = append(near, form)
		}
	}
	switch len(near) {
	case 0:
		f.add(where, "%s", requirement(&wrong))
	case 1:
		s.describe(f, near[0])
	default:
		var forms []string
		for i, form := range near[:min(len(near), 6)] {
			inner := faults{within: len(where)}
			s.describe(&inner, form)
			forms = append(forms, fmt.Sprintf("(%d) %s", i+1, clip(inner.join(", "), maxExpected)))
		}
		f.add(where, "fits none of the allowed forms; mend one of: %s", strings.Join(forms, " "))
	}
}

func (s *Schema) validFields(schemaURL string) string {
	var valid []string
	for _, n := range s.nodes {
		if n.Location != schemaURL {
			continue
		}
		applied := n.applied
		if n.AdditionalProperties != nil {
			applied = applied[:1]
		}
		for _, n := range applied {
			valid = slices.AppendSeq(valid, maps.Keys(n.Properties))
			for re := range n.PatternProperties {
				valid = append(valid, "any that matches "+re.String())
			}
		}
	}
	if len(valid) == 0 {
		return "no fields are allowed here"
	}
	slices.Sort(valid)
	return "valid fields: " + strings.Join(slices.Compact(valid), ", ")
}

// requirement words a failed keyword that has no subschemas.
func requirement(k jsonschema.ErrorKind) string {
	switch k := k.(type) {
	case *kind.Type:
		return fmt.Sprintf("got %s, want %s", k.Got, strings.Join(slices.Compact(slices.Sorted(slices.Values(k.Want))), " or "))
	case *kind.Enum:
		return fmt.Sprintf("got %s, want one of %s", got(k.Got), expected(k.Want))
	case *kind.Const:
		return fmt.Sprintf("got %s, want %s", got(k.Got), expected(k.Want))
	case *kind.Format:
		return fmt.Sprintf("%s is not a valid %s%s", got(k.Got), k.Want, formatExample(k.Want))
	case *kind.Pattern:
		return fmt.Sprintf("%s does not match the pattern %s", got(k.Got), clip(k.Want, maxExpected))
	case *kind.Dependency:
		return fmt.Sprintf("field %s also needs %s", quoteName(k.Prop), nameList(k.Missing))
	case *kind.DependentRequired:
		return fmt.Sprintf("field %s also needs %s", quoteName(k.Prop), nameList(k.Missing))
	case *kind.UniqueItems:
		return fmt.Sprintf("items %d and %d are equal; each must be different", k.Duplicates[0], k.Duplicates[1])
	case *kind.AdditionalItems:
		return fmt.Sprintf("has too many items; remove the last %d", k.Count)
	case *kind.Contains:
		return `needs an item that fits the schema's "contains"`
	case *kind.Not:
		return `has a form that the schema's "not" rules out`
	}
	return bound(k)
}

// bound words a failed limit on a size or a number.
func bound(k jsonschema.ErrorKind) string {
	size := func(got int, unit, side string, want int) string {
		return fmt.Sprintf("has %d %s, want at %s %d", got, unit, side, want)
	}
	number := func(got *big.Rat, relation string, want *big.Rat) string {
		return fmt.Sprintf("got %s, want %s %s", decimal(got), relation, decimal(want))
	}
	switch k := k.(type) {
	case *kind.MinLength:
		return size(k.Got, "characters", "least", k.Want)
	case *kind.MaxLength:
		return size(k.Got, "characters", "most", k.Want)
	case *kind.MinItems:
		return size(k.Got, "items", "least", k.Want)
	case *kind.MaxItems:
		return size(k.Got, "items", "most", k.Want)
	case *kind.MinProperties:
		return size(k.Got, "fields", "least", k.Want)
	case *kind.MaxProperties:
		return size(k.Got, "fields", "most", k.Want)
	case *kind.MinContains:
		return size(len(k.Got), `items that fit "contains"`, "least", k.Want)
	case *kind.MaxContains:
		return size(len(k.Got), `items that fit "contains"`, "most", k.Want)
	case *kind.Minimum:
		return number(k.Got, "at least", k.Want)
	case *kind.Maximum:
		return number(k.Got, "at most", k.Want)
	case *kind.ExclusiveMinimum:
		return number(k.Got, "more than", k.Want)
	case *kind.ExclusiveMaximum:
		return number(k.Got, "less than", k.Want)
	case *kind.MultipleOf:
		return number(k.Got, "a multiple of", k.Want)
	}
	return fmt.Sprintf("does not meet the schema's %q", strings.Join(k.KeywordPath(), "/"))
}

func formatExample(format string) string {
	switch format {
	case "date":
		return ", such as 2030-01-31"
	case "time":
		return ", such as 09:30:00Z"
	case "date-time":
		return ", such as 2030-01-31T09:30:00Z"
	case "duration":
		return ", such as PT1H30M"
	case "email":
		return ", such as name@example.com"
	case "uri", "iri":
		return ", such as https://example.com/page"
	}
	return ""
}

func decimal(r *big.Rat) string {
	places, _ := r.FloatPrec()
	return clip(r.FloatString(places), maxGot)
}

// got shows a value from the arguments. A long one is left out whole, since a
// secret that is cut short can no longer be recognised and scrubbed.
func got(v any) string {
	switch v := v.(type) {
	case string:
		if len(v) > maxGot {
			return "a long string"
		}
		return string(strictjson.Quote(nil, v))
	case map[string]any, []any:
		return "an " + strictjson.TypeOf(v)
	}
	return clip(expected(v), maxGot)
}

func expected(v any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return "what the schema gives"
	}
	return clip(strings.TrimSpace(text.String()), maxExpected)
}

func quoteName(name string) string {
	odd := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-' }
	switch {
	case len(name) > 2*maxGot:
		return "(a long name)"
	case name == "" || strings.ContainsFunc(name, odd):
		return strconv.Quote(name)
	}
	return name
}

func nameList(list []string) string {
	shown := slices.Sorted(slices.Values(list))[:min(len(list), 10)]
	for i, name := range shown {
		shown[i] = quoteName(name)
	}
	if len(shown) < len(list) {
		shown = append(shown, fmt.Sprintf("and %d more", len(list)-len(shown)))
	}
	return strings.Join(shown, ", ")
}

func pathText(where []string) string {
	var text strings.Builder
	for i, name := range where {
		if _, err := strconv.ParseUint(name, 10, 32); err == nil {
			text.WriteString("[" + name + "]")
			continue
		}
		if i > 0 {
			text.WriteByte('.')
		}
		text.WriteString(quoteName(name))
	}
	return clip(text.String(), maxExpected)
}

func clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit], "") + "…"
}
