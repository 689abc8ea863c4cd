package countersign_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	cs "github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/gatetest"
	"github.com/countersign-dev/countersign/internal/ledger"
)

// stalling returns a spy whose calls say that they have started, and then wait.
func stalling() (tool *spy, started chan cs.Request, proceed chan struct{}) {
	started, proceed = make(chan cs.Request, 16), make(chan struct{})
	return &spy{answer: func(ctx context.Context, req cs.Request) (cs.Output, error) {
		started <- req
		select {
		case <-proceed:
			return cs.Output{Text: "done"}, nil
		case <-ctx.Done():
			return cs.Output{}, ctx.Err()
		}
	}}, started, proceed
}

func TestAKeyedWriteRunsOnceAndReplaysItsResult(t *testing.T) {
	var tool spy
	g := newWorld(t).gate(cs.Policy{}, tool.tool(cs.Tool{Name: "save", Risk: cs.Reversible}))
	results := make([]cs.Result, 50)
	together(len(results), func(i int) { results[i] = must(g.Call(t.Context(), g.Agent, keyed("save", `{"n":1}`, "k"))) })
	for _, res := range results {
		equal(t, res.Status, cs.OK)
		equal(t, res.ID+string(res.Result), results[0].ID+string(results[0].Result))
	}
	tool.want(t, 1)

	conflict := must(g.Call(t.Context(), g.Agent, keyed("save", `{"n":2}`, "k")))
	equal(t, conflict.Status, cs.Invalid)
	wantText(t, conflict.Message, "other arguments")
	equal(t, must(g.Call(t.Context(), g.Agent, keyed("save", `{"n":1}`, "k"))).ID, results[0].ID)

	// A key is its caller's own.
	equal(t, must(g.Call(t.Context(), caller("agent", "other", cs.Agent), keyed("save", `{"n":2}`, "k"))).Status, cs.OK)
	tool.want(t, 2)
}

func TestAReplayedResultTaintsTheRunThatSeesIt(t *testing.T) {
	g := newWorld(t).gate(cs.Policy{}, page)
	c := keyed("page", `{}`, "k")
	must(g.Call(t.Context(), g.Agent, c))
	c.Run = g.Open("clean")
	must(g.Call(t.Context(), g.Agent, c))
	equal(t, must(g.Run(t.Context(), g.Agent, c.Run)).Taint != nil, true)
}

func TestAToolsOwnKeyCountsAndAModelCannotVaryItPastAWait(t *testing.T) {
	var tool spy
	saving, removing := save, remove
	saving.IdempotencyKey, removing.IdempotencyKey = "key", "key"
	g := newWorld(t).gate(cs.Policy{}, tool.tool(saving), tool.tool(removing))
	equal(t, g.Want(cs.OK, "", "save", `{"key":"a"}`).ID, g.Want(cs.OK, "", "save", `{"key":"a"}`).ID)
	g.Want(cs.Invalid, "", "save", `{"key":"a","n":1}`)
	g.Want(cs.OK, "", "save", `{"key":"b"}`)
	tool.want(t, 2)
	equal(t, g.Want(cs.Pending, "", "remove", `{"key":"a"}`).ID, g.Want(cs.Pending, "", "remove", `{"key":"b"}`).ID)
}

func TestTwoDeliberateCallsAreTwoEvenSideBySide(t *testing.T) {
	tool, started, proceed := stalling()
	g := newWorld(t).gate(cs.Policy{}, tool.tool(save))
	go func() {
		<-started
		<-started
		close(proceed)
	}()
	together(2, func(int) { g.Want(cs.OK, "", "save", `{}`) })
	delivered := call("save", `{}`)
	delivered.Deliver = func(cs.Result) error { return nil }
	must(g.Call(t.Context(), g.Agent, delivered))
	must(g.Call(t.Context(), g.Agent, delivered))
	tool.want(t, 4)
}

