package countersign_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/gatetest"
)

// A dial is a value with tools to get and set it.
type dial struct {
	value  atomic.Int64
	writes atomic.Int64
}

type dialArgs struct {
	Value int64 `json:"value"`
}

// gate has "set" undone by a companion tool, and "turn" undone in Go.
func (d *dial) gate(t *testing.T, policy countersign.Policy) *gatetest.Gate {
	type change struct{ From, To int64 }
	set := func(_ context.Context, _ countersign.Caller, in dialArgs) (countersign.Output, error) {
		d.writes.Add(1)
		return countersign.Output{Text: "done", Undo: change{d.value.Swap(in.Value), in.Value}}, nil
	}
	return newWorld(t).gate(policy,
		countersign.Func(countersign.Tool{Name: "get", Risk: countersign.Read},
			func(context.Context, countersign.Caller, struct{}) (dialArgs, error) {
				return dialArgs{d.value.Load()}, nil
			}),
		countersign.Func(countersign.Tool{Name: "restore", Risk: countersign.Irreversible}, set),
		countersign.Func(countersign.Tool{Name: "set", Risk: countersign.Reversible, Trusted: true, UndoWith: &countersign.UndoCall{
			Tool: "restore", Arguments: map[string]string{"value": "before.value"}, Target: "get",
		}}, set),
		countersign.Func(countersign.Tool{
			Name: "turn", Risk: countersign.Reversible, Trusted: true,
			Undo: countersign.Typed(func(_ context.Context, _ countersign.Caller, c change) (string, error) {
				if !d.value.CompareAndSwap(c.To, c.From) {
					return "", countersign.ErrChanged
				}
				d.writes.Add(1)
				return "turned back", nil
			}),
		}, set))
}

