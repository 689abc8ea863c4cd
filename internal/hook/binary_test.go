package hook_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/countersign-dev/countersign/internal/e2e"
	"github.com/countersign-dev/countersign/internal/needs"
	"github.com/countersign-dev/countersign/sandbox"
)

// before is Claude Code's message before it runs a script.
func before(dir, script string) string {
	message, _ := json.Marshal(object{
		"session_id": "s", "transcript_path": "/dev/null", "cwd": dir, "permission_mode": "default", "hook_event_name": "PreToolUse",
		"tool_name": "Bash", "tool_input": object{"command": script, "description": "Do it"},
	})
	return string(message)
}

func TestTheHookStartsTheServerAndNeedsNoToken(t *testing.T) {
	in := e2e.New(t, e2e.Callers+`rules: [{name: no-push, shell: "git push *", verdict: deny}]`)
	for _, token := range []string{"", e2e.Token("assistant"), e2e.Token("bot")} {
		for script, want := range map[string]string{"ls": "pass", "rm a": "ask", "ls; git push": "deny"} {
			out := in.Pipe(before(in.Home, script), token, "hook", "claude-code", "--config", in.Config)
			if out.Code != 0 || verdictIn(out.Stdout) != want || strings.Contains(out.Stdout, "could not check") || want == "pass" && out.Stdout != "" {
				t.Errorf("%q with token %q: %+v", script, token, out)
			}
		}
	}
}

func TestWhateverFailsTheHookDenies(t *testing.T) {
	broken := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") }))
	defer broken.Close()
	dead := httptest.NewServer(nil)
	dead.Close()
	for name, tt := range map[string]struct{ config, token, url string }{
		"a config that does not load":   {config: "rules: ["},
		"a server that cannot start":    {config: "rules: [{when: '1 +', verdict: deny}]"},
		"a token that is not known":     {token: "no-such-token"},
		"an approver's token":           {config: e2e.Callers, token: e2e.Token("dana")},
		"a dead server":                 {token: "any", url: dead.URL},
		"something else at its address": {token: "any", url: broken.URL},
	} {
		in := e2e.New(t, tt.config)
		in.Env = append(in.Env, "COUNTERSIGN_AGENTS_URL="+tt.url)
		if out := in.Pipe(before(in.Home, "ls"), tt.token, "hook", "claude-code"); verdictIn(out.Stdout) != "deny" || out.Code != 0 {
			t.Errorf("%s: %+v", name, out)
		}
	}
	in := e2e.New(t, "")
	for _, args := range [][]string{{"hook", "claude-code"}, {"hook", "other"}, {"hook"}, {"hook", "codex", "--no-such-flag"}} {
		if out := in.Pipe("not JSON", "", args...); out.Code != 2 || out.Stderr == "" {
			t.Errorf("%v: %+v", args, out)
		}
	}
}

func TestARunningServerMakesTheHookNoMoreLenient(t *testing.T) {
	in := e2e.Serve(t, "")
	for _, args := range []string{"hook", "hook other", "help claude-code", "hook claude-code --other", "hook claude-code --other " + in.Config} {
		if out := in.Pipe(before(in.Home, "rm a"), "", strings.Fields(args)...); verdictIn(out.Stdout) != "pass" || args != "help claude-code" && out.Code != 2 || strings.Contains(out.Stderr, "panic") {
			t.Errorf("%s: %+v", args, out)
		}
	}
	dead, usual := httptest.NewServer(nil), slices.Clip(in.Env)
	dead.Close()
	for _, c := range []struct{ env, token, want string }{
		{"CLAUDE_PROJECT_DIR=" + filepath.Dir(in.Write("app/a", "")), "", "ask"}, {"A=", "no-such-token", "deny"}, {"COUNTERSIGN_AGENTS_URL=" + dead.URL, "", "deny"},
	} {
		in.Env = append(slices.Clone(usual), c.env)
		if out := in.Pipe(before("/srv/elsewhere", "touch a"), c.token, "hook", "claude-code"); verdictIn(out.Stdout) != c.want {
			t.Errorf("%+v: %+v", c, out)
		}
	}
}

func TestTheSandboxSettingConfinesTheHostsCommands(t *testing.T) {
	needs.Program(t, "bash")
	if _, err := sandbox.Probe(t.Context()); err != nil {
		needs.Missing(t, "a working sandbox")
	}
	in := e2e.New(t, `hooks: {sandbox: true, sandbox_except: ["git *"]}`)
	project := filepath.Dir(in.Write("app/a", "inside"))
	in.Write("b", "outside")
	out := in.Pipe(before(project, "cat a ../b; echo 'it works' > c"), "", "hook", "claude-code")
	if strings.Contains(out.Stdout, "permissionDecision") {
		t.Errorf("the hook decided for the host: %s", out.Stdout)
	}
	host := exec.CommandContext(t.Context(), "bash", "-c", gjson.Get(out.Stdout, "hookSpecificOutput.updatedInput.command").String())
	host.Dir, host.Env = project, in.Env
	printed, _ := host.CombinedOutput()
	if written, _ := os.ReadFile(filepath.Join(project, "c")); !strings.Contains(string(printed), "inside") || strings.Contains(string(printed), "outside") || string(written) != "it works\n" {
		t.Errorf("%+v\nprinted %s", out, printed)
	}
	if out := in.Pipe(before(project, "git status"), "", "hook", "claude-code"); out.Stdout != "" {
		t.Errorf("an exception was confined: %+v", out)
	}
	if out := in.Pipe(before(project, "ls"), "", "hook", "codex"); verdictIn(out.Stdout) != "deny" {
		t.Errorf("a command that cannot be confined: %+v", out)
	}
}

func TestAHookDoesNotWaitForTheBinarysSlowestPackages(t *testing.T) {
	in := e2e.Serve(t, e2e.Callers)
	in.Env = append(in.Env, "GODEBUG=inittrace=1")
	out := in.Pipe(before(in.Home, "rm a"), "", "hook", "claude-code", "--config", in.Config)
	if verdictIn(out.Stdout) != "ask" || !strings.Contains(out.Stderr, "init os ") {
		t.Fatalf("%+v", out)
	}
	for _, slow := range []string{"santhosh-tekuri/jsonschema/v6 ", "cel-go/cel ", "huma/v2 "} {
		if strings.Contains(out.Stderr, slow) {
			t.Errorf("%sis initialized before package quick answers; look at what quick now imports", slow)
		}
	}
}

func TestCursorIsJudgedByOneOfItsTwoHooks(t *testing.T) {
	in := e2e.Serve(t, "")
	const message = `{"hook_event_name":"preToolUse","cursor_version":"3","conversation_id":"c","tool_name":"Shell","tool_input":{"command":"cat .env"}}`
	verdict := func(host string) string {
		return gjson.Get(in.Pipe(message, "", "hook", host).Stdout, "permission").Str
	}
	if got := verdict("claude-code"); got != "deny" {
		t.Errorf("alone, Claude Code's hook says %q", got)
	}
	in.Write(".cursor/hooks.json", `{"hooks": {"preToolUse": [{"command": "countersign hook cursor"}]}}`)
	if borrowed, own := verdict("claude-code"), verdict("cursor"); borrowed != "allow" || own != "deny" {
		t.Errorf("Claude Code's hook says %q, and Cursor's %q", borrowed, own)
	}
}
