package countersign_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	cs "github.com/countersign-dev/countersign"
)

func TestACallOfEveryRiskRunsOnceWhenApproved(t *testing.T) {
	var tool spy
	g := newWorld(t).gate(cs.Policy{Rules: []cs.Rule{{Verdict: cs.Ask}}}, tool.tool(look), tool.tool(save), tool.tool(remove), tool.tool(send))
	for i, name := range []string{"look", "save", "remove", "send"} {
		id := g.Want(cs.Pending, "", name, `{}`).ID
		tool.want(t, i)
		g.Approve(id)
		equal(t, g.Want(cs.OK, "", name, `{}`).ID, id)
		tool.want(t, i+1)
	}
}

func TestAnApprovalFitsNoOtherTenantsCallersOrRunsIdenticalCall(t *testing.T) {
	var tool spy
	ctx, g := t.Context(), newWorld(t).gate(cs.Policy{}, tool.tool(remove))
	first := g.Show(g.Do("", "remove", `{}`).ID)
	for _, c := range []struct {
		caller cs.Caller
		run    string
	}{{g.Agent, g.Open("")}, {caller("colleague", "test", cs.Agent), ""}, {as(g.Agent, "ann"), ""}, {caller("agent", "other", cs.Agent), ""}} {
		id := must(g.Call(ctx, c.caller, cs.Call{Run: c.run, Tool: "remove"})).ID
		approver := caller("approver", c.caller.Tenant, cs.Approver)
		wantErr(t, second(g.Decide(ctx, approver, id, cs.Approval{Approve: true, Digest: first.Digest})), cs.ErrConflict)
	}
	tool.want(t, 0)
}

func TestOfTwoContraryDecisionsOneWinsAndTheOtherIsToldWhose(t *testing.T) {
	var tool spy
	g := newWorld(t).gate(cs.Policy{}, tool.tool(remove))
	approved := 0
	for n := range 10 {
		rec := g.Show(g.Do("", "remove", fmt.Sprintf(`{"n":%d}`, n)).ID)
		var errs [2]error
		together(2, func(i int) {
			yes := i == n%2
			errs[i] = second(g.Decide(t.Context(), caller(fmt.Sprint(yes), "test", cs.Approver), rec.ID, cs.Approval{Approve: yes, Digest: rec.Digest}))
		})
		equal(t, errs[0] == nil, errs[1] != nil)
		lost, want := errors.Join(errs[:]...), "false has already declined"
		if g.Show(rec.ID).Status == cs.OK {
			approved, want = approved+1, "true has already approved"
		}
		wantErr(t, lost, cs.ErrConflict)
		wantText(t, lost.Error(), want)
	}
	tool.want(t, approved)
}

func TestADeclinedCallStaysDeclinedUnderALaterGrant(t *testing.T) {
	var tool spy
	g := newWorld(t).gate(cs.Policy{}, tool.tool(remove))
	run := g.Open("tidy up")
	g.Decline(g.Do(run, "remove", `{"n":1}`).ID, "")
	must(g.Grant(t.Context(), g.Agent, cs.Grant{Tool: "remove", Run: run, Uses: 9}))
	g.Want(cs.Declined, run, "remove", `{"n":1}`)
	c := keyed("remove", `{"n":1}`, "a new key")
	c.Run = run
	equal(t, must(g.Call(t.Context(), g.Agent, c)).Status, cs.Declined)
	tool.want(t, 0)
	g.Want(cs.OK, run, "remove", `{"n":2}`)
}

func TestAnIdempotencyKeyIsItsToolsOwn(t *testing.T) {
	var tool spy
	other := save
	other.Name = "store"
	g := newWorld(t).gate(cs.Policy{}, tool.tool(save), tool.tool(other))
	for _, name := range []string{"save", "store", "save", "store"} {
		equal(t, must(g.Call(t.Context(), g.Agent, keyed(name, `{}`, "k"))).Status, cs.OK)
	}
	tool.want(t, 2)
	equal(t, tool.requests[0].IdempotencyKey == tool.requests[1].IdempotencyKey, false)
}

func TestARestartDoesNotFreeAStuckAgent(t *testing.T) {
	var tool spy
	w, policy := newWorld(t), cs.Policy{Budgets: cs.Budgets{Repeats: 3}}
	for _, want := range []cs.Status{cs.OK, cs.OK, cs.OK, cs.Denied} {
		w.gate(policy, tool.tool(save)).Want(want, "", "save", `{}`)
		w.crash()
	}
	tool.want(t, 3)
}

func TestAPreviewIsNeverTakenByAWrite(t *testing.T) {
	var tool spy
	def := remove
	def.PreviewWith = &cs.PreviewLookup{Tool: "save"}
	g := newWorld(t).gate(allowAll, tool.tool(def), tool.tool(save))
	g.Want(cs.Denied, "", "remove", `{}`)
	g.Do("", "countersign_preview", `{"tool":"remove","arguments":{}}`)
	tool.want(t, 0)
}

func TestARuleWithItsVerdictLeftOutIsRefusedAndAllowsNothing(t *testing.T) {
	g := newWorld(t).gate(cs.Policy{}, new(spy).tool(remove))
	if err := g.SetPolicy(cs.Policy{Rules: []cs.Rule{{Tool: "remove"}}}); err == nil || !strings.Contains(err.Error(), "verdict") {
		t.Errorf("got %v", err)
	}
	g.Want(cs.Pending, "", "remove", `{}`)
}
