package policytool

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/hook"
	"github.com/countersign-dev/countersign/internal/hook/service"
	"github.com/countersign-dev/countersign/internal/notes"
	"github.com/countersign-dev/countersign/internal/store"
	"github.com/countersign-dev/countersign/internal/strictjson"
	"github.com/countersign-dev/countersign/internal/tools"
	"github.com/countersign-dev/countersign/internal/workspace"
)

// A Judge gives verdicts under one config, from a gate of its own. It starts no
// server and runs no tool, so it knows an MCP server's tools only by their
// settings, and checks no arguments against their schemas.
type Judge struct {
	cfg   *config.Config
	gate  *countersign.Gate
	store *store.Store
	dir   string
	// own holds the tools that the gate itself defines, by name.
	own map[string]countersign.ToolInfo
	// unbuilt says why some of the config's own tools are not among them.
	unbuilt error
}

// NewJudge compiles a config's policy. Close the Judge when done.
func NewJudge(ctx context.Context, cfg *config.Config) (_ *Judge, err error) {
	j := &Judge{cfg: cfg, own: map[string]countersign.ToolInfo{}}
	defer func() {
		if err != nil {
			err = errors.Join(err, j.Close(ctx))
		}
	}()
	if j.dir, err = os.MkdirTemp("", "countersign-policy-"); err != nil {
		return nil, fmt.Errorf("make a scratch folder: %w", err)
	}
	if j.store, err = store.OpenSQLite(ctx, filepath.Join(j.dir, "scratch.db"), store.Options{}); err != nil {
		return nil, err
	}
	if j.gate, err = countersign.New(countersign.Options{Store: j.store, Policy: cfg.Policy(), Logger: slog.New(slog.DiscardHandler)}); err != nil {
		return nil, cfg.Locate(err)
	}
	hosted, err := cfg.Hosted()
	if err == nil {
		err = j.gate.SetTools(ctx, config.Hosted, hosted)
	}
	if err == nil {
		err = j.gate.SetTools(ctx, config.Builtin, j.builtin())
	}
	for _, t := range j.Tools() {
		j.own[t.Name] = t
	}
	return j, err
}

// builtin returns the tools that Countersign would run itself. One that cannot
// be built here, for want of a credential or a folder, is a fault only for the
// calls that name it.
func (j *Judge) builtin() []countersign.Tool {
	opts := tools.Options{Config: j.cfg, Scrub: j.gate.Scrub}
	if j.cfg.Workspace != "" {
		opts.Workspaces, j.unbuilt = workspace.New(workspace.Options{Source: string(j.cfg.Workspace), Dir: filepath.Join(j.dir, "workspaces")})
	}
	built, err := tools.Build(opts)
	j.unbuilt = cmp.Or(j.unbuilt, err)
	built = slices.DeleteFunc(built, func(t countersign.Tool) bool { return t.Run == nil })
	if j.cfg.ServesNotes() {
		built = append(built, notes.Tools(j.store)...)
	}
	return built
}

// Close removes the Judge's scratch store.
func (j *Judge) Close(ctx context.Context) (err error) {
	if j.gate != nil {
		err = j.gate.Close(ctx)
	}
	if j.store != nil {
		err = errors.Join(err, j.store.Close())
	}
	return errors.Join(err, os.RemoveAll(j.dir))
}

// Tools lists the tools that need no server.
func (j *Judge) Tools() []countersign.ToolInfo {
	return j.gate.Tools(countersign.Caller{Roles: []countersign.Role{countersign.Admin}})
}

// A Question is a call to suppose, and the state of its run.
type Question struct {
	Tool   string `yaml:"tool"`
	Server string `yaml:"server"`
	// Shell stands for a coding agent's shell tool with this script.
	Shell     string          `yaml:"shell" value:"literal"`
	Arguments json.RawMessage `yaml:"args"`
	// Risk is what the annotations of a server with trust_annotations say.
	Risk          string            `yaml:"risk" enum:"read,reversible,irreversible,external"`
	Caller        string            `yaml:"caller"`
	Request       string            `yaml:"request" value:"literal"`
	Tainted       bool              `yaml:"tainted"`
	Private       bool              `yaml:"private"`
	Origins       map[string]string `yaml:"origins" enum:"request,trusted,link,untrusted"`
	Calls         int64             `yaml:"calls"`
	ExternalCalls int64             `yaml:"external_calls"`
}

// An Answer is the record that a call would start with.
type Answer struct {
	countersign.Record
	// Settings says which part of the config describes the tool.
	Settings string `json:"settings"`
}

