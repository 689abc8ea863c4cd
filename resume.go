package countersign

import (
	"context"
	"sync"

	"github.com/countersign-dev/countersign/internal/ledger"
)

// resumeLater runs an approved call in the background. If that fails, or its
// tool is not there yet, upkeep tries again.
func (g *Gate) resumeLater(rec *ledger.Call) {
	t := g.registry.find(rec.Tool)
	if rec.Hosted || t == nil {
		return
	}
	if _, busy := g.resuming.LoadOrStore(rec.ID+rec.Digest, struct{}{}); busy {
		return
	}
	g.spawn(func() {
		defer g.resuming.Delete(rec.ID + rec.Digest)
		if _, err := g.resume(context.Background(), rec, t); err != nil {
			g.log.Error("an approved call could not be completed", "call", rec.ID, "error", err)
		}
	})
}

// resume takes an approved call through the pipeline again, with the arguments
// that were stored. Any number may try; claim lets one through.
func (g *Gate) resume(ctx context.Context, rec *ledger.Call, t *tool) (*attempt, error) {
	if t.previews() {
		// Two approved writes to one target must not both pass the preview check
		// before either has run.
		turn, _ := g.turns.LoadOrStore([2]string{rec.Caller.Tenant, t.Name}, new(sync.Mutex))
		turn.(*sync.Mutex).Lock()
		defer turn.(*sync.Mutex).Unlock()
		if !rec.Hosted {
			// The wait may have been long enough for the tool to change or go.
			t = g.registry.find(rec.Tool)
			if t == nil {
				return nil, nil
			}
			if taken, err := g.takeTurn(ctx, rec); !taken {
				return nil, err
			}
		}
	}
	a, err := g.revisit(ctx, rec, t, nil)
	if err != nil {
		return nil, err
	}
	if waiting, ok := g.relays.Load(rec.ID); ok {
		a.call.Meta, a.call.Relay = waiting.(*Call).Meta, waiting.(*Call).Relay
	}
	return a, a.proceed(ctx)
}

// revisit starts a new attempt at a stored call, with its own arguments unless
// others are given.
func (g *Gate) revisit(ctx context.Context, rec *ledger.Call, t *tool, arguments []byte) (*attempt, error) {
	a := &attempt{gate: g, set: g.settings.Load(), tool: t, rec: *rec, approved: rec.Digest}
	a.scrubber = a.set.scrubber.For(rec.Tool)
	var err error
	if arguments != nil {
		a.rec.Preview = ""
	} else if arguments, err = g.storedArguments(rec); err != nil {
		return nil, err
	}
	if a.call.Meta, err = g.unseal(rec.ID, rec.Meta); err != nil {
		return nil, err
	}
	if err := a.loadRun(ctx); err != nil {
		return nil, err
	}
	if t.server != rec.Server || !t.visible(rec.Caller) {
		a.refuse(Denied, RuleUnknownTool, "the tool is no longer the one that was called, or no longer open to this caller")
	}
	if g.revoked != nil {
		revoked, err := g.revoked(ctx, rec.Record)
		if err != nil {
			return nil, err
		}
		if revoked {
			a.refuse(Denied, "caller-revoked", "the caller that made this call has lost its access since")
		}
	}
	a.validate(arguments)
	return a, nil
}

// storedArguments returns a call's arguments as they were before scrubbing.
func (g *Gate) storedArguments(rec *ledger.Call) ([]byte, error) {
	if rec.Sealed == nil {
		return rec.Arguments, nil
	}
	return g.unseal(rec.ID, rec.Sealed)
}
