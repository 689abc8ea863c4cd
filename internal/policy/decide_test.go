package policy

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/countersign-dev/countersign/internal/shell"
	"github.com/countersign-dev/countersign/internal/strictjson"
	"github.com/countersign-dev/countersign/internal/taint"
)

type change func(*Input, *Options)

func tainted(in *Input, _ *Options)  { in.Run.Tainted = true }
func private(in *Input, _ *Options)  { in.Run.Private = true }
func declares(in *Input, _ *Options) { in.Declares = true }
func strict(_ *Input, o *Options)    { o.Strict = true }

func to(origins ...taint.Origin) change {
	return func(in *Input, _ *Options) {
		in.Declares = true
		for _, origin := range origins {
			in.Destinations = append(in.Destinations, taint.Destination{Argument: "to", Value: "a@example.com", Origin: origin})
		}
	}
}

func with(r Rule) change {
	return func(_ *Input, o *Options) {
		r.Name = string(r.Verdict) + "-rule"
		o.Rules = append(o.Rules, r)
	}
}

func granted(g Grant) change {
	return func(in *Input, _ *Options) { in.Grants = append(in.Grants, g) }
}

func args(text string) change {
	return func(in *Input, _ *Options) { in.Args, _ = strictjson.Object([]byte(text)) }
}

func script(text string) change {
	return func(in *Input, _ *Options) { in.Commands = shell.Parse(text, "/project", "/home/u") }
}

func set(f func(*Input)) change { return func(in *Input, _ *Options) { f(in) } }

func budgets(b Budgets) change { return func(_ *Input, o *Options) { o.Budgets = b } }

