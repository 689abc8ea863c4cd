package countersign

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/policy"
)

// admits takes one call from the caller's rate.
func (s *settings) admits(c Caller) bool {
	perSecond := s.rules.Budgets().CallsPerSecond
	if perSecond == Unlimited || s.Observe {
		return true
	}
	key := [2]string{c.Tenant, c.Name}
	limiter, ok := s.limiters.Load(key)
	if !ok {
		limiter, _ = s.limiters.LoadOrStore(key, rate.NewLimiter(rate.Limit(perSecond), int(min(perSecond, math.MaxInt32))))
	}
	return limiter.(*rate.Limiter).Allow()
}

// Budgets returns the limits in force, with defaults filled in.
func (g *Gate) Budgets() Budgets { return g.settings.Load().rules.Budgets() }

const totalKind = "total"

func totalsLock(tenant string) string { return "totals/" + tenant }

// totalDoc is where a tenant's total is kept for the day that ends at c.Renews.
func totalDoc(tenant string, c policy.Charge) ledger.Doc {
	return ledger.Doc{Kind: totalKind, ID: hashOf(tenant, c.Total, c.Renews.Format(time.DateOnly)), Expires: c.Renews.Add(24 * time.Hour), Hot: true}
}

// loadLimits completes in with the stop switches and the tenant's totals.
func (g *Gate) loadLimits(tx ledger.Tx, in *policy.Input, root *ledger.RunState) (err error) {
	if in.Stopped, err = stopped(tx, in.Caller.Tenant, root); err != nil {
		return err
	}
	return g.loadTotals(tx, in)
}

func (g *Gate) loadTotals(tx ledger.Tx, in *policy.Input) error {
	in.Charges = slices.Clone(in.Charges)
	for i := range in.Charges {
		c := &in.Charges[i]
		c.Renews = g.store.Now().UTC().Truncate(24 * time.Hour).Add(24 * time.Hour)
		used, err := ledger.Decode[Amount](tx.Doc(totalKind, totalDoc(in.Caller.Tenant, *c).ID))
		if err != nil {
			return err
		}
		if used != nil {
			c.Used = *used
		}
	}
	return nil
}

// reserve counts one call against its run and its tenant's loaded totals, or
// with a sign of -1 gives it back.
func (g *Gate) reserve(tx ledger.Tx, in *policy.Input, run *ledger.RunState, sign int64) error {
	run.Used.Calls = max(run.Used.Calls+sign, 0)
	if in.Risk == External {
		run.Used.ExternalCalls = max(run.Used.ExternalCalls+sign, 0)
	}
	return addTotals(tx, in, Amount(sign))
}

func addTotals(tx ledger.Tx, in *policy.Input, sign Amount) error {
	for _, c := range in.Charges {
		if err := ledger.Put(tx, totalDoc(in.Caller.Tenant, c), max(c.Used+sign*c.Amount, 0)); err != nil {
			return err
		}
	}
	return nil
}

// Usage is what a model's turn costs.
type Usage struct {
	Tokens int64
	Cost   Amount
	// Reserve asks before the turn: nothing is counted, and the error wraps
	// ErrStopped, if the usage would go past a budget or a stop switch is on.
	// Afterwards, charge the difference, which may be negative.
	Reserve bool
}

// Charge counts model usage against a run's tokens and its tenant's spend. An
// empty id is the harness's standing run.
func (g *Gate) Charge(ctx context.Context, harness Caller, run string, u Usage) error {
	const most = 1 << 50
	if err := need(harness, Harness); err != nil {
		return err
	}
	if u.Tokens > most || u.Tokens < -most || u.Cost > most || u.Cost < -most {
		return fmt.Errorf("%w: the usage is out of range", ErrInvalid)
	}
	set := g.settings.Load()
	return g.changeRun(ctx, harness, run, func(tx ledger.Tx, run, root *ledger.RunState) error {
		in := policy.Input{Caller: harness, Run: viewOf(run, root, g.store.Now())}
		in.Run.Tokens += max(u.Tokens-1, 0)
		in.Charges = []policy.Charge{{Total: policy.SpendTotal, Amount: u.Cost, Limit: set.rules.Budgets().Spend}}
		if err := g.loadLimits(tx, &in, root); err != nil {
			return err
		}
		if d, spent := set.rules.Overdrawn(&in); spent && u.Reserve {
			if d, _ = set.enforced(d); d.Verdict != Allow {
				return fmt.Errorf("%w: %s", ErrStopped, d.Reason)
			}
		}
		if u.Tokens == 0 && u.Cost == 0 {
			return nil
		}
		run.Used.Tokens = max(run.Used.Tokens+u.Tokens, 0)
		tx.PutRun(run)
		entry := g.runEvent("usage", harness, run)
		entry.Tokens, entry.Cost = u.Tokens, int64(u.Cost)
		tx.Append(entry)
		return addTotals(tx, &in, +1)
	}, totalsLock(harness.Tenant))
}
