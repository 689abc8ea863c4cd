package config

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/policy"
)

// The server names under which tools that are no MCP server's are registered.
const (
	Builtin = "builtin"
	Hosted  = "hosted"
)

// A Server is an MCP server behind the gate.
type Server struct {
	URL      string            `yaml:"url" doc:"The server's Streamable HTTP endpoint. Give this or command."`
	Headers  map[string]string `yaml:"headers" value:"passed" doc:"HTTP headers for url, such as Authorization."`
	OAuth    OAuth             `yaml:"oauth" doc:"How countersign login signs in to url."`
	Command  []string          `yaml:"command" doc:"The program and arguments of a stdio server."`
	Env      map[string]string `yaml:"env" value:"passed" doc:"Variables added to the minimal environment of command."`
	Dir      Path              `yaml:"dir" doc:"The working folder of command. Default: the config's folder."`
	Sandbox  *Sandbox          `yaml:"sandbox" doc:"Confines command to these folders and hosts."`
	Protocol string            `yaml:"protocol" doc:"The MCP revision to speak. Default: the newest that the server does."`

	Prefix           string          `yaml:"prefix" doc:"Put before the name of each of the server's tools."`
	TrustAnnotations bool            `yaml:"trust_annotations" doc:"Take the risk of a tool that has none here from the server's own hints."`
	Tools            map[string]Tool `yaml:"tools" doc:"Settings by the server's own tool name. In a key, * stands for any text. A tool takes one entry whole: its own, or else the longest that matches."`
}

// A Tool is what the operator says of a tool.
type Tool struct {
	Risk          string   `yaml:"risk" enum:"read,reversible,irreversible,external" doc:"How much harm a mistaken call can do. Default: external."`
	Output        string   `yaml:"output" enum:"trusted,untrusted" doc:"Whether a stranger's text can be in the result. Default: untrusted."`
	TrustedWhen   string   `yaml:"trusted_when" value:"literal" doc:"A CEL condition on the call under which the output is trusted."`
	TrustedFields []string `yaml:"trusted_fields" doc:"Dotted paths in an untrusted, structured result whose values vouch for destinations."`
	Private       bool     `yaml:"private" narrows:"true" doc:"The output is private data."`
	Destinations  []string `yaml:"destinations" narrows:"true" doc:"The arguments that say where data or money goes, as dotted paths."`
	Paths         []string `yaml:"paths" narrows:"true" doc:"The arguments that name files, besides those that look like it."`
	Shell         string   `yaml:"shell" narrows:"true" doc:"The argument that holds a shell script, whose commands then decide the risk."`

	DryRun  string   `yaml:"dry_run" doc:"A boolean argument that makes the tool only say what it would do."`
	Preview *Preview `yaml:"preview" narrows:"true" doc:"A read tool that shows the call's target."`
	Undo    *Undo    `yaml:"undo" doc:"A companion tool that takes the call back, for countersign undo."`

	Bind     map[string]string `yaml:"bind" narrows:"true" value:"literal" doc:"Arguments set to CEL expressions such as caller.tenant, and hidden from the model."`
	Owner    *Owner            `yaml:"owner" narrows:"true" doc:"A read tool and a condition that say whether the call's object is the caller's."`
	GivenIDs []string          `yaml:"given_ids" narrows:"true" doc:"Arguments whose values must stand in the user's request or an earlier result of the run."`
	Callers  []string          `yaml:"callers" narrows:"true" doc:"The only callers that see the tool, as name or tenant/name; * stands for any text."`

	IdempotencyKey string             `yaml:"idempotency_key" doc:"The argument that holds the tool's own idempotency key."`
	Price          countersign.Amount `yaml:"price" doc:"Added to the tenant's spend for each call that runs."`
	Timeout        time.Duration      `yaml:"timeout" doc:"How long a call may run. Default: 10m."`
	MaxResult      Size               `yaml:"max_result" doc:"Where the result is cut for the model. Default: results.max_size."`
}

// A Lookup is a call that the gate makes for itself.
type Lookup struct {
	Tool      string            `yaml:"tool" required:"true" doc:"A read tool, by its server's own name for it."`
	Server    string            `yaml:"server" doc:"The server that has the tool. Default: the same one."`
	Arguments map[string]string `yaml:"arguments" value:"literal" doc:"Its arguments as CEL expressions, such as args.path."`
}

// A Preview shows a write as a diff of its target.
type Preview struct {
	Lookup `yaml:",inline"`
	After  string `yaml:"after" value:"literal" doc:"A CEL expression for the target after the write: its new text, or the fields that change."`
	Absent string `yaml:"absent" doc:"Text in the read's error which means that there is no target yet, such as ENOENT."`
}

// An Owner checks that a call's object is its caller's.
type Owner struct {
	Lookup `yaml:",inline"`
	When   string `yaml:"when" required:"true" value:"literal" doc:"A CEL condition such as result.owner == caller.person."`
}

// An Undo takes a write back by calling a companion tool.
type Undo struct {
	Companion `yaml:",inline"`
	Target    Lookup `yaml:"target" required:"true" doc:"A read tool that returns what the write changes. The undo is refused once that differs."`
}

// A Companion is a Lookup that writes.
type Companion struct {
	Tool      string            `yaml:"tool" required:"true" doc:"The companion, by its server's own name for it."`
	Server    string            `yaml:"server" doc:"The server that has the tool. Default: the same one."`
	Arguments map[string]string `yaml:"arguments" value:"literal" doc:"Its arguments as CEL expressions over args, the write's result, and before: what target read before the write."`
}

