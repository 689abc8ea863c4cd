package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v4"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/policy"
)

// Limits on a config, far above real use. Aliases can make a small file large.
const (
	maxFileBytes = 8 << 20
	maxNodes     = 1 << 20
	maxProblems  = 20
)

// A Path is a file name. In the file it may start with ~ or be relative to the
// file's folder; once loaded it is absolute.
type Path string

// A Size is a number of bytes, written as 4096, 64KiB or 10MB.
type Size int64

// A decoder fills a Go value from YAML, guided by these struct tags:
//
//	yaml:"name"       the key; ",inline" takes a struct's keys in place
//	doc:"..."         shown by editors, through the JSON Schema
//	enum:"a,b"        the allowed values, in any letter case
//	required:"true"   the key must be given
//	narrows:"true"    the key restricts something, so it must not be given blank
//	value:"literal"   ${...} is not expanded
//	value:"secret"    the value is a credential
//	value:"passed"    a map handed to another program; see isCredential
//	value:"client"    client commands need the value too
type decoder struct {
	cfg      *Config
	client   bool // leave values that only the server needs unresolved
	nodes    int
	problems []error
}

func (d *decoder) failf(n *yaml.Node, at, format string, args ...any) {
	if len(d.problems) < maxProblems {
		d.problems = append(d.problems, &Error{File: d.cfg.File, Line: n.Line, Setting: at, Problem: fmt.Sprintf(format, args...)})
	}
}

func (d *decoder) decode(n *yaml.Node, v reflect.Value, at string, tag reflect.StructTag) {
	if d.nodes++; d.nodes > maxNodes {
		return
	}
	if _, seen := d.cfg.lines[at]; !seen {
		d.cfg.lines[at] = n.Line
	}
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" {
		return
	}
	if raw, ok := v.Addr().Interface().(*json.RawMessage); ok {
		*raw = d.json(n, at, 0)
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.decode(n, v.Elem(), at, tag)
	case reflect.Struct:
		d.object(n, v, at)
	case reflect.Map:
		d.mapping(n, v, at, tag)
	case reflect.Slice:
		d.list(n, v, at, tag)
	case reflect.Interface:
		if err := n.Decode(v.Addr().Interface()); err != nil {
			d.failf(n, at, "%v", err)
		}
	default:
		d.scalar(n, v, at, tag)
	}
}

type pair struct{ key, value *yaml.Node }

// pairs lists a mapping's entries, with those that << merges in.
func (d *decoder) pairs(n *yaml.Node, at string, depth int) []pair {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if d.nodes += len(n.Content); n.Kind != yaml.MappingNode || depth > 16 || d.nodes > maxNodes {
		d.failf(n, at, "expected keys and values, such as {key: value}")
		return nil
	}
	var own []pair
	var merges []*yaml.Node
	lines := make(map[string]int, len(n.Content)/2)
	for entry := range slices.Chunk(n.Content, 2) {
		key, value := entry[0], entry[1]
		first, repeated := lines[key.Value]
		switch {
		case key.Kind != yaml.ScalarNode:
			d.failf(key, at, "a key must be plain text; put it in quotes")
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			merges = append(merges, value.Content...)
		case key.ShortTag() == "!!merge":
			merges = append(merges, value)
		case repeated:
			d.failf(key, at, "%q was already given on line %d; keep one", key.Value, first)
		default:
			lines[key.Value] = key.Line
			own = append(own, pair{key, value})
		}
	}
	for _, merge := range merges {
		for _, p := range d.pairs(merge, at, depth+1) {
			if _, given := lines[p.key.Value]; !given {
				lines[p.key.Value] = p.key.Line
				own = append(own, p)
			}
		}
	}
	return own
}

type field struct {
	name  string
	index []int
	typ   reflect.Type
	tag   reflect.StructTag
}

func fieldsOf(t reflect.Type) []field {
	var fields []field
	for f := range t.Fields() {
		switch name := f.Tag.Get("yaml"); name {
		case "", "-":
		case ",inline":
			for _, inner := range fieldsOf(f.Type) {
				inner.index = slices.Concat(f.Index, inner.index)
				fields = append(fields, inner)
			}
		default:
			fields = append(fields, field{name, f.Index, f.Type, f.Tag})
		}
	}
	return fields
}

func (d *decoder) object(n *yaml.Node, v reflect.Value, at string) {
	fields := fieldsOf(v.Type())
	given := make([]bool, len(fields))
	before := len(d.problems)
	for _, p := range d.pairs(n, at, 0) {
		i := slices.IndexFunc(fields, func(f field) bool { return f.name == p.key.Value })
		if i < 0 {
			names := make([]string, len(fields))
			for i, f := range fields {
				names[i] = f.name
			}
			d.failf(p.key, at, "unknown key %q; %s", p.key.Value, suggest(p.key.Value, names))
			continue
		}
		given[i] = p.value.ShortTag() != "!!null"
		d.cfg.lines[join(at, p.key.Value)] = p.key.Line
		value, faults := v.FieldByIndex(fields[i].index), len(d.problems)
		d.decode(p.value, value, join(at, p.key.Value), fields[i].tag)
		// A client may lack a variable that the server has.
		blank := !given[i] || value.Kind() == reflect.String && value.IsZero() && (!d.client || !strings.Contains(p.value.Value, "${"))
		if blank && fields[i].tag.Get("narrows") == "true" && len(d.problems) == faults {
			d.failf(p.key, join(at, p.key.Value), "it is empty, and so would restrict nothing; fill it in, or remove it")
		}
	}
	if len(d.problems) > before {
		return // a missing key is most likely the misspelt one
	}
	for i, f := range fields {
		if !given[i] && f.tag.Get("required") == "true" {
			d.failf(n, at, "%s is missing; add it. %s", f.name, f.tag.Get("doc"))
		}
	}
}

