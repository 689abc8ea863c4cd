package server_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/tidwall/gjson"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/countersign-dev/countersign/internal/e2e"
)

// A sink remembers the bodies that are posted to it, by path.
type sink struct {
	url    string
	mu     sync.Mutex
	bodies map[string][]string
}

func newSink(t *testing.T) *sink {
	s := &sink{bodies: map[string][]string{}}
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.bodies[r.URL.Path] = append(s.bodies[r.URL.Path], string(body)); r.URL.Path == "/down" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(web.Close)
	s.url = web.URL
	return s
}

func (s *sink) got(path string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.bodies[path])
}

func (s *sink) channel(path string) string {
	return "notify: {hook: {webhook: " + s.url + path + ", secret: " + base64.StdEncoding.EncodeToString([]byte(strings.Repeat("fake", 9))) + "}}\n"
}

func TestNoticesSurviveARestartAndTheirLinksApproveNothing(t *testing.T) {
	t.Parallel()
	o, s := newOffice(t), newSink(t)
	in := e2e.Serve(t, o.usual()+s.channel("/down"))
	id := is(t, "pending", in.Agent("bot").Call("", "erase", `{}`))
	e2e.Eventually(t, "the failure is logged", func() bool { return strings.Contains(in.Log(), "503") })
	has(t, in.Run("", "notify", "test").Stderr, "hook: the receiver answered 503")
	in.Stop()
	in.Configure(o.usual() + s.channel("/up"))
	in.Start()
	e2e.Eventually(t, "the notice has come", func() bool { return s.got("/up") != nil })

	link := gjson.Get(s.got("/up")[0], "data.link").Str
	same(t, link, in.Console+"/inbox/"+id)
	answers(t, http.StatusOK, e2e.Send(t, http.MethodGet, link, "", ""))
	e2e.Send(t, http.MethodPost, link, "", `{"approve":true}`)
	is(t, "pending", in.Agent("bot").Get("/v1/calls/"+id))
	has(t, in.Must("", "notify", "test", "hook"), "hook: sent")
	has(t, in.Run("", "notify", "test", "hok").Stderr, `no channel "hok"`)
}

func TestAWriteCutOffByAKillIsAnnouncedAtTheNextStart(t *testing.T) {
	t.Parallel()
	o, s := newOffice(t), newSink(t)
	in := e2e.Serve(t, o.usual()+s.channel("/up"))
	var caller sync.WaitGroup
	caller.Go(func() { in.Agent("bot").Call("", "slow", `{}`) })
	e2e.Eventually(t, "the tool has started", func() bool { return o.got("slow") != "" })
	in.Kill()
	caller.Wait()
	in.Start()
	e2e.Eventually(t, "the notice has come", func() bool { return s.got("/up") != nil })
	has(t, s.got("/up")[0], `"call.unknown"`, `"tool":"slow"`)
}

func TestMetricsCountWhatWasCommittedAndNeedTheirOwnToken(t *testing.T) {
	t.Parallel()
	o, token := newOffice(t), e2e.Token("scraper")
	in := e2e.Serve(t, o.usual())
	scrape := func(token string) e2e.Reply { return e2e.Send(t, http.MethodGet, in.Console+"/metrics", token, "") }
	has(t, answers(t, http.StatusNotFound, scrape("")).Body, "metrics.token")
	in.Configure(o.usual() + "metrics: {token: " + token + "}\n")
	e2e.Eventually(t, "the config is reloaded", func() bool { return strings.Contains(in.Log(), "was reloaded") })
	answers(t, http.StatusUnauthorized, scrape(""))
	answers(t, http.StatusUnauthorized, scrape(e2e.Token("dana")))
	answers(t, http.StatusUnauthorized, e2e.Send(t, http.MethodGet, in.Console+"/v1/approvals", token, ""))

	bot := in.Agent("bot")
	is(t, "ok", bot.Call("", "save", `{}`))
	is(t, "invalid", bot.Call("", "made_up", `{}`))
	id := is(t, "pending", bot.Call("", "erase", `{}`))
	is(t, "pending", bot.Call("", "erase", `{}`))
	in.Approver("dana").Decide(id, true)
	is(t, "ok", bot.Await(id))
	is(t, "ok", bot.Call("", "read_page", `{}`))
	is(t, "blocked", bot.Call("", "send", `{"to":"stranger@example.net"}`))
	tamper(t, in, `CREATE TRIGGER broken BEFORE INSERT ON audit BEGIN SELECT RAISE(ABORT, 'the disk is full'); END`)
	answers(t, http.StatusServiceUnavailable, bot.Call("", "save", `{}`))
	tamper(t, in, `DROP TRIGGER broken`)

	page := answers(t, http.StatusOK, scrape(token)).Body
	parser := expfmt.NewTextParser(model.LegacyValidation)
	if _, err := parser.TextToMetricFamilies(strings.NewReader(page)); err != nil {
		t.Error(err)
	}
	for line := range strings.Lines(`calls_total{tenant="acme",tool="save",verdict="allow"} 1
calls_total{tenant="acme",tool="erase",verdict="ask"} 1
calls_total{tenant="acme",tool="send",verdict="block"} 1
outcomes_total{status="invalid",tenant="acme",tool=""} 1
outcomes_total{status="ok",tenant="acme",tool="erase"} 1
decisions_total{decision="approve",tenant="acme"} 1
taints_total{tenant="acme",tool="read_page"} 1
tool_duration_seconds_count{tool="save"} 1
approval_wait_seconds_count{tenant="acme"} 1
store_failures_total 1
inbox_calls{status="blocked"} 1
server_up{server="office"} 1
`) {
		has(t, page, "\ncountersign_"+line)
	}
	lacks(t, page, "made_up")
}

