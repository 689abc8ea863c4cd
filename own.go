package countersign

import (
	"context"
	"errors"
	"fmt"

	"github.com/countersign-dev/countersign/internal/policy"
	"github.com/countersign-dev/countersign/internal/taint"
)

const (
	kindLookup  = "lookup"
	kindPreview = "preview"
)

// own refuses a call that names something which is not its caller's. What is
// foreign and what is missing get the same words.
func (a *attempt) own(ctx context.Context) error {
	// An owner's look-up must see foreign objects, and nobody else sees its result.
	if a.refused() || a.rec.Kind == kindLookup {
		return nil
	}
	for _, check := range [...]func(context.Context) (bool, error){a.ownsGiven, a.ownsByFunc, a.ownsByLookup} {
		owns, err := check(ctx)
		if err != nil {
			return err
		}
		if !owns {
			a.refuse(Denied, "ownership", "what the arguments name does not exist, or is not yours. Look it up, and use an id from the result")
			return nil
		}
	}
	return nil
}

func (a *attempt) ownsGiven(ctx context.Context) (bool, error) {
	if a.tool.GivenIDs == nil {
		return true, nil
	}
	evidence, err := a.evidence(ctx, evidenceCalls, nil)
	if err != nil {
		return false, err
	}
	for _, path := range a.tool.GivenIDs {
		for _, id := range taint.Values(a.in.Args, path) {
			if !taint.Given(id, evidence) {
				return false, nil
			}
		}
	}
	return true, nil
}

func (a *attempt) ownsByFunc(ctx context.Context) (bool, error) {
	if a.tool.Owns == nil {
		return true, nil
	}
	check := a.tool.standIn(func(ctx context.Context, req Request) (Output, error) {
		owns, err := a.tool.Owns(ctx, req)
		return Output{Data: map[string]bool{"owns": owns}}, err
	})
	b, err := a.inner(ctx, kindLookup, check, a.raw, false)
	if err != nil || !a.ran(b) || !a.answered(b) {
		return false, err
	}
	answer, _ := resultValue(b.result).(map[string]any)
	return b.rec.Status == OK && answer["owns"] == true, nil
}

func (a *attempt) ownsByLookup(ctx context.Context) (bool, error) {
	if a.tool.owner == nil {
		return true, nil
	}
	b, err := a.lookUp(ctx, kindLookup, a.tool.owner, false)
	if err != nil || b == nil || !a.answered(b) || b.rec.Status != OK {
		return false, err
	}
	owns, _ := a.tool.owner.then.Holds(a.with("result", resultValue(b.result))) // an error is a no
	return owns, nil
}

// lookUp calls a companion tool. It returns nil if that could not run, having
// refused a.
func (a *attempt) lookUp(ctx context.Context, kind string, l *lookup, shown bool) (*attempt, error) {
	t := a.gate.registry.find(l.tool)
	if !t.looksUp() {
		a.refuse(Denied, kind, fmt.Sprintf("its %s needs %s, which is not available as a read tool", kind, l.tool))
		return nil, nil
	}
	if shown && !t.visible(a.rec.Caller) {
		a.refuse(Denied, kind, "its preview is read with a tool that this caller may not use, so only a person can see it")
		return nil, nil
	}
	arguments, err := evaluate(l.arguments, &a.in)
	if err != nil {
		a.refuse(Denied, kind, fmt.Sprintf("the arguments of its %s could not be evaluated (%s)", kind, a.brief(err.Error())))
		return nil, nil
	}
	b, err := a.inner(ctx, kind, t, arguments.Append(nil), shown)
	if err != nil || !a.ran(b) {
		return nil, err
	}
	return b, nil
}

// ran reports whether the inner call b reached its tool, and refuses a for the
// same reason if not.
func (a *attempt) ran(b *attempt) bool {
	if b.refused() {
		a.refuse(Denied, b.rec.Rule, b.rec.Reason)
	}
	return !b.refused()
}

// answered reports whether the owner's look-up b got an answer, and refuses a if
// not. Any answer but yes must look the same, whatever error it came as.
func (a *attempt) answered(b *attempt) bool {
	if errors.Is(b.failure, ErrNotStarted) || outcomeOpen(b.failure) {
		a.refuse(Denied, kindLookup, "whose it is could not be checked, because the look-up gave no answer; that may pass")
		return false
	}
	return true
}

// standIn returns a read tool that runs one of t's own functions on arguments
// that have passed t's checks.
func (t *tool) standIn(run func(context.Context, Request) (Output, error)) *tool {
	return &tool{server: t.server, trustedWhen: t.trustedWhen, Tool: Tool{
		Name: t.Name, Risk: Read, Run: run, Trusted: t.Trusted, Unvouching: true, Private: t.Private, Dirs: t.Dirs, Timeout: t.Timeout, MaxResult: t.MaxResult,
	}}
}

// with returns the call's input with one more variable.
func (a *attempt) with(name string, value any) *policy.Input {
	in := a.in
	in.Extra = map[string]any{name: value}
	return &in
}