// Ask returns the verdict on a call. Grants, ownership look-ups, previews, stop
// switches and daily totals play no part, and observe mode is ignored.
func (j *Judge) Ask(q Question) (Answer, error) {
	if q.Shell != "" {
		if q.Arguments != nil {
			return Answer{}, errors.New("give either shell or args")
		}
		q.Tool = cmp.Or(q.Tool, "Bash")
		q.Arguments, _ = json.Marshal(map[string]string{"command": q.Shell}) // Strings always encode.
	}
	if q.Tool == "" {
		return Answer{}, errors.New("name a tool, or give a script as shell")
	}
	caller, err := j.caller(q.Caller)
	if err != nil {
		return Answer{}, err
	}
	call, settings, err := j.call(q)
	if err != nil {
		return Answer{}, err
	}
	return Answer{j.gate.Explain(caller, call, countersign.Situation{
		Tainted: q.Tainted, Private: q.Private, Request: q.Request, Origins: q.Origins, Calls: q.Calls, ExternalCalls: q.ExternalCalls,
	}), settings}, nil
}

// caller finds an agent by "name" or "tenant/name". The default is the first.
func (j *Judge) caller(name string) (countersign.Caller, error) {
	var agents []string
	for _, configured := range j.cfg.Callers {
		if c := configured.Caller(); c.Has(countersign.Agent) {
			if name == "" || name == c.Name || name == c.Tenant+"/"+c.Name {
				return c, nil
			}
			agents = append(agents, c.Name)
		}
	}
	if agents != nil {
		return countersign.Caller{}, fmt.Errorf("the config has no agent %q; its agents are %s", name, brief(agents))
	}
	return countersign.Caller{Name: cmp.Or(name, "agent"), Tenant: config.DefaultTenant, Roles: []countersign.Role{countersign.Agent}}, nil
}

// call works out which tool a question means, and names the settings for it.
func (j *Judge) call(q Question) (call countersign.Call, settings string, err error) {
	call = countersign.Call{Tool: q.Tool, Arguments: q.Arguments}
	if t, ok := j.own[q.Tool]; ok && (q.Server == "" || q.Server == t.Server) {
		return call, "the " + t.Server + " tool's own", nil
	}
	if _, ok := j.cfg.Tools[q.Tool]; ok && q.Server == "" && j.unbuilt != nil {
		return call, "", j.unbuilt
	}
	name := q.Server
	if name == "" {
		name, err = j.serverOf(q.Tool)
	}
	if server, ok := j.cfg.Servers[name]; ok {
		tool, own := countersign.Tool{}, strings.TrimPrefix(q.Tool, server.Prefix)
		if server.TrustAnnotations {
			tool.Risk = countersign.Risk(q.Risk)
		}
		if server.Apply(own, &tool); tool.DryRun != "" {
			// The dry run needs a schema that has it, and then gets its default.
			tool.InputSchema = slices.Concat([]byte(`{"additionalProperties":true,"properties":{`), strictjson.Quote(nil, tool.DryRun), []byte(`:{}}}`))
		}
		call.Tool, call.Server, call.Hosted, settings = server.Prefix+own, name, &tool, "none in servers."+name+", so the cautious defaults"
		if key, ok := server.Entry(own); ok {
			settings = "servers." + name + ".tools." + key
		}
		return call, settings, nil
	}
	if host := hook.Host(cmp.Or(name, string(hook.ClaudeCode))); err == nil && slices.Contains(hook.Hosts(), host) {
		dir, _ := os.Getwd() // Without one, no file counts as the project's.
		return service.Call(j.cfg, host, q.Tool, q.Arguments, dir), "those of " + string(host) + "'s own tools", nil
	}
	return call, "", cmp.Or(err, fmt.Errorf("the config has no server %q", name))
}

// serverOf returns the one server that can have a tool, or "" for the tool of a
// coding agent. A server that names the tool comes first.
func (j *Judge) serverOf(tool string) (string, error) {
	var named, patterned, possible []string
	for _, name := range slices.Sorted(maps.Keys(j.cfg.Servers)) {
		server := j.cfg.Servers[name]
		own, fits := strings.CutPrefix(tool, server.Prefix)
		switch key, found := server.Entry(own); {
		case !fits:
		case found && key == own:
			named = append(named, name)
		case found && key != "*" || server.Prefix != "":
			patterned = append(patterned, name)
		default:
			possible = append(possible, name)
		}
	}
	if named == nil && service.Knows(j.cfg, tool) {
		return "", nil
	}
	for _, names := range [][]string{named, patterned, possible} {
		if len(names) == 1 {
			return names[0], nil
		} else if names != nil {
			return "", fmt.Errorf("%q could be a tool of %s; say which server", tool, strings.Join(names, " or "))
		}
	}
	return "", fmt.Errorf("nothing in the config has a tool %q; check its name and prefix, or say which server", tool)
}
