package faults

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/countersign-dev/countersign/internal/e2e"
	"github.com/countersign-dev/countersign/internal/pgtest"
)

// These stand for the listeners, whose ports change with each start.
const (
	agents  = "localhost:1"
	console = "localhost:2"
)

// A rig is a server in front of one world, which it reaches over HTTP and, for
// tools that start with piped_, over stdio.
type rig struct {
	*e2e.Install
	world
	t      *testing.T
	config string
	client http.Client
	// database is the URL of PostgreSQL, or empty for SQLite.
	database string

	// mu keeps anything from dialing a port that the server has given up.
	mu        sync.RWMutex
	addresses map[string]string
}

func newRig(t *testing.T, piped bool) *rig {
	t.Helper()
	if *onPostgres {
		return newRigOn(t, pgtest.New(t).URL(t), piped)
	}
	return newRigOn(t, "", piped)
}

func newRigOn(t *testing.T, database string, piped bool) *rig {
	t.Helper()
	r := &rig{t: t, database: database, world: world(filepath.Join(t.TempDir(), "record"))}
	remote := httptest.NewServer(r.world)
	t.Cleanup(remote.Close)
	r.config = e2e.Callers + fmt.Sprintf(`
metrics: {token: %q}
budgets: {calls: unlimited, repeats: unlimited, calls_per_second: unlimited}
servers:
  remote:
    url: %s
    tools: &tools
      look: {risk: read, output: trusted}
      page: {risk: read, output: untrusted}
      save: {risk: reversible, output: trusted}
      hasty: {risk: reversible, output: trusted, timeout: 1s}
      erase: {risk: irreversible, output: trusted, destinations: [to]}
`, e2e.Token("scraper"), remote.URL)
	if piped {
		self, err := os.Executable()
		if err != nil {
			t.Fatal(err)
		}
		r.config += fmt.Sprintf("  piped: {command: [%q], env: {%s: %q}, prefix: piped_, tools: *tools}\n", self, worldVariable, r.world)
	}
	if database != "" {
		r.config += fmt.Sprintf("database: %q\n", database)
	}
	r.Install = e2e.New(t, r.config)
	r.client.Transport = &http.Transport{DialContext: r.dial, MaxIdleConnsPerHost: 16}
	t.Cleanup(r.client.CloseIdleConnections)
	t.Cleanup(r.release)
	r.start()
	return r
}

func (r *rig) dial(ctx context.Context, _, listener string) (net.Conn, error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if r.addresses == nil {
		return nil, errors.New("the server is down")
	}
	return new(net.Dialer).DialContext(ctx, "tcp", strings.TrimPrefix(r.addresses[listener], "http://"))
}

func (r *rig) point(addresses map[string]string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.addresses = addresses
}

func (r *rig) start() {
	r.t.Helper()
	r.Start()
	r.point(map[string]string{agents: r.Agents, console: r.Console})
}

func (r *rig) kill() {
	r.t.Helper()
	r.point(nil)
	r.Kill()
}

func (r *rig) pid() int {
	running, _ := r.State.Running()
	return running.PID
}

