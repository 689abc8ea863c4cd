package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/countersign-dev/countersign/internal/shell"
)

// A Rule gives a verdict to the calls that match all of its set conditions.
// Order does not matter: deny beats ask, and ask beats allow.
type Rule struct {
	// Name is shown with each verdict that the rule gives.
	Name string
	// Tool and Server are patterns in which * stands for any text.
	Tool, Server string
	// When is a CEL condition over tool, server, risk, args, caller and run.
	// If it fails to evaluate, the call is denied.
	When string
	// Shell is a pattern such as "git push *", matched against every command
	// of a shell tool's script.
	Shell string
	// Verdict is Deny, Ask or Allow.
	Verdict Verdict
	// DespiteTaint lets an allow rule count for a risky call in a tainted run,
	// and lets an ask rule turn a block into an ask.
	DespiteTaint bool
	// Signers limits who may approve what an ask rule matches.
	Signers
}

// Signers says who must approve a call. The zero value takes any one approver.
type Signers struct {
	// Approvers lists the names that may approve.
	Approvers []string `json:"approvers,omitempty"`
	// Quorum is how many different approvers it takes.
	Quorum int `json:"quorum,omitempty"`
	// NotSelf excludes the person for whom the agent acts.
	NotSelf bool `json:"not_self,omitempty"`
}

// Restricted reports whether more is needed than any one approver.
func (s Signers) Restricted() bool { return len(s.Approvers) > 0 || s.Quorum > 1 || s.NotSelf }

// Admit reports whether name may approve a call made by caller.
func (s Signers) Admit(name string, caller Caller) bool {
	if s.NotSelf && strings.EqualFold(name, caller.Person()) {
		return false
	}
	return len(s.Approvers) == 0 || slices.Contains(s.Approvers, name)
}

// Met reports whether the distinct names approve a call made by caller.
func (s Signers) Met(names []string, caller Caller) bool {
	n := 0
	for _, name := range names {
		if s.Admit(name, caller) {
			n++
		}
	}
	return n >= max(s.Quorum, 1)
}

type rule struct {
	Rule
	when  *Expr
	shell *shell.Pattern
}

// Check returns an error that says what is wrong with the rule.
func (r Rule) Check() error {
	_, err := r.compile()
	return err
}

func (r Rule) compile() (*rule, error) {
	switch {
	case r.Verdict != Deny && r.Verdict != Ask && r.Verdict != Allow:
		return nil, fmt.Errorf("the verdict is %q; use deny, ask or allow", r.Verdict)
	case r.Approvers != nil && len(r.Approvers) == 0:
		return nil, errors.New("its list of approvers is empty; name them, or remove it to let any approver decide")
	case r.Restricted() && r.Verdict != Ask:
		return nil, errors.New("only an ask rule can name approvers; remove them or set the verdict to ask")
	case r.Quorum < 0 || len(r.Approvers) > 0 && r.Quorum > len(r.Approvers):
		return nil, fmt.Errorf("%d approvers can never make a quorum of %d; name more, or lower it", len(r.Approvers), r.Quorum)
	}
	c := &rule{Rule: r}
	var err error
	if r.When != "" {
		if c.when, err = Condition(r.When); err != nil {
			return nil, err
		}
	}
	if r.Shell != "" {
		if c.shell, err = shell.Compile(r.Shell); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// Options configure a Policy.
type Options struct {
	Rules []Rule
	// Strict denies every external call in a tainted run.
	Strict  bool
	Budgets Budgets
}

// A Policy is a compiled set of rules and budgets, safe for concurrent use.
type Policy struct {
	rules   []*rule
	strict  bool
	budgets Budgets
	counts  bool

	byTool sync.Map // [2]string{server, tool} -> []*rule
	cached atomic.Int32
}

// maxCachedTools bounds the index, since a hook can name any tool.
const maxCachedTools = 10_000

// New compiles a policy. A rule without a name is called rule-N.
func New(opts Options) (*Policy, error) {
	p := &Policy{strict: opts.Strict, budgets: opts.Budgets.withDefaults()}
	if err := p.budgets.check(); err != nil {
		return nil, err
	}
	for i, r := range opts.Rules {
		if r.Name == "" {
			r.Name = fmt.Sprintf("rule-%d", i+1)
		}
		c, err := r.compile()
		if err != nil {
			return nil, fmt.Errorf("rule %s: %w", r.Name, err)
		}
		p.counts = p.counts || c.when != nil && c.when.counts
		p.rules = append(p.rules, c)
	}
	return p, nil
}

func (p *Policy) rulesFor(server, tool string) []*rule {
	key := [2]string{server, tool}
	if rules, ok := p.byTool.Load(key); ok {
		return rules.([]*rule)
	}
	var rules []*rule
	for _, r := range p.rules {
		if (r.Tool == "" || Match(r.Tool, tool)) && (r.Server == "" || Match(r.Server, server)) {
			rules = append(rules, r)
		}
	}
	if p.cached.Load() < maxCachedTools {
		p.cached.Add(1)
		p.byTool.Store(key, rules)
	}
	return rules
}

// Forbids reports whether a deny rule matches every call that the caller could
// make to the tool.
func (p *Policy) Forbids(caller Caller, server, tool string) bool {
	vars := callerOnly{&variables{Tool: tool, Server: server, Caller: caller}}
	return slices.ContainsFunc(p.rulesFor(server, tool), func(r *rule) bool {
		if r.Verdict != Deny || r.shell != nil {
			return false
		}
		holds, _ := r.when.holds(vars)
		return holds
	})
}

// Agrees reports whether a decision made on in stands for another state of its
// run, budgets apart. It is quick enough to ask inside a transaction.
func (p *Policy) Agrees(in *Input, now Run) bool {
	if in.Run.Tainted != now.Tainted || in.Run.Private != now.Private {
		return false
	}
	if !p.counts || in.Run.Calls == now.Calls && in.Run.ExternalCalls == now.ExternalCalls {
		return true
	}
	// In a busy run the counters have always moved, and seldom so as to matter.
	later := *in
	later.Run = now
	return !slices.ContainsFunc(p.rulesFor(in.Server, in.Tool), func(r *rule) bool {
		if r.when == nil || !r.when.counts {
			return false
		}
		if r.when.loops {
			return true
		}
		held, errThen := r.when.Holds(in)
		holds, errNow := r.when.Holds(&later)
		return held != holds || (errThen == nil) != (errNow == nil)
	})
}
