package countersign

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/countersign-dev/countersign/internal/schema"
)

// Func returns t with its schema and its Run made from fn. In is a struct whose
// json and jsonschema tags give the schema. Out is a string, an [Output], or a
// value to return as JSON.
//
// An error from fn is shown to the model as the tool's failure. If it wraps
// [ErrUnknown] or a context's error, or fn panics or outlives its timeout, a
// write's outcome is Unknown instead.
func Func[In, Out any](t Tool, fn func(context.Context, Caller, In) (Out, error)) Tool {
	if t.InputSchema == nil {
		t.InputSchema, t.err = schema.For[In]()
	}
	typed := Typed(fn)
	t.Run = func(ctx context.Context, req Request) (Output, error) {
		out, err := typed(ctx, req)
		if err != nil {
			if outcomeOpen(err) || errors.Is(err, ErrNotStarted) {
				return Output{}, err
			}
			return Output{Text: err.Error(), Failed: true}, nil
		}
		switch out := any(out).(type) {
		case Output:
			return out, nil
		case string:
			return Output{Text: out}, nil
		}
		return Output{Data: out}, nil
	}
	return t
}

// outcomeOpen reports whether a function's error leaves open what it did.
func outcomeOpen(err error) bool {
	return errors.Is(err, ErrUnknown) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}

// Typed adapts a function on decoded arguments for [Tool.Preview], [Tool.Owns]
// or [Tool.Undo]. The result returns when its context ends, even if fn does not.
func Typed[In, Out any](fn func(context.Context, Caller, In) (Out, error)) func(context.Context, Request) (Out, error) {
	type answer struct {
		out Out
		err error
	}
	return func(ctx context.Context, req Request) (none Out, _ error) {
		var in In
		if err := json.Unmarshal(req.Arguments, &in); err != nil {
			return none, fmt.Errorf("%w: %w", ErrNotStarted, err)
		}
		answered := make(chan answer, 1)
		go func() {
			var a answer
			defer func() { answered <- a }()
			defer recovered(&a.err)
			a.out, a.err = fn(ctx, req.Caller, in)
		}()
		select {
		case a := <-answered:
			return a.out, a.err
		case <-ctx.Done():
			return none, ctx.Err()
		}
	}
}

// recovered turns a tool's panic into an error. Defer it.
func recovered(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("%w: the tool panicked: %v", ErrUnknown, p)
	}
}

// maxDiffLines bounds a comparison, which takes hundreds of bytes for each line.
const maxDiffLines = 250_000

// Diff returns a preview that shows a change to the named text, as a unified
// diff. Of texts with too many lines to compare, it shows the new one.
func Diff(name, before, after string) string {
	if before == after {
		return "No change to " + name + "."
	}
	if strings.Count(before, "\n")+strings.Count(after, "\n") > maxDiffLines {
		// The hash makes the preview change with its target.
		return fmt.Sprintf("%s has too many lines to compare. All of its %d bytes (hash %.16s) would be replaced by:\n%s", name, len(before), hashOf(before), after)
	}
	return udiff.Unified(name, name, before, after)
}
