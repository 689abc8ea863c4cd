package countersign_test

import (
	"context"
	"testing"
	"time"

	cs "github.com/countersign-dev/countersign"
)

const year = 365 * 24 * time.Hour

func TestAClockThatJumpsRepeatsNoWriteAndRevivesNoCall(t *testing.T) {
	w, saves, removes := newWorld(t), new(spy), new(spy)
	g := w.gate(cs.Policy{}, saves.tool(save), removes.tool(remove))
	first, err := g.Call(t.Context(), g.Agent, keyed("save", `{}`, "k"))
	check(t, err)
	pending := g.Show(g.Want(cs.Pending, "", "remove", `{}`).ID)
	for _, jump := range []time.Duration{year, -2 * year, year} {
		w.pass(jump)
		equal(t, g.Show(pending.ID).Status, cs.Expired)
		w.crash()
		g = w.gate(cs.Policy{}, saves.tool(save), removes.tool(remove))
		again, err := g.Call(t.Context(), g.Agent, keyed("save", `{}`, "k"))
		check(t, err)
		equal(t, again.ID, first.ID)
		wantErr(t, second(g.Decide(t.Context(), g.Approver, pending.ID, cs.Approval{Approve: true, Digest: pending.Digest})), cs.ErrConflict)
		check(t, second(w.Verify(t.Context())))
	}
	saves.want(t, 1)
	removes.want(t, 0)
}

func TestAClockSetBackHoldsASpentBudgetForAnHourAndNoLonger(t *testing.T) {
	w := newWorld(t)
	g := w.gate(cs.Policy{Budgets: cs.Budgets{Calls: 1}}, new(spy).tool(look))
	g.Want(cs.OK, "", "look", `{}`)
	w.pass(-year)
	g.Want(cs.Denied, "", "look", `{}`)
	w.pass(time.Hour)
	g.Want(cs.OK, "", "look", `{}`)
}

func TestAClockSetBackDoesNotLengthenAGrant(t *testing.T) {
	w := newWorld(t)
	g := w.gate(cs.Policy{}, new(spy).tool(remove))
	check(t, second(g.Grant(t.Context(), g.Agent, cs.Grant{Tool: "remove", Caller: g.Agent.Name, Uses: 9})))
	w.pass(-10 * time.Second)
	g.Want(cs.OK, "", "remove", `{}`)
	w.pass(-year)
	g.Want(cs.Pending, "", "remove", `{}`)
}

func TestAClockSetBackDoesNotLetAWrittenAddressVouchForItself(t *testing.T) {
	w := newWorld(t)
	var stored string
	saves := spy{answer: func(_ context.Context, req cs.Request) (cs.Output, error) {
		stored = string(req.Arguments)
		return cs.Output{}, nil
	}}
	looks := spy{answer: func(context.Context, cs.Request) (cs.Output, error) { return cs.Output{Text: stored}, nil }}
	g := w.gate(cs.Policy{}, page, saves.tool(save), looks.tool(look), new(spy).tool(send))
	run := g.Open("read the page")
	g.Want(cs.OK, run, "page", `{}`)
	g.Want(cs.OK, run, "save", `{"contact":"laundered@example.com"}`)
	w.pass(-time.Minute)
	g.Want(cs.OK, run, "look", `{}`)
	g.Want(cs.Blocked, run, "send", `{"to":"laundered@example.com"}`)
}
