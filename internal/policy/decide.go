package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign/internal/shell"
	"github.com/countersign-dev/countersign/internal/taint"
)

// The names of the built-in rules. Budgets are "budget:" and the limit's name,
// and a verdict that follows from the risk alone is "risk:" and the risk.
const (
	RuleStop        = "stop-switch"
	RuleProtected   = "protected-path"
	RuleStrict      = "taint:strict"
	RuleUnvouched   = "taint:unvouched"
	RuleUndeclared  = "taint:no-destinations"
	RuleDestination = "taint:destination"
	RuleGrant       = "grant"
)

// Input is all that a decision depends on.
type Input struct {
	Tool, Server string
	Risk         Risk
	// Why explains a risk that comes from the arguments rather than the tool.
	Why    string
	Args   map[string]any
	Caller Caller
	Run    Run

	// Declares says that the tool names its destinations, though this call may
	// have none.
	Declares     bool
	Destinations []taint.Destination
	// Commands are those of a shell tool's script.
	Commands []shell.Command
	// Floor, if set, is the least risk of each of them.
	Floor Risk
	// Protected says why the call touches something that no call may.
	Protected string
	// Stopped says why a stop switch covers the call.
	Stopped string
	// Grants are those whose scope covers the call.
	Grants []Grant
	// Charges are what the call would add to its tenant's daily totals.
	Charges []Charge
	// Unattended marks a read that the gate makes for itself, to which ask
	// rules do not apply.
	Unattended bool
	// Extra holds the variables that only some expressions have.
	Extra map[string]any
}

// A Grant is authority given ahead of time, as a decision sees it.
type Grant struct {
	ID           string
	DespiteTaint bool
	// Approver is the person who issued it, or empty for a harness.
	Approver string
}

// A Decision is a verdict and its grounds.
type Decision struct {
	Verdict Verdict `json:"verdict,omitempty" enum:"deny,block,ask,allow"`
	// Rule names the operator's rule or the built-in one that gave the verdict.
	Rule string `json:"rule,omitempty"`
	// Reason says why, in plain words. The policy quotes values whole, since a
	// secret that is cut short can no longer be scrubbed.
	Reason string `json:"reason,omitempty"`
	// Grant is the id of the grant that allowed the call.
	Grant string `json:"grant,omitempty"`
	// Signers holds the demands of every matching ask rule. All must be met.
	Signers []Signers `json:"signers,omitempty"`
}

// Approved reports whether the distinct names meet every demand.
func (d Decision) Approved(names []string, caller Caller) bool {
	return len(names) > 0 && !slices.ContainsFunc(d.Signers, func(s Signers) bool { return !s.Met(names, caller) })
}

// Decide returns the verdict of the first line of the decision table that
// applies.
func (p *Policy) Decide(in *Input) Decision {
	if d, spent := p.Exhausted(in); spent {
		return d
	}
	if in.Protected != "" {
		return Decision{Verdict: Deny, Rule: RuleProtected, Reason: in.Protected}
	}
	m := p.match(in)
	if m.denial != nil {
		return *m.denial
	}
	tainted := in.Run.Tainted
	if tainted && p.strict && in.Risk == External {
		return Decision{Verdict: Deny, Rule: RuleStrict, Reason: "this run has read untrusted content, so it may have no external effect"}
	}

	for _, g := range in.Grants {
		// Where a rule names its approvers, only a grant of theirs will do.
		signed := m.signers == nil || g.Approver != "" && Decision{Signers: m.signers}.Approved([]string{g.Approver}, in.Caller)
		if signed && (g.DespiteTaint || !in.exposed()) {
			return Decision{Verdict: Allow, Rule: RuleGrant, Grant: g.ID, Reason: "a grant covers it"}
		}
	}
	if m.allow != nil && m.ask == nil {
		return Decision{Verdict: Allow, Rule: m.allow.Name}
	}

	d := Decision{Verdict: Ask, Signers: m.signers}
	if tainted && in.Risk == External {
		d.Rule, d.Reason = in.unvouched()
		if d.Rule != "" {
			if m.askDespiteTaint == nil {
				d.Verdict = Block
			} else {
				d.Rule = m.askDespiteTaint.Name
			}
			return d
		}
	}
	if tainted {
		for _, dest := range in.Destinations {
			if !dest.Origin.Vouched() && dest.Origin != taint.Link {
				d.Rule, d.Reason = RuleDestination, doubt(dest)
				return d
			}
		}
	}
	switch {
	case m.ask != nil:
		d.Rule, d.Reason = m.ask.Name, "the rule "+m.ask.Name+" asks for a person's approval"
	case in.Risk == Irreversible:
		d.Rule, d.Reason = "risk:irreversible", cmp.Or(in.Why, "it cannot be undone")
	case in.Risk == Read:
		return Decision{Verdict: Allow, Rule: "risk:read"}
	case in.Risk == Reversible:
		return Decision{Verdict: Allow, Rule: "risk:reversible"}
	default:
		d.Rule, d.Reason = "risk:external", cmp.Or(in.Why, "it has an effect outside this system")
	}
	return d
}

