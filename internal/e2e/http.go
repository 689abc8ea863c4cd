package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// A Reply is an HTTP answer. Status is 0 if none came, and Body then says why.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// Get returns the text at a gjson path, such as "approvals.0.id" or "approvals.#".
func (r Reply) Get(path string) string { return gjson.Get(r.Body, path).String() }

func (r Reply) String() string { return fmt.Sprintf("%d %.2000s", r.Status, r.Body) }

// Send makes one request. Headers are pairs of name and value. It is safe for
// concurrent use.
func Send(t testing.TB, method, url, token, body string, headers ...string) Reply {
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		return Reply{Body: err.Error()}
	}
	req.Header.Set("Content-Type", "application/json")
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	for i := 0; i+1 < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	if host := req.Header.Get("Host"); host != "" {
		req.Host = host
	}
	resp, err := (&http.Client{Timeout: Patience}).Do(req)
	if err != nil {
		return Reply{Body: err.Error()}
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		return Reply{Body: err.Error()}
	}
	return Reply{resp.StatusCode, resp.Header, string(data)}
}

// A User sends requests to one listener as one caller.
type User struct {
	t     testing.TB
	base  *string
	token string
}

// Agent returns one of the [Callers] on the agents listener. It follows restarts.
func (in *Install) Agent(name string) User { return User{in.t, &in.Agents, Token(name)} }

// Approver returns one of the [Callers] on the console listener. It follows restarts.
func (in *Install) Approver(name string) User { return User{in.t, &in.Console, Token(name)} }

// Get sends a GET.
func (u User) Get(path string) Reply { return Send(u.t, http.MethodGet, *u.base+path, u.token, "") }

// Post sends a POST with this JSON text.
func (u User) Post(path, body string) Reply {
	return Send(u.t, http.MethodPost, *u.base+path, u.token, body)
}

// Delete sends a DELETE.
func (u User) Delete(path string) Reply {
	return Send(u.t, http.MethodDelete, *u.base+path, u.token, "")
}

// OpenRun opens a run and returns its id.
func (u User) OpenRun(request string) string {
	u.t.Helper()
	text, _ := json.Marshal(request)
	reply := u.Post("/v1/runs", `{"user_request":`+string(text)+`}`)
	if reply.Get("id") == "" {
		u.t.Fatalf("open a run: %v", reply)
	}
	return reply.Get("id")
}

// Call calls a tool with JSON arguments, in the standing run if run is empty.
func (u User) Call(run, tool, arguments string) Reply {
	return u.Post("/v1/calls", fmt.Sprintf(`{"run":%q,"tool":%q,"arguments":%s}`, run, tool, arguments))
}

// Await returns a call once it has ended.
func (u User) Await(id string) Reply { return u.Get("/v1/calls/" + id + "?wait=60s") }

// Decide approves or declines a call as it now stands.
func (u User) Decide(id string, approve bool) Reply {
	digest := u.Get("/v1/calls/" + id).Get("digest")
	return u.Post("/v1/approvals/"+id, fmt.Sprintf(`{"approve":%t,"digest":%q}`, approve, digest))
}
