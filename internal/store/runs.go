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

func (q querier) run(id string) (cachedRun, error) {
	return first(all(q, scanRun, `SELECT active, body FROM runs WHERE id = ?`, text(id)))
}

// Run returns the latest state of a run.
func (s *Store) Run(ctx context.Context, id string) (*ledger.RunState, error) {
	run, ok := s.cache.run(id)
	if !ok {
		run, err := s.reader(ctx).run(id)
		return run.RunState, err
	}
	return new(*run.RunState), nil
}

func (b *batch) Run(id string) (*ledger.RunState, error) {
	run, ok := b.known(id)
	if !ok {
		var err error
		if run, err = querier(b.query).run(id); run.RunState == nil {
			return nil, err
		}
		b.runs[id] = run
	}
	return new(*run.RunState), nil
}

// known returns a run if its latest state is in memory.
func (b *batch) known(id string) (cachedRun, bool) {
	if run, ok := b.runs[id]; ok {
		return run, true
	}
	if _, held := b.s.held[id]; held {
		return cachedRun{}, false
	}
	return b.s.cache.run(id)
}

func (b *batch) change(run *ledger.RunState) {
	old, _ := b.known(run.ID)
	b.runs[run.ID], b.changed[run.ID] = cachedRun{run, old.listed}, struct{}{}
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
	b.written = map[string]cachedRun{}
	b.s.turn.Lock()
	for id := range b.s.cache.ahead {
		b.written[id], _ = b.s.cache.run(id)
	}
	b.s.turn.Unlock()
	for id := range b.changed {
		b.written[id] = b.runs[id]
	}
	for id, run := range b.written {
		body, err := marshalRow(run.RunState)
		if err != nil {
			return err
		}
		// Listing by the minute spares the indexes nearly every write.
		if minute := run.Active.Unix() / 60; minute == run.listed {
			_, err = b.exec(`UPDATE runs SET body = ? WHERE id = ?`, string(body), id)
		} else {
			b.written[id] = cachedRun{run.RunState, minute}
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
