package identity_test

import (
	"encoding/base64"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/auth"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/e2e"
	"github.com/countersign-dev/countersign/internal/identity"
	"github.com/countersign-dev/countersign/internal/identity/identitytest"
)

type claims = identitytest.Claims

const saveOverMCP = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"save_note","arguments":{"title":"a","text":"b"}}}`

func TestAJWTMustBeSignedForThisServer(t *testing.T) {
	t.Parallel()
	provider := identitytest.New(t)
	in := e2e.Serve(t, e2e.Callers+provider.Config())
	audience := in.Agents + "/mcp"
	for _, c := range []struct {
		changes claims
		status  int
		text    string
	}{
		{nil, 200, `{"name":"jwt:desktop","tenant":"acme","roles":["agent"],"user":"uma@acme.example"}`},
		{claims{"scope": nil, "scp": []string{"tools", "runs"}, "aud": []string{"other", audience}}, 200, `"roles":["agent","harness"]`},
		{claims{"scope": "tools approver admin", "groups": []string{"approvers", "admins"}}, 200, `"roles":["agent"],`},
		{claims{"client_id": "assistant", "sub": "assistant", "email": nil}, 200, `{"name":"jwt:assistant","tenant":"acme","roles":["agent"]}`},
		{claims{"scope": "openid"}, 403, "gives no role"},
		{claims{"aud": "https://other.example/mcp"}, 401, "another service"},
		{claims{"aud": nil}, 401, "another service"},
		{claims{"aud": identitytest.ClientID}, 401, "issued for the console"},
		{claims{"client_id": identitytest.ClientID}, 401, "issued for the console"},
		{claims{"iss": "https://other.example"}, 401, "not a valid token"},
		{claims{"exp": time.Now().Add(-time.Second).Unix()}, 401, "expired"},
		{claims{"exp": nil}, 401, "expired"},
		{claims{"nbf": time.Now().Add(time.Hour).Unix()}, 401, "not a valid token"},
		{claims{"email": nil}, 401, "for whom"},
		{claims{"email": "*"}, 401, "is not a name"},
		{claims{"email": "Assistant"}, 401, "name of an agent"},
		{claims{"email_verified": false}, 401, "not verified"},
		{claims{"org": nil}, 401, "org.id"},
	} {
		want(t, me(t, in.Agents, provider.AccessToken(audience, c.changes)), c.status, c.text)
	}
	good := provider.AccessToken(audience, nil)
	unsigned := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + strings.Split(good, ".")[1] + "."
	want(t, me(t, in.Agents, unsigned), 401, "not a valid token")
	want(t, me(t, in.Agents, identitytest.New(t).AccessToken(audience, claims{"iss": provider.URL})), 401, "not a valid token")
	want(t, me(t, in.Console, good), 401)
	want(t, e2e.Send(t, http.MethodPost, in.Console+"/v1/session", "", fmt.Sprintf(`{"token":%q}`, good)), 401)

	brief := provider.AccessToken(audience, claims{"exp": time.Now().Add(3 * time.Second).Unix()})
	began := time.Now()
	e2e.Eventually(t, "a token that was accepted expires", func() bool { return me(t, in.Agents, brief).Status == 401 })
	if waited := time.Since(began); waited >= time.Minute {
		t.Errorf("it was accepted for as long as its check was kept: %v", waited)
	}
}

func TestARefusalLeadsAnMCPClientToTheProvider(t *testing.T) {
	t.Parallel()
	provider := identitytest.New(t)
	in := e2e.Serve(t, provider.Config())
	metadata := in.Agents + "/.well-known/oauth-protected-resource/mcp"
	post := func(token string) e2e.Reply {
		return e2e.Send(t, http.MethodPost, in.Agents+"/mcp", token, saveOverMCP, "Accept", "application/json, text/event-stream")
	}
	for token, fault := range map[string]string{
		"": "", "a.b.c": `, error="invalid_token"`, provider.AccessToken(in.Agents, claims{"scope": ""}): `, error="insufficient_scope"`,
	} {
		if got := post(token).Header.Get("WWW-Authenticate"); got != `Bearer realm="countersign"`+fault+`, resource_metadata="`+metadata+`", scope="tools"` {
			t.Errorf("%.10q: got %s", token, got)
		}
	}
	found := want(t, e2e.Send(t, http.MethodGet, metadata, "", ""), 200, `"authorization_servers":["`+provider.URL+`"]`)
	want(t, post(provider.AccessToken(found.Get("resource"), nil)), 200, `"countersign/status":"ok"`)
}

func TestKeysFollowTheProviderWithoutAFetchForEachBadToken(t *testing.T) {
	t.Parallel()
	provider := identitytest.New(t)
	in := e2e.Serve(t, provider.Config())
	began, old := time.Now(), provider.AccessToken(in.Agents, nil)
	for range 50 {
		want(t, me(t, in.Agents, "a.b.c"), 401)
	}
	if fetches := provider.KeyFetches.Load(); fetches > 1+int64(time.Since(began)/time.Second) {
		t.Errorf("the keys were fetched %d times in %v", fetches, time.Since(began))
	}
	provider.ReplaceKey()
	e2e.Eventually(t, "the new key works", func() bool { return me(t, in.Agents, provider.AccessToken(in.Agents, nil)).Status == 200 })
	want(t, me(t, in.Agents, old), 401)
}

func TestOnlyATrustedCallerNamesItsUser(t *testing.T) {
	t.Parallel()
	provider := identitytest.New(t)
	const portal, header = "fake-token-of-the-portal", identity.UserHeader
	in := e2e.Serve(t, e2e.Callers+`  - {name: portal, tenant: acme, roles: [agent], user: "*", token: `+portal+`}`+provider.Config())
	jwt := provider.AccessToken(in.Agents, nil)
	want(t, me(t, in.Agents, portal, header, "Uma@acme.example"), 200, `"user":"uma@acme.example"`)
	want(t, me(t, in.Agents, portal), 400, header)
	want(t, me(t, in.Agents, portal, header, "*"), 400, "is not a name")
	want(t, me(t, in.Agents, portal, header, ""), 400, "is not a name")
	want(t, me(t, in.Agents, portal, header, "bot"), 400, "name of an agent")
	want(t, me(t, in.Agents, e2e.Token("assistant"), header, "uma@acme.example"), 403, "may not name")
	want(t, me(t, in.Agents, jwt, header, "vic@acme.example"), 403, "may not name")
	want(t, me(t, in.Agents, jwt, header, "uma@acme.example"), 200)

	id := pendingDelete(t, in, portal, header, "uma@acme.example")
	want(t, e2e.Send(t, http.MethodGet, in.Agents+"/v1/calls/"+id, portal, "", header, "vic@acme.example"), 404)
	theirs := e2e.Send(t, http.MethodPost, in.Agents+"/v1/calls", portal, `{"tool":"delete_note","arguments":{"id":"1"}}`, header, "vic@acme.example")
	if status := theirs.Get("status"); status != "denied" && status != "invalid" {
		t.Errorf("another person's note: %v", theirs)
	}
}

// BenchmarkAgent compares a JWT that has been verified with a token of the config.
func BenchmarkAgent(b *testing.B) {
	provider := identitytest.New(b)
	cfg, err := config.Parse("", []byte("state: /unused"+provider.Config()))
	check(b, err)
	d := &identity.Directory{Listed: &auth.Tokens{}, AgentsURL: "https://gate.example", Log: slog.Default()}
	d.Listed.Replace(map[auth.Hash]countersign.Caller{auth.Sum(e2e.Token("bot")): {Name: "bot"}})
	d.Configure(cfg.Identity)
	for name, token := range map[string]string{"listed": e2e.Token("bot"), "jwt": provider.AccessToken(d.AgentsURL, nil)} {
		b.Run(name, func(b *testing.B) {
			r := httptest.NewRequestWithContext(b.Context(), http.MethodPost, "/mcp", nil)
			r.Header.Set("Authorization", "Bearer "+token)
			for b.Loop() {
				if _, err := d.Agent(r); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
