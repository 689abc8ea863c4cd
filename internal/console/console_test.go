package console_test

import (
	"bufio"
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/internal/console"
	"github.com/countersign-dev/countersign/internal/e2e"
)

// A browser holds both halves of a session.
type browser struct {
	t           *testing.T
	in          *e2e.Install
	cookie, key string
}

func signIn(t *testing.T, in *e2e.Install, body string, headers ...string) (browser, e2e.Reply) {
	reply := e2e.Send(t, http.MethodPost, in.Console+"/v1/session", "", body, headers...)
	cookie, _, _ := strings.Cut(reply.Header.Get("Set-Cookie"), ";")
	return browser{t, in, cookie, reply.Get("key")}, reply
}

func tokenOf(name string) string { return `{"token":"` + e2e.Token(name) + `"}` }

func codeOf(text string) string {
	return `{"code":"` + strings.TrimPrefix(regexp.MustCompile(`#code=\w+`).FindString(text), "#code=") + `"}`
}

func (b browser) want(status int, method, path, body string, headers ...string) e2e.Reply {
	b.t.Helper()
	reply := e2e.Send(b.t, method, b.in.Console+path, "", body, append([]string{"Cookie", b.cookie, console.KeyHeader, b.key}, headers...)...)
	if reply.Status != status {
		b.t.Errorf("%s %s %v: got %v, want %d", method, path, headers, reply, status)
	}
	return reply
}

// ask makes a call that waits for a person.
func ask(t *testing.T, in *e2e.Install, agent, title string) string {
	t.Helper()
	saved := in.Agent(agent).Call("", "save_note", `{"title":"`+title+`","text":"x"}`).Get("result.content.0.text")
	reply := in.Agent(agent).Call("", "delete_note", `{"id":"`+regexp.MustCompile(`\d+`).FindString(saved)+`"}`)
	if reply.Get("status") != "pending" {
		t.Fatal(reply)
	}
	return reply.Get("id")
}

func TestALinkSignsInOnceAndFetchingItSpendsNothing(t *testing.T) {
	in := e2e.Serve(t, e2e.Callers)
	e2e.Eventually(t, "serve prints a link", func() bool { return strings.Contains(in.Log(), "#code=") })
	for name, text := range map[string]string{"dana": in.Log(), "erin": in.Must(e2e.Token("erin"), "console")} {
		e2e.Send(t, http.MethodGet, regexp.MustCompile(`http\S+#code=\w+`).FindString(text), "", "")
		var (
			won atomic.Int32
			wg  sync.WaitGroup
		)
		for range 8 {
			wg.Go(func() {
				if _, reply := signIn(t, in, codeOf(text)); reply.Get("caller.name") == name {
					won.Add(1)
				} else if reply.Status != http.StatusUnauthorized {
					t.Error(reply)
				}
			})
		}
		if wg.Wait(); won.Load() != 1 {
			t.Errorf("the link of %s signed in %d times", name, won.Load())
		}
	}
}

func TestAConsoleBehindAProxyPrintsNoLinkAndSetsASecureCookie(t *testing.T) {
	in := e2e.Serve(t, e2e.Callers+`listen: {agents: "127.0.0.1:0", console: "127.0.0.1:0", console_url: "https://gate.example"}`)
	e2e.Eventually(t, "serve says how to sign in", func() bool { return strings.Contains(in.Log(), "countersign console") })
	if strings.Contains(in.Log(), "#code=") {
		t.Error("the server's output holds a link")
	}
	for _, header := range [][]string{{"Host", "gate.example"}, {"Origin", "https://gate.example"}} {
		_, reply := signIn(t, in, tokenOf("dana"), header...)
		if cookie, err := http.ParseSetCookie(reply.Header.Get("Set-Cookie")); err != nil || !cookie.Secure {
			t.Errorf("with %v the cookie is %v: %v", header, cookie, err)
		}
	}
}

