package countersign

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/policy"
)

// standingWindow is how long a standing run's budgets count for.
const standingWindow = time.Hour

const standingPrefix = "standing_"

func standingRun(c Caller) string { return standingPrefix + hashOf(c.Tenant, c.Name, c.User)[:24] }

func isStanding(run string) bool { return strings.HasPrefix(run, standingPrefix) }

func missingRun(id string) error { return fmt.Errorf("%w: there is no run %.80q", ErrNotFound, id) }

// family returns a run that the caller may reach and its family's root, as
// copies that get makes. For a run with no parent they are one copy.
func (g *Gate) family(get func(id string) (*ledger.RunState, error), caller Caller, id string) (run, root *ledger.RunState, err error) {
	if wellFormed(id) {
		if run, err = get(id); err != nil {
			return nil, nil, err
		}
	}
	now := g.store.Now()
	if run == nil && id == standingRun(caller) {
		run = &ledger.RunState{Run: Run{ID: id, Caller: caller, Standing: true, Since: now, Created: now, Active: now}}
	}
	if run == nil || !reaches(caller, &run.Run) {
		return nil, nil, missingRun(id)
	}
	renew(run, now)
	root = run
	if ledger.Root(id) != id {
		if root, err = get(ledger.Root(id)); root == nil {
			return nil, nil, errors.Join(missingRun(id), err)
		}
	}
	return run, root, nil
}

// renew starts a standing run's counters again once its hour is over.
func renew(run *ledger.RunState, now time.Time) {
	if run.Standing && now.Sub(run.Since) >= standingWindow {
		run.Used, run.Since, run.Repeats = policy.Usage{}, now, 0
	}
	if now.Before(run.Since) {
		run.Since = now // the clock has been set back, perhaps by years
	}
}

func viewOf(run, root *ledger.RunState, now time.Time) policy.Run {
	view := policy.Run{ID: run.ID, Tainted: root.Taint != nil, Private: root.Private, Usage: run.Used}
	if run.Standing {
		view.Renews = run.Since.Add(standingWindow)
	} else {
		view.Age = now.Sub(run.Since)
	}
	return view
}

// recent is family outside a transaction. An empty id is the standing run.
func (g *Gate) recent(ctx context.Context, caller Caller, id string) (run, root *ledger.RunState, err error) {
	if id == "" {
		id = standingRun(caller)
	}
	return g.family(func(id string) (*ledger.RunState, error) { return g.store.Run(ctx, id) }, caller, id)
}

func (a *attempt) loadRun(ctx context.Context) (err error) {
	a.traced = false // a reset may have put the evidence out of reach
	a.run, a.root, err = a.gate.recent(ctx, a.rec.Caller, a.rec.Run)
	if errors.Is(err, ErrNotFound) {
		a.refuse(Invalid, "unknown-run", fmt.Sprintf("there is no run %.80q; use the id of a run that a harness opened, or none", a.scrubber.Text(a.rec.Run)))
		a.rec.Run = ""
		return nil
	}
	return err
}

// changeRun runs a step on the latest state of a run. An empty id is the
// caller's standing run.
func (g *Gate) changeRun(ctx context.Context, caller Caller, id string, step func(tx ledger.Tx, run, root *ledger.RunState) error, locks ...string) error {
	if id == "" {
		id = standingRun(caller)
	}
	return g.store.Update(ctx, append(locks, ledger.Root(id)), func(tx ledger.Tx) error {
		run, root, err := g.family(tx.Run, caller, id)
		if err != nil {
			return err
		}
		return step(tx, run, root)
	})
}

// RunOptions describe a new run.
type RunOptions struct {
	// Input is the conversation's first input.
	Input
	// Parent makes the run a child, for a sub-agent. A family shares its taint,
	// evidence and stop switch; each member has its own budgets.
	Parent string
	// Name is the harness's own name for the conversation. Opening a name again
	// returns the same run, and tells it the Input.
	Name string
	// Agent, if set, is the only agent that may use the run.
	Agent string
}

