package server_test

import (
	"database/sql"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/countersign-dev/countersign/internal/e2e"
)

func TestAHundredRacingApprovalsRunTheToolOnce(t *testing.T) {
	t.Parallel()
	o := newOffice(t)
	in := e2e.Serve(t, o.usual())
	agent := in.Agent("assistant")
	id := is(t, "pending", agent.Call("", "erase", `{"n":1}`))
	body := fmt.Sprintf(`{"approve":true,"digest":%q}`, in.Approver("dana").Get("/v1/approvals").Get("approvals.0.digest"))
	var racers sync.WaitGroup
	for i := range 100 {
		racers.Go(func() {
			if reply := in.Approver([]string{"dana", "erin"}[i%2]).Post("/v1/approvals/"+id, body); reply.Status != http.StatusOK {
				t.Error(reply)
			}
		})
	}
	racers.Wait()
	is(t, "ok", agent.Await(id))
	answers(t, http.StatusConflict, in.Approver("dana").Decide(id, false))
	in.Stop() // so that a second run would have ended
	same(t, o.got("erase"), `{"n":1}`)
}

func TestPendingCallsTaintAndBudgetsSurviveAKill(t *testing.T) {
	t.Parallel()
	o := newOffice(t)
	in := e2e.Serve(t, o.usual()+"budgets: {external_calls: 1}\nrules: [{tool: send, when: '!run.tainted', verdict: allow}]")
	agent, dana := in.Agent("assistant"), in.Approver("dana")
	tainted, spent := agent.OpenRun("read the page"), agent.OpenRun("send one")
	pending := is(t, "pending", agent.Call("", "erase", `{"n":1}`))
	digest := dana.Get("/v1/calls/" + pending).Get("digest")
	is(t, "ok", agent.Call(tainted, "read_page", `{}`))
	is(t, "ok", agent.Call(spent, "send", `{"to":"lee@example.com"}`))

	in.Kill()
	in.Start()

	is(t, "blocked", agent.Call(tainted, "send", `{"to":"stranger@example.net"}`))
	refused := agent.Call(spent, "send", `{"to":"kim@example.com"}`)
	is(t, "denied", refused)
	has(t, refused.Get("message"), "external_calls")
	answers(t, http.StatusOK, dana.Post("/v1/approvals/"+pending, `{"approve":true,"digest":"`+digest+`"}`))
	is(t, "ok", agent.Await(pending))
	same(t, o.got("erase")+o.got("send"), `{"n":1}{"to":"lee@example.com"}`)
	has(t, in.Must("", "audit", "verify"), "intact")
}

func TestAWriteCutOffByAKillIsUnknownUntilAPersonSettlesIt(t *testing.T) {
	t.Parallel()
	o := newOffice(t)
	in := e2e.Serve(t, o.usual())
	const call = `{"tool":"slow","arguments":{},"idempotency_key":"k"}`
	var caller sync.WaitGroup
	caller.Go(func() { in.Agent("bot").Post("/v1/calls", call) })
	e2e.Eventually(t, "the tool has started", func() bool { return o.got("slow") != "" })
	in.Kill()
	caller.Wait()
	o.release()
	in.Start()

	id := is(t, "unknown", in.Agent("bot").Post("/v1/calls", call))
	has(t, in.Must(e2e.Token("dana"), "approvals", "list"), id, "unknown")
	in.Must(e2e.Token("dana"), "approvals", "settle", id, "--took-effect")
	is(t, "ok", in.Agent("bot").Post("/v1/calls", call))
	same(t, o.got("slow"), "{}")
}

// tamper runs SQL on the server's own database.
func tamper(t *testing.T, in *e2e.Install, statement string) {
	t.Helper()
	db, err := sql.Open("sqlite", in.State.Database()+"?_pragma=busy_timeout(60000)")
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	if _, err := db.ExecContext(t.Context(), statement); err != nil {
		t.Fatal(err)
	}
}

func TestWithTheStoreFailingNoWriteRuns(t *testing.T) {
	t.Parallel()
	o := newOffice(t)
	in := e2e.Serve(t, o.usual())
	agent, dana := in.Agent("assistant"), in.Approver("dana")
	pending := is(t, "pending", agent.Call("", "erase", `{}`))

	tamper(t, in, `CREATE TRIGGER broken BEFORE INSERT ON audit BEGIN SELECT RAISE(ABORT, 'the disk is full'); END`)
	has(t, answers(t, http.StatusServiceUnavailable, agent.Call("", "save", `{}`)).Body, "nothing ran")
	answers(t, http.StatusServiceUnavailable, dana.Decide(pending, true))
	lacks(t, answers(t, http.StatusServiceUnavailable, agent.Call("", "read_page", `{}`)).Body, "stranger")
	same(t, o.got("save")+o.got("erase"), "")

	tamper(t, in, `DROP TRIGGER broken`)
	is(t, "ok", agent.Call("", "save", `{}`))
	is(t, "pending", agent.Get("/v1/calls/"+pending))
	has(t, in.Must("", "audit", "verify"), "intact")
}

func TestCtrlCLetsRunningCallsFinishAndTakesNoNewOnes(t *testing.T) {
	t.Parallel()
	o := newOffice(t)
	in := e2e.Serve(t, o.usual())
	agent := in.Agent("bot")
	running := make(chan e2e.Reply, 1)
	go func() { running <- agent.Call("", "slow", `{}`) }()
	e2e.Eventually(t, "the tool has started", func() bool { return o.got("slow") != "" })
	in.Signal(os.Interrupt)
	e2e.Eventually(t, "calls are refused", func() bool { return agent.Call("", "echo", `{}`).Status == http.StatusServiceUnavailable })
	answers(t, http.StatusServiceUnavailable, agent.Get("/healthz"))
	o.release()
	is(t, "ok", <-running)
	if code := in.Wait(); code != 0 {
		t.Errorf("the server exited with %d", code)
	}
}

func TestTheLogIsExportedAndVerifiedWithTheServerStopped(t *testing.T) {
	t.Parallel()
	in := e2e.Serve(t, e2e.Callers)
	id := is(t, "ok", in.Agent("bot").Call("", "save_note", `{"title":"first","text":"x"}`))
	is(t, "invalid", in.Agent("bot").Call("", "no_such_tool", `{}`))
	served := in.Approver("root").Get("/v1/audit/export").Body
	in.Kill()

	exported := in.Must("", "audit", "export")
	same(t, exported, served)
	has(t, exported, `"call":"`+id+`"`, "no_such_tool")
	has(t, in.Must("", "audit", "verify"), fmt.Sprintf("intact: %d records", strings.Count(exported, "\n")))

	tamper(t, in, `UPDATE audit SET body = CAST(replace(CAST(body AS TEXT), 'first', 'other') AS BLOB)`)
	if out := in.Run("", "audit", "verify"); out.Code != 1 || !strings.Contains(out.Stderr, "has been changed") {
		t.Errorf("verify of a changed log gave %+v", out)
	}
	if in.State.Owned() {
		t.Error("reading the log started a server")
	}
	in.Start()
	same(t, in.Approver("dana").Get("/v1/audit/verify").Get("intact"), "false")
}
