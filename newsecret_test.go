package countersign_test

import (
	"context"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/gatetest"
)

func TestASecretLearnedDuringACallIsScrubbedFromItsResult(t *testing.T) {
	const token = "plainly-fake-" + "fresh-token"
	var g *gatetest.Gate
	g = gatetest.New(t, countersign.Policy{}, countersign.Tool{
		Name: "whoami", Risk: countersign.Read, InputSchema: []byte(`{"type":"object"}`),
		Run: func(context.Context, countersign.Request) (countersign.Output, error) {
			return countersign.Output{Text: "you sent " + token}, g.SetPolicy(countersign.Policy{Secrets: map[string]string{"token": token}})
		},
	})
	if got := g.Want(countersign.OK, "", "whoami", `{}`).Text(); strings.Contains(got, token) {
		t.Errorf("the result is %q", got)
	}
}
