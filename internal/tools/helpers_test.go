package tools

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/gatetest"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/workspace"
)

// A rig is a gate with the tools of one config, whose workspace is "project".
type rig struct {
	*gatetest.Gate
	t          testing.TB
	project    string
	workspaces *workspace.Manager
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse(t testing.TB, yaml string) (*config.Config, *workspace.Manager) {
	t.Helper()
	dir := t.TempDir()
	t.Setenv("HOME", dir)
	check(t, os.Mkdir(filepath.Join(dir, "project"), 0o755))
	cfg, err := config.Parse(filepath.Join(dir, config.FileName), []byte("state: state\nworkspace: project\n"+yaml))
	check(t, err)
	m, err := Workspaces(cfg, nil)
	check(t, err)
	return cfg, m
}

// newRig takes files as names and contents in turn.
func newRig(t testing.TB, yaml string, files ...string) rig {
	t.Helper()
	cfg, m := parse(t, yaml)
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(m.Source(), files[i])
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		check(t, os.WriteFile(path, []byte(files[i+1]), 0o644))
	}
	g := gatetest.New(t, cfg.Policy())
	tools, err := Build(Options{Config: cfg, Workspaces: m, Scrub: g.Scrub})
	check(t, err)
	check(t, g.Register(tools...))
	return rig{g, t, m.Source(), m}
}

// expect makes a call, approves it if it waits, and wants a status and some text in the result.
func (r rig) expect(run, tool, arguments string, status countersign.Status, want string) countersign.Result {
	r.t.Helper()
	res := r.Do(run, tool, arguments)
	if res.Status == countersign.Pending && status != countersign.Pending {
		r.Approve(res.ID)
		var err error
		res, err = r.Result(r.t.Context(), r.Agent, res.ID, 0)
		check(r.t, err)
	}
	if res.Status != status || !strings.Contains(res.Text(), want) {
		r.t.Errorf("%s %.200s: %s %.600q, want %s %q", tool, arguments, res.Status, res.Text(), status, want)
	}
	return res
}

func (r rig) tainted(run string) bool {
	state, err := r.Run(r.t.Context(), r.Agent, run)
	check(r.t, err)
	return state.Taint != nil
}

func (r rig) taintedRun() string {
	run := r.Open("")
	_, err := r.Admit(r.t.Context(), r.Agent, run, "a page", false, []byte(`{}`))
	check(r.t, err)
	return run
}

func (r rig) apply(run string) {
	d, err := r.workspaces.Diff(r.t.Context(), run, r.Scrub)
	check(r.t, err)
	_, err = r.workspaces.Apply(r.t.Context(), run, workspace.Decision{Digest: d.Digest})
	check(r.t, err)
}

const (
	ok      = countersign.OK
	failure = countersign.Error
)

func TestConfigMistakesAreNamed(t *testing.T) {
	for yaml, want := range map[string]string{
		"reed_file:":                               "the built-in tools are",
		"send_email:":                              "add the mail server",
		"read_file: {hosts: [a.test]}":             "hosts does not apply",
		"shell: {sandbox: {write: [.]}}":           "the workspace folder itself",
		"shell: {sandbox: {write: [project/sub]}}": "the workspace folder itself",
		`x: {description: d, command: [python3, -u, -c, "{{a}}"], arguments: {a: {}}}`:        "run as code",
		`x: {description: d, http: {url: "https://a.test/", body: ["{{a}}"]}}`:                "{{a}} is not among",
		"shell: {sandbox: {read: [gone]}}":                                                    "no such file",
		"x: {command: [ls]}":                                                                  "add a description",
		`x: {description: d, command: [ls, "{{a}}"]}`:                                         "{{a}} is not among",
		`x: {description: d, command: ["{{a}}"], arguments: {a: {}}}`:                         "the program cannot",
		`x: {description: d, command: [bash, -ec, "ls {{a}}"], arguments: {a: {}}}`:           "run as code",
		`x: {description: d, http: {url: "https://a.test{{a}}/"}, arguments: {a: {}}}`:        "before any argument",
		`x: {description: d, http: {url: "ftp://a.test/"}}`:                                   "must start like",
		`x: {description: d, http: {url: "https://a.test/"}, arguments: {a: string}}`:         "needs a JSON Schema",
		`x: {description: d, http: {url: "https://a.test/"}, sandbox: {hosts: [other.test]}}`: "sandbox does not apply",
	} {
		cfg, _ := parse(t, "tools:\n  "+yaml)
		if err := Check(cfg); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), ".yaml:4: ") {
			t.Errorf("%s: %v, want %q", yaml, err, want)
		}
	}
	cfg, _ := parse(t, "tools: {x: {description: d, command: [ls], in_workspace: true}}")
	if _, err := Build(Options{Config: cfg}); err == nil || !strings.Contains(err.Error(), "add `workspace") {
		t.Errorf("with no workspace: %v", err)
	}
}
