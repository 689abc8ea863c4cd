package gateway_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/gatetest"
	"github.com/countersign-dev/countersign/internal/e2e"
	"github.com/countersign-dev/countersign/internal/mcp/gateway"
	"github.com/countersign-dev/countersign/internal/mcp/upstream"
	"github.com/countersign-dev/countersign/internal/mcp/wire"
)

// TestMain lets the test binary stand in as a stdio server.
func TestMain(m *testing.M) {
	switch mode := os.Getenv("TEST_SERVER"); mode {
	case "":
		m.Run()
	case "sdk":
		_ = sdkServer().Run(context.Background(), &mcp.StdioTransport{})
	default:
		scriptedProcess(mode)
	}
}

func process(name, mode string) upstream.Spec {
	return upstream.Spec{Name: name, Command: []string{os.Args[0]}, Env: map[string]string{"TEST_SERVER": mode, "GORACE": "atexit_sleep_ms=0"}}
}

// byName classes tools for the tests: write* are reversible, delete* are
// irreversible, and the rest are reads. Those named *untrusted* taint.
func byName(name string, tool *countersign.Tool) {
	tool.Risk, tool.Trusted = countersign.Read, !strings.Contains(name, "untrusted")
	if strings.HasPrefix(name, "write") {
		tool.Risk = countersign.Reversible
	} else if strings.HasPrefix(name, "delete") {
		tool.Risk = countersign.Irreversible
	}
}

func classed(spec upstream.Spec) gateway.Server { return gateway.Server{Spec: spec, Settings: byName} }

const secret = "plainly-fake-" + "gateway-secret"

// A rig is a gateway on a real gate. A request's bearer token is its caller's name,
// or TENANT/ann.
type rig struct {
	*gatetest.Gate
	t       testing.TB
	gateway *gateway.Gateway
	url     string
	runOf   func(countersign.Caller, string, []byte) string // for the nodes that it makes
}

func newRig(t testing.TB, servers ...gateway.Server) *rig {
	t.Helper()
	gate := gatetest.New(t, countersign.Policy{
		Secrets: map[string]string{"key": secret},
		Budgets: countersign.Budgets{Calls: countersign.Unlimited, Repeats: countersign.Unlimited, CallsPerSecond: countersign.Unlimited},
	})
	return (&rig{Gate: gate, t: t}).node(servers...)
}

// node returns another gateway on the same gate.
func (r *rig) node(servers ...gateway.Server) *rig {
	r.t.Helper()
	g, err := gateway.New(gateway.Options{Gate: r.Gate.Gate, RunOf: r.runOf, Caller: func(req *http.Request) countersign.Caller {
		caller := r.Agent
		if name, ok := strings.CutPrefix(req.Header.Get("Authorization"), "Bearer "); ok && name == "approver" {
			caller = r.Approver
		} else if tenant, both := strings.CutSuffix(name, "/ann"); both {
			caller.Tenant, caller.Name = tenant, "ann"
		} else if ok {
			caller.Name = name
		}
		return caller
	}})
	if err != nil {
		r.t.Fatal(err)
	}
	server := httptest.NewServer(g)
	r.t.Cleanup(func() { g.Close(); server.CloseClientConnections(); server.Close() })
	node := &rig{Gate: r.Gate, t: r.t, gateway: g, url: server.URL}
	node.configure(e2e.Patience, servers...)
	return node
}

func (r *rig) configure(hold time.Duration, servers ...gateway.Server) {
	r.t.Helper()
	if err := r.gateway.Configure(r.t.Context(), gateway.Config{Hold: hold, Servers: servers}); err != nil {
		r.t.Fatal(err)
	}
	e2e.Eventually(r.t, "every server has started or failed", func() bool {
		for _, h := range r.gateway.Health() {
			if h.State == "starting" {
				return false
			}
		}
		return true
	})
}

// pending waits for a call that awaits a person, and returns its id.
func (r *rig) pending() (id string) {
	r.t.Helper()
	e2e.Eventually(r.t, "a call is pending", func() bool {
		for _, record := range r.query(countersign.Query{}) {
			id = record.ID
		}
		return id != ""
	})
	return id
}

