package identity_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/e2e"
	"github.com/countersign-dev/countersign/internal/identity/identitytest"
)

func TestClaimsGiveAPersonsNameTenantAndRoles(t *testing.T) {
	t.Parallel()
	provider := identitytest.New(t)
	in := e2e.Serve(t, e2e.Callers+"  - {name: Held@acme.example, tenant: acme, roles: [approver], token: fake-token-of-held}"+provider.Config())
	for _, c := range []struct {
		name, groups, claims, userinfo string
		status                         int
		text                           string
	}{
		{"Vic", "approvers staff", "", "", 200, `{"name":"vic@acme.example","tenant":"acme","roles":["approver"]}`},
		{"vic", "staff", "", "", 200, `"roles":["approver"],"user":"vic@acme.example"}`},
		{"vic", "admins staff", "", "", 200, `"roles":["admin"]}`},
		{"vic", "approvers admins tools runs", `{"scope":"tools runs","org":{"id":"globex"}}`, "", 200, `"tenant":"globex","roles":["approver","admin"]}`},
		{"vic", "", `{"groups":null}`, `{"groups":["approvers"]}`, 200, `"roles":["approver"]}`},
		{"vic", "", `{"groups":null}`, `{"groups":["approvers"],"sub":"another"}`, 403, "another person"},
		{"vic", "tools", "", "", 403, "has no role"},
		{"vic", "", `{"groups":"not approvers"}`, "", 403, "has no role"},
		{"vic", "approvers", `{"org":null}`, "", 403, "org.id"},
		{"vic", "approvers", `{"email_verified":false}`, "", 403, "not verified"},
		{"vic", "approvers", `{"email_verified":null}`, "", 403, "does not say that it verified"},
		{"vic", "approvers", `{"email_verified":null}`, `{"email":"else@acme.example","email_verified":true}`, 403, "does not say that it verified"},
		{"vic", "approvers", `{"nonce":"of-another-sign-in"}`, "", 403, "another sign-in"},
		{"vic", "approvers", `{"aud":"` + in.Agents + `/mcp"}`, "", 403, "another client"},
		{"vic", "approvers", `{"aud":["console","desktop"],"azp":"desktop"}`, "", 403, "another client"},
		{"vic", "approvers", `{"iss":"https://other.example"}`, "", 403, "not a valid token"},
		{"vic", "approvers", `{"exp":1}`, "", 403, "expired"},
		{"held", "approvers", "", "", 403, "belongs to a caller with a token"},
		{"vic", "approvers", `{"email":"dana"}`, "", 403, "belongs to a caller with a token"},
		{"vic", "approvers", `{"email":"jwt:desktop"}`, "", 403, "name of an agent"},
		{"vic\u202e", "approvers", "", "", 403, "is not a name"},
	} {
		b := newBrowser(t, in.Console)
		want(t, b.finish(b.logIn("/", url.Values{"name": {c.name}, "groups": {c.groups}, "claims": {c.claims}, "userinfo": {c.userinfo}})), c.status, c.text)
		if signedIn := b.get("/v1/me").Status == 200; signedIn != (c.status == 200) {
			t.Errorf("%+v: signed in: %v", c, signedIn)
		}
	}
}

func TestASignInIsFinishedOnceByTheBrowserThatStartedIt(t *testing.T) {
	t.Parallel()
	provider := identitytest.New(t)
	in := e2e.Serve(t, provider.Config())
	vic := url.Values{"name": {"vic"}, "groups": {"approvers"}}
	b, other := newBrowser(t, in.Console), newBrowser(t, in.Console)
	want(t, b.get("/v1/session/methods"), 200, in.Console+"/sign-in/start", "Acme")

	first, second, others := b.logIn("/", vic), b.logIn("/", vic), other.logIn("/", vic)
	want(t, other.finish(first), 400, "not started in this browser")
	want(t, other.finish("/sign-in/callback?code=x"), 400, "not started in this browser")
	// Under the state of another sign-in, a code meets the wrong PKCE verifier.
	code, _, _ := strings.Cut(second, "&")
	_, state, _ := strings.Cut(others, "&")
	want(t, other.finish(code+"&"+state), 403, "invalid_grant")
	want(t, other.finish(strings.Replace(other.logIn("/", vic), "iss=http", "iss=https", 1)), 403, "another provider")
	want(t, other.finish(other.logIn("/", vic)+"&error=access_denied"), 403, "access_denied")
	want(t, b.finish(first), 200)
	want(t, b.finish(first), 400)

	for next, to := range map[string]string{"/inbox/call_1": "/inbox/call_1", "//other.example": "/", `/\other.example`: "/", "@other.example": "/", "/a#code=x": "/",
		"/\u2215": "/", "/" + strings.Repeat("a", 200): "/"} {
		if got := b.get(b.logIn(next, vic)).Header.Get("Location"); !strings.HasPrefix(got, in.Console+to+"#code=") {
			t.Errorf("next=%s led to %s", next, got)
		}
	}
}

