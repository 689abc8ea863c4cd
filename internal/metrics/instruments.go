package metrics

import (
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
)

const namespace = "countersign"

// instruments are all that a meter counts with.
type instruments struct {
	registry *prometheus.Registry

	calls, outcomes, observed, decisions, taints, tokens, spend, notices *bounded[prometheus.Counter]
	ran, waited                                                          *bounded[prometheus.Observer]
	failures                                                             prometheus.Counter
}

func newInstruments() *instruments {
	registry := prometheus.NewRegistry()
	counter := func(name, help string, labels ...string) *bounded[prometheus.Counter] {
		vec := prometheus.NewCounterVec(prometheus.CounterOpts{Namespace: namespace, Name: name, Help: help}, labels)
		registry.MustRegister(vec)
		return bound(vec.WithLabelValues)
	}
	histogram := func(name, help, label string, buckets ...float64) *bounded[prometheus.Observer] {
		vec := prometheus.NewHistogramVec(prometheus.HistogramOpts{Namespace: namespace, Name: name, Help: help, Buckets: buckets}, []string{label})
		registry.MustRegister(vec)
		return bound(vec.WithLabelValues)
	}
	return &instruments{
		registry:  registry,
		calls:     counter("calls_total", "Calls, by their first verdict.", "tenant", "tool", "verdict"),
		outcomes:  counter("outcomes_total", "Calls that ended, by their status.", "tenant", "tool", "status"),
		observed:  counter("observed_total", "Calls that observe mode did not stop, by the verdict that would have.", "tenant", "tool", "verdict"),
		decisions: counter("decisions_total", "Decisions by people.", "tenant", "decision"),
		taints:    counter("taints_total", "Runs that a result tainted.", "tenant", "tool"),
		tokens:    counter("model_tokens_total", "Model tokens used.", "tenant"),
		spend:     counter("spend_total", "Tool prices and model usage, in the unit of the prices.", "tenant"),
		notices:   counter("notifications_total", "Attempts to notify, by how they ended.", "channel", "outcome"),
		failures:  counter("store_failures_total", "Steps that the store could not commit.").with(),
		ran:       histogram("tool_duration_seconds", "How long tools ran.", "tool", .001, .005, .025, .1, .25, 1, 2.5, 10, 60, 600),
		waited:    histogram("approval_wait_seconds", "How long calls waited for a decision.", "tenant", 5, 15, 45, 120, 600, 3600, 4*3600, 24*3600),
	}
}

const maxSeries = 2000

// A bounded is a metric with at most maxSeries series. Past that, new label
// values all count as "other".
type bounded[T any] struct {
	series func(labels ...string) T

	mu    sync.Mutex
	known map[[3]string]T
}

func bound[T any](series func(...string) T) *bounded[T] {
	return &bounded[T]{series: series, known: map[[3]string]T{}}
}

func (b *bounded[T]) with(labels ...string) T {
	var key [3]string
	copy(key[:], labels)
	b.mu.Lock()
	defer b.mu.Unlock()
	if series, ok := b.known[key]; ok {
		return series
	}
	if len(b.known) >= maxSeries {
		return b.series(slices.Repeat([]string{"other"}, len(labels))...)
	}
	b.known[key] = b.series(text(labels)...)
	return b.known[key]
}

// text makes label values valid UTF-8, without which the client panics.
func text(labels []string) []string {
	valid := make([]string, len(labels))
	for i, label := range labels {
		valid[i] = strings.ToValidUTF8(label, "\uFFFD")
	}
	return valid
}
