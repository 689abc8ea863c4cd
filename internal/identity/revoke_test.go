package identity_test

import (
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/e2e"
)

func TestRevokingATokenEndsTheGrantsThatItGave(t *testing.T) {
	t.Parallel()
	in := e2e.Serve(t, e2e.Callers+"hosted_tools: {deploy: {}, tag: {}}")
	in.Must(tokens(in, "create", "sam", "--role", "approver", "--tenant", "acme"), "grants", "add", "deploy", "--caller", "bot")
	namesake := tokens(in, "create", "sam", "--role", "approver", "--tenant", "globex")
	in.Must(namesake, "grants", "add", "deploy", "--caller", "bot")
	in.Must(e2e.Token("dana"), "grants", "add", "tag", "--caller", "bot")
	tokens(in, "revoke", "sam", "--tenant", "acme")
	want(t, in.Agent("bot").Call("", "deploy", `{}`), 200, `"pending"`)
	want(t, in.Agent("bot").Call("", "tag", `{}`), 200, `"claimed":true`)
	if left := in.Must(namesake, "grants"); !strings.Contains(left, "deploy") {
		t.Errorf("another tenant lost its grant: %s", left)
	}
}
