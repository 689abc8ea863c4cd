package countersign

import (
	"context"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/policy"
)

// decide gathers what the policy needs and records its verdict. It works from a
// recent state of the run, which claim checks again.
func (a *attempt) decide(ctx context.Context) error {
	if a.refused() {
		return nil
	}
	in, rules := &a.in, a.set.rules
	in.Run, in.Grants = a.view(a.run, a.root), nil
	if a.rec.Taint == nil {
		a.rec.Taint = a.root.Taint
	}
	a.rec.Private = in.Run.Private
	if in.Run.Tainted {
		if err := a.trace(ctx); err != nil {
			return err
		}
	}

	d := a.judge()
	if d.Verdict == Ask || d.Verdict == Block {
		// A person is shown where each destination came from, in a clean run too.
		if err := a.trace(ctx); err != nil {
			return err
		}
		if a.approved == "" && a.parent == nil {
			var err error
			if in.Grants, err = a.grants(ctx); err != nil {
				return err
			}
			if in.Grants != nil {
				d = rules.Decide(in)
			}
		}
	}
	a.adopt(d)
	return nil
}

// judge is the policy's decision on the attempt's input as it stands.
func (a *attempt) judge() policy.Decision {
	in, rules := &a.in, a.set.rules
	var unpriced *policy.Decision
	in.Charges = nil
	if !a.dryRun() && (a.parent == nil || a.tool.Price > 0) {
		in.Charges, unpriced = rules.Charges(a.rec.Tool, in.Args, a.tool.Price)
	}
	if unpriced != nil {
		return *unpriced
	}
	return rules.Decide(in)
}

// adopt makes d the call's decision.
func (a *attempt) adopt(d policy.Decision) {
	d.Reason = a.brief(d.Reason)
	a.rec.Decision, a.rec.Observed = a.set.enforced(d)
	a.rec.Destinations = slices.Clone(a.in.Destinations)
	for i := range a.rec.Destinations {
		a.rec.Destinations[i].Value = a.scrubber.Text(a.rec.Destinations[i].Value)
	}
	// What the gate does for itself never waits for a person.
	if a.rec.Verdict == Deny || a.rec.Verdict != Allow && a.parent != nil {
		a.refuse(Denied, d.Rule, d.Reason)
	}
}

// brief scrubs text that quotes values of any length, and only then cuts out its
// middle.
func (a *attempt) brief(text string) string {
	const end = 250
	if text == "" {
		return ""
	}
	text = a.scrubber.Text(text)
	if len(text) <= 2*end {
		return text
	}
	return strings.ToValidUTF8(text[:end]+" … "+text[len(text)-end:], "")
}

// enforced returns the decision to act on, and the verdict that observe mode
// set aside, if it did.
func (s *settings) enforced(d policy.Decision) (_ policy.Decision, observed Verdict) {
	if s.Observe && d.Verdict != Allow && d.Rule != policy.RuleStop {
		observed, d.Verdict = d.Verdict, Allow
	}
	return d, observed
}

// view returns a run's state as it bears on this call. A call that was written
// in a tainted run stays tainted, though the run is reset while it waits.
func (a *attempt) view(run, root *ledger.RunState) policy.Run {
	view := viewOf(run, root, a.gate.store.Now())
	view.Tainted = view.Tainted || a.rec.Taint != nil
	view.Private = view.Private || a.rec.Private
	if a.counts() && run.Last == a.rec.Fingerprint {
		view.Repeats = run.Repeats
	}
	return view
}

// counts reports whether the attempt is one of the model's calls in a row.
func (a *attempt) counts() bool { return a.rec.Fingerprint != "" && !a.rec.Stored }
