package countersign_test

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	cs "github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/gatetest"
)

func TestAnApprovedCallRunsOnceWithTheStoredBytes(t *testing.T) {
	var tool spy
	w := newWorld(t)
	g := w.gate(cs.Policy{}, tool.tool(remove))
	const arguments = `{"z":9007199254740993,"a":1.10}`
	res := g.Want(cs.Pending, "", "remove", arguments)
	wantText(t, res.Message, "Nothing has run", res.ID, "risk:irreversible")
	tool.want(t, 0)

	equal(t, string(g.Show(res.ID).Arguments), arguments)
	equal(t, g.Approve(res.ID).Status, cs.OK)
	equal(t, string(tool.requests[0].Arguments), arguments)

	// The repeat collects the result, whatever its key order. The next is a new call.
	again := g.Want(cs.OK, "", "remove", `{"a":1.1, "z":9007199254740993}`)
	equal(t, again.ID, res.ID)
	if next := g.Want(cs.Pending, "", "remove", arguments); next.ID == res.ID {
		t.Fatal("one approval served two calls")
	}
	tool.want(t, 1)

	var story string
	for _, e := range w.log(res.ID) {
		story += fmt.Sprintf("%s/%s/%s ", e.Event, e.Status, e.Approver)
	}
	equal(t, story, "call/pending/ decision/running/approver resume/running/approver outcome/ok/approver join/ok/approver ")
}

func TestRacingApprovalsRunTheToolOnce(t *testing.T) {
	var tool spy
	w := newWorld(t)
	gates := []*gatetest.Gate{w.gate(cs.Policy{}, tool.tool(remove)), w.gate(cs.Policy{}, tool.tool(remove))}
	rec := gates[0].Show(gates[0].Want(cs.Pending, "", "remove", `{}`).ID)
	together(100, func(i int) {
		if _, err := gates[i%2].Decide(t.Context(), gates[0].Approver, rec.ID, cs.Approval{Approve: true, Digest: rec.Digest}); err != nil {
			t.Error(err)
		}
	})
	equal(t, gates[0].Show(rec.ID).Status, cs.OK)
	for _, g := range gates {
		check(t, g.Close(t.Context()))
	}
	tool.want(t, 1)
}

func TestADecisionNeedsTheDigestAndCannotBeReversed(t *testing.T) {
	var tool spy
	g := newWorld(t).gate(cs.Policy{}, tool.tool(remove))
	first, other := g.Show(g.Do("", "remove", `{"id":1}`).ID), g.Show(g.Do("", "remove", `{"id":2}`).ID)
	decide := func(id string, a cs.Approval) error { return second(g.Decide(t.Context(), g.Approver, id, a)) }
	wantErr(t, decide(first.ID, cs.Approval{Approve: true}), cs.ErrConflict)
	wantErr(t, decide(first.ID, cs.Approval{Approve: true, Digest: other.Digest}), cs.ErrConflict)

	check(t, decide(first.ID, cs.Approval{Digest: first.Digest, Reason: "wrong note"}))
	check(t, decide(first.ID, cs.Approval{Digest: first.Digest}))
	wantErr(t, decide(first.ID, cs.Approval{Approve: true, Digest: first.Digest}), cs.ErrConflict)
	equal(t, g.Show(other.ID).Status, cs.Pending)

	g.Approve(other.ID)
	wantErr(t, decide(other.ID, cs.Approval{Digest: other.Digest}), cs.ErrConflict)
	tool.want(t, 1)
}

func TestADeclineReachesTheModelAndIsNotAskedAgainUntilTheUserSpeaks(t *testing.T) {
	g := newWorld(t).gate(cs.Policy{}, new(spy).tool(remove))
	run := g.Open("tidy up")
	g.Decline(g.Want(cs.Pending, run, "remove", `{}`).ID, "keep it for the audit")
	for range 2 {
		wantText(t, g.Want(cs.Declined, run, "remove", `{}`).Text(), "Nothing ran", "keep it for the audit")
	}
	g.Want(cs.Pending, g.Open("another chat"), "remove", `{}`)

	check(t, g.Tell(t.Context(), g.Agent, run, cs.Input{Request: "I changed my mind"}))
	g.Want(cs.Pending, run, "remove", `{}`)
}

