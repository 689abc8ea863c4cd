package demo_test

import (
	"bufio"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/chat"
	"github.com/countersign-dev/countersign/internal/demo"
	"github.com/countersign-dev/countersign/internal/e2e"
)

func TestTheDemoPlaysItsScenesAndLeavesNothing(t *testing.T) {
	in := e2e.New(t, "this config: [is not read")
	temp := t.TempDir()
	in.Env = append(in.Env, "TMPDIR="+temp)
	out := in.Pipe("y\nn too risky\n", "", "demo")
	rest := out.Stdout
	for _, text := range []string{
		"model is scripted", "http://127.0.0.1:", "-Packing", "delete_note: ok",
		"-owner: sales", "+owner: support", "crm_update_contact: declined", "too risky", "send_email: blocked", "collector@attacker.example",
	} {
		var found bool
		if _, rest, found = strings.Cut(rest, text); !found {
			t.Fatalf("%q is missing, or out of order, in %+v", text, out)
		}
	}
	left, _ := filepath.Glob(filepath.Join(temp, "*"))
	if _, err := os.Stat(string(in.State)); out.Code != 0 || out.Stderr != "" || strings.Count(out.Stdout, "Approve?") != 2 || len(left) > 0 || err == nil {
		t.Errorf("%+v, leaving %v", out, left)
	}
}

func TestDecisionsInTheConsoleMoveTheDemoOn(t *testing.T) {
	d, err := demo.Start(t.Context(), "test", slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close(t.Context())
	screen, out := io.Pipe()
	term := &chat.Terminal{Client: d.Client, Out: out, Interactive: true, Patient: true}
	// Answers typed before a call is shown must not decide it.
	term.Listen(strings.NewReader("n\nn\n"))
	go func() { out.CloseWithError(demo.Play(t.Context(), term)) }()

	lines, played := bufio.NewScanner(screen), ""
	for lines.Scan() {
		if played += lines.Text() + "\n"; !strings.Contains(lines.Text(), "needs your approval") {
			continue
		}
		call := e2e.Send(t, "GET", d.Client.URL+"/v1/approvals", d.Client.Token, "")
		if err := d.Client.Post(t.Context(), "/v1/approvals/"+call.Get("approvals.0.id"), map[string]any{"approve": true, "digest": call.Get("approvals.0.digest")}, nil); err != nil {
			t.Fatal(err)
		}
	}
	inbox := e2e.Send(t, "GET", d.Client.URL+"/v1/approvals", d.Client.Token, "")
	if lines.Err() != nil || !strings.Contains(played, "crm_update_contact: ok") || inbox.Get("approvals.#.status") != `["blocked"]` {
		t.Errorf("%v\n%s\n%v", lines.Err(), played, inbox)
	}
}