func TestUndoRunsOnceOnRecordAndOnlyOnAnUnchangedTarget(t *testing.T) {
	for _, tool := range []string{"set", "turn"} {
		var d dial
		d.value.Store(1)
		g := d.gate(t, countersign.Policy{})
		run := g.Open("")
		id := g.Want(countersign.OK, run, tool, `{"value":2}`).ID

		d.value.Store(3)
		if rec, err := g.Undo(t.Context(), g.Approver, id); !errors.Is(err, countersign.ErrConflict) ||
			!strings.Contains(err.Error(), "has changed") || d.value.Load() != 3 || g.Show(rec.ID).Status != countersign.Error {
			t.Fatalf("%s: a changed target: %v", tool, err)
		}

		d.value.Store(2)
		var wg sync.WaitGroup
		var won atomic.Int64
		for range 8 {
			wg.Go(func() {
				if _, err := g.Undo(t.Context(), g.Approver, id); err == nil {
					won.Add(1)
				} else if !errors.Is(err, countersign.ErrConflict) {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		first := g.Show(id)
		undo := g.Show(first.UndoneBy)
		if won.Load() != 1 || d.value.Load() != 1 || d.writes.Load() != 2 || first.Undoable ||
			undo.Kind != "undo" || undo.Parent != id || undo.Status != countersign.OK || undo.Approvals[0].By != g.Approver.Name {
			t.Errorf("%s: %d undos made %d writes: %+v", tool, won.Load(), d.writes.Load(), undo)
		}
		d.value.Store(2)
		if _, err := g.Undo(t.Context(), g.Approver, id); !errors.Is(err, countersign.ErrConflict) {
			t.Errorf("%s: a second undo: %v", tool, err)
		}
		if r, _ := g.Run(t.Context(), g.Approver, run); r.Taint != nil {
			t.Errorf("%s: reads that the model never saw tainted its run", tool)
		}
	}
}

func TestAnUndoIsOfferedOnlyWhereItCanBeMade(t *testing.T) {
	for name, out := range map[string]countersign.Output{"a failure": {Failed: true, Undo: struct{}{}}, "no object": {Undo: 1}} {
		def, tool := save, spy{answer: func(context.Context, countersign.Request) (countersign.Output, error) { return out, nil }}
		def.Undo = func(context.Context, countersign.Request) (string, error) { return "", nil }
		g := newWorld(t).gate(countersign.Policy{}, tool.tool(def))
		if g.Show(g.Do("", "save", `{}`).ID).Undoable {
			t.Error("an undo is offered after", name)
		}
	}
}

func TestAnUndoIsRefusedAcrossTenantsAndWithoutItsTools(t *testing.T) {
	var d dial
	g := d.gate(t, countersign.Policy{})
	set, turned := g.Do("", "set", `{"value":1}`).ID, g.Do("", "turn", `{"value":1}`).ID
	wantErr(t, second(g.Undo(t.Context(), caller("root", "ops", countersign.Approver, countersign.Admin), set)), countersign.ErrNotFound)

	var other spy
	tool := func(name string, risk countersign.Risk) countersign.Tool {
		return other.tool(countersign.Tool{Name: name, Risk: risk})
	}
	for _, tools := range [][]countersign.Tool{
		nil,
		{{Name: "restore", Risk: countersign.Reversible}, tool("get", countersign.Read)},
		{tool("restore", countersign.Read), tool("get", countersign.Read), tool("turn", countersign.Reversible)},
		{tool("restore", countersign.Reversible), tool("get", countersign.Reversible)},
	} {
		later := gatetest.On(t, g.Store, countersign.Policy{}, tools...)
		for _, id := range []string{set, turned} {
			wantErr(t, second(later.Undo(t.Context(), g.Approver, id)), countersign.ErrConflict)
		}
	}
	other.want(t, 0)
}

func TestUndoIsForTheTenantsApprovers(t *testing.T) {
	var d dial
	g := d.gate(t, countersign.Policy{})
	id := g.Want(countersign.OK, "", "turn", `{"value":2}`).ID
	stranger := g.Approver
	stranger.Tenant = "another"
	if _, err := g.Undo(t.Context(), g.Agent, id); !errors.Is(err, countersign.ErrForbidden) {
		t.Errorf("an agent: %v", err)
	}
	if _, err := g.Undo(t.Context(), stranger, id); !errors.Is(err, countersign.ErrNotFound) {
		t.Errorf("another tenant: %v", err)
	}
	if _, err := g.Undo(t.Context(), g.Approver, g.Want(countersign.OK, "", "get", `{}`).ID); !errors.Is(err, countersign.ErrConflict) {
		t.Errorf("a read: %v", err)
	}
}

func TestUndoObeysRulesButNotTheAgentsBudget(t *testing.T) {
	for name, c := range map[string]struct {
		policy countersign.Policy
		want   int64
	}{
		"a spent budget":  {countersign.Policy{Budgets: countersign.Budgets{Calls: 3}}, 0},
		"a deny rule":     {countersign.Policy{Rules: []countersign.Rule{{Name: "no", Tool: "restore", Verdict: countersign.Deny}}}, 2},
		"other approvers": {countersign.Policy{Rules: []countersign.Rule{{Name: "two", Tool: "restore", Verdict: countersign.Ask, Signers: countersign.Signers{Quorum: 2}}}}, 2},
	} {
		var d dial
		g := d.gate(t, c.policy)
		_, err := g.Undo(t.Context(), g.Approver, g.Want(countersign.OK, "", "set", `{"value":2}`).ID)
		if d.value.Load() != c.want || (err == nil) != (c.want == 0) {
			t.Errorf("%s: the value is %d: %v", name, d.value.Load(), err)
		}
	}
}

func TestAnUndoThatIsRefusedRunsNothingAndCanBeTriedAgain(t *testing.T) {
	for _, denied := range []string{"get", "restore"} {
		var d dial
		g := d.gate(t, countersign.Policy{})
		id := g.Do("", "set", `{"value":2}`).ID
		check(t, g.SetPolicy(countersign.Policy{Rules: []countersign.Rule{{Tool: denied, Verdict: countersign.Deny}}}))
		rec, err := g.Undo(t.Context(), g.Approver, id)
		wantErr(t, err, countersign.ErrConflict)
		equal(t, d.value.Load() == 2 && !rec.Ended.IsZero() && g.Show(id).Undoable, true)
		check(t, g.Close(t.Context()))
		wantErr(t, second(g.Undo(t.Context(), g.Approver, id)), countersign.ErrClosed)
	}
}

func TestAnUndoThatMayHaveRunIsNotRunAgain(t *testing.T) {
	ctx, w, def, undos := t.Context(), newWorld(t), save, 0
	def.Undo = func(context.Context, countersign.Request) (string, error) { undos++; return "", countersign.ErrUnknown }
	g := w.gate(countersign.Policy{}, giving(countersign.Output{Undo: struct{}{}}, nil).tool(def))
	id := g.Do("", "save", `{}`).ID
	w.beforeStep(1, func() { equal(t, must(g.Undo(ctx, g.Approver, id)).Status, countersign.Unknown) })
	wantErr(t, second(g.Undo(ctx, g.Approver, id)), countersign.ErrConflict)

	id = g.Do("", "save", `{"n":2}`).ID
	w.pruned.Store(true)
	wantErr(t, second(g.Undo(ctx, g.Approver, id)), countersign.ErrNotFound)
	equal(t, undos, 1)
}

func TestAnUndoNeedsAReadOfItsTargetAndAWriteThatHappened(t *testing.T) {
	for name, row := range map[string]struct {
		target   countersign.Tool
		argument string
		risk     countersign.Risk
		want     bool
	}{
		"all is well":     {new(spy).tool(look), "before", countersign.Reversible, true},
		"a read":          {new(spy).tool(look), "before", countersign.Read, false},
		"a failed before": {giving(countersign.Output{Failed: true}, nil).tool(look), "before", countersign.Reversible, false},
		"no before":       {page, "before", countersign.Reversible, false},
		"no after":        {page, "result", countersign.Reversible, false},
	} {
		def := countersign.Tool{Name: "save", Risk: row.risk, UndoWith: &countersign.UndoCall{Tool: "remove", Arguments: map[string]string{"v": row.argument}, Target: "look"}}
		g := newWorld(t).gate(countersign.Policy{}, new(spy).tool(def), row.target, giving(countersign.Output{}, countersign.ErrNotStarted).tool(remove))
		id := g.Want(countersign.OK, "", "save", `{}`).ID
		if g.Show(id).Undoable != row.want {
			t.Errorf("%s: want undoable %t", name, row.want)
		}
		wantErr(t, second(g.Undo(t.Context(), g.Approver, id)), countersign.ErrConflict)
	}
}
