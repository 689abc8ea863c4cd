package policytool

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/countersign-dev/countersign/internal/policy"
	"github.com/countersign-dev/countersign/internal/shell"
	"github.com/countersign-dev/countersign/internal/strictjson"
	"github.com/countersign-dev/countersign/internal/taint"
)

// A Suggestion is one rule's record on one tool, and what might be done about it.
type Suggestion struct {
	// Rule stopped the calls: one of the operator's, or a built-in one.
	Rule   string `json:"rule"`
	Tool   string `json:"tool"`
	Server string `json:"server,omitempty"`
	// Of the calls that it Stopped, people Approved some and Declined or edited
	// others, and observe mode let the Observed ones run.
	Stopped  int `json:"stopped"`
	Approved int `json:"approved"`
	Declined int `json:"declined"`
	Observed int `json:"observed"`
	// Advice says what is proposed, or why nothing is.
	Advice string `json:"advice"`
	// Proposal is YAML for the config, or empty.
	Proposal string `json:"proposal,omitempty"`
	// Effect is what the proposal would have changed among the stopped calls.
	Effect Effect `json:"effect"`

	draft draft
}

// An Effect counts the calls whose verdict would have been milder.
type Effect struct {
	// Allowed calls would have run with nobody asked.
	Allowed int `json:"allowed"`
	// Asked calls were blocked, and would have gone to an approver instead.
	Asked int `json:"asked"`
	// Calls holds the ids of the first few.
	Calls []string `json:"calls,omitempty"`

	declined bool
}

// examples is how many calls are named where more are counted.
const examples = 5

// enough is how many approved or observed calls it takes to propose a change.
const enough = 2

// Suggest returns a Suggestion for each rule and tool with stopped calls, the
// most often approved first. Rules are those in force. A proposal is never one
// that would have eased a call that a person declined.
func (h *History) Suggest(rules []policy.Rule) ([]Suggestion, error) {
	current, err := policy.New(policy.Options{Rules: rules})
	if err != nil {
		return nil, err
	}
	type key struct{ server, tool, rule string }
	groups := map[key][]*sample{}
	var all []*sample
	for _, s := range h.stops {
		k, c := key{s.Server, s.Tool, s.Rule}, newSample(s)
		groups[k], all = append(groups[k], c), append(all, c)
	}
	suggestions := []Suggestion{}
	for k, calls := range groups {
		s := Suggestion{Rule: k.rule, Tool: k.tool, Server: k.server, Stopped: len(calls)}
		counts := map[answer]int{}
		for _, c := range calls {
			counts[c.answer]++
		}
		s.Approved, s.Declined, s.Observed = counts[approved], counts[declined], counts[observed]
		s.propose(calls, all, current)
		suggestions = append(suggestions, s)
	}
	slices.SortFunc(suggestions, func(a, b Suggestion) int {
		return cmp.Or(b.Approved+b.Observed-a.Approved-a.Observed, b.Stopped-a.Stopped,
			cmp.Compare(a.Tool, b.Tool), cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Server, b.Server))
	})
	return suggestions, nil
}

func (s *Suggestion) propose(calls, all []*sample, current *policy.Policy) {
	wanted := slices.DeleteFunc(slices.Clone(calls), func(c *sample) bool {
		return c.answer != approved && c.answer != observed || c.in == nil
	})
	var d draft
	switch {
	case len(wanted) < enough:
		s.Advice = "Too few of these calls were approved to propose a change."
		return
	case !builtIn(s.Rule):
		s.Advice = fmt.Sprintf("No allow rule beats an ask rule. To be asked less, narrow the condition of %s.", s.Rule)
		return
	case s.Rule == policy.RuleUndeclared:
		d = askInstead(wanted[0].in)
	case s.Rule == policy.RuleUnvouched || s.Rule == policy.RuleDestination:
		d = trustDestinations(wanted)
	case wanted[0].Script != "":
		d = allowCommands(wanted)
	default:
		d = allowCalls(wanted)
	}
	effect, err := d.effect(all, current)
	switch {
	case d.rules == nil && d.trusted == nil:
		s.Advice = d.advice
	case err != nil:
		s.Advice = "No rule can be drafted for these calls: " + err.Error()
	case effect.declined:
		s.Advice = "Nothing is proposed: a rule for the approved calls would also cover one that was declined."
	case effect.Allowed+effect.Asked == 0:
		s.Advice = "Nothing is proposed: the rules in force cover these calls already, or no narrow rule would."
	default:
		s.Advice, s.Proposal, s.Effect, s.draft = d.advice, d.yaml(), effect, d
	}
}

