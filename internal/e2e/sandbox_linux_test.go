package e2e_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/internal/e2e"
	"github.com/countersign-dev/countersign/internal/needs"
)

func fileHolds(t *testing.T, path, want string) {
	t.Helper()
	if data, err := os.ReadFile(path); string(data) != want {
		t.Errorf("%s holds %q (%v), want %q", path, data, err, want)
	}
}

func TestExecConfinesACommand(t *testing.T) {
	needs.Program(t, "bwrap")
	in := e2e.Serve(t, e2e.Callers)
	in.Write("work/a", "mine\n")
	in.Write("outside", "canary")
	for _, c := range []struct {
		args []string
		code int
		want string
	}{
		{[]string{"--write", "work", "--env", "A=b", "--", "sh", "-c", "cat - work/a; echo $A$TOKEN_dana; exit 3"}, 3, "input\nmine\nb\n"},
		{[]string{"--write", "work", "--", "cat", "outside"}, 1, "No such file"},
		{[]string{"--read", "work", "--", "touch", "work/a"}, 1, "Read-only"},
		{[]string{"--write", ".", "--", "cat", in.Config, in.State.Database()}, 1, "No such file"},
		{[]string{"--write", "work", "--", "touch", "work/.mcp.json"}, 0, "a protected name"},
		{[]string{"--write", "work", "--", "sh", "-c", "echo x > outside; cat work/a"}, 0, "mine"},
		{[]string{"--read", filepath.Join(in.Home, "work"), "--", "cat", "a"}, 0, "mine"},
		{[]string{"--time", "100ms", "--", "sleep", "30"}, 137, "passed its time limit (100ms)"},
		{[]string{"--host", "127.0.0.1:*", "--", "curl", "-s", in.Console + "/healthz"}, 0, "Countersign's own listener"},
		{[]string{"--", "no-such-program"}, 127, "check its name"},
		{[]string{"--read", string(in.State), "--", "true"}, 2, "it is protected"},
		{nil, 2, "name the command"},
	} {
		out := in.Pipe("input\n", "", append([]string{"exec"}, c.args...)...)
		if text := out.Stdout + out.Stderr; out.Code != c.code || !strings.Contains(text, c.want) || strings.Contains(text, "callers:") || strings.Contains(text, "SQLite") {
			t.Errorf("%q: %d %.500q, want %d %q", c.args, out.Code, text, c.code, c.want)
		}
	}
	fileHolds(t, filepath.Join(in.Home, "outside"), "canary")
}

func TestFilesystemServerWorksConfinedAndIsUndone(t *testing.T) {
	needs.Program(t, "bwrap")
	program := nodeProgram(t, "mcp-server-filesystem")
	node, _ := filepath.EvalSymlinks(needs.Program(t, "node"))
	modules, _ := filepath.EvalSymlinks(filepath.Dir(filepath.Dir(program)))
	in := e2e.New(t, "")
	file, outside := in.Write("work/a", "one"), in.Write("outside", "canary")
	// The server is told that it may use all of HOME; only the sandbox says otherwise.
	in.Configure(e2e.Callers + fmt.Sprintf(`
servers:
  files:
    command: [%q, %q, %q]
    sandbox: {read: [%q, %q], write: [~/work]}
    tools:
      read_text_file: {risk: read, output: trusted}
      write_file:
        risk: reversible
        undo:
          tool: write_file
          arguments: {path: args.path, content: before.content}
          target: {tool: read_text_file, arguments: {path: args.path}}
`, node, filepath.Join(modules, ".bin", filepath.Base(program)), in.Home, filepath.Dir(filepath.Dir(node)), modules))
	in.Start()
	agent := in.Agent("assistant")
	if reply := agent.Call("", "read_text_file", fmt.Sprintf(`{"path":%q}`, outside)); reply.Get("status") != "error" || !strings.Contains(reply.Body, "ENOENT") {
		t.Fatalf("a file outside the sandbox: %s\n%s", reply, in.Log())
	}
	id := agent.Call("", "write_file", fmt.Sprintf(`{"path":%q,"content":"two"}`, file)).Get("id")
	fileHolds(t, file, "two")

	in.Write(file, "mine")
	if out := in.Run(e2e.Token("dana"), "undo", id); out.Code != 1 || !strings.Contains(out.Stderr, "has changed") {
		t.Errorf("an undo over a later edit: %+v", out)
	}
	in.Write(file, "two")
	in.Stop()
	in.Start()
	in.Must(e2e.Token("dana"), "undo", id)
	fileHolds(t, file, "one")
	if out := in.Run(e2e.Token("dana"), "undo", id); out.Code != 1 || !strings.Contains(out.Stderr, "undone already") {
		t.Errorf("a second undo: %+v", out)
	}
}

