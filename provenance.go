package countersign

import (
	"context"
	"slices"

	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/taint"
)

// The bounds of a run's evidence. What lies beyond them vouches for nothing.
const (
	evidenceRequests = 64
	evidenceCalls    = 256
	evidenceWrites   = 1024
	evidenceBytes    = 8 << 20
)

// trace finds where each of the call's destinations came from. It looks further
// back only while that could change the verdict.
func (a *attempt) trace(ctx context.Context) error {
	dests := a.in.Destinations
	if a.traced || len(dests) == 0 {
		return nil
	}
	wanting := func(d taint.Destination) bool {
		return !d.Origin.Vouched() && (d.Origin != taint.Link || a.rec.Risk != Read)
	}
	mentions := taint.Mentions(dests)
	for _, calls := range [...]int{0, 16, evidenceCalls} {
		evidence, err := a.evidence(ctx, calls, mentions)
		if err != nil {
			return err
		}
		taint.Trace(dests, evidence)
		if !slices.ContainsFunc(dests, wanting) {
			break
		}
	}
	a.traced = true
	return nil
}

// evidence loads the user's requests, and what the run's latest calls showed
// the model. Results for which a given relevant is false are left out.
func (a *attempt) evidence(ctx context.Context, calls int, relevant func([]byte) bool) (taint.Evidence, error) {
	store, root := a.gate.store, a.root
	e := taint.Evidence{List: a.set.trusted}
	var err error
	e.Requests, err = ledger.DecodeAll[string](store.Docs(ctx, ledger.DocQuery{Kind: requestKind, Scope: requestScope(root), Limit: evidenceRequests}))
	if err != nil || calls == 0 {
		return e, err
	}
	results, err := store.Calls(ctx, ledger.CallQuery{Run: root.ID, Limit: calls, Evidence: true, Holding: relevant, Bytes: evidenceBytes})
	if err != nil || len(results) == 0 {
		return e, err
	}
	// Writes are read second, so that none that a result could reflect is missed.
	written, cut, err := store.Writes(ctx, root.ID, evidenceWrites, evidenceBytes)
	if err != nil {
		return e, err
	}
	// A result can repeat what the model stored earlier, so none vouches unless
	// all that the tainted model stored is known.
	complete := !cut || len(written) > 0 && written[len(written)-1].Epoch != root.Epoch
	written = slices.DeleteFunc(written, func(w *ledger.Write) bool { return w.Epoch != root.Epoch || w.ID == a.rec.ID })
	e.Written = make([]*taint.Write, len(written))
	for i, w := range written {
		e.Written[i] = &w.Write
	}

	for _, c := range results {
		source := taint.Source{Call: c.ID, Tool: c.Tool, Arguments: c.Arguments, Result: c.Evidence}
		if source.Result == nil {
			source.Result = c.Result
		}
		// Without the arguments, an echo of them cannot be told from a finding.
		if !c.Shown || c.Epoch != root.Epoch || source.Result == nil || c.Arguments == nil {
			continue
		}
		if complete && !root.Forgotten && c.Status == OK && !c.Unvouching {
			source.Trusted, source.Fields = !c.Untrusted, c.Fields
		}
		source.Computed = c.Unvouching && c.Taint != nil
		for _, w := range written {
			// Ids keep their order though the clock is set back.
			if w.ID < c.ID || !w.Created.After(c.Ended) {
				break
			}
			source.LaterWrites++
		}
		e.Sources = append(e.Sources, source)
	}
	return e, nil
}
