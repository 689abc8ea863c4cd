package api_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/tidwall/gjson"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/gatetest"
	"github.com/countersign-dev/countersign/internal/api"
	"github.com/countersign-dev/countersign/internal/auth"
	"github.com/countersign-dev/countersign/internal/store"
	"github.com/countersign-dev/countersign/internal/workspace"
)

const secret = "plainly-fake-" + "api-secret"

// A rig is both listeners' routes on a real gate, with one tool that its caller runs.
type rig struct {
	*gatetest.Gate
	t               *testing.T
	agents, console *http.ServeMux
	load            *auth.Load
	routes          huma.API // the console's
}

func newRig(t *testing.T) rig {
	s, err := store.OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "gate.db"), store.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	gate := gatetest.On(t, s, countersign.Policy{Secrets: map[string]string{"key": secret}}, countersign.Tool{Name: "save", Risk: countersign.Reversible})
	r := rig{Gate: gate, t: t, agents: http.NewServeMux(), console: http.NewServeMux(), load: new(auth.Load)}
	opts := api.Options{
		Gate: r.Gate.Gate, Store: s, Load: r.load, Log: slog.Default(), Ready: func(context.Context) {},
		Sources: []auth.Source{auth.SourceFunc(func(req *http.Request) (countersign.Caller, error) { return auth.From(req.Context()), nil })},
	}
	api.Agents(r.agents, opts)
	r.routes = api.Console(r.console, opts)
	return r
}

// want sends a request, such as "GET /v1/me", and returns the answer's body.
func (r rig) want(status int, caller countersign.Caller, route, body string) gjson.Result {
	r.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	req := httptest.NewRequestWithContext(auth.With(r.t.Context(), caller), method, path, strings.NewReader(body))
	req.Header.Set("Content-Type", "application/json")
	mux, w := r.console, httptest.NewRecorder()
	if caller.Has(countersign.Agent) {
		mux = r.agents
	}
	mux.ServeHTTP(w, req)
	if w.Code != status {
		r.t.Fatalf("%s %s: got %d %s, want %d", route, body, w.Code, w.Body, status)
	}
	return gjson.Parse(w.Body.String())
}

func admin() countersign.Caller {
	return countersign.Caller{Name: "root", Tenant: "ops", Roles: []countersign.Role{countersign.Admin}}
}

func TestTheLogShowsAViewerOnlyWhatItOversees(t *testing.T) {
	r := newRig(t)
	ann, stranger, annsApprover := r.Agent, r.Agent, r.Approver
	ann.User, stranger.Tenant, annsApprover.User = "ann", "other", "ann"
	for _, agent := range []countersign.Caller{r.Agent, ann, stranger} {
		r.want(http.StatusOK, agent, "POST /v1/calls", `{"tool":"save"}`)
	}
	for i, viewer := range []countersign.Caller{annsApprover, r.Approver, admin()} {
		if got := r.want(http.StatusOK, viewer, "GET /v1/audit", "").Get("records.#").Int(); got != int64(i+1) {
			t.Errorf("%+v sees %d records, want %d", viewer, got, i+1)
		}
	}
}

func TestAnAmbiguousRequestChangesNothing(t *testing.T) {
	r := newRig(t)
	for _, body := range []string{`{"on":true}`, `{"on":true,"all":true,"tenant":"test"}`, `{"on":true,"run":"x","tenant":"test"}`} {
		r.want(http.StatusUnprocessableEntity, admin(), "POST /v1/stops", body)
	}
	r.want(http.StatusUnprocessableEntity, r.Agent, "POST /v1/grants", `{"tool":"save","caller":"agent","arguments":{"a":1},"arguments_text":"{}"}`)

	outcome := "POST /v1/calls/" + r.Want(countersign.Running, "", "save", `{}`).ID + "/outcome"
	for _, body := range []string{`{"status":"ok","result":{},"text":"x"}`, `{"status":"ok","result":{},"data":1}`} {
		r.want(http.StatusUnprocessableEntity, r.Agent, outcome, body)
	}
	if got := r.want(http.StatusOK, r.Agent, outcome, `{"status":"error","result":{"content":[]}}`); !got.Get("result.isError").Bool() {
		t.Errorf("a failure reads as a success: %s", got)
	}
}

