package identity_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/e2e"
	"github.com/countersign-dev/countersign/internal/identity/identitytest"
	"github.com/countersign-dev/countersign/internal/pgtest"
)

func TestWhatOneNodeBeginsOrRevokesHoldsOnAnother(t *testing.T) {
	t.Parallel()
	const public = "http://127.0.0.1"
	config := e2e.Callers + identitytest.New(t).Config() +
		fmt.Sprintf("database: %q\nlisten: {agents: '127.0.0.1:0', console: '127.0.0.1:0', console_url: %q}", pgtest.New(t).URL(t), public)
	one, two := e2e.Serve(t, config), e2e.Serve(t, config)

	token := tokens(one, "create", "ci")
	id := pendingDelete(t, two, token)
	want(t, one.Approver("root").Delete("/v1/tokens/ci"), 200)
	want(t, me(t, two.Agents, token), 401)
	want(t, two.Approver("dana").Decide(id, true), 200)
	want(t, two.Approver("dana").Await(id), 200, "caller-revoked")

	b := newBrowser(t, one.Console)
	callback := b.logIn("/", url.Values{"name": {"vic"}, "groups": {"approvers"}})
	b.console = two.Console
	want(t, b.finish(strings.TrimPrefix(callback, public)), 200, "vic@acme.example")
}