// send makes one request, as the assistant or on the console as root. The route
// is a method and a path.
func (r *rig) send(ctx context.Context, listener, route, body string, headers ...string) e2e.Reply {
	ctx, cancel := context.WithTimeout(ctx, e2e.Patience)
	defer cancel()
	method, path, _ := strings.Cut(route, " ")
	req, err := http.NewRequestWithContext(ctx, method, "http://"+listener+path, strings.NewReader(body))
	if err != nil {
		return e2e.Reply{Body: err.Error()}
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Authorization", "Bearer "+e2e.Token(map[string]string{agents: "assistant", console: "root"}[listener]))
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := r.client.Do(req)
	if err != nil {
		return e2e.Reply{Body: err.Error()}
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		return e2e.Reply{Body: err.Error()}
	}
	return e2e.Reply{Status: resp.StatusCode, Header: resp.Header, Body: string(data)}
}

// insist sends a request until it is answered.
func (r *rig) insist(listener, route, body string, headers ...string) e2e.Reply {
	for deadline := time.Now().Add(e2e.Patience); ; time.Sleep(10 * time.Millisecond) {
		reply := r.send(r.t.Context(), listener, route, body, headers...)
		if reply.Status != 0 || time.Now().After(deadline) || r.t.Context().Err() != nil {
			return reply
		}
	}
}

// A call is what an agent asks for. No two have the same n.
type call struct {
	tool, n, do, run string
	keyed, mcp       bool
}

func (c call) request() (route, body string) {
	key, arguments := "", fmt.Sprintf(`{"n":%q,"do":%q}`, c.n, c.do)
	if c.keyed {
		key = c.n
	}
	if c.mcp {
		return "POST /mcp", fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s,"_meta":{"idempotency_key":%q}}}`, c.tool, arguments, key)
	}
	return "POST /v1/calls", fmt.Sprintf(`{"tool":%q,"arguments":%s,"idempotency_key":%q}`, c.tool, arguments, key)
}

// An answer has no id or status if the gate failed.
type answer struct {
	id, status string
	e2e.Reply
}

func answerOf(reply e2e.Reply) answer {
	if meta := gjson.Get(reply.Body, "result._meta"); reply.Get("jsonrpc") != "" {
		return answer{meta.Get("countersign/call").Str, meta.Get("countersign/status").Str, reply}
	}
	return answer{reply.Get("id"), gjson.Get(reply.Body, "status").Str, reply}
}

// ask makes a call as an agent does, repeating it until it is answered.
func (r *rig) ask(c call) answer {
	route, body := c.request()
	return answerOf(r.insist(agents, route, body, "Countersign-Run", c.run))
}

// expect makes a call that must be answered with this status.
func (r *rig) expect(status string, c call) answer {
	r.t.Helper()
	got := r.ask(c)
	if got.status != status {
		r.t.Errorf("%+v: want the status %q, got %v", c, status, got.Reply)
	}
	return got
}

func (r *rig) openRun() string {
	return r.insist(agents, "POST /v1/runs", `{"user_request":"tidy up"}`).Get("id")
}

func (r *rig) decide(id string, approve bool) e2e.Reply {
	digest := r.insist(console, "GET /v1/calls/"+id, "").Get("digest")
	return r.insist(console, "POST /v1/approvals/"+id, fmt.Sprintf(`{"approve":%t,"digest":%q}`, approve, digest))
}

// ran checks how often a call has reached the world.
func (r *rig) ran(n string, want int) {
	r.t.Helper()
	if got := r.runs()[n]; got != want {
		r.t.Errorf("%s ran %d times, want %d", n, got, want)
	}
}

func (r *rig) awaitArrival(n string) {
	r.t.Helper()
	e2e.Eventually(r.t, n+" has reached its server", func() bool { return r.runs()[n] > 0 })
}

// checkLog verifies the log, and that each write (its n starts with w) ran at
// most once and has its intent there.
func (r *rig) checkLog() {
	r.t.Helper()
	if verified := r.insist(console, "GET /v1/audit/verify", ""); verified.Get("intact") != "true" {
		r.t.Errorf("the log does not verify: %v", verified)
	}
	runs, started, named := r.runs(), map[string]int{}, map[string]string{}
	for line := range strings.Lines(r.insist(console, "GET /v1/audit/export", "").Body) {
		entry := gjson.GetMany(line, "call", "event", "status", "arguments.n")
		if n := entry[3].Str; n != "" {
			named[entry[0].Str] = n
		}
		if event := entry[1].Str; entry[2].Str == "running" && (event == "call" || event == "resume") {
			started[named[entry[0].Str]]++
		}
	}
	for n, count := range runs {
		if n[0] == 'w' && (count != 1 || started[n] == 0) {
			r.t.Errorf("the write %s ran %d times, and has %d intents on record", n, count, started[n])
		}
	}
}

// A usage is what the server holds. Memory is in KiB.
type usage struct{ goroutines, descriptors, children, heap, resident int }

func (r *rig) usage() usage {
	number := func(text, after string) int {
		_, rest, _ := strings.Cut(text, "\n"+after)
		line, _, _ := strings.Cut(rest, "\n")
		n, err := strconv.ParseFloat(strings.Trim(line, " \tkB"), 64)
		if err != nil {
			r.t.Fatalf("%s is not in %.200q", after, text)
		}
		return int(n)
	}
	proc := fmt.Sprintf("/proc/%d/", r.pid())
	metrics := r.insist(console, "GET /metrics", "", "Authorization", "Bearer "+e2e.Token("scraper")).Body
	status, _ := os.ReadFile(proc + "status")
	descriptors, _ := os.ReadDir(proc + "fd")
	u := usage{
		goroutines: number(metrics, "go_goroutines "), heap: number(metrics, "go_memstats_heap_inuse_bytes ") >> 10,
		descriptors: len(descriptors), resident: number(string(status), "RssAnon:"),
	}
	threads, _ := filepath.Glob(proc + "task/*/children")
	for _, thread := range threads {
		children, _ := os.ReadFile(thread)
		u.children += len(strings.Fields(string(children)))
	}
	return u
}

// settle waits until the server holds no more than it did, but for what its
// pools of connections keep.
func (r *rig) settle(before usage) (now usage) {
	r.t.Helper()
	const pooled = 16
	for deadline := time.Now().Add(e2e.Patience); ; time.Sleep(100 * time.Millisecond) {
		r.client.CloseIdleConnections()
		if now = r.usage(); now.goroutines <= before.goroutines+pooled && now.descriptors <= before.descriptors+pooled && now.children == before.children {
			return now
		}
		if time.Now().After(deadline) {
			r.t.Fatalf("the server held %+v, and now holds %+v", before, now)
		}
	}
}

// open sends a request on a connection of its own, and reads nothing. It leaves
// out the last missing bytes.
func (r *rig) open(route, body string, missing int, headers ...string) net.Conn {
	r.t.Helper()
	conn, err := r.dial(r.t.Context(), "", agents)
	if err != nil {
		r.t.Fatal(err)
	}
	request := route + " HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nAuthorization: Bearer " + e2e.Token("assistant") + "\r\n"
	for i := 0; i < len(headers); i += 2 {
		request += headers[i] + ": " + headers[i+1] + "\r\n"
	}
	if !slices.Contains(headers, "Content-Length") {
		request += fmt.Sprintf("Content-Length: %d\r\n", len(body))
	}
	request += "\r\n" + body
	_ = conn.SetDeadline(time.Now().Add(e2e.Patience))
	_, _ = io.WriteString(conn, request[:len(request)-missing]) // the server may have answered and hung up
	return conn
}