func (d *decoder) mapping(n *yaml.Node, v reflect.Value, at string, tag reflect.StructTag) {
	v.Set(reflect.MakeMap(v.Type()))
	for _, p := range d.pairs(n, at, 0) {
		item := reflect.New(v.Type().Elem()).Elem()
		d.cfg.lines[join(at, p.key.Value)] = p.key.Line
		d.decode(p.value, item, join(at, p.key.Value), tag)
		v.SetMapIndex(reflect.ValueOf(p.key.Value), item)
	}
}

// list takes a lone value as a list of one.
func (d *decoder) list(n *yaml.Node, v reflect.Value, at string, tag reflect.StructTag) {
	items := n.Content
	switch {
	case n.Kind == yaml.ScalarNode && strings.Contains(n.Value, ",") && tag.Get("value") != "literal":
		d.failf(n, at, "a list goes in brackets, such as [a, b]")
		return
	case n.Kind == yaml.ScalarNode && v.Type().Elem().Kind() != reflect.Struct:
		items = []*yaml.Node{n}
	case n.Kind != yaml.SequenceNode:
		d.failf(n, at, `expected a list; start each item with "- "`)
		return
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, node := range items {
		if node.ShortTag() == "!!null" {
			d.failf(node, at, "an item is empty; fill it in or remove it")
		}
		d.decode(node, v.Index(i), item(at, i), tag)
	}
}

func (d *decoder) scalar(n *yaml.Node, v reflect.Value, at string, tag reflect.StructTag) {
	if n.Kind != yaml.ScalarNode {
		d.failf(n, at, "expected a single value, not a list or keys; text that starts with { or [ needs quotes")
		return
	}
	if problem := pasted(n, at); problem != "" {
		d.failf(n, at, "%s", problem)
		return
	}
	text, use := n.Value, tag.Get("value")
	var err error
	if use != "literal" {
		if text, err = d.expand(text, at, use); err != nil && d.client && use != "client" {
			d.cfg.unresolved = append(d.cfg.unresolved, at)
			return
		}
	}
	if err == nil {
		err = d.set(v, text, tag)
	}
	if err != nil {
		d.failf(n, at, "%v", err)
	}
}

func (d *decoder) set(v reflect.Value, text string, tag reflect.StructTag) error {
	word := strings.ToLower(strings.TrimSpace(text))
	if enum := tag.Get("enum"); enum != "" {
		if allowed := strings.Split(enum, ","); !slices.Contains(allowed, word) {
			return fmt.Errorf("%q is not allowed here; %s", text, suggest(word, allowed))
		}
		text = word
	}
	switch p := v.Addr().Interface().(type) {
	case *Path:
		path, err := resolve(d.cfg.Dir(), text)
		*p = Path(path)
		return err
	case *Size:
		size, err := humanize.ParseBytes(word)
		if err != nil || size > 1<<50 {
			return fmt.Errorf("%q is not a size; write it like 4096, 64KiB or 10MB", text)
		}
		*p = Size(size)
	case *countersign.Amount:
		var err error
		*p, err = policy.ParseAmount(word)
		return err
	case *Limit:
		if word == "unlimited" {
			*p = countersign.Unlimited
		} else if setPlain(v, text) != nil {
			return fmt.Errorf("%q is not allowed here; write a whole number, or unlimited", text)
		}
		*p = cmp.Or(*p, countersign.None)
	case *time.Duration:
		var err error
		*p, err = ParseDuration(word)
		return err
	case *bool:
		if *p = word == "true" || word == "yes" || word == "on"; !*p && word != "false" && word != "no" && word != "off" {
			return fmt.Errorf("%q is not allowed here; write true or false", text)
		}
	default:
		return setPlain(v, text)
	}
	return nil
}

func setPlain(v reflect.Value, text string) error {
	digits := strings.ReplaceAll(strings.TrimSpace(text), "_", "")
	switch {
	case v.CanInt():
		number, err := strconv.ParseInt(digits, 10, v.Type().Bits())
		if err != nil || number < 0 {
			return fmt.Errorf("%q is not allowed here; write a whole number, 0 or more", text)
		}
		v.SetInt(number)
	case v.CanFloat():
		number, err := strconv.ParseFloat(digits, 64)
		if inRange := number >= 0 && number <= 1e12; err != nil || !inRange {
			return fmt.Errorf("%q is not allowed here; write a number like 12.5, 0 or more", text)
		}
		v.SetFloat(number)
	case v.Kind() == reflect.String:
		v.SetString(text)
	default:
		return errors.New("this setting cannot be written in a file")
	}
	return nil
}

// ParseDuration is [time.ParseDuration] with whole days (7d) added and
// negative times refused.
func ParseDuration(text string) (time.Duration, error) {
	if days, ok := strings.CutSuffix(text, "d"); ok {
		if n, err := strconv.ParseUint(days, 10, 16); err == nil {
			return time.Duration(n) * 24 * time.Hour, nil
		}
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%q is not a length of time; write it with a unit, like 45s, 10m, 24h or 7d", text)
	}
	return d, nil
}

func join(at, key string) string {
	if at == "" {
		return key
	}
	return at + "." + key
}
