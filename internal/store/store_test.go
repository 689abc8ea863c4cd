package store

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/policy"
)

// An opener opens one database again and again.
type opener func(Options) *Store

// everyDatabase runs a test on each kind of database.
func everyDatabase(t *testing.T, test func(*testing.T, opener)) {
	t.Run("sqlite", func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "a dir?#", "gate.db")
		test(t, func(opts Options) *Store {
			s := must(OpenSQLite(t.Context(), path, opts))
			t.Cleanup(func() { check(t, s.Close()) })
			return s
		})
	})
	t.Run("postgres", func(t *testing.T) { test(t, onPostgres(t, Cluster.URL(t), nil)) })
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func logEntries(t *testing.T, s *Store, n int, fill func(int, *audit.Entry)) {
	t.Helper()
	check(t, s.Update(t.Context(), nil, func(tx ledger.Tx) error {
		for i := range n {
			entry := &audit.Entry{Time: s.Now(), Event: audit.EventCall, Tenant: "acme", Verdict: "allow", Reason: fmt.Sprint("entry-", i)}
			if fill != nil {
				fill(i, entry)
			}
			tx.Append(entry)
		}
		return nil
	}))
}

func TestConcurrentStepsAreSerialAndAFailedOneWritesNothing(t *testing.T) {
	everyDatabase(t, func(t *testing.T, open opener) {
		s := open(Options{})
		refusal := errors.New("no")
		var wg sync.WaitGroup
		for i := range 300 {
			wg.Go(func() {
				err := s.Update(t.Context(), []string{"run_a"}, func(tx ledger.Tx) error {
					run, err := tx.Run("run_a")
					if run == nil {
						run = &ledger.RunState{Run: ledger.Run{ID: "run_a", Active: s.Now()}}
					}
					run.Used.Calls++
					tx.PutRun(run)
					if i%2 == 0 {
						tx.Append(&audit.Entry{Time: s.Now(), Tenant: "nul\x00 and \xff"})
					}
					switch i % 6 {
					case 0:
						return refusal
					case 3:
						panic("a bug")
					}
					return err
				})
				if (err != nil) != (i%3 == 0) {
					t.Errorf("step %d: %v", i, err)
				}
			})
		}
		wg.Wait()
		check(t, s.Close())
		s = open(Options{})
		if calls, records := must(s.Run(t.Context(), "run_a")).Used.Calls, must(s.Verify(t.Context())).Records; calls != 200 || records != 100 {
			t.Errorf("%d calls and %d records", calls, records)
		}
	})
}

func TestAFailedCommitFailsItsStepsAndLeavesTheChainWhole(t *testing.T) {
	everyDatabase(t, func(t *testing.T, open opener) {
		s := open(Options{})
		keyed := func(tx ledger.Tx) error {
			tx.Append(&audit.Entry{Time: s.Now()})
			tx.PutRun(&ledger.RunState{Run: ledger.Run{ID: s.NewID("run_"), Active: s.Now()}})
			tx.PutCall(&ledger.Call{Record: ledger.Record{ID: s.NewID("call_")}, Key: "taken"})
			return nil
		}
		check(t, s.Update(t.Context(), nil, keyed))
		if s.Update(t.Context(), nil, keyed) == nil {
			t.Fatal("two calls hold one key")
		}
		logEntries(t, s, 1, nil)
		if runs, records := must(s.Runs(t.Context(), ledger.RunQuery{Limit: 9})), must(s.Verify(t.Context())).Records; len(runs) != 1 || records != 2 {
			t.Errorf("%d runs and %d records", len(runs), records)
		}
	})
}

