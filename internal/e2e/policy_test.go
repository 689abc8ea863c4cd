package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/e2e"
)

func TestPolicyCommands(t *testing.T) {
	const tools = "hosted_tools:\n  deploy: {description: Deploys., risk: external, output: trusted, destinations: [site]}\n"
	in := e2e.Serve(t, e2e.Callers+tools)
	for n := range 2 {
		id := in.Agent("assistant").Call("", "deploy", fmt.Sprintf(`{"site":"staging","build":%d}`, n)).Get("id")
		in.Approver("dana").Decide(id, true)
	}
	in.Stop()
	want := func(got e2e.Output, code int, text string) {
		t.Helper()
		if got.Code != code || !strings.Contains(strings.Join(strings.Fields(got.Stdout+got.Stderr), " "), text) {
			t.Errorf("want exit %d and %q, got %+v", code, text, got)
		}
	}
	cases := in.Write("cases.yaml", "- {tool: deploy, args: {site: staging}, verdict: allow}\n- {tool: deploy, args: {site: live}, verdict: ask}\n")
	want(in.Run("", "policy", "test", cases), 1, "cases.yaml:1: cases[0]: want allow, got ask")
	want(in.Run("", "policy", "replay"), 0, "No verdict would change. Calls replayed: 2.")

	in.Configure(e2e.Callers + tools + in.Must("", "policy", "suggest"))
	want(in.Run("", "policy", "test", cases), 0, "2 passed, 0 failed.")
	want(in.Pipe(in.Must("", "audit", "export"), "", "policy", "replay", "-"), 0, "2 deploy ask (risk:external) allow (allow-deploy)")
	want(in.Run("", "policy", "replay", cases), 1, "line 1 is not a log record")
	want(in.Run("", "policy", "explain", "deploy", `{"site":"\u001b[2J"}`, "--tainted"), 0, `Verdict: block Rule: taint:unvouched`)
	want(in.Run("", "policy", "explain", "deplyo"), 2, `nothing in the config has a tool "deplyo"`)

	in.Configure(e2e.Callers + "rules: [{tool: delete_notes, verdict: deny}]")
	want(in.Run("", "policy", "lint"), 1, "warning: rule rule-1: no tool fits it")
	in.Configure(e2e.Callers)
	want(in.Run("", "policy", "lint"), 0, "Warnings: 0.")
}