func TestIdenticalPendingCallsMergeAndAreCapped(t *testing.T) {
	g := newWorld(t).gate(cs.Policy{MaxPending: 2}, new(spy).tool(remove))
	together(30, func(int) { g.Do("", "remove", `{"id":1}`) })
	inbox, _, err := g.Records(t.Context(), g.Approver, cs.Query{})
	check(t, err)
	equal(t, len(inbox), 1)

	g.Want(cs.Pending, "", "remove", `{"id":2}`)
	equal(t, g.Want(cs.Denied, "", "remove", `{"id":3}`).Rule, "budget:pending")
	g.Decline(inbox[0].ID, "")
	g.Want(cs.Pending, "", "remove", `{"id":3}`)
}

func TestAnExpiredCallCannotBeApproved(t *testing.T) {
	var tool spy
	w := newWorld(t)
	g := w.gate(cs.Policy{Expire: time.Hour}, tool.tool(remove))
	rec := g.Show(g.Do("", "remove", `{}`).ID)
	w.pass(time.Hour)
	inbox, _, err := g.Records(t.Context(), g.Approver, cs.Query{})
	check(t, err)
	equal(t, len(inbox), 0)
	wantErr(t, second(g.Decide(t.Context(), g.Approver, rec.ID, cs.Approval{Approve: true, Digest: rec.Digest})), cs.ErrConflict)
	equal(t, must(g.Result(t.Context(), g.Agent, rec.ID, 0)).Status, cs.Expired)
	g.Want(cs.Pending, "", "remove", `{}`)
	tool.want(t, 0)
}

func TestAHeldCallGetsItsResultAndKeepsItsRelay(t *testing.T) {
	var tool spy
	g := newWorld(t).gate(cs.Policy{}, tool.tool(remove))
	c := call("remove", `{}`)
	c.Hold, c.Relay, c.Meta = time.Minute, "connection", json.RawMessage(`{"k":1}`)
	c.OnHold = func(res cs.Result) { g.Approve(res.ID) }
	equal(t, must(g.Call(t.Context(), g.Agent, c)).Status, cs.OK)
	equal(t, tool.requests[0].Relay, any("connection"))
	equal(t, string(tool.requests[0].Meta), `{"k":1}`)
}

func TestAnApprovedCallIsCheckedAgain(t *testing.T) {
	for name, row := range map[string]struct {
		meanwhile func(*gatetest.Gate, *atomic.Bool)
		want      cs.Status
	}{
		"nothing changes": {func(*gatetest.Gate, *atomic.Bool) {}, cs.OK},
		"a new rule": {func(g *gatetest.Gate, _ *atomic.Bool) {
			check(t, g.SetPolicy(cs.Policy{Rules: []cs.Rule{{Verdict: cs.Deny}}}))
		}, cs.Denied},
		"a budget": {func(g *gatetest.Gate, _ *atomic.Bool) {
			check(t, g.SetPolicy(cs.Policy{Budgets: cs.Budgets{ExternalCalls: cs.None}}))
		}, cs.Denied},
		"a second signer": {func(g *gatetest.Gate, _ *atomic.Bool) {
			check(t, g.SetPolicy(cs.Policy{Rules: []cs.Rule{{Verdict: cs.Ask, Signers: cs.Signers{Quorum: 2}}}}))
		}, cs.Pending},
		"a stop":    {func(g *gatetest.Gate, _ *atomic.Bool) { check(t, g.SetStop(t.Context(), admin, cs.Stop{}, true)) }, cs.Denied},
		"taint":     {func(g *gatetest.Gate, _ *atomic.Bool) { g.Want(cs.OK, "", "page", `{}`) }, cs.Blocked},
		"its owner": {func(_ *gatetest.Gate, foreign *atomic.Bool) { foreign.Store(true) }, cs.Denied},
	} {
		t.Run(name, func(t *testing.T) {
			var tool spy
			var foreign atomic.Bool
			def := send
			if name == "its owner" { // Elsewhere a refused look-up would hide a check that the call itself had skipped.
				def.Owns = func(context.Context, cs.Request) (bool, error) { return !foreign.Load(), nil }
			}
			g := newWorld(t).gate(cs.Policy{}, tool.tool(def), page)
			id := g.Want(cs.Pending, "", "send", `{"to":"a@example.com"}`).ID
			row.meanwhile(g, &foreign)
			equal(t, g.Approve(id).Status, row.want)
			equal(t, tool.runs() == 1, row.want == cs.OK)
		})
	}
}