func TestOnlyAPersonsTokenSignsIn(t *testing.T) {
	in := e2e.Serve(t, e2e.Callers)
	for body, status := range map[string]int{tokenOf("assistant"): 403, tokenOf("nobody"): 401, `{}`: 422, `{"code":"x"}`: 401, `{"code":"x","token":"y"}`: 422} {
		if b, reply := signIn(t, in, body); reply.Status != status || b.cookie != "" {
			t.Errorf("%s: got %v and the cookie %q, want %d", body, reply, b.cookie, status)
		}
	}
	if reply := in.Approver("assistant").Post("/v1/session/links", ""); reply.Status != http.StatusForbidden {
		t.Errorf("an agent asked for a link: %v", reply)
	}
	b, _ := signIn(t, in, tokenOf("dana"))
	b.want(http.StatusUnauthorized, http.MethodPost, "/v1/session/links", "")
}

func TestNeitherTheCookieAloneNorAnotherSiteCanAct(t *testing.T) {
	in := e2e.Serve(t, e2e.Callers)
	b, reply := signIn(t, in, tokenOf("dana"))
	if cookie, err := http.ParseSetCookie(reply.Header.Get("Set-Cookie")); err != nil || !cookie.HttpOnly || cookie.SameSite != http.SameSiteStrictMode {
		t.Errorf("the cookie is %v: %v", cookie, err)
	}
	id := ask(t, in, "assistant", "a")
	path := "/v1/approvals/" + id
	approve := `{"approve":true,"digest":"` + b.want(http.StatusOK, http.MethodGet, path, "").Get("digest") + `"}`
	other, _ := signIn(t, in, tokenOf("dana"))

	b.want(http.StatusUnauthorized, http.MethodGet, path, "", console.KeyHeader, "")
	b.want(http.StatusUnauthorized, http.MethodPost, path, approve, console.KeyHeader, "")
	b.want(http.StatusUnauthorized, http.MethodPost, path, approve, console.KeyHeader, other.key)
	b.want(http.StatusUnauthorized, http.MethodPost, path, approve, "Cookie", "")
	b.want(http.StatusForbidden, http.MethodPost, path, approve, "Origin", in.Agents)
	b.want(http.StatusUnsupportedMediaType, http.MethodPost, path, approve, "Content-Type", "text/plain")
	b.want(http.StatusForbidden, http.MethodPost, "/v1/session", tokenOf("dana"), "Origin", "https://elsewhere.example")
	b.want(http.StatusOK, http.MethodGet, path, approve)
	if status := b.want(http.StatusOK, http.MethodGet, path, "").Get("status"); status != "pending" {
		t.Fatalf("the call is %s", status)
	}
	b.want(http.StatusOK, http.MethodPost, path, approve, "Origin", in.Console)
}

func TestASessionOutlivesARestartButNotASignOutOrItsToken(t *testing.T) {
	in := e2e.Serve(t, e2e.Callers)
	dana, _ := signIn(t, in, tokenOf("dana"))
	erin, _ := signIn(t, in, tokenOf("erin"))
	first, _ := url.Parse(in.Console)
	in.Kill()
	for _, name := range []string{in.State.Database(), in.State.Database() + "-wal"} {
		_, secret, _ := strings.Cut(dana.cookie, "=")
		if data, _ := os.ReadFile(name); strings.Contains(string(data), secret) || strings.Contains(string(data), dana.key) {
			t.Errorf("%s holds a session's secret", name)
		}
	}
	in.Configure(strings.Replace(e2e.Callers, "${TOKEN_erin}", "another-fake-token-for-erin", 1))
	in.Start()
	asBefore := []string{"Host", first.Host} // the cookie is named after the port
	dana.want(http.StatusOK, http.MethodGet, "/v1/me", "", asBefore...)
	erin.want(http.StatusUnauthorized, http.MethodGet, "/v1/me", "", asBefore...)
	dana.want(http.StatusOK, http.MethodDelete, "/v1/session", "", asBefore...)
	dana.want(http.StatusUnauthorized, http.MethodGet, "/v1/me", "", asBefore...)
	if events := in.Approver("dana").Get("/v1/audit?caller=dana").Get("records.#.event"); events != `["sign-out","sign-in"]` {
		t.Errorf("the log has %s", events)
	}
}

