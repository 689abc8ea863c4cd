package countersign

import (
	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/policy"
	"github.com/countersign-dev/countersign/internal/taint"
)

// A Situation is a state of a run to suppose, for [Gate.Explain].
type Situation struct {
	// Tainted and Private say that the run has seen untrusted and private data.
	Tainted, Private bool
	// Calls and ExternalCalls are what it has used of its budgets.
	Calls, ExternalCalls int64
	// Request is what the user asked for.
	Request string
	// Origins says where destinations came from, by value, if neither Request
	// nor the policy vouches for them: "request", "trusted", "link" or "untrusted".
	Origins map[string]string
}

// Explain returns the record that a call would start with: its risk, verdict,
// rule and destinations, and a Status if it would be refused or wait. Nothing is
// run, stored or read from the store, so grants, ownership look-ups, previews,
// stop switches and daily totals play no part. Observe mode is ignored.
func (g *Gate) Explain(caller Caller, call Call, s Situation) Record {
	a := g.begin(caller, call)
	a.findTool()
	a.validate(call.Arguments)
	if !a.refused() {
		a.in.Run = policy.Run{ID: a.rec.Run, Tainted: s.Tainted, Private: s.Private, Usage: policy.Usage{Calls: s.Calls, ExternalCalls: s.ExternalCalls}}
		taint.Trace(a.in.Destinations, taint.Evidence{Requests: []string{s.Request}, List: a.set.trusted})
		for i, d := range a.in.Destinations {
			if origin, ok := s.Origins[d.Value]; ok && !d.Origin.Vouched() {
				a.in.Destinations[i].Origin = taint.Origin(origin)
			}
		}
		a.adopt(a.judge())
		if a.rec.Observed != "" {
			a.rec.Verdict, a.rec.Observed = a.rec.Observed, ""
		}
		a.rec.Status = map[Verdict]Status{Deny: Denied, Block: Blocked, Ask: Pending}[a.rec.Verdict]
	}
	a.rec.ID, a.rec.Private = "", s.Private
	if s.Tainted {
		a.rec.Taint = &ledger.Source{Name: "supposed"}
	}
	return a.rec.Record
}
