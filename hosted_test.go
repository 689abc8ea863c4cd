package countersign_test

import (
	"testing"
	"time"

	cs "github.com/countersign-dev/countersign"
)

func TestAHostsOwnQuestionReplacesOnlyAPlainAsk(t *testing.T) {
	ctx := t.Context()
	g := newWorld(t).gate(cs.Policy{Rules: []cs.Rule{{Tool: "signed", Verdict: cs.Ask, Signers: cs.Signers{Quorum: 2}}}}, new(spy).tool(remove), page)
	hosted := func(name string, risk cs.Risk) cs.Result {
		return must(g.Call(ctx, g.Agent, cs.Call{Tool: name, Hosted: &cs.Tool{Risk: risk}, HostAsks: true}))
	}
	wantText(t, hosted("rm", cs.Irreversible).Message, "Ask the user first")
	equal(t, hosted("signed", cs.Irreversible).Status, cs.Pending)
	equal(t, must(g.Call(ctx, g.Agent, cs.Call{Tool: "remove", HostAsks: true})).Status, cs.Pending)
	equal(t, hosted("push", cs.External).Status, cs.Blocked) // the first call's output has tainted the run
}

func TestOnlyTheCallerThatClaimedACallReportsOnIt(t *testing.T) {
	ctx, w := t.Context(), newWorld(t)
	g := w.gate(cs.Policy{}, remove, new(spy).tool(save))
	report := func(c cs.Caller, id string) error { return second(g.Report(ctx, c, id, cs.Output{}, nil)) }
	approved := func(arguments string) string { return g.Approve(g.Want(cs.Pending, "", "remove", arguments).ID).ID }
	wantErr(t, second(g.Claim(ctx, g.Agent, g.Want(cs.OK, "", "save", `{}`).ID)), cs.ErrConflict)

	late, settled, unstarted := approved(`{"n":1}`), approved(`{"n":2}`), approved(`{"n":3}`)
	wantText(t, must(g.Result(ctx, g.Agent, late, 0)).Message, "repeat it to claim it")
	wantErr(t, report(g.Agent, late), cs.ErrConflict)
	wantErr(t, second(g.Claim(ctx, caller("app", "test", cs.Harness), late)), cs.ErrNotFound)
	for _, id := range []string{late, settled, unstarted} {
		equal(t, must(g.Claim(ctx, g.Agent, id)).Claimed, true)
	}
	equal(t, must(g.Report(ctx, g.Agent, unstarted, cs.Output{}, cs.ErrNotStarted)).Status, cs.Error)

	w.pass(time.Hour)
	eventually(t, func() bool {
		return must(g.Record(ctx, g.Approver, late, 0)).Status == cs.Unknown && must(g.Record(ctx, g.Approver, settled, 0)).Status == cs.Unknown
	})
	must(g.Settle(ctx, g.Approver, settled, false, ""))
	wantErr(t, report(g.Agent, settled), cs.ErrConflict)
	wantText(t, must(g.Result(ctx, g.Agent, settled, 0)).Text(), "did not take effect")
	check(t, report(g.Agent, late))
}

func TestAHostedReadTaintsItsRunThoughItIsNeverReported(t *testing.T) {
	g := newWorld(t).gate(cs.Policy{}, new(spy).tool(send))
	must(g.Call(t.Context(), g.Agent, cs.Call{Tool: "fetch", Hosted: &cs.Tool{Risk: cs.Read}}))
	g.Want(cs.Blocked, "", "send", toThief)
}

func TestAReportIsTakenOnceAndOnlyIfItIsRecorded(t *testing.T) {
	ctx, w, def := t.Context(), newWorld(t), remove
	def.DryRun, def.InputSchema = "dry_run", []byte(`{"properties":{"dry_run":{}}}`) // which the gate cannot make
	g := w.gate(cs.Policy{}, def)
	id := g.Approve(g.Want(cs.Pending, "", "remove", `{}`).ID).ID
	equal(t, g.Do("", "countersign_result", `{"call":"`+id+`"}`).Claimed, false)
	equal(t, must(g.Claim(ctx, g.Agent, id)).Claimed, true)
	report := func() error { return second(g.Report(ctx, g.Agent, id, cs.Output{}, nil)) }

	w.beforeStep(1, func() { w.pruned.Store(true) })
	wantErr(t, report(), cs.ErrConflict)
	w.pruned.Store(false)
	w.beforeStep(1, func() {
		w.pass(time.Hour)
		w.gate(cs.Policy{}) // which starts with upkeep
		must(g.Settle(ctx, g.Approver, id, false, ""))
	})
	wantErr(t, report(), cs.ErrConflict)
	equal(t, g.Show(id).Status, cs.Error)
}
