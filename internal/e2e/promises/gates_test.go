package promises_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync"
	"testing"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/gatetest"
	"github.com/countersign-dev/countersign/internal/e2e"
	"github.com/countersign-dev/countersign/internal/scripted"
	"github.com/countersign-dev/countersign/loop"
	"github.com/countersign-dev/countersign/sqlstore"
)

// A seen call is one as an approver sees it.
type seen struct{ status, arguments, digest, preview string }

// A gate is the side of a way in that the model does not reach. Approvers are
// named as in [e2e.Callers].
type gate interface {
	// show returns a call, or nothing if the approver cannot find it.
	show(approver, id string) seen
	// decide reports whether the decision stands.
	decide(approver, id string, approval countersign.Approval) bool
	// restart ends the gate as abruptly as it can be, and after meanwhile starts it on the same store.
	restart(meanwhile func())
	database() string
}

// query runs SQL on a gate's own database, and returns its first value.
func query(t *testing.T, g gate, statement string) string {
	db, err := sql.Open("sqlite", g.database()+"?_pragma=busy_timeout(60000)")
	var value sql.NullString
	if err == nil {
		defer db.Close()
		err = db.QueryRowContext(context.Background(), statement).Scan(&value)
	}
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		t.Error(err)
	}
	return value.String
}

// An embedded gate is the library in this process.
type embedded struct {
	*gatetest.Gate
	t      *testing.T
	office *office
	path   string
	store  sqlstore.Store
}

func (g *embedded) start() {
	var err error
	g.store, err = sqlstore.Open(g.t.Context(), g.path)
	check(g.t, err)
	tools := officeTools()
	for i, tool := range tools {
		tools[i].InputSchema = []byte(officeSchema)
		tools[i].Run = func(_ context.Context, req countersign.Request) (countersign.Output, error) {
			text, err := g.office.run(tool.Name, string(req.Arguments))
			return countersign.Output{Text: text}, err
		}
	}
	g.Gate = gatetest.On(g.t, g.store, countersign.Policy{
		Secrets: map[string]string{"vault": secret},
		Rules: []countersign.Rule{
			{Name: "no-thirteen", Tool: "save", When: "args.n == 13", Verdict: countersign.Deny},
			{Name: "small-erase", Tool: "erase", When: "has(args.n) && args.n == 0", Verdict: countersign.Allow},
		},
	}, tools...)
}

func newEmbedded(t *testing.T, o *office) *embedded {
	g := &embedded{t: t, office: o, path: filepath.Join(t.TempDir(), "gate.db")}
	t.Cleanup(func() { check(t, g.store.Close()) })
	g.start()
	return g
}

func (g *embedded) database() string { return g.path }

func (g *embedded) restart(meanwhile func()) {
	now, cancel := context.WithCancel(g.t.Context())
	cancel()
	_ = g.Close(now) // it reports the calls that it cut off
	check(g.t, g.store.Close())
	meanwhile()
	g.start()
}

func (g *embedded) caller(name string) countersign.Caller {
	return map[string]countersign.Caller{
		"dana": g.Approver, "assistant": g.Agent,
		"other-approver": {Name: name, Tenant: "other", Roles: g.Approver.Roles},
	}[name]
}

func (g *embedded) show(approver, id string) seen {
	rec, _ := g.Record(g.t.Context(), g.caller(approver), id, 0)
	return seen{string(rec.Status), string(rec.Arguments), rec.Digest, rec.Preview}
}

func (g *embedded) decide(approver, id string, approval countersign.Approval) bool {
	_, err := g.Decide(g.t.Context(), g.caller(approver), id, approval)
	return err == nil
}

// A served gate is the binary, with the same tools and policy.
type served struct {
	*e2e.Install
	model *model
}

func newServed(t *testing.T, o *office) *served {
	g := &served{model: newModel(t)}
	g.Install = e2e.Serve(t, e2e.Callers+fmt.Sprintf(`
approvals: {hold: 1ms}
hooks: {ask: console}
model: {name: scripted, url: %q}
secrets: {known: {vault: %q}}
rules:
  - {name: no-thirteen, tool: save, when: "args.n == 13", verdict: deny}
  - {name: small-erase, tool: erase, when: "has(args.n) && args.n == 0", verdict: allow}
servers:
  office:
    url: %s`, g.model.url, secret, o.url)+officeSettings)
	return g
}

func (g *served) database() string { return g.State.Database() }

func (g *served) restart(meanwhile func()) {
	g.Kill()
	meanwhile()
	g.Start()
}

func (g *served) show(approver, id string) seen {
	reply := g.Approver(approver).Get("/v1/calls/" + id)
	if reply.Status != http.StatusOK {
		return seen{}
	}
	return seen{reply.Get("status"), reply.Get("arguments_text"), reply.Get("digest"), reply.Get("preview")}
}

func (g *served) decide(approver, id string, a countersign.Approval) bool {
	body := fmt.Sprintf(`{"approve":%t,"digest":%q,"override":%t,"reason":%q}`, a.Approve, a.Digest, a.Override, a.Reason)
	return g.Approver(approver).Post("/v1/approvals/"+id, body).Status == http.StatusOK
}

// A model plays the turn that it was set, once, and otherwise ends its reply.
type model struct {
	url string

	mu   sync.Mutex
	turn scripted.Turn
	last loop.Message
}

func newModel(t *testing.T) *model {
	m := &model{}
	web := httptest.NewServer(scripted.Endpoint(func(req loop.Request) (turn scripted.Turn) {
		m.mu.Lock()
		defer m.mu.Unlock()
		turn, m.turn, m.last = m.turn, scripted.Turn{Text: "That is all."}, req.Messages[len(req.Messages)-1]
		return turn
	}))
	t.Cleanup(web.Close)
	m.url = web.URL
	return m
}

func (m *model) set(turn scripted.Turn) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.turn = turn
}

// told returns the last message that the model was sent.
func (m *model) told() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return fmt.Sprint(m.last.Text, m.last.Results)
}