// A sample is a stopped call, with the input of its decision as far as the log
// has it. That is nil if the arguments were too large to log.
type sample struct {
	*stop
	in *policy.Input
}

func newSample(s *stop) *sample {
	args, err := strictjson.Object(s.Arguments)
	if err != nil {
		return &sample{stop: s}
	}
	in := &policy.Input{
		Tool: s.Tool, Server: s.Server, Risk: policy.Risk(s.Risk), Args: args,
		Caller:   policy.Caller{Name: s.Caller, Tenant: s.Tenant, User: s.User},
		Run:      policy.Run{ID: s.Run, Tainted: s.Tainted, Private: s.Private},
		Declares: s.Rule != policy.RuleUndeclared,
	}
	for _, d := range s.Destinations {
		in.Destinations = append(in.Destinations, taint.Destination{Argument: d.Argument, Value: d.Value, Origin: taint.Origin(d.Origin)})
	}
	if script, ok := args[s.Script].(string); ok && s.Script != "" {
		in.Commands = shell.Parse(script, "", "")
	}
	return &sample{s, in}
}

// effect decides each call again with the draft added. The draft only allows or
// asks, so what it does alone shows which calls it could change; those are then
// checked against the rules in force.
func (d draft) effect(calls []*sample, current *policy.Policy) (Effect, error) {
	var effect Effect
	alone, err := policy.New(policy.Options{Rules: d.rules})
	if err != nil {
		return effect, err
	}
	list, err := taint.NewList(d.trusted)
	if err != nil {
		return effect, err
	}
	for _, c := range calls {
		if d.trusted == nil && (len(d.rules) == 0 || c.Tool != d.rules[0].Tool) {
			continue
		}
		if c.in == nil {
			// Nothing shows that the draft would not cover it.
			effect.declined = effect.declined || c.answer == declined && d.trusted == nil
			continue
		}
		in := *c.in
		in.Destinations = slices.Clone(in.Destinations)
		taint.Trace(in.Destinations, taint.Evidence{List: list})
		for i, dest := range in.Destinations {
			if !dest.Origin.Vouched() {
				in.Destinations[i] = c.in.Destinations[i]
			}
		}
		before, after := current.Decide(c.in), current.Decide(&in)
		if builtIn(after.Rule) && d.rules != nil {
			after = alone.Decide(&in)
		}
		switch {
		case after.Verdict == policy.Allow && before.Verdict != policy.Allow:
			effect.Allowed++
		case after.Verdict == policy.Ask && before.Verdict == policy.Block:
			effect.Asked++
		default:
			continue
		}
		if effect.declined = effect.declined || c.answer == declined; len(effect.Calls) < examples {
			effect.Calls = append(effect.Calls, c.Call)
		}
	}
	return effect, nil
}

// Config returns all the proposals as one piece of YAML, or "" if there are none.
func Config(suggestions []Suggestion) string {
	var all draft
	trusted := map[string]bool{}
	for _, s := range suggestions {
		for _, r := range s.draft.rules {
			if !slices.ContainsFunc(all.rules, func(other policy.Rule) bool { return ruleYAML(other) == ruleYAML(r) }) {
				all.rules = append(all.rules, r)
			}
		}
		for _, value := range s.draft.trusted {
			trusted[value] = true
		}
	}
	all.trusted = slices.Sorted(maps.Keys(trusted))
	return all.yaml()
}
