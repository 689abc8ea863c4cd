package store

import (
	"path/filepath"
	"testing"

	"github.com/countersign-dev/countersign/internal/ledger"
)

func TestAClaimWhoseSyncFailedIsOrphaned(t *testing.T) {
	s := must(OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "gate.db"), Options{}))
	defer s.Close()
	claim := func(before func()) (string, error) {
		id := s.NewID("call_")
		return id, s.Update(t.Context(), nil, func(tx ledger.Tx) error {
			before()
			tx.PutCall(&ledger.Call{Record: ledger.Record{ID: id, Status: ledger.Running}, Node: s.Node()})
			tx.Sync()
			return nil
		})
	}
	must(claim(func() {}))
	failed, err := claim(func() { _ = s.dialect.(*sqlite).wal.Close() })
	if err == nil {
		t.Fatal("a closed file was synced")
	}
	check(t, s.submit(&step{exec: (*batch).flush}))
	if due := must(s.Due(t.Context(), 9)); len(due) != 1 || due[0].ID != failed {
		t.Errorf("%d calls are due, want the one that nobody runs", len(due))
	}
}
