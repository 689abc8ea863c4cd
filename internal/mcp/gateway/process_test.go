package gateway_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/countersign-dev/countersign/internal/e2e"
	"github.com/countersign-dev/countersign/internal/mcp/upstream"
	"github.com/countersign-dev/countersign/internal/mcp/wire"
	"github.com/countersign-dev/countersign/internal/needs"
)

// scriptedProcess is a stdio server with the manners of real ones.
func scriptedProcess(mode string) {
	switch mode {
	case "broken":
		fmt.Fprintln(os.Stderr, "cannot log in with", secret)
		os.Exit(3)
	case "child": // It lives, and holds a connection open, until it is killed.
		conn, _ := new(net.Dialer).DialContext(context.Background(), "tcp", os.Args[1])
		_, _ = io.Copy(io.Discard, conn)
		return
	}
	if address := os.Getenv("TEST_ALIVE"); address != "" { // The connection lasts as long as the process.
		if conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", address); err == nil {
			defer conn.Close()
		}
	}
	fmt.Println("Server running on stdio")
	say := func(id gjson.Result, text string) {
		fmt.Printf(`{"jsonrpc":"2.0","id":%s,"result":{"content":[{"type":"text","text":%s}]}}`+"\r\n", id.Raw, wire.String(text))
	}
	var held []gjson.Result
	refusals := 0
	var asker, probe gjson.Result
	refuse := func(id gjson.Result) {
		fmt.Printf(`{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"no"}}`+"\n", id.Raw)
	}
	discovered := func(id gjson.Result) {
		fmt.Printf(`{"jsonrpc":"2.0","id":%s,"result":{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}}}`+"\n", id.Raw)
	}
	lines(os.Stdin, func(m gjson.Result) {
		id := m.Get("id")
		switch m.Get("method").Str + " " + m.Get("params.name").Str {
		case "server/discover ":
			switch mode {
			case "strict":
				os.Exit(1)
			case "silent", "slow and modern":
				probe = id
			case "modern":
				discovered(id)
			default:
				refuse(id)
			}
		case "initialize ":
			if mode == "refusing" {
				refuse(id)
				return
			}
			if strings.HasSuffix(mode, "modern") {
				if probe.Exists() {
					discovered(probe)
				}
				refuse(id)
				return
			}
			fmt.Printf(`{"jsonrpc":"2.0","id":%s,"result":{"protocolVersion":"2024-11-05","capabilities":{"tools":{}}}}`+"\n", id.Raw)
		case "tools/list ":
			if mode == "unlistable" || mode == "busy" && held != nil {
				if refuse(id); mode == "busy" {
					if refusals++; refusals == 4 {
						say(held[0], "done at last")
					}
				}
				return
			}
			fmt.Printf(`{"jsonrpc":"2.0","id":%s,"result":%s}`+"\n", id.Raw, toolList("env", "spawn", "write_and_die", "hold", "release", "ask", "write_line", "write_slowly", "write_mutely"))
		case "tools/call env":
			say(id, fmt.Sprint(os.Getpid(), os.Environ()))
		case "tools/call spawn":
			child := exec.CommandContext(context.Background(), os.Args[0], m.Get("params.arguments.address").Str)
			child.Env, child.Stdout = []string{"TEST_SERVER=child"}, os.Stdout
			say(id, fmt.Sprint(child.Start()))
		case "tools/call write_and_die":
			os.Exit(1)
		case "tools/call write_line":
			fmt.Println(strings.ReplaceAll(m.Get("params.arguments.line").Str, "ID", id.Raw))
			say(id, "the line was passed over")
		case "tools/call write_slowly":
			held = append(held, id)
			fmt.Println(`{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`)
		case "tools/call write_mutely":
			_ = os.Stdout.Close()
		case "tools/call hold":
			held = append(held, id)
			fmt.Printf(`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":%s,"progress":1,"message":%s}}`+"\n",
				m.Get("params._meta.progressToken").Raw, m.Get("params.arguments.for").Raw)
		case "tools/call release":
			fmt.Println(`{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"about somebody"}}`)
			for _, id := range append(held, id) {
				say(id, "released")
			}
			held = nil
		case "tools/call ask":
			asker = id
			fmt.Println(`{"jsonrpc":"2.0","id":"q","method":"elicitation/create","params":{"message":"Your password?"}}`)
		case " ":
			say(asker, m.Raw)
		}
	})
}

