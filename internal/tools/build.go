package tools

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/egress"
	"github.com/countersign-dev/countersign/internal/offlimits"
	"github.com/countersign-dev/countersign/internal/workspace"
	"github.com/countersign-dev/countersign/sandbox"
)

// Options are what the tools need besides their own settings.
type Options struct {
	Config *config.Config
	// Workspaces is nil if the config names no workspace.
	Workspaces *workspace.Manager
	// ClosedPorts are Countersign's own listeners, which no tool may reach.
	ClosedPorts []uint16
	Scrub       func(string) string
}

const builtIn = "read_file, list_files, write_file, edit_file, delete_file, shell, fetch_url and send_email"

// Build returns the tools that the config turns on.
func Build(opts Options) ([]countersign.Tool, error) {
	var tools []countersign.Tool
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(opts.Config.Tools)) {
		spec := opts.Config.Tools[name]
		t, err := opts.build(name, spec)
		if err == nil {
			t = configure(t, name, spec)
			err = t.Check()
		}
		if err != nil {
			problems = append(problems, opts.Config.Errorf("tools."+name, "%v", err))
		}
		tools = append(tools, t)
	}
	return tools, errors.Join(problems...)
}

// Workspaces returns the manager of the config's workspace, or nil if it names
// none. previous is the one that it replaces, if any.
func Workspaces(cfg *config.Config, previous *workspace.Manager) (*workspace.Manager, error) {
	if cfg.Workspace == "" {
		return nil, nil
	}
	m, err := workspace.New(workspace.Options{Source: string(cfg.Workspace), Dir: cfg.StateDir().Path("workspaces"), Hide: cfg.Hidden(), Previous: previous})
	if err != nil {
		return nil, cfg.Errorf("workspace", "%v", err)
	}
	return m, nil
}

// Check finds the faults in a config's workspace, tools and sandboxes, and starts nothing.
func Check(cfg *config.Config) error {
	m, err := Workspaces(cfg, nil)
	if err == nil {
		_, err = Build(Options{Config: cfg, Workspaces: m})
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Servers)) {
		_, _, launchErr := cfg.Launch(name, nil)
		err = errors.Join(err, launchErr)
	}
	return err
}

func (o Options) build(name string, spec config.OwnTool) (none countersign.Tool, _ error) {
	f := files{o.Workspaces, o.Scrub}
	fileTool := map[string]func() (countersign.Tool, error){
		"read_file": f.read, "list_files": f.list, "write_file": f.write, "edit_file": f.edit, "delete_file": f.delete,
	}[name]
	declared := len(spec.Command) > 0 || spec.HTTP != nil
	switch {
	case declared && spec.Description == "":
		return none, errors.New("add a description that tells the model when to use the tool")
	case o.Workspaces == nil && (spec.InWorkspace || !declared && (fileTool != nil || name == "shell")):
		return none, errors.New("it works in a workspace; add `workspace: FOLDER` at the top of the config")
	case spec.HTTP != nil:
		t, err := httpTool(spec, o.ClosedPorts, o.Scrub)
		return t, cmp.Or(only(spec, "http", "arguments", "hosts"), err)
	case declared:
		r, err := o.runner(spec, spec.InWorkspace)
		if err = cmp.Or(only(spec, "command", "arguments", "sandbox", "env", "in_workspace"), err); err != nil {
			return none, err
		}
		return r.command(spec)
	case fileTool != nil:
		t, err := fileTool()
		return t, cmp.Or(only(spec), err)
	case name == "shell":
		r, err := o.runner(spec, true)
		if err = cmp.Or(only(spec, "sandbox", "env"), err); err != nil {
			return none, err
		}
		return r.shell()
	case name == "fetch_url":
		if spec.Hosts == nil {
			spec.Hosts = []string{"*"}
		}
		guard, err := egress.New(egress.Options{Hosts: spec.Hosts, Never: o.ClosedPorts})
		if err = cmp.Or(only(spec, "hosts"), err); err != nil {
			return none, err
		}
		return fetchURL(guard, o.Scrub)
	case name == "send_email" && spec.SMTP == nil:
		return none, errors.New("add the mail server, as smtp: {host: mail.example.com, from: agent@example.com}")
	case name == "send_email":
		t, err := sendEmail(*spec.SMTP)
		return t, cmp.Or(only(spec, "smtp"), err)
	}
	return none, fmt.Errorf("give it a command or an http request; the built-in tools are %s", builtIn)
}

