package countersign_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	cs "github.com/countersign-dev/countersign"
)

func TestAnApprovedCallDoesNotRunOnAToolThatIsNoLongerItsOwn(t *testing.T) {
	reserved := remove
	reserved.Callers = []string{"someone"}
	for server, def := range map[string]cs.Tool{"first": reserved, "second": remove} {
		var tool spy
		g := newWorld(t).gate(cs.Policy{})
		check(t, g.SetTools(t.Context(), "first", []cs.Tool{served(&tool, remove, "", anyObject)}))
		id := g.Want(cs.Pending, "", "remove", `{}`).ID
		check(t, errors.Join(g.SetTools(t.Context(), "first", nil), g.SetTools(t.Context(), server, []cs.Tool{served(&tool, def, "", anyObject)})))
		equal(t, g.Approve(id).Status, cs.Denied)
		tool.want(t, 0)
	}
}

func TestAResetDoesNotCleanACallThatWaits(t *testing.T) {
	for condition, input := range map[string]cs.Input{"run.tainted": {Untrusted: "a CV"}, "run.private": {Private: true}} {
		g := newWorld(t).gate(cs.Policy{}, new(spy).tool(remove))
		check(t, g.Tell(t.Context(), g.Agent, "", input))
		id := g.Want(cs.Pending, "", "remove", `{}`).ID
		check(t, errors.Join(g.ResetRun(t.Context(), g.Agent, ""), g.SetPolicy(cs.Policy{Rules: []cs.Rule{{When: condition, Verdict: cs.Deny}}})))
		equal(t, g.Approve(id).Status, cs.Denied)
	}
}

func TestAReversibleCallIsPreviewedAgainThoughARuleNowAllowsIt(t *testing.T) {
	var previews atomic.Int32
	def := save
	def.Preview = func(context.Context, cs.Request) (string, error) { return fmt.Sprint(previews.Add(1)), nil }
	g := newWorld(t).gate(cs.Policy{Rules: []cs.Rule{{Verdict: cs.Ask}}}, new(spy).tool(def))
	id := g.Want(cs.Pending, "", "save", `{}`).ID
	check(t, g.SetPolicy(cs.Policy{}))
	equal(t, g.Approve(id).Status, cs.Pending)
	g.Want(cs.OK, "", "save", `{"other":1}`)
	equal(t, previews.Load(), 2)
}

func TestOnlyACallThatWaitsCanBeDecidedOrEdited(t *testing.T) {
	ctx := t.Context()
	signed := cs.Rule{Tool: "remove", Verdict: cs.Ask, Signers: cs.Signers{Approvers: []string{"dana"}}}
	g := newWorld(t).gate(cs.Policy{Rules: []cs.Rule{signed}}, new(spy).tool(send), new(spy).tool(remove), page)
	wantErr(t, second(g.Decide(ctx, g.Approver, g.Do("", "page", `{}`).ID, cs.Approval{Approve: true})), cs.ErrConflict)
	g.Decline(g.Want(cs.Pending, "", "remove", `{}`).ID, "anyone may say no")

	rec := g.Show(g.Want(cs.Pending, "", "send", `{}`).ID)
	wantErr(t, second(g.Decide(ctx, g.Approver, rec.ID, cs.Approval{Digest: "of another call"})), cs.ErrConflict)
	rec = must(g.Edit(ctx, g.Approver, rec.ID, rec.Digest, []byte(toThief)))
	equal(t, rec.Status, cs.Blocked)
	must(g.Decide(ctx, g.Approver, rec.ID, cs.Approval{AllowFor: time.Hour}))
	equal(t, len(must(g.Grants(ctx, g.Approver))), 0)
	g.Decline(rec.ID, "again")
	equal(t, len(g.Show(rec.ID).Approvals), 1)
	wantErr(t, second(g.Edit(ctx, g.Approver, rec.ID, rec.Digest, []byte(`{}`))), cs.ErrConflict)

	for _, name := range []string{"send", "unregistered"} {
		rec = g.Show(must(g.Call(ctx, g.Agent, cs.Call{Tool: name, Arguments: []byte(`{"n":1}`), Hosted: &cs.Tool{Risk: cs.Irreversible}})).ID)
		wantErr(t, second(g.Edit(ctx, g.Approver, rec.ID, rec.Digest, []byte(`{"a":1}`))), cs.ErrInvalid)
	}
}

