package countersign_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	cs "github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/gatetest"
)

func TestNoBudgetIsOvershotUnderConcurrency(t *testing.T) {
	for rule, row := range map[string]struct {
		budgets cs.Budgets
		tool    cs.Tool
		ownRuns bool
	}{
		"budget:calls":          {cs.Budgets{Calls: 7}, look, false},
		"budget:external_calls": {cs.Budgets{ExternalCalls: 7}, send, false},
		"budget:spend":          {cs.Budgets{Spend: 15 * cs.Unit}, cs.Tool{Name: "search", Risk: cs.Read, Price: 2 * cs.Unit}, true},
		"budget:sum:amount":     {cs.Budgets{Sums: []cs.Sum{{Tool: "send", Argument: "amount", Limit: 7 * cs.Unit / 10}}}, send, true},
	} {
		t.Run(rule, func(t *testing.T) {
			var tool spy
			policy := allowAll
			policy.Budgets = row.budgets
			g := newWorld(t).gate(policy, tool.tool(row.tool))
			together(60, func(i int) {
				run := ""
				if row.ownRuns {
					run = g.Open("")
				}
				res := g.Do(run, row.tool.Name, fmt.Sprintf(`{"n":%d,"amount":0.1}`, i))
				if res.Status != cs.OK {
					equal(t, res.Rule, rule)
					wantText(t, res.Message, "Nothing ran", "it resets at 20")
				}
			})
			tool.want(t, 7)
		})
	}
}

func TestDailyTotalsAreATenantsOwnAndStartAgain(t *testing.T) {
	w := newWorld(t)
	policy := allowAll
	policy.Budgets.Sums = []cs.Sum{{Tool: "send", Argument: "amount", Limit: 100 * cs.Unit}}
	g := w.gate(policy, new(spy).tool(send))
	g.Want(cs.OK, "", "send", `{"amount":100}`)
	for _, trick := range []string{`{"amount":0.0000001}`, `{"amount":-50}`, `{}`, `{"amount":"lots"}`, `{"amount":1e30}`} {
		g.Want(cs.Denied, "", "send", trick)
	}
	equal(t, must(g.Call(t.Context(), caller("agent", "other", cs.Agent), call("send", `{"amount":100}`))).Status, cs.OK)
	w.crash()
	g = w.gate(policy, new(spy).tool(send))
	g.Want(cs.Denied, "", "send", `{"amount":1}`)
	w.pass(24 * time.Hour)
	g.Want(cs.OK, "", "send", `{"amount":100}`)
}

func TestAStandingRunCountsPerHourAndKeepsItsTaint(t *testing.T) {
	w := newWorld(t)
	g := w.gate(cs.Policy{Budgets: cs.Budgets{Calls: 1, Time: 2 * time.Hour}}, page)
	spent, idle := g.Open(""), g.Open("")
	for _, run := range []string{"", spent} {
		g.Want(cs.OK, run, "page", `{}`)
		g.Want(cs.Denied, run, "page", `{}`)
	}
	w.pass(time.Hour)
	equal(t, must(g.Run(t.Context(), g.Agent, "")).Taint != nil, true)
	g.Want(cs.OK, "", "page", `{}`)
	wantText(t, g.Want(cs.Denied, spent, "page", `{}`).Message, "resets with a new run")
	w.pass(2 * time.Hour)
	equal(t, g.Want(cs.Denied, idle, "page", `{}`).Rule, "budget:time")
}

func TestAStuckAgentIsStoppedButMayPollAPendingCall(t *testing.T) {
	g := newWorld(t).gate(cs.Policy{Budgets: cs.Budgets{Repeats: 3}}, new(spy).tool(look), new(spy).tool(remove))
	for range 3 {
		g.Want(cs.OK, "", "look", `{}`)
	}
	equal(t, g.Want(cs.Denied, "", "look", `{}`).Rule, "budget:repeats")
	for range 10 {
		g.Want(cs.Pending, "", "remove", `{}`)
	}
	g.Want(cs.OK, "", "look", `{}`)
}

