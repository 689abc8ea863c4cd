package identity_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/e2e"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// want fails unless the reply has the status and holds each text.
func want(t *testing.T, reply e2e.Reply, status int, texts ...string) e2e.Reply {
	t.Helper()
	for _, text := range append(texts, "") {
		if reply.Status != status || !strings.Contains(reply.Body, text) {
			t.Errorf("got %v, want %d with %q", reply, status, text)
			break
		}
	}
	return reply
}

func me(t *testing.T, base, token string, headers ...string) e2e.Reply {
	return e2e.Send(t, http.MethodGet, base+"/v1/me", token, "", headers...)
}

// pendingDelete saves a note and asks to delete it.
func pendingDelete(t *testing.T, in *e2e.Install, token string, headers ...string) string {
	t.Helper()
	call := func(body string) e2e.Reply {
		return e2e.Send(t, http.MethodPost, in.Agents+"/v1/calls", token, body, headers...)
	}
	want(t, call(`{"tool":"save_note","arguments":{"title":"a","text":"b"}}`), 200, `"ok"`)
	return want(t, call(`{"tool":"delete_note","arguments":{"id":"1"}}`), 200, `"pending"`).Get("id")
}

// A browser keeps cookies, and follows no redirect by itself.
type browser struct {
	t       *testing.T
	console string
	client  *http.Client
	key     string
}

func newBrowser(t *testing.T, console string) *browser {
	jar, err := cookiejar.New(nil)
	check(t, err)
	return &browser{t: t, console: console, client: &http.Client{Jar: jar, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}}
}

func (b *browser) send(method, to, body string) e2e.Reply {
	b.t.Helper()
	if strings.HasPrefix(to, "/") {
		to = b.console + to
	}
	req, err := http.NewRequestWithContext(b.t.Context(), method, to, strings.NewReader(body))
	check(b.t, err)
	req.Header.Set("Countersign-Key", b.key)
	if req.Header.Set("Content-Type", "application/x-www-form-urlencoded"); json.Valid([]byte(body)) {
		req.Header.Set("Content-Type", "application/json")
	}
	resp, err := b.client.Do(req)
	check(b.t, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	check(b.t, err)
	return e2e.Reply{Status: resp.StatusCode, Header: resp.Header, Body: string(data)}
}

func (b *browser) get(to string) e2e.Reply { return b.send(http.MethodGet, to, "") }

// logIn goes as far as the provider's answer, and returns the callback's URL.
func (b *browser) logIn(next string, form url.Values) string {
	b.t.Helper()
	start := want(b.t, b.get("/sign-in/start?next="+url.QueryEscape(next)), http.StatusSeeOther)
	return b.send(http.MethodPost, start.Header.Get("Location"), form.Encode()).Header.Get("Location")
}

// finish returns the session that a callback leads to, or else its refusal.
func (b *browser) finish(callback string) e2e.Reply {
	b.t.Helper()
	reply := b.get(callback)
	if _, code, ok := strings.Cut(reply.Header.Get("Location"), "#code="); ok {
		reply = b.send(http.MethodPost, "/v1/session", fmt.Sprintf(`{"code":%q}`, code))
		b.key = reply.Get("key")
	}
	return reply
}

func (b *browser) signOn(name, groups string) e2e.Reply {
	b.t.Helper()
	return b.finish(b.logIn("/", url.Values{"name": {name}, "groups": {groups}}))
}