// spans returns what a collector's own decoder makes of the exports: by span id, and all of it as JSON.
func (s *sink) spans(t *testing.T) (spans map[string]ptrace.Span, exported string) {
	spans = map[string]ptrace.Span{}
	for _, body := range s.got("/v1/traces") {
		traces, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces([]byte(body))
		if err != nil {
			t.Fatal(err)
		}
		text, _ := new(ptrace.JSONMarshaler).MarshalTraces(traces)
		exported += string(text)
		for _, span := range traces.ResourceSpans().At(0).ScopeSpans().At(0).Spans().All() {
			spans[span.SpanID().String()] = span
		}
	}
	return spans, exported
}

func TestTheCallersTraceGoesOnThroughApprovalToTheServer(t *testing.T) {
	t.Parallel()
	o, s := newOffice(t), newSink(t)
	type upstream struct{ meta, state, header string }
	heard := make(chan upstream, 8)
	for _, name := range []string{"look", "wipe"} {
		o.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`)}, func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			meta, _ := req.Params.Meta["traceparent"].(string)
			state, _ := req.Params.Meta["tracestate"].(string)
			heard <- upstream{meta, state, req.Extra.Header.Get("Traceparent")}
			return &mcp.CallToolResult{}, nil
		})
	}
	in := e2e.Serve(t, o.config("look: {risk: read, output: trusted}", "wipe: {risk: irreversible}")+"traces: {url: "+s.url+"}\n")
	const parent = "00f067aa0ba902b7"
	traceparent := func(digit, flags string) string {
		return "00-" + strings.Repeat(digit, 32) + "-" + parent + "-" + flags
	}
	post := func(path, body string, headers ...string) e2e.Reply {
		return e2e.Send(t, http.MethodPost, in.Agents+path, e2e.Token("bot"), body, append(headers, "Accept", "application/json, text/event-stream")...)
	}

	id := is(t, "pending", post("/v1/calls", `{"tool":"wipe","arguments":{"what":"the plans"}}`, "Traceparent", traceparent("1", "01"), "Tracestate", "a=b"))
	in.Stop()
	in.Start()
	in.Approver("dana").Decide(id, true)
	is(t, "ok", in.Agent("bot").Await(id))
	approved := <-heard
	answers(t, http.StatusOK, post("/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"look","_meta":{"traceparent":"`+traceparent("2", "01")+`"}}}`,
		"Traceparent", traceparent("3", "01")))
	inMeta := <-heard
	answers(t, http.StatusOK, post("/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"look"}}`, "Traceparent", traceparent("4", "01")))
	inHeader := <-heard
	is(t, "ok", post("/v1/calls", `{"tool":"look","arguments":{}}`, "Traceparent", traceparent("5", "00")))
	unsampled := <-heard
	is(t, "invalid", post("/v1/calls", `{"tool":"made_up","arguments":{}}`, "Traceparent", "nonsense"))
	in.Stop()

	spans, exported := s.spans(t)
	for digit, got := range map[string]upstream{"1": approved, "2": inMeta, "4": inHeader} {
		same(t, got.header, got.meta)
		run, ok := spans[strings.Split(got.meta+"---", "-")[2]]
		if !ok {
			t.Fatalf("trace %s: the server was given %q, which names no span", digit, got.meta)
		}
		call := spans[run.ParentSpanID().String()]
		same(t, run.TraceID().String()+" "+call.TraceID().String(), strings.Repeat(digit, 32)+" "+strings.Repeat(digit, 32))
		same(t, call.ParentSpanID().String()+" "+call.Kind().String()+" "+run.Kind().String(), parent+" Server Client")
		if took := run.EndTimestamp().AsTime().Sub(call.StartTimestamp().AsTime()); took <= 0 || took > time.Hour {
			t.Errorf("trace %s took %v", digit, took)
		}
	}
	same(t, approved.state, "a=b")
	has(t, unsampled.meta, strings.Repeat("5", 32))
	has(t, exported, `"call wipe"`, `"execute_tool wipe"`, `"pending"`, `"invalid"`)
	lacks(t, exported, strings.Repeat("3", 32), strings.Repeat("5", 32), "the plans", "made_up")
}

func TestTheLogIsJSONAndScrubbed(t *testing.T) {
	t.Parallel()
	secret := e2e.Token("dana")
	in := e2e.New(t, e2e.Callers+"log: {format: json}\nservers: {\"named-"+secret+"\": {url: "+newOffice(t).url+"}}\n")
	in.Start("serve", "--background", "--config", in.Config)
	in.Stop()
	has(t, in.Log(), `"msg":"server is up"`, `"server":"named-`)
	lacks(t, in.Log(), secret)
	for line := range strings.Lines(in.Log()) {
		if !gjson.Valid(line) {
			t.Errorf("not JSON: %s", line)
		}
	}
}

func TestReadinessFollowsTheStore(t *testing.T) {
	t.Parallel()
	in := e2e.Serve(t, e2e.Callers)
	answers(t, http.StatusOK, e2e.Send(t, http.MethodGet, in.Agents+"/readyz", "", ""))
	tamper(t, in, `ALTER TABLE docs RENAME TO gone`)
	has(t, answers(t, http.StatusServiceUnavailable, e2e.Send(t, http.MethodGet, in.Console+"/readyz", "", "")).Body, "no store")
	answers(t, http.StatusOK, e2e.Send(t, http.MethodGet, in.Agents+"/healthz", "", ""))
	tamper(t, in, `ALTER TABLE gone RENAME TO docs`)
	answers(t, http.StatusOK, e2e.Send(t, http.MethodGet, in.Agents+"/readyz", "", ""))
}

func TestSystemdHearsOfTheStartAndTheStop(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "notify") // short, as a socket's path must be
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	socket, err := net.ListenPacket("unixgram", filepath.Join(dir, "socket"))
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	next := func() string {
		state := make([]byte, 64)
		_ = socket.SetReadDeadline(time.Now().Add(e2e.Patience))
		n, _, _ := socket.ReadFrom(state)
		return string(state[:n])
	}
	in := e2e.New(t, "")
	in.Env = append(in.Env, "NOTIFY_SOCKET="+socket.LocalAddr().String())
	in.Start()
	same(t, next(), "READY=1")
	in.Stop()
	same(t, next(), "STOPPING=1")
}

func TestALocalUserIsToldOnTheDesktop(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("it stands in for notify-send")
	}
	in := e2e.New(t, newOffice(t).usual()+"notify: {desk: {desktop: true}}\n")
	program := in.Write("bin/notify-send", "#!/bin/sh\nprintf '%s\\n' \"$@\" >\"$HOME/shown\"\n")
	if err := os.Chmod(program, 0o700); err != nil {
		t.Fatal(err)
	}
	in.Env = append(in.Env, "PATH="+filepath.Dir(program))
	in.Start()
	id := is(t, "pending", in.Agent("bot").Call("", "erase", `{"what":"<b>all</b>"}`))
	var shown []byte
	e2e.Eventually(t, "the link is shown", func() bool {
		shown, _ = os.ReadFile(filepath.Join(in.Home, "shown"))
		return strings.Contains(string(shown), "/inbox/"+id)
	})
	has(t, string(shown), "\nApproval needed: erase\n", "&lt;b&gt;all")
}
