package server_test

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/countersign-dev/countersign/internal/e2e"
	"github.com/countersign-dev/countersign/internal/needs"
)

func serveExample(t *testing.T) (in *e2e.Install, dir string) {
	dir = filepath.Join(e2e.Root(), "examples", "hosted")
	config, err := os.ReadFile(filepath.Join(dir, "countersign.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	return e2e.Serve(t, e2e.Callers+string(config)), dir
}

func TestAnApprovedHostedCallIsClaimedOnceAndItsOutcomeScrubbed(t *testing.T) {
	t.Parallel()
	in, _ := serveExample(t)
	agent := in.Agent("bot")
	is(t, "invalid", agent.Call("", "send_email", `{"to":"lee@example.com","body":"x","bcc":"y"}`))
	id := is(t, "pending", agent.Call("", "send_email", `{"to":"lee@example.com","body":"x"}`))
	path := "/v1/calls/" + id
	is(t, "pending", agent.Post(path+"/claim", ""))
	answers(t, http.StatusConflict, agent.Post(path+"/outcome", `{"status":"ok"}`))
	answers(t, http.StatusOK, in.Approver("dana").Decide(id, true))
	answers(t, http.StatusNotFound, in.Agent("assistant").Post(path+"/claim", ""))

	var claims atomic.Int32
	var racers sync.WaitGroup
	for range 20 {
		racers.Go(func() {
			if agent.Post(path+"/claim", "").Get("claimed") == "true" {
				claims.Add(1)
			}
		})
	}
	if racers.Wait(); claims.Load() != 1 {
		t.Fatalf("the call was claimed %d times", claims.Load())
	}
	answers(t, http.StatusUnprocessableEntity, agent.Post(path+"/outcome", `{"text":"with no status"}`))
	reported := agent.Post(path+"/outcome", `{"status":"ok","data":{"n":9007199254740993,"auth":"`+e2e.Token("dana")+`"}}`)
	is(t, "ok", reported)
	same(t, reported.Get("result.structuredContent.n"), "9007199254740993")
	lacks(t, reported.Body, e2e.Token("dana"))
	answers(t, http.StatusConflict, agent.Post(path+"/outcome", `{"status":"error"}`))
}

func TestAHostedCallEndsAsItsCallerReports(t *testing.T) {
	t.Parallel()
	agent := e2e.Serve(t, e2e.Callers+"hosted_tools: {save: {risk: reversible}}").Agent("bot")
	for outcome, want := range map[string]string{
		`{"status":"error","text":"no"}`: "error", `{"status":"unknown","text":"timed out"}`: "unknown",
		`{"status":"ok","result":{"content":[]}}`: "ok", `{"status":"error","result":{"content":[]}}`: "error",
	} {
		id := is(t, "running", agent.Call("", "save", outcome))
		is(t, want, agent.Post("/v1/calls/"+id+"/outcome", outcome))
	}
}

func TestTheExampleAgentsRun(t *testing.T) {
	t.Parallel()
	for program, file := range map[string]string{"python3": "agent.py", "node": "agent.mts"} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			path := needs.Program(t, program)
			if program == "node" && exec.CommandContext(t.Context(), path, "-e", "process.exit(process.features.typescript ? 0 : 1)").Run() != nil {
				needs.Missing(t, "Node 22.18 or later")
			}
			in, dir := serveExample(t)
			var out strings.Builder
			agent := exec.CommandContext(t.Context(), path, filepath.Join(dir, file))
			agent.Env = append([]string{"COUNTERSIGN_AGENTS_URL=" + in.Agents, "COUNTERSIGN_TOKEN=" + e2e.Token("assistant")}, in.Env...)
			agent.Stdout, agent.Stderr = &out, &out
			if err := agent.Start(); err != nil {
				t.Fatal(err)
			}
			var id string
			e2e.Eventually(t, "the mail waits", func() bool {
				id = in.Approver("dana").Get("/v1/approvals?status=pending").Get("approvals.0.id")
				return id != ""
			})
			in.Must(e2e.Token("dana"), "approvals", "edit", id, `{"to":"lee@example.com","body":"Edited."}`)
			answers(t, http.StatusOK, in.Approver("dana").Decide(id, true))
			if err := agent.Wait(); err != nil {
				t.Fatal(err, "\n", &out)
			}
			has(t, out.String(), "Ticket 7", "The call is blocked", "SENT to lee@example.com: Edited.")
			if n := strings.Count(out.String(), "SENT"); n != 1 {
				t.Errorf("%d mails were sent", n)
			}
		})
	}
}
