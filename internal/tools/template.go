package tools

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign/internal/strictjson"
)

// A template is text with {{name}} placeholders: literal text at even
// indexes, and the names between them at odd ones.
type template []string

// parseTemplate takes as a placeholder only a plain name, so that a program's
// own {{.Field}} stays as it is.
func parseTemplate(text string) template {
	var t template
	literal := 0
	for at := 0; ; at++ {
		open := strings.Index(text[at:], "{{")
		if open < 0 {
			return append(t, text[literal:])
		}
		at += open
		rest := strings.TrimLeft(text[at+2:], " ")
		after := strings.TrimLeft(rest, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")
		name := rest[:len(rest)-len(after)]
		if after, closed := strings.CutPrefix(strings.TrimLeft(after, " "), "}}"); closed && name != "" {
			t = append(t, text[literal:at], name)
			literal = len(text) - len(after)
			at = literal - 1
		}
	}
}

func (t template) names() (names []string) {
	for i := 1; i < len(t); i += 2 {
		names = append(names, t[i])
	}
	return names
}

// whole returns the name of a template that is one placeholder and no more.
func (t template) whole() (string, bool) {
	if len(t) == 3 && t[0] == "" && t[2] == "" {
		return t[1], true
	}
	return "", false
}

// fill puts in each argument as escape writes it. escape is told the text so far.
func (t template) fill(args map[string]any, escape func(before, value string) (string, error)) (string, error) {
	text := t[0]
	for i := 1; i < len(t); i += 2 {
		value, err := scalar(args[t[i]])
		if err == nil {
			value, err = escape(text, value)
		}
		if err != nil {
			return "", fmt.Errorf("%s %w", t[i], err)
		}
		text += value + t[i+1]
	}
	return text, nil
}

func verbatim(_, value string) (string, error) { return value, nil }

func scalar(value any) (string, error) {
	switch value.(type) {
	case string, json.Number, bool:
		return fmt.Sprint(value), nil
	}
	return "", errors.New("must be text, a number, true or false")
}

// declaredSchema returns the input schema for a declared tool's arguments, and
// checks that its templates use those and no others.
func declaredSchema(arguments map[string]any, templates []template) ([]byte, error) {
	required := []string{}
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		schema, ok := arguments[name].(map[string]any)
		if !ok {
			return nil, fmt.Errorf("the argument %s needs a JSON Schema, such as {type: string, maxLength: 100}", name)
		}
		if _, ok := schema["default"]; !ok {
			required = append(required, name)
		}
	}
	for _, t := range templates {
		for _, name := range t.names() {
			if arguments[name] == nil {
				return nil, fmt.Errorf("{{%s}} is not among the arguments; declare it there", name)
			}
		}
	}
	properties := map[string]any{}
	maps.Copy(properties, arguments)
	return json.Marshal(map[string]any{"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

// filled decodes a call's arguments and gives them to build. Its error wraps ErrNotStarted.
func filled[T any](arguments []byte, build func(map[string]any) (T, error)) (built T, _ error) {
	args, err := strictjson.Object(arguments)
	if err == nil {
		built, err = build(args)
	}
	if err != nil {
		_, err = notStarted(err)
	}
	return built, err
}
