package countersign

import (
	"context"
	"errors"
	"time"

	"github.com/countersign-dev/countersign/internal/ledger"
)

const (
	upkeepInterval = 500 * time.Millisecond
	// resumeRetry is how long after an approval any node may take the call up.
	resumeRetry = 2 * time.Second
)

// upkeep does, until the gate closes, what no caller is waiting to do.
func (g *Gate) upkeep() {
	ctx := context.Background()
	ticker := time.NewTicker(upkeepInterval)
	defer ticker.Stop()
	for failing := false; ; {
		select {
		case <-g.closing:
			return
		case <-ticker.C:
		}
		err := errors.Join(g.tend(ctx), g.refreshPins(ctx))
		if err != nil && !failing {
			g.log.Error("upkeep failed, and will be tried again", "error", err)
		}
		failing = err != nil
	}
}

// tend deals with each call whose time has come or whose node has died.
func (g *Gate) tend(ctx context.Context) error {
	const batch = 256
	for !g.closed() {
		due, err := g.store.Due(ctx, batch)
		if err != nil {
			return err
		}
		for _, rec := range due {
			if rec, err = g.change(ctx, rec, g.lapse); err != nil {
				return err
			}
			if rec.Ready {
				g.resumeLater(rec)
			}
		}
		if len(due) < batch {
			break
		}
	}
	return nil
}

// overdue reports whether a call has waited past its expiry. An approval that
// nobody has claimed expires with it.
func overdue(rec *ledger.Call, now time.Time) bool {
	return (rec.Status.Decidable() || rec.Ready) && !now.Before(rec.Expires)
}

// lapse is the step that time, or the death of its node, takes on a call.
func (g *Gate) lapse(tx ledger.Tx, rec *ledger.Call) error {
	now := g.store.Now()
	orphaned := rec.Node == ledger.Orphaned
	switch {
	case overdue(rec, now):
		g.conclude(tx, rec, Expired, "it was not approved and run in time")
	case !orphaned && (rec.Due.IsZero() || now.Before(rec.Due)):
		return nil
	case rec.Ready:
		rec.Due = now.Add(resumeRetry)
	case rec.Status == Running && (rec.Advisory || rec.Risk == Read):
		rec.Joinable, rec.Key, rec.Unreported = false, "", true
		g.conclude(tx, rec, Error, "no outcome was reported")
	case rec.Status == Running:
		rec.Unreported = true
		g.conclude(tx, rec, Unknown, "no outcome was reported")
	case orphaned:
		// The result may not have reached its caller.
		rec.Node, rec.Joinable, rec.Due = 0, true, now.Add(g.settings.Load().Expire)
	default:
		rec.Joinable, rec.Due = false, time.Time{}
	}
	put(tx, rec)
	return nil
}

// persist keeps trying a step that must not be lost, until the gate closes.
func (g *Gate) persist(what string, try func(context.Context) error) {
	g.spawn(func() {
		for pause, last := 50*time.Millisecond, false; ; pause = min(2*pause, time.Second) {
			select {
			case <-time.After(pause):
			case <-g.closing:
				last = true
			}
			err := try(context.Background())
			if err != nil && last {
				g.log.Error("could not "+what, "error", err)
			}
			if err == nil || last {
				return
			}
		}
	})
}
