package countersign_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	cs "github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/ledger"
)

func TestEachMethodNeedsItsRole(t *testing.T) {
	ctx, g := t.Context(), newWorld(t).gate(cs.Policy{})
	type C = cs.Caller
	for name, method := range map[string]struct {
		roles string
		call  func(C) error
	}{
		"Call":         {"agent", func(c C) error { return second(g.Call(ctx, c, cs.Call{})) }},
		"Admit":        {"agent", func(c C) error { return second(g.Admit(ctx, c, "", "", true, []byte(`{}`))) }},
		"Result":       {"agent harness", func(c C) error { return second(g.Result(ctx, c, "x", 0)) }},
		"Claim":        {"agent harness", func(c C) error { return second(g.Claim(ctx, c, "x")) }},
		"OpenRun":      {"harness", func(c C) error { return second(g.OpenRun(ctx, c, cs.RunOptions{})) }},
		"Tell":         {"harness", func(c C) error { return g.Tell(ctx, c, "", cs.Input{}) }},
		"Charge":       {"harness", func(c C) error { return g.Charge(ctx, c, "", cs.Usage{}) }},
		"Grant":        {"harness approver", func(c C) error { return second(g.Grant(ctx, c, cs.Grant{})) }},
		"Grants":       {"harness approver admin", func(c C) error { return second(g.Grants(ctx, c)) }},
		"Revoke":       {"harness approver admin", func(c C) error { return g.Revoke(ctx, c, "x") }},
		"ResetRun":     {"harness approver admin", func(c C) error { return g.ResetRun(ctx, c, "x") }},
		"stop a run":   {"harness approver admin", func(c C) error { return g.SetStop(ctx, c, cs.Stop{Run: "x"}, true) }},
		"lift a run's": {"approver admin", func(c C) error { return g.SetStop(ctx, c, cs.Stop{Run: "x"}, false) }},
		"lift all":     {"admin", func(c C) error { return g.SetStop(ctx, c, cs.Stop{}, false) }},
		"stop all":     {"admin", func(c C) error { return g.SetStop(ctx, c, cs.Stop{}, true) }},
		"Stops":        {"approver admin", func(c C) error { return second(g.Stops(ctx, c)) }},
		"Run":          {"agent harness approver admin", func(c C) error { return second(g.Run(ctx, c, "")) }},
		"Runs":         {"approver admin", func(c C) error { return second(g.Runs(ctx, c, 0, 0)) }},
		"Record":       {"approver admin", func(c C) error { return second(g.Record(ctx, c, "x", 0)) }},
		"Records":      {"approver admin", func(c C) error { _, _, err := g.Records(ctx, c, cs.Query{}); return err }},
		"AcceptChange": {"approver admin", func(c C) error { return g.AcceptChange(ctx, c, "x", "") }},
		"Decide":       {"approver", func(c C) error { return second(g.Decide(ctx, c, "x", cs.Approval{})) }},
		"Edit":         {"approver", func(c C) error { return second(g.Edit(ctx, c, "x", "", nil)) }},
		"Settle":       {"approver", func(c C) error { return second(g.Settle(ctx, c, "x", true, "")) }},
		"Undo":         {"approver", func(c C) error { return second(g.Undo(ctx, c, "x")) }},
		"Note":         {"approver", func(c C) error { return g.Note(ctx, c, "", "apply", nil) }},
	} {
		var admitted []string
		for _, role := range []cs.Role{cs.Agent, cs.Harness, cs.Approver, cs.Admin} {
			if !errors.Is(method.call(caller("a", "test", role)), cs.ErrForbidden) {
				admitted = append(admitted, string(role))
			}
			wantErr(t, method.call(caller("", "test", role)), cs.ErrForbidden)
			wantErr(t, method.call(caller("a", "", role)), cs.ErrForbidden)
		}
		if got := strings.Join(admitted, " "); got != method.roles {
			t.Errorf("%s admits %q, want %q", name, got, method.roles)
		}
	}
}

func as(c cs.Caller, user string) cs.Caller {
	c.User = user
	return c
}