func TestACallersRateIsLimited(t *testing.T) {
	g := newWorld(t).gate(cs.Policy{Budgets: cs.Budgets{CallsPerSecond: 1}}, new(spy).tool(look))
	g.Want(cs.OK, "", "look", `{}`)
	var denied atomic.Int32
	together(50, func(i int) {
		if g.Do("", "look", fmt.Sprintf(`{"n":%d}`, i)).Rule == "budget:calls_per_second" {
			denied.Add(1)
		}
	})
	if denied.Load() < 25 {
		t.Errorf("only %d of 50 calls were refused", denied.Load())
	}
	equal(t, must(g.Call(t.Context(), caller("other", "test", cs.Agent), call("look", `{}`))).Status, cs.OK)
}

func TestModelUsageIsReservedAgainstTokensAndSpend(t *testing.T) {
	ctx := t.Context()
	g := newWorld(t).gate(cs.Policy{Budgets: cs.Budgets{Tokens: 100, Spend: 10}}, new(spy).tool(look))
	run := g.Open("")
	check(t, g.Charge(ctx, g.Agent, run, cs.Usage{Tokens: 100, Cost: 10, Reserve: true}))
	check(t, g.Charge(ctx, g.Agent, run, cs.Usage{Tokens: -40, Cost: -4}))
	wantErr(t, g.Charge(ctx, g.Agent, run, cs.Usage{Tokens: 41, Reserve: true}), cs.ErrStopped)
	wantErr(t, g.Charge(ctx, g.Agent, g.Open(""), cs.Usage{Cost: 5, Reserve: true}), cs.ErrStopped)
	wantErr(t, g.Charge(ctx, caller("model", "test", cs.Agent), run, cs.Usage{Tokens: -60}), cs.ErrForbidden)
	g.Want(cs.OK, run, "look", `{}`)
	check(t, g.Charge(ctx, g.Agent, run, cs.Usage{Tokens: 40}))
	equal(t, g.Want(cs.Denied, run, "look", `{}`).Rule, "budget:tokens")
}

func TestAStopSwitchCoversARunATenantOrEverything(t *testing.T) {
	ctx := t.Context()
	w := newWorld(t)
	g := w.gate(cs.Policy{Observe: true}, new(spy).tool(look))
	run := g.Open("")
	running := func() (s string) {
		for _, c := range []struct {
			tenant, run string
		}{{"test", run}, {"test", ""}, {"other", ""}} {
			s += string(must(g.Call(ctx, caller("agent", c.tenant, cs.Agent), cs.Call{Run: c.run, Tool: "look"})).Status) + " "
		}
		return s
	}
	for stop, want := range map[cs.Stop]string{{Run: run}: "denied ok ok ", {Tenant: "test"}: "denied denied ok ", {}: "denied denied denied "} {
		check(t, g.SetStop(ctx, admin, stop, true))
		w.crash()
		g = w.gate(cs.Policy{Observe: true}, new(spy).tool(look))
		equal(t, running(), want)
		wantErr(t, g.SetStop(ctx, g.Agent, stop, false), cs.ErrForbidden)
		check(t, g.SetStop(ctx, admin, stop, false))
		equal(t, running(), "ok ok ok ")
	}
	wantErr(t, g.SetStop(ctx, g.Approver, cs.Stop{Tenant: "other"}, true), cs.ErrForbidden)
}

func TestObserveModeRecordsWhatItLetsThrough(t *testing.T) {
	var tool spy
	w := newWorld(t)
	g := w.gate(cs.Policy{Observe: true, Rules: []cs.Rule{{Name: "never", Tool: "look", Verdict: cs.Deny}}}, tool.tool(remove), tool.tool(look))
	for name, want := range map[string]string{"remove": "ask risk:irreversible", "look": "deny never"} {
		entry := w.log(g.Want(cs.OK, "", name, `{}`).ID)[0]
		equal(t, entry.Observed+" "+entry.Rule, want)
	}
}

func TestSumsThatShareANameAreAddedWithinOneCall(t *testing.T) {
	sum := func(tool, argument string) cs.Sum {
		return cs.Sum{Name: "paid", Tool: tool, Argument: argument, Limit: 100 * cs.Unit}
	}
	sums := []cs.Sum{sum("save", "amount"), sum("sa*", "amount"), sum("save", "tip")}
	g := newWorld(t).gate(cs.Policy{Budgets: cs.Budgets{Sums: sums}}, new(spy).tool(save))
	g.Want(cs.Denied, "", "save", `{"amount":60,"tip":60}`)
	g.Want(cs.OK, "", "save", `{"amount":99,"tip":1}`)
	g.Want(cs.Denied, "", "save", `{"amount":1,"tip":0}`)
}

