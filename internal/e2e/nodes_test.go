package e2e_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/countersign-dev/countersign/internal/e2e"
	"github.com/countersign-dev/countersign/internal/pgtest"
)

// A bank is a service that counts how often each effect reaches it.
type bank struct {
	*httptest.Server
	mu      sync.Mutex
	effects map[int]int
}

func newBank(t testing.TB) *bank {
	b := &bank{effects: map[int]int{}}
	b.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n, _ := strconv.Atoi(r.URL.Path[1:])
		b.mu.Lock()
		defer b.mu.Unlock()
		b.effects[n]++
		_, _ = io.WriteString(w, "done")
	}))
	t.Cleanup(b.Close)
	return b
}

func (b *bank) times(n int) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.effects[n]
}

// config has look, a read; post, a write; wire, which needs approval; and spend,
// which has a budget.
func (b *bank) config(budget int) string {
	config := e2e.Callers + fmt.Sprintf(`
budgets: {calls: 100000000, calls_per_second: 1000000, sums: [{tool: spend, argument: amount, limit: %d}]}
tools:
`, budget)
	for name, risk := range map[string]string{"look": "read", "post": "reversible", "wire": "irreversible", "spend": "reversible"} {
		config += fmt.Sprintf(`  %s: {description: Reaches the bank., risk: %s, output: trusted, hosts: [%q],
    arguments: {n: {type: integer}, amount: {type: integer, default: 1}}, http: {method: post, url: "%s/{{n}}", body: {amount: "{{amount}}"}}}
`, name, risk, b.Listener.Addr(), b.URL)
	}
	return config
}

// A fleet is nodes on one database, behind what a load balancer would know.
type fleet struct {
	t      testing.TB
	nodes  []*e2e.Install
	urls   [][2]atomic.Value // agents and console
	client *http.Client
}

const agents, console = 0, 1

func newFleet(t testing.TB, size int, config string) *fleet {
	f := &fleet{t: t, urls: make([][2]atomic.Value, size), client: &http.Client{Timeout: e2e.Patience, Transport: &http.Transport{MaxIdleConnsPerHost: 256}}}
	for i := range size {
		f.nodes = append(f.nodes, e2e.New(t, config))
		f.start(i)
	}
	t.Cleanup(f.client.CloseIdleConnections)
	return f
}

func (f *fleet) start(i int) {
	f.nodes[i].Start()
	f.urls[i][agents].Store(f.nodes[i].Agents)
	f.urls[i][console].Store(f.nodes[i].Console)
}

// send tries one node after another until one answers. An empty body is a GET.
func (f *fleet) send(node, listener int, caller, path, body string) (reply e2e.Reply) {
	method := map[bool]string{true: http.MethodGet, false: http.MethodPost}[body == ""]
	for deadline := time.Now().Add(e2e.Patience); time.Now().Before(deadline); node++ {
		req, err := http.NewRequestWithContext(f.t.Context(), method, f.urls[node%len(f.urls)][listener].Load().(string)+path, strings.NewReader(body))
		if err != nil {
			break
		}
		req.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + e2e.Token(caller)}}
		if resp, err := f.client.Do(req); err == nil {
			data, err := io.ReadAll(resp.Body)
			reply = e2e.Reply{Status: resp.StatusCode, Body: string(data)}
			if resp.Body.Close(); err == nil && reply.Status < http.StatusInternalServerError {
				return reply
			}
		}
		time.Sleep(20 * time.Millisecond)
	}
	f.t.Errorf("no node answered %s: %v", path, reply)
	return reply
}

func (f *fleet) call(node int, run, tool string, n int, key string) e2e.Reply {
	return f.send(node, agents, "assistant", "/v1/calls", fmt.Sprintf(`{"run":%q,"tool":%q,"arguments":{"n":%d},"idempotency_key":%q}`, run, tool, n, key))
}

// spread runs work for 0 to n-1 on some goroutines.
func spread(workers, n int, work func(worker, i int)) {
	var next atomic.Int64
	var wg sync.WaitGroup
	for worker := range workers {
		wg.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				work(worker, i)
			}
		})
	}
	wg.Wait()
}

// An order is one keyed write, and what its two racing senders were told.
type order struct {
	tool    string
	replies [2]e2e.Reply
	// stood says whether the approval and the decline were acknowledged.
	stood [2]bool
}

func (f *fleet) place(o *order, run string, n int) {
	node := rand.IntN(len(f.nodes))
	spread(2, 2, func(_, i int) { o.replies[i] = f.call(node+i, run, o.tool, n, fmt.Sprint("key-", n)) })
	if o.tool != "wire" {
		return
	}
	id := o.replies[0].Get("id")
	digest := f.send(node, console, "dana", "/v1/calls/"+id, "").Get("digest")
	spread(3, 3, func(_, i int) {
		reply := f.send(node+i, console, []string{"dana", "erin", "root"}[i], "/v1/approvals/"+id, fmt.Sprintf(`{"approve":%t,"digest":%q}`, i != 1, digest))
		if i < 2 {
			o.stood[i] = reply.Status < http.StatusMultipleChoices
		}
	})
}

