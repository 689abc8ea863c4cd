package countersign_test

import (
	"context"
	"errors"
	"flag"
	"sync/atomic"
	"testing"
	"time"

	cs "github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/gatetest"
	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/pgtest"
)

var (
	onPostgres = flag.Bool("postgres", false, "keep the tests' stores in PostgreSQL")
	cluster    pgtest.Cluster
)

func TestMain(m *testing.M) {
	defer cluster.Close()
	m.Run()
}

func TestApprovedWritesOnTwoNodesCannotBothPassOnOnePreview(t *testing.T) {
	var written atomic.Bool
	started, finish := make(chan struct{}, 2), make(chan struct{})
	writer := spy{answer: func(context.Context, cs.Request) (cs.Output, error) {
		started <- struct{}{}
		<-finish
		written.Store(true)
		return cs.Output{Text: "done"}, nil
	}}
	tool := writer.tool(remove)
	tool.Preview = func(context.Context, cs.Request) (string, error) {
		return map[bool]string{false: "as it was", true: "changed"}[written.Load()], nil
	}
	w := newWorld(t)
	here, there := w.gate(cs.Policy{}, tool), w.gate(cs.Policy{}, tool)
	first, next := here.Show(here.Do("", "remove", `{"n":1}`).ID), here.Show(here.Do("", "remove", `{"n":2}`).ID)
	check(t, second(here.Decide(t.Context(), here.Approver, first.ID, cs.Approval{Approve: true, Digest: first.Digest})))
	<-started
	check(t, second(there.Decide(t.Context(), there.Approver, next.ID, cs.Approval{Approve: true, Digest: next.Digest})))
	time.Sleep(200 * time.Millisecond) // its chance to overtake
	close(finish)
	equal(t, there.Show(next.ID).Status, cs.Pending)
	writer.want(t, 1)
}

func TestAnOutcomeWhoseCommitSeemedToFailIsRecordedOnce(t *testing.T) {
	w := newWorld(t)
	var tool spy
	unsure := &doubting{breakable: breakable{w.Store, w}}
	tool.answer = func(context.Context, cs.Request) (cs.Output, error) {
		unsure.next.Store(true)
		return cs.Output{Text: "done"}, nil
	}
	g := gatetest.On(t, unsure, cs.Policy{}, tool.tool(save))
	id := g.Want(cs.OK, "", "save", `{}`).ID
	check(t, g.Close(t.Context()))
	equal(t, len(w.log(id)), 2)
}

// doubting reports that its next step failed, though it commits.
type doubting struct {
	breakable
	next atomic.Bool
}

func (d *doubting) Update(ctx context.Context, locks []string, step func(ledger.Tx) error) error {
	err := d.breakable.Update(ctx, locks, step)
	if d.next.Swap(false) {
		return errors.New("the connection broke")
	}
	return err
}
