package faults

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"syscall"
	"testing"
	"time"
)

var soak = flag.Duration("soak", 0, "how long to keep up the soak, at a round a second; by default it is 40 rounds with no pause")

// round uses each way in once, and abandons a request of each kind.
func (r *rig) round(random *rand.Rand, i int) {
	n := func(kind string) string { return fmt.Sprintf("%s-%d", kind, i) }
	for j := range 3 {
		if got := r.work(random, n(fmt.Sprint(j))); got.status != "ok" && got.status != "declined" {
			r.t.Errorf("%+v", got)
		}
	}
	r.expect("invalid", call{tool: n("absent"), n: n("w")})
	r.expect("unknown", call{tool: "save", n: n("wdies"), do: "die"})
	r.expect("ok", call{tool: "piped_save", n: n("wpiped"), mcp: true})
	r.insist(console, "GET /v1/approvals?limit=10", "")

	session := r.insist(agents, "POST /mcp", `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}`).Header.Get("Mcp-Session-Id")
	streaming := []string{"Mcp-Session-Id", session, "Accept", "text/event-stream"}
	stream := r.open("GET /mcp", "", 0, streaming...)
	defer stream.Close()
	route, body := call{tool: "look", n: n("rhangs"), do: "hang", mcp: true}.request()
	defer r.open(route, body, 0, streaming...).Close()
	defer r.open(route, body, 10).Close()
	held := call{tool: "erase", n: n("wheld")}
	id := r.expect("pending", held).id
	held.mcp = true
	route, body = held.request()
	defer r.open(route, body, 0, streaming...).Close()
	defer r.open("GET /v1/calls/"+id+"?wait=5m", "", 0).Close()
	r.awaitArrival(n("rhangs"))
	if reply := r.decide(id, false); reply.Status != http.StatusOK {
		r.t.Error(reply)
	}

	if i%40 == 20 { // often enough to count, and seldom enough that restarts do not back off
		r.expect("unknown", call{tool: "piped_save", n: n("wends"), do: "die"})
	}
	if i%10 == 5 {
		r.Configure(r.config + fmt.Sprintf("rules: [{tool: absent-%d, verdict: deny}]\n", i))
		r.Signal(syscall.SIGHUP)
	}
}

func TestASoakLeaksNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, true)
	random := rand.New(rand.NewPCG(*seed, 0))
	r.round(random, 0)
	before := r.usage()
	if before.children != 1 {
		t.Fatalf("the stdio server is not counted: %+v", before)
	}
	var samples []usage
	for i, end := 1, time.Now().Add(*soak); (i <= 40 || time.Now().Before(end)) && !t.Failed(); i++ {
		r.round(random, i)
		if samples = append(samples, r.usage()); *soak > 0 {
			time.Sleep(time.Second)
		}
	}
	if t.Failed() {
		return
	}
	after := r.settle(before)

	// Garbage comes and goes, so a leak shows in the least that is ever held.
	var floors [4]usage
	for i, u := range samples {
		if floor := &floors[i*len(floors)/len(samples)]; floor.heap == 0 {
			*floor = u
		} else {
			floor.heap, floor.resident = min(floor.heap, u.heap), min(floor.resident, u.resident)
		}
	}
	t.Logf("%d rounds; before %+v, after %+v; least memory in each quarter %+v", len(samples), before, after, floors)
	const slack = 8 << 10 // KiB, for caches that are still filling
	if early, late := floors[1], floors[3]; *soak > 0 && (late.heap > early.heap+slack || late.resident > early.resident+2*slack) {
		t.Errorf("memory grew from %+v to %+v", early, late)
	}
	r.checkLog()
}