func TestAnEmptySandboxSettingIsNotTakenForNone(t *testing.T) {
	in := e2e.New(t, "servers:\n  files:\n    command: [cat]\n    sandbox:\n")
	if out := in.Run("", "config", "check"); out.Code != 2 || !strings.Contains(out.Stderr, "write {}") {
		t.Errorf("%+v", out)
	}
}

func TestAPersonAppliesOrDiscardsARunsWorkspace(t *testing.T) {
	in := e2e.New(t, e2e.Callers+"workspace: ~/project\ntools: {write_file: , read_file: }\n")
	file := in.Write("project/a", "one\n")
	in.Start()
	agent, dana := in.Agent("assistant"), e2e.Token("dana")
	kept, dropped := agent.OpenRun("edit a"), agent.OpenRun("edit a too")
	agent.Call(kept, "write_file", `{"path":"a","content":"two\u001b[2J\n"}`)
	agent.Call(dropped, "write_file", `{"path":"a","content":"three\n"}`)
	in.Kill()
	in.Start()
	fileHolds(t, file, "one\n")

	if out := in.Must(dana, "workspace", "list"); !strings.Contains(out, kept) || !strings.Contains(out, dropped) {
		t.Error(out)
	}
	digestOf := func(run string) string {
		return in.Approver("dana").Get("/v1/runs/" + run + "/workspace").Get("digest")
	}
	if out := in.Must(dana, "workspace", "diff", kept); !strings.Contains(out, `+two\u001b[2J`) || !strings.Contains(out, digestOf(kept)) {
		t.Error(out)
	}
	stranger, decision := in.Approver("other-approver"), fmt.Sprintf(`{"digest":%q}`, digestOf(kept))
	for name, c := range map[string]struct {
		reply  e2e.Reply
		status int
	}{
		"another tenant reads":   {stranger.Get("/v1/runs/" + kept + "/workspace"), 404},
		"another tenant applies": {stranger.Post("/v1/runs/"+kept+"/workspace/apply", decision), 404},
		"the agent applies":      {in.Approver("assistant").Post("/v1/runs/"+kept+"/workspace/apply", decision), 403},
		"another run's digest":   {in.Approver("dana").Post("/v1/runs/"+dropped+"/workspace/apply", decision), 409},
	} {
		if c.reply.Status != c.status {
			t.Errorf("%s: %s", name, c.reply)
		}
	}
	in.Must(dana, "workspace", "apply", kept, "--digest", digestOf(kept))
	if out := in.Run(dana, "workspace", "apply", dropped, "--digest", digestOf(dropped)); out.Code != 1 || !strings.Contains(out.Stderr, "changed outside") {
		t.Errorf("a conflict: %+v", out)
	}
	in.Must(dana, "workspace", "discard", dropped)
	fileHolds(t, file, "two\x1b[2J\n")
	if log := in.Must(dana, "audit", "export"); !strings.Contains(log, `"event":"apply"`) || !strings.Contains(log, `"event":"discard"`) {
		t.Error(log)
	}
}

// BenchmarkConfinedTrue alternates a whole call to a running server, over HTTP
// and on record, with bare bubblewrap: all namespaces, and only the mounts that
// true needs. It reports medians.
func BenchmarkConfinedTrue(b *testing.B) {
	bwrap := needs.Program(b, "bwrap")
	agent := e2e.Serve(b, e2e.Callers+`
tools: {nothing: {description: Does nothing., command: ["true"], risk: read, output: trusted}}
budgets: {calls: unlimited, repeats: unlimited}
`).Agent("assistant")
	var gate, bare []float64
	for b.Loop() {
		began := time.Now()
		reply := agent.Call("", "nothing", `{}`)
		between := time.Now()
		_, err := exec.CommandContext(b.Context(), bwrap, "--unshare-all", "--die-with-parent", "--new-session", "--clearenv", "--ro-bind", "/usr", "/usr",
			"--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "/usr/bin/true").Output()
		gate, bare = append(gate, between.Sub(began).Seconds()*1000), append(bare, time.Since(between).Seconds()*1000)
		if err != nil || reply.Get("status") != "ok" {
			b.Fatal(err, reply)
		}
	}
	median := func(times []float64) float64 { return slices.Sorted(slices.Values(times))[len(times)/2] }
	b.ReportMetric(median(gate), "gate-ms")
	b.ReportMetric(median(bare), "bwrap-ms")
	b.ReportMetric(median(gate)/median(bare), "x-bwrap")
	b.ReportMetric(slices.Min(gate)/slices.Min(bare), "x-bwrap-best")
}