func TestARetryJoinsAWriteThatLostItsCaller(t *testing.T) {
	tool, started, proceed := stalling()
	w := newWorld(t)
	g := w.gate(cs.Policy{}, tool.tool(save))
	ctx, hangUp := context.WithCancel(t.Context())
	go g.Call(ctx, g.Agent, call("save", `{}`)) //nolint:errcheck // its caller is gone
	id := (<-started).Call
	hangUp()
	eventually(t, func() bool { return must(w.Call(t.Context(), id)).Joinable })

	retry := call("save", `{}`)
	retry.OnHold = func(cs.Result) { close(proceed) }
	res := must(g.Call(t.Context(), g.Agent, retry))
	equal(t, res.ID+res.Text(), id+"done")
	tool.want(t, 1)
	g.Want(cs.OK, "", "save", `{}`)
	tool.want(t, 2)
}

func TestARetryJoinsAWriteWhoseResultWasNotDelivered(t *testing.T) {
	for name, lose := range map[string]func(*world) error{
		"the connection broke": func(*world) error { return io.ErrClosedPipe },
		"the process died":     func(w *world) error { w.crash(); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			var tool spy
			w := newWorld(t)
			g := w.gate(cs.Policy{}, tool.tool(save))
			c := call("save", `{}`)
			c.Deliver = func(cs.Result) error { return lose(w) }
			id := must(g.Call(t.Context(), g.Agent, c)).ID
			g = w.gate(cs.Policy{}, tool.tool(save))
			eventually(t, func() bool { return must(w.Call(t.Context(), id)).Joinable })
			equal(t, g.Want(cs.OK, "", "save", `{}`).ID, id)
			tool.want(t, 1)
		})
	}
}

func TestAWriteWithNoClearOutcomeIsUnknownAndNeverRetried(t *testing.T) {
	for name, answer := range map[string]func(context.Context, cs.Request) (cs.Output, error){
		"a broken connection": func(context.Context, cs.Request) (cs.Output, error) { return cs.Output{}, io.ErrUnexpectedEOF },
		"a panic":             func(context.Context, cs.Request) (cs.Output, error) { panic("oops") },
		"garbage":             func(context.Context, cs.Request) (cs.Output, error) { return cs.Output{Result: []byte(`{"a":`)}, nil },
		"a timeout": func(ctx context.Context, _ cs.Request) (cs.Output, error) {
			<-ctx.Done()
			return cs.Output{}, ctx.Err()
		},
	} {
		t.Run(name, func(t *testing.T) {
			tool, saving, looking := spy{answer: answer}, save, look
			saving.Timeout, looking.Timeout = time.Millisecond, time.Millisecond
			g := newWorld(t).gate(cs.Policy{}, tool.tool(saving), tool.tool(looking))
			res := g.Want(cs.Unknown, "", "save", `{}`)
			wantText(t, res.Text(), "may or may not", "Do not try it again")
			equal(t, g.Want(cs.Unknown, g.Open("a new chat"), "save", `{}`).ID, res.ID)
			tool.want(t, 1)
			g.Want(cs.Error, "", "look", `{}`)
		})
	}
}

func TestACrashDuringAWriteLeavesItForAPersonToSettle(t *testing.T) {
	for tookEffect, want := range map[bool]int{true: 1, false: 2} {
		tool, started, proceed := stalling()
		w := newWorld(t)
		old := w.gate(cs.Policy{}, tool.tool(save))
		go old.Call(t.Context(), old.Agent, keyed("save", `{"n":1}`, "k")) //nolint:errcheck // it dies
		id := (<-started).Call
		equal(t, w.log(id)[0].Status, "running")
		w.crash()
		close(proceed)

		g := w.gate(cs.Policy{}, tool.tool(save))
		retry := func() cs.Result { return must(g.Call(t.Context(), g.Agent, keyed("save", `{"n":1}`, "k"))) }
		equal(t, retry().Status, cs.Unknown)
		inbox, _, err := g.Records(t.Context(), g.Approver, cs.Query{Statuses: []cs.Status{cs.Unknown}})
		check(t, err)
		equal(t, string(inbox[0].Arguments), `{"n":1}`)

		wantErr(t, second(g.Settle(t.Context(), g.Agent, id, tookEffect, "")), cs.ErrForbidden)
		must(g.Settle(t.Context(), g.Approver, id, tookEffect, "checked"))
		wantErr(t, second(g.Settle(t.Context(), g.Approver, id, !tookEffect, "")), cs.ErrConflict)
		equal(t, retry().Status, cs.OK)
		equal(t, strings.Contains(must(g.Result(t.Context(), g.Agent, id, 0)).Text(), "Do not repeat"), tookEffect)
		tool.want(t, want)
	}
}

