package policytool

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/countersign-dev/countersign/internal/policy"
	"github.com/countersign-dev/countersign/internal/shell"
	"github.com/countersign-dev/countersign/internal/taint"
)

// mostValues is how many different values a drafted condition may list.
const mostValues = 12

// A draft is a proposed addition to the config. With none, advice says why.
// Its values come from a model, so each is quoted wherever it is written, and
// none may hold what a pattern or the config would expand.
type draft struct {
	rules   []policy.Rule
	trusted []string
	advice  string
}

func (d draft) yaml() string {
	var out strings.Builder
	if len(d.rules) > 0 {
		out.WriteString("rules:\n")
	}
	for _, r := range d.rules {
		out.WriteString(ruleYAML(r))
	}
	if len(d.trusted) > 0 {
		out.WriteString("trusted_destinations:\n")
	}
	for _, value := range d.trusted {
		fmt.Fprintf(&out, "  - %s\n", yamlText(value))
	}
	return out.String()
}

func ruleYAML(r policy.Rule) string {
	out := "  - name: " + yamlText(r.Name) + "\n"
	for _, field := range [][2]string{{"server", r.Server}, {"tool", r.Tool}, {"shell", r.Shell}, {"when", r.When}} {
		if field[1] != "" {
			out += "    " + field[0] + ": " + yamlText(field[1]) + "\n"
		}
	}
	if out += "    verdict: " + string(r.Verdict) + "\n"; r.DespiteTaint {
		out += "    despite_taint: true\n"
	}
	return out
}

// yamlText quotes text that is all printable.
func yamlText(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }

// plain reports whether s means only itself as a name, pattern or shell word.
func plain(s string) bool {
	return s != "" && len(s) <= 200 && !strings.ContainsFunc(s, func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-.@/:=+#,", r)
	})
}

func ruleFor(in *policy.Input, verb string, verdict policy.Verdict) (policy.Rule, bool) {
	return policy.Rule{Name: verb + "-" + in.Tool, Tool: in.Tool, Server: in.Server, Verdict: verdict},
		plain(in.Tool) && (in.Server == "" || plain(in.Server))
}

const oddName = "Nothing is proposed, because the tool's name has unusual characters."

func askInstead(in *policy.Input) draft {
	rule, ok := ruleFor(in, "ask", policy.Ask)
	if !ok {
		return draft{advice: oddName}
	}
	if in.Commands != nil {
		return draft{advice: "These scripts reach places that cannot be told from their text. Write an ask rule with shell and despite_taint for the commands that you expect."}
	}
	rule.DespiteTaint = true
	return draft{rules: []policy.Rule{rule}, advice: "The tool does not say where its effect goes. Best, list its destinations in the config. " +
		"If it has none, this rule sends its calls to an approver instead of blocking them."}
}

// trustDestinations proposes the destinations that were let through repeatedly.
func trustDestinations(wanted []*sample) draft {
	counts := map[string]int{}
	for _, c := range wanted {
		for _, dest := range c.in.Destinations {
			if !dest.Origin.Vouched() && plain(dest.Value) && taint.Literal(dest.Value) {
				counts[dest.Value]++
			}
		}
	}
	maps.DeleteFunc(counts, func(_ string, n int) bool { return n < enough })
	if len(counts) == 0 {
		return draft{advice: "No single address or name recurs. If these come from a tool that strangers cannot write to, mark its output or fields as trusted; " +
			"if they are links, list their site under trusted_destinations."}
	}
	return draft{trusted: slices.Sorted(maps.Keys(counts)), advice: "These destinations recur. Check that each is one of yours before you trust it in every run."}
}

