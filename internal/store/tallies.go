package store

import (
	"context"
	"database/sql"
	"time"

	"github.com/countersign-dev/countersign/internal/audit"
)

// A Tally names one hourly total of the log. Tallies are for charts: a crash can
// lose their last second, and no decision rests on them.
type Tally struct {
	Hour   time.Time
	Tenant string
	// Metric is one of the verdicts (allow, ask, block, deny), "invalid",
	// "observed" (would have been stopped), "approved", "overridden" (also
	// counted as approved), "declined", "expired", "waited_ms" (over approved
	// and declined), "cost" (in millionths) or "tokens".
	Metric string
	// Rule and Tool are set where a rule stopped a call.
	Rule, Tool string
}

// A Total is a tally's value.
type Total struct {
	Tally
	Value int64
}

func tally(totals map[Tally]int64, e *audit.Entry) {
	add := func(metric string, n int64, byRule bool) {
		t := Tally{Hour: e.Time.UTC().Truncate(time.Hour), Tenant: e.Tenant, Metric: metric}
		if byRule {
			t.Rule, t.Tool = e.Rule, e.Tool
		}
		if n != 0 {
			totals[t] += n
		}
	}
	add("cost", e.Cost, false)
	add("tokens", e.Tokens, false)
	switch {
	case e.Kind != "":
	case e.Event == audit.EventCall && e.Status == "invalid":
		add("invalid", 1, false)
	case e.Event == audit.EventCall:
		if add(e.Verdict, 1, e.Verdict != "allow"); e.Observed != "" {
			add("observed", 1, true)
		}
	case e.Event == audit.EventDecision && e.Status == "declined":
		add("declined", 1, true)
		add("waited_ms", e.WaitedMS, false)
	case e.Event == audit.EventDecision && e.Status == "running":
		add("approved", 1, true)
		if add("waited_ms", e.WaitedMS, false); e.Override {
			add("overridden", 1, true)
		}
	case e.Event == audit.EventOutcome && e.Status == "expired":
		add("expired", 1, true)
	}
}

func (b *batch) writeTallies() error {
	if b.tallied {
		return nil
	}
	b.tallied = true
	for t, n := range b.s.tallies {
		_, err := b.exec(`INSERT INTO tallies (hour, tenant, metric, rule, tool, total) VALUES (?, ?, ?, ?, ?, ?)
			ON CONFLICT (hour, tenant, metric, rule, tool) DO UPDATE SET total = tallies.total + excluded.total`,
			t.Hour.UnixMilli(), text(t.Tenant), t.Metric, text(t.Rule), text(t.Tool), n)
		if err != nil {
			return err
		}
	}
	return nil
}

// talliesLock keeps nodes from updating the same rows in different orders.
const talliesLock = "tallies"

// Totals returns the tallies from the hour that holds since, the oldest first.
// An empty tenant stands for all.
func (s *Store) Totals(ctx context.Context, tenant string, since time.Time) ([]Total, error) {
	if !s.opts.ReadOnly {
		if err := s.submit(&step{locks: []string{talliesLock}, exec: (*batch).writeTallies}); err != nil {
			return nil, err
		}
	}
	var f filter
	f.add(`hour >= ?`, since.Truncate(time.Hour).UnixMilli())
	f.unlessEmpty(`tenant = ?`, tenant)
	return all(s.reader(ctx), func(rows *sql.Rows) (t Total, err error) {
		var hour int64
		err = rows.Scan(&hour, &t.Tenant, &t.Metric, &t.Rule, &t.Tool, &t.Value)
		t.Hour = fromMillis(hour)
		return t, err
	}, `SELECT hour, tenant, metric, rule, tool, total FROM tallies`+f.where+` ORDER BY hour`, f.args...)
}