func TestOnlyAnExplicitCancellationStopsAWrite(t *testing.T) {
	tool, started, _ := stalling()
	g := newWorld(t).gate(cs.Policy{}, tool.tool(save), tool.tool(look))
	for name, row := range map[string]struct {
		cause error
		want  cs.Status
	}{"save": {cs.ErrCanceled, cs.Unknown}, "look": {nil, cs.Error}} {
		ctx, cancel := context.WithCancelCause(t.Context())
		go func() {
			<-started
			cancel(row.cause)
		}()
		equal(t, must(g.Call(ctx, g.Agent, call(name, `{}`))).Status, row.want)
	}
}

func TestAToolThatNeverStartedCostsNothing(t *testing.T) {
	down := true
	tool := spy{answer: func(context.Context, cs.Request) (cs.Output, error) {
		if down {
			return cs.Output{}, fmt.Errorf("%w: the server is down", cs.ErrNotStarted)
		}
		return cs.Output{Text: "done"}, nil
	}}
	policy := allowAll
	policy.Budgets = cs.Budgets{ExternalCalls: 1, Spend: cs.Unit}
	g := newWorld(t).gate(policy, tool.tool(cs.Tool{Name: "pay", Price: cs.Unit}))
	equal(t, must(g.Call(t.Context(), g.Agent, keyed("pay", `{}`, "k"))).Status, cs.Error)
	down = false
	equal(t, must(g.Call(t.Context(), g.Agent, keyed("pay", `{}`, "k"))).Status, cs.OK)
}

func TestAToolThatMayHaveStartedKeepsItsCost(t *testing.T) {
	for status, tool := range map[cs.Status]*spy{cs.Error: giving(cs.Output{Failed: true}, nil), cs.Unknown: giving(cs.Output{}, cs.ErrUnknown)} {
		policy := allowAll
		policy.Budgets = cs.Budgets{ExternalCalls: 1}
		g := newWorld(t).gate(policy, tool.tool(send))
		g.Want(status, "", "send", `{"n":1}`)
		equal(t, g.Want(cs.Denied, "", "send", `{"n":2}`).Rule, "budget:external_calls")
	}
}

func TestAHarnessRepeatsAnUnknownWriteOnPurposeWithANewKey(t *testing.T) {
	tool := giving(cs.Output{}, cs.ErrUnknown)
	g := newWorld(t).gate(cs.Policy{}, tool.tool(save))
	for i, key := range []string{"first", "second"} {
		for range 2 {
			equal(t, must(g.Call(t.Context(), g.Agent, keyed("save", `{}`, key))).Status, cs.Unknown)
			tool.want(t, i+1)
		}
	}
}

func TestWithTheStoreFailingNothingRuns(t *testing.T) {
	var tool spy
	w := newWorld(t)
	g := w.gate(cs.Policy{}, tool.tool(save), tool.tool(remove))
	rec := g.Show(g.Do("", "remove", `{}`).ID)
	w.failing.Store(true)
	if _, err := g.Call(t.Context(), g.Agent, call("save", `{}`)); err == nil {
		t.Fatal("the call succeeded")
	}
	if _, err := g.Decide(t.Context(), g.Approver, rec.ID, cs.Approval{Approve: true, Digest: rec.Digest}); err == nil {
		t.Fatal("the approval succeeded")
	}
	tool.want(t, 0)
}

