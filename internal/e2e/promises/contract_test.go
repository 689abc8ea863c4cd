package promises_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/countersign-dev/countersign/internal/e2e"
	"github.com/countersign-dev/countersign/internal/needs"
	"github.com/countersign-dev/countersign/internal/scripted"
	"github.com/countersign-dev/countersign/internal/state"
)

const (
	agentToken    = "agent-token"
	approverToken = "dana-token"

	sampleConfig = `
state: ./state
database: ${DATABASE_URL:-}
listen: {agents: "127.0.0.1:0", console: "127.0.0.1:0"}
taint: guarded
approvals: {hold: 10ms, expire: 24h}
budgets: {calls: 5000, external_calls: 10, repeats: 20, calls_per_second: 1000}
model: {provider: anthropic, name: claude-sonnet-5-6, url: %q, key: "${ANTHROPIC_API_KEY}"}
callers:
  - {name: assistant, tenant: acme, roles: [agent, harness], token: "${AGENT_TOKEN}"}
  - {name: dana, tenant: acme, roles: [approver], token: "${DANA_TOKEN}"}
rules:
  - {name: no-bulk-mail, tool: send_email, when: 'size(args.to) > 20', verdict: deny}
  - {name: no-push, shell: "git push *", verdict: deny}
`
	sampleServers = `
servers:
  mail:
    url: %s
    tools:
      read_inbox: {risk: read, output: untrusted}
      send_email: {risk: external, output: trusted, destinations: [to, cc]}
      "*": {risk: irreversible}
`
)

// A newcomer has the sample config in a file of their own. Only the server has its variables.
type newcomer struct {
	*e2e.Install
	t     *testing.T
	model *model
}

func newNewcomer(t *testing.T, servers string) newcomer {
	n := newcomer{e2e.New(t, ""), t, newModel(t)}
	n.Config, n.State = n.Write("gate.yaml", fmt.Sprintf(sampleConfig, n.model.url)+servers), state.Dir(filepath.Join(n.Home, "state"))
	bare := []string{"HOME=" + n.Home, "PATH=" + os.Getenv("PATH")}
	n.Env = append([]string{"AGENT_TOKEN=" + agentToken, "DANA_TOKEN=" + approverToken, "ANTHROPIC_API_KEY=test"}, bare...)
	n.Start("serve", "--config", "gate.yaml")
	n.Env = bare
	return n
}

// agent sends a POST as `curl -d` does, or a GET if there is no body.
func (n newcomer) agent(path, body string, headers ...string) e2e.Reply {
	return e2e.Send(n.t, methodFor(body), n.Agents+path, agentToken, body, append([]string{"Content-Type", "application/x-www-form-urlencoded"}, headers...)...)
}

func (n newcomer) approver(path, body string) e2e.Reply {
	return e2e.Send(n.t, methodFor(body), n.Console+path, approverToken, body)
}

func methodFor(body string) string {
	if body == "" {
		return http.MethodGet
	}
	return http.MethodPost
}

func TestTheRoutesHaveTheirPublishedShapes(t *testing.T) {
	t.Parallel()
	o := newOffice(t)
	n := newNewcomer(t, fmt.Sprintf(sampleServers, o.url))
	answers(t, 200, e2e.Send(t, http.MethodGet, n.Console+"/healthz", "", ""))
	answers(t, 401, e2e.Send(t, http.MethodGet, n.Agents+"/v1/tools", "", ""))
	tools := answers(t, 200, n.agent("/v1/tools", ""), "tools.0.name", "tools.0.inputSchema")
	same(t, tools.Get(`tools.#(name=="unclassed").risk`), "irreversible")
	lacks(t, tools.Body, "save_note")

	run := answers(t, 200, n.agent("/v1/runs", `{"user_request":"Write to kim@example.com"}`), "id").Get("id")
	call := func(tool, arguments, key string) e2e.Reply {
		return n.agent("/v1/calls", fmt.Sprintf(`{"run":%q,"tool":%q,"arguments":%s,"idempotency_key":%s}`, run, tool, arguments, key))
	}
	is(t, "ok", call("read_inbox", `{}`, "null"))
	is(t, "invalid", call("no_such_tool", `{}`, "null"))
	is(t, "invalid", call("erase", `{"n":"1"}`, "null"))
	is(t, "denied", call("send_email", `{"to":[`+strings.Repeat(`"kim@example.com",`, 20)+`"kim@example.com"]}`, "null"))
	blocked := is(t, "blocked", call("send_email", `{"to":["kim@example.com"],"cc":["`+stranger+`"]}`, "null"))
	pending := is(t, "pending", call("send_email", `{"to":["kim@example.com"]}`, `"k"`))
	is(t, "invalid", call("send_email", `{"to":["lee@example.com"]}`, `"k"`))
	is(t, "pending", n.agent("/v1/calls/"+pending+"?wait=0.01", ""))

	inbox := answers(t, 200, n.approver("/v1/approvals", ""), "approvals.1.tool", "approvals.1.arguments.to", "approvals.1.preview")
	same(t, inbox.Get("approvals.#.status"), `["pending","blocked"]`)
	decide := func(id, fields string) e2e.Reply {
		return n.approver("/v1/approvals/"+id, fmt.Sprintf(`{"digest":%q,%s}`, inbox.Get(`approvals.#(id=="`+id+`").digest`), fields))
	}
	answers(t, 409, n.approver("/v1/approvals/"+pending, `{"approve":true,"digest":"wrong"}`))
	answers(t, 200, decide(pending, `"approve":true,"override":false,"reason":null`))
	answers(t, 200, decide(pending, `"approve":true`))
	answers(t, 409, decide(pending, `"approve":false`))
	is(t, "ok", n.agent("/v1/calls/"+pending+"?wait=60s", ""))
	same(t, is(t, "ok", call("send_email", `{"to":["kim@example.com"]}`, `"k"`)), pending)
	answers(t, 409, decide(blocked, `"approve":true`))
	same(t, o.got("send_email"), `{"to":["kim@example.com"]}`)
	answers(t, 200, decide(blocked, `"approve":true,"override":true`))
	is(t, "ok", n.agent("/v1/calls/"+blocked+"?wait=60s", ""))

	// One MCP client does all that its revision asks, and one sends the call alone.
	hello := answers(t, 200, n.agent("/mcp", `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18",`+
		`"capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`), "result.capabilities.tools")
	proper := []string{"Content-Type", "application/json", "Accept", "application/json, text/event-stream",
		"MCP-Protocol-Version", "2025-06-18", "Mcp-Session-Id", hello.Header.Get("Mcp-Session-Id")}
	answers(t, 202, n.agent("/mcp", `{"jsonrpc":"2.0","method":"notifications/initialized"}`, proper...))
	answers(t, 200, n.agent("/mcp", `{"jsonrpc":"2.0","id":2,"method":"tools/list"}`, proper...), "result.tools.0.inputSchema")
	held := mcpAnswer(n.agent("/mcp", toolsCall("erase", `{}`), proper...).Body)
	same(t, held.status, "pending")
	same(t, mcpAnswer(n.agent("/mcp", toolsCall("erase", `{}`)).Body).id, held.id)
	same(t, mcpAnswer(n.agent("/mcp", toolsCall("send_email", `{"to":["x@example.net"]}`), "Countersign-Run", run).Body).status, "blocked")

	for _, token := range []string{"", approverToken} {
		calls := n.Must(token, "audit", "export", "--config", "gate.yaml")
		same(t, gjson.Get(calls, "..#.call|#").Int(), int64(strings.Count(calls, "\n")))
		has(t, calls, blocked, pending, held.id)
		lacks(t, calls, agentToken)
		has(t, n.Must(token, "audit", "verify", "--config", "gate.yaml"), "intact")
	}
}

