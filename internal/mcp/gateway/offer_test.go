package gateway_test

import (
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/mcp/wire"
)

func TestOnlyWhatIsRelayedIsAdvertised(t *testing.T) {
	for offered, want := range map[string]string{
		`{"tools":{},"tasks":{"list":{}},"experimental":{"x":{}},"extensions":{"y":{}}}`: `{"tools":{"listChanged":true}}`,
		`{"tools":{},"resources":{},"logging":{}}`:                                       `{"tools":{"listChanged":true},"resources":{"listChanged":true},"logging":{}}`,
	} {
		s := newScript(t, toolList("read"), nil).list("initialize", `{"protocolVersion":"2025-11-25","capabilities":`+offered+`}`)
		r := newRig(t, s.as("s"))
		old := r.old("", `{}`).with(wire.HeaderSession, "").ask(wire.Initialize, `{"protocolVersion":"2025-11-25","capabilities":{}}`)
		modern := r.modern("", `{}`).ask(wire.Discover, `{}`)
		if old.Get("result.capabilities").Raw != want || modern.Get("result.capabilities").Raw != want {
			t.Errorf("a server that offers %s: got %s and %s", offered, old.Raw, modern.Raw)
		}
	}
}

func TestAnAliasIsTheSameOnEveryGatewayAndNamesOneTool(t *testing.T) {
	long := strings.Repeat("very_", 15)
	aliases := func(names ...string) []string {
		listed := newRig(t, newScript(t, toolList(names...), nil).as("s")).old("", `{}`).ask("tools/list", `{}`)
		return strings.Split(strings.Trim(listed.Get("result.tools.#.name").Raw, "[]"), ",")
	}
	both, alone := aliases(long+"one", long+"two"), aliases(long+"two")
	if len(both) != 2 || both[0] == both[1] || alone[0] != both[1] {
		t.Errorf("the aliases are %v, and then %v", both, alone)
	}
}

func TestAListedNameLeavesRoomForAClientsPrefix(t *testing.T) {
	for _, length := range []int{46, 47, 64, 65, 200} {
		name := strings.Repeat("x", length)
		p := newRig(t, newScript(t, toolList(name), func(x exchange) { x.result(done) }).as("s")).old("", `{}`)
		listed := p.ask("tools/list", `{}`).Get("result.tools.0.name").Str
		if len("mcp__countersign__"+listed) > 64 || (listed == name) != (length == 46) {
			t.Errorf("a name of %d letters is listed as %q", length, listed)
		}
		want(t, p.call(listed, `{}`), text, "done")
	}
}

func TestTheUntrustedLabelIsInMetaAndIsNotTheServersToSet(t *testing.T) {
	s := newScript(t, toolList("read", "untrusted"), func(x exchange) { x.result(`{"content":[],"_meta":{"countersign/untrusted":false}}`) })
	p := newRig(t, s.as("s")).old("", `{}`)
	for tool, want := range map[string]string{"read": "", "untrusted": "true"} {
		if got := p.call(tool, `{}`); got.Get("result._meta.countersign/untrusted").Raw != want {
			t.Errorf("%s: got %s", tool, got.Raw)
		}
	}
}
