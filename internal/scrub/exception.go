package scrub

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

// An Exception lets through the pattern matches that meet all of its fields.
// It needs a Kind or a Value, and never applies to known values.
type Exception struct {
	Kind  string // a kind as placeholders name it, such as "jwt"
	Value string // a regular expression, searched for in the text that would be masked
	Tool  string // a glob; the exception then holds only through [Scrubber.For]
}

type exception struct {
	Exception
	value *regexp.Regexp
}

func (e Exception) compile() (exception, error) {
	compiled := exception{Exception: e}
	if e.Kind == "" && e.Value == "" {
		return compiled, errors.New("set kind, value or both")
	}
	if e.Kind != "" && !slices.Contains(kinds(), e.Kind) {
		return compiled, fmt.Errorf("unknown kind %q; the kinds are %s", e.Kind, strings.Join(kinds(), ", "))
	}
	if _, err := path.Match(e.Tool, ""); err != nil {
		return compiled, fmt.Errorf("tool %q is not a valid glob: %w", e.Tool, err)
	}
	if e.Value == "" {
		return compiled, nil
	}
	var err error
	if compiled.value, err = regexp.Compile(e.Value); err != nil {
		return compiled, fmt.Errorf("value is not a valid regular expression: %w", err)
	}
	if e.Kind == "" && compiled.value.MatchString("") {
		return compiled, fmt.Errorf("value %q matches empty text, so it is too broad; narrow it or set kind", e.Value)
	}
	return compiled, nil
}

func (e exception) covers(tool string) bool {
	if e.Tool == "" {
		return true
	}
	matched, _ := path.Match(e.Tool, tool) // compile has checked the glob
	return matched && tool != ""
}

func (s *Scrubber) excepted(kind string, value []byte) bool {
	for _, e := range s.exceptions {
		if (e.Kind == "" || e.Kind == kind) && e.covers(s.tool) && (e.value == nil || e.value.Match(value)) {
			return true
		}
	}
	return false
}