func TestOneUsersCallsAndRunsAreNotAnothers(t *testing.T) {
	ctx, g := t.Context(), newWorld(t).gate(cs.Policy{}, new(spy).tool(remove))
	ann, bob, helper := as(g.Agent, "ann"), as(g.Agent, "bob"), as(caller("helper", "test", cs.Agent), "ann")
	shared, reserved := must(g.OpenRun(ctx, ann, cs.RunOptions{})).ID, must(g.OpenRun(ctx, ann, cs.RunOptions{Agent: "helper"})).ID
	res := must(g.Call(ctx, ann, call("remove", `{}`)))

	must(g.Run(ctx, helper, shared))
	must(g.Run(ctx, helper, reserved))
	must(g.Result(ctx, caller("app", "test", cs.Harness), res.ID, 0))
	for _, err := range []error{
		second(g.Run(ctx, bob, shared)), second(g.Run(ctx, helper, res.Run)), second(g.Run(ctx, as(caller("third", "test", cs.Agent), "ann"), reserved)),
		second(g.Result(ctx, bob, res.ID, 0)), second(g.Result(ctx, caller("app", "other", cs.Harness), res.ID, 0)),
		second(g.Record(ctx, as(g.Approver, "bob"), res.ID, 0)), second(g.Record(ctx, g.Approver, "call_none", 0)),
		g.Note(ctx, caller("root", "ops", cs.Approver, cs.Admin), shared, "apply", nil),
	} {
		wantErr(t, err, cs.ErrNotFound)
	}
	equal(t, len(must(g.Runs(ctx, as(g.Approver, "bob"), 0, 0))), 0)
	equal(t, len(must(g.Runs(ctx, caller("a", "other", cs.Approver), 0, 0))), 0)
}

func TestAViewerSeesOnlyTheStopsThatCoverIt(t *testing.T) {
	g := newWorld(t).gate(cs.Policy{})
	for _, tenant := range []string{"", "test", "rival"} {
		check(t, g.SetStop(t.Context(), admin, cs.Stop{Tenant: tenant}, true))
	}
	equal(t, len(must(g.Stops(t.Context(), g.Approver))), 2)
	equal(t, len(must(g.Stops(t.Context(), admin))), 3)
}

func TestInputPastALimitIsRefused(t *testing.T) {
	ctx, g := t.Context(), newWorld(t).gate(cs.Policy{}, new(spy).tool(remove), new(spy).tool(cs.Tool{Name: "shell", Shell: "command"}),
		new(spy).tool(send), saying(look, strings.Repeat("x", 64<<20+1)))
	rec, long := g.Show(g.Do("", "remove", `null`).ID), strings.Repeat("x", 1<<20+1)
	grant := func(change func(*cs.Grant)) error {
		grant := cs.Grant{Tool: "remove", Caller: "agent"}
		change(&grant)
		return second(g.Grant(ctx, g.Agent, grant))
	}
	records := func(q cs.Query) error { _, _, err := g.Records(ctx, g.Approver, q); return err }
	for i, err := range []error{
		second(g.Decide(ctx, g.Approver, rec.ID, cs.Approval{Reason: long})), second(g.Edit(ctx, g.Approver, rec.ID, rec.Digest, nil)),
		g.Tell(ctx, g.Agent, "", cs.Input{Request: long}), g.SetStop(ctx, admin, cs.Stop{Tenant: long}, true), g.SetTools(ctx, "", nil),
		g.Charge(ctx, g.Agent, "", cs.Usage{Tokens: 1 << 60}), g.Charge(ctx, g.Agent, "", cs.Usage{Tokens: -1 << 60}),
		g.Charge(ctx, g.Agent, "", cs.Usage{Cost: 1 << 60}), g.Charge(ctx, g.Agent, "", cs.Usage{Cost: -1 << 60}),
		g.SetPolicy(cs.Policy{Expire: -1}), g.SetPolicy(cs.Policy{MaxPending: -1}), g.SetPolicy(cs.Policy{MaxResult: -1}),
		grant(func(g *cs.Grant) { g.Tool = "" }), grant(func(g *cs.Grant) { g.Caller = "" }), grant(func(g *cs.Grant) { g.Uses = -1 }),
		grant(func(g *cs.Grant) { g.Expires = time.Now().Add(-time.Hour) }), grant(func(g *cs.Grant) { g.Expires = time.Now().AddDate(1, 0, 0) }),
		grant(func(g *cs.Grant) { g.Arguments = []byte(`{"a":"` + long + `"}`) }), grant(func(g *cs.Grant) { g.Arguments = []byte(`[]`) }),
		grant(func(g *cs.Grant) { g.When = "nonsense" }),
		records(cs.Query{Before: "'"}), records(cs.Query{Before: long}), records(cs.Query{Statuses: []cs.Status{cs.OK}}),
	} {
		if !errors.Is(err, cs.ErrInvalid) {
			t.Errorf("row %d: got %.100v", i, err)
		}
	}
	equal(t, must(g.Call(ctx, g.Agent, keyed("remove", `{}`, long))).Status, cs.Invalid)
	many := make([]int, 10_001)
	for i := range many {
		many[i] = i
	}
	wantText(t, g.Want(cs.Invalid, "", "send", `{"to":`+string(must(json.Marshal(many)))+`}`).Message, "destinations")
	g.Want(cs.Invalid, "", "shell", `{"command":["rm","-rf","/"]}`)
	g.Want(cs.Invalid, "", "countersign_preview", `{"tool":"countersign_preview","arguments":{}}`)
	wantText(t, g.Want(cs.Error, "", "look", `{}`).Text(), "over the limit")
	for _, def := range []cs.Tool{
		{}, {Name: long}, {Name: "x", Price: -1}, {Name: "x", Timeout: -1}, {Name: "x", MaxResult: -1},
		{Name: "x", UndoWith: &cs.UndoCall{Tool: "y"}}, {Name: "x", UndoWith: &cs.UndoCall{Target: "y"}}, {Name: "x", OwnsWith: &cs.OwnerLookup{When: "true"}},
	} {
		if def.Check() == nil {
			t.Errorf("%.100s was accepted", fmt.Sprint(def))
		}
	}
}