func TestAGrantExpiresWhenItWasAskedTo(t *testing.T) {
	r := newRig(t)
	expires := r.want(http.StatusOK, r.Agent, "POST /v1/grants", `{"tool":"save","caller":"agent","expires_in":"10m"}`).Get("expires").Time()
	if expires.IsZero() || time.Until(expires) > 10*time.Minute {
		t.Errorf("it expires at %v", expires)
	}
}

func TestALogRecordIsOneLineWhateverAToolWrote(t *testing.T) {
	r := newRig(t)
	id := r.Want(countersign.Running, "", "save", "{\n\"a\":\r\n1}").ID
	r.want(http.StatusOK, r.Agent, "POST /v1/calls/"+id+"/outcome", "{\"status\":\"ok\",\"result\":{\n\"content\":\n[]}}")
	for _, record := range r.want(http.StatusOK, r.Approver, "GET /v1/audit", "").Get("records.#.text").Array() {
		if strings.ContainsAny(record.Str, "\r\n") {
			t.Errorf("%q", record.Str)
		}
	}
}

func TestACallerWithTooMuchOpenIsRefusedAndNoOther(t *testing.T) {
	r := newRig(t)
	r.load.Admit(nil, &http.Request{ContentLength: auth.MaxOpenBytes}, r.Agent, func() {
		r.want(http.StatusTooManyRequests, r.Agent, "POST /v1/calls", `{"tool":"save"}`)
		r.want(http.StatusOK, admin(), "POST /v1/stops", `{"on":false,"all":true}`)
	})
}

func TestAFailureIsScrubbedBeforeItIsTold(t *testing.T) {
	r := newRig(t)
	api.Handle(r.routes, api.Op("GET /fail", "fail", ""), func(context.Context, countersign.Caller, *struct{}) (api.Done, error) {
		return api.Done{}, errors.New("cannot connect with " + secret)
	})
	if got := r.want(http.StatusServiceUnavailable, r.Approver, "GET /fail", ""); strings.Contains(got.Raw, secret) {
		t.Error(got)
	}
}

func TestAWorkspaceIsReachedOnlyByItsRunsApprover(t *testing.T) {
	r := newRig(t)
	var m *workspace.Manager
	api.Workspaces(r.routes, r.Gate.Gate, func() *workspace.Manager { return m })
	r.want(http.StatusOK, r.Approver, "GET /v1/workspaces", "")
	r.want(http.StatusNotFound, r.Approver, "POST /v1/workspaces/trust", `{"paths":["a"]}`)

	run, stranger := r.Open(""), r.Approver
	stranger.Tenant = "other"
	m, err := workspace.New(workspace.Options{Source: t.TempDir(), Dir: t.TempDir()})
	if err != nil || m.With(t.Context(), run, func(w *workspace.Workspace) error { return w.Root.WriteFile("a", nil, 0o600) }) != nil {
		t.Fatal("no workspace was made:", err)
	}
	path := " /v1/runs/" + run + "/workspace"
	digest := `{"digest":` + r.want(http.StatusOK, r.Approver, "GET"+path, "").Get("digest").Raw + `}`
	r.want(http.StatusNotFound, stranger, "GET"+path, "")
	r.want(http.StatusNotFound, stranger, "POST"+path+"/apply", digest)
	r.want(http.StatusNotFound, stranger, "POST"+path+"/discard", "")
	for i, viewer := range []countersign.Caller{stranger, r.Approver} {
		if got := r.want(http.StatusOK, viewer, "GET /v1/workspaces", ""); got.Get("runs.#").Int() != int64(i) {
			t.Errorf("%s sees %s", viewer.Tenant, got)
		}
	}
	r.want(http.StatusConflict, r.Approver, "POST"+path+"/apply", `{"digest":"other"}`)
	r.want(http.StatusOK, r.Approver, "POST"+path+"/apply", digest)
	r.want(http.StatusNotFound, r.Approver, "GET"+path, "")
}
