package postgres_test

import (
	"bytes"
	"context"
	"testing"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/gatetest"
	"github.com/countersign-dev/countersign/internal/pgtest"
	"github.com/countersign-dev/countersign/sqlstore/postgres"
)

func TestProgramsWithOneKeyShareTheirCalls(t *testing.T) {
	url, key := pgtest.New(t).URL(t), bytes.Repeat([]byte("k"), 32)
	refund := countersign.Func(countersign.Tool{Name: "refund", Risk: countersign.Irreversible},
		func(context.Context, countersign.Caller, struct{}) (string, error) { return "Refunded.", nil })
	join := func() *gatetest.Gate {
		store, err := postgres.Open(t.Context(), url, key)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = store.Close() })
		return gatetest.On(t, store, countersign.Policy{}, refund)
	}
	first, second := join(), join()
	id := first.Want(countersign.Pending, "", "refund", `{}`).ID
	second.Approve(id)
	if got := first.Want(countersign.OK, "", "refund", `{}`).ID; got != id {
		t.Errorf("the repeat is %s, and not %s", got, id)
	}
	if store, err := postgres.Open(t.Context(), url, bytes.Repeat([]byte("x"), 32)); err == nil || store != nil {
		t.Errorf("with another key: %v, %v", store, err)
	}
}
