package oauth

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"testing"
)

func TestSignInStaysOnHTTPSAndOffThisMachine(t *testing.T) {
	for _, test := range []struct {
		server, target string
		allowed        bool
	}{
		{"https://mcp.example", "https://auth.example/token", true},
		{"http://127.0.0.1:9/mcp", "http://localhost:8/token", true},
		{"https://mcp.example", "http://auth.example/token", false},
		{"http://mcp.example", "http://mcp.example/token", false},
		{"https://mcp.example", "http://127.0.0.1:8/", false},
		{"https://mcp.example", "https://[::1]/", false},
		{"https://mcp.example", "javascript:alert(1)", false},
	} {
		target, _ := url.Parse(test.target)
		if err := (Account{URL: test.server}).allows(target); (err == nil) != test.allowed {
			t.Errorf("from %s to %s: %v", test.server, test.target, err)
		}
	}
}

func TestAPostFollowsNoRedirectAndAGetOnlyAFew(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) < 20 {
			http.Redirect(w, r, "/next", http.StatusTemporaryRedirect)
		}
	}))
	defer server.Close()
	for _, test := range []struct {
		server, method string
		want           int32
	}{{server.URL, http.MethodPost, 1}, {server.URL, http.MethodGet, 6}, {"https://mcp.example", http.MethodGet, 0}} {
		req, _ := http.NewRequestWithContext(t.Context(), test.method, server.URL, nil)
		if resp, err := (Account{URL: test.server}).client().Do(req); err == nil {
			_ = resp.Body.Close()
		}
		if got := requests.Swap(0); got != test.want {
			t.Errorf("%+v: %d requests", test, got)
		}
	}
}