// records returns the calls of every run, each run's newest first.
func (r *rig) records() (all []countersign.Record) {
	r.t.Helper()
	for _, run := range must(r.Runs(r.t.Context(), r.Approver, 0, 0))(r.t) {
		all = append(all, r.query(countersign.Query{Run: run.ID})...)
	}
	return all
}

func (r *rig) query(q countersign.Query) []countersign.Record {
	r.t.Helper()
	records, _, err := r.Records(r.t.Context(), r.Approver, q)
	if err != nil {
		r.t.Fatal(err)
	}
	return records
}

func (r *rig) tainted(run string) bool {
	r.t.Helper()
	state, err := r.Run(r.t.Context(), r.Approver, run)
	if err != nil {
		r.t.Fatal(err)
	}
	return state.Taint != nil
}

// A peer is a client that sends exactly what it is told to.
type peer struct {
	t            testing.TB
	url          string
	header       http.Header
	capabilities string // set if it is modern
}

func (r *rig) modern(caller, capabilities string) peer {
	return peer{r.t, r.url, http.Header{"Authorization": {"Bearer " + caller}, wire.HeaderVersion: {wire.Modern}}, capabilities}
}

func (r *rig) old(caller, capabilities string) peer {
	p := peer{t: r.t, url: r.url, header: http.Header{"Authorization": {"Bearer " + caller}}}
	a := p.open(r.t.Context(), "initialize", `{"protocolVersion":"2025-11-25","capabilities":`+capabilities+`}`)
	return p.with(wire.HeaderSession, a.Header.Get(wire.HeaderSession)).with(wire.HeaderVersion, a.next().Get("result.protocolVersion").Str)
}

func (p peer) with(name, value string) peer {
	p.header = p.header.Clone()
	p.header.Set(name, value)
	return p
}

// An answer is a response whose messages can be read one at a time.
type answer struct {
	*http.Response
	t      testing.TB
	events *wire.Events
}

func (p peer) send(ctx context.Context, method, body string, header http.Header) answer {
	req, err := http.NewRequestWithContext(ctx, method, p.url, strings.NewReader(body))
	if err != nil {
		p.t.Fatal(err)
	}
	req.Header.Set("Accept", wire.Accept)
	req.Header.Set("Content-Type", "application/json")
	for _, h := range []http.Header{header, p.header} {
		for name, values := range h {
			req.Header[name] = values
		}
	}
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		resp = &http.Response{Body: io.NopCloser(strings.NewReader(""))}
	}
	context.AfterFunc(p.t.Context(), func() { _ = resp.Body.Close() })
	return answer{resp, p.t, wire.NewEvents(resp.Body)}
}

func (p peer) post(body string) answer { return p.send(p.t.Context(), http.MethodPost, body, nil) }

func (p peer) open(ctx context.Context, method, params string) answer {
	m, header := wire.Message{ID: []byte("7"), Method: method, Params: wire.Fields([]byte(params))}, http.Header{}
	if p.capabilities != "" {
		meta := wire.Fields(m.Params.Get("_meta")).Set(wire.MetaVersion, wire.String(wire.Modern)).Set(wire.MetaCapabilities, []byte(p.capabilities))
		m.Params = m.Params.Set("_meta", meta.Append(nil))
		wire.SetHeaders(header, m, nil)
	}
	return p.send(ctx, http.MethodPost, string(m.Encode()), header)
}

func (a answer) next() gjson.Result {
	var data []byte
	var err error
	if wire.IsStream(a.Header) {
		data, err = a.events.Next()
	} else {
		data, err = io.ReadAll(a.Body)
	}
	if err != nil || !gjson.ValidBytes(data) {
		a.t.Errorf("no message: HTTP %d, %q, %v", a.StatusCode, data, err)
	}
	return gjson.ParseBytes(data)
}

func (a answer) last() gjson.Result {
	for {
		if m := a.next(); !m.Get("method").Exists() {
			return m
		}
	}
}

func (p peer) ask(method, params string) gjson.Result {
	return p.open(p.t.Context(), method, params).last()
}

