package e2e_test

import (
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/e2e"
)

func TestAnApproverWithdrawsWhatItsCallerHasNotClaimed(t *testing.T) {
	t.Parallel()
	in := e2e.Serve(t, e2e.Callers+"hosted_tools: {deploy: {risk: irreversible}}")
	agent, dana := in.Agent("bot"), e2e.Token("dana")
	id := agent.Call("", "deploy", `{}`).Get("id")
	wantFailure(t, in.Run(dana, "approvals", "withdraw", id), "decline it instead")
	in.Approver("dana").Decide(id, true)
	wantFailure(t, in.Run(dana, "approvals", "deny", id), "countersign approvals withdraw "+id)
	if shown := in.Must(dana, "approvals", "show", id); !strings.Contains(shown, "countersign approvals withdraw "+id) {
		t.Error(shown)
	}
	in.Must(dana, "approvals", "withdraw", id, "--reason", "not on a Friday")
	if reply := agent.Post("/v1/calls/"+id+"/claim", ""); reply.Get("status") != "declined" || !strings.Contains(reply.Get("message"), "Friday") {
		t.Error(reply)
	}
}