func TestListingsHoldOnlyWhatTheViewerOverseesAndLoseNothing(t *testing.T) {
	ctx, g := t.Context(), newWorld(t).gate(cs.Policy{}, new(spy).tool(remove))
	run, ann := must(g.OpenRun(ctx, as(g.Agent, "ann"), cs.RunOptions{})).ID, as(g.Approver, "ann")
	must(g.Grant(ctx, g.Agent, cs.Grant{Tool: "other", Caller: "agent"}))
	equal(t, len(must(g.Grants(ctx, caller("approver", "other", cs.Approver))))+len(must(g.Grants(ctx, ann))), 0)

	shared := must(g.OpenRun(ctx, caller("app", "test", cs.Harness), cs.RunOptions{Parent: run})).ID
	for _, padding := range []string{"", "a", strings.Repeat(" ", 8<<20)} {
		g.Want(cs.Pending, shared, "remove", `{"padding":"`+padding+`"}`)
	}
	pages := func(viewer cs.Caller, q cs.Query) (sizes []int) {
		for more := true; more; more = q.Before != "" {
			records, next, err := g.Records(ctx, viewer, q)
			check(t, err)
			sizes, q.Before = append(sizes, len(records)), next
		}
		return sizes
	}
	equal(t, fmt.Sprint(pages(g.Approver, cs.Query{}), pages(g.Approver, cs.Query{Limit: 2}), pages(ann, cs.Query{Run: run})), "[1 2] [1 2 0] [0 0]")
}

func TestWhatIsMissingIsRefusedCleanly(t *testing.T) {
	ctx, w := t.Context(), newWorld(t)
	g := w.gate(cs.Policy{}, new(spy).tool(remove))
	g.Want(cs.Invalid, "", "countersign_preview", `{"tool":"nothing","arguments":{}}`)
	wantErr(t, g.Revoke(ctx, g.Agent, "grant_none"), cs.ErrNotFound)
	rec, without := g.Show(g.Do("", "remove", `{}`).ID), w.gate(cs.Policy{})
	wantErr(t, second(without.Edit(ctx, g.Approver, rec.ID, rec.Digest, []byte(`{}`))), cs.ErrInvalid)
	must(without.Decide(ctx, g.Approver, rec.ID, cs.Approval{Approve: true, Digest: rec.Digest, AllowFor: time.Hour}))
	equal(t, must(g.Grants(ctx, g.Approver))[0].Exact, true)

	check(t, w.Update(ctx, nil, func(tx ledger.Tx) error {
		tx.PutRun(&ledger.RunState{Run: cs.Run{ID: "run_gone.child", Caller: g.Agent}})
		tx.Sync()
		return nil
	}))
	g.Want(cs.Invalid, "run_gone.child", "remove", `{}`)
}
