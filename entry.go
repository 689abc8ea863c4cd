package countersign

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/ledger"
)

// event starts the log's entry for something that a caller did.
func (g *Gate) event(event string, caller Caller) *audit.Entry {
	return &audit.Entry{Time: g.store.Now(), Event: event, Tenant: caller.Tenant, Caller: caller.Name, User: caller.User}
}

// runEvent is event for something done to a run. It is logged in the run's tenant.
func (g *Gate) runEvent(event string, caller Caller, run *ledger.RunState) *audit.Entry {
	e := g.event(event, caller)
	e.Tenant, e.Run = run.Caller.Tenant, run.ID
	return e
}

func (g *Gate) grantEvent(event string, caller Caller, grant *Grant) *audit.Entry {
	e := g.event(event, caller)
	e.Tenant, e.Run, e.Tool, e.Grant = grant.Tenant, grant.Run, grant.Tool, grant.ID
	return e
}

func boundArguments(scrubbed []byte) (json.RawMessage, *audit.Cut) {
	return audit.Bound(scrubbed, audit.MaxArguments)
}

// entry starts the log's entry for a step in a call's life.
func (g *Gate) entry(event string, rec *ledger.Call) *audit.Entry {
	e := g.event(event, rec.Caller)
	e.Call, e.Kind, e.Parent, e.Run = rec.ID, rec.Kind, rec.Parent, rec.Run
	e.Tool, e.Server, e.Risk, e.Status = rec.Tool, rec.Server, string(rec.Risk), string(rec.Status)
	e.Verdict, e.Observed, e.Rule, e.Grant = string(rec.Verdict), string(rec.Observed), rec.Rule, rec.Grant
	e.Digest, e.Tainted, e.Private = rec.Digest, rec.Taint != nil, rec.Private
	if n := len(rec.Approvals); n > 0 {
		e.Approver, e.Override = rec.Approvals[n-1].By, rec.Approvals[n-1].Override
	}
	return e
}

// attemptEntry is entry with all that the decision rested on.
func (a *attempt) attemptEntry(event string, rec *ledger.Call) *audit.Entry {
	const mostDestinations = 64
	e := a.gate.entry(event, rec)
	e.Reason, e.Script, e.Arguments, e.ArgumentsCut = rec.Reason, rec.Script, a.logged, a.loggedCut
	for _, d := range rec.Destinations[:min(len(rec.Destinations), mostDestinations)] {
		e.Destinations = append(e.Destinations, audit.Destination{Argument: d.Argument, Value: fmt.Sprintf("%.256s", d.Value), Origin: string(d.Origin)})
	}
	return e
}

// audited appends what a person or a harness did, and makes it durable.
func audited(tx ledger.Tx, entry *audit.Entry) {
	tx.Append(entry)
	tx.Sync()
}

// Note puts on record, durably, something that an approver is about to do to a
// run outside the gate, such as applying its workspace. If it fails, do not do it.
func (g *Gate) Note(ctx context.Context, approver Caller, run, event string, details map[string]any) error {
	if err := need(approver, Approver); err != nil {
		return err
	}
	plain, err := encode(details)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return g.changeRun(ctx, approver, run, func(tx ledger.Tx, run, _ *ledger.RunState) error {
		if run.Caller.Tenant != approver.Tenant {
			return missingRun(run.ID)
		}
		entry := g.runEvent(event, approver, run)
		entry.Approver = approver.Name
		entry.Arguments, entry.ArgumentsCut = boundArguments(g.settings.Load().scrubber.JSON(plain))
		audited(tx, entry)
		return nil
	})
}
