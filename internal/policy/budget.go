package policy

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/countersign-dev/countersign/internal/taint"
)

// Values for a field of Budgets, where zero takes the default.
const (
	// None allows nothing.
	None = -1
	// Unlimited lifts a limit.
	Unlimited = math.MaxInt64
)

// Budgets cap what a run, a tenant and a caller can use. A zero field takes
// its default; see also None and Unlimited. A standing run's budgets count per
// hour.
type Budgets struct {
	// Calls caps the calls that run, per run. The default is 5000.
	Calls int64
	// ExternalCalls caps the external calls, per run. The default is 10.
	ExternalCalls int64
	// Repeats caps identical calls in a row, per run. The default is 20.
	Repeats int64
	// Tokens caps the model tokens reported for a run. The default is no cap.
	Tokens int64
	// Time caps how long after it was opened a run may make calls. The default
	// is no cap.
	Time time.Duration
	// Spend caps tool prices and model usage, per tenant and UTC day. The
	// default is no cap.
	Spend Amount
	// Sums cap the totals of arguments, per tenant and UTC day.
	Sums []Sum
	// CallsPerSecond caps each caller's rate on one node. The default is 1000.
	CallsPerSecond int64
}

// A Sum caps the total of one argument, such as "amount". A call in which the
// argument is missing or negative is denied.
type Sum struct {
	// Name identifies the total. Sums with one name share it. The default is
	// the argument.
	Name string
	// Tool is a pattern in which * stands for any text.
	Tool string
	// Argument is a dotted path. All the numbers that it reaches are added.
	Argument string
	Limit    Amount
}

// SpendTotal names the daily total that Budgets.Spend caps.
const SpendTotal = "spend"

func (b Budgets) withDefaults() Budgets {
	b.Calls = max(cmp.Or(b.Calls, 5000), 0)
	b.ExternalCalls = max(cmp.Or(b.ExternalCalls, 10), 0)
	b.Repeats = max(cmp.Or(b.Repeats, 20), 1)
	b.Tokens = max(cmp.Or(b.Tokens, Unlimited), 0)
	b.Time = max(cmp.Or(b.Time, Unlimited), 0)
	b.Spend = max(cmp.Or(b.Spend, Unlimited), 0)
	b.CallsPerSecond = max(cmp.Or(b.CallsPerSecond, 1000), 0)
	return b
}

func (b Budgets) check() error {
	for _, s := range b.Sums {
		if s.Tool == "" || s.Argument == "" {
			return fmt.Errorf("the sum %q needs a tool and an argument", cmp.Or(s.Name, s.Argument))
		}
	}
	return nil
}

// Budgets returns the limits in force, with defaults filled in.
func (p *Policy) Budgets() Budgets { return p.budgets }

// Usage is what a run has used of its budgets.
type Usage struct {
	Calls         int64 `json:"calls"`
	ExternalCalls int64 `json:"external_calls"`
	Tokens        int64 `json:"tokens"`
}

// Run is a run's state, as a decision sees it.
type Run struct {
	ID               string
	Tainted, Private bool
	Usage
	// Repeats is how many calls identical to this one came just before it.
	Repeats int64
	// Age is the time since the run was opened, or zero for a standing run.
	Age time.Duration
	// Renews is when a standing run's counters start again.
	Renews time.Time
}

// A Charge is an addition to one of a tenant's daily totals.
type Charge struct {
	Total         string
	Amount, Limit Amount
	// Used is the total so far, and Renews is when it starts again.
	Used   Amount
	Renews time.Time
}

// Charges returns what a call adds to its tenant's totals, or the reason why
// that cannot be known.
func (p *Policy) Charges(tool string, args map[string]any, price Amount) ([]Charge, *Decision) {
	var charges []Charge
	if price > 0 {
		charges = append(charges, Charge{Total: SpendTotal, Amount: price, Limit: p.budgets.Spend})
	}
	var counted [][2]string
	for _, s := range p.budgets.Sums {
		if !Match(s.Tool, tool) {
			continue
		}
		total := "sum:" + cmp.Or(s.Name, s.Argument)
		i := slices.IndexFunc(charges, func(c Charge) bool { return c.Total == total })
		if i < 0 {
			i, charges = len(charges), append(charges, Charge{Total: total, Limit: s.Limit})
		}
		c := &charges[i]
		c.Limit = min(c.Limit, s.Limit)
		// Two patterns may name one argument of one tool.
		if key := [2]string{total, s.Argument}; !slices.Contains(counted, key) {
			counted = append(counted, key)
			amount, problem := addUp(taint.Values(args, s.Argument))
			if problem != "" {
				return nil, &Decision{Verdict: Deny, Rule: "budget:" + total, Reason: s.Argument + " has a daily cap, so " + problem}
			}
			c.Amount = min(c.Amount+amount, maxAmount+1)
		}
	}
	return charges, nil
}

// addUp returns the sum of an argument's values, or what is wrong with them.
func addUp(values []string) (sum Amount, problem string) {
	if len(values) == 0 {
		return 0, "the call must state it"
	}
	for _, value := range values {
		amount, err := ParseAmount(value)
		if err != nil {
			return 0, fmt.Sprintf("it must be a number from 0 to %s, such as 12.50", maxAmount)
		}
		sum = min(sum+amount, maxAmount+1)
	}
	return sum, ""
}

// Exhausted is the part of the decision that other calls can change: the stop
// switch and the budgets. The gate asks again inside the transaction that
// reserves them.
func (p *Policy) Exhausted(in *Input) (Decision, bool) {
	b, run := &p.budgets, &in.Run
	switch {
	case in.Stopped != "":
	case run.Calls >= b.Calls:
		return spent("calls", fmt.Sprintf("this run has used its budget of %d calls", b.Calls), run.Renews)
	case in.Risk == External && run.ExternalCalls >= b.ExternalCalls:
		return spent("external_calls", fmt.Sprintf("this run has used its budget of %d external calls", b.ExternalCalls), run.Renews)
	case run.Repeats >= b.Repeats:
		return Decision{Verdict: Deny, Rule: "budget:repeats", Reason: fmt.Sprintf(
			"this call has been made %d times in a row (budgets.repeats); the count resets with a different call", b.Repeats)}, true
	}
	return p.Overdrawn(in)
}

// Overdrawn is the part of Exhausted that also holds for a model's turn.
func (p *Policy) Overdrawn(in *Input) (Decision, bool) {
	b, run := &p.budgets, &in.Run
	switch {
	case in.Stopped != "":
		return Decision{Verdict: Deny, Rule: RuleStop, Reason: in.Stopped}, true
	case run.Tokens >= b.Tokens:
		return spent("tokens", fmt.Sprintf("this run has used its budget of %d tokens", b.Tokens), run.Renews)
	case run.Age > b.Time:
		return spent("time", fmt.Sprintf("this run has used its time of %s", b.Time), run.Renews)
	}
	for _, c := range in.Charges {
		if c.Amount > c.Limit-c.Used {
			return spent(c.Total, fmt.Sprintf("%s more would take today's total of %s past the daily cap of %s", c.Amount, c.Used, c.Limit), c.Renews)
		}
	}
	return Decision{}, false
}

func spent(limit, what string, renews time.Time) (Decision, bool) {
	when := "with a new run"
	if !renews.IsZero() {
		when = "at " + renews.UTC().Format(time.RFC3339)
	}
	return Decision{Verdict: Deny, Rule: "budget:" + limit, Reason: fmt.Sprintf("%s (budget %s); it resets %s", what, limit, when)}, true
}
