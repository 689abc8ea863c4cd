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

// loadLimits completes in with the stop switches and today's totals.
func (g *Gate) loadLimits(tx ledger.Tx, in *policy.Input, root *ledger.RunState) (err error) {
	if in.Stopped, err = stopped(tx, in.Caller.Tenant, root); err != nil {
		return err
	}
	in.Charges = slices.Clone(in.Charges)
	for i := range in.Charges {
		c := &in.Charges[i]
		c.Renews = g.store.Now().UTC().Truncate(24 * time.Hour).Add(24 * time.Hour)
		if c.Used, err = loadTotal(tx, in.Caller.Tenant, *c); err != nil {
			return err
		}
	}
	return nil
}

func loadTotal(tx ledger.Tx, tenant string, c policy.Charge) (Amount, error) {
	used, err := ledger.Decode[Amount](tx.Doc(totalKind, totalDoc(tenant, c).ID))
	if used == nil {
		return 0, err
	}
	return *used, nil
}

// addTotals adds charges that loadLimits has completed in this step.
func addTotals(tx ledger.Tx, tenant string, charges []policy.Charge) error {
	for _, c := range charges {
		if err := ledger.Put(tx, totalDoc(tenant, c), max(c.Used+c.Amount, 0)); err != nil {
			return err
		}
	}
	return nil
}

// A reservation is what one call counts for against its run and its tenant.
type reservation struct {
	tenant   string
	external bool
	charges  []policy.Charge
	// since is when the run's counters had started.
	since time.Time
}

func (r *reservation) take(tx ledger.Tx, run *ledger.RunState) error {
	run.Used.Calls++
	if r.external {
		run.Used.ExternalCalls++
	}
	return addTotals(tx, r.tenant, r.charges)
}

// giveBack undoes take, in the hour and the day in which it was taken.
func (r *reservation) giveBack(tx ledger.Tx, run *ledger.RunState) (err error) {
	if run.Since.Equal(r.since) {
		run.Used.Calls = max(run.Used.Calls-1, 0)
		if r.external {
			run.Used.ExternalCalls = max(run.Used.ExternalCalls-1, 0)
		}
		tx.PutRun(run)
	}
	refunds := slices.Clone(r.charges)
	for i, c := range refunds {
		refunds[i].Amount = -c.Amount
		if refunds[i].Used, err = loadTotal(tx, r.tenant, c); err != nil {
			return err
		}
	}
	return addTotals(tx, r.tenant, refunds)
}

// Usage is what a model's turn costs.
type Usage struct {
	// Tokens count against the run, and Cost against the tenant's spend.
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
			d, _ = set.enforced(d)
			if d.Verdict != Allow {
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
		return addTotals(tx, harness.Tenant, in.Charges)
	}, totalsLock(harness.Tenant))
}
