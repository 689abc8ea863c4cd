package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/internal/hook"
	"github.com/countersign-dev/countersign/internal/hook/quick"
)

// A host that times its hook out lets the event through.
func TestAHookRefusesBeforeItsHostGivesUpOnASilentServer(t *testing.T) {
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		select {
		case <-r.Context().Done():
		case <-time.After(time.Minute):
			t.Error("the hook is still waiting")
		}
	}))
	defer silent.Close()
	for _, name := range []string{"XDG_CONFIG_HOME", "XDG_STATE_HOME", "COUNTERSIGN_CONFIG"} {
		t.Setenv(name, "")
	}
	t.Setenv("HOME", t.TempDir())
	t.Setenv("COUNTERSIGN_AGENTS_URL", silent.URL)
	t.Setenv("COUNTERSIGN_TOKEN", "any")
	for _, c := range []struct {
		message, want string
		hostsTimeout  time.Duration
	}{
		{`{"hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":"ls"}}`, `"permissionDecision":"deny"`, time.Minute},
		{`{"hook_event_name":"UserPromptSubmit","prompt":"hello"}`, `"decision":"block"`, 30 * time.Second},
	} {
		e, err := hook.ClaudeCode.Decode([]byte(c.message))
		if err != nil || e.Deadline() >= c.hostsTimeout {
			t.Fatalf("%s: the deadline is %v: %v", c.message, e.Deadline(), err)
		}
		// All but the last moment of its time has passed.
		input := quick.Received{Message: []byte(c.message), Began: time.Now().Add(200*time.Millisecond - e.Deadline())}
		var out strings.Builder
		if err := new(app).hook(t.Context(), hook.ClaudeCode, input, &out); err != nil || !strings.Contains(out.String(), c.want) || !strings.Contains(out.String(), "deadline") {
			t.Errorf("%s: printed %s, %v", c.message, &out, err)
		}
	}
}
