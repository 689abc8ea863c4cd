package store

import (
	"context"
	"database/sql"

	"github.com/countersign-dev/countersign/internal/ledger"
)

func scanRun(rows *sql.Rows) (cachedRun, error) {
	run := cachedRun{RunState: new(ledger.RunState)}
	var body sql.RawBytes
	if err := rows.Scan(&run.listed, &body); err != nil {
		return run, err
	}
	return run, unmarshal(body, run.RunState)
}

func (s *Store) run(q querier, id string) (cachedRun, error) {
	if run, ok := s.cache.run(id); ok {
		return run, nil
	}
	return first(all(q, scanRun, `SELECT active, body FROM runs WHERE id = ?`, text(id)))
}

// Run returns the latest state of a run.
func (s *Store) Run(ctx context.Context, id string) (*ledger.RunState, error) {
	run, err := s.run(s.reader(ctx), id)
	return run.RunState, err
}

func (b *batch) Run(id string) (*ledger.RunState, error) {
	run, ok := b.runs[id]
	if !ok {
		var err error
		if run, err = b.s.run(b.query, id); run.RunState == nil {
			return nil, err
		}
		b.runs[id] = run
	}
	return new(*run.RunState), nil
}

// Runs lists runs, the most recently active first.
func (s *Store) Runs(ctx context.Context, q ledger.RunQuery) ([]*ledger.RunState, error) {
	var f filter
	f.unlessEmpty(`tenant = ?`, q.Tenant)
	f.unlessEmpty(`person = ?`, q.User)
	return all(s.reader(ctx), func(rows *sql.Rows) (*ledger.RunState, error) {
		run, err := scanRun(rows)
		return run.RunState, err
	}, `SELECT active, body FROM runs`+f.where+` ORDER BY active DESC, id DESC LIMIT ? OFFSET ?`, append(f.args, q.Limit, q.Offset)...)
}

// writeRuns writes each changed run once, however many steps changed it.
func (b *batch) writeRuns() error {
	for id := range b.s.cache.ahead {
		if _, ok := b.runs[id]; !ok {
			b.runs[id], _ = b.s.cache.run(id)
		}
		b.changed[id] = struct{}{}
	}
	for id := range b.changed {
		run := b.runs[id]
		body, err := marshalRow(run.RunState)
		if err != nil {
			return err
		}
		// Listing by the minute spares the indexes nearly every write.
		if minute := run.Active.Unix() / 60; minute == run.listed {
			_, err = b.exec(`UPDATE runs SET body = ? WHERE id = ?`, string(body), id)
		} else {
			b.runs[id] = cachedRun{run.RunState, minute}
			_, err = b.exec(`INSERT INTO runs (id, tenant, person, active, body) VALUES (?, ?, ?, ?, ?)
				ON CONFLICT (id) DO UPDATE SET active = excluded.active, body = excluded.body`,
				id, text(run.Caller.Tenant), text(run.Caller.User), minute, string(body))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// A filter builds a WHERE clause from fixed conditions.
type filter struct {
	where string
	args  []any
}

func (f *filter) add(condition string, args ...any) {
	if f.where == "" {
		f.where = ` WHERE ` + condition
	} else {
		f.where += ` AND ` + condition
	}
	f.args = append(f.args, args...)
}

func (f *filter) unlessEmpty(condition, value string) {
	if value != "" {
		f.add(condition, text(value))
	}
}