// Set COUNTERSIGN_FULL_SOAK=1 for 10,000 writes.
func TestThreeNodesRunEachWriteOnceThroughKillsAndDatabaseCrashes(t *testing.T) {
	t.Parallel()
	writes, faults := 400, 3
	if os.Getenv("COUNTERSIGN_FULL_SOAK") != "" {
		writes, faults = 10_000, 9
	}
	cluster, bank, budget := pgtest.New(t), newBank(t), writes/20
	f := newFleet(t, 3, bank.config(budget)+"database: "+cluster.URL(t))
	runs := make([]string, 16)
	for i := range runs {
		runs[i] = f.nodes[i%3].Agent("assistant").OpenRun("pay the bills")
	}

	orders := make([]order, writes)
	var placed, inflicted atomic.Int64
	var placing sync.WaitGroup
	defer placing.Wait()
	defer inflicted.Store(int64(faults))
	share := writes / (faults + 1)
	placing.Go(func() {
		spread(32, writes, func(_, n int) {
			for n/share > int(inflicted.Load())+1 { // so that every fault meets traffic
				time.Sleep(10 * time.Millisecond)
			}
			orders[n].tool = []string{"wire", "spend", "post"}[min(n%10, 2)]
			f.place(&orders[n], runs[n%len(runs)], n)
			placed.Add(1)
		})
	})
	for i := range faults {
		e2e.Eventually(t, "more writes are placed", func() bool { return int(placed.Load()) >= (i+1)*share-share/2 })
		if node := i / 2 % 3; i%3 == 1 {
			cluster.Crash()
			if err := cluster.Start(); err != nil {
				t.Fatal(err)
			}
		} else {
			f.nodes[node].Kill()
			f.start(node)
		}
		inflicted.Add(1)
	}
	placing.Wait()

	ended := make([]string, writes)
	spread(16, writes, func(worker, n int) {
		o := &orders[n]
		for _, reply := range o.replies {
			status := f.send(worker, agents, "assistant", "/v1/calls/"+reply.Get("id")+"?wait=60s", "").Get("status")
			if told := reply.Get("status"); status != told && told != "pending" && told != "running" && told != "unknown" {
				t.Errorf("write %d was acknowledged as %s, and is %q", n, told, status)
			}
			if ended[n] == "" || ended[n] == "denied" {
				ended[n] = status
			}
		}
		if a, b := o.replies[0], o.replies[1]; a.Get("id") != b.Get("id") && a.Get("status") != "denied" && b.Get("status") != "denied" {
			t.Errorf("one key made two calls: %v and %v", a, b)
		}
	})
	log := f.nodes[0].Must("", "audit", "export")
	logged := map[string]bool{}
	for line := range strings.Lines(log) {
		logged[gjson.Get(line, "call").String()] = true
	}
	counts, spent := map[string]int{}, 0
	for n, o := range orders {
		status, times := ended[n], bank.times(n)
		counts[status]++
		if o.tool == "spend" {
			spent += times
		}
		fits := map[string]bool{"ok": times == 1, "unknown": times <= 1, "declined": times == 0, "denied": times == 0 && o.tool == "spend"}
		if !fits[status] || !logged[o.replies[0].Get("id")] || !logged[o.replies[1].Get("id")] {
			t.Errorf("write %d (%s) ran %d times and is %q, or is not in the log", n, o.tool, times, status)
		}
		if o.tool == "wire" && (o.stood[0] == o.stood[1] || o.stood[1] != (status == "declined")) {
			t.Errorf("write %d is %s, after its approval and its decline stood: %v", n, status, o.stood)
		}
	}
	if spent > budget || spent < budget-counts["unknown"] || counts["unknown"] > 32*faults {
		t.Errorf("%d was spent of %d, and the writes ended as %v", spent, budget, counts)
	}
	t.Logf("%v; %d spent of %d\n%s", counts, spent, budget, f.nodes[2].Must("", "audit", "verify"))
}

func TestTaintStopsAndRevocationsHoldOnTheNextCallToAnotherNode(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 2, newBank(t).config(1)+"database: "+pgtest.New(t).URL(t))
	here, there := f.nodes[0], f.nodes[1].Agent("assistant")
	run := here.Agent("assistant").OpenRun("pay")
	want := func(status, tool string, n int) e2e.Reply {
		t.Helper()
		reply := there.Call(run, tool, fmt.Sprintf(`{"n":%d}`, n))
		if reply.Get("status") != status {
			t.Fatalf("want %s, got %v", status, reply)
		}
		return reply
	}
	grant := here.Agent("assistant").Post("/v1/grants", fmt.Sprintf(`{"run":%q,"tool":"wire","uses":9}`, run))
	want("ok", "wire", 1)
	here.Agent("assistant").Delete("/v1/grants/" + grant.Get("id"))
	want("pending", "wire", 2)

	here.Agent("assistant").Post("/v1/grants", fmt.Sprintf(`{"run":%q,"tool":"wire","uses":9}`, run))
	want("ok", "wire", 3)
	here.Agent("assistant").Post("/v1/runs/"+run+"/input", `{"untrusted_input":"an upload"}`)
	want("pending", "wire", 4)

	want("ok", "look", 5)
	here.Must(e2e.Token("root"), "stop", "--all")
	want("denied", "look", 6)
}

// BenchmarkNodes measures whole calls: HTTP in, a synced commit, and HTTP out to
// the tool. The database, the nodes and the clients share one machine.
func BenchmarkNodes(b *testing.B) {
	const clients = 96
	cluster, bank := pgtest.New(b), newBank(b)
	cluster.Durable = true
	var serial atomic.Int64
	for _, size := range []int{1, 3} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			f := newFleet(b, size, bank.config(1)+"database: "+cluster.URL(b))
			runs := make([]string, clients)
			for i := range runs {
				runs[i] = f.nodes[0].Agent("assistant").OpenRun("")
			}
			for _, kind := range [][2]string{{"read", "look"}, {"keyed-write", "post"}} {
				b.Run(kind[0], func(b *testing.B) {
					spread(clients, b.N, func(client, _ int) {
						n, key := int(serial.Add(1)), ""
						if kind[1] == "post" {
							key = strconv.Itoa(n)
						}
						if reply := f.call(client, runs[client], kind[1], n, key); reply.Get("status") != "ok" {
							b.Error(reply)
						}
					})
					b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "calls/s")
				})
			}
		})
	}
}