func TestACallComesBackAsItWasStored(t *testing.T) {
	everyDatabase(t, func(t *testing.T, open opener) {
		s := open(Options{})
		call := ledger.Call{Fingerprint: "f", Joinable: true, Evidence: []byte(`{}`), Due: time.UnixMilli(5).UTC(), Record: ledger.Record{
			ID: s.NewID("call_"), Run: "run_a.child", Status: ledger.Pending, Caller: policy.Caller{Tenant: "acme"},
			Arguments: []byte(`{"n":9007199254740993,"s":"\u0000<"}`), Result: []byte("{\"s\":\"\xff\"}"), Preview: "\x00",
		}}
		inbox, stop := s.Watch("")
		defer stop()
		check(t, s.Update(t.Context(), nil, func(tx ledger.Tx) error { tx.PutCall(new(call)); return nil }))
		<-inbox
		call.Stored = true
		got := must(s.Call(t.Context(), call.ID))
		if fmt.Sprint(*got) != fmt.Sprint(call) {
			t.Errorf("got  %v\nwant %v", *got, call)
		}
		for want, lists := range map[int][]ledger.CallQuery{
			1: {{Run: "run_a"}, {Run: "run_a", Holding: func(shown []byte) bool { return string(shown) == string(call.Evidence) }}, {Inbox: []ledger.Status{ledger.Pending}, Tenant: "acme"}},
			0: {{Run: "run_a", Holding: func([]byte) bool { return false }}, {Run: "run_a", Before: call.ID}, {Inbox: []ledger.Status{ledger.Blocked}}, {Inbox: []ledger.Status{ledger.Pending}, Tenant: "other"}},
		} {
			for _, q := range lists {
				if q.Limit = 9; len(must(s.Calls(t.Context(), q))) != want {
					t.Errorf("%+v does not list %d", q, want)
				}
			}
		}
		if must(s.Call(t.Context(), strings.ToUpper(call.ID))) != nil || len(must(s.Due(t.Context(), 9))) != 1 || must(s.Waiting(t.Context(), "", ""))[ledger.Pending] != 1 {
			t.Error("a look-up is wrong")
		}
	})
}

func TestDocumentsAreListedByScopeUntilTheyExpire(t *testing.T) {
	everyDatabase(t, func(t *testing.T, open opener) {
		s := open(Options{})
		check(t, s.Update(t.Context(), nil, func(tx ledger.Tx) error {
			tx.DeleteDoc("note", "none")
			return errors.Join(
				ledger.Put(tx, ledger.Doc{Kind: "note", ID: "a", Scope: "mine"}, "a"),
				ledger.Put(tx, ledger.Doc{Kind: "note", ID: "B", Scope: "mine", Expires: s.Now().Add(time.Hour)}, "B"),
				ledger.Put(tx, ledger.Doc{Kind: "note", ID: "c", Scope: "mine", Expires: s.Now().Add(-time.Second)}, "c"),
				ledger.Put(tx, ledger.Doc{Kind: "note", ID: "d", Scope: "theirs"}, "d"))
		}))
		listed := must(ledger.DecodeAll[string](s.Docs(t.Context(), ledger.DocQuery{Kind: "note", Scope: "mine"})))
		if !slices.Equal(listed, []string{"a", "B"}) || must(s.Doc(t.Context(), "note", "c")) != nil {
			t.Error(listed)
		}
	})
}

func TestAnyChangeToTheLogIsDetected(t *testing.T) {
	for name, change := range map[string]string{
		"an edit":            `UPDATE audit SET body = REPLACE(body, 'entry-2', 'entry-x')`,
		"a removed record":   `DELETE FROM audit WHERE seq = 3`,
		"a removed start":    `DELETE FROM audit WHERE seq = 1`,
		"a removed end":      `DELETE FROM audit WHERE seq = 5`,
		"an emptied log":     `DELETE FROM audit`,
		"a reordering":       `UPDATE audit SET seq = 5 - seq WHERE seq IN (2, 3)`,
		"a repeated record":  `INSERT INTO audit (chain, seq, at, tenant, hash, body) SELECT chain, seq, at, tenant, hash, body FROM audit WHERE seq = 5`,
		"a hidden record":    `UPDATE audit SET tenant = 'other' WHERE seq = 2`,
		"a backdated record": `UPDATE audit SET at = 1 WHERE seq = 2`,
	} {
		t.Run(name, func(t *testing.T) {
			everyDatabase(t, func(t *testing.T, open opener) {
				s := open(Options{})
				logEntries(t, s, 5, nil)
				must(s.Verify(t.Context()))
				must(s.db.ExecContext(t.Context(), change))
				if _, err := open(Options{ReadOnly: true}).Verify(t.Context()); !errors.Is(err, audit.ErrBroken) {
					t.Errorf("got %v", err)
				}
			})
		})
	}
}

