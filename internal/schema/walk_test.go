package schema

import (
	"errors"
	"slices"
	"testing"
)

func TestPatternsShareOneAllowanceOfTime(t *testing.T) {
	s, err := Compile([]byte(`{"properties":{"v":{"items":{"pattern":"a"}}}}`), Options{})
	if err != nil {
		t.Fatal(err)
	}
	args := map[string]any{"v": slices.Repeat([]any{"a"}, 50_000)}
	nearlySpent := walker{schema: s, args: args, limit: baseSteps, patternTime: allPatternsTime}
	if err := nearlySpent.walk(args, s.root.applied); !errors.Is(err, errTooCostly) {
		t.Errorf("got %v", err)
	}
}
