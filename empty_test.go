package countersign_test

import (
	"fmt"
	"testing"

	cs "github.com/countersign-dev/countersign"
)

func TestAnExactGrantWithNoArgumentsAllowsNone(t *testing.T) {
	g := newWorld(t).gate(cs.Policy{}, new(spy).tool(remove))
	must(g.Grant(t.Context(), g.Approver, cs.Grant{Tool: "remove", Caller: g.Agent.Name, Exact: true}))
	g.Want(cs.Pending, "", "remove", `{"n":1}`)
	g.Want(cs.OK, "", "remove", `{}`)
}

func TestAnEmptyListOfApproversIsNotTakenForAnyone(t *testing.T) {
	rule := cs.Rule{Verdict: cs.Ask, Signers: cs.Signers{Approvers: []string{}}}
	wantText(t, fmt.Sprint(newWorld(t).gate(cs.Policy{}).SetPolicy(cs.Policy{Rules: []cs.Rule{rule}})), "name them")
}
