package policy

import (
	"testing"
)

func TestEachVariableKeepsItsOwnValue(t *testing.T) {
	const all = `[tool, server, risk, caller.name, caller.tenant, caller.user, caller.person, run.id]`
	e, err := Expression(`(` + all + ` + ` + all + `).join(" ")`)
	if err != nil {
		t.Fatal(err)
	}
	for user, want := range map[string]string{
		"dana": "send mail read assistant acme dana dana run_a",
		"":     "send mail read assistant acme  assistant run_a",
	} {
		got, err := e.Value(&Input{
			Tool: "send", Server: "mail", Risk: Read, Run: Run{ID: "run_a"},
			Caller: Caller{Name: "assistant", Tenant: "acme", User: user},
		})
		if got != want+" "+want || err != nil {
			t.Errorf("%q, %v", got, err)
		}
	}
}
