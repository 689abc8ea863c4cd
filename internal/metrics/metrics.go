// Package metrics counts what the gate commits, for Prometheus. It writes the
// text format itself, because linking Prometheus's client costs every server
// over a megabyte of memory.
package metrics

import (
	"context"
	"sync/atomic"

	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/ledger"
)

// A Meter is a store that counts the log's entries once they are committed.
type Meter struct {
	ledger.Store
	// On says whether to count. While it is off, the meter adds nothing to a step.
	On atomic.Bool

	families                                                    []*family
	calls, outcomes, observed, decisions, taints, tokens, spend *family
	notices, failures, ran, waited                              *family
}

// New returns a meter that is off.
func New(store ledger.Store) *Meter {
	m := &Meter{Store: store}
	define := func(name, help string, labels ...string) *family {
		f := &family{name: "countersign_" + name, help: help, labels: labels}
		m.families = append(m.families, f)
		return f
	}
	m.calls = define("calls_total", "Calls, by their first verdict.", "tenant", "tool", "verdict")
	m.outcomes = define("outcomes_total", "Calls that ended, by their status.", "tenant", "tool", "status")
	m.observed = define("observed_total", "Calls that observe mode did not stop, by the verdict that would have.", "tenant", "tool", "verdict")
	m.decisions = define("decisions_total", "Decisions by people.", "tenant", "decision")
	m.taints = define("taints_total", "Runs that a result tainted.", "tenant", "tool")
	m.tokens = define("model_tokens_total", "Model tokens used.", "tenant")
	m.spend = define("spend_total", "Tool prices and model usage, in the unit of the prices.", "tenant")
	m.notices = define("notifications_total", "Attempts to notify, by how they ended.", "channel", "outcome")
	m.failures = define("store_failures_total", "Steps that the store could not commit.")
	m.failures.add(0, labels{})
	m.ran = define("tool_duration_seconds", "How long tools ran.", "tool")
	m.ran.bounds = []float64{.001, .005, .025, .1, .25, 1, 2.5, 10, 60, 600}
	m.waited = define("approval_wait_seconds", "How long calls waited for a decision.", "tenant")
	m.waited.bounds = []float64{5, 15, 45, 120, 600, 3600, 4 * 3600, 24 * 3600}
	return m
}

// Update implements [ledger.Store].
func (m *Meter) Update(ctx context.Context, locks []string, step func(ledger.Tx) error) error {
	if m.On.Load() {
		return m.counting(ctx, locks, step)
	}
	return m.Store.Update(ctx, locks, step)
}

func (m *Meter) counting(ctx context.Context, locks []string, step func(ledger.Tx) error) error {
	var entries []*audit.Entry
	var refused error
	err := m.Store.Update(ctx, locks, func(tx ledger.Tx) error {
		entries = nil
		refused = step(ledger.Tap{Tx: tx, Heard: func(e *audit.Entry) { entries = append(entries, e) }})
		return refused
	})
	if err != nil {
		if err != refused { //nolint:errorlint // A store returns a step's own error as it is.
			m.failures.add(1, labels{})
		}
		return err
	}
	for _, e := range entries {
		m.count(e)
	}
	return nil
}

func (m *Meter) count(e *audit.Entry) {
	if e.Tokens > 0 {
		m.tokens.add(float64(e.Tokens), labels{e.Tenant})
	}
	if e.Cost > 0 {
		m.spend.add(float64(e.Cost)/1e6, labels{e.Tenant})
	}
	if e.Call == "" || e.Event == audit.EventJoin || e.Event == audit.EventSettle {
		return
	}
	tool, status := e.Tool, ledger.Status(e.Status)
	if e.Risk == "" {
		tool = "" // a name that the model made up
	}
	if e.DurationMS > 0 {
		m.ran.add(e.DurationMS/1000, labels{tool})
	}
	if e.Taints {
		m.taints.add(1, labels{e.Tenant, tool})
	}
	if e.Kind != "" { // the gate's own call
		return
	}
	if !status.Decidable() && status != ledger.Running {
		m.outcomes.add(1, labels{e.Tenant, tool, e.Status})
	}
	switch e.Event {
	case audit.EventCall:
		if m.calls.add(1, labels{e.Tenant, tool, e.Verdict}); e.Observed != "" {
			m.observed.add(1, labels{e.Tenant, tool, e.Observed})
		}
	case audit.EventDecision:
		decision := "approve"
		if status == ledger.Declined {
			decision = "decline"
		} else if e.Override {
			decision = "override"
		}
		m.decisions.add(1, labels{e.Tenant, decision})
		m.waited.add(float64(e.WaitedMS)/1000, labels{e.Tenant})
	}
}

// Notified counts an attempt to notify.
func (m *Meter) Notified(channel, outcome string) { m.notices.add(1, labels{channel, outcome}) }

// Write adds all that has been counted to a page.
func (m *Meter) Write(p *Page) {
	for _, f := range m.families {
		f.write(p)
	}
}
