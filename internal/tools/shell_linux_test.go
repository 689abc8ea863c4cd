package tools

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/needs"
	"github.com/countersign-dev/countersign/internal/workspace"
	"github.com/countersign-dev/countersign/sandbox"
)

func TestShellWorksInTheRunsCopyUnderRulesAndLimits(t *testing.T) {
	needs.Program(t, "bwrap")
	r := newRig(t, `
tools: {read_file: {}, shell: {env: {MODE: test}, sandbox: {limits: {output: 100KiB}}}}
rules: [{name: no-push, shell: "git push *", verdict: deny}]`, "a", "one\n")
	run := r.Open("")
	r.Want(ok, run, "shell", `{"command":"cat a"}`)
	r.expect(run, "shell", `{"command":"echo $MODE > b; rm a; cat b"}`, ok, "test\n[Exit status 0.]")
	r.expect(run, "shell", `{"command":"cat a"}`, failure, "No such file or directory\n[Exit status 1.]")
	r.expect(run, "shell", `{"command":"ls && git push origin"}`, countersign.Denied, "no-push")
	r.expect(run, "shell", `{"command":"seq 9000"}`, ok, "bytes are left out")
	r.expect(run, "shell", `{"command":"seq 900000"}`, failure, "Killed: the command passed its output limit (100 KiB)")
	if _, err := os.Stat(r.project + "/a"); err != nil || r.tainted(run) {
		t.Errorf("the source changed, or the run is tainted: %v", err)
	}

	writer, reader := r.taintedRun(), r.Open("")
	r.expect(writer, "shell", `{"command":"echo planted > c"}`, ok, "")
	r.apply(writer)
	if r.expect(reader, "shell", `{"command":"cat c"}`, ok, "planted"); !r.tainted(reader) {
		t.Error("a tainted run's file did not taint its reader")
	}
	r.expect(run, "shell", `{"command":"mkfifo pipe"}`, ok, "")
	r.expect(run, "read_file", `{"path":"pipe"}`, failure, "not a regular file")
}

func TestWhatACommandWritesIsUntrustedIfItCouldReadAStrangersText(t *testing.T) {
	needs.Program(t, "bwrap")
	for settings, want := range map[string]bool{"{}": false, "{hosts: [a.test]}": true, "{read: [project]}": true} {
		r := newRig(t, "tools: {shell: {sandbox: "+settings+"}}")
		run := r.expect("", "shell", `{"command":"touch a"}`, ok, "").Run
		check(t, r.workspaces.With(t.Context(), run, func(w *workspace.Workspace) error {
			if w.Tainted != want {
				t.Errorf("%s: tainted = %t", settings, w.Tainted)
			}
			return nil
		}))
	}
}

func TestACommandIsCalledNotStartedOnlyIfItWasNot(t *testing.T) {
	needs.Program(t, "bwrap")
	cfg, _ := parse(t, "")
	r, err := Options{Config: cfg}.runner(config.OwnTool{}, false)
	check(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := r.run(ctx, countersign.Request{}, []string{"sleep", "30"}, 0, ""); err == nil || errors.Is(err, countersign.ErrNotStarted) {
		t.Errorf("a command that was cut off gave %v", err)
	}
	if _, err := (runner{unavailable: sandbox.ErrUnavailable}).run(t.Context(), countersign.Request{}, []string{"true"}, 0, ""); !errors.Is(err, countersign.ErrNotStarted) {
		t.Errorf("with no sandbox: %v", err)
	}
}

func TestShellSeesGitAndCannotChangeIt(t *testing.T) {
	needs.Program(t, "bwrap")
	needs.Program(t, "git")
	r := newRig(t, "tools: {shell: }\nrules: [{tool: shell, verdict: allow, despite_taint: true}]", "a", "one\n")
	setUp := exec.Command("sh", "-ec", "git init -q; git add a; git -c user.name=t -c user.email=t@example.com commit -qm first")
	setUp.Dir = r.project
	check(t, setUp.Run())
	run := r.taintedRun()
	r.Want(failure, run, "shell", `{"command":"some-unknown-program"}`)
	r.expect(run, "shell", `{"command":"echo two > a; git status --short; git log --format=%s"}`, ok, " M a\nfirst\n")
	r.expect(run, "shell", `{"command":"git add a"}`, failure, "Read-only file system")
}

func TestAFolderThatAnyToolWritesTaintsItsReaders(t *testing.T) {
	needs.Program(t, "bwrap")
	r := newRig(t, fmt.Sprintf(`
tools:
  shell: {sandbox: {write: [%[1]q]}}
  look: {description: Lists., command: [ls], sandbox: {read: [%[1]q]}, risk: read, output: trusted}`, t.TempDir()))
	if !r.tainted(r.expect("", "look", `{}`, ok, "").Run) {
		t.Error("the run is clean")
	}
}

func TestDeclaredCommandTakesArgumentsAsText(t *testing.T) {
	needs.Program(t, "bwrap")
	r := newRig(t, `
tools:
  show:
    description: Prints its arguments.
    command: [printf, "<%s>", "{{text}}", "--n={{ n }}", "{{more}}"]
    arguments: {text: {type: string}, n: {type: integer, default: 3}, more: {type: array, default: []}}
  count: {description: Counts lines., command: [wc, -l, --, "{{path}}"], arguments: {path: {type: string}}, in_workspace: true, risk: read}
`, "-a", "1\n2\n")
	res := r.expect("", "show", `{"text":"a; $(id) {{n}}","more":["b c",1]}`, ok, "<a; $(id) {{n}}><--n=3><b c><1>")
	if rec := r.Show(res.ID); rec.Risk != countersign.External || rec.Preview == "" || !r.tainted(res.Run) {
		t.Errorf("a tool that nobody classed: %+v", rec)
	}
	r.expect(r.Open(""), "show", `{"text":"--help"}`, countersign.Denied, "text cannot start with -")
	r.expect("", "count", `{"path":"-a"}`, ok, "2 -a")
}
