// Package taint says where the destinations of a call came from, and marks
// untrusted results for the model.
//
// A destination is vouched for only if it stands whole in something that a
// stranger's text could not have put there. Whenever that is in doubt, it is not.
package taint

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// An Origin says where a destination came from.
type Origin string

// The origins. Only [Request], [Operator] and [Trusted] vouch for a destination.
const (
	Nowhere   Origin = "nowhere"   // the model made it up, as far as the evidence shows
	Request   Origin = "request"   // the user's request
	Operator  Origin = "operator"  // the operator's list
	Trusted   Origin = "trusted"   // a trusted result
	Link      Origin = "link"      // a link copied whole from an untrusted result
	Untrusted Origin = "untrusted" // any other value from an untrusted result
)

// Vouched reports whether o lies outside the reach of injected text.
func (o Origin) Vouched() bool { return o == Request || o == Operator || o == Trusted }

// rank orders origins from the most alarming to the most reassuring.
func (o Origin) rank() int {
	return slices.Index([]Origin{Untrusted, Nowhere, Link, Trusted, Operator, Request}, o)
}

// A Destination is one value of an argument that says where data or money goes.
// Call, Tool and Excerpt are set when it was found in a result.
type Destination struct {
	Argument string `json:"argument"`
	Value    string `json:"value"`
	Origin   Origin `json:"origin"`
	Call     string `json:"call,omitempty"`
	Tool     string `json:"tool,omitempty"`
	Excerpt  string `json:"excerpt,omitempty"`
}

// Destinations returns the distinct values at each path, with origin [Nowhere].
func Destinations(args map[string]any, paths []string) []Destination {
	var dests []Destination
	for _, path := range paths {
		seen := map[string]bool{}
		for _, value := range Values(args, path) {
			if !seen[value] {
				seen[value] = true
				dests = append(dests, Destination{Argument: path, Value: value, Origin: Nowhere})
			}
		}
	}
	return dests
}

// Values returns the scalars at a dotted path in a decoded JSON value. Arrays
// are entered at any step, an object at the end yields all its leaves, and null
// and "" yield nothing. Keys match in any letter case and may themselves hold
// dots, so that no spelling which a tool might accept is missed.
func Values(v any, path string) []string { return collect(nil, v, path, true) }

func collect(values []string, v any, path string, loose bool) []string {
	switch v := v.(type) {
	case []any:
		for _, item := range v {
			values = collect(values, item, path, loose)
		}
	case map[string]any:
		if step, rest, _ := strings.Cut(path, "."); path != "" && !loose {
			return collect(values, v[step], rest, loose)
		}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			if rest, ok := cutKey(path, key); ok {
				values = collect(values, v[key], rest, loose)
			}
		}
	default:
		if text := scalar(v); path == "" && text != "" {
			values = append(values, text)
		}
	}
	return values
}

// cutKey returns what is left of path after the steps that key stands for.
func cutKey(path, key string) (string, bool) {
	if path == "" {
		return "", true
	}
	for end := range len(path) {
		if path[end] == '.' && strings.EqualFold(path[:end], key) {
			return path[end+1:], true
		}
	}
	return "", strings.EqualFold(path, key)
}

func scalar(v any) string {
	switch v := v.(type) {
	case string:
		return v
	case json.Number:
		return string(v)
	case bool:
		return strconv.FormatBool(v)
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64)
	case int:
		return strconv.Itoa(v)
	}
	return ""
}
