package gateway

import (
	"strconv"
	"testing"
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
