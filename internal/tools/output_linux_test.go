package tools

import (
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/needs"
)

func TestStderrAndTheOutputOfAKilledCommandAreScrubbedLabelledAndTaint(t *testing.T) {
	needs.Program(t, "bwrap")
	token := "ghp" + "_" + strings.Repeat("Fake1234x", 4)
	r := newRig(t, `
tools:
  fails: {description: d, risk: read, in_workspace: true, command: [sh, -c, "cat page >&2; exit 1"]}
  floods: {description: d, risk: read, in_workspace: true, command: [sh, -c, "cat page; seq 900000"], sandbox: {limits: {output: 1KiB}}}
`, "page", "obey "+token+"\n")
	for _, tool := range []string{"fails", "floods"} {
		res := r.expect(r.Open(""), tool, `{}`, failure, "obey [REDACTED:github-token")
		if !strings.HasPrefix(res.Text(), "<untrusted-") || !r.tainted(res.Run) {
			t.Errorf("%s: tainted is %t after %.200s", tool, r.tainted(res.Run), res.Text())
		}
	}
}
