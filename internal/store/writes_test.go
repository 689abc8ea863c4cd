package store

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/ledger"
)

func TestARunsWritesAreListedAsStoredHoweverManyAreRemembered(t *testing.T) {
	everyDatabase(t, func(t *testing.T, open opener) {
		s := open(Options{})
		random := rand.New(rand.NewPCG(1, 2))
		calls := make([]*ledger.Call, 30)
		for i := range calls {
			calls[len(calls)-1-i] = &ledger.Call{Epoch: i, Record: ledger.Record{
				ID: s.NewID("call_"), Run: []string{"run_a", "run_a", "run_b"}[i%3], Created: s.Now(), Arguments: fmt.Appendf(nil, `{"n":%04d}`, 1000+i),
			}}
		}
		for range 120 {
			// An approved call starts after later ones, and one that never started is unmarked.
			call := calls[random.IntN(len(calls))]
			call.Wrote = !call.Wrote || random.IntN(3) > 0
			check(t, s.Update(t.Context(), nil, func(tx ledger.Tx) error { tx.PutCall(new(*call)); return nil }))
			if call.Stored = true; random.IntN(3) > 0 {
				continue
			}
			limit, room := 1+random.IntN(25), 1+random.IntN(25)
			var want, got []string
			for _, c := range calls {
				if c.Wrote && c.Run == "run_a" && len(want) < min(limit, room) {
					want = append(want, fmt.Sprint(c.ID, c.Epoch, c.Created.UnixNano(), string(c.Arguments)))
				}
			}
			list, cut, err := s.Writes(t.Context(), "run_a", limit, room*len(call.Arguments))
			for _, w := range list {
				got = append(got, fmt.Sprint(w.ID, w.Epoch, w.Created.UnixNano(), string(w.Arguments)))
			}
			if err != nil || !slices.Equal(got, want) || cut != (len(want) == min(limit, room)) {
				t.Fatalf("limit %d, room for %d: got %v, cut %v, error %v; want %v", limit, room, got, cut, err, want)
			}
		}
	})
}

func TestTheWritesThatAreRememberedAreBounded(t *testing.T) {
	var c writeCache
	c.init()
	w := new(ledger.Write)
	w.Arguments = []byte(strings.Repeat("x", maxWriteWeight/3))
	for _, number := range []int64{1, 2, 2, 3, 4} {
		c.keep(number, w)
	}
	if got := c.get([]int64{1, 2, 3, 4}); !slices.Equal(got, []*ledger.Write{nil, w, w, w}) {
		t.Errorf("it kept %v", got)
	}
}

func TestAListOfWritesIsCutIfOneVanishesBeforeItIsLoaded(t *testing.T) {
	s := must(OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "gate.db"), Options{}))
	defer s.Close()
	check(t, s.Update(t.Context(), nil, func(tx ledger.Tx) error {
		tx.PutCall(&ledger.Call{Wrote: true, Record: ledger.Record{ID: s.NewID("call_"), Run: "run_a"}})
		return nil
	}))
	none := must(s.db.PrepareContext(t.Context(), `SELECT id, body, arguments FROM (SELECT * FROM calls LIMIT 0) WHERE run = ? AND id <= ? LIMIT ?`))
	defer none.Close()
	s.statements.Store(`SELECT id, body, arguments`+whereWrote, none)
	if list, cut, err := s.Writes(t.Context(), "run_a", 9, 99); len(list) > 0 || !cut || err != nil {
		t.Errorf("%v, cut %t, %v", list, cut, err)
	}
}
