package store

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/ledger"
)

// count is a step that adds one to the calls of run_a.
func count(tx ledger.Tx) error {
	run, err := tx.Run("run_a")
	if run == nil {
		run = &ledger.RunState{Run: ledger.Run{ID: "run_a", Active: time.Now()}}
	}
	run.Used.Calls++
	tx.PutRun(run)
	return err
}

func TestNoCountIsLostBetweenStepsInMemoryAndCommits(t *testing.T) {
	everyDatabase(t, func(t *testing.T, open opener) {
		s := open(Options{})
		var wg sync.WaitGroup
		for i := range 12 {
			wg.Go(func() {
				for range 50 {
					if i%3 == 0 && s.Try(count) {
						continue
					}
					// A third of the steps commit without changing the run.
					if err := s.Update(t.Context(), []string{"run_a"}, func(tx ledger.Tx) error {
						if tx.Append(&audit.Entry{Time: s.Now()}); i%3 == 1 {
							return nil
						}
						return count(tx)
					}); err != nil {
						t.Error(err)
					}
				}
			})
		}
		wg.Wait()
		check(t, s.Close())
		if s.Try(count) {
			t.Error("a closed store took a step")
		}
		if calls := must(open(Options{}).Run(t.Context(), "run_a")).Used.Calls; calls != 400 {
			t.Errorf("%d calls", calls)
		}
	})
}

func TestTryTakesOnlyAStepThatNeedsNoDatabase(t *testing.T) {
	s := must(OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "gate.db"), Options{}))
	defer s.Close()
	check(t, s.Update(t.Context(), nil, count))
	for name, more := range map[string]func(ledger.Tx) error{
		"fails":        func(ledger.Tx) error { return errors.New("no") },
		"logs":         func(tx ledger.Tx) error { tx.Append(&audit.Entry{}); return nil },
		"puts a call":  func(tx ledger.Tx) error { tx.PutCall(&ledger.Call{}); return nil },
		"puts a doc":   func(tx ledger.Tx) error { tx.DeleteDoc("kind", "id"); return nil },
		"puts a run":   func(tx ledger.Tx) error { tx.PutRun(&ledger.RunState{Run: ledger.Run{ID: "run_b"}}); return nil },
		"syncs":        func(tx ledger.Tx) error { tx.Sync(); return nil },
		"syncs itself": func(tx ledger.Tx) error { tx.SyncOwn(); return nil },
		"reads a doc":  func(tx ledger.Tx) error { _, _ = tx.Doc("kind", "id"); return nil },
		"seeks a call": func(tx ledger.Tx) error { _, _ = tx.Joinable("print", "run_a"); return nil },
	} {
		if s.Try(func(tx ledger.Tx) error { return errors.Join(count(tx), more(tx)) }) {
			t.Errorf("it took a step that %s", name)
		}
	}
	if !s.Try(count) || must(s.Run(t.Context(), "run_a")).Used.Calls != 2 {
		t.Error("it should have taken the last step, and no other")
	}
}

// pausing calls a function before each commit.
type pausing struct {
	dialect
	before func()
}

func (p pausing) commit(b *batch) error {
	p.before()
	return p.dialect.commit(b)
}

func TestTryGoesBeforeACommitUnlessThatChangesItsRun(t *testing.T) {
	path := filepath.Join(t.TempDir(), "gate.db")
	s := still(t, path)
	var took []bool
	plain := s.dialect
	s.dialect = pausing{plain, func() { took = append(took, s.Try(count)) }}
	logEntries(t, s, 1, nil)
	check(t, s.Update(t.Context(), nil, func(tx ledger.Tx) error { tx.Sync(); return count(tx) }))
	s.Try(count)
	logEntries(t, s, 1, nil)
	s.dialect = plain
	check(t, s.Close())
	s = must(OpenSQLite(t.Context(), path, Options{}))
	defer s.Close()
	if got := fmt.Sprint(took, must(s.Run(t.Context(), "run_a")).Used.Calls); got != "[true false true] 6" {
		t.Error(got)
	}
}

func TestAJoinableCallIsFoundAfterARestartARollbackAndManyOthers(t *testing.T) {
	everyDatabase(t, func(t *testing.T, open opener) {
		s := open(Options{})
		newCall := func(fingerprint string) *ledger.Call {
			return &ledger.Call{Record: ledger.Record{ID: s.NewID("call_"), Run: "run_a"}, Fingerprint: fingerprint, Joinable: true}
		}
		update := func(step func(ledger.Tx)) error {
			return s.Update(t.Context(), nil, func(tx ledger.Tx) error { step(tx); return nil })
		}
		want := func(fingerprint string, n int) {
			t.Helper()
			check(t, update(func(tx ledger.Tx) {
				if got := len(must(tx.Joinable(fingerprint, "run_a"))); got != n {
					t.Errorf("%s: %d calls", fingerprint, got)
				}
			}))
		}
		want("first", 0)
		check(t, update(func(tx ledger.Tx) { tx.PutCall(newCall("first")) }))
		want("first", 1)
		check(t, s.Close())
		if s = open(Options{}); s.shared == nil {
			if s.submit(&step{exec: func(b *batch) error {
				b.do(`UPDATE calls SET joinable = NULL`)
				b.mayJoin("first")
				return errors.New("undone")
			}}) == nil {
				t.Fatal("it was not undone")
			}
		}
		want("first", 1)
		s.joinable.most = 3
		for i := range 5 {
			check(t, update(func(tx ledger.Tx) { tx.PutCall(newCall(fmt.Sprint(i))) }))
			want(fmt.Sprint(i), 1)
		}
		want("first", 1)
	})
}

func TestTheLogStartsAgainBeforeSQLiteWouldStopForIt(t *testing.T) {
	s := must(OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "gate.db"), Options{}))
	defer s.Close()
	d := s.dialect.(*sqlite)
	logEntries(t, s, 50, func(_ int, e *audit.Entry) { e.Reason = strings.Repeat("x", 4000) })
	d.nearly.Store(true)
	logEntries(t, s, 1, nil)
	logEntries(t, s, 1, nil)
	if logged := d.copyLog(s); logged == 0 || logged > 25 {
		t.Errorf("the log has %d pages", logged)
	}
	check(t, d.file.Close())
	d.copyLog(s)
	if s.Update(context.Background(), nil, func(tx ledger.Tx) error { tx.Sync(); return nil }) == nil {
		t.Error("a step was synced after the database could not be")
	}
}