// allowCalls proposes a rule for calls like the wanted ones: the same risk, no
// other arguments, and no other destinations.
func allowCalls(wanted []*sample) draft {
	rule, ok := ruleFor(wanted[0].in, "allow", policy.Allow)
	if !ok {
		return draft{advice: oddName}
	}
	names, pinned, tainted := map[string]bool{}, map[string]bool{}, false
	for _, c := range wanted {
		for name := range c.in.Args {
			names[name] = true
		}
		for _, dest := range c.in.Destinations {
			pinned[dest.Argument] = true
		}
		tainted = tainted || c.Tainted
		if c.Reason != wanted[0].Reason {
			return draft{advice: "These calls were stopped for different reasons, which depend on their arguments. Write a rule for the ones that you expect."}
		}
	}
	conditions := []string{"risk == " + strconv.Quote(wanted[0].Risk), "args.all(name, name in " + celList(names) + ")"}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		condition, same := among(name, wanted)
		switch {
		case pinned[name] && condition == "":
			return draft{advice: "These calls go to too many places for one narrow rule. Write one with a condition on " + name + "."}
		case pinned[name] || same && condition != "":
			conditions = append(conditions, condition)
		}
	}
	for path := range pinned {
		if !names[path] {
			return draft{advice: "The destinations lie deep in the arguments. Write an allow rule with a condition on " + path + "."}
		}
	}
	rule.When, rule.DespiteTaint = strings.Join(conditions, " && "), tainted && len(pinned) > 0
	advice := "This rule lets such calls run unasked, in runs that have read nothing untrusted."
	if rule.DespiteTaint {
		advice = "This rule lets such calls run unasked, also after untrusted content has been read: injected text could then choose what is sent to these destinations."
	} else if !slices.ContainsFunc(wanted, func(c *sample) bool { return !c.Tainted }) {
		return draft{advice: "All these calls came after untrusted content, and they have no destination to hold a rule to. Keep asking, or mark the tools that came before as trusted if they are."}
	}
	return draft{rules: []policy.Rule{rule}, advice: advice}
}

// among returns a condition that holds an argument to the short strings that it
// had, or "" if it had others, and reports whether it was always one string. The
// condition cannot fail to evaluate, which would deny the call.
func among(name string, calls []*sample) (condition string, same bool) {
	values, lists, missing := map[string]bool{}, false, false
	for _, c := range calls {
		arg, given := c.in.Args[name]
		items, isList := arg.([]any)
		if !isList && given {
			items = []any{arg}
		}
		lists, missing = lists || isList, missing || !given
		for _, item := range items {
			text, ok := item.(string)
			if values[text] = true; !ok || len(text) > 200 || len(values) > mostValues {
				return "", false
			}
		}
	}
	arg := "args[" + strconv.QuoteToASCII(name) + "]"
	if plain(name) && !strings.ContainsAny(name, "-.@/:=+#,0123456789") {
		arg = "args." + name
	}
	if condition = arg + " in " + celList(values); lists {
		condition = fmt.Sprintf("type(%s) == list && %[1]s.all(v, v in %s)", arg, celList(values))
	}
	if missing {
		return fmt.Sprintf("(!(%s in args) || %s)", strconv.QuoteToASCII(name), condition), false
	}
	return fmt.Sprintf("%s in args && %s", strconv.QuoteToASCII(name), condition), len(values) == 1
}

func celList(values map[string]bool) string {
	quoted := slices.Sorted(maps.Keys(values))
	for i, value := range quoted {
		quoted[i] = strconv.QuoteToASCII(value)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// allowCommands proposes a rule for each risky command that recurs word for word.
func allowCommands(wanted []*sample) draft {
	base, ok := ruleFor(wanted[0].in, "allow", policy.Allow)
	if !ok {
		return draft{advice: oddName}
	}
	counts := map[string]int{}
	for _, c := range wanted {
		for _, command := range c.in.Commands {
			if policy.CommandRisk(command).NeedsAuthority() && !slices.ContainsFunc(command.Args, func(word string) bool { return !plain(word) }) {
				line := strings.Join(command.Args, " ")
				if pattern, err := shell.Compile(line); err == nil && pattern.Covers(command) {
					counts[line]++
				}
			}
		}
	}
	d := draft{advice: "No risky command recurs word for word. Write a shell rule with * for the ones that you expect."}
	for _, line := range slices.Sorted(maps.Keys(counts)) {
		if counts[line] >= enough {
			rule := base
			rule.Name, rule.Shell = "allow-"+strings.Join(strings.Fields(line), "-"), line
			d.rules = append(d.rules, rule)
			d.advice = "These commands recur. The rules let them run unasked, in runs that have read nothing untrusted; widen one with * if you like."
		}
	}
	return d
}
