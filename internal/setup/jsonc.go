package setup

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"
)

const bom = "\ufeff"

// A document is a settings file: JSON with comments and trailing commas. Edits leave the rest of its bytes alone.
type document struct {
	bom           bool
	root          hujson.Value
	newline, unit string
}

func parseDocument(data []byte) (*document, error) {
	if !utf8.Valid(data) {
		return nil, errors.New("it is not UTF-8; save it as UTF-8")
	}
	d := &document{newline: "\n", unit: "  "}
	data, d.bom = bytes.CutPrefix(data, []byte(bom))
	if bytes.Contains(data, []byte("\r\n")) {
		d.newline = "\r\n"
	}
	var err error
	if d.root, err = hujson.Parse(data); err != nil {
		// A file may be empty, hold only comments, or end in one with no line break.
		for _, ending := range []string{d.newline, "{}" + d.newline} {
			if root, again := hujson.Parse(append(bytes.Clone(data), ending...)); again == nil {
				d.root, err = root, nil
				break
			}
		}
	}
	if err != nil {
		return nil, fmt.Errorf("it is not valid JSON (%s); correct it", strings.TrimPrefix(err.Error(), "hujson: "))
	}
	top, ok := d.root.Value.(*hujson.Object)
	if !ok {
		return nil, errors.New("it does not hold a JSON object; correct it")
	}
	if len(top.Members) > 0 {
		if _, indent := lastLine(top.Members[0].Name.BeforeExtra); indent != "" && strings.TrimSpace(indent) == "" {
			d.unit = indent
		}
	}
	return d, nil
}

func (d *document) bytes() []byte {
	if d.bom {
		return append([]byte(bom), d.root.Pack()...)
	}
	return d.root.Pack()
}

// lastLine splits the space and comments between two tokens at their last line break.
func lastLine(extra hujson.Extra) (before, last string) {
	i := bytes.LastIndexByte(extra, '\n')
	if i < 0 {
		return string(extra), ""
	}
	return strings.TrimSuffix(string(extra[:i]), "\r"), string(extra[i+1:])
}

// find returns the value at a path of member names, or nil. Of two members with one name the last counts, as it does for the hosts.
func (d *document) find(path ...string) *hujson.Value {
	v := &d.root
	for _, name := range path {
		object, ok := v.Value.(*hujson.Object)
		if !ok {
			return nil
		}
		v = nil
		for i := range object.Members {
			if nameOf(object.Members[i]) == name {
				v = &object.Members[i].Value
			}
		}
		if v == nil {
			return nil
		}
	}
	return v
}

func nameOf(m hujson.ObjectMember) string {
	name, _ := m.Name.Value.(hujson.Literal)
	return name.String()
}

// names lists the members of the object at path.
func (d *document) names(path ...string) []string {
	var names []string
	if v := d.find(path...); v != nil {
		if object, ok := v.Value.(*hujson.Object); ok {
			for _, m := range object.Members {
				if !slices.Contains(names, nameOf(m)) {
					names = append(names, nameOf(m))
				}
			}
		}
	}
	return names
}

// decode reads a value into out. A value that is absent leaves out as it is.
func decode(v *hujson.Value, out any) error {
	if v == nil {
		return nil
	}
	plain := v.Clone()
	plain.Standardize()
	return json.Unmarshal(plain.Pack(), out)
}

func (d *document) indent(depth int) string { return d.newline + strings.Repeat(d.unit, depth) }

// format writes a value as it should stand at a depth of nesting.
func (d *document) format(value any, depth int) (hujson.Value, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if _, oneLine := value.([]string); !oneLine {
		encoder.SetIndent("", d.unit)
	}
	if err := encoder.Encode(value); err != nil {
		return hujson.Value{}, err
	}
	return hujson.Parse([]byte(strings.ReplaceAll(strings.TrimSpace(text.String()), "\n", d.indent(depth))))
}