// only refuses a setting that this kind of tool would ignore.
func only(spec config.OwnTool, allowed ...string) error {
	given := map[string]bool{
		"arguments": spec.Arguments != nil, "command": spec.Command != nil, "http": spec.HTTP != nil, "in_workspace": spec.InWorkspace,
		"env": spec.Env != nil, "sandbox": spec.Sandbox != nil, "hosts": spec.Hosts != nil, "smtp": spec.SMTP != nil,
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if given[name] && !slices.Contains(allowed, name) {
			return fmt.Errorf("%s does not apply to this tool, which takes %s", name, cmp.Or(strings.Join(allowed, ", "), "only the settings that any tool has"))
		}
	}
	return nil
}

// configure lays the operator's settings over what a tool says of itself.
func configure(own countersign.Tool, name string, spec config.OwnTool) countersign.Tool {
	t := own
	spec.Apply(&t)
	t.Name, t.Description, t.Timeout = name, cmp.Or(spec.Description, own.Description), cmp.Or(t.Timeout, own.Timeout)
	t.Shell, t.DryRun, t.IdempotencyKey = cmp.Or(own.Shell, t.Shell), cmp.Or(own.DryRun, t.DryRun), cmp.Or(own.IdempotencyKey, t.IdempotencyKey)
	t.Destinations = slices.Compact(slices.Sorted(slices.Values(slices.Concat(own.Destinations, t.Destinations))))
	if spec.Output == "" {
		t.Trusted = own.Trusted
	}
	if t.PreviewWith != nil || t.DryRun != "" {
		t.Preview = nil
	}
	return t
}

func (o Options) runner(spec config.OwnTool, inWorkspace bool) (runner, error) {
	settings := *cmp.Or(spec.Sandbox, &config.Sandbox{})
	opts := o.Config.SandboxOptions(settings, o.ClosedPorts)
	opts.Limits.Output = cmp.Or(opts.Limits.Output, 8<<20)
	r := runner{env: config.Pairs(spec.Env), scrub: o.Scrub, timeout: cmp.Or(opts.Limits.Time, 10*time.Minute) + time.Minute, hosts: opts.Hosts}
	for _, c := range opts.Credentials {
		r.hosts = append(r.hosts, c.URL)
	}
	if inWorkspace {
		r.workspaces = o.Workspaces
	}
	mounted, err := offlimits.Resolve(slices.Concat(opts.Write, opts.Read)...)
	if err != nil {
		return r, err
	}
	if o.Workspaces != nil && overlap(mounted[:len(opts.Write)], []string{o.Workspaces.Source()}) {
		return r, errors.New("its sandbox would write the workspace folder itself, past the run's copy; take that out of write")
	}
	// Outside a workspace nothing tracks who wrote a file.
	shared, err := offlimits.Resolve(o.written()...)
	if err != nil {
		return r, err
	}
	r.shared = overlap(mounted, shared) || o.Workspaces != nil && overlap(mounted, []string{o.Workspaces.Source()})
	if r.sandbox, err = sandbox.New(opts); errors.Is(err, sandbox.ErrUnavailable) {
		r.unavailable, err = err, nil
	}
	return r, err
}

// written lists the folders that any tool's sandbox can write.
func (o Options) written() (paths []string) {
	for _, spec := range o.Config.Tools {
		for _, path := range cmp.Or(spec.Sandbox, &config.Sandbox{}).Write {
			paths = append(paths, string(path))
		}
	}
	return paths
}

func overlap(a, b []string) bool {
	inside := func(paths, dirs []string) bool {
		return slices.ContainsFunc(paths, func(path string) bool { return offlimits.Within(path, dirs...) })
	}
	return inside(a, b) || inside(b, a)
}