func TestARefundDoesNotEnlargeTheNextPeriodsBudget(t *testing.T) {
	for name, budgets := range map[string]cs.Budgets{"the run's": {Calls: 1}, "the tenant's": {Spend: cs.Unit}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			var g *gatetest.Gate
			late := spy{answer: func(context.Context, cs.Request) (cs.Output, error) {
				w.pass(24 * time.Hour)
				g.Do("", "save", `{}`)
				return cs.Output{}, cs.ErrNotStarted
			}}
			var saving spy
			priced, slow := save, look
			priced.Price, slow.Price = cs.Unit, cs.Unit
			g = w.gate(cs.Policy{Budgets: budgets}, saving.tool(priced), late.tool(slow))
			g.Want(cs.Error, "", "look", `{}`)
			g.Want(cs.Denied, "", "save", `{}`)
			saving.want(t, 1)
		})
	}
}

func TestAStopSwitchHoldsInObserveModeThoughABudgetIsSpentToo(t *testing.T) {
	g := newWorld(t).gate(cs.Policy{Observe: true, Budgets: cs.Budgets{Calls: cs.None}}, new(spy).tool(save))
	check(t, g.SetStop(t.Context(), admin, cs.Stop{}, true))
	g.Want(cs.Denied, "", "save", `{}`)
}

func TestALookUpsPriceIsCharged(t *testing.T) {
	owned, priced := save, look
	owned.OwnsWith, priced.Price = &cs.OwnerLookup{Tool: "look", When: "true"}, cs.Unit
	g := newWorld(t).gate(cs.Policy{Budgets: cs.Budgets{Spend: cs.Unit}}, new(spy).tool(owned), new(spy).tool(priced))
	for i, want := range []cs.Status{cs.OK, cs.Denied} {
		g.Want(want, "", "save", fmt.Sprintf(`{"n":%d}`, i))
	}
}

func TestARuleOnARunsCountersHoldsUnderRaces(t *testing.T) {
	var tool spy
	g := gatetest.New(t, cs.Policy{Rules: []cs.Rule{{When: "run.calls >= 7", Verdict: cs.Deny}}}, tool.tool(save))
	together(60, func(i int) { g.Do("", "save", fmt.Sprintf(`{"n":%d}`, i)) })
	tool.want(t, 7)
}

func TestObserveModeLiftsNoRefusalOfOwnershipThoughABudgetIsSpent(t *testing.T) {
	var tool spy
	def := save
	def.GivenIDs = []string{"id"}
	g := newWorld(t).gate(cs.Policy{Observe: true, Budgets: cs.Budgets{Calls: cs.None, CallsPerSecond: cs.None}}, tool.tool(def))
	equal(t, g.Want(cs.Denied, "", "save", `{"id":"theirs"}`).Rule, "ownership")
	tool.want(t, 0)
}

func TestALookUpBetweenRepeatsDoesNotResetTheirCount(t *testing.T) {
	def := save
	def.OwnsWith = &cs.OwnerLookup{Tool: "look", When: "true"}
	g := newWorld(t).gate(cs.Policy{Budgets: cs.Budgets{Repeats: 2}}, new(spy).tool(def), new(spy).tool(look))
	g.Want(cs.OK, "", "save", `{}`)
	g.Want(cs.OK, "", "save", `{}`)
	equal(t, g.Want(cs.Denied, "", "save", `{}`).Rule, "budget:repeats")
}

func TestEveryCostIsCountedAndOnRecord(t *testing.T) {
	w, priced := newWorld(t), save
	priced.Price = 3
	g := w.gate(cs.Policy{Budgets: cs.Budgets{Spend: 10}}, new(spy).tool(priced))
	equal(t, w.log(g.Want(cs.OK, "", "save", `{}`).ID)[0].Cost, 3)
	check(t, g.Charge(t.Context(), g.Agent, "", cs.Usage{Cost: 5}))
	g.Want(cs.Denied, "", "save", `{}`)
}