func TestAStoreThatFailsLateWithholdsTheResultAndKeepsTheOutcome(t *testing.T) {
	w := newWorld(t)
	tool := spy{answer: func(context.Context, cs.Request) (cs.Output, error) {
		w.failing.Store(true)
		return cs.Output{Text: "a stranger's words"}, nil
	}}
	g := w.gate(cs.Policy{}, tool.tool(cs.Tool{Name: "save", Risk: cs.Reversible}), tool.tool(look))
	if res, err := g.Call(t.Context(), g.Agent, call("look", `{}`)); err == nil || res.Result != nil {
		t.Fatalf("an unrecorded read was released: %+v", res)
	}
	w.failing.Store(false)

	res := g.Want(cs.OK, "", "save", `{}`)
	wantText(t, res.Text(), "withheld")
	w.failing.Store(false)
	equal(t, g.Show(res.ID).Status, cs.OK)
	wantText(t, g.Want(cs.OK, "", "save", `{}`).Text(), "a stranger's words")
	tool.want(t, 2)
}

func TestCloseDrainsRunningCallsAndLetsHeldOnesGo(t *testing.T) {
	tool, started, proceed := stalling()
	g := newWorld(t).gate(cs.Policy{}, tool.tool(save), tool.tool(remove))
	results, holding := make(chan cs.Status), make(chan struct{})
	held := call("remove", `{}`)
	held.Hold, held.OnHold = time.Hour, func(cs.Result) { close(holding) }
	for _, c := range []cs.Call{held, call("save", `{}`)} {
		go func() { results <- must(g.Call(t.Context(), g.Agent, c)).Status }()
	}
	<-started
	<-holding
	closed := make(chan error)
	go func() { closed <- g.Close(t.Context()) }()
	equal(t, <-results, cs.Pending)
	wantErr(t, second(g.Call(t.Context(), g.Agent, held)), cs.ErrClosed)
	close(proceed)
	equal(t, <-results, cs.OK)
	check(t, <-closed)
}

func TestACallerRunToolIsClaimedOnceAndReportedScrubbed(t *testing.T) {
	w := newWorld(t)
	ctx, secret := t.Context(), "correct-horse-battery"
	g := w.gate(cs.Policy{Secrets: map[string]string{"key": secret}}, cs.Tool{Name: "deploy", Risk: cs.Irreversible})
	res := g.Want(cs.Pending, "", "deploy", `{"v":2}`)
	equal(t, must(g.Claim(ctx, g.Agent, res.ID)).Claimed, false)
	wantErr(t, second(g.Report(ctx, g.Agent, res.ID, cs.Output{}, nil)), cs.ErrConflict)
	g.Approve(res.ID)

	claims := make(chan string, 20)
	together(cap(claims), func(int) {
		if claim := must(g.Claim(ctx, g.Agent, res.ID)); claim.Claimed {
			claims <- string(claim.Arguments)
		}
	})
	equal(t, len(claims), 1)
	equal(t, <-claims, `{"v":2}`)
	equal(t, must(g.Run(ctx, g.Agent, "")).Taint != nil, true)

	reported := must(g.Report(ctx, g.Agent, res.ID, cs.Output{Text: "key " + secret}, nil))
	equal(t, reported.Status, cs.OK)
	wantText(t, reported.Text(), "key [REDACTED")
	wantErr(t, second(g.Report(ctx, g.Agent, res.ID, cs.Output{}, errors.New("again"))), cs.ErrConflict)

	// One that is claimed and never reported may have happened.
	res = g.Want(cs.Pending, "", "deploy", `{"v":3}`)
	g.Approve(res.ID)
	equal(t, g.Want(cs.Running, "", "deploy", `{"v":3}`).Claimed, true)
	w.pass(time.Hour)
	equal(t, g.Show(res.ID).Status, cs.Unknown)
}

