package countersign_test

import (
	"context"
	"strings"
	"sync"
	"testing"

	cs "github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/gatetest"
	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/ledger"
)

// A witness notes, for each committed step, what it logged and locked, and
// whether it asked for the disk to be synced.
type witness struct {
	ledger.Store
	mu    sync.Mutex
	steps []witnessed
}

type witnessed struct {
	ledger.Tx
	events []string
	locks  []string
	synced bool
}

func (w *witnessed) Sync() {
	w.synced = true
	w.Tx.Sync()
}

func (w *witnessed) SyncOwn() {
	w.synced = true
	w.Tx.SyncOwn()
}

func (w *witnessed) Append(e *audit.Entry) {
	w.events = append(w.events, e.Event)
	w.Tx.Append(e)
}

func (w *witness) Update(ctx context.Context, locks []string, step func(ledger.Tx) error) error {
	return w.Store.Update(ctx, locks, func(tx ledger.Tx) error {
		seen := witnessed{Tx: tx, locks: locks}
		err := step(&seen)
		if err == nil && seen.events != nil {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.steps = append(w.steps, seen)
		}
		return err
	})
}

// take returns the events since it was last called, with a ! after each sync.
func (w *witness) take() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	var words []string
	for _, step := range w.steps {
		words = append(words, step.events...)
		if step.synced {
			words[len(words)-1] += "!"
		}
	}
	w.steps = nil
	return strings.Join(words, " ")
}

func TestEachStepIsOnRecordAndSyncedWhereItMustBe(t *testing.T) {
	ctx, w := t.Context(), &witness{Store: newWorld(t).Store}
	lost := giving(cs.Output{}, cs.ErrUnknown)
	undoing := giving(cs.Output{Undo: struct{}{}}, nil)
	undoable := save
	undoable.Undo = func(context.Context, cs.Request) (string, error) { return "", nil }
	g := gatetest.On(t, w, cs.Policy{Rules: []cs.Rule{{Tool: "look", When: "has(args.ask)", Verdict: cs.Ask}}},
		page, new(spy).tool(look), undoing.tool(undoable), lost.tool(remove))
	check(t, g.SetTools(ctx, "s", []cs.Tool{served(new(spy), send, "", anyObject)}))
	var id string
	for i, step := range []struct {
		want string
		do   func()
	}{
		{"call", func() { id = g.Do("", "look", `{}`).ID }},
		{"join", func() { g.Do("", "countersign_result", `{"call":"`+id+`"}`) }},
		{"call", func() { g.Do("", "nothing", `{}`) }},
		{"call! outcome", func() { id = g.Do("", "save", `{}`).ID }},
		{"call! outcome", func() { must(g.Undo(ctx, g.Approver, id)) }},
		{"call!", func() { id = g.Do("", "remove", `{}`).ID }},
		{"edit!", func() { must(g.Edit(ctx, g.Approver, id, g.Show(id).Digest, []byte(`{"n":1}`))) }},
		{"decision! resume! outcome!", func() { g.Approve(id) }},
		{"settle!", func() { must(g.Settle(ctx, g.Approver, id, true, "")) }},
		{"", func() { must(g.Settle(ctx, g.Approver, id, true, "")) }},
		{"grant!", func() { must(g.Grant(ctx, g.Agent, cs.Grant{Tool: "look", Caller: "agent", Uses: 2})) }},
		{"call! outcome", func() { must(g.Call(ctx, g.Agent, keyed("look", `{"ask":1}`, "k"))) }},
		{"grant-revoked!", func() { check(t, g.Revoke(ctx, g.Agent, must(g.Grants(ctx, g.Agent))[0].ID)) }},
		{"call!", func() { g.Do("", "page", `{}`) }},
		{"call", func() { g.Do("", "page", `{}`) }},
		{"input!", func() { check(t, g.Tell(ctx, g.Agent, "", cs.Input{Private: true})) }},
		{"run-reset!", func() { check(t, g.ResetRun(ctx, g.Agent, "")) }},
		{"run-opened input", func() { id = g.Open("hello") }},
		{"usage", func() { check(t, g.Charge(ctx, g.Agent, id, cs.Usage{Tokens: 1})) }},
		{"apply!", func() { check(t, g.Note(ctx, g.Approver, id, "apply", nil)) }},
		{"tool-accepted!", func() { check(t, g.AcceptChange(ctx, admin, "send", toolDigest(t, g))) }},
		{"stop!", func() { check(t, g.SetStop(ctx, admin, cs.Stop{Run: id}, true)) }},
		{"stop-lifted!", func() { check(t, g.SetStop(ctx, admin, cs.Stop{}, false)) }},
	} {
		step.do()
		if got := w.take(); got != step.want {
			t.Errorf("step %d: got %q, want %q", i, got, step.want)
		}
	}
}

// toolDigest changes the definition of send, and returns the new one's digest.
func toolDigest(t *testing.T, g *gatetest.Gate) string {
	check(t, g.SetTools(t.Context(), "s", []cs.Tool{served(new(spy), send, "Changed.", anyObject)}))
	tools := g.Tools(admin)
	return tools[len(tools)-1].Digest
}

// Between nodes, only these locks keep two runs from taking one key, one use of
// a grant or the last of a total.
func TestAClaimLocksAllThatItShares(t *testing.T) {
	w := &witness{Store: newWorld(t).Store}
	priced := remove
	priced.Price = cs.Unit
	g := gatetest.On(t, w, cs.Policy{}, new(spy).tool(priced))
	grant := must(g.Grant(t.Context(), g.Agent, cs.Grant{Tool: "remove", Caller: "agent"}))
	res := must(g.Call(t.Context(), g.Agent, keyed("remove", `{}`, "k")))
	stored := must(w.Call(t.Context(), res.ID))
	wantText(t, strings.Join(w.steps[1].locks, " "), res.Run, stored.Key, stored.Fingerprint, grant.ID, "totals/test")
}

func TestARecordKeepsLargeValuesOnlyWhereTheyAreNeeded(t *testing.T) {
	large := strings.Repeat("x ", 200<<10)
	previewed := remove
	previewed.Preview = func(context.Context, cs.Request) (string, error) { return large, nil }
	g := newWorld(t).gate(cs.Policy{Rules: []cs.Rule{{Tool: "save", Verdict: cs.Deny}}}, saying(look, large), new(spy).tool(save), new(spy).tool(previewed))
	read := g.Show(g.Do("", "look", `{}`).ID)
	equal(t, len(read.Result), 0)
	wantText(t, must(g.Result(t.Context(), g.Agent, read.ID, 0)).Text(), "too large to keep")
	equal(t, len(g.Show(g.Do("", "save", `{"a":"`+large+`"}`).ID).Arguments), 0)
	wantText(t, g.Show(g.Do("", "remove", `{}`).ID).Preview, "more bytes of this preview are not shown")
}
