package store

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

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
		if s.Try(count) == committed {
			t.Fatalf("committed: %t; a run stays in memory only while it is ahead of its row", committed)
		} else if committed {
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

func TestACountThatNoCommitCarriedIsWrittenByClose(t *testing.T) {
	path := filepath.Join(t.TempDir(), "gate.db")
	s := still(t, path)
	logEntries(t, s, 1, nil)
	check(t, s.Update(t.Context(), nil, count))
	check(t, s.Close())
	s = must(OpenSQLite(t.Context(), path, Options{}))
	defer s.Close()
	if calls := must(s.Run(t.Context(), "run_a")).Used.Calls; calls != 3 {
		t.Errorf("%d calls", calls)
	}
}

// doubting makes each commit, and says that it failed.
type doubting struct{ dialect }

func (doubting) commit(b *batch) error {
	_, err := b.s.writer.exec(b.ctx, `COMMIT`)
	return errors.Join(err, errors.New("no word from the disk"))
}

func TestASwitchIsReadAgainAfterACommitThatSeemedToFail(t *testing.T) {
	s := still(t, filepath.Join(t.TempDir(), "gate.db"))
	defer s.Close()
	var found *ledger.Doc
	read := func(tx ledger.Tx) (err error) { found, err = tx.Doc("stops", "stops"); return err }
	check(t, s.Update(t.Context(), nil, read))
	plain := s.dialect
	s.dialect = doubting{plain}
	if s.Update(t.Context(), nil, func(tx ledger.Tx) error {
		tx.PutDoc(&ledger.Doc{Kind: "stops", ID: "stops", Hot: true, Body: []byte(`{}`)})
		return nil
	}) == nil {
		t.Fatal("the step did not fail")
	}
	if s.dialect = plain; !s.Try(read) {
		check(t, s.Update(t.Context(), nil, read))
	}
	if found == nil {
		t.Error("the switch is on in the database, and off in memory")
	}
}

func TestRetentionDropsARunFromMemoryTooButNoneWithChangesToWrite(t *testing.T) {
	s := still(t, filepath.Join(t.TempDir(), "gate.db"))
	defer s.Close()
	drop := func(first ...*step) (gone Pruned) {
		last := &step{exec: func(b *batch) (err error) {
			gone, err = b.dropRun("run_a", time.Now().Add(time.Hour))
			return err
		}}
		s.commit(append(first, last))
		check(t, last.err)
		return gone
	}
	if drop().Runs > 0 {
		t.Fatal("it dropped a run that is ahead of its row")
	}
	if drop(&step{run: count}).Runs > 0 {
		t.Fatal("it dropped a run that its batch had changed")
	}
	if drop().Runs != 1 || must(s.Run(t.Context(), "run_a")) != nil {
		t.Error("the idle run is still there")
	}
}
