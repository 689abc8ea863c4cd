package policy

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/shell"
)

func compiled(t *testing.T, rules ...Rule) *Policy {
	t.Helper()
	p, err := New(Options{Rules: rules})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestADecisionIsMadeAgainWhenWhatItReadHasChanged(t *testing.T) {
	called, left := Run{Usage: Usage{Calls: 1}}, Run{Usage: Usage{ExternalCalls: 1}}
	for _, c := range []struct {
		when   string
		now    Run
		agrees bool
	}{
		{"true", called, true}, {"true", Run{Tainted: true}, false}, {"true", Run{Private: true}, false},
		{"run.calls > 0 || false", called, false}, {"run.external_calls > 0", left, false}, {"run.calls > 0", Run{}, true},
		{"run.calls > 9", called, true}, {"1 / run.calls == 7", called, false}, {"[9].all(n, run.calls > n)", called, false},
	} {
		if p := compiled(t, Rule{When: c.when, Verdict: Deny}, Rule{Verdict: Ask}); p.Agrees(&Input{}, c.now) != c.agrees {
			t.Errorf("%+v", c)
		}
	}
}

func TestAToolIsHiddenOnlyIfEveryCallIsDenied(t *testing.T) {
	for i, r := range []Rule{
		{Server: "s*", Verdict: Deny}, {Server: "other", Verdict: Deny}, {Verdict: Ask}, {Shell: "rm *", Verdict: Deny},
		{When: `!has(args.safe)`, Verdict: Deny}, {When: `risk != "read"`, Verdict: Deny}, {When: `!run.tainted`, Verdict: Deny},
	} {
		if compiled(t, r).Forbids(Caller{}, "server", "tool") != (i == 0) {
			t.Errorf("%+v", r)
		}
	}
}

func TestARuleThatLoopsWithoutEndDenies(t *testing.T) {
	p := compiled(t, Rule{When: `!args.l.all(a, args.l.all(b, args.l.all(c, true)))`, Verdict: Deny})
	d := p.Decide(&Input{Risk: Read, Args: map[string]any{"l": strings.Split(strings.Repeat("x", 5000), "")}})
	if d.Verdict != Deny || !strings.Contains(d.Reason, "could not be evaluated") {
		t.Errorf("%+v", d)
	}
}

func TestAnAllowRuleNeedsACommandThatItIsSureOf(t *testing.T) {
	p := compiled(t, Rule{Shell: "git status", Verdict: Allow})
	for _, script := range []string{"git status && rm -rf /srv", "sudo git status"} {
		if d := p.Decide(&Input{Tool: "t", Risk: Irreversible, Commands: shell.Parse(script, "/project", "/home/u")}); d.Verdict != Ask {
			t.Errorf("%s: %+v", script, d)
		}
	}
}

func TestAnUnusableRuleOrSumIsRefused(t *testing.T) {
	for _, opts := range []Options{
		{Rules: []Rule{{Verdict: Ask, Signers: Signers{Quorum: -1}}}}, {Rules: []Rule{{Verdict: Allow, Signers: Signers{NotSelf: true}}}},
		{Budgets: Budgets{Sums: []Sum{{Tool: "pay"}}}}, {Budgets: Budgets{Sums: []Sum{{Argument: "amount"}}}},
	} {
		if _, err := New(opts); err == nil {
			t.Errorf("%+v was accepted", opts)
		}
	}
}

func TestAValueIsExactlyWhatItsExpressionGives(t *testing.T) {
	in := &Input{Args: map[string]any{"a": map[string]any{"n": json.Number("0.10000000000000000001")}}}
	for source, want := range map[string]any{"args.a.n": json.Number("0.10000000000000000001"), "has(args.a.n)": true, "tool + 'x'": "x"} {
		e, err := Expression(source)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := e.Value(in); got != want {
			t.Errorf("%s gives %v, %v", source, got, err)
		}
	}
}

func TestNamingManyToolsDoesNotGrowThePolicyWithoutEnd(t *testing.T) {
	p, cached := compiled(t), 0
	for i := range maxCachedTools + 5 {
		p.Forbids(Caller{}, "", strconv.Itoa(i))
	}
	for range p.byTool.Range {
		cached++
	}
	if cached != maxCachedTools {
		t.Errorf("%d tools are cached", cached)
	}
}
