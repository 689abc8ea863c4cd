// Package metrics counts what the gate commits, for Prometheus.
package metrics

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/ledger"
)

// A Meter is a store that counts the log's entries once they are committed.
type Meter struct {
	ledger.Store
	// On says whether to count. While it is off, the meter adds nothing to a step.
	On atomic.Bool

	instruments func() *instruments
}

// New returns a meter that is off. It sets nothing up until it is first used.
func New(store ledger.Store) *Meter {
	return &Meter{Store: store, instruments: sync.OnceValue(newInstruments)}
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
			m.instruments().failures.Inc()
		}
		return err
	}
	for _, e := range entries {
		m.instruments().count(e)
	}
	return nil
}

func (m *instruments) count(e *audit.Entry) {
	if e.Tokens > 0 {
		m.tokens.with(e.Tenant).Add(float64(e.Tokens))
	}
	if e.Cost > 0 {
		m.spend.with(e.Tenant).Add(float64(e.Cost) / 1e6)
	}
	if e.Call == "" || e.Event == audit.EventJoin || e.Event == audit.EventSettle {
		return
	}
	tool, status := e.Tool, ledger.Status(e.Status)
	if e.Risk == "" {
		tool = "" // a name that the model made up
	}
	if e.DurationMS > 0 {
		m.ran.with(tool).Observe(e.DurationMS / 1000)
	}
	if e.Taints {
		m.taints.with(e.Tenant, tool).Inc()
	}
	if e.Kind != "" { // the gate's own call
		return
	}
	if !status.Decidable() && status != ledger.Running {
		m.outcomes.with(e.Tenant, tool, e.Status).Inc()
	}
	switch e.Event {
	case audit.EventCall:
		if m.calls.with(e.Tenant, tool, e.Verdict).Inc(); e.Observed != "" {
			m.observed.with(e.Tenant, tool, e.Observed).Inc()
		}
	case audit.EventDecision:
		decision := "approve"
		if status == ledger.Declined {
			decision = "decline"
		} else if e.Override {
			decision = "override"
		}
		m.decisions.with(e.Tenant, decision).Inc()
		m.waited.with(e.Tenant).Observe(float64(e.WaitedMS) / 1000)
	}
}

// Notified counts an attempt to notify.
func (m *Meter) Notified(channel, outcome string) {
	if m.On.Load() {
		m.instruments().notices.with(channel, outcome).Inc()
	}
}