func TestAnEditPassesEveryCheckAndTheModelIsTold(t *testing.T) {
	var tool spy
	def := remove
	def.InputSchema = json.RawMessage(`{"type":"object","properties":{"n":{"type":"integer"}}}`)
	g := newWorld(t).gate(cs.Policy{Rules: []cs.Rule{{Name: "small", When: "args.n > 100", Verdict: cs.Deny}}}, tool.tool(def))
	rec := g.Show(g.Do("", "remove", `{"n":50}`).ID)
	edit := func(digest, arguments string) (cs.Record, error) {
		return g.Edit(t.Context(), g.Approver, rec.ID, digest, json.RawMessage(arguments))
	}
	wantErr(t, second(edit(rec.Digest, `{"n":"x"}`)), cs.ErrInvalid)
	wantErr(t, second(edit(rec.Digest, `{"n":101}`)), cs.ErrInvalid)
	wantErr(t, second(edit("stale", `{"n":5}`)), cs.ErrConflict)
	equal(t, g.Show(rec.ID).Digest, rec.Digest)

	equal(t, must(edit(rec.Digest, `{"n":5}`)).Status, cs.Pending)
	wantErr(t, second(g.Decide(t.Context(), g.Approver, rec.ID, cs.Approval{Approve: true, Digest: rec.Digest})), cs.ErrConflict)
	g.Approve(rec.ID)
	wantText(t, g.Want(cs.OK, "", "remove", `{"n":50}`).Text(), `replaced your arguments with {"n":5}`)
	tool.want(t, 1)
	equal(t, string(tool.requests[0].Arguments), `{"n":5}`)
}

func TestRulesSayWhoMayApprove(t *testing.T) {
	var tool spy
	signers := cs.Signers{Approvers: []string{"a", "b", "requester"}, Quorum: 2, NotSelf: true}
	g := newWorld(t).gate(cs.Policy{Rules: []cs.Rule{{Verdict: cs.Ask, Signers: signers}}}, tool.tool(remove))
	g.Agent.User = "requester"
	rec := g.Show(g.Do("", "remove", `{}`).ID)
	approve := func(name string) error {
		return second(g.Decide(t.Context(), caller(name, "test", cs.Approver), rec.ID, cs.Approval{Approve: true, Digest: rec.Digest}))
	}
	wantErr(t, approve("c"), cs.ErrForbidden)
	wantErr(t, approve("requester"), cs.ErrForbidden)
	check(t, approve("a"))
	check(t, approve("a"))
	equal(t, g.Show(rec.ID).Status, cs.Pending)
	check(t, approve("b"))
	equal(t, g.Show(rec.ID).Status, cs.OK)
	tool.want(t, 1)
}