// OpenRun starts a conversation. It needs the Harness role, so that a model
// cannot leave its taint and budgets behind.
func (g *Gate) OpenRun(ctx context.Context, harness Caller, opts RunOptions) (Run, error) {
	if err := errors.Join(need(harness, Harness), opts.check()); err != nil {
		return Run{}, err
	}
	id := strings.ToLower(rand.Text())
	if opts.Name != "" {
		id = hex.EncodeToString(g.sign("run", harness.Tenant, harness.Name, harness.User, opts.Name)[:13])
	}
	if opts.Parent == "" {
		id = "run_" + id
	} else if _, _, err := g.recent(ctx, harness, opts.Parent); err == nil {
		id = ledger.Root(opts.Parent) + "." + id
	} else {
		return Run{}, err
	}
	var opened Run
	err := g.store.Update(ctx, []string{ledger.Root(id)}, func(tx ledger.Tx) error {
		existing, err := tx.Run(id)
		if err != nil {
			return err
		}
		now := g.store.Now()
		fresh := &ledger.RunState{Run: Run{ID: id, Caller: harness, Agent: opts.Agent, Since: now, Created: now, Active: now}}
		run, root, err := g.family(func(wanted string) (*ledger.RunState, error) {
			if wanted == id && existing == nil {
				return fresh, nil
			}
			return tx.Run(wanted)
		}, harness, id)
		if err != nil {
			return err
		}
		if existing == nil {
			tx.Append(g.runEvent("run-opened", harness, run))
			tx.PutRun(run)
		}
		err = g.tell(tx, harness, run, root, opts.Input)
		opened = shownRun(run, root)
		return err
	})
	return opened, err
}

func shownRun(run, root *ledger.RunState) Run {
	shown := run.Run
	shown.Taint, shown.Private, shown.Stop = root.Taint, root.Private, root.Stop
	return shown
}

// Run returns a run that the caller uses or oversees. An empty id is the
// caller's standing run.
func (g *Gate) Run(ctx context.Context, caller Caller, id string) (Run, error) {
	if err := need(caller, Agent, Harness, Approver, Admin); err != nil {
		return Run{}, err
	}
	run, root, err := g.recent(ctx, caller, id)
	if err != nil {
		return Run{}, err
	}
	return shownRun(run, root), nil
}

// Runs lists runs for an approver or an admin, the most recently active first,
// to the minute. The limit defaults to 100, and is at most 1000.
func (g *Gate) Runs(ctx context.Context, viewer Caller, offset, limit int) ([]Run, error) {
	if err := need(viewer, Approver, Admin); err != nil {
		return nil, err
	}
	query := ledger.RunQuery{Offset: max(offset, 0), Limit: pageSize(limit)}
	query.Tenant, query.User = scopeOf(viewer)
	states, err := g.store.Runs(ctx, query)
	if err != nil {
		return nil, err
	}
	runs := make([]Run, len(states))
	for i, run := range states {
		root := run
		if ledger.Root(run.ID) != run.ID {
			if _, root, err = g.recent(ctx, viewer, run.ID); err != nil {
				return nil, err
			}
		}
		renew(run, g.store.Now())
		runs[i] = shownRun(run, root)
	}
	return runs, nil
}

// ResetRun makes a standing run clean, with new budgets, for when its agent has
// started a new conversation. An empty id is the harness's own. Any other run
// is one conversation, whose taint only grows.
func (g *Gate) ResetRun(ctx context.Context, caller Caller, id string) error {
	if err := need(caller, Harness, Approver, Admin); err != nil {
		return err
	}
	return g.changeRun(ctx, caller, id, func(tx ledger.Tx, run, _ *ledger.RunState) error {
		if !run.Standing {
			return fmt.Errorf("%w: only a standing run can be reset; start a new conversation instead", ErrConflict)
		}
		*run = ledger.RunState{Run: run.Run, Epoch: run.Epoch + 1}
		run.Taint, run.Private, run.Title, run.Used, run.Since = nil, false, "", policy.Usage{}, g.store.Now()
		tx.PutRun(run)
		audited(tx, g.runEvent("run-reset", caller, run))
		return nil
	})
}
