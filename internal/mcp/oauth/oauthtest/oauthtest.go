// Package oauthtest is a strict authorization server on loopback, and an MCP
// server that takes its tokens, for tests.
package oauthtest

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"

	"golang.org/x/oauth2"

	"github.com/countersign-dev/countersign/internal/mcp/wire"
)

// A Server signs in whoever asks. Its refresh tokens work once. Its one tool,
// whoami, returns the request's token.
type Server struct {
	// MCP is the endpoint of the MCP server.
	MCP string

	base string
	mu   sync.Mutex
	now  State
	// The sign-in that is under way.
	code    string
	request url.Values
}

// State is what a test can read and change.
type State struct {
	Access, Refresh string
	// Lifetime is in seconds.
	Lifetime int
	// Refreshes counts those that succeeded.
	Refreshes int
	// Outage makes the token endpoint answer 503.
	Outage bool
	// OnRefresh, if set, runs during each refresh that succeeds.
	OnRefresh func()
}

// New returns a server that ends with the test.
func New(t testing.TB) *Server {
	s := &Server{now: State{Lifetime: 3600}}
	mux := http.NewServeMux()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	s.base, s.MCP = server.URL, server.URL+"/mcp"
	mux.HandleFunc("GET /about", func(w http.ResponseWriter, _ *http.Request) {
		answer(w, http.StatusOK, object{"resource": s.MCP, "authorization_servers": []string{s.base}, "scopes_supported": []string{"read"}})
	})
	mux.HandleFunc("GET /.well-known/oauth-authorization-server", func(w http.ResponseWriter, _ *http.Request) {
		answer(w, http.StatusOK, object{
			"issuer": s.base, "authorization_endpoint": s.base + "/sign-in", "token_endpoint": s.base + "/tokens", "registration_endpoint": s.base + "/clients",
			"response_types_supported": []string{"code"}, "code_challenge_methods_supported": []string{"S256"},
		})
	})
	mux.HandleFunc("POST /clients", func(w http.ResponseWriter, _ *http.Request) {
		answer(w, http.StatusCreated, object{"client_id": "registered", "token_endpoint_auth_method": "none"})
	})
	mux.HandleFunc("GET /sign-in", func(w http.ResponseWriter, r *http.Request) {
		s.code, s.request = rand.Text(), r.URL.Query()
		back := url.Values{"code": {s.code}, "state": s.request["state"]}
		http.Redirect(w, r, s.request.Get("redirect_uri")+"?"+back.Encode(), http.StatusFound)
	})
	mux.HandleFunc("POST /tokens", s.token)
	mux.HandleFunc("POST /mcp", s.serveMCP)
	return s
}

// Change edits the state, and returns it.
func (s *Server) Change(edit func(*State)) State {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit(&s.now)
	return s.now
}

// State returns the state.
func (s *Server) State() State { return s.Change(func(*State) {}) }

type object = map[string]any

func answer(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) //nolint:errchkjson // If the client has gone, its test says so.
}

func (s *Server) token(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, 1<<20)
	valid := r.FormValue("resource") == s.MCP
	switch grant := r.FormValue("grant_type"); {
	case s.now.Outage:
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	case valid && grant == "authorization_code" && s.code != "" && r.FormValue("code") == s.code &&
		oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) == s.request.Get("code_challenge"):
		s.code = ""
	case valid && grant == "refresh_token" && r.FormValue("refresh_token") == s.now.Refresh:
		if s.now.Refreshes++; s.now.OnRefresh != nil {
			s.now.OnRefresh()
		}
	default:
		answer(w, http.StatusBadRequest, object{"error": "invalid_grant"})
		return
	}
	s.now.Access, s.now.Refresh = "fake"+rand.Text(), "fake"+rand.Text()
	answer(w, http.StatusOK, object{"token_type": "Bearer", "access_token": s.now.Access, "refresh_token": s.now.Refresh, "expires_in": s.now.Lifetime})
}

func (s *Server) serveMCP(w http.ResponseWriter, r *http.Request) {
	token, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if token == "" || token != s.now.Access {
		w.Header().Set("WWW-Authenticate", fmt.Sprintf("Bearer resource_metadata=%q", s.base+"/about"))
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	body, _ := wire.ReadBody(r.Body, r.ContentLength, wire.MaxRequest)
	m, _ := wire.Parse(body)
	answer(w, http.StatusOK, object{"jsonrpc": "2.0", "id": json.RawMessage(m.ID), "result": map[string]object{
		wire.Discover: {"supportedVersions": []string{wire.Modern}, "capabilities": object{"tools": object{}}},
		"tools/list":  {"tools": []object{{"name": "whoami", "inputSchema": object{"type": "object"}}}},
		wire.CallTool: {"content": []object{{"type": "text", "text": "you sent " + token}}},
	}[m.Method]})
}
