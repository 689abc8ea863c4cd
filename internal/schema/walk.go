package schema

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A call may cost baseSteps, and stepsPerValue more for each of its values.
const (
	baseSteps       = 200_000
	stepsPerValue   = 32
	bytesPerStep    = 256
	untimedPatterns = 4 // so few are bounded well enough by their own limits
	allPatternsTime = 2 * time.Second
)

var errTooCostly = errors.New("these arguments take too long to check against the tool's schema; send fewer or less deeply nested values")

// A walker goes through the arguments ahead of the validator, with every
// subschema that could apply to each value. It checks letter case, and refuses
// what would cost the validator too much, since that cannot be interrupted.
type walker struct {
	schema *Schema
	args   map[string]any
	faults faults
	path   []step

	steps, limit int
	patterns     int
	patternTime  time.Duration
}

// A step is a member's name or, if index is not negative, an item's place.
type step struct {
	name  string
	index int
}

func (w *walker) walk(v any, applied []*node) error {
	if len(applied) == 0 {
		return nil
	}
	if err := w.charge(v, applied); err != nil {
		return err
	}
	switch v := v.(type) {
	case map[string]any:
		w.checkCase(v, applied)
		applied = admitting("object", applied)
		for name, member := range v {
			if err := w.member(name, member, applied); err != nil {
				return err
			}
		}
	case []any:
		applied = admitting("array", applied)
		for i, item := range v {
			var next []*node
			for _, n := range applied {
				next = w.add(w.add(w.add(next, n.item(i)), n.Contains), n.UnevaluatedItems)
			}
			if err := w.descend(step{index: i}, item, next); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *walker) member(name string, v any, applied []*node) error {
	var forName, forValue []*node
	for _, n := range applied {
		forName = w.add(forName, n.PropertyNames)
		property, listed := n.Properties[name]
		forValue = w.add(forValue, property)
		for re, s := range n.PatternProperties {
			if w.match(re, name) {
				forValue, listed = w.add(forValue, s), true
			}
		}
		if !listed {
			additional, _ := n.AdditionalProperties.(*jsonschema.Schema)
			forValue = w.add(w.add(forValue, additional), n.UnevaluatedProperties)
		}
	}
	if forName != nil {
		if err := w.walk(name, forName); err != nil {
			return err
		}
	}
	return w.descend(step{name, -1}, v, forValue)
}

func (w *walker) descend(s step, v any, applied []*node) error {
	if w.overspent() {
		return errTooCostly
	}
	switch v.(type) {
	case map[string]any, []any:
		w.path = append(w.path, s)
		defer func() { w.path = w.path[:len(w.path)-1] }()
	}
	return w.walk(v, applied)
}

// add extends list with all that applies along with s. It never writes to a
// node's own list, and stops growing once the call is sure to be refused.
func (w *walker) add(list []*node, s *jsonschema.Schema) []*node {
	if s == nil || w.overspent() {
		return list
	}
	applied := w.schema.nodes[s].applied
	w.steps += len(applied)
	if list == nil {
		return slices.Clip(applied)
	}
	return append(list, applied...)
}

// charge counts the work of applying subschemas to v itself.
func (w *walker) charge(v any, applied []*node) error {
	breadth := 0
	text, isText := v.(string)
	switch v := v.(type) {
	case map[string]any:
		breadth = len(v) / 8
	case []any:
		breadth = len(v) / 8
	case string:
		breadth = len(v) / bytesPerStep
	}
	for _, n := range applied {
		w.steps += breadth + len(n.Required)/8
		if n.Enum != nil {
			w.steps += len(n.Enum.Values) / 32
		}
		if n.UniqueItems {
			w.steps += weight(v)
		}
		if isText && n.Pattern != nil {
			if w.patterns++; w.patterns > untimedPatterns {
				w.match(n.Pattern, text)
			}
		}
		if w.overspent() {
			return errTooCostly
		}
	}
	return nil
}

func (w *walker) match(re jsonschema.Regexp, s string) bool {
	if w.overspent() {
		return false
	}
	start := time.Now()
	matched := re.MatchString(s)
	w.patternTime += time.Since(start)
	w.steps++
	return matched
}

func (w *walker) overspent() bool {
	if w.steps > w.limit && w.limit == baseSteps {
		w.limit += stepsPerValue * weight(w.args)
	}
	return w.steps > w.limit || w.patternTime > allPatternsTime
}

func weight(v any) int {
	n := 1
	switch v := v.(type) {
	case map[string]any:
		for _, member := range v {
			n += weight(member)
		}
	case []any:
		for _, item := range v {
			n += weight(item)
		}
	case string:
		n += len(v) / bytesPerStep
	}
	return n
}

// admitting drops the subschemas that stop at a value of this type.
func admitting(typ string, applied []*node) []*node {
	stops := func(n *node) bool { return len(n.types) > 0 && !slices.Contains(n.types, typ) }
	if !slices.ContainsFunc(applied, stops) {
		return applied
	}
	return slices.DeleteFunc(slices.Clone(applied), stops)
}

// item returns the subschema for the item at index i, or nil.
func (n *node) item(i int) *jsonschema.Schema {
	prefix, rest := n.PrefixItems, n.Items2020
	switch items := n.Items.(type) {
	case *jsonschema.Schema:
		rest = items
	case []*jsonschema.Schema:
		prefix = items
		rest, _ = n.AdditionalItems.(*jsonschema.Schema)
	}
	if i < len(prefix) {
		return prefix[i]
	}
	return rest
}

func (w *walker) checkCase(object map[string]any, applied []*node) {
	top := len(w.path) == 0
	var undeclared names
	for name := range object {
		if top && w.schema.declared.exact[name] || slices.ContainsFunc(applied, func(n *node) bool { return n.declared.exact[name] }) {
			continue
		}
		folded, meant := fold(name), ""
		if top {
			meant = w.schema.declared.folded[folded]
		}
		for i := 0; meant == "" && i < len(applied); i++ {
			meant = applied[i].declared.folded[folded]
		}
		switch other, collides := undeclared.folded[folded]; {
		case meant != "":
			w.faults.add(w.where(), "field %s has the wrong letter case; write it as %s", quoteName(name), quoteName(meant))
		case collides:
			w.faults.add(nil, "fields %s and %s differ only by letter case; send one of them", quoteName(min(name, other)), quoteName(max(name, other)))
		case top:
			undeclared.add(name)
		}
	}
}

func (w *walker) where() []string {
	where := make([]string, len(w.path))
	for i, s := range w.path {
		if where[i] = s.name; s.index >= 0 {
			where[i] = strconv.Itoa(s.index)
		}
	}
	return where
}

// names is a set of keys that can also be searched without regard to case.
type names struct {
	exact  map[string]bool
	folded map[string]string
}

func (n *names) add(name string) {
	if n.exact == nil {
		n.exact, n.folded = map[string]bool{}, map[string]string{}
	}
	n.exact[name], n.folded[fold(name)] = true, name
}

// fold maps the keys that encoding/json takes for one field to one string.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		for {
			next := unicode.SimpleFold(r)
			if next <= r {
				return next
			}
			r = next
		}
	}, name)
}