// A HostedTool is a tool that its caller runs, after the gate has decided.
type HostedTool struct {
	Description string          `yaml:"description" doc:"What the tool does, for the model and the approver."`
	InputSchema json.RawMessage `yaml:"input_schema" doc:"The JSON Schema of its arguments. Without one, any object passes."`
	Tool        `yaml:",inline"`
}

// Apply copies the settings to a tool. A risk that is not given stays as it was.
func (s Tool) Apply(t *countersign.Tool) {
	t.Risk = cmp.Or(countersign.Risk(s.Risk), t.Risk)
	t.Trusted, t.TrustedWhen, t.TrustedFields, t.Private = s.Output == "trusted", s.TrustedWhen, s.TrustedFields, s.Private
	t.Destinations, t.Paths, t.Shell, t.DryRun = s.Destinations, s.Paths, s.Shell, s.DryRun
	t.Bind, t.GivenIDs, t.Callers, t.IdempotencyKey = s.Bind, s.GivenIDs, s.Callers, s.IdempotencyKey
	t.Price, t.Timeout, t.MaxResult = s.Price, s.Timeout, int(s.MaxResult)
	if p := s.Preview; p != nil {
		t.PreviewWith = &countersign.PreviewLookup{Tool: p.Tool, Arguments: p.Arguments, After: p.After, Absent: p.Absent}
	}
	if u := s.Undo; u != nil {
		t.UndoWith = &countersign.UndoCall{Tool: u.Tool, Arguments: u.Arguments, Target: u.Target.Tool, TargetArguments: u.Target.Arguments}
	}
	if o := s.Owner; o != nil {
		t.OwnsWith = &countersign.OwnerLookup{Tool: o.Tool, Arguments: o.Arguments, When: o.When}
	}
}

// Entry returns the key in Tools that a tool takes: its own name, or else the
// longest pattern that matches.
func (s Server) Entry(name string) (key string, found bool) {
	if _, ok := s.Tools[name]; ok {
		return name, true
	}
	for pattern := range s.Tools {
		if policy.Match(pattern, name) && (!found || len(pattern) > len(key) || len(pattern) == len(key) && pattern < key) {
			key, found = pattern, true
		}
	}
	return key, found
}

// Apply copies the settings for the tool that the server calls name.
func (s Server) Apply(name string, t *countersign.Tool) {
	if key, ok := s.Entry(name); ok {
		s.Tools[key].Apply(t)
	}
	if len(s.Command) > 0 {
		t.Dirs = s.folders()
	}
}

// prefixLookups gives each look-up the name that its tool has in the gate.
func (c *Config) prefixLookups() (problems []error) {
	for name, s := range c.Servers {
		for key, tool := range s.Tools {
			for _, lookup := range tool.lookups() {
				owner, ok := c.Servers[cmp.Or(lookup.Server, name)]
				if lookup.Tool = owner.Prefix + lookup.Tool; !ok {
					problems = append(problems, c.Errorf("servers."+name+".tools."+key, "there is no server %q; %s", lookup.Server, suggest(lookup.Server, slices.Sorted(maps.Keys(c.Servers)))))
				}
			}
		}
	}
	var others []*Lookup
	for _, tool := range c.HostedTools {
		others = append(others, tool.lookups()...)
	}
	for _, tool := range c.Tools {
		others = append(others, tool.lookups()...)
	}
	for _, lookup := range others {
		lookup.Tool = c.Servers[lookup.Server].Prefix + lookup.Tool
	}
	return problems
}

func (s Tool) lookups() (all []*Lookup) {
	if s.Preview != nil {
		all = append(all, &s.Preview.Lookup)
	}
	if s.Owner != nil {
		all = append(all, &s.Owner.Lookup)
	}
	if s.Undo != nil {
		all = append(all, (*Lookup)(&s.Undo.Companion), &s.Undo.Target)
	}
	return all
}

// folders lists where a stdio server may look for a relative path: its working
// folder, and those that its command line names.
func (s Server) folders() []string {
	dirs := []string{string(s.Dir)}
	for _, argument := range s.Command[1:] {
		path, _ := resolve(string(s.Dir), argument)
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			dirs = append(dirs, path)
		}
	}
	return dirs
}

// Hosted returns the tools that their callers run.
func (c *Config) Hosted() ([]countersign.Tool, error) {
	var tools []countersign.Tool
	for _, name := range slices.Sorted(maps.Keys(c.HostedTools)) {
		settings := c.HostedTools[name]
		tool := countersign.Tool{Name: name, Description: settings.Description, InputSchema: settings.InputSchema}
		if tool.InputSchema == nil {
			tool.InputSchema = []byte(AnyObject)
		}
		settings.Apply(&tool)
		if err := tool.Check(); err != nil {
			return nil, c.Errorf("hosted_tools."+name, "%v", err)
		}
		tools = append(tools, tool)
	}
	return tools, nil
}

// ServesNotes reports whether the note tools are served.
func (c *Config) ServesNotes() bool {
	if c.Notes != nil {
		return *c.Notes
	}
	return len(c.Servers) == 0
}

// AnyObject is the input schema of a tool whose own is not known. Unlike none, it
// has the gate refuse keys that differ only by letter case.
const AnyObject = `{"type":"object","additionalProperties":true}`
