package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/countersign-dev/countersign/internal/strictjson"
)

// LoadForReview is [Load] for judging a policy where the server's credentials
// may be absent, as in CI. It passes over faults that only their absence causes.
func LoadForReview(file string) (*Config, error) {
	cfg, err := LoadForClient(file)
	if err != nil {
		return nil, err
	}
	problems := slices.DeleteFunc(cfg.check(), func(problem error) bool {
		fault, ok := errors.AsType[*Error](problem)
		return ok && slices.ContainsFunc(cfg.unresolved, func(setting string) bool { return strings.HasPrefix(setting, fault.Setting) })
	})
	for _, setting := range cfg.unresolved {
		if slices.ContainsFunc([]string{"rules", "trusted_destinations", "protected_paths", "unprotected_paths", "taint", "budgets"},
			func(part string) bool { return strings.HasPrefix(setting, part) }) {
			problems = append(problems, cfg.Errorf(setting, "verdicts depend on this, and its variable or file is missing; provide it"))
		}
	}
	return cfg, errors.Join(problems[:min(len(problems), maxProblems)]...)
}

// Decode reads another YAML file into the struct at v, with the tags, limits and
// errors of a config. A file that is a list fills the struct's first field. The
// result makes errors that name a line of the file.
func Decode(file string, v any) (errorf func(setting, format string, args ...any) error, err error) {
	data, err := readFile(file, maxFileBytes)
	if err != nil {
		return nil, &Error{File: file, Problem: fmt.Sprintf("cannot read it: %v", cmp.Or(errors.Unwrap(err), err))}
	}
	root, err := document(data)
	if err != nil {
		return nil, syntaxError(file, data, err)
	}
	d, target := decoder{cfg: &Config{File: file, lines: map[string]int{}}}, reflect.ValueOf(v).Elem()
	switch {
	case root == nil:
	case root.Kind == yaml.SequenceNode:
		first := fieldsOf(target.Type())[0]
		d.decode(root, target.FieldByIndex(first.index), first.name, first.tag)
	default:
		d.decode(root, target, "", "")
	}
	if d.nodes > maxNodes {
		return nil, &Error{File: file, Problem: "with its aliases expanded it has over a million values; use fewer aliases"}
	}
	return d.cfg.Errorf, errors.Join(d.problems...)
}

// json writes YAML as JSON. Numbers keep their digits, and dates stay text.
func (d *decoder) json(n *yaml.Node, at string, depth int) json.RawMessage {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if d.nodes += 1 + len(n.Value)/64; depth > strictjson.MaxDepth || d.nodes > maxNodes {
		d.failf(n, at, "this is too large or too deeply nested")
		return nil
	}
	switch tag := n.ShortTag(); {
	case n.Kind == yaml.MappingNode:
		var members strictjson.Members
		for _, p := range d.pairs(n, at, 0) {
			members = append(members, strictjson.Member{Name: p.key.Value, Value: d.json(p.value, at, depth+1)})
		}
		return members.Append(nil)
	case n.Kind == yaml.SequenceNode:
		elements := make([][]byte, len(n.Content))
		for i, element := range n.Content {
			elements[i] = d.json(element, at, depth+1)
		}
		return strictjson.Array(nil, elements)
	case tag == "!!null":
		return []byte("null")
	case (tag == "!!int" || tag == "!!float" || tag == "!!bool") && json.Valid([]byte(strings.ToLower(n.Value))):
		return []byte(strings.ToLower(n.Value))
	}
	return strictjson.Quote(nil, n.Value)
}
