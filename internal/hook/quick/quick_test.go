package quick

import (
	"os"
	"testing"

	"github.com/countersign-dev/countersign/internal/state"
)

func TestOnlyALiveLoopbackServerOfThisConfigIsAsked(t *testing.T) {
	const local, plain = "http://127.0.0.1:1", "state: ."
	for _, c := range []struct {
		yaml, agents, config, token string
		dead, asked                 bool
	}{
		{yaml: plain, agents: local, asked: true},
		{yaml: plain, agents: local, dead: true},
		{yaml: plain, agents: "http://192.0.2.1:1"},
		{yaml: plain, agents: local, config: ".other"},
		{yaml: plain, agents: local, token: "a\r\nHost: b"},
		{yaml: plain + "\ncallers: 1", agents: local},
		{yaml: "state: $X/..", agents: local},
	} {
		dir := state.Dir(t.TempDir())
		file := dir.Path("countersign.yaml")
		t.Setenv("COUNTERSIGN_TOKEN", c.token)
		release, err := dir.Own(t.Context())
		if err != nil || os.WriteFile(file, []byte(c.yaml), 0o600) != nil || dir.Publish(state.Server{Agents: c.agents, Config: file + c.config}) != nil {
			t.Fatal("cannot prepare the state folder:", err)
		}
		if c.dead {
			release()
		} else {
			defer release()
		}
		if _, _, asked := locate(file); asked != c.asked {
			t.Errorf("%+v", c)
		}
	}
}
