package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"

	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/ledger"
)

// A batch is one transaction. It is also the [ledger.Tx] of each of its steps
// in turn.
type batch struct {
	s     *Store
	ctx   context.Context
	locks []string
	begun bool
	// sync asks for the batch to be on disk before another begins.
	sync bool
	// syncOwn says that some step will wait for the disk itself, with durable,
	// which is nil if the commit has already reached it.
	syncOwn bool
	durable func() error
	// err is a failure of the database, which fails every step.
	err error

	// runs and docs hold what the batch has changed or read from the database, and
	// changed names the runs to write when it ends. written is the rows of runs that
	// it then wrote.
	runs    map[string]cachedRun
	changed map[string]struct{}
	written map[string]cachedRun
	docs    map[docKey]*ledger.Doc
	head    audit.Head
	entries []*audit.Entry
	// signals are the watched ids to wake.
	signals []string
	// tallied and released say that the batch has written what the store kept of those.
	tallied, released bool

	staged staged
	// pipe is nil in an exclusive store.
	pipe *pipe
}

// staged holds a step's writes until it has returned without an error.
type staged struct {
	runs          []*ledger.RunState
	calls         []*ledger.Call
	docs          []*ledger.Doc // a nil Body deletes
	entries       []*audit.Entry
	sync, syncOwn bool
}

func (s *staged) reset() {
	*s = staged{runs: s.runs[:0], calls: s.calls[:0], docs: s.docs[:0], entries: s.entries[:0]}
}

func (s *staged) onlyRuns() bool {
	return len(s.calls)+len(s.docs)+len(s.entries) == 0 && !s.sync && !s.syncOwn
}

func newBatch(s *Store, steps []*step) *batch {
	b := &batch{s: s, ctx: context.Background(), runs: map[string]cachedRun{}, changed: map[string]struct{}{}, docs: map[docKey]*ledger.Doc{}}
	if !s.dialect.exclusive() {
		for _, st := range steps {
			b.locks = append(b.locks, st.locks...)
		}
		slices.Sort(b.locks)
		b.locks = slices.Compact(b.locks)
	}
	return b
}

// run runs the steps and commits. In an exclusive store, a batch that only
// changes runs does not touch the database.
func (b *batch) run(steps []*step) error {
	for _, st := range steps {
		if b.take(st) {
			b.fail(b.apply())
		}
		if b.staged.syncOwn && st.err == nil {
			st.batch, b.syncOwn = b, true
		}
		if b.err != nil {
			return b.err
		}
	}
	if !b.begun && !b.sync && !b.syncOwn && (b.s.dialect.exclusive() || len(b.changed) == 0) {
		return nil
	}
	if err := b.begin(); err != nil {
		return err
	}
	if err := b.writeRuns(); err != nil {
		return err
	}
	if err := b.writeHead(); err != nil {
		return err
	}
	return b.s.dialect.commit(b)
}

// take runs one step, and reports whether it has writes to apply.
func (b *batch) take(st *step) bool {
	b.s.turn.Lock()
	defer b.s.turn.Unlock()
	b.s.held = b.changed
	b.staged.reset()
	if st.exec != nil {
		b.fail(st.exec(b))
		return false
	}
	if st.err = b.try(st.run); st.err != nil || b.err != nil {
		return false
	}
	for _, run := range b.staged.runs {
		b.change(run)
	}
	return true
}

func (b *batch) try(run func(ledger.Tx) error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("a step of the store panicked: %v", p)
		}
	}()
	return run(b)
}

func (b *batch) apply() error {
	b.sync = b.sync || b.staged.sync
	for _, call := range b.staged.calls {
		if err := b.writeCall(call); err != nil {
			return err
		}
	}
	for _, doc := range b.staged.docs {
		if err := b.writeDoc(doc); err != nil {
			return err
		}
	}
	for _, entry := range b.staged.entries {
		if err := b.writeEntry(entry); err != nil {
			return err
		}
	}
	return nil
}

// publish lets the rest of the process see a batch that has succeeded.
func (b *batch) publish() {
	s := b.s
	if b.begun {
		s.head, s.unsynced = &b.head, !b.sync && !b.syncOwn && (s.unsynced || len(b.entries) > 0)
	}
	if s.dialect.exclusive() {
		s.turn.Lock()
		s.cache.keep(b)
		s.held = nil
		s.turn.Unlock()
	}
	if b.released {
		s.releasing = s.releasing[:0]
	}
	if b.tallied {
		clear(s.tallies)
	}
	for _, entry := range b.entries {
		tally(s.tallies, entry)
	}
	s.watchers.signal(b.signals)
}

// abandon follows a batch that has failed in an exclusive store. Its commit may
// have happened all the same, so nothing remembered is sure.
func (b *batch) abandon() {
	s := b.s
	s.writer.disconnect()
	s.head, s.joinable = nil, fingerprints{}
	s.turn.Lock()
	defer s.turn.Unlock()
	if b.durable != nil {
		// Only the sync failed. A run that was ahead of its row would undo the batch.
		s.cache.keep(b)
	}
	s.cache.forget()
	s.held = nil
}

// flush writes all that the store holds in memory, and makes earlier commits durable.
func (b *batch) flush() error {
	b.staged.syncOwn = b.s.unsynced || len(b.s.cache.ahead) > 0
	return errors.Join(b.writeReleases(), b.writeTallies())
}

func (b *batch) fail(err error) {
	if b.err == nil {
		b.err = err
	}
}

func (b *batch) begin() error {
	if b == &b.s.aside {
		b.fail(errNotInMemory)
	}
	if b.begun || b.err != nil {
		return b.err
	}
	b.begun = true
	if b.fail(b.s.dialect.begin(b)); b.err != nil {
		return b.err
	}
	if b.s.head != nil {
		b.head = *b.s.head
		return nil
	}
	heads, err := all(b.query, scanHead, `SELECT id, seq, hash FROM nodes WHERE id = ?`, b.s.Node())
	if err == nil && len(heads) == 0 {
		err = errors.New("this node's audit chain is missing")
	}
	b.head, _ = first(heads, nil)
	b.fail(err)
	return b.err
}

func (b *batch) exec(query string, args ...any) (sql.Result, error) {
	if err := b.begin(); err != nil {
		return nil, err
	}
	if b.pipe != nil {
		b.s.shared.queue(b, query, args...)
		return driver.RowsAffected(1), nil // begin has made the one check that rests on this
	}
	return b.s.writer.exec(b.ctx, query, args...)
}

func (b *batch) query(query string, args ...any) (*sql.Rows, error) {
	if err := b.begin(); err != nil {
		return nil, err
	}
	if b.pipe != nil {
		if b.fail(b.s.shared.flush(b)); b.err != nil {
			return nil, b.err
		}
	}
	rows, err := b.s.writer.query(b.ctx, query, args...)
	b.fail(err)
	return rows, err
}

func (b *batch) PutRun(run *ledger.RunState) { b.staged.runs = append(b.staged.runs, run) }
func (b *batch) PutCall(call *ledger.Call)   { b.staged.calls = append(b.staged.calls, call) }
func (b *batch) PutDoc(doc *ledger.Doc)      { b.staged.docs = append(b.staged.docs, doc) }
func (b *batch) DeleteDoc(kind, id string)   { b.PutDoc(&ledger.Doc{Kind: kind, ID: id}) }
func (b *batch) Append(entry *audit.Entry)   { b.staged.entries = append(b.staged.entries, entry) }
func (b *batch) Sync()                       { b.staged.sync = true }
func (b *batch) SyncOwn()                    { b.staged.syncOwn = true }
