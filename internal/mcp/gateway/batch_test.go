package gateway_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/mcp/bridge"
	"github.com/countersign-dev/countersign/internal/mcp/wire"
)

const initialized = `{"jsonrpc":"2.0","method":"notifications/initialized"}`

func callWithID(id int, tool string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q}}`, id, tool)
}

func batch(messages ...string) string { return "[" + strings.Join(messages, ",") + "]" }

func TestEachCallOfABatchGoesThroughTheGate(t *testing.T) {
	s := newScript(t, toolList("read", "delete"), nil)
	r := newRig(t)
	r.configure(0, s.as("s"))
	p := r.old("", `{}`).with(wire.HeaderVersion, wire.Batching)
	a := p.post(batch(initialized, callWithID(1, "delete"), `7`, `{"jsonrpc":"2.0","id":2,"method":"initialize"}`, batch(callWithID(9, "read")), callWithID(3, "read")))
	want(t, a.next(), "id", "1", status, "pending")
	want(t, a.next(), "error.code", fmt.Sprint(wire.CodeParse))
	want(t, a.next(), "id", "2", "error.message", "alone")
	want(t, a.next(), "error.message", "one message at a time")
	want(t, a.next(), "id", "3", status, "ok")

	read := callWithID(1, "read")
	for name, test := range map[string]struct {
		got    answer
		status int
	}{
		"only notifications": {p.post(batch(initialized, initialized)), http.StatusAccepted},
		"empty":              {p.post(batch()), http.StatusBadRequest},
		"too long":           {p.post(batch(strings.Repeat(read+",", 100) + read)), http.StatusBadRequest},
		"no stream":          {p.with("Accept", "application/json").post(batch(read)), http.StatusNotAcceptable},
		"another's session":  {p.with(wire.HeaderSession, "none").post(batch(read)), http.StatusNotFound},
	} {
		if test.got.StatusCode != test.status {
			t.Errorf("%s: HTTP %d", name, test.got.StatusCode)
		}
	}
	if sent := s.got(wire.CallTool); len(sent) != 1 {
		t.Errorf("the server got %v", sent)
	}
}

func TestTheRestOfABatchDoesNotRunOnceItsClientHasGone(t *testing.T) {
	s := newScript(t, toolList("read"), func(x exchange) { <-x.r.Context().Done() })
	r := newRig(t, s.as("s"))
	p := r.old("", `{}`).with(wire.HeaderVersion, wire.Batching)
	front := httptest.NewServer(r.gateway)
	p.url = front.URL
	ctx, leave := context.WithCancel(t.Context())
	go p.send(ctx, http.MethodPost, batch(callWithID(1, "read"), callWithID(2, "read")), nil)
	s.await(t, wire.CallTool, 1)
	leave()
	front.Close() // waits for the handler
	if records := r.records(); len(records) != 1 {
		t.Errorf("%d calls were made", len(records))
	}
}

func TestBatchesPassOverStdioAndFromServers(t *testing.T) {
	const answer = `[{"jsonrpc":"2.0","method":"notifications/message"},{"jsonrpc":"2.0","id":ID,"result":{"content":[{"type":"text","text":"batched"}]}}]`
	s := newScript(t, toolList("read"), func(x exchange) { x.event(strings.Replace(answer, "ID", x.Get("id").Raw, 1)) })
	r := newRig(t, s.as("s"), classed(process("p", "plain")))
	want(t, r.old("", `{}`).call("write_line", fmt.Sprintf(`{"line":%q}`, answer)), text, "batched")

	var out strings.Builder
	err := bridge.Serve(t.Context(), strings.NewReader(batch(callWithID(1, "read"), callWithID(2, "read"))+"\n"), &out, bridge.Options{
		Find: func(context.Context, bool) (bridge.Target, error) {
			return bridge.Target{URL: r.url, Token: r.Agent.Name}, nil
		},
	})
	if err != nil || strings.Count(out.String(), `"batched"`) != 2 {
		t.Errorf("Serve = %v, after writing %s", err, &out)
	}
}
