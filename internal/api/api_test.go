package api_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/gatetest"
	"github.com/countersign-dev/countersign/internal/api"
	"github.com/countersign-dev/countersign/internal/auth"
	"github.com/countersign-dev/countersign/internal/store"
)

// A rig is both listeners' routes on a real gate, with one tool that its caller runs.
type rig struct {
	*gatetest.Gate
	t               *testing.T
	agents, console *http.ServeMux
}

func newRig(t *testing.T) rig {
	s, err := store.OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "gate.db"), store.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	r := rig{gatetest.On(t, s, countersign.Policy{}, countersign.Tool{Name: "save", Risk: countersign.Reversible}), t, http.NewServeMux(), http.NewServeMux()}
	opts := api.Options{
		Gate: r.Gate.Gate, Store: s, Log: slog.Default(), Ready: func(context.Context) {},
		Sources: []auth.Source{auth.SourceFunc(func(req *http.Request) (countersign.Caller, error) { return auth.From(req.Context()), nil })},
	}
	api.Agents(r.agents, opts)
	api.Console(r.console, opts)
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
