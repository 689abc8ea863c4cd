package gateway

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/gatetest"
	"github.com/countersign-dev/countersign/internal/mcp/wire"
)

func TestOneCallersSessionsPushOutOnlyItsOwn(t *testing.T) {
	var s sessions
	setLevel := func(state *session) { state.level = "debug" }
	quiet, busy := sessionKey{who{name: "quiet"}, "0"}, who{name: "busy"}
	s.change(quiet, setLevel)
	for i := range maxSessions + 10 {
		s.change(sessionKey{busy, strconv.Itoa(i)}, setLevel)
	}
	if len(s.known) != maxSessions+1 || s.get(quiet).level == "" || s.get(sessionKey{busy, "0"}).level != "" {
		t.Errorf("%d sessions are remembered, or the wrong ones", len(s.known))
	}
}

func TestNothingIsSentToOrKeptForARequestThatHasEnded(t *testing.T) {
	gate, w := gatetest.New(t, countersign.Policy{}), httptest.NewRecorder()
	g := &Gateway{gate: gate.Gate, draining: t.Context()}
	q := &request{reply: reply{w: w, r: &http.Request{Header: http.Header{"Accept": {wire.Accept}}}}, caller: gate.Agent, abilities: canListRoots}
	c := client{relay: g.newRelay(q, &countersign.Call{}), trusted: true}
	ask := func(method string) error {
		_, err := c.Ask(t.Context(), wire.With("q", wire.With("method", wire.String(method)).Append(nil)))
		return err
	}
	q.end()
	if err := ask("roots/list"); err == nil || w.Body.Len() > 0 || len(g.inputs.asked) > 0 {
		t.Errorf("got %v, wrote %q, and kept %v", err, w.Body, g.inputs.asked)
	}
	c.detach(q)
	c.beat()
	c.Notify(t.Context(), wire.Log, nil)
	if gone, unknown := ask("roots/list"), ask("tools/call"); gone == nil || wire.Failure(nil, unknown).Error.Code != wire.CodeNoMethod {
		t.Errorf("got %v and %v", gone, unknown)
	}

	var f flight
	g.sessions.takeOff(requestKey{}, &f)
	g.sessions.land(requestKey{}, &f)
	g.forget(g.hub.add(0))
	g.inputs.asked[requestKey{}] = make(chan wire.Message, 1)
	g.inputs.answer(sessionKey{}, wire.Message{}) // Were it kept, a second answer would block every caller's.
	if len(g.sessions.flights)+len(g.hub.listeners)+len(g.inputs.asked) > 0 {
		t.Errorf("kept %v, %v and %v", g.sessions.flights, g.hub.listeners, g.inputs.asked)
	}
}
