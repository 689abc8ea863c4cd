package config

import (
	"encoding/json"
	"reflect"
	"strings"
	"time"

	"github.com/countersign-dev/countersign"
)

// JSONSchema describes the config file to editors.
func JSONSchema() ([]byte, error) {
	schema := schemaOf(reflect.TypeFor[Config](), "")
	schema["$schema"] = "http://json-schema.org/draft-07/schema#"
	schema["title"] = "Countersign config"
	data, err := json.MarshalIndent(schema, "", "  ")
	return append(data, '\n'), err
}

type object = map[string]any

func schemaOf(t reflect.Type, tag reflect.StructTag) object {
	orReference := func(schema object) object {
		return object{"anyOf": []object{schema, {"type": "string", "pattern": `\$\{.+\}`}}}
	}
	switch {
	case t == reflect.TypeFor[time.Duration]():
		return object{"type": []string{"string", "integer"}, "pattern": `^(0|[0-9]+d|([0-9.]+(ns|us|ms|s|m|h))+)$|\$\{.+\}`, "maximum": 0}
	case t == reflect.TypeFor[countersign.Amount]():
		return orReference(object{"type": "number", "minimum": 0})
	case t == reflect.TypeFor[Size](), t == reflect.TypeFor[Limit]():
		return object{"type": []string{"string", "integer"}}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return schemaOf(t.Elem(), tag)
	case reflect.Struct:
		return structSchema(t)
	case reflect.Map:
		return object{"type": "object", "additionalProperties": schemaOf(t.Elem(), tag)}
	case reflect.Slice:
		item := schemaOf(t.Elem(), tag)
		list := object{"type": "array", "items": item}
		if t.Elem().Kind() == reflect.Struct {
			return list
		}
		return object{"anyOf": []object{list, item}}
	case reflect.Bool:
		return orReference(object{"type": "boolean"})
	case reflect.Int, reflect.Int64:
		return orReference(object{"type": "integer", "minimum": 0})
	case reflect.Float64:
		return orReference(object{"type": "number", "minimum": 0})
	case reflect.String:
		if enum := tag.Get("enum"); enum != "" {
			return orReference(object{"enum": strings.Split(enum, ",")})
		}
		return object{"type": []string{"string", "number", "boolean"}}
	default:
		return object{}
	}
}

func structSchema(t reflect.Type) object {
	properties := object{}
	schema := object{"type": "object", "additionalProperties": false, "properties": properties}
	var required []string
	for _, f := range fieldsOf(t) {
		property := schemaOf(f.typ, f.tag)
		if doc := f.tag.Get("doc"); doc != "" {
			property["description"] = doc
		}
		properties[f.name] = property
		if f.tag.Get("required") == "true" {
			required = append(required, f.name)
			schema["required"] = required
		}
	}
	return schema
}
