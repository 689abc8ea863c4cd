package auth_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/auth"
	"github.com/countersign-dev/countersign/internal/policy"
)

func send(t *testing.T, h http.Handler, method, host string, headers ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequestWithContext(t.Context(), method, "/v1/approvals", nil)
	r.Host = host
	for i := 0; i < len(headers); i += 2 {
		r.Header.Add(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

func echo(w http.ResponseWriter, r *http.Request) {
	_, _ = io.WriteString(w, auth.From(r.Context()).Name)
}

func TestOnlyAKnownTokenWithTheRolePasses(t *testing.T) {
	var tokens auth.Tokens
	dana := policy.Caller{Name: "dana", Tenant: "acme", Roles: []policy.Role{policy.Approver}}
	tokens.Replace(map[auth.Hash]policy.Caller{
		auth.Sum("fake-dana"):  dana,
		auth.Sum(""):           dana,
		auth.Sum("fake-agent"): {Name: "bot", Tenant: "acme", Roles: []policy.Role{policy.Agent}},
		auth.Sum("fake-both"):  {Name: "both", Tenant: "acme", Roles: []policy.Role{policy.Agent, policy.Approver}},
	})
	h := auth.Require(http.HandlerFunc(echo), []auth.Source{&tokens}, policy.Approver)
	for header, want := range map[string]int{
		"Bearer fake-dana": 200, "bearer  fake-dana": 200, "Bearer fake-agent": 403, "Bearer fake-both": 401,
		"": 401, "Bearer ": 401, "Basic fake-dana": 401, "Bearer fake-dan": 401,
	} {
		w := send(t, h, "GET", "localhost", "Authorization", header)
		if w.Code != want || (want == 200) != (w.Body.String() == "dana") || (want == 401) != (w.Header().Get("WWW-Authenticate") != "") {
			t.Errorf("%q: got %d %s, want %d", header, w.Code, w.Body, want)
		}
	}
	tokens.Replace(nil)
	if w := send(t, h, "GET", "localhost", "Authorization", "Bearer fake-dana"); w.Code != 401 {
		t.Errorf("a withdrawn token got %d", w.Code)
	}
}

func TestASourceThatFailsRefusesAndOneThatDoesNotKnowPassesOn(t *testing.T) {
	fails := func(err error) auth.Source {
		return auth.SourceFunc(func(*http.Request) (policy.Caller, error) { return policy.Caller{}, err })
	}
	cookie := auth.SourceFunc(func(*http.Request) (policy.Caller, error) {
		return policy.Caller{Name: "dana", Tenant: "acme", Roles: []policy.Role{policy.Approver}}, nil
	})
	for err, want := range map[error]int{auth.ErrUnknown: 200, errors.New("expired"): 401, &auth.Refusal{Status: 403}: 403} {
		h := auth.Require(http.HandlerFunc(echo), []auth.Source{fails(err), cookie}, policy.Approver)
		if w := send(t, h, "GET", "localhost"); w.Code != want {
			t.Errorf("%v: got %d, want %d", err, w.Code, want)
		}
	}
}

func TestRequestsFromOtherSitesAreRefused(t *testing.T) {
	local := auth.Site{}
	named := auth.Site{Exposed: true, Hosts: []string{"gate.test"}, Origins: []string{"https://app.test"}}
	for _, c := range []struct {
		site         auth.Site
		method, host string
		headers      []string
		want         int
	}{
		{local, "POST", "127.0.0.1:7412", nil, 200},
		{local, "POST", "[::1]:7412", nil, 200},
		{local, "POST", "LOCALHOST:7412", []string{"Origin", "http://localhost:7412"}, 200},
		{local, "GET", "localhost:7412", []string{"Sec-Fetch-Site", "cross-site"}, 200},
		{local, "GET", "rebound.test:7412", nil, 403},
		{local, "GET", "localhost.rebound.test", nil, 403},
		{local, "GET", "192.0.2.1:7412", nil, 403},
		{local, "GET", "", nil, 403},
		{local, "GET", "localhost:7412", []string{"Origin", "https://other.test"}, 403},
		{local, "POST", "localhost:7412", []string{"Origin", "http://localhost:3000"}, 403},
		{local, "POST", "localhost:7412", []string{"Origin", "null"}, 403},
		{local, "POST", "localhost:7412", []string{"Origin", "http://localhost:7412", "Origin", "https://other.test"}, 403},
		{local, "POST", "localhost:7412", []string{"Sec-Fetch-Site", "same-site"}, 403},
		{local, "POST", "localhost:7412", []string{"Sec-Fetch-Site", "cross-site"}, 403},
		{named, "POST", "gate.test", []string{"Origin", "https://gate.test"}, 200},
		{named, "POST", "192.0.2.1:7412", nil, 200},
		{named, "POST", "Gate.test", []string{"Origin", "https://app.test"}, 200},
		{named, "POST", "gate.test", []string{"Origin", "https://app.test.other.test"}, 403},
		{named, "POST", "other.test", []string{"Origin", "https://other.test"}, 403},
	} {
		w := send(t, c.site.Guard(http.HandlerFunc(echo)), c.method, c.host, c.headers...)
		if w.Code != c.want || !strings.Contains(w.Header().Get("Content-Security-Policy"), "frame-ancestors 'none'") {
			t.Errorf("%+v: got %d with %v", c, w.Code, w.Header())
		}
	}
}

func TestOnlyABodyWithNoTypeOfItsOwnIsTakenForJSON(t *testing.T) {
	h := auth.AssumeJSON(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Header.Get("Content-Type")) }))
	for want, headers := range map[string][][]string{
		"application/json": {nil, {"Content-Type", "application/x-www-form-urlencoded"}}, "text/plain": {{"Content-Type", "text/plain"}},
	} {
		for _, header := range headers {
			if got := send(t, h, "POST", "localhost", header...).Body.String(); got != want {
				t.Errorf("%v: got %s", header, got)
			}
		}
	}
}
