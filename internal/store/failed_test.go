package store

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/countersign-dev/countersign/internal/ledger"
)

// still opens a store that commits only what the test gives it, and in which
// run_a has one call on disk and another in memory.
func still(t *testing.T, path string) *Store {
	s := must(OpenSQLite(t.Context(), path, Options{}))
	close(s.stop)
	s.stopped.Wait()
	s.stop = make(chan struct{})
	check(t, s.Update(t.Context(), nil, func(tx ledger.Tx) error { tx.Sync(); return count(tx) }))
	if !s.Try(count) {
		t.Fatal("the run is not in memory")
	}
	return s
}

// refusing fails each commit before it is made.
type refusing struct{ dialect }

func (refusing) commit(*batch) error { return errors.New("the disk is full") }

func TestARunIsAsItsFailedCommitLeftItAndKeepsItsCounts(t *testing.T) {
	for _, committed := range []bool{true, false} {
		path := filepath.Join(t.TempDir(), "gate.db")
		s := still(t, path)
		d := s.dialect.(*sqlite)
		if committed {
			d.wal.path += ".missing" // as when descriptors have run out
		} else {
			s.dialect = refusing{d}
		}
		if s.Update(t.Context(), nil, func(tx ledger.Tx) error {
			run, err := tx.Run("run_a")
			run.Taint = &ledger.Source{Name: "a page"}
			tx.PutRun(run)
			tx.Sync()
			return err
		}) == nil {
			t.Fatal("the step did not fail")
		}
		s.dialect, d.wal.path = d, path+"-wal"
		if !s.Try(count) {
			check(t, s.Update(t.Context(), nil, count))
		}
		check(t, s.Close())
		s = must(OpenSQLite(t.Context(), path, Options{}))
		if run := must(s.Run(t.Context(), "run_a")); (run.Taint != nil) != committed || run.Used.Calls != 3 {
			t.Errorf("committed: %t; the run has the taint %v and %d calls", committed, run.Taint, run.Used.Calls)
		}
		check(t, s.Close())
	}
}

func TestTryLeavesTheSearchForAnEarlierCallToTheLeader(t *testing.T) {
	s := still(t, filepath.Join(t.TempDir(), "gate.db"))
	defer s.Close()
	seek := func(tx ledger.Tx) error { _, err := tx.Joinable("print", "run_a"); return err }
	check(t, s.Update(t.Context(), nil, seek))
	if s.Try(seek) {
		t.Error("it read the fingerprints, which the leader writes without the turn")
	}
}

func TestARunThatTheStoreReturnsIsACopy(t *testing.T) {
	s := still(t, filepath.Join(t.TempDir(), "gate.db"))
	defer s.Close()
	must(s.Run(t.Context(), "run_a")).Used.Calls = 0
	if calls := must(s.Run(t.Context(), "run_a")).Used.Calls; calls != 2 {
		t.Errorf("%d calls", calls)
	}
}
