package countersign_test

import (
	"log/slog"
	"testing"
	"time"

	cs "github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/gatetest"
	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/store"
	"github.com/countersign-dev/countersign/internal/store/pgdriver"
)

// node opens a gate that is a node of its own, with a short lease.
func node(t *testing.T, url string, tools ...cs.Tool) *gatetest.Gate {
	s := must(pgdriver.Open(t.Context(), url, store.Options{Lease: 2 * time.Second, Log: slog.New(slog.DiscardHandler)}))
	t.Cleanup(func() { check(t, s.Close()) })
	return gatetest.On(t, s, cs.Policy{}, tools...)
}

func TestTwoDeliberateCallsOnTwoLiveNodesAreTwo(t *testing.T) {
	t.Parallel()
	tool, started, proceed := stalling()
	url := cluster.URL(t)
	nodes := []*gatetest.Gate{node(t, url, tool.tool(save)), node(t, url, tool.tool(save))}
	go func() {
		<-started
		<-started
		close(proceed)
	}()
	together(2, func(i int) { nodes[i].Want(cs.OK, "", "save", `{}`) })
	delivered := call("save", `{}`)
	delivered.Deliver = func(cs.Result) error { return nil }
	for _, g := range nodes {
		must(g.Call(t.Context(), g.Agent, delivered))
	}
	tool.want(t, 4)
}

func TestARetryOnAnotherNodeWaitsToLearnThatTheFirstHasDied(t *testing.T) {
	t.Parallel()
	var tool spy
	g := node(t, cluster.URL(t), tool.tool(save))
	for left, want := range map[cs.Status]cs.Status{cs.Running: cs.Unknown, cs.OK: cs.OK} {
		arguments := `{"left":"` + string(left) + `"}`
		rec := must(g.Store.Call(t.Context(), g.Want(cs.OK, "", "save", arguments).ID))
		// As a node that has just been killed leaves it: held, and not yet orphaned.
		hold := func(node int64) {
			rec.Status, rec.Node = left, node
			check(t, g.Store.Update(t.Context(), []string{rec.Run}, func(tx ledger.Tx) error { tx.PutCall(new(*rec)); return nil }))
		}
		hold(g.Store.Node() + 1)
		retried := make(chan cs.Result)
		go func() { retried <- g.Do("", "save", arguments) }()
		time.Sleep(100 * time.Millisecond) // its chance to run again
		hold(ledger.Orphaned)
		res := <-retried
		equal(t, res.ID+string(res.Status), rec.ID+string(want))
	}
	tool.want(t, 2)
}