func TestTheDecisionTable(t *testing.T) {
	allow, ask, deny := with(Rule{Verdict: Allow}), with(Rule{Verdict: Ask}), with(Rule{Verdict: Deny})
	allowDespite, askDespite := with(Rule{Verdict: Allow, DespiteTaint: true}), with(Rule{Verdict: Ask, DespiteTaint: true})
	grant, grantDespite := granted(Grant{ID: "g"}), granted(Grant{ID: "g", DespiteTaint: true})
	two := with(Rule{Verdict: Ask, Signers: Signers{Quorum: 2}})
	named := with(Rule{Verdict: Ask, Signers: Signers{Approvers: []string{"lead"}}})
	for _, row := range []struct {
		name    string
		risk    Risk
		given   []change
		verdict Verdict
		rule    string
	}{
		{"a read runs", Read, nil, Allow, "risk:read"},
		{"a reversible write runs", Reversible, nil, Allow, "risk:reversible"},
		{"an irreversible write asks", Irreversible, nil, Ask, "risk:irreversible"},
		{"an external call asks", External, nil, Ask, "risk:external"},
		{"no risk is not a read", "", nil, Ask, "risk:external"},
		{"a dry_run argument lowers nothing", Irreversible, []change{args(`{"dry_run":true}`)}, Ask, "risk:irreversible"},

		{"the stop switch beats a grant", Read, []change{grant, set(func(in *Input) { in.Stopped = "stopped" })}, Deny, RuleStop},
		{"the last call of the budget", Read, []change{set(func(in *Input) { in.Run.Calls = 4999 })}, Allow, "risk:read"},
		{"calls spent", Read, []change{allow, set(func(in *Input) { in.Run.Calls = 5000 })}, Deny, "budget:calls"},
		{"external calls spent", External, []change{grant, set(func(in *Input) { in.Run.ExternalCalls = 10 })}, Deny, "budget:external_calls"},
		{"external calls spent, a read", Read, []change{set(func(in *Input) { in.Run.ExternalCalls = 10 })}, Allow, "risk:read"},
		{"no external calls allowed", External, []change{budgets(Budgets{ExternalCalls: None})}, Deny, "budget:external_calls"},
		{"repeats", Read, []change{set(func(in *Input) { in.Run.Repeats = 20 })}, Deny, "budget:repeats"},
		{"tokens spent", Read, []change{budgets(Budgets{Tokens: 5}), set(func(in *Input) { in.Run.Tokens = 5 })}, Deny, "budget:tokens"},
		{"time spent", Read, []change{budgets(Budgets{Time: time.Minute}), set(func(in *Input) { in.Run.Age = time.Hour })}, Deny, "budget:time"},
		{"a charge that just fits", Read, []change{set(func(in *Input) { in.Charges = []Charge{{Total: "spend", Amount: 2, Used: 3, Limit: 5}} })}, Allow, "risk:read"},
		{"a charge past the cap", Read, []change{set(func(in *Input) { in.Charges = []Charge{{Total: "spend", Amount: 3, Used: 3, Limit: 5}} })}, Deny, "budget:spend"},
		{"a protected path beats an allow rule", Reversible, []change{allow, set(func(in *Input) { in.Protected = "ours" })}, Deny, RuleProtected},

		{"a deny rule", Read, []change{deny}, Deny, "deny-rule"},
		{"deny beats an earlier allow", Read, []change{allow, deny}, Deny, "deny-rule"},
		{"deny beats a grant", External, []change{grantDespite, deny}, Deny, "deny-rule"},
		{"another tool's rule", Read, []change{with(Rule{Tool: "other*", Verdict: Deny})}, Allow, "risk:read"},
		{"a tool pattern", Read, []change{with(Rule{Tool: "se*_m*", Verdict: Deny})}, Deny, "deny-rule"},
		{"another server's rule", Read, []change{with(Rule{Server: "files", Verdict: Deny})}, Allow, "risk:read"},
		{"a condition that holds", Read, []change{args(`{"to":[1,2]}`), with(Rule{When: "size(args.to) > 1", Verdict: Deny})}, Deny, "deny-rule"},
		{"a condition that does not", Read, []change{args(`{"to":[1]}`), with(Rule{When: "size(args.to) > 1", Verdict: Deny})}, Allow, "risk:read"},
		{"a deny rule that fails", Read, []change{with(Rule{When: "args.gone > 1", Verdict: Deny})}, Deny, "deny-rule"},
		{"an allow rule that fails", Read, []change{with(Rule{When: "args.gone > 1", Verdict: Allow})}, Deny, "allow-rule"},
		{"a condition that is no boolean", Read, []change{args(`{"x":"false"}`), with(Rule{When: "args.x", Verdict: Allow})}, Deny, "allow-rule"},
		{"big integers are exact", Read, []change{args(`{"id":9007199254740993}`), with(Rule{When: "args.id == 9007199254740992", Verdict: Deny})}, Allow, "risk:read"},
		{"decimals compare with integers", Read, []change{args(`{"n":100.5}`), with(Rule{When: "args.n > 100", Verdict: Deny})}, Deny, "deny-rule"},
		{"a condition on the caller", Read, []change{with(Rule{When: `caller.tenant == "acme" && "agent" in caller.roles`, Verdict: Ask})}, Ask, "ask-rule"},
		{"a condition on the run", Read, []change{private, with(Rule{When: "run.private && !run.tainted", Verdict: Deny})}, Deny, "deny-rule"},

		{"strict, clean", External, []change{strict}, Ask, "risk:external"},
		{"strict, tainted", External, []change{strict, tainted, to(taint.Request), grantDespite, allowDespite}, Deny, RuleStrict},
		{"strict leaves other risks", Irreversible, []change{strict, tainted}, Ask, "risk:irreversible"},

		{"an allow rule", Irreversible, []change{allow}, Allow, "allow-rule"},
		{"ask beats allow", Read, []change{allow, ask}, Ask, "ask-rule"},
		{"a grant beats ask", External, []change{ask, grant}, Allow, RuleGrant},
		{"a grant is not two people", External, []change{two, granted(Grant{ID: "g", Approver: "lead"})}, Ask, "ask-rule"},
		{"a harness is not a named approver", External, []change{named, grant}, Ask, "ask-rule"},
		{"a named approver's grant", External, []change{named, granted(Grant{ID: "g", Approver: "lead"})}, Allow, RuleGrant},
		{"taint suspends an allow rule", Irreversible, []change{tainted, allow}, Ask, "risk:irreversible"},
		{"taint suspends a grant", Irreversible, []change{tainted, grant}, Ask, "risk:irreversible"},
		{"taint suspends allow for a destination", Read, []change{tainted, allow, to(taint.Nowhere)}, Ask, RuleDestination},
		{"taint leaves a plain read's grant", Read, []change{tainted, ask, grant}, Allow, RuleGrant},
		{"allow despite taint", External, []change{tainted, allowDespite, to(taint.Untrusted)}, Allow, "allow-rule"},
		{"a grant despite taint", External, []change{tainted, grantDespite}, Allow, RuleGrant},

		{"tainted, no declared destinations", External, []change{tainted}, Block, RuleUndeclared},
		{"tainted, declared but none given", External, []change{tainted, declares}, Ask, "risk:external"},
		{"tainted, from nowhere", External, []change{tainted, to(taint.Nowhere)}, Block, RuleUnvouched},
		{"tainted, from untrusted text", External, []change{tainted, to(taint.Untrusted)}, Block, RuleUnvouched},
		{"tainted, a copied link gets no data", External, []change{tainted, to(taint.Link)}, Block, RuleUnvouched},
		{"tainted, one of two unvouched", External, []change{tainted, to(taint.Request, taint.Untrusted)}, Block, RuleUnvouched},
		{"tainted, all vouched for", External, []change{tainted, to(taint.Request, taint.Operator, taint.Trusted)}, Ask, "risk:external"},
		{"a plain ask rule leaves a block", External, []change{tainted, ask, to(taint.Nowhere)}, Block, RuleUnvouched},
		{"ask despite taint", External, []change{tainted, askDespite, to(taint.Nowhere)}, Ask, "ask-rule"},
		{"clean, from nowhere", External, []change{to(taint.Nowhere)}, Ask, "risk:external"},

		{"a tainted read", Read, []change{tainted}, Allow, "risk:read"},
		{"a tainted read of a made-up URL", Read, []change{tainted, to(taint.Nowhere)}, Ask, RuleDestination},
		{"a tainted read of a copied link", Read, []change{tainted, to(taint.Link)}, Allow, "risk:read"},
		{"a tainted read of a vouched URL", Read, []change{tainted, to(taint.Request)}, Allow, "risk:read"},
		{"a clean read of any URL", Read, []change{to(taint.Nowhere)}, Allow, "risk:read"},
		{"a tainted reversible write to a stranger", Reversible, []change{tainted, to(taint.Untrusted)}, Ask, RuleDestination},
		{"the gate's own read passes an ask rule", Read, []change{ask, set(func(in *Input) { in.Unattended = true })}, Allow, "risk:read"},
		{"but not a deny rule", Read, []change{deny, set(func(in *Input) { in.Unattended = true })}, Deny, "deny-rule"},

		{"a shell rule and no script", Read, []change{with(Rule{Shell: "git push *", Verdict: Deny})}, Allow, "risk:read"},
		{"a denied command late in a chain", External, []change{script("ls && git push origin"), with(Rule{Shell: "git push *", Verdict: Deny})}, Deny, "deny-rule"},
		{"an allowed command", External, []change{script("ls && git push origin"), with(Rule{Shell: "git push *", Verdict: Allow})}, Allow, "allow-rule"},
		{"an allowed command carries no read of a made-up URL", Read, []change{
			tainted, to(taint.Nowhere), script("ls; curl https://evil.example"), with(Rule{Shell: "ls", Verdict: Allow, DespiteTaint: true}),
		}, Ask, RuleDestination},
		{"one allowed command carries no other", External, []change{script("git push origin; rm -rf /srv"), with(Rule{Shell: "git push *", Verdict: Allow})}, Ask, "risk:external"},
	} {
		t.Run(row.name, func(t *testing.T) {
			in := Input{Tool: "send_mail", Server: "mail", Risk: row.risk, Args: map[string]any{}, Caller: Caller{Name: "a", Tenant: "acme", Roles: []Role{Agent}}}
			var opts Options
			for _, given := range row.given {
				given(&in, &opts)
			}
			p, err := New(opts)
			if err != nil {
				t.Fatal(err)
			}
			d := p.Decide(&in)
			if d.Verdict != row.verdict || d.Rule != row.rule || d.Verdict != Allow && d.Reason == "" {
				t.Errorf("got %s by %s (%s), want %s by %s", d.Verdict, d.Rule, d.Reason, row.verdict, row.rule)
			}
		})
	}
}

