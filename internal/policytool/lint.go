package policytool

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/hook"
	"github.com/countersign-dev/countersign/internal/hook/service"
	"github.com/countersign-dev/countersign/internal/policy"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

// The levels of a finding.
const (
	// Warning is a fault in the policy.
	Warning = "warning"
	// Note is a weakness that often only the tool's author can mend.
	Note = "note"
)

// A Finding is something that Lint advises against.
type Finding struct {
	Level string `json:"level"`
	// Check names the kind of finding, and Subject the tool, rule or setting.
	Check   string `json:"check"`
	Subject string `json:"subject"`
	Message string `json:"message"`
}

type linter struct {
	cfg      *config.Config
	rules    []policy.Rule
	tools    []linted
	findings []Finding
	// partial says that some server's tools are known only by their settings.
	partial bool
}

type linted struct {
	countersign.ToolInfo
	schema map[string]any
}

// Lint checks a config's rules and settings against the tools that its servers
// offer. Warnings come first.
func Lint(cfg *config.Config, tools []countersign.ToolInfo) []Finding {
	l := linter{cfg: cfg, rules: cfg.Policy().Rules, findings: []Finding{}}
	for _, t := range tools {
		schema, _ := strictjson.Object(t.InputSchema) // A tool that has none is reported as disabled.
		l.tools = append(l.tools, linted{t, schema})
	}
	l.settings()
	for _, t := range l.tools {
		l.tool(t)
	}
	l.overlaps()
	for i := range l.rules {
		l.rule(i)
	}
	slices.SortStableFunc(l.findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(b.Level, a.Level), cmp.Compare(a.Check, b.Check))
	})
	return l.findings
}

func (l *linter) report(level, check, subject, format string, args ...any) {
	l.findings = append(l.findings, Finding{level, check, subject, fmt.Sprintf(format, args...)})
}

func (l *linter) tool(t linted) {
	if t.Fault != "" {
		l.report(Warning, "disabled", t.Name, "it is disabled: %s", t.Fault)
		return
	}
	if t.schema != nil && strings.TrimSpace(t.Description) == "" {
		l.report(Note, "no-description", t.Name, "it has no description, so the model must guess when to use it")
	}
	if open := unbounded(t.schema, ""); len(open) > 0 {
		l.report(Note, "unbounded-schema", t.Name, "no limit on %s; add one to the schema, or a deny rule", brief(open))
	}
	if slices.ContainsFunc(l.rules, func(r policy.Rule) bool { return r.Verdict == policy.Deny && unconditional(r) && selects(r, t) }) {
		return
	}
	if !t.Previews && t.Risk != policy.Read {
		level := Note
		if t.Risk == policy.Irreversible {
			level = Warning
		}
		l.report(level, "no-preview", t.Name, "it is %s and has no preview, so a person sees only its arguments; give it a dry run or a companion read tool", t.Risk)
	}
	if t.Risk == policy.External && len(t.Destinations) == 0 {
		l.report(Warning, "no-destinations", t.Name, "it is external and has no destinations, so every call is blocked once a run has read untrusted content; list them, or set its risk")
	}
	for _, path := range t.Destinations {
		name, _, _ := strings.Cut(path, ".")
		if known := properties(t.schema); known != nil && known[name] == nil && known[path] == nil {
			l.report(Warning, "unknown-destination", t.Name, "its destination %s is not one of its arguments (%s), so nothing is traced", path, brief(slices.Sorted(maps.Keys(known))))
		}
	}
}

func properties(schema map[string]any) map[string]any {
	known, _ := schema["properties"].(map[string]any)
	return known
}

// unbounded lists the paths of the strings, numbers and lists with no upper limit.
func unbounded(schema map[string]any, path string) (open []string) {
	has := func(keywords ...string) bool {
		return slices.ContainsFunc(keywords, func(k string) bool { return schema[k] != nil })
	}
	switch typ := typeOf(schema); {
	case has("enum", "const"):
	case typ == "string" && !has("maxLength", "pattern", "format"),
		(typ == "number" || typ == "integer") && !has("maximum", "exclusiveMaximum"),
		typ == "array" && !has("maxItems"):
		open = append(open, path)
	case typ == "array":
		items, _ := schema["items"].(map[string]any)
		open = unbounded(items, path)
	}
	known := properties(schema)
	for _, name := range slices.Sorted(maps.Keys(known)) {
		property, _ := known[name].(map[string]any)
		open = append(open, unbounded(property, strings.TrimPrefix(path+"."+name, "."))...)
	}
	return open
}

// typeOf returns a schema's type, or the first of them.
func typeOf(schema map[string]any) any {
	if types, ok := schema["type"].([]any); ok && len(types) > 0 {
		return types[0]
	}
	return schema["type"]
}