func TestOnlyAnApproverOfTheTenantDecidesAndOthersSeeNothing(t *testing.T) {
	ctx := t.Context()
	g := newWorld(t).gate(cs.Policy{}, new(spy).tool(remove))
	run := g.Open("x")
	rec := g.Show(g.Do(run, "remove", `{}`).ID)
	yes := cs.Approval{Approve: true, Digest: rec.Digest}
	for _, c := range []cs.Caller{g.Agent, admin, caller("both", "test", cs.Agent, cs.Approver)} {
		wantErr(t, second(g.Decide(ctx, c, rec.ID, yes)), cs.ErrForbidden)
	}
	wantErr(t, second(g.Call(ctx, g.Approver, call("remove", `{}`))), cs.ErrForbidden)

	stranger, rival := caller("approver", "other", cs.Approver), caller("agent", "other", cs.Agent, cs.Harness)
	wantErr(t, second(g.Decide(ctx, stranger, rec.ID, yes)), cs.ErrNotFound)
	wantErr(t, second(g.Record(ctx, stranger, rec.ID, 0)), cs.ErrNotFound)
	wantErr(t, second(g.Run(ctx, stranger, run)), cs.ErrNotFound)
	wantErr(t, second(g.Result(ctx, rival, rec.ID, 0)), cs.ErrNotFound)
	wantErr(t, second(g.Result(ctx, caller("colleague", "test", cs.Agent), rec.ID, 0)), cs.ErrNotFound)
	wantErr(t, g.Tell(ctx, rival, run, cs.Input{Request: "x"}), cs.ErrNotFound)
	wantErr(t, second(g.Grant(ctx, rival, cs.Grant{Tool: "remove", Run: run})), cs.ErrNotFound)
	equal(t, must(g.Call(ctx, rival, cs.Call{Run: run, Tool: "remove"})).Status, cs.Invalid)
	equal(t, len(must(g.Runs(ctx, stranger, 0, 0))), 0)
	equal(t, len(must(g.Runs(ctx, admin, 0, 0))), 1)
	for viewer, want := range map[*cs.Caller]int{&stranger: 0, &admin: 1, &g.Approver: 1} {
		inbox, _, err := g.Records(ctx, *viewer, cs.Query{})
		check(t, err)
		equal(t, len(inbox), want)
	}
}

func TestPendingCallsTaintAndBudgetsSurviveACrash(t *testing.T) {
	var tool spy
	w := newWorld(t)
	policy := cs.Policy{Budgets: cs.Budgets{Calls: 2}}
	g := w.gate(policy, tool.tool(remove), tool.tool(send), page)
	g.Want(cs.OK, "", "page", `{}`)
	id := g.Want(cs.Pending, "", "remove", `{}`).ID
	w.crash()

	g = w.gate(policy, tool.tool(remove), tool.tool(send), page)
	g.Want(cs.Blocked, "", "send", `{"to":"thief@evil.example"}`)
	equal(t, g.Approve(id).Status, cs.OK)
	equal(t, g.Want(cs.Denied, "", "page", `{}`).Rule, "budget:calls")
}

func TestAnApprovalOutlivesACrashAndWaitsForItsTool(t *testing.T) {
	var tool spy
	w := newWorld(t)
	g := w.gate(cs.Policy{}, tool.tool(remove))
	rec := g.Show(g.Do("", "remove", `{}`).ID)
	w.crash()
	g = w.gate(cs.Policy{})
	equal(t, must(g.Decide(t.Context(), g.Approver, rec.ID, cs.Approval{Approve: true, Digest: rec.Digest})).Status, cs.Running)
	w.crash()
	w.pass(time.Minute)
	g = w.gate(cs.Policy{}, tool.tool(remove))
	w.pass(time.Minute)
	equal(t, g.Show(rec.ID).Status, cs.OK)
	tool.want(t, 1)
}

func TestABlockedCallLeavesTheInboxWhenItsRepeatGetsFurther(t *testing.T) {
	var tool spy
	g := newWorld(t).gate(cs.Policy{}, tool.tool(send), page)
	run := g.Open("read the page")
	g.Want(cs.OK, run, "page", `{}`)
	const mail = `{"to":"bob@example.com"}`
	blocked := g.Show(g.Want(cs.Blocked, run, "send", mail).ID)
	check(t, g.Tell(t.Context(), g.Agent, run, cs.Input{Request: "yes, mail bob@example.com"}))
	repeat := g.Want(cs.Pending, run, "send", mail).ID
	g.Approve(repeat)
	wantErr(t, second(g.Decide(t.Context(), g.Approver, blocked.ID, cs.Approval{Approve: true, Override: true, Digest: blocked.Digest})), cs.ErrConflict)
	wantText(t, must(g.Result(t.Context(), g.Agent, blocked.ID, 0)).Message, repeat)
	tool.want(t, 1)
}

