package countersign

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/taint"
)

const (
	// maxOutputBytes is the most that a tool may return.
	maxOutputBytes = 64 << 20
	// keptResultBytes is the size up to which every result is stored whole.
	keptResultBytes = 8 << 10
)

// execute runs a claimed call's tool and records the outcome. It is the only
// place where a tool runs.
func (a *attempt) execute(caller context.Context) error {
	ctx := caller
	if a.rec.Stored {
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(context.WithoutCancel(caller))
		defer cancel(nil)
		id, run := a.rec.ID, a.rec.Run
		stop := context.AfterFunc(caller, func() {
			if errors.Is(context.Cause(caller), ErrCanceled) {
				cancel(ErrCanceled)
			}
			a.gate.letGo(id, run, false)
		})
		defer stop()
	}
	keepUndo := a.prepareUndo(ctx)
	began := time.Now()
	out, err := a.invoke(ctx)
	took := time.Since(began)
	a.failure = err
	keepUndo(out, err)
	return a.finish(caller, out, err, took)
}

func (a *attempt) invoke(ctx context.Context) (out Output, err error) {
	ctx, cancel := context.WithTimeout(ctx, a.tool.Timeout)
	defer cancel()
	req := a.request()
	if tracer := a.gate.tracer; tracer != nil {
		var end func(bool)
		ctx, req.Meta, end = tracer.Run(ctx, a.rec.ID, a.toolName(), req.Meta, cmp.Or(a.parent, a).call.Meta)
		defer func() { end(err != nil || out.Failed) }()
	}
	defer recovered(&err)
	out, err = a.tool.Run(ctx, req)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("it did not answer in time: %w", err)
	}
	return out, err
}

// finish scrubs and labels a tool's output, and commits its taint, outcome and
// record together. Only then may the result be released.
func (a *attempt) finish(caller context.Context, out Output, failure error, took time.Duration) error {
	g, rec := a.gate, &a.rec
	status, result := outcomeOf(out, failure, rec.Risk != Read)
	unstarted := errors.Is(failure, ErrNotStarted)
	a.result = a.scrubber.JSON(result)
	if now := g.settings.Load(); now != a.set {
		// The tool may have used a token that was issued while it ran.
		a.result = now.scrubber.For(rec.Tool).JSON(a.result)
	}
	rec.Untrusted = (rec.Untrusted || out.Untrusted) && !unstarted
	rec.Confidential = rec.Confidential || out.Private
	if out.Untrusted {
		rec.Fields = nil
	}
	rec.Result = a.result
	if len(a.result) > keptResultBytes {
		if rec.Shown {
			rec.Evidence = taint.Condense(a.result, rec.Fields...)
		}
		if !rec.Stored && (len(a.result) <= rec.Limit || !rec.Shown) {
			rec.Result = nil
		}
	}
	logged, loggedCut := audit.Bound(a.result, audit.MaxResult)

	var ended ledger.Call
	abandoned := false
	step := func(tx ledger.Tx) error {
		ended = *rec
		if rec.Hosted {
			stored, err := tx.Call(rec.ID)
			if err != nil {
				return err
			}
			if err := reportable(stored); err != nil {
				return err
			}
		} else if rec.Stored && (abandoned || rec.Node != g.store.Node()) {
			// A try that seemed to fail may have committed, or the other nodes may
			// have given this one up, and a person freed the key.
			stored, err := tx.Call(rec.ID)
			if stored == nil || stored.Status != Running && !stored.Unreported {
				return err
			}
			ended.Key, ended.Joinable = stored.Key, ended.Joinable && stored.Joinable
		}
		run, root, err := g.family(tx.Run, rec.Caller, rec.Run)
		if err != nil {
			return err
		}
		g.label(tx, root, &ended)
		if unstarted {
			ended.Key, ended.Wrote = "", false
			if err := a.reserved.giveBack(tx, run); err != nil {
				return err
			}
		}
		switch {
		case unstarted && a.approved == "":
			ended.Joinable = false // a retry should try again
		case ended.Stored && (abandoned || caller.Err() != nil):
			ended.Joinable = true // its caller will not hear of it
		}
		g.end(&ended, status)
		// Without a key, a retry finds a write only if this node says that its
		// result was not delivered, or dies before it can.
		keylessWrite := rec.Risk != Read && rec.Key == "" && !unstarted
		if keylessWrite && ended.Stored && !ended.Joinable && a.call.Deliver != nil {
			ended.Node = g.store.Node()
		}

		var entry *audit.Entry
		if ended.Stored {
			entry = g.entry(audit.EventOutcome, &ended)
		} else {
			entry = a.attemptEntry(audit.EventCall, &ended)
			entry.Cost, ended.Arguments, ended.Sealed = int64(a.tool.Price), a.logged, nil
		}
		entry.Result, entry.ResultCut, entry.Taints = logged, loggedCut, ended.Taints
		entry.DurationMS = float64(took.Microseconds()) / 1000
		tx.Append(entry)
		put(tx, &ended)
		if a.approved != "" {
			tx.Sync()
		}
		return nil
	}
	err := g.store.Update(caller, a.locks(), step)
	if err == nil {
		a.rec = ended
		return nil
	}
	if rec.Hosted {
		return err
	}
	if !rec.Stored || rec.Risk == Read {
		err = fmt.Errorf("the result is withheld, because it could not be recorded: %w", err)
	} else {
		err = &unrecorded{status: status, cause: err}
	}
	if rec.Stored {
		abandoned = true
		locks := a.locks()
		g.persist("record the outcome of "+rec.ID, func(ctx context.Context) error { return g.store.Update(ctx, locks, step) })
	}
	return err
}

// unrecorded says that a write has ended, and that its outcome is not yet stored.
type unrecorded struct {
	status Status
	cause  error
}

func (u *unrecorded) Error() string {
	return fmt.Sprintf("the tool ended with the status %s, which could not be recorded: %v", u.status, u.cause)
}

// label passes a result's labels to the run that is about to see it.
func (g *Gate) label(tx ledger.Tx, root *ledger.RunState, rec *ledger.Call) {
	if !rec.Shown {
		return
	}
	var source *ledger.Source
	if rec.Untrusted {
		source = &ledger.Source{Call: rec.ID, Name: rec.Tool, At: g.store.Now()}
	}
	if stain(tx, root, source, rec.Confidential) {
		rec.Taints = true
	}
}

// stain makes a run tainted or private, durably, and reports whether it was
// clean until now.
func stain(tx ledger.Tx, root *ledger.RunState, source *ledger.Source, private bool) (tainted bool) {
	tainted = source != nil && root.Taint == nil
	if tainted {
		root.Taint = source
	}
	if tainted || private && !root.Private {
		root.Private = root.Private || private
		tx.PutRun(root)
		tx.Sync()
	}
	return tainted
}

// letGo ends this node's hold on a call for its caller. Unless the result was
// delivered, a retry joins the call from then on.
func (g *Gate) letGo(id, run string, delivered bool) {
	if delivered {
		g.store.Release(id)
		return
	}
	step := func(tx ledger.Tx) error {
		stored, err := tx.Call(id)
		if stored == nil || stored.Node == 0 {
			return err
		}
		stored.Joinable = true
		if stored.Status != Running {
			ended := stored.Ended
			g.end(stored, stored.Status)
			stored.Ended = ended
		}
		put(tx, stored)
		return nil
	}
	update := func(ctx context.Context) error { return g.store.Update(ctx, []string{ledger.Root(run)}, step) }
	if update(context.Background()) != nil {
		g.persist("release "+id, update)
	}
}