func TestACallJoinsOnlyWhatWaitsInItsOwnRun(t *testing.T) {
	ctx, w := t.Context(), newWorld(t)
	g := w.gate(cs.Policy{}, new(spy).tool(remove), new(spy).tool(send), page)
	first, other := g.Open("one"), g.Open("two")
	distinct := func(a, b cs.Result) {
		t.Helper()
		if a.ID == b.ID {
			t.Errorf("joined a call that is %s", a.Status)
		}
	}
	distinct(g.Do(first, "remove", `{}`), g.Do(other, "remove", `{}`))
	distinct(must(g.Call(ctx, g.Agent, keyed("remove", `{}`, "a"))), must(g.Call(ctx, g.Agent, keyed("remove", `{}`, "b"))))
	g.Do(first, "page", `{}`)
	g.Do(other, "page", `{}`)
	blocked := g.Do(first, "send", toThief)
	distinct(blocked, g.Do(other, "send", toThief))
	g.Decline(blocked.ID, "")
	third := g.Open("three")
	g.Want(cs.Pending, third, "send", toThief)

	// A standing run has no user to speak, so there a decline lapses.
	g.Decline(g.Do("", "remove", `{"n":1}`).ID, "")
	g.Want(cs.Declined, "", "remove", `{"n":1}`)
	w.pass(2 * time.Hour)
	eventually(t, func() bool { return g.Do("", "remove", `{"n":1}`).Status == cs.Pending })
	g.Want(cs.Declined, first, "send", toThief)
}

func TestAWaitingCallIsJoinedNeitherFromAChildRunNorAfterAReset(t *testing.T) {
	g := newWorld(t).gate(cs.Policy{}, new(spy).tool(remove))
	parent := g.Open("one")
	child := must(g.OpenRun(t.Context(), g.Agent, cs.RunOptions{Parent: parent})).ID
	waiting := func(run string) string { return g.Want(cs.Pending, run, "remove", `{}`).ID }
	if waiting(parent) == waiting(child) {
		t.Error("a child run joined its parent's call")
	}
	earlier := waiting("")
	check(t, g.ResetRun(t.Context(), g.Agent, ""))
	if waiting("") == earlier {
		t.Error("a call joined one from before the reset")
	}
}

func TestAnUnknownOutcomeIsJoinedHoweverOftenItIsRepeated(t *testing.T) {
	lost := giving(cs.Output{}, cs.ErrUnknown)
	g := newWorld(t).gate(cs.Policy{}, lost.tool(save))
	for range 4 {
		g.Want(cs.Unknown, "", "save", `{}`)
	}
	lost.want(t, 1)
}

func TestAFunctionsErrorSaysWhetherItsOutcomeIsKnown(t *testing.T) {
	for failure, want := range map[error]cs.Status{cs.ErrUnknown: cs.Unknown, context.Canceled: cs.Unknown, cs.ErrNotStarted: cs.Error, errors.New("no"): cs.Error} {
		g := newWorld(t).gate(cs.Policy{}, cs.Func(save, func(context.Context, cs.Caller, struct{}) (string, error) { return "", failure }))
		res := g.Want(want, "", "save", `{}`)
		equal(t, must(g.Run(t.Context(), g.Agent, res.Run)).Used.Calls == 0, errors.Is(failure, cs.ErrNotStarted))
	}
}

func TestAResultIsKeptUntilItsOwnAgentHasIt(t *testing.T) {
	ctx := t.Context()
	var tool spy
	g := newWorld(t).gate(cs.Policy{}, tool.tool(remove))
	id := g.Approve(g.Do("", "remove", `{}`).ID).ID
	must(g.Result(ctx, caller("app", "test", cs.Harness), id, 0))
	undelivered := call("remove", `{}`)
	undelivered.Deliver = func(cs.Result) error { return errors.New("the client has gone") }
	equal(t, must(g.Call(ctx, g.Agent, undelivered)).ID, id)
	equal(t, g.Want(cs.OK, "", "remove", `{}`).ID, id)
	g.Want(cs.Pending, "", "remove", `{}`)
	equal(t, tool.requests[0].IdempotencyKey, id)
}

