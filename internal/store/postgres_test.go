package store

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/pgtest"
)

// TestMain sets NewDriver from outside, since the driver imports this package.
var (
	NewDriver func(url string) (Driver, error)
	Cluster   pgtest.Cluster
)

// onPostgres opens nodes of one store, each through what wrap makes of its driver.
func onPostgres(t *testing.T, url string, wrap func(Driver) Driver) opener {
	return func(opts Options) *Store {
		driver := must(NewDriver(url))
		if wrap != nil {
			driver = wrap(driver)
		}
		opts.Log = slog.New(slog.DiscardHandler)
		s := must(OpenPostgres(t.Context(), driver, opts))
		t.Cleanup(func() { check(t, s.Close()) })
		return s
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// claim stores a call that a node is running.
func claim(t *testing.T, s *Store) (string, error) {
	id := s.NewID("call_")
	return id, s.Update(t.Context(), nil, func(tx ledger.Tx) error {
		tx.PutCall(&ledger.Call{Record: ledger.Record{ID: id, Status: ledger.Running}, Node: s.Node()})
		tx.Append(&audit.Entry{Time: s.Now(), Call: id})
		return nil
	})
}

func holder(t *testing.T, s *Store, id string) int64 { return must(s.Call(t.Context(), id)).Node }

// A faulty driver passes each round trip through a test's function.
type faulty struct {
	Driver
	send atomic.Pointer[func(statements []Statement, send func([]Statement) error) error]
	deaf bool
}

func (f *faulty) wrap(d Driver) Driver { f.Driver = d; return f }

func (f *faulty) Send(ctx context.Context, conn *sql.Conn, statements []Statement) error {
	send := func(statements []Statement) error { return f.Driver.Send(ctx, conn, statements) }
	if around := f.send.Load(); around != nil {
		return (*around)(statements, send)
	}
	return send(statements)
}

func (f *faulty) Listen(ctx context.Context, channel string, heard func(string)) error {
	if f.deaf {
		return errors.New("no listening")
	}
	return f.Driver.Listen(ctx, channel, heard)
}

// commitsCalls reports whether a round trip writes a call and commits.
func commitsCalls(statements []Statement) bool {
	return strings.HasPrefix(statements[0].Query, "INSERT INTO calls")
}

// hangUp makes the server end the connection.
var hangUp = []Statement{{Query: `SELECT pg_terminate_backend(pg_backend_pid())`}}

func TestNodesThatStartTogetherShareOneKeyAndTakeTurnsUnderALock(t *testing.T) {
	open := onPostgres(t, Cluster.URL(t), nil)
	nodes := make([]*Store, 3)
	var wg sync.WaitGroup
	for i := range nodes {
		wg.Go(func() { nodes[i] = open(Options{}) })
	}
	wg.Wait()
	for i := range 150 {
		wg.Go(func() {
			s, locks := nodes[i%3], []string{"a", "key", "b"}
			locks[0], locks[i%2*2] = locks[i%2*2], locks[0]
			check(t, s.Update(t.Context(), locks, func(tx ledger.Tx) error {
				if taken, _ := tx.Keyed("key"); taken == nil {
					tx.PutCall(&ledger.Call{Record: ledger.Record{ID: s.NewID("call_"), Run: "a"}, Key: "key"})
				}
				n, err := ledger.Decode[int](tx.Doc("count", "a"))
				if n == nil {
					n = new(int)
				}
				tx.Append(&audit.Entry{Time: s.Now()})
				return errors.Join(err, ledger.Put(tx, ledger.Doc{Kind: "count", ID: "a", Hot: true}, *n+1))
			}))
		})
	}
	wg.Wait()
	v := must(nodes[0].Verify(t.Context()))
	if n := *must(ledger.Decode[int](nodes[1].Doc(t.Context(), "count", "a"))); n != 150 || v.Records != 150 || len(v.Heads) != 3 {
		t.Errorf("counted %d, and the log is %+v", n, v)
	}
	if !bytes.Equal(nodes[0].Key(), nodes[1].Key()) || !bytes.Equal(nodes[0].Key(), nodes[2].Key()) {
		t.Error("the keys differ")
	}
}

func TestAStepTakesEffectOnceWhereverItsCommitIsCut(t *testing.T) {
	for name, sent := range map[string]func([]Statement) []Statement{
		"before its writes": func([]Statement) []Statement { return nil },
		"before COMMIT":     func(s []Statement) []Statement { return s[:len(s)-1] },
		"after COMMIT":      func(s []Statement) []Statement { return s },
	} {
		t.Run(name, func(t *testing.T) {
			var f faulty
			s := onPostgres(t, Cluster.URL(t), f.wrap)(Options{})
			f.send.Store(new(func(statements []Statement, send func([]Statement) error) error {
				if !commitsCalls(statements) {
					return send(statements)
				}
				f.send.Store(nil)
				return errors.Join(send(sent(statements)), send(hangUp))
			}))
			id, err := claim(t, s)
			check(t, err)
			if records := must(s.Verify(t.Context())).Records; records != 1 || holder(t, s, id) != s.Node() || f.send.Load() != nil {
				t.Errorf("%d records, and node %d holds the call", records, holder(t, s, id))
			}
		})
	}
}

func TestAClaimThatCommittedUnheardOfIsOrphaned(t *testing.T) {
	t.Parallel()
	var f faulty
	s := onPostgres(t, Cluster.URL(t), f.wrap)(Options{})
	running := must(claim(t, s))
	cut := false
	f.send.Store(new(func(statements []Statement, send func([]Statement) error) error {
		if !cut {
			err := send(statements)
			if cut = commitsCalls(statements); !cut {
				return err
			}
		}
		return send(hangUp)
	}))
	id, err := claim(t, s)
	if f.send.Store(nil); err == nil {
		t.Fatal("the claim was acknowledged")
	}
	eventually(t, "the claim is orphaned", func() bool { return holder(t, s, id) == ledger.Orphaned })
	if holder(t, s, running) != s.Node() {
		t.Error("a call that is running was given up too")
	}
}

func TestAStepThatTheDatabaseRefusesFailsNoOther(t *testing.T) {
	s := onPostgres(t, Cluster.URL(t), nil)(Options{})
	steps := make([]*step, 9)
	for i := range steps {
		steps[i] = &step{run: func(tx ledger.Tx) error {
			tx.PutCall(&ledger.Call{Record: ledger.Record{ID: s.NewID("call_")}, Key: fmt.Sprint(i % 8)})
			tx.Append(&audit.Entry{Time: s.Now()})
			return nil
		}}
	}
	check(t, s.submit(&step{exec: func(*batch) error {
		s.turn.Unlock()
		defer s.turn.Lock()
		s.commit(steps)
		return nil
	}}))
	for i, st := range steps {
		if (st.err != nil) != (i == 8) {
			t.Errorf("step %d: %v", i, st.err)
		}
	}
	if records := must(s.Verify(t.Context())).Records; records != 8 {
		t.Errorf("%d records", records)
	}
}

func TestASilentNodeIsFencedAndRejoinsAndOneThatClosesLeaves(t *testing.T) {
	open := onPostgres(t, Cluster.URL(t), nil)
	silent := open(Options{Lease: time.Hour})
	id, was := must(claim(t, silent)), silent.Node()
	reaper := open(Options{Lease: 200 * time.Millisecond})
	eventually(t, "its call is orphaned", func() bool { return holder(t, reaper, id) == ledger.Orphaned })
	check(t, reaper.Close())

	id = must(claim(t, silent))
	if holder(t, silent, id) == was || holder(t, silent, id) != silent.Node() {
		t.Errorf("node %d, which was %d, claimed as %d", silent.Node(), was, holder(t, silent, id))
	}
	check(t, silent.Close())
	reader := open(Options{ReadOnly: true})
	if holder(t, reader, id) != ledger.Orphaned || must(reader.Verify(t.Context())).Records != 2 {
		t.Error("the closed node still holds its call, or a record is missing")
	}
}

func TestAnOutageLongerThanTheLeaseCostsNoLiveNodeItsCalls(t *testing.T) {
	t.Parallel()
	cluster := pgtest.New(t)
	open := onPostgres(t, cluster.URL(t), nil)
	const lease = 3 * time.Second
	// The slow one is back well after the quick one, and well within a lease.
	quick, slow := open(Options{Lease: lease}), open(Options{Lease: 3 * lease})
	id := must(claim(t, slow))
	cluster.Crash()
	if _, err := claim(t, quick); err == nil {
		t.Fatal("a write was acknowledged with no database")
	}
	check(t, cluster.Start())
	dead := must(claim(t, open(Options{Lease: time.Hour})))
	eventually(t, "reaping has resumed", func() bool {
		call, _ := quick.Call(t.Context(), dead)
		return call != nil && call.Node == ledger.Orphaned
	})
	if holder(t, quick, id) != slow.Node() {
		t.Error("a live node was reaped")
	}
}

func TestWaitersHearOfAnotherNodesChanges(t *testing.T) {
	url := Cluster.URL(t)
	writer, deaf := onPostgres(t, url, nil)(Options{}), onPostgres(t, url, (&faulty{deaf: true}).wrap)(Options{})
	call := ledger.Call{Record: ledger.Record{ID: must(claim(t, writer)), Status: ledger.Running}, Stored: true}
	change := func(status ledger.Status) {
		call.Status = status
		check(t, writer.Update(t.Context(), nil, func(tx ledger.Tx) error { tx.PutCall(new(call)); return nil }))
	}
	notices := make(chan string, 9)
	go func() {
		_ = writer.shared.driver.Listen(t.Context(), writer.shared.channel(), func(ids string) { notices <- ids })
	}()
	<-notices
	changed, stop := deaf.Watch(call.ID)
	defer stop()
	<-changed // the first poll
	change(ledger.OK)
	<-changed
	check(t, writer.Update(t.Context(), nil, func(tx ledger.Tx) error {
		tx.PutCall(&ledger.Call{Record: ledger.Record{ID: writer.NewID("call_"), Status: ledger.Pending}})
		return nil
	}))
	if ids := <-notices; ids != "" {
		t.Errorf("a plain write was announced: %q", ids)
	}
	change(ledger.Unknown)
	if ids := <-notices; ids != " "+call.ID {
		t.Errorf("announced %q", ids)
	}
}

func TestAReaderDoesNotPagePastARecordThatCommitsLate(t *testing.T) {
	url := Cluster.URL(t)
	var f faulty
	late, prompt := onPostgres(t, url, f.wrap)(Options{}), onPostgres(t, url, nil)(Options{})
	written, release := make(chan struct{}), make(chan struct{})
	f.send.Store(new(func(statements []Statement, send func([]Statement) error) error {
		if !commitsCalls(statements) {
			return send(statements)
		}
		f.send.Store(nil)
		err := send(statements[:len(statements)-1])
		close(written)
		<-release
		return errors.Join(err, send(statements[len(statements)-1:]))
	}))
	var wg sync.WaitGroup
	wg.Go(func() { must(claim(t, late)) })
	<-written
	must(claim(t, prompt))
	time.AfterFunc(300*time.Millisecond, func() { close(release) })
	page := must(prompt.Search(t.Context(), LogQuery{}))
	wg.Wait()
	if rest := must(prompt.Search(t.Context(), LogQuery{Cursor: page.Cursor})); len(page.Links)+len(rest.Links) != 2 {
		t.Errorf("the pages have %d and %d records", len(page.Links), len(rest.Links))
	}
}

func TestANodeKeepsTheDatabasesTimeAndCommitsSynchronously(t *testing.T) {
	s := onPostgres(t, Cluster.URL(t)+"&synchronous_commit=off", nil)(Options{Lease: time.Second})
	s.skew.Store(int64(time.Hour))
	eventually(t, "the clock is set", func() bool { return time.Until(s.Now()) < time.Minute })
	if mode := must(all(s.reader(t.Context()), scanText, `SHOW synchronous_commit`)); mode[0] != "on" {
		t.Errorf("synchronous_commit is %s", mode)
	}
}

func TestLiveNodesNeverShareTheBitsThatIDsHold(t *testing.T) {
	open := onPostgres(t, Cluster.URL(t), nil)
	old := open(Options{})
	must(old.db.ExecContext(t.Context(), `SELECT setval(pg_get_serial_sequence('nodes', 'id'), $1)`, 1<<nodeBits))
	if young := open(Options{}); young.Node() != old.Node()+1<<nodeBits+1 {
		t.Errorf("nodes %d and %d", old.Node(), young.Node())
	}
}

func TestTheKeyCanLeaveTheDatabase(t *testing.T) {
	url := Cluster.URL(t)
	open := onPostgres(t, url, nil)
	key := open(Options{}).Key()
	if s := open(Options{Key: key}); must(s.reader(t.Context()).setting(keySetting)) != nil {
		t.Error("the key is still in the database")
	}
	for _, wrong := range [][]byte{nil, make([]byte, keyBytes), key[1:]} {
		if _, err := OpenPostgres(t.Context(), must(NewDriver(url)), Options{Key: wrong}); err == nil || !strings.Contains(err.Error(), "key") {
			t.Errorf("a key of %d bytes gave %v", len(wrong), err)
		}
	}
}
