package schema

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	reflector "github.com/invopop/jsonschema"

	"github.com/countersign-dev/countersign/internal/strictjson"
)

// For returns the schema of the struct T. It refuses unknown fields, and
// requires each field whose json tag has neither omitempty nor omitzero.
// Constraints go in a jsonschema tag, separated by commas (write \\, for a comma
// in a value), and the description in a tag of its own:
//
//	Title string `json:"title" jsonschema:"minLength=1,maxLength=80" jsonschema_description:"A short title."`
//	Order string `json:"order,omitempty" jsonschema:"enum=new,enum=old,default=new"`
//	Limit int    `json:"limit,omitempty" jsonschema:"minimum=1,maximum=100"`
//	To    string `json:"to" jsonschema:"format=email,pattern=@example[.]com$"`
func For[T any]() (doc []byte, err error) {
	defer recoverAs(&err) // The reflector panics on a type that JSON cannot hold.
	t := reflect.TypeFor[T]()
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct && t.Kind() != reflect.Map {
		return nil, fmt.Errorf("arguments must be a struct or a map, not %s", t)
	}
	// Models read an inline schema best, but a type that contains itself has none.
	r := reflector.Reflector{Anonymous: true, DoNotReference: !recursive(t, nil)}
	s := r.ReflectFromType(t)
	if root := s.Definitions[t.Name()]; s.Ref != "" && root != nil {
		inline := *root
		inline.Definitions = s.Definitions
		s = &inline
	}
	s.Version = ""
	if t.Kind() == reflect.Map && s.AdditionalProperties == nil {
		s.AdditionalProperties = reflector.TrueSchema
	}
	if doc, err = json.Marshal(s); err != nil {
		return nil, fmt.Errorf("writing the schema of %s: %w", t, err)
	}
	return doc, nil
}

func recursive(t reflect.Type, outer []reflect.Type) bool {
	if slices.Contains(outer, t) {
		return true
	}
	outer = append(outer, t)
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return recursive(t.Elem(), outer)
	case reflect.Struct:
		for field := range t.Fields() {
			if (field.IsExported() || field.Anonymous) && recursive(field.Type, outer) {
				return true
			}
		}
	default:
	}
	return false
}

// Hide returns doc without the named top-level properties, which are no longer
// required either. All else is kept. What is no JSON object is returned as it is.
func Hide(doc []byte, names ...string) []byte {
	root, err := strictjson.Split(doc)
	if err != nil || len(names) == 0 {
		return doc
	}
	if properties, err := strictjson.Split(root.Get("properties")); err == nil {
		properties = slices.DeleteFunc(properties, func(m strictjson.Member) bool { return slices.Contains(names, m.Name) })
		root = root.Set("properties", properties.Append(nil))
	}
	if required, err := strictjson.Elements(root.Get("required")); err == nil {
		required = slices.DeleteFunc(required, func(raw []byte) bool {
			name, _ := strictjson.Unquote(raw)
			return slices.Contains(names, name)
		})
		if root = root.Set("required", strictjson.Array(nil, required)); len(required) == 0 {
			root = root.Delete("required")
		}
	}
	return root.Append(nil)
}

// closed makes a schema refuse unknown fields. An object whose fields are spread
// over several subschemas needs unevaluatedProperties, which old drafts lack.
func closed(doc []byte, top, oldDraft bool) []byte {
	s, err := strictjson.Split(doc)
	if err != nil {
		return doc
	}
	if items := s.Get("items"); items != nil {
		s = s.Set("items", closed(items, false, oldDraft))
	}
	properties, err := strictjson.Split(s.Get("properties"))
	if err == nil {
		for i, property := range properties {
			properties[i].Value = closed(property.Value, false, oldDraft)
		}
		s = s.Set("properties", properties.Append(nil))
	}
	has := func(keywords ...string) bool {
		return slices.ContainsFunc(s, func(m strictjson.Member) bool { return slices.Contains(keywords, m.Name) })
	}
	switch {
	case !top && !has("properties"), has("additionalProperties", "unevaluatedProperties"):
	case !oldDraft && has("$ref", "allOf", "anyOf", "oneOf", "if", "dependentSchemas"):
		s = s.Set("unevaluatedProperties", []byte("false"))
	default:
		s = s.Set("additionalProperties", []byte("false"))
	}
	return s.Append(nil)
}

func defaults(doc []byte) (found strictjson.Members) {
	root, _ := strictjson.Split(doc)
	properties, _ := strictjson.Split(root.Get("properties"))
	for _, property := range properties {
		keywords, _ := strictjson.Split(property.Value)
		if value := keywords.Get("default"); value != nil {
			found = append(found, strictjson.Member{Name: property.Name, Value: value})
		}
	}
	return slices.Clip(found)
}