func brief(names []string) string {
	const most = 6
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// settings finds tool settings that apply to nothing, which is usually a typo.
func (l *linter) settings() {
	for _, name := range slices.Sorted(maps.Keys(l.cfg.Servers)) {
		server := l.cfg.Servers[name]
		if !slices.ContainsFunc(l.tools, func(t linted) bool { return t.Server == name }) {
			l.report(Note, "not-listed", "servers."+name, "its tools were not listed, so only their settings were checked")
			l.suppose(name, server)
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(server.Tools)) {
			if !slices.ContainsFunc(l.tools, func(t linted) bool { return t.Server == name && policy.Match(server.Prefix+key, t.Name) }) {
				l.report(Warning, "unknown-tool", "servers."+name+".tools."+key, "the server has no such tool; correct the name or remove it")
			}
		}
	}
}

// suppose adds a tool with no definition for each one that a server's settings name.
func (l *linter) suppose(name string, server config.Server) {
	l.partial = true
	for _, key := range slices.Sorted(maps.Keys(server.Tools)) {
		settings := server.Tools[key]
		if strings.Contains(key, "*") || settings.Risk == "" && server.TrustAnnotations {
			continue
		}
		l.tools = append(l.tools, linted{ToolInfo: countersign.ToolInfo{
			Name: server.Prefix + key, Server: name, Risk: cmp.Or(policy.Risk(settings.Risk), policy.External),
			Destinations: settings.Destinations, Previews: settings.DryRun != "" || settings.Preview != nil || settings.Shell != "",
		}})
	}
}

func unconditional(r policy.Rule) bool { return r.When == "" && r.Shell == "" }

func selects(r policy.Rule, t linted) bool {
	return policy.Match(cmp.Or(r.Tool, "*"), t.Name) && policy.Match(cmp.Or(r.Server, "*"), t.Server)
}

func (l *linter) rule(i int) {
	r := l.rules[i]
	name := "rule " + ruleName(l.rules, i)
	for j, other := range l.rules {
		beats := other.Verdict == policy.Deny && r.Verdict != policy.Deny || other.Verdict == policy.Ask && r.Verdict == policy.Allow
		if beats && (other.When == "" || other.When == r.When) && (other.Shell == "" || other.Shell == r.Shell) &&
			policy.Match(cmp.Or(other.Tool, "*"), cmp.Or(r.Tool, "*")) && policy.Match(cmp.Or(other.Server, "*"), cmp.Or(r.Server, "*")) {
			l.report(Warning, "never-matches", name, "the %s rule %s covers all that it does, and wins; narrow that one or remove this", other.Verdict, ruleName(l.rules, j))
			return
		}
	}
	// No server lists the tools that a coding agent runs itself.
	if r.Shell != "" || r.Server == "" && service.Knows(l.cfg, r.Tool) || slices.Contains(hook.Hosts(), hook.Host(r.Server)) {
		return
	}
	tools := slices.DeleteFunc(slices.Clone(l.tools), func(t linted) bool { return !selects(r, t) })
	_, knownServer := l.cfg.Servers[r.Server]
	if l.partial && (knownServer || r.Server == "" || strings.Contains(r.Server, "*")) && len(tools) == 0 {
		return
	}
	if len(tools) == 0 && (r.Tool != "" || r.Server != "") {
		l.report(Warning, "never-matches", name, "no tool fits it; correct its tool or server (a tool's name includes its server's prefix)")
	} else if r.When != "" && len(tools) > 0 {
		l.condition(name, r, tools)
	}
}

func ruleName(rules []policy.Rule, i int) string {
	return cmp.Or(rules[i].Name, fmt.Sprintf("rule-%d", i+1))
}

// condition tries a rule's condition on the smallest and the fullest call of each tool.
func (l *linter) condition(name string, r policy.Rule, tools []linted) {
	when, err := policy.Condition(r.When)
	if err != nil {
		l.report(Warning, "rule-fails", name, "%v", err)
		return
	}
	// A condition that reads none of these is the same for every call of a tool.
	varies := slices.ContainsFunc([]string{"args", "run.", "caller.", "risk"}, func(v string) bool { return strings.Contains(r.When, v) })
	for _, t := range tools {
		for _, optional := range []bool{true, false} {
			args, _ := example(t.schema, optional).(map[string]any)
			holds, err := when.Holds(&policy.Input{Tool: t.Name, Server: t.Server, Risk: t.Risk, Args: args})
			varies = varies || holds
			if err == nil || !strings.Contains(err.Error(), "no such key") || properties(t.schema) == nil {
				continue
			}
			if optional {
				l.report(Warning, "rule-fails", name, "it reads an argument that %s does not have (%v), which denies the call; correct the name, or narrow the rule's tool", t.Name, err)
			} else {
				l.report(Warning, "rule-fails", name, "it reads an argument that a call of %s may leave out (%v), which denies the call; test for it first with has()", t.Name, err)
			}
			return
		}
	}
	if !varies && !l.partial {
		l.report(Warning, "never-matches", name, "its condition is false for every tool that it applies to")
	}
}

// example returns a value of a schema's type, with or without optional members.
func example(schema map[string]any, optional bool) any {
	switch typeOf(schema) {
	case "string":
		return "text"
	case "number", "integer":
		return json.Number("1")
	case "boolean":
		return false
	case "array":
		return []any{}
	}
	if properties(schema) == nil {
		return nil
	}
	object := map[string]any{}
	required, _ := schema["required"].([]any)
	for name, property := range properties(schema) {
		property, _ := property.(map[string]any)
		if optional || slices.Contains(required, any(name)) {
			object[name] = example(property, optional)
		}
	}
	return object
}