func TestAnApprovalThatStoodCanBeRepeatedThoughTheCallWasThenDenied(t *testing.T) {
	def := remove
	def.Preview = func(context.Context, cs.Request) (string, error) { return "it goes", nil }
	g := newWorld(t).gate(cs.Policy{}, new(spy).tool(def))
	rec := g.Show(g.Want(cs.Pending, "", "remove", `{}`).ID)
	check(t, g.SetPolicy(cs.Policy{Rules: []cs.Rule{{Verdict: cs.Deny}}}))
	equal(t, g.Approve(rec.ID).Status, cs.Denied)
	must(g.Decide(t.Context(), g.Approver, rec.ID, cs.Approval{Approve: true, Digest: rec.Digest}))
}

func TestAMessageClaimsNoMoreThanIsKnown(t *testing.T) {
	ctx, w := t.Context(), newWorld(t)
	g := w.gate(cs.Policy{})
	check(t, g.SetTools(ctx, "s", []cs.Tool{served(new(spy), remove, "", anyObject)}))
	withKey := keyed("remove", `{"n":1}`, "k")
	must(g.Call(ctx, g.Agent, withKey))
	unreported := must(g.Call(ctx, g.Agent, cs.Call{Tool: "edit", Hosted: &cs.Tool{Risk: cs.Reversible}})).ID
	w.pass(25 * time.Hour)
	eventually(t, func() bool { return must(g.Result(ctx, g.Agent, unreported, 0)).Status == cs.Error })
	wantText(t, must(g.Result(ctx, g.Agent, unreported, 0)).Message, "may have run")
	expired := must(g.Call(ctx, g.Agent, withKey))
	equal(t, expired.Status, cs.Expired)
	wantText(t, expired.Message, "new idempotency key")

	rec := g.Show(g.Want(cs.Pending, "", "remove", `{}`).ID)
	check(t, g.SetTools(ctx, "s", nil))
	must(g.Decide(ctx, g.Approver, rec.ID, cs.Approval{Approve: true, Digest: rec.Digest}))
	wantText(t, must(g.Result(ctx, g.Agent, rec.ID, 0)).Message, "Nothing has run yet")
}

func TestAnApproverOfOneUserListsThatUsersPartOfASharedRun(t *testing.T) {
	g := newWorld(t).gate(cs.Policy{})
	harness, approver := caller("app", "test", cs.Harness), g.Approver
	root := must(g.OpenRun(t.Context(), harness, cs.RunOptions{}))
	agent := g.Agent
	agent.User, approver.User = "ann", "ann"
	child := must(g.OpenRun(t.Context(), agent, cs.RunOptions{Parent: root.ID}))
	runs := must(g.Runs(t.Context(), approver, 0, 0))
	equal(t, len(runs), 1)
	equal(t, runs[0].ID, child.ID)
}

func TestAHoldEndsWithItsTimeOrItsCaller(t *testing.T) {
	g := newWorld(t).gate(cs.Policy{}, new(spy).tool(remove))
	c := call("remove", `{}`)
	c.Hold = time.Millisecond
	id := must(g.Call(t.Context(), g.Agent, c)).ID

	ctx, hangUp := context.WithCancel(t.Context())
	c.Hold, c.OnHold = time.Hour, func(cs.Result) { g.Approve(id); hangUp() }
	must(g.Call(ctx, g.Agent, c))
	equal(t, g.Want(cs.OK, "", "remove", `{}`).ID, id) // nobody had heard of it
}