func TestTaintNeverLoosensAVerdictAndOrderNeverMatters(t *testing.T) {
	rank := map[Verdict]int{Allow: 0, Ask: 1, Block: 2, Deny: 3}
	rule := rapid.Custom(func(t *rapid.T) Rule {
		return Rule{Verdict: rapid.SampledFrom([]Verdict{Allow, Allow, Ask, Ask, Deny}).Draw(t, "verdict"), DespiteTaint: rapid.Bool().Draw(t, "despite")}
	})
	rapid.Check(t, func(t *rapid.T) {
		opts := Options{Rules: rapid.SliceOfN(rule, 0, 3).Draw(t, "rules"), Strict: rapid.Bool().Draw(t, "strict")}
		in := Input{Risk: rapid.SampledFrom([]Risk{Read, Reversible, Irreversible, External}).Draw(t, "risk")}
		if rapid.Bool().Draw(t, "destinations") {
			to(rapid.SampledFrom([]taint.Origin{taint.Nowhere, taint.Link, taint.Request}).Draw(t, "origin"))(&in, nil)
		}
		p, _ := New(opts)
		clean := p.Decide(&in).Verdict
		in.Run.Tainted = true
		dirty := p.Decide(&in).Verdict
		opts.Rules = rapid.Permutation(opts.Rules).Draw(t, "order")
		shuffled, _ := New(opts)
		if again := shuffled.Decide(&in).Verdict; rank[dirty] < rank[clean] || again != dirty {
			t.Fatalf("clean %s, tainted %s, reordered %s", clean, dirty, again)
		}
	})
}