func TestAStdioServerGetsAMinimalEnvironment(t *testing.T) {
	t.Setenv("SOME_API_KEY", "private")
	got := newRig(t, classed(process("p", "plain"))).old("", `{}`).call("env", `{}`)
	if want(t, got, text, "PATH=", text, "TEST_SERVER=plain"); strings.Contains(got.Raw, "SOME_API_KEY") {
		t.Errorf("the server inherited a key: %s", got.Raw)
	}
}

func TestAStdioServersEraIsFoundHoweverItTakesTheProbe(t *testing.T) {
	t.Parallel()
	for mode, version := range map[string]string{"silent": "2024-11-05", "strict": "2024-11-05", "modern": wire.Modern, "slow and modern": wire.Modern} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, classed(process("p", mode)))
			if want(t, r.modern("", `{}`).call("env", `{}`), status, "ok"); r.gateway.Health()[0].Protocol != version {
				t.Errorf("health = %+v", r.gateway.Health())
			}
		})
	}
}

func TestOneBrokenServerHidesNoOther(t *testing.T) {
	t.Parallel()
	gone := newScript(t, toolList("gone"), nil)
	gone.Close()
	missing := upstream.Spec{Name: "missing", Command: []string{"no-such-program-for-countersign"}}
	r := newRig(t, classed(process("broken", "broken")), classed(missing), gone.as("gone"), newScript(t, toolList("read"), nil).as("fine"))
	p := r.old("", `{}`)
	want(t, p.ask("tools/list", `{}`), "result.tools.#.name", `["read"]`)
	want(t, p.call("read", `{}`), status, "ok")
	health := r.gateway.Health()
	for i, cause := range []string{"exit status 3", "not found", "cannot be reached"} {
		if h := health[i]; h.State != "down" || !strings.Contains(h.Error, cause) {
			t.Errorf("health = %+v, want down with %q", h, cause)
		}
	}
	if stderr := health[0].Stderr; !strings.Contains(stderr, "cannot log in") || strings.Contains(stderr, secret) || !r.gateway.Ready() {
		t.Errorf("stderr = %q, ready = %t", stderr, r.gateway.Ready())
	}
}

func TestADeadServerIsRestartedAndItsWriteIsNotResent(t *testing.T) {
	t.Parallel()
	r := newRig(t, classed(process("p", "plain")))
	p := r.old("", `{}`)
	before := p.call("env", `{}`).Get(text).Str
	want(t, p.call("write_and_die", `{}`), status, "unknown")
	after := p.call("env", `{}`)
	want(t, p.call("write_and_die", `{}`), status, "unknown")
	if want(t, after, status, "ok"); after.Get(text).Str == before || r.gateway.Health()[0].Restarts != 1 {
		t.Errorf("health = %+v", r.gateway.Health())
	}
}

func TestAGarbledAnswerEndsItsCallAndAStrayLineDoesNot(t *testing.T) {
	t.Parallel()
	p := newRig(t, classed(process("p", "plain"))).old("", `{}`)
	for line, outcome := range map[string]string{
		`{"jsonrpc":"2.0","id":ID,"result":{"content":[`:                 "unknown",
		`{"result":{"mean":NaN},"jsonrpc":"2.0","id":ID}`:                "unknown",
		`{"jsonrpc":"2.0","id":ID,"error":{"message":"cut}}`:             "unknown",
		`{"jsonrpc":"2.0","id":ID}`:                                      "unknown",
		`{"jsonrpc":"2.0","id":ID0,"result":{}}`:                         "ok",
		strings.Repeat(`{"jsonrpc":"2.0","id":ID,"result":{}}`+"\n", 50): "ok",
		`{"jsonrpc":"2.0","id":ID0,"result":`:                            "ok",
		`{"jsonrpc":"2.0","id":"ID`:                                      "ok",
		`{"jsonrpc":"2.0","id":ID,"meth...`:                              "ok",
		`{"jsonrpc":"2.0","id":ID,"method":"ping","params":1}`:           "ok",
		`{"level":"warn","id":ID,"error":"trying again"}`:                "ok",
		`got {"jsonrpc":"2.0","id":ID,"result":{}}`:                      "ok",
	} {
		got := p.call("write_line", fmt.Sprintf(`{"line":%q}`, line))
		if got.Get(status).Str != outcome || strings.Contains(got.Raw, "its answer is not MCP") != (outcome == "unknown") {
			t.Errorf("%s: got %s, want %s", line, got.Raw, outcome)
		}
	}
}