func TestSearchPagesThroughEveryMatchOnce(t *testing.T) {
	everyDatabase(t, func(t *testing.T, open opener) {
		s := open(Options{})
		start := s.Now().Add(-100 * time.Hour)
		logEntries(t, s, 90, func(i int, e *audit.Entry) {
			e.Time, e.Tool, e.Tenant = start.Add(time.Duration(i)*time.Hour), fmt.Sprint("tool", i%3), []string{"acme", "other"}[i%2]
			e.Arguments = []byte(`{"tool":"tool0"}`)
		})
		for want, q := range map[int]LogQuery{
			90: {}, 45: {Tenant: "acme"}, 15: {Tenant: "acme", Fields: map[string]string{"tool": "tool0"}},
			11: {Text: "ENTRY-1"}, 6: {Since: start.Add(10 * time.Hour), Until: start.Add(15 * time.Hour)}, 0: {Text: `%`},
		} {
			for _, q.Newest = range []bool{false, true} {
				seen := map[int64]bool{}
				for q.Limit, q.Cursor = 7, 0; ; {
					page := must(s.Search(t.Context(), q))
					for _, link := range page.Links {
						if seen[link.Seq] {
							t.Fatalf("%+v: record %d came twice", q, link.Seq)
						}
						seen[link.Seq] = true
					}
					if q.Cursor = page.Cursor; !page.More {
						break
					}
				}
				if len(seen) != want {
					t.Errorf("%+v found %d, want %d", q, len(seen), want)
				}
			}
		}
		var allowed int64
		for _, total := range must(s.Totals(t.Context(), "acme", start.Add(80*time.Hour))) {
			allowed += total.Value
		}
		if allowed != 5 {
			t.Errorf("the tallies count %d", allowed)
		}
	})
}

func TestOneProcessOwnsAPrivateSQLiteFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state", "gate.db")
	s := must(OpenSQLite(t.Context(), path, Options{}))
	logEntries(t, s, 1, nil)
	if _, err := OpenSQLite(t.Context(), path, Options{}); !errors.Is(err, ErrBusy) {
		t.Errorf("a second owner got %v", err)
	}
	for _, file := range append(must(filepath.Glob(path+"*")), filepath.Dir(path)) {
		if mode := must(os.Stat(file)).Mode(); mode&0o077 != 0 && runtime.GOOS != "windows" {
			t.Errorf("%s has the mode %s", file, mode)
		}
	}
	must(s.db.ExecContext(t.Context(), `INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, 1)`))
	check(t, s.Close())
	if _, err := OpenSQLite(t.Context(), path, Options{}); err == nil || !strings.Contains(err.Error(), "newer countersign") {
		t.Errorf("a later format gave %v", err)
	}

	garbage := bytes.Repeat([]byte("not a database "), 1000)
	check(t, os.WriteFile(path, garbage, 0o600))
	if _, err := OpenSQLite(t.Context(), path, Options{}); err == nil || !bytes.Equal(must(os.ReadFile(path)), garbage) {
		t.Errorf("a damaged file gave %v, or was changed", err)
	}
}

// syncCounter counts the commits that were asked to reach the disk.
type syncCounter struct {
	dialect
	syncs int
}

func (c *syncCounter) commit(b *batch) error {
	if b.sync {
		c.syncs++
	}
	return c.dialect.commit(b)
}

func TestStepsThatQueueBehindACommitShareOneSync(t *testing.T) {
	s := must(OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "gate.db"), Options{}))
	defer s.Close()
	counter := &syncCounter{dialect: s.dialect}
	const steps = 50
	var wg sync.WaitGroup
	check(t, s.submit(&step{exec: func(*batch) error {
		s.dialect = counter
		for range steps {
			wg.Go(func() {
				check(t, s.Update(t.Context(), nil, func(tx ledger.Tx) error {
					tx.Append(&audit.Entry{Time: s.Now()})
					tx.Sync()
					return nil
				}))
			})
		}
		for queued := 0; queued < steps; runtime.Gosched() {
			s.mu.Lock()
			queued = len(s.queue)
			s.mu.Unlock()
		}
		return nil
	}}))
	wg.Wait()
	check(t, s.submit(&step{exec: func(*batch) error {
		if counter.syncs < 1 || counter.syncs > 3 {
			t.Errorf("%d steps took %d syncs", steps, counter.syncs)
		}
		return nil
	}}))
}

func TestAStepThatAsksForTheDiskWaitsForItAndFailsWithIt(t *testing.T) {
	for name, ask := range map[string]func(ledger.Tx){"Sync": ledger.Tx.Sync, "SyncOwn": ledger.Tx.SyncOwn} {
		s := must(OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "gate.db"), Options{}))
		log := s.dialect.(*sqlite).wal
		write := func() error {
			return s.Update(t.Context(), nil, func(tx ledger.Tx) error {
				tx.Append(&audit.Entry{Time: s.Now()})
				ask(tx)
				return nil
			})
		}
		next := log.mark()
		check(t, write())
		log.mu.Lock()
		synced := log.ended >= next
		log.lost = errors.New("the disk is gone")
		log.mu.Unlock()
		if err := write(); !synced || err == nil {
			t.Errorf("%s: synced %t, and with a failed disk got %v", name, synced, err)
		}
		_ = s.Close()
	}
}
