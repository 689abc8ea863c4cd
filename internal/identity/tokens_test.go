package identity_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/e2e"
)

func tokens(in *e2e.Install, args ...string) string {
	return strings.TrimSpace(in.Must(e2e.Token("root"), append([]string{"tokens"}, args...)...))
}

func TestATokenWorksFromCreationUntilRotationOrRevocation(t *testing.T) {
	t.Parallel()
	in := e2e.Serve(t, e2e.Callers)
	first := tokens(in, "create", "ci", "--role", "agent,harness", "--tenant", "globex", "--for", "90d")
	want(t, me(t, in.Agents, first), 200, `{"name":"ci","tenant":"globex","roles":["agent","harness"]}`)
	want(t, me(t, in.Console, first), 403)
	second := tokens(in, "rotate", "ci", "--tenant", "globex")
	third := tokens(in, "rotate", "ci", "--tenant", "globex", "--overlap", "1h")
	want(t, me(t, in.Agents, first), 401)
	want(t, me(t, in.Agents, second), 200)
	want(t, me(t, in.Agents, third), 200)

	want(t, in.Agent("bot").Call("", "save_note", fmt.Sprintf(`{"title":"a","text":%q}`, "it is "+first)), 200)
	if read := in.Agent("bot").Call("", "list_notes", "{}"); strings.Contains(read.Body, first) {
		t.Errorf("a token reached the model: %v", read)
	}
	kept := tokens(in, "list") + tokens(in, "list", "--json") + in.Log()
	if !strings.Contains(kept, "in 89d") {
		t.Errorf("the list lacks the token:\n%s", kept)
	}
	tokens(in, "revoke", "ci", "--tenant", "globex")
	want(t, me(t, in.Agents, second), 401)
	want(t, me(t, in.Agents, third), 401)
	want(t, in.Approver("root").Get("/v1/audit"), 200, "token-created", "token-rotated", "token-revoked")
	files, _ := filepath.Glob(in.State.Database() + "*")
	for _, file := range files {
		data, err := os.ReadFile(file)
		check(t, err)
		kept += string(data)
	}
	if len(files) == 0 || strings.Contains(kept, second) || strings.Contains(kept, third) {
		t.Errorf("a secret is in the list, the log or %v", files)
	}

	brief := tokens(in, "create", "brief", "--for", "1s")
	e2e.Eventually(t, "the token expires", func() bool { return me(t, in.Agents, brief).Status == 401 })
}

func TestOnlyAnAdminMakesTokensAndOnlySoundOnes(t *testing.T) {
	t.Parallel()
	in := e2e.Serve(t, e2e.Callers)
	tokens(in, "create", "ci")
	for args, text := range map[string]string{
		"create both --role agent,approver": "could approve its own calls", "create x --role owner": "unknown role",
		"create Dana --role approver": "already has a caller", "create chat": "already has a caller", "create CI --role approver": "has a token already",
		"create vic@acme.example --role approver": "cannot pose", "create jwt:desktop": "cannot pose",
		"create x --role approver --user *": "only an agent", "create x --user ci": "name of an agent", "create x --for 0s": "no time at all",
		"create ..": "1 to 64", "create " + strings.Repeat("x", 65): "1 to 64",
		"rotate ci --overlap 31d": "at most 30d", "rotate nobody": "no stored token", "revoke dana": "changed there",
	} {
		if out := in.Run(e2e.Token("root"), strings.Fields("tokens "+args)...); out.Code != 1 || !strings.Contains(out.Stderr, text) {
			t.Errorf("%s: %+v", args, out)
		}
	}
	want(t, in.Approver("root").Post("/v1/tokens", `{"name":"x","roles":[]}`), 422, "needs a role")
	dana := in.Approver("dana")
	for _, reply := range []e2e.Reply{
		dana.Get("/v1/tokens"), dana.Post("/v1/tokens", `{"name":"x","roles":["approver"]}`), dana.Post("/v1/tokens/ci/rotate", "{}"), dana.Delete("/v1/tokens/ci"),
	} {
		want(t, reply, 403, "role admin")
	}
}

func TestRevokingATokenEndsItsSession(t *testing.T) {
	t.Parallel()
	in := e2e.Serve(t, e2e.Callers)
	b := newBrowser(t, in.Console)
	b.key = b.send(http.MethodPost, "/v1/session", fmt.Sprintf(`{"token":%q}`, tokens(in, "create", "fay", "--role", "approver"))).Get("key")
	want(t, b.get("/v1/me"), 200, "fay")
	tokens(in, "revoke", "fay")
	want(t, b.get("/v1/me"), 401)
}

func TestARevokedCallersCallDoesNotRunWhenApproved(t *testing.T) {
	t.Parallel()
	in := e2e.Serve(t, e2e.Callers)
	ids := map[string]string{"bot": pendingDelete(t, in, e2e.Token("bot"))}
	for _, name := range []string{"rotated", "revoked", "replaced"} {
		ids[name] = pendingDelete(t, in, tokens(in, "create", name))
	}
	tokens(in, "rotate", "rotated")
	tokens(in, "revoke", "revoked")
	tokens(in, "revoke", "replaced")
	tokens(in, "create", "replaced")
	in.Configure(strings.Replace(e2e.Callers, "- {name: bot,", "# ", 1))
	e2e.Eventually(t, "bot has left the config", func() bool { return in.Agent("bot").Get("/v1/me").Status == 401 })
	for name, id := range ids {
		want(t, in.Approver("dana").Decide(id, true), 200)
		if call := in.Approver("dana").Await(id); name == "rotated" {
			want(t, call, 200, `"status":"ok"`)
		} else {
			want(t, call, 200, `"status":"denied"`, "caller-revoked")
		}
	}
}

func TestARuleNamesWhoApprovesHowManyAndNotTheUser(t *testing.T) {
	t.Parallel()
	in := e2e.Serve(t, e2e.Callers+`rules: [{name: two, tool: delete_note, verdict: ask, approvers: [dana, erin, fay], quorum: 2, not_self: true}]`)
	fay := tokens(in, "create", "fay", "--role", "approver")
	id := pendingDelete(t, in, tokens(in, "create", "helper", "--user", "Dana"))
	want(t, in.Approver("erin").Get("/v1/approvals"), 200, `"signers":[{"approvers":["dana","erin","fay"],"quorum":2,"not_self":true}]`)
	for _, step := range []struct{ token, command, text string }{
		{fay, "show", "2 of: dana, erin, fay, but not the agent's own user"},
		{e2e.Token("dana"), "approve", "does not let dana approve"},
		{e2e.Token("root"), "approve", "does not let root approve"},
		{e2e.Token("erin"), "approve --allow-for 1h", "countersign: "},
		{e2e.Token("erin"), "approve", "needs another approver"},
		{e2e.Token("erin"), "approve", "needs another approver"},
		{fay, "approve --wait 60s", "Its status is ok"},
	} {
		if out := in.Run(step.token, strings.Fields("approvals "+step.command+" "+id)...); !strings.Contains(out.Stdout+out.Stderr, step.text) {
			t.Errorf("want %q: %+v", step.text, out)
		}
	}
}