func TestAProcessIsEndedWhenItIsOfNoUseAndNotWhenItIsBusy(t *testing.T) {
	t.Parallel()
	for mode, call := range map[string][2]string{"refusing": {}, "unlistable": {}, "plain": {"write_mutely", "unknown"}, "busy": {"write_slowly", "ok"}} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))(t)
			defer listener.Close()
			spec := process("p", mode)
			spec.Env["TEST_ALIVE"] = listener.Addr().String()
			p := newRig(t, classed(spec)).old("", `{}`)
			alive := must(listener.Accept())(t)
			defer alive.Close()
			if call[0] != "" {
				want(t, p.call(call[0], `{}`), status, call[1])
			}
			if mode != "busy" {
				_, _ = io.Copy(io.Discard, alive)
			}
		})
	}
}

func TestAServersChildrenEndWithIt(t *testing.T) {
	if runtime.GOOS == "windows" {
		needs.Missing(t, "process groups")
	}
	for _, how := range []string{"it dies", "the gateway closes"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))(t)
			defer listener.Close()
			r := newRig(t, classed(process("p", "plain")))
			p := r.old("", `{}`)
			want(t, p.call("spawn", fmt.Sprintf(`{"address":%q}`, listener.Addr())), text, "nil")
			child := must(listener.Accept())(t)
			defer child.Close()
			ended := make(chan struct{}, 1)
			go func() { _, _ = io.Copy(io.Discard, child); ended <- struct{}{} }()
			if how == "it dies" {
				p.call("write_and_die", `{}`)
			} else {
				r.gateway.Close()
			}
			e2e.Eventually(t, "the child has ended", func() bool { return len(ended) > 0 })
		})
	}
}

func TestWhatASharedServerSaysNeverReachesAnotherCaller(t *testing.T) {
	t.Parallel()
	for _, other := range []string{"bob", "elsewhere/ann"} {
		shareAServer(t, other)
	}
}

func shareAServer(t *testing.T, other string) {
	r := newRig(t, classed(process("p", "plain")))
	ann, bob := r.old("ann", `{"elicitation":{}}`), r.old(other, `{"elicitation":{}}`)
	hold := func(ctx context.Context, p peer, name string) answer {
		a := p.open(ctx, wire.CallTool, `{"name":"hold","arguments":{"for":"`+name+`"},"_meta":{"progressToken":"same"}}`)
		want(t, a.next(), "params.message", name, "params.progressToken", "same")
		return a
	}
	anns, bobs := hold(t.Context(), ann, "ann"), hold(t.Context(), bob, "bob")
	// Each of these reads the first message, which a stray one would displace.
	first := func(p peer, tool string) gjson.Result {
		return p.open(t.Context(), wire.CallTool, `{"name":"`+tool+`"}`).next()
	}
	want(t, first(ann, "ask"), text, "no single client")
	want(t, first(bob, "release"), text, "released")
	want(t, anns.next(), text, "released")
	want(t, bobs.next(), text, "released")
	want(t, first(bob, "release"), text, "released")
	want(t, first(ann, "release"), text, "released")

	// With one caller in flight there is no doubt.
	a := ann.open(t.Context(), wire.CallTool, `{"name":"ask"}`)
	ann.post(`{"jsonrpc":"2.0","id":` + a.next().Get("id").Raw + `,"result":{"action":"decline"}}`)
	want(t, a.next(), text, "decline")

	// The server may still be at work on a call that was given up.
	ctx, hangUp := context.WithCancel(t.Context())
	calls := len(r.records())
	hold(ctx, ann, "ann")
	hangUp()
	e2e.Eventually(t, "the call has ended", func() bool { return len(r.records()) > calls })
	want(t, first(bob, "ask"), text, "no single client")
}