func (p peer) call(tool, arguments string) gjson.Result {
	return p.ask(wire.CallTool, fmt.Sprintf(`{"name":%q,"arguments":%s}`, tool, arguments))
}

func (p peer) later(tool, arguments string) <-chan gjson.Result {
	done := make(chan gjson.Result, 1)
	go func() { done <- p.call(tool, arguments) }()
	return done
}

const status, text = "result._meta.countersign/status", "result.content.0.text"

// want checks pairs of a path and the text that its raw JSON must contain.
func want(t testing.TB, got gjson.Result, pairs ...string) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(got.Get(pairs[i]).Raw, pairs[i+1]) {
			t.Errorf("%s lacks %s in %.1500s", pairs[i], pairs[i+1], got.Raw)
		}
	}
}

// A script is an old-era HTTP server that does exactly what a test says.
type script struct {
	*httptest.Server
	mu    sync.Mutex
	lists map[string]string
	seen  []gjson.Result
}

type exchange struct {
	http.ResponseWriter
	r *http.Request
	gjson.Result
}

func (x exchange) result(result string) {
	x.event(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, x.Get("id").Raw, result))
}

func (x exchange) event(message string) {
	x.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(x, "data: %s\n\n", message)
	_ = http.NewResponseController(x.ResponseWriter).Flush()
}

func toolList(names ...string) string {
	for i, name := range names {
		names[i] = fmt.Sprintf(`{"name":%q,"inputSchema":{"type":"object"}}`, name)
	}
	return `{"tools":[` + strings.Join(names, ",") + `]}`
}

const done = `{"content":[{"type":"text","text":"done"}]}`

func newScript(t testing.TB, tools string, handle func(exchange)) *script {
	s := &script{lists: map[string]string{
		"initialize": `{"protocolVersion":"2025-11-25","capabilities":{"tools":{},"prompts":{},"resources":{"subscribe":true},"logging":{}}}`,
		"tools/list": tools, "prompts/list": "{}", "resources/list": "{}", "resources/templates/list": "{}", wire.SetLevel: "{}",
	}}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		x := exchange{w, r, gjson.ParseBytes(body)}
		method := x.Get("method").Str
		s.mu.Lock()
		s.seen = append(s.seen, x.Result)
		list := s.lists[method+x.Get("params.cursor").Raw]
		s.mu.Unlock()
		switch {
		case r.Method != http.MethodPost:
			w.WriteHeader(http.StatusMethodNotAllowed)
		case method == wire.Discover:
			w.WriteHeader(http.StatusBadRequest)
		case method == "" || !x.Get("id").Exists():
			w.WriteHeader(http.StatusAccepted)
		case list != "":
			x.result(list)
		case handle == nil:
			x.result(done)
		default:
			handle(x)
		}
	}))
	t.Cleanup(func() { s.CloseClientConnections(); s.Close() })
	return s
}

func (s *script) as(name string) gateway.Server {
	return classed(upstream.Spec{Name: name, URL: s.URL})
}

func (s *script) list(method, result string) *script {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lists[method] = result
	return s
}

// got returns the messages of one method that the server has received.
func (s *script) got(method string) (messages []gjson.Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.seen {
		if m.Get("method").Str == method && m.Raw != "" {
			messages = append(messages, m)
		}
	}
	return messages
}

func (s *script) await(t testing.TB, method string, n int) gjson.Result {
	t.Helper()
	e2e.Eventually(t, "the server gets "+method, func() bool { return len(s.got(method)) >= n })
	return s.got(method)[n-1]
}

// newFront returns a server that passes on what intercept does not handle.
func newFront(t testing.TB, intercept func(exchange) bool, next http.Handler) gateway.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(strings.NewReader(string(body))); !intercept(exchange{w, r, gjson.ParseBytes(body)}) {
			next.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return classed(upstream.Spec{Name: "front", URL: server.URL})
}

func lines(r io.Reader, each func(gjson.Result)) {
	for in := bufio.NewReader(r); ; {
		line, err := wire.ReadLine(in, wire.MaxResult)
		if err != nil {
			return
		}
		each(gjson.ParseBytes(line))
	}
}