// room makes space for one more item after last, which is nil in an empty object or array.
// A comment after last stays with it, and a trailing comma stays trailing.
func (d *document) room(last *hujson.Value, end *hujson.Extra, depth int) (before, after hujson.Extra) {
	comments, _ := lastLine(*end)
	if tail := bytes.TrimSpace((*end)[len(comments):]); len(tail) > 0 {
		comments = strings.TrimRight(string(*end), " \t")
	}
	*end = hujson.Extra(d.indent(depth - 1))
	if last != nil && last.AfterExtra != nil {
		after = hujson.Extra{}
	}
	return hujson.Extra(strings.TrimRight(comments, " \t") + d.indent(depth)), after
}

// set gives the member at path a value, and makes the objects that lead to it.
func (d *document) set(value any, path ...string) error {
	depth := len(path)
	formatted, err := d.format(value, depth)
	if err != nil {
		return err
	}
	if old := d.find(path...); old != nil {
		old.Value = formatted.Value
		return nil
	}
	if parent := d.find(path[:depth-1]...); parent == nil || parent.Value.Kind() == 'n' {
		if err := d.set(struct{}{}, path[:depth-1]...); err != nil {
			return err
		}
	}
	object, ok := d.find(path[:depth-1]...).Value.(*hujson.Object)
	if !ok {
		return fmt.Errorf("%q is not an object; correct it", strings.Join(path[:depth-1], "."))
	}
	var last *hujson.Value
	if n := len(object.Members); n > 0 {
		last = &object.Members[n-1].Value
	}
	member := hujson.ObjectMember{Name: hujson.Value{Value: hujson.String(path[depth-1])}, Value: formatted}
	member.Value.BeforeExtra = hujson.Extra(" ")
	member.Name.BeforeExtra, member.Value.AfterExtra = d.room(last, &object.AfterExtra, depth)
	object.Members = append(object.Members, member)
	return nil
}

// push adds a value to the array at path, which it makes if need be.
func (d *document) push(value any, path ...string) error {
	if v := d.find(path...); v == nil || v.Value.Kind() == 'n' {
		return d.set([]any{value}, path...)
	}
	array, ok := d.find(path...).Value.(*hujson.Array)
	if !ok {
		return fmt.Errorf("%q is not a list; correct it", strings.Join(path, "."))
	}
	element, err := d.format(value, len(path)+1)
	if err != nil {
		return err
	}
	var last *hujson.Value
	if n := len(array.Elements); n > 0 {
		last = &array.Elements[n-1]
	}
	element.BeforeExtra, element.AfterExtra = d.room(last, &array.AfterExtra, len(path)+1)
	array.Elements = append(array.Elements, element)
	return nil
}

// remove deletes the named members of the object at path, and keeps the comments above them.
func (d *document) remove(names []string, path ...string) {
	v := d.find(path...)
	if v == nil {
		return
	}
	object, ok := v.Value.(*hujson.Object)
	if !ok || len(object.Members) == 0 {
		return
	}
	trailing := object.Members[len(object.Members)-1].Value.AfterExtra
	var kept []hujson.ObjectMember
	var comments []byte
	for _, m := range object.Members {
		if !slices.Contains(names, nameOf(m)) {
			m.Name.BeforeExtra, comments = withComments(comments, m.Name.BeforeExtra, d.newline), nil
			kept = append(kept, m)
		} else if above := bytes.TrimRight(m.Name.BeforeExtra, " \t\r\n"); len(above) > 0 {
			comments = withComments(comments, above, d.newline)
		}
	}
	object.Members, object.AfterExtra = kept, withComments(comments, object.AfterExtra, d.newline)
	if len(kept) > 0 && len(kept[len(kept)-1].Value.AfterExtra) == 0 && len(trailing) == 0 {
		kept[len(kept)-1].Value.AfterExtra = trailing
	}
}

// withComments puts comments before extra, which must not continue their last line.
func withComments(comments, extra []byte, newline string) []byte {
	if len(comments) > 0 && !bytes.HasPrefix(extra, []byte(newline)) {
		comments = append(comments, newline...)
	}
	return slices.Concat(comments, extra)
}