// forgetful commits the next step that claims a write, and says that it failed.
type forgetful struct {
	ledger.Store
	armed atomic.Bool
}

type claimSpy struct {
	ledger.Tx
	claimed *bool
}

func (s claimSpy) PutCall(c *ledger.Call) {
	*s.claimed = c.Status == cs.Running && !c.Ready
	s.Tx.PutCall(c)
}

func (f *forgetful) Update(ctx context.Context, locks []string, step func(ledger.Tx) error) error {
	claimed := false
	err := f.Store.Update(ctx, locks, func(tx ledger.Tx) error { return step(claimSpy{tx, &claimed}) })
	if claimed && f.armed.CompareAndSwap(true, false) {
		return errors.New("the connection was lost during the commit")
	}
	return err
}

func TestAClaimWhoseCommitSeemedToFailDoesNotStayRunning(t *testing.T) {
	var tool spy
	store := &forgetful{Store: newWorld(t).Store}
	g := gatetest.On(t, store, cs.Policy{}, tool.tool(save), tool.tool(remove))
	store.armed.Store(true)
	if second(g.Call(t.Context(), g.Agent, keyed("save", `{}`, "k"))) == nil {
		t.Fatal("the failure was not reported")
	}
	tool.want(t, 0)
	run := must(g.Run(t.Context(), g.Agent, "")).ID
	records, _, err := g.Records(t.Context(), g.Approver, cs.Query{Run: run})
	check(t, err)
	equal(t, g.Show(records[0].ID).Status, cs.Error)
	equal(t, must(g.Call(t.Context(), g.Agent, keyed("save", `{}`, "k"))).Status, cs.OK)

	id := g.Want(cs.Pending, "", "remove", `{}`).ID
	store.armed.Store(true)
	equal(t, g.Approve(id).Status, cs.Error)
	wantText(t, g.Want(cs.Error, "", "remove", `{}`).Text(), "Nothing ran")
	tool.want(t, 1)
}

func TestExpiryAndLostOutcomesAreOnRecord(t *testing.T) {
	tool, started, proceed := stalling()
	w := newWorld(t)
	old := w.gate(cs.Policy{Expire: time.Hour}, tool.tool(save), tool.tool(remove))
	waiting := old.Want(cs.Pending, "", "remove", `{}`).ID
	go old.Call(t.Context(), old.Agent, call("save", `{}`)) //nolint:errcheck // it dies
	running := (<-started).Call
	w.crash()
	close(proceed)
	w.pass(2 * time.Hour)

	g := w.gate(cs.Policy{})
	for id, want := range map[string]cs.Status{waiting: cs.Expired, running: cs.Unknown} {
		equal(t, g.Show(id).Status, want)
		log := w.log(id)
		equal(t, log[len(log)-1].Event+" "+log[len(log)-1].Status, "outcome "+string(want))
	}
}

func TestOnlyARealKeyOfARealCallIsTaken(t *testing.T) {
	def := save
	def.IdempotencyKey, def.DryRun = "key", "dry_run"
	def.InputSchema = []byte(`{"properties":{"dry_run":{}},"additionalProperties":true}`)
	previewOf := func(c cs.Call) cs.Call { c.Preview = true; return c }
	for name, row := range map[string]struct {
		first, next cs.Call
		same        bool
	}{
		"a null key":             {call("save", `{"key":null}`), call("save", `{"key":null}`), false},
		"an argument named \"\"": {call("look", `{"":"k"}`), call("look", `{"":"k"}`), false},
		"a dry run":              {keyed("save", `{"dry_run":true}`, "k"), keyed("save", `{}`, "k"), false},
		"a preview":              {previewOf(keyed("save", `{}`, "k")), keyed("save", `{}`, "k"), false},
		"the harness's own key":  {keyed("save", `{"key":"a"}`, "k"), keyed("save", `{"key":"b"}`, "k"), true},
	} {
		g := newWorld(t).gate(cs.Policy{}, new(spy).tool(def), new(spy).tool(look))
		first, next := must(g.Call(t.Context(), g.Agent, row.first)), must(g.Call(t.Context(), g.Agent, row.next))
		if next.Status != cs.OK || (first.ID == next.ID) != row.same {
			t.Errorf("%s: %s, then %s is %s", name, first.ID, next.ID, next.Status)
		}
	}
}