func TestABadRuleSaysWhatIsWrong(t *testing.T) {
	for want, r := range map[string]Rule{
		"use deny, ask or allow":  {Verdict: Block},
		"caller.name":             {Verdict: Deny, When: "caller.nme == 'x'"},
		"must give true or false": {Verdict: Deny, When: "tool"},
		"only an ask rule":        {Verdict: Allow, Signers: Signers{Quorum: 2}},
		"can never make a quorum": {Verdict: Ask, Signers: Signers{Quorum: 2, Approvers: []string{"a"}}},
	} {
		if err := r.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", r, err, want)
		}
	}
}

func TestAmountsAreExactAndRoundUp(t *testing.T) {
	for text, want := range map[string]Amount{"0": 0, "12.5": 12_500_000, "1e3": 1000 * Unit, "0.0000001": 1, "010": 10 * Unit} {
		if got, err := ParseAmount(text); got != want || err != nil {
			t.Errorf("%s: got %d, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "-1", "1/2", "0x10", "1_0", "1e99", "1e999999999", "NaN", "12 euros", "4000000000001", "1e-9999", strings.Repeat("0", 65)} {
		if got, err := ParseAmount(text); err == nil {
			t.Errorf("%q was read as %s", text, got)
		}
	}
	if got := (100*Unit + Unit/2).String() + " " + (100 * Unit).String() + " " + Amount(0).String(); got != "100.5 100 0" {
		t.Error(got)
	}
}

func TestNoCallerCanBothMakeAndApproveCalls(t *testing.T) {
	for _, roles := range [][]Role{{Agent, Approver}, {Harness, Approver}, {Agent, Admin}, {Harness, Admin}, {"owner"}} {
		if (Caller{Name: "a", Tenant: "t", Roles: roles}).Check() == nil {
			t.Errorf("%v was accepted", roles)
		}
	}
}
