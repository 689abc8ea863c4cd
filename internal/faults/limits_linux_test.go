package faults

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/countersign-dev/countersign/internal/auth"
	"github.com/countersign-dev/countersign/internal/e2e"
)

// memoryCap is the most that the server may map for data. Past it, it dies.
const memoryCap = 768 << 20

// numbered joins n texts with commas. In each, # stands for its number.
func numbered(n int, text string) string {
	before, after, _ := strings.Cut(text, "#")
	var all []byte
	for i := range n {
		all = fmt.Append(all, ",", before, fmt.Sprint(i), after)
	}
	return string(all[1:])
}

// The figures are those of docs/limits.md.
func TestInputPastALimitIsRefusedUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	r.limit(unix.RLIMIT_DATA, memoryCap)
	const mib = 1 << 20
	text := func(size int) string { return `"` + strings.Repeat("x", size) + `"` }
	calling := func(tool, value string) string {
		return `{"tool":"` + tool + `","arguments":{"n":"refused",` + value + `}}`
	}
	const calls, mcp = "POST /v1/calls", "POST /mcp"
	for _, c := range []struct{ route, body, want string }{
		{calls, calling("save", `"a":`+text(16*mib)), "the limit is 16777216"},
		{calls, calling("save", `"a":`+strings.Repeat("[", 64)+strings.Repeat("]", 64)), "more than 64 levels"},
		{calls, calling("save", `"a":`+strings.Repeat("[", mib)), "depth"},
		{calls, calling("save", `"a":[`+strings.Repeat("{},", 5*mib)+`0]`), "more than 1000000 values"},
		{calls, calling("save", `"a":1e401`), "number out of range"},
		{calls, calling("save", `"paths":[`+numbered(250_000, `"/absent/#"`)+`]`), "too many files"},
		{calls, calling("save", `"paths":[`+numbered(300, `"`+strings.Repeat("/.", 2000)+`/#"`)+`]`), "too many files"},
		{calls, calling("erase", `"to":[`+numbered(10_001, `"p#@example.com"`)+`]`), "the limit is 10000"},
		{calls, `{"tool":"save","idempotency_key":` + text(257) + `}`, "the limit is 256"},
		{calls, `{` + numbered(250_001, `"#":0`) + `}`, "more than 250000 entries"},
		{mcp, `{"jsonrpc":"2.0","id":1,"method":"ping","params":{` + numbered(250_001, `"#":0`) + `}}`, "more than 250000 entries"},
		{mcp, `{"jsonrpc":"2.0","id":` + text(1025) + `,"method":"ping"}`, "at most 1024 bytes"},
		{"POST /v1/runs", `{"user_request":` + text(mib+1) + `}`, "1048576"},
		{"POST /v1/grants", `{"tool":"save","caller":"bot","arguments":{"a":` + text(mib) + `}}`, "at most 1048576 bytes"},
		{calls, `{"tool":"look","arguments":{"n":"r1","do":"blocks"}}`, "more than 250000 entries"},
		{calls, `{"tool":"look","arguments":{"n":"r2","do":"huge"}}`, "the limit is 64 MiB"},
	} {
		if reply := r.send(t.Context(), agents, c.route, c.body); !strings.Contains(reply.Body, c.want) || len(reply.Body) > 8<<10 {
			t.Errorf("%s %.80s: want %q in a short answer, got %.500v", c.route, c.body, c.want, reply)
		}
	}
	// These are refused before they have been sent whole.
	for _, c := range []struct {
		route, header string
		size          int
		want          string
	}{{calls, "", 32*mib + 1, "413"}, {mcp, "", 16*mib + 1, "413"}, {"POST /v1/runs", "", 2*mib + 1, "413"}, {calls, text(128 << 10), 0, "431"}} {
		conn := r.open(c.route, strings.Repeat(" ", c.size), min(c.size, 1), "Padding", c.header)
		status := make([]byte, len("HTTP/1.1 200"))
		if _, err := conn.Read(status); err != nil || !strings.HasSuffix(string(status), c.want) {
			t.Errorf("%s with %d bytes: %q, %v", c.route, c.size, status, err)
		}
		_ = conn.Close()
	}
	r.ran("refused", 0)

	r.expect("ok", call{tool: "save", n: "wafter"})
	r.checkLog()
}

func TestACallerPastItsRateIsDeniedAndNobodyElse(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	r.kill()
	r.Configure(strings.Replace(r.config, "calls_per_second: unlimited", "calls_per_second: 1", 1))
	r.start()
	for i := 0; ; i++ {
		c := call{tool: "save", n: fmt.Sprint("w", i)}
		if got := r.ask(c); got.status != "ok" || i == 100 {
			if r.ran(c.n, 0); !strings.Contains(got.Body, "calls_per_second") {
				t.Error(got.Reply)
			}
			break
		}
	}
	if reply := r.Agent("bot").Call("", "save", `{"n":"wother"}`); reply.Get("status") != "ok" {
		t.Error(reply)
	}
}

func TestAFilePastItsLimitIsRefusedUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	in := e2e.New(t, "")
	huge := in.Write(".cursor/mcp.json", "")
	check(t, os.Truncate(huge, 4*memoryCap)) // a hole, which takes no room
	for command, want := range map[string]string{
		"config check --config " + huge: "larger than 8 MiB",
		"policy test " + huge:           "larger than 8 MiB",
		"init --dry-run":                "at most 128 MiB",
		"hook claude-code <" + huge:     "over 32 MiB",
	} {
		cmd := exec.CommandContext(t.Context(), "sh", "-c", fmt.Sprintf(`ulimit -d %d && exec "$0" %s`, memoryCap>>10, command), e2e.Binary(t))
		cmd.Dir, cmd.Env = in.Home, in.Env
		if out, _ := cmd.CombinedOutput(); !strings.Contains(string(out), want) {
			t.Errorf("%s: want %q, got %.500s", command, want, out)
		}
	}
}

func TestACallerWithTooMuchOpenIsRefusedOnEveryRouteAndNobodyElse(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	// Each of these declares a body, and has not yet sent it.
	const size = 32 << 20
	var open []net.Conn
	for range auth.MaxOpenBytes / size {
		conn := r.open("POST /v1/calls", "", 0, "Content-Length", fmt.Sprint(size), "Expect", "100-continue")
		defer conn.Close()
		_, err := conn.Read(make([]byte, 1))
		check(t, err)
		open = append(open, conn)
	}
	for _, route := range []string{"POST /v1/calls", "POST /mcp", "POST /v1/hooks"} {
		if reply := r.send(t.Context(), agents, route, `{}`); reply.Status != http.StatusTooManyRequests || !strings.Contains(reply.Body, "1024 MiB") {
			t.Errorf("%s: %v", route, reply)
		}
	}
	if reply := r.Agent("bot").Call("", "save", `{"n":"wother"}`); reply.Get("status") != "ok" {
		t.Error(reply)
	}
	check(t, open[0].Close())
	e2e.Eventually(t, "the caller is served again", func() bool { return r.ask(call{tool: "save", n: "wafter"}).status == "ok" })
}