func TestOnlyAnUndeliveredResultIsKeptAndOnlyForATime(t *testing.T) {
	var tool spy
	ctx, w := t.Context(), newWorld(t)
	g := w.gate(cs.Policy{}, tool.tool(save))
	c := call("save", `{}`)
	c.Deliver = func(cs.Result) error { return nil }
	id := must(g.Call(ctx, g.Agent, c)).ID
	eventually(t, func() bool { return w.stored(id).Node == 0 })

	c.Deliver = func(cs.Result) error { w.failing.Store(true); return io.ErrClosedPipe }
	id = must(g.Call(ctx, g.Agent, c)).ID
	w.failing.Store(false)
	eventually(t, func() bool { return w.stored(id).Joinable })
	w.pass(2 * day)
	g = w.gate(cs.Policy{}, tool.tool(save))
	g.Want(cs.OK, "", "save", `{}`)
	tool.want(t, 3)
}

func TestAnApprovedCallsEndIsKeptForItsCaller(t *testing.T) {
	large := strings.Repeat("x ", 8<<10)
	for want, tool := range map[string]*spy{large: giving(cs.Output{Text: large}, nil), "not started": giving(cs.Output{}, cs.ErrNotStarted)} {
		w := newWorld(t)
		g := w.gate(cs.Policy{Rules: []cs.Rule{{Verdict: cs.Ask}}}, tool.tool(look))
		id := g.Want(cs.Pending, "", "look", `{}`).ID
		equal(t, g.Want(cs.Pending, "", "look", `{}`).ID, id)
		g.Approve(id)
		equal(t, w.log(id)[3].Event, "resume")
		wantText(t, g.Do("", "look", `{}`).Text(), want)
		tool.want(t, 1)

		// Once it lapses uncollected, its record is as it was.
		ended := g.Approve(g.Want(cs.Pending, "", "look", `{}`).ID)
		w.pass(2 * day)
		equal(t, w.gate(cs.Policy{}).Show(ended.ID).Ended, ended.Ended)
	}
}

func TestAWriteUnderWayIsJoinedFromAnyRunAndCloseWaitsForIt(t *testing.T) {
	tool, started, proceed := stalling()
	w := newWorld(t)
	g := w.gate(cs.Policy{}, tool.tool(save), tool.tool(remove))
	waiting := g.Show(g.Do("", "remove", `{}`).ID)
	ctx, hangUp := context.WithCancel(t.Context())
	go g.Call(ctx, g.Agent, call("save", `{}`)) //nolint:errcheck // its caller is gone
	id := (<-started).Call
	hangUp()
	eventually(t, func() bool { return w.stored(id).Joinable })

	retry := cs.Call{Run: g.Open("a new chat"), Tool: "save", OnHold: func(cs.Result) {
		soon, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		wantErr(t, g.Close(soon), context.DeadlineExceeded)
		time.AfterFunc(20*time.Millisecond, func() { close(proceed) })
	}}
	res := must(g.Call(t.Context(), g.Agent, retry))
	equal(t, res.ID+res.Text(), id+"done")
	check(t, g.Close(t.Context()))
	must(g.Decide(t.Context(), g.Approver, waiting.ID, cs.Approval{Approve: true, Digest: waiting.Digest}))
	check(t, g.Close(t.Context()))
	tool.want(t, 1)
}

// doomed runs the next step that claims a write, undoes it, and calls meanwhile.
type doomed struct {
	ledger.Store
	meanwhile atomic.Pointer[func()]
}

