package schema

import (
	"fmt"
	"time"

	"github.com/dlclark/regexp2/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

const patternTime = 500 * time.Millisecond

type pattern struct{ *regexp2.Regexp }

// compilePattern prefers the Unicode dialect, which the specification asks for.
// Real schemas also hold needless escapes such as \_, which only the other allows.
func compilePattern(expr string) (jsonschema.Regexp, error) {
	re, err := regexp2.Compile(expr, regexp2.ECMAScript|regexp2.Unicode)
	if err != nil {
		re, err = regexp2.Compile(expr, regexp2.ECMAScript)
	}
	if err != nil {
		return nil, fmt.Errorf("not an ECMAScript pattern: %w", err)
	}
	re.MatchTimeout = patternTime
	return pattern{re}, nil
}

// MatchString panics when it runs out of time. The validator offers no other
// way out, and under "not" an answer of false would let the value through.
func (p pattern) MatchString(s string) bool {
	matched, err := p.Regexp.MatchString(s)
	if err != nil {
		panic(slowPatternError{p.String()})
	}
	return matched
}

type slowPatternError struct{ expr string }

func (e slowPatternError) Error() string {
	return fmt.Sprintf("checking a value against the pattern %s took too long; send a shorter or simpler value", clip(e.expr, maxExpected))
}
