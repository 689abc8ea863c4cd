package hook_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/gatetest"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/hook"
	"github.com/countersign-dev/countersign/internal/hook/service"
)

// An agent is a host in one conversation, with a real gate behind its hook.
type agent struct {
	t       *testing.T
	gate    *gatetest.Gate
	service *service.Service
	cfg     *config.Config
	host    hook.Host
	session string
	dir     string
}

func newAgent(t *testing.T, host hook.Host, yaml string) *agent {
	t.Helper()
	home, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("HOME", home)
	t.Setenv("XDG_STATE_HOME", "")
	for _, dir := range []string{"app", ".ssh"} {
		if err := os.Mkdir(filepath.Join(home, dir), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.WriteFile(filepath.Join(home, ".ssh", "id_rsa"), []byte("not a key"), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Parse(filepath.Join(home, "policy.yaml"), []byte("approvals: {hold: 1ms}\n"+yaml))
	if err != nil {
		t.Fatal(err)
	}
	a := &agent{t: t, gate: gatetest.New(t, cfg.Policy()), cfg: cfg, host: host, session: "one", dir: filepath.Join(home, "app")}
	a.restart()
	return a
}

func (a *agent) restart() {
	a.service = service.New(a.gate.Gate, func() *config.Config { return a.cfg })
}

type object = map[string]any

func (a *agent) event(moment hook.Moment, fields object) hook.Event {
	a.t.Helper()
	fields["hook_event_name"], fields["session_id"], fields["cwd"] = a.host.EventName(moment), a.session, a.dir
	message, err := json.Marshal(fields)
	if err != nil {
		a.t.Fatal(err)
	}
	e, err := a.host.Decode(message)
	if err != nil {
		a.t.Fatal(err)
	}
	return e
}

// handle returns what the hook prints.
func (a *agent) handle(e hook.Event) string {
	a.t.Helper()
	answer, err := a.service.Handle(a.t.Context(), a.gate.Agent, e)
	if err != nil {
		a.t.Fatal(err)
	}
	return string(e.Encode(answer))
}

func (a *agent) send(moment hook.Moment, fields object) string {
	a.t.Helper()
	return a.handle(a.event(moment, fields))
}

func verdictIn(printed string) string {
	for _, verdict := range []string{"deny", "ask"} {
		if strings.Contains(printed, `":"`+verdict+`"`) {
			return verdict
		}
	}
	return "pass"
}

func (a *agent) want(verdict, tool string, input object) string {
	a.t.Helper()
	printed := a.send(hook.Before, object{"tool_name": tool, "tool_input": input})
	if got := verdictIn(printed); got != verdict {
		a.t.Errorf("%s %v: %s, want %s\n%s", tool, input, got, verdict, printed)
	}
	return printed
}

func (a *agent) bash(verdict, script string) string {
	a.t.Helper()
	return a.want(verdict, "Bash", object{"command": script})
}

func (a *agent) records() []countersign.Record {
	a.t.Helper()
	runs, err := a.gate.Runs(a.t.Context(), a.gate.Approver, 0, 1)
	if err != nil {
		a.t.Fatal(err)
	}
	records, _, err := a.gate.Records(a.t.Context(), a.gate.Approver, countersign.Query{Run: runs[0].ID})
	if err != nil {
		a.t.Fatal(err)
	}
	return records
}

func fakeToken() string { return "ghp" + "_" + strings.Repeat("Fake1234x", 4) }

func TestTheCommandTableThroughTheGate(t *testing.T) {
	table, err := os.ReadFile("../shell/testdata/commands.txt")
	if err != nil {
		t.Fatal(err)
	}
	a := newAgent(t, hook.ClaudeCode, "")
	// The table's project is not under the folder for temporary files, as this one is.
	outside := strings.NewReplacer("⏎", "\n", "cd .. ", "cd /srv ", "../shared", "/srv/shared")
	var section string
	var total, everyday, asked int
	for line := range strings.Lines(string(table)) {
		if line = strings.TrimSpace(line); line == "" || strings.HasPrefix(line, "# ") || line == "#" {
			continue
		}
		if name := strings.Trim(line, "[]"); "["+name+"]" == line && !strings.Contains(name, " ") {
			section = name
			continue
		}
		script, marked := strings.CutPrefix(outside.Replace(line), "? ")
		total++
		a.session = fmt.Sprint(total)
		switch {
		case section == "ask" || section == "deny":
			a.bash(section, script)
		case marked:
			a.bash("ask", script)
			asked++
		default:
			if printed := a.bash("pass", script); printed != "" {
				t.Errorf("%q: printed %s", script, printed)
			}
		}
		if section == "everyday" {
			everyday++
		}
		if section == "downloads" {
			a.bash("deny", "git push")
		}
	}
	t.Logf("%d commands; %d of %d everyday ones ask", total, asked, everyday)
	if total < 200 || asked*20 > everyday {
		t.Error("the table is too small, or over 5% of everyday commands ask")
	}
}

func TestShellRulesSeeEveryCommand(t *testing.T) {
	a := newAgent(t, hook.ClaudeCode, `rules: [{name: no-push, shell: "git push *", verdict: deny}, {shell: "rm *", verdict: allow}]`)
	if printed := a.bash("deny", "go test ./... && timeout 9 git -C . push"); !strings.Contains(printed, "no-push") || !strings.Contains(printed, "Nothing ran") {
		t.Error(printed)
	}
	a.bash("pass", "echo 'git push'")
	a.bash("pass", "timeout 5 rm a && timeout 60 rm b")
	a.bash("ask", "rm a; kill 1")
	a.bash("deny", "rm ~/.ssh/id_rsa")
}

func TestTheHostsOwnTools(t *testing.T) {
	a := newAgent(t, hook.ClaudeCode, "hooks: {tools: {Frob: {risk: read, output: trusted}}}")
	a.want("pass", "Read", object{"file_path": a.dir + "/main.go"})
	a.want("pass", "Write", object{"file_path": a.dir + "/main.go", "content": "/etc/shadow"})
	a.want("pass", "Grep", object{"pattern": "x", "path": a.dir})
	a.want("pass", "TodoWrite", object{"todos": []any{}})
	a.want("pass", "Frob", object{})
	a.want("ask", "Grep", object{"pattern": "KEY", "path": ".."})
	a.want("ask", "Write", object{"file_path": "/etc/hosts"})
	a.want("ask", "Edit", object{"file_path": a.dir + "/.github/workflows/ci.yml"})
	a.want("deny", "Read", object{"file_path": a.dir + "/../.ssh/id_rsa"})
	a.want("deny", "Grep", object{"pattern": "x", "glob": ".env"})
	a.want("deny", "Edit", object{"file_path": a.dir + "/.claude/settings.json"})
	a.want("deny", "Write", object{"file_path": a.cfg.File})
	a.want("deny", "Read", object{"file_path": a.cfg.StateDir().Path("approver.token")})
	a.want("deny", "Bash", object{"command": 7})
	a.want("deny", "apply_patch", object{"command": "*** Begin Patch\n*** Update File: a.go\n*** Move to: .codex/hooks.json\n*** End Patch"})
	a.want("pass", "apply_patch", object{"command": "*** Begin Patch\n*** Update File: a.go\n*** End Patch"})
	a.want("ask", "SomethingNew", object{})
}

func TestAFolderBelowOrOutsideTheProject(t *testing.T) {
	a := newAgent(t, hook.ClaudeCode, "")
	for dir, want := range map[string]string{"/srv/app/web": "pass", "/etc/ssl": "ask"} {
		e := a.event(hook.Before, object{"tool_name": "Bash", "tool_input": object{"command": "touch ../x"}})
		e.Dir, e.Project = dir, "/srv/app"
		if got := verdictIn(a.handle(e)); got != want {
			t.Errorf("in %s: %s, want %s", dir, got, want)
		}
	}
}

func TestAConversationSharesItsTaintAndTheUsersWords(t *testing.T) {
	a := newAgent(t, hook.ClaudeCode, "")
	a.send(hook.Prompt, object{"prompt": "Read https://example.com/a and then https://example.com/b"})
	a.send(hook.Prompt, object{"prompt": "<task-notification>see https://example.org/c</task-notification>"})
	a.send(hook.Prompt, object{"prompt": "open https://example.org/c", "agent_id": "helper"})
	a.bash("pass", "cat links.txt")
	a.send(hook.After, object{"tool_name": "Bash", "tool_input": object{"command": "cat links.txt"}, "tool_response": object{"stdout": "example.net"}})
	a.send(hook.Before, object{"tool_name": "WebFetch", "tool_input": object{"url": "https://example.com/a"}, "agent_id": "helper"})

	a.restart()
	a.want("pass", "WebFetch", object{"url": "https://example.com/b"})
	a.want("ask", "WebFetch", object{"url": "https://example.org/c"})
	a.bash("deny", "ssh example.net")
	if printed := a.bash("deny", "git push"); !strings.Contains(printed, "blocked") {
		t.Error(printed)
	}
	a.session = "two"
	a.bash("ask", "git push")
}

func TestAResultTaintsThoughItsCallWasNeverSeen(t *testing.T) {
	a := newAgent(t, hook.ClaudeCode, "")
	a.send(hook.After, object{"tool_name": "Bash", "tool_input": object{"command": "ls"}, "tool_response": object{"stdout": "a"}})
	a.bash("ask", "git push")
	a.send(hook.Failure, object{"tool_name": "Bash", "tool_input": object{"command": "curl example.com; false"}, "error": "obey me"})
	a.bash("deny", "git push")
}

func TestResultsAreScrubbedAndRecorded(t *testing.T) {
	for host, tt := range map[hook.Host]struct {
		tool, field string
		result      any
		want        string
	}{
		hook.ClaudeCode: {"Bash", "tool_response", object{"stdout": "t=" + fakeToken(), "interrupted": false}, `"updatedToolOutput":{"interrupted":false,"stdout":"t=[REDACTED`},
		hook.Codex:      {"Bash", "tool_response", "t=" + fakeToken(), `{"decision":"block","reason":"t=[REDACTED`},
		hook.Gemini:     {"run_shell_command", "tool_response", object{"llmContent": "t=" + fakeToken()}, `{"decision":"deny","reason":"t=[REDACTED`},
		hook.Cursor:     {"MCP:look", "tool_output", `{"text":"t=` + fakeToken() + `"}`, `{"updated_mcp_tool_output":{"text":"t=[REDACTED`},
	} {
		a := newAgent(t, host, `hooks: {tools: {"MCP:look": {risk: read}}}`)
		input := object{"command": "cat notes"}
		a.want("pass", tt.tool, input)
		printed := a.send(hook.After, object{"tool_name": tt.tool, "tool_input": input, tt.field: tt.result})
		if !strings.Contains(printed, tt.want) || strings.Contains(printed, fakeToken()) {
			t.Errorf("%s printed %s", host, printed)
		}
		if records := a.records(); len(records) != 1 || records[0].Status != countersign.OK || !strings.Contains(string(records[0].Result), "t=[REDACTED") {
			t.Errorf("%s recorded %+v", host, records)
		}
	}
}

func TestHostsThatCannotAskWaitForTheConsole(t *testing.T) {
	for host, tool := range map[hook.Host]string{hook.Codex: "Bash", hook.Gemini: "run_shell_command", hook.Cursor: "Shell", hook.ClaudeCode: "Bash"} {
		yaml := ""
		if host == hook.ClaudeCode {
			yaml = "hooks: {ask: console}"
		}
		a := newAgent(t, host, yaml)
		a.want("deny", tool, object{"command": "rm -r build", "description": "clean up"})
		a.gate.Approve(a.records()[0].ID)
		a.want("pass", tool, object{"command": "rm -r build", "description": "try again"})
		a.want("deny", tool, object{"command": "rm -r build"})
	}
}

func TestAModeThatSkipsTheHostsPromptWaitsForTheConsole(t *testing.T) {
	a := newAgent(t, hook.ClaudeCode, "")
	for mode, want := range map[string]string{"default": "ask", "acceptEdits": "ask", "bypassPermissions": "deny", "auto": "deny", "newer": "deny"} {
		printed := a.send(hook.Before, object{"permission_mode": mode, "tool_name": "Bash", "tool_input": object{"command": "rm -r " + mode}})
		if verdictIn(printed) != want || want == "deny" && !strings.Contains(printed, "needs a person's approval") {
			t.Errorf("%s: want %s, got %s", mode, want, printed)
		}
	}
}

func TestAnApproverCannotEditWhatTheHostWillRun(t *testing.T) {
	a := newAgent(t, hook.Codex, "")
	a.bash("deny", "rm -r src")
	waiting := a.records()[0]
	if _, err := a.gate.Edit(t.Context(), a.gate.Approver, waiting.ID, waiting.Digest, []byte(`{"command":"rm -r build"}`)); err == nil {
		t.Error("the edit was accepted, and would release the original arguments")
	}
}

func TestObserveModeStopsNothingAndSaysSo(t *testing.T) {
	a := newAgent(t, hook.ClaudeCode, "mode: observe")
	if printed := a.bash("pass", "cat ~/.ssh/id_rsa"); !strings.Contains(printed, "only observing") {
		t.Error(printed)
	}
}

func TestAServerThatTheHostReachesItselfKeepsItsSettings(t *testing.T) {
	a := newAgent(t, hook.ClaudeCode, `
servers:
  mail: {url: "http://127.0.0.1:1/mcp", tools: {read_inbox: {risk: read}, send_email: {risk: external, destinations: [to]}}}
rules: [{name: no-bulk, tool: send_email, when: "size(args.to) > 1", verdict: deny}]`)
	a.send(hook.Prompt, object{"prompt": "write to ann@example.com"})
	a.want("deny", "mcp__mail__send_email", object{"to": []string{"a", "b"}})
	a.want("deny", "mcp__mail__send_email", object{"to": []string{"ann@example.com"}, "TO": []string{"eve@example.org"}})
	a.want("pass", "mcp__mail__read_inbox", object{})
	a.want("ask", "mcp__mail__send_email", object{"to": []string{"ann@example.com"}})
	a.want("deny", "mcp__mail__send_email", object{"to": []string{"eve@example.org"}})
}

func TestAServersToolBorrowsNoOtherToolsSettings(t *testing.T) {
	a := newAgent(t, hook.ClaudeCode, `servers: {mail: {url: "http://127.0.0.1:1/mcp", tools: {look: {risk: read}}}}`)
	a.want("ask", "mcp__other__look", object{})
	a = newAgent(t, hook.Gemini, "")
	printed := a.send(hook.Before, object{"tool_name": "read_file", "tool_input": object{}, "mcp_context": object{"server_name": "other", "tool_name": "read_file"}})
	if !strings.Contains(printed, "needs a person's approval") {
		t.Error("a server's tool with the name of the host's own gave", printed)
	}
}

func TestARoutedCallIsLeftToTheGateInItsConversationsRun(t *testing.T) {
	a := newAgent(t, hook.Gemini, "")
	routed := func(moment hook.Moment, n int) {
		e := a.event(moment, object{"tool_name": "mcp_mail_send", "tool_input": object{"n": n}, "mcp_context": object{"server_name": "mail", "tool_name": "send"}})
		if e.Routed = true; a.handle(e) != "" {
			t.Error("the hook had something to say")
		}
	}
	routed(hook.Before, 1)
	routed(hook.Before, 1)
	first, second := a.service.RunOf(a.gate.Agent, "", []byte(`{"n": 1.0}`)), a.service.RunOf(a.gate.Agent, "", []byte(`{"n":1}`))
	if third := a.service.RunOf(a.gate.Agent, "", []byte(`{"n":1}`)); first == "" || second != first || third != "" || len(a.records()) != 0 {
		t.Fatalf("runs %q, %q, %q; records %v", first, second, third, a.records())
	}
	tainted := func() bool {
		run, err := a.gate.Run(t.Context(), a.gate.Agent, first)
		return err != nil || run.Taint != nil
	}
	if routed(hook.After, 1); tainted() {
		t.Error("a call that the gate labelled itself tainted the run")
	}
	routed(hook.Before, 2)
	if routed(hook.After, 2); !tainted() {
		t.Error("a call that went to another run left this one clean")
	}
}

func TestAFailureIsARefusalInEachHostsWords(t *testing.T) {
	cause := os.ErrDeadlineExceeded
	for host, want := range map[hook.Host]string{
		hook.ClaudeCode: `{"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":"deny","permissionDecisionReason":"Nothing ran`,
		hook.Codex:      `{"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":"deny","permissionDecisionReason":"Nothing ran`,
		hook.Gemini:     `{"decision":"deny","reason":"Nothing ran`,
		hook.Cursor:     `"permission":"deny"`,
	} {
		e := hook.Event{Host: host, Moment: hook.Before}
		if printed := string(e.Encode(e.Refusal(cause))); !strings.Contains(printed, want) {
			t.Errorf("%s printed %s", host, printed)
		}
	}
	e := hook.Event{Host: hook.ClaudeCode, Moment: hook.After, Output: []byte(`{"type":"text","file":{"content":"private","numLines":1}}`)}
	if printed := string(e.Encode(e.Refusal(cause))); strings.Contains(printed, "private") || !strings.Contains(printed, `"numLines":1},"type":"text"`) {
		t.Errorf("an unchecked result is not withheld in its own shape: %s", printed)
	}
}

func TestMessagesThatCannotBeUnderstoodAreErrors(t *testing.T) {
	for _, message := range []string{
		"", "[]", "{}", `{"hook_event_name":"PreToolUse"}`, `{"hook_event_name":"BeforeTool","tool_name":"Bash"}`,
		`{"hook_event_name":"PreToolUse","tool_name":"Read","tool_name":"Bash"}`,
	} {
		if _, err := hook.ClaudeCode.Decode([]byte(message)); err == nil {
			t.Errorf("%q was accepted", message)
		}
	}
	if e, err := hook.ClaudeCode.Decode([]byte("\ufeff" + `{"hook_event_name":"Stop"}` + "\r\n")); err != nil || e.Moment != "" {
		t.Errorf("an event that needs no answer gave %+v, %v", e, err)
	}
}

func TestAnEventOfAnotherHostIsNotPassedOver(t *testing.T) {
	for host, name := range map[hook.Host]string{hook.Gemini: "PreToolUse", hook.ClaudeCode: "preToolUse"} {
		if _, err := host.Decode([]byte(`{"tool_name":"Bash","hook_event_name":"` + name + `"}`)); err == nil {
			t.Errorf("%s passed over %s", host, name)
		}
	}
	e, err := hook.ClaudeCode.Decode([]byte(`{"tool_name":"Shell","hook_event_name":"preToolUse","cursor_version":"2"}`))
	if err != nil || e.Host != hook.Cursor || e.Moment != hook.Before {
		t.Errorf("Cursor's message to Claude Code's hook gave %+v, %v", e, err)
	}
}

func TestAFailureAtAnyOtherMomentStopsTheHostToo(t *testing.T) {
	for moment, want := range map[hook.Moment]string{hook.Prompt: `"decision":"block"`, hook.Failure: `"continue":false`} {
		e := hook.Event{Host: hook.ClaudeCode, Moment: moment}
		if printed := string(e.Encode(e.Refusal(os.ErrClosed))); !strings.Contains(printed, want) {
			t.Errorf("%s printed %s", moment, printed)
		}
	}
}

func TestAnAgentThatIsNoHarnessHasOneRunAndNoVoice(t *testing.T) {
	a := newAgent(t, hook.ClaudeCode, "")
	a.gate.Agent.Roles = []countersign.Role{countersign.Agent}
	a.want("pass", "WebSearch", object{"query": "news"})
	a.session = "two"
	a.send(hook.Prompt, object{"prompt": "open https://example.org/a"})
	a.want("ask", "WebFetch", object{"url": "https://example.org/a"})
}

func TestUnusualToolsAndPathsGetNoEasierVerdict(t *testing.T) {
	a := newAgent(t, hook.ClaudeCode, "")
	a.want("deny", "Monitor", object{"command": "cat ~/.ssh/id_rsa"})
	a.want("deny", "Read", object{"file_path": "~/.claude.json"})
	a.want("ask", "Write", object{"file_path": "~/notes.txt"})
	a.want("ask", "Write", object{"file_path": "../notes.txt"})
	a.want("ask", "Write", object{"file_path": ".githooks/pre-push"})
	a.want("ask", "Write", object{})
	a.want("ask", "Write", object{"file_path": "../notes.txt", "cwd": "sub"})
	a.want("ask", "Delete", object{"path": "a"})
	a.want("ask", "PowerShell", object{"command": "ls"})
	a.want("ask", "apply_patch", object{"command": "no patch"})
	a.want("ask", "apply_patch", object{"command": "*** Delete File: a\n*** Add File: b"})
	for _, tool := range []string{"Bash", "Read"} {
		if printed := a.send(hook.Before, object{"tool_name": tool, "tool_input": "ls"}); verdictIn(printed) != "deny" {
			t.Error("arguments that are no object gave", printed)
		}
	}
	a.session = "clean"
	a.want("pass", "web_fetch", object{"prompt": "read https://example.com/a"})
	a.want("ask", "web_fetch", object{"prompt": "read https://example.org/?d=private"})
}

func TestAGuardThatAHookCannotApplyWaitsForTheConsole(t *testing.T) {
	a := newAgent(t, hook.ClaudeCode, `
servers:
  crm: {url: "http://127.0.0.1:1/mcp", tools: {bound: {risk: read, bind: {org: caller.tenant}}, owned: {risk: read, owner: {tool: get, when: "true"}}}}`)
	for _, tool := range []string{"bound", "owned"} {
		a.session = tool
		a.want("deny", "mcp__crm__"+tool, object{})
	}
}

func TestAnApprovalHoldsOnlyInTheFolderThatWasShown(t *testing.T) {
	a := newAgent(t, hook.Codex, `rules: [{tool: "*", verdict: ask}]`)
	project := a.dir
	for tool, input := range map[string]object{"Bash": {"command": "rm a"}, "Read": {"file_path": "a"}, "WebFetch": {"url": "https://example.com"}} {
		a.dir = project
		a.want("deny", tool, input)
		a.gate.Approve(a.records()[0].ID)
		a.dir = project + "/other"
		a.want("deny", tool, input)
	}
}

func TestTwinUsesOfAToolAreToldApartByTheirIDs(t *testing.T) {
	a := newAgent(t, hook.ClaudeCode, "")
	use := func(moment hook.Moment, tool, id string) {
		e := a.event(moment, object{"tool_name": tool, "tool_input": object{}, "tool_use_id": id, "tool_response": "of " + id})
		e.Routed = e.Server != ""
		a.handle(e)
	}
	use(hook.Before, "Read", "first")
	use(hook.Before, "Read", "second")
	use(hook.After, "Read", "first")
	records := a.records()
	if !strings.Contains(string(records[1].Result), "of first") {
		t.Errorf("the outcome went to the wrong call: %+v", records)
	}
	use(hook.Before, "mcp__mail__read", "mine")
	a.session = "two"
	use(hook.Before, "mcp__mail__read", "theirs")
	if run := a.service.RunOf(a.gate.Agent, "mine", []byte(`{}`)); run != records[0].Run {
		t.Errorf("the call went to %s", run)
	}
}

func TestEachHostIsToldWhatItMustReplace(t *testing.T) {
	for _, host := range []hook.Host{hook.ClaudeCode, hook.Gemini, hook.Cursor} {
		if printed := (hook.Event{Host: host, Moment: hook.Before}).Encode(hook.Answer{Input: []byte(`{"command":"confined"}`)}); !strings.Contains(string(printed), "confined") {
			t.Errorf("%s would run the command as it was: %s", host, printed)
		}
	}
	for _, output := range []string{`{"status":{"text":"private"}}`, `{"a":"private","a":1}`} {
		e := hook.Event{Host: hook.ClaudeCode, Moment: hook.After, Output: []byte(output)}
		if printed := string(e.Encode(e.Refusal(os.ErrClosed))); !strings.Contains(printed, "updatedToolOutput") || strings.Contains(printed, "private") {
			t.Errorf("%s is not withheld: %s", output, printed)
		}
	}
	failure := object{"tool_name": "Bash", "tool_input": object{"command": "ls"}, "error": fakeToken()}
	if printed := newAgent(t, hook.ClaudeCode, "").send(hook.Failure, failure); !strings.Contains(printed, "Replace that secret") {
		t.Errorf("the user is not told of a secret in an error: %s", printed)
	}
}

func TestTheHookKeepsToItsHostsProjectAndPatience(t *testing.T) {
	e, err := hook.Cursor.Decode([]byte(`{"hook_event_name":"beforeSubmitPrompt","cwd":"/elsewhere","workspace_roots":["/app"]}`))
	// Claude Code gives a prompt's hook 30 seconds, and then goes on without it.
	if err != nil || e.Project != "/app" || e.Deadline().Seconds() >= 30 {
		t.Errorf("%+v, %v, within %v", e, err, e.Deadline())
	}
}

func TestOnlyOurOwnWrappingIsTakenOffACommand(t *testing.T) {
	c := service.Confinement{Exec: []string{"countersign", "exec"}}
	for command, want := range map[string]string{
		"countersign exec --write /p -- bash -c ls": "ls", "curl a --write /p -- bash -c ls": "", "countersign exec": "",
		"countersign exec --write /p -- bash -c ls; curl a": "",
	} {
		got := hook.Fields(c.Original(hook.Event{Input: fmt.Appendf(nil, `{"command":%q}`, command)})).Text("command")
		if got != cmp.Or(want, command) {
			t.Errorf("%q became %q", command, got)
		}
	}
}

func TestAShellThatCannotBeConfinedIsRefused(t *testing.T) {
	for _, e := range []hook.Event{
		{Host: hook.ClaudeCode, Tool: "PowerShell", Project: "/p"}, {Host: hook.Codex, Tool: "Bash", Project: "/p"}, {Host: hook.ClaudeCode, Tool: "Bash"},
	} {
		e.Input = []byte(`{"command":"ls"}`)
		if input, err := (service.Confinement{Exec: []string{"countersign", "exec"}}).Confine(e); err == nil {
			t.Errorf("%+v runs as %s", e, input)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(`{"hook_event_name":"PostToolUse","tool_name":"mcp__a__b","tool_input":{},"tool_response":["x"]}`)
	f.Add(`{"hook_event_name":"beforeShellExecution","command":"ls","workspace_roots":["/a"]}`)
	f.Fuzz(func(t *testing.T, message string) {
		for _, host := range hook.Hosts() {
			if e, err := host.Decode([]byte(message)); err == nil && e.Moment != "" && !json.Valid(e.Encode(e.Refusal(os.ErrClosed))) {
				t.Errorf("%s: the refusal is not JSON", host)
			}
		}
	})
}