func TestASignInOutlivesItsServerButNotItsRoles(t *testing.T) {
	t.Parallel()
	provider := identitytest.New(t)
	config := `listen: {agents: "127.0.0.1:0", console: "127.0.0.1:0", console_url: "http://127.0.0.1"}` + provider.Config()
	in := e2e.Serve(t, config)
	b := newBrowser(t, in.Console)
	callback := b.logIn("/", url.Values{"name": {"vic"}, "groups": {"approvers"}})
	in.Kill()
	in.Start()
	b.console = in.Console
	want(t, b.finish(strings.TrimPrefix(callback, "http://127.0.0.1")), 200)
	want(t, b.get("/v1/me"), 200)
	in.Configure(strings.Replace(config, "approver: approvers", "approver: leads", 1))
	e2e.Eventually(t, "the session ends", func() bool { return b.get("/v1/me").Status == 401 })
}

func TestBehindAProxyCookiesAreSecureAndLinksPublic(t *testing.T) {
	t.Parallel()
	in := e2e.Serve(t, `listen: {agents: "127.0.0.1:0", console: "127.0.0.1:0", behind_proxy: true, console_url: "https://gate.example/", agents_url: "https://agents.example"}`+
		identitytest.New(t).Config())
	start := newBrowser(t, in.Console).get("/sign-in/start")
	if cookie := start.Header.Get("Set-Cookie"); !strings.HasPrefix(cookie, "__Host-") || !strings.Contains(cookie, "HttpOnly; Secure") ||
		!strings.Contains(start.Header.Get("Location"), url.QueryEscape("https://gate.example/sign-in/callback")) {
		t.Errorf("got %v", start.Header)
	}
	want(t, e2e.Send(t, http.MethodGet, in.Agents+"/.well-known/oauth-protected-resource/mcp", "", "", "Host", "agents.example"), 200, `"https://agents.example/mcp"`)
}

func TestAProviderThatIsDownStopsOnlyItsOwnCallers(t *testing.T) {
	t.Parallel()
	provider := identitytest.New(t)
	provider.Down.Store(true)
	in := e2e.Serve(t, e2e.Callers+provider.Config())
	token := provider.AccessToken(in.Agents+"/mcp", nil)
	want(t, in.Agent("bot").Get("/v1/me"), 200)
	want(t, me(t, in.Agents, token), 503, "cannot be reached")
	want(t, newBrowser(t, in.Console).get("/sign-in/start"), 503, "cannot be reached")
	provider.Down.Store(false)
	e2e.Eventually(t, "the provider is found", func() bool { return me(t, in.Agents, token).Status == 200 })
	provider.Down.Store(true)
	want(t, me(t, in.Agents, provider.AccessToken(in.Agents+"/mcp", nil)), 200)
}

func TestAPersonDecidesOnlyWhatIsDoneForThem(t *testing.T) {
	t.Parallel()
	provider := identitytest.New(t)
	in := e2e.Serve(t, provider.Config())
	id := pendingDelete(t, in, provider.AccessToken(in.Agents+"/mcp", identitytest.Claims{"email": "Uma@Acme.example"}))
	vics := provider.AccessToken(in.Agents+"/mcp", identitytest.Claims{"sub": "id-vic", "email": "vic@acme.example"})
	want(t, e2e.Send(t, http.MethodGet, in.Agents+"/v1/calls/"+id, vics, ""), 404)

	uma, vic := newBrowser(t, in.Console), newBrowser(t, in.Console)
	want(t, uma.signOn("uma", "staff"), 200)
	want(t, vic.signOn("vic", "staff"), 200)
	decision := fmt.Sprintf(`{"approve":true,"digest":%q}`, want(t, uma.get("/v1/approvals"), 200, id).Get("approvals.0.digest"))
	want(t, vic.get("/v1/approvals"), 200, `"pending":0`)
	want(t, vic.send(http.MethodPost, "/v1/approvals/"+id, decision), 404)
	want(t, uma.send(http.MethodPost, "/v1/approvals/"+id, decision), 200)
	want(t, uma.get("/v1/calls/"+id+"?wait=60s"), 200, `"status":"ok"`, `"by":"uma@acme.example"`)
}

func TestASignInEndsAfterTheConfiguredTime(t *testing.T) {
	t.Parallel()
	config := identitytest.New(t).Config()
	in := e2e.Serve(t, config)
	b := newBrowser(t, in.Console)
	want(t, b.signOn("vic", "approvers"), 200)
	in.Configure(strings.Replace(config, "title: Acme", "session: 1s", 1))
	e2e.Eventually(t, "the session ends", func() bool { return b.get("/v1/me").Status == 401 })
}
