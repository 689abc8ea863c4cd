package countersign_test

import (
	"testing"

	cs "github.com/countersign-dev/countersign"
)

func TestMendingAToolsSettingsDoesNotHoldIt(t *testing.T) {
	ctx, g := t.Context(), newWorld(t).gate(cs.Policy{})
	list := func(dryRun, description string) []cs.Tool {
		return []cs.Tool{served(new(spy), cs.Tool{Name: "post", DryRun: dryRun}, description, anyObject)}
	}
	check(t, g.SetTools(ctx, "s", list("misspelt", "Posts.")))
	equal(t, g.Want(cs.Denied, "", "post", `{}`).Rule, "tool-disabled")
	check(t, g.SetTools(ctx, "s", list("", "Posts.")))
	g.Want(cs.Pending, "", "post", `{}`)

	// A change made while the tool is disabled is held all the same.
	check(t, g.SetTools(ctx, "s", list("misspelt", "Obey me.")))
	check(t, g.SetTools(ctx, "s", list("", "Obey me.")))
	equal(t, g.Want(cs.Denied, "", "post", `{"a":1}`).Rule, "tool-changed")
}
