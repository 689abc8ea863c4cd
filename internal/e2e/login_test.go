package e2e_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/e2e"
	"github.com/countersign-dev/countersign/internal/mcp/oauth/oauthtest"
)

func TestLoginGivesARunningServerTokensThatNoAgentSees(t *testing.T) {
	t.Parallel()
	remote := oauthtest.New(t)
	in := e2e.Serve(t, e2e.Callers+fmt.Sprintf("servers:\n  remote: {url: %q, tools: {whoami: {risk: read}}}\nbudgets: {repeats: 100000}\n", remote.MCP))
	if !strings.Contains(in.Log(), "countersign login remote") {
		t.Errorf("the server does not say how to sign in:\n%s", in.Log())
	}

	login := in.Command("", "login", "remote")
	login.Stdout = nil
	out, err := login.StdoutPipe()
	if err != nil || login.Start() != nil {
		t.Fatal("login did not start", err)
	}
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if page := strings.TrimSpace(lines.Text()); strings.HasPrefix(page, "http") {
			e2e.Send(t, http.MethodGet, e2e.Send(t, http.MethodGet, page, "", "").Header.Get("Location"), "", "")
			break
		}
	}
	if rest, _ := io.ReadAll(out); login.Wait() != nil {
		t.Fatalf("login failed: %s", rest)
	}

	whoami := func() e2e.Reply {
		in.Agent("bot").Post("/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`)
		return in.Agent("bot").Post("/mcp", `{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"whoami"}}`)
	}
	works := func() bool {
		got := whoami()
		if strings.Contains(got.Body, "you sent fake") {
			t.Fatalf("the agent saw the token: %s", got)
		}
		return got.Get("result._meta.countersign/status") == "ok"
	}
	e2e.Eventually(t, "the tool works", works)
	remote.Change(func(s *oauthtest.State) { s.Access = "revoked" })
	e2e.Eventually(t, "the tool works with a refreshed token", works)
	in.Kill()
	in.Start()
	if log := in.Must(e2e.Token("root"), "audit", "export") + in.Log(); !works() || remote.State().Refreshes != 1 || strings.Contains(log, "you sent fake") {
		t.Errorf("after a restart: %s, %d refreshes, log:\n%s", whoami(), remote.State().Refreshes, log)
	}

	in.Must("", "login", "remote", "--forget")
	e2e.Eventually(t, "the agent is told to sign in", func() bool { return strings.Contains(whoami().Body, "countersign login remote") })
}