func TestARepeatDoesNotFailOnWhatTheFirstCallRemoved(t *testing.T) {
	var tool spy
	def := remove
	def.Owns = func(context.Context, cs.Request) (bool, error) { return tool.runs() == 0, nil }
	g := newWorld(t).gate(cs.Policy{}, tool.tool(def))
	id := g.Approve(g.Do("", "remove", `{}`).ID).ID
	calls := func() int64 { return must(g.Run(t.Context(), g.Agent, "")).Used.Calls }
	before := calls()
	equal(t, g.Want(cs.OK, "", "remove", `{}`).ID, id)
	equal(t, calls(), before) // nor does it look anything up
}

func TestACallThatWaitedForItsTurnMeetsItsToolAsItIsThen(t *testing.T) {
	ctx, g := t.Context(), newWorld(t).gate(cs.Policy{})
	release := make(chan struct{})
	slow := spy{answer: func(context.Context, cs.Request) (cs.Output, error) {
		<-release
		return cs.Output{}, nil
	}}
	def := remove
	def.Preview = func(context.Context, cs.Request) (string, error) { return "it goes", nil }
	check(t, g.SetTools(ctx, "s", []cs.Tool{served(&slow, def, "Removes one.", anyObject)}))
	var last string
	for _, arguments := range []string{`{"n":1}`, `{"n":2}`} {
		rec := g.Show(g.Want(cs.Pending, "", "remove", arguments).ID)
		last = must(g.Decide(ctx, g.Approver, rec.ID, cs.Approval{Approve: true, Digest: rec.Digest})).ID
		eventually(t, func() bool { return slow.runs() == 1 })
	}
	check(t, g.SetTools(ctx, "s", []cs.Tool{served(&slow, def, "Removes all.", anyObject)}))
	close(release)
	equal(t, g.Show(last).Rule, "tool-changed")
	slow.want(t, 1)
}

func TestARepeatIsAnsweredThoughItsChecksWouldNowFail(t *testing.T) {
	previewed, owned, given := remove, remove, remove
	previewed.PreviewWith, owned.OwnsWith, given.GivenIDs = &cs.PreviewLookup{Tool: "look"}, &cs.OwnerLookup{Tool: "look", When: "true"}, []string{"id"}
	for _, def := range []cs.Tool{previewed, owned, given} {
		var finder spy
		g := newWorld(t).gate(cs.Policy{}, new(spy).tool(def), finder.tool(look))
		check(t, g.Tell(t.Context(), g.Agent, "", cs.Input{Request: "remove 7"}))
		id := g.Approve(g.Want(cs.Pending, "", "remove", `{"id":7}`).ID).ID
		looks := finder.runs()
		equal(t, g.Want(cs.OK, "", "remove", `{"id":7}`).ID, id)
		finder.want(t, looks)
	}
}

func TestARefusalEndsItsCall(t *testing.T) {
	g := newWorld(t).gate(cs.Policy{}, new(spy).tool(remove))
	id := g.Want(cs.Pending, "", "remove", `{}`).ID
	check(t, g.SetPolicy(cs.Policy{Rules: []cs.Rule{{Verdict: cs.Deny}}}))
	equal(t, g.Approve(id).Ended.IsZero() || g.Show(g.Do("run_none", "remove", `{}`).ID).Ended.IsZero(), false)
}

func TestAnApprovedCallWaitsIfItsToolGoesBeforeItsTurn(t *testing.T) {
	ctx, g := t.Context(), newWorld(t).gate(cs.Policy{})
	tool, started, proceed := stalling()
	def := remove
	def.Preview = func(context.Context, cs.Request) (string, error) { return "it goes", nil }
	check(t, g.SetTools(ctx, "s", []cs.Tool{served(tool, def, "", anyObject)}))
	first, next := g.Show(g.Do("", "remove", `{"n":1}`).ID), g.Show(g.Do("", "remove", `{"n":2}`).ID)
	must(g.Decide(ctx, g.Approver, first.ID, cs.Approval{Approve: true, Digest: first.Digest}))
	<-started
	must(g.Decide(ctx, g.Approver, next.ID, cs.Approval{Approve: true, Digest: next.Digest}))
	check(t, g.SetTools(ctx, "s", nil))
	close(proceed)
	check(t, g.Close(ctx))
	tool.want(t, 1)
}