func TestEventsTellNothingOfOtherTenants(t *testing.T) {
	in := e2e.Serve(t, e2e.Callers)
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, in.Console+"/v1/events", nil)
	check(t, err)
	req.Header.Set("Authorization", "Bearer "+e2e.Token("dana"))
	resp, err := http.DefaultClient.Do(req)
	check(t, err)
	defer resp.Body.Close()
	lines := bufio.NewScanner(resp.Body)
	next := func(want string) {
		t.Helper()
		if lines.Scan(); !strings.HasPrefix(lines.Text(), "data: "+want) {
			t.Fatalf("got %q, want %s", lines.Text(), want)
		}
		lines.Scan()
	}
	next(`{"pending":0,"blocked":0,"unknown":0}`)
	ask(t, in, "other-assistant", "a")
	time.Sleep(300 * time.Millisecond) // room for an event that must not come
	id := ask(t, in, "assistant", "a")
	next(`{"pending":1,"blocked":0,"unknown":0,"newest":"` + id)
	in.Approver("erin").Decide(id, false)
	next(`{"pending":0,"blocked":0,"unknown":0}`)
}

func TestTheDashboardCountsOnlyTheViewersTenant(t *testing.T) {
	in := e2e.Serve(t, e2e.Callers+"  - {name: uma, user: uma, tenant: acme, roles: [approver], token: "+e2e.Token("uma")+"}")
	for title, approve := range map[string]bool{"a": true, "b": true, "c": false} {
		id := ask(t, in, "assistant", title)
		in.Approver("dana").Decide(id, approve)
		in.Agent("assistant").Await(id)
	}
	ask(t, in, "other-assistant", "a")
	since := "?since=" + time.Now().UTC().Add(-2*time.Hour).Format(time.RFC3339)
	for viewer, want := range map[string]string{
		"dana":           `[3,3,2,1,["acme"],["delete_note"]] [3]`,
		"other-approver": `[1,1,0,0,["globex"],["delete_note"]] [1]`,
		"root":           `[4,4,2,1,["acme","globex"],["delete_note"]] [4]`,
	} {
		got := in.Approver(viewer).Get("/v1/dashboard"+since).Get("[total.allowed,total.asked,total.approved,total.declined,tenants.#.tenant,rules.#.tool]") +
			" " + in.Approver(viewer).Get("/v1/dashboard/retro"+since).Get("suggestions.#.stopped")
		if got != want {
			t.Errorf("%s sees %s, want %s", viewer, got, want)
		}
	}
	uma := in.Approver("uma") // She oversees only what is done for her.
	if counts, retro := uma.Get("/v1/dashboard"+since), uma.Get("/v1/dashboard/retro"+since); counts.Status != http.StatusForbidden || retro.Get("suggestions.#") != "0" {
		t.Errorf("uma sees %v and %v", counts, retro)
	}
	if reply := in.Approver("dana").Get("/v1/dashboard?since=2001-01-01T00:00:00Z"); reply.Status != http.StatusUnprocessableEntity {
		t.Errorf("a period of decades: %v", reply)
	}
}

func TestFilesAreServedCompressedUnderAStrictPolicy(t *testing.T) {
	files := console.Files()
	get := func(path, encoding string) *httptest.ResponseRecorder {
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil)
		r.Header.Set("Accept-Encoding", encoding)
		files.ServeHTTP(w, r)
		return w
	}
	page := get("/inbox/call_1", "gzip;q=0")
	policy := page.Header().Get("Content-Security-Policy")
	if !strings.Contains(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") || regexp.MustCompile(`unsafe|http|data:|\*`).MatchString(policy) ||
		page.Header().Get("Cross-Origin-Opener-Policy") != "same-origin" {
		t.Errorf("the headers are %v", page.Header())
	}
	script := "/" + regexp.MustCompile(`main-\w+\.js`).FindString(page.Body.String())
	unpacked, err := gzip.NewReader(get(script, "br, gzip").Body)
	check(t, err)
	data, err := io.ReadAll(unpacked)
	check(t, err)
	if plain := get(script, ""); string(data) != plain.Body.String() || !strings.HasPrefix(plain.Header().Get("Content-Type"), "text/javascript") {
		t.Errorf("%s differs when compressed, or is a %s", script, plain.Header().Get("Content-Type"))
	}
	for _, path := range []string{"/mcp", "/main-gone.js", "/../files.go"} {
		if w := get(path, ""); w.Code != http.StatusNotFound {
			t.Errorf("%s: %d", path, w.Code)
		}
	}
}