func TestTheChatHasItsPublishedShapes(t *testing.T) {
	t.Parallel()
	n := newNewcomer(t, "")
	fields := []string{"sessionId", "notes", "status", "text", "actions"}
	n.model.set(scripted.Use("save_note", `{"title":"Milk","text":"Two litres"}`))
	chat := answers(t, 200, n.approver("/api/safe-agent", `{"sessionId":null,"message":"Note it."}`), fields...)
	same(t, chat.Get("[status,text,notes.0.title,actions]"), `["done","That is all.","Milk",[]]`)

	session := `{"sessionId":"` + chat.Get("sessionId") + `",`
	n.model.set(scripted.Use("delete_note", `{"id":"1"}`))
	chat = answers(t, 200, n.approver("/api/safe-agent", session+`"message":"Delete it."}`), fields...)
	same(t, chat.Get("[status,actions.0.name,actions.0.input]"), `["needs_approval","delete_note",{"id":"1"}]`)
	answers(t, 409, n.approver("/api/safe-agent", session+`"message":"Well?"}`))
	decision := session + fmt.Sprintf(`"id":%q,"digest":%q,"approve":true}`, chat.Get("actions.0.id"), chat.Get("actions.0.digest"))
	answers(t, 403, e2e.Send(t, http.MethodPost, n.Console+"/api/safe-agent/decision", agentToken, decision))
	same(t, answers(t, 200, n.approver("/api/safe-agent/decision", decision), fields...).Get("[status,notes]"), `["done",[]]`)
	answers(t, 404, n.approver("/api/safe-agent/decision", decision))
}

func TestTheClientCommandsNeedOnlyTheConfigAndAToken(t *testing.T) {
	t.Parallel()
	n := newNewcomer(t, "")
	for _, token := range []string{"", agentToken} {
		for command, want := range map[string]string{"ls": "", "ls && git push": "deny", "rm -rf src": "ask"} {
			event := fmt.Sprintf(`{"session_id":"s","cwd":%q,"hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":%q}}`, n.Home, command)
			out := n.Pipe(event, token, "hook", "claude-code", "--config", "gate.yaml")
			if out.Code != 0 || gjson.Get(out.Stdout, "hookSpecificOutput.permissionDecision").Str != want {
				t.Errorf("%s: want %q, got %+v", command, want, out)
			}
		}
		same(t, mcpAnswer(n.Pipe(toolsCall("list_notes", `{}`), token, "stdio", "--config", "gate.yaml").Stdout).status, "ok")
	}
	has(t, n.Must(approverToken, "runs", "--config", "gate.yaml"), "acme/assistant")
	n.Must(approverToken, "approvals", "--config", "gate.yaml")
	has(t, n.Run("", "approvals", "--config", "gate.yaml").Stderr, "COUNTERSIGN_TOKEN")

	needs.Program(t, "bwrap")
	n.Write("in/a", "text")
	n.Write("out/.keep", "")
	n.Must("", "exec", "--config", "gate.yaml", "--read", "in", "--write", "out", "--", "cp", "in/a", "out/a")
	fileHolds(t, filepath.Join(n.Home, "out", "a"), "text")
}

func fileHolds(t *testing.T, path, want string) {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	same(t, string(data), want)
}