// exposed reports whether only authority that says despite_taint counts.
func (in *Input) exposed() bool {
	return in.Run.Tainted && (in.Risk.NeedsAuthority() || len(in.Destinations) > 0)
}

func (in *Input) unvouched() (rule, reason string) {
	if !in.Declares {
		return RuleUndeclared, "this run has read untrusted content, and the tool does not say where its effect goes"
	}
	for _, dest := range in.Destinations {
		if !dest.Origin.Vouched() {
			return RuleUnvouched, doubt(dest)
		}
	}
	return "", ""
}

func doubt(dest taint.Destination) string {
	from := "neither from the user nor from a trusted source"
	if dest.Origin == taint.Untrusted || dest.Origin == taint.Link {
		from = "only from that content"
	}
	return fmt.Sprintf("this run has read untrusted content, and the destination %q (%s) came %s", dest.Value, dest.Argument, from)
}

// matches holds the first rule of each kind that applies to a call.
type matches struct {
	denial                      *Decision
	ask, askDespiteTaint, allow *rule
	signers                     []Signers
}

func (p *Policy) match(in *Input) matches {
	var m matches
	var covers []*rule
	for _, r := range p.rulesFor(in.Server, in.Tool) {
		command, ok := r.command(in.Commands)
		if !ok || r.Verdict == Ask && in.Unattended {
			continue
		}
		holds, err := r.when.Holds(in)
		switch {
		case err != nil:
			m.denial = &Decision{Verdict: Deny, Rule: r.Name, Reason: fmt.Sprintf("the rule %s could not be evaluated (%s)", r.Name, err)}
			return m
		case !holds:
		case r.Verdict == Deny:
			m.denial = &Decision{Verdict: Deny, Rule: r.Name, Reason: "the rule " + r.Name + " forbids " + command}
			return m
		case r.Verdict == Ask:
			m.ask = cmp.Or(m.ask, r)
			if r.DespiteTaint {
				m.askDespiteTaint = cmp.Or(m.askDespiteTaint, r)
			}
			if r.Restricted() {
				m.signers = append(m.signers, r.Signers)
			}
		case in.exposed() && !r.DespiteTaint:
		case r.shell != nil:
			covers = append(covers, r)
		default:
			m.allow = cmp.Or(m.allow, r)
		}
	}
	if m.allow == nil && covers != nil && allCovered(in, covers) {
		m.allow = covers[0]
	}
	return m
}

// command reports whether the rule's shell pattern, if it has one, fits a
// command, and names what fits.
func (r *rule) command(commands []shell.Command) (string, bool) {
	if r.shell == nil {
		return "it", true
	}
	fits := r.shell.Catches
	if r.Verdict == Allow {
		fits = r.shell.Covers
	}
	if i := slices.IndexFunc(commands, fits); i >= 0 {
		return fmt.Sprintf("the command %q", strings.Join(commands[i].Args, " ")), true
	}
	return "", false
}

// allCovered reports whether each command that could need a person has an
// allow rule of its own, so that one allowed command cannot carry another.
func allCovered(in *Input, rules []*rule) bool {
	for _, c := range in.Commands {
		if !CommandRisk(c).AtLeast(in.Floor).NeedsAuthority() && len(c.Destinations) == 0 {
			continue
		}
		if !slices.ContainsFunc(rules, func(r *rule) bool { return r.shell.Covers(c) }) {
			return false
		}
	}
	return true
}

// CommandRisk returns the risk of one shell command.
func CommandRisk(c shell.Command) Risk {
	switch c.Effect {
	case shell.Reads:
		return Read
	case shell.Changes:
		return Reversible
	case shell.Leaves:
		return External
	default:
		return Irreversible
	}
}
