package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-dev/countersign/internal/strictjson"
)

// A carrier is a request body with members that reach the gate as they were
// written. The gate is their only reader, so it is the gate that refuses, and
// records, arguments with duplicate keys.
type carrier interface {
	// raw returns where the named member goes, or nil for an ordinary member.
	raw(name string) *json.RawMessage
}

// unmarshal refuses duplicate and unknown members, also those that differ from
// a known one only by case.
func unmarshal(data []byte, v any) error {
	body, ok := v.(carrier)
	if !ok {
		return decode(data, v)
	}
	members, err := strictjson.Split(data)
	if err != nil {
		return err
	}
	var rest strictjson.Members
	for _, m := range members {
		if raw := body.raw(m.Name); raw == nil {
			rest = append(rest, m)
		} else if string(m.Value) != "null" {
			*raw = bytes.Clone(m.Value) // huma reuses data
		}
	}
	return decode(rest.Append(nil), v)
}

// decode words its errors in the terms of the request, not of Go.
func decode(data []byte, v any) error {
	err := jsonv2.Unmarshal(data, v, jsonv2.RejectUnknownMembers(true))
	fault, ok := errors.AsType[*jsonv2.SemanticError](err)
	switch {
	case !ok:
		return err
	case errors.Is(err, jsonv2.ErrUnknownName) && fault.GoType != nil && fault.GoType.Kind() == reflect.Struct:
		var valid []string
		for _, f := range reflect.VisibleFields(fault.GoType) {
			if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
				valid = append(valid, name)
			}
		}
		return fmt.Errorf("unknown field %.80q; valid fields: %s", fault.JSONPointer.LastToken(), strings.Join(valid, ", "))
	}
	return fmt.Errorf("the value at %.80q has the wrong type or size; /openapi.json gives the right one", fault.JSONPointer)
}

// marshal writes raw values as they are, and an empty list as [].
func marshal(w io.Writer, v any) error {
	return jsonv2.MarshalWrite(w, v, jsonv2.Deterministic(true),
		jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true), jsontext.PreserveRawStrings(true))
}

// plainProblem puts every cause into a problem's detail, which is all that most
// clients show, and drops the copy of the request that huma would send back.
func plainProblem(_ huma.Context, _ string, v any) (any, error) {
	problem, ok := v.(*huma.ErrorModel)
	if !ok || len(problem.Errors) == 0 {
		return v, nil
	}
	var causes []string
	for _, e := range problem.Errors[:min(len(problem.Errors), 10)] {
		if e != nil {
			causes = append(causes, strings.TrimPrefix(e.Location+": "+e.Message, ": "))
		}
	}
	problem.Detail, problem.Errors = problem.Detail+": "+strings.Join(causes, "; "), nil
	return problem, nil
}