func TestACallThatExpiresUnseenIsNeitherApprovedNorJoined(t *testing.T) {
	w := newWorld(t)
	g := w.gate(cs.Policy{Expire: time.Hour}, new(spy).tool(remove))
	rec := g.Show(g.Do("", "remove", `{}`).ID)
	w.beforeStep(1, func() { w.pass(time.Hour) })
	wantErr(t, second(g.Decide(t.Context(), g.Approver, rec.ID, cs.Approval{Approve: true, Digest: rec.Digest})), cs.ErrConflict)
	next := g.Want(cs.Pending, "", "remove", `{}`).ID
	equal(t, next == rec.ID, false)
	equal(t, g.Show(rec.ID).Status, cs.Expired)
	equal(t, g.Want(cs.Pending, "", "remove", `{}`).ID, next)
}

func TestADeclineStandsUntilTheUserSpeaksInItsFamily(t *testing.T) {
	ctx, w := t.Context(), newWorld(t)
	g := w.gate(cs.Policy{}, new(spy).tool(remove))
	run := must(g.OpenRun(ctx, g.Agent, cs.RunOptions{Parent: g.Open("tidy up")})).ID
	g.Decline(g.Do(run, "remove", `{}`).ID, "")
	check(t, g.Tell(ctx, g.Agent, run, cs.Input{Untrusted: "a CV"}))
	w.pass(2 * day)
	w.gate(cs.Policy{}) // which starts with upkeep
	g.Want(cs.Declined, run, "remove", `{}`)
	check(t, g.Tell(ctx, g.Agent, run, cs.Input{Request: "do it after all"}))
	g.Want(cs.Pending, run, "remove", `{}`)
}

func TestACallBehindAnotherMayWaitOrBeRefusedButNeverRuns(t *testing.T) {
	var tool spy
	g := newWorld(t).gate(cs.Policy{}, tool.tool(save), tool.tool(remove))
	wantErr(t, second(g.Call(t.Context(), g.Agent, cs.Call{Tool: "save", Behind: true})), cs.ErrBehind)
	equal(t, must(g.Call(t.Context(), g.Agent, cs.Call{Tool: "remove", Behind: true})).Status, cs.Pending)
	tool.want(t, 0)
}

func TestAnApprovedCallOfARevokedCallerIsDenied(t *testing.T) {
	var tool spy
	g := newWorld(t).gate(cs.Policy{}, tool.tool(remove))
	id := g.Want(cs.Pending, "", "remove", `{}`).ID
	g.Gate = must(cs.New(cs.Options{Store: g.Store, Revoked: func(context.Context, cs.Record) (bool, error) { return true, nil }}))
	check(t, g.Register(tool.tool(remove)))
	equal(t, g.Approve(id).Rule, "caller-revoked")
	check(t, g.Close(t.Context()))
	tool.want(t, 0)
}

func TestABlockedCallStaysForItsApproverUnlessItsOwnRepeatGetsFurther(t *testing.T) {
	ctx, g := t.Context(), newWorld(t).gate(cs.Policy{}, new(spy).tool(send), page)
	run := g.Open("")
	child := must(g.OpenRun(ctx, g.Agent, cs.RunOptions{Parent: run})).ID
	g.Do(run, "page", `{}`)
	id := g.Want(cs.Blocked, run, "send", toThief).ID
	sibling := g.Want(cs.Blocked, child, "send", toThief).ID
	equal(t, sibling == id, false)
	g.Decline(sibling, "")
	equal(t, g.Show(sibling).Approvals[0].Override, false)
	equal(t, g.Want(cs.Blocked, run, "send", toThief).ID, id)

	check(t, g.SetPolicy(cs.Policy{Strict: true}))
	g.Want(cs.Denied, run, "send", toThief)
	equal(t, g.Show(id).Status, cs.Blocked)
	check(t, g.SetPolicy(cs.Policy{TrustedDestinations: []string{"evil.example"}}))
	g.Want(cs.Pending, must(g.OpenRun(ctx, g.Agent, cs.RunOptions{Parent: run})).ID, "send", toThief)
	equal(t, g.Show(id).Status, cs.Blocked)
}