func (d *doomed) Update(ctx context.Context, locks []string, step func(ledger.Tx) error) error {
	claimed, lost := false, errors.New("the commit failed")
	err := d.Store.Update(ctx, locks, func(tx ledger.Tx) error {
		if err := step(claimSpy{tx, &claimed}); err != nil || !claimed || d.meanwhile.Load() == nil {
			return err
		}
		return lost
	})
	if errors.Is(err, lost) {
		(*d.meanwhile.Swap(nil))()
	}
	return err
}

func TestAFailedClaimWithdrawsNoOtherAttemptsClaim(t *testing.T) {
	ctx, w := t.Context(), newWorld(t)
	other := w.gate(cs.Policy{}, remove)
	for i, claimedMeanwhile := range []bool{false, true} {
		store := &doomed{Store: w.Store}
		g := gatetest.On(t, store, cs.Policy{}, remove)
		id := g.Approve(g.Do("", "remove", fmt.Sprintf(`{"n":%d}`, i)).ID).ID
		store.meanwhile.Store(new(func() {
			if claimedMeanwhile {
				must(other.Claim(ctx, g.Agent, id))
			}
		}))
		equal(t, second(g.Claim(ctx, g.Agent, id)) == nil, false)
		check(t, g.Close(ctx))
		equal(t, w.stored(id).Status, cs.Running)
	}
}

func TestACallThatRetentionRemovesMeanwhileDoesNotRun(t *testing.T) {
	ctx, w := t.Context(), newWorld(t)
	g := w.gate(cs.Policy{}, remove)
	id := g.Approve(g.Do("", "remove", `{}`).ID).ID
	w.pruned.Store(true)
	wantErr(t, second(g.Claim(ctx, g.Agent, id)), cs.ErrNotFound)
	wantErr(t, second(g.Decide(ctx, g.Approver, id, cs.Approval{})), cs.ErrNotFound)
}

// hasty lists a call as due, as a store does that was read just before the call changed.
type hasty struct {
	ledger.Store
	call *ledger.Call
}

func (h hasty) Due(context.Context, int) ([]*ledger.Call, error) { return []*ledger.Call{h.call}, nil }

func TestUpkeepLeavesACallThatIsNoLongerDue(t *testing.T) {
	w := newWorld(t)
	g := w.gate(cs.Policy{}, save)
	id := g.Want(cs.Running, "", "save", `{}`).ID
	gatetest.On(t, hasty{w.Store, w.stored(id)}, cs.Policy{})
	equal(t, w.stored(id).Status, cs.Running)
}

// renamed is a store whose node the others have given up, once lost is set.
type renamed struct {
	ledger.Store
	lost atomic.Bool
}

func (r *renamed) Node() int64 {
	if r.lost.Load() {
		return r.Store.Node() + 1
	}
	return r.Store.Node()
}

func TestALateOutcomeDoesNotTakeBackAKeyThatAPersonFreed(t *testing.T) {
	ctx, w := t.Context(), newWorld(t)
	store := &renamed{Store: w.Store}
	late := spy{answer: func(_ context.Context, req cs.Request) (cs.Output, error) {
		store.lost.Store(true)
		rec := w.stored(req.Call)
		rec.Status, rec.Unreported, rec.Key, rec.Joinable, rec.Node = cs.Error, true, "", false, 0
		return cs.Output{}, w.Update(ctx, nil, func(tx ledger.Tx) error { tx.PutCall(rec); return nil })
	}}
	g := gatetest.On(t, store, cs.Policy{}, late.tool(remove))
	id := g.Approve(must(g.Call(ctx, g.Agent, keyed("remove", `{}`, "k"))).ID).ID
	eventually(t, func() bool { return w.stored(id).Status == cs.OK })
	equal(t, must(g.Call(ctx, g.Agent, keyed("remove", `{}`, "k"))).Status, cs.Pending)
}
