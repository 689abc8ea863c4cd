package faults

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var (
	kills = flag.Int("kills", 15, "how often to kill the server")
	seed  = flag.Uint64("seed", 1, "chooses the calls, and the moments of the kills")
)

// A receipt is the last that an agent was told of a call.
type receipt struct {
	call
	id, status string
}

// work makes one random call, with the retries and the decision that it needs.
func (r *rig) work(random *rand.Rand, name string) receipt {
	coin := func() bool { return random.IntN(2) == 0 }
	c := call{tool: "save", n: "w" + name, keyed: coin(), mcp: coin()}
	if coin() {
		c.do = "dawdle"
	}
	switch random.IntN(5) {
	case 0:
		c = call{tool: "page", n: "r" + name, mcp: c.mcp, run: r.openRun()}
	case 1, 2:
		c.tool, c.mcp = "erase", false
	}
	got := r.ask(c)
	if got.status == "pending" {
		id := got.id
		if reply := r.decide(id, random.IntN(4) > 0); reply.Status != http.StatusOK {
			r.t.Errorf("%+v was pending, and cannot be decided: %v", c, reply)
		}
		for c.mcp = coin(); got.status == "pending" && got.id == id || got.status == "running"; {
			if got = r.ask(c); got.id != id || got.status == "pending" {
				r.t.Errorf("%+v was decided as %s, and its repeat got %v", c, id, got.Reply)
				break
			}
		}
	}
	if got.status == "ok" && !strings.Contains(got.Body, "did "+c.n) {
		r.t.Errorf("%+v got another's result: %v", c, got.Reply)
	}
	return receipt{c, got.id, got.status}
}

func TestKillsUnderLoadRepeatNothingAndLoseNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	var (
		agents   sync.WaitGroup
		over     atomic.Bool
		receipts [6][]receipt
		// Each start must see calls end, however slow the machine.
		ended = make(chan int)
	)
	for agent := range receipts {
		agents.Go(func() {
			random := rand.New(rand.NewPCG(*seed, uint64(agent)+1))
			for i := 0; !over.Load(); i++ {
				receipts[agent] = append(receipts[agent], r.work(random, fmt.Sprintf("%d-%d", agent, i)))
				select {
				case ended <- agent:
				default:
				}
			}
		})
	}
	stop := func() {
		over.Store(true)
		agents.Wait()
	}
	defer stop()
	random := rand.New(rand.NewPCG(*seed, 0))
	for killed := 0; killed < *kills && !t.Failed(); killed++ {
		for range random.IntN(8) {
			<-ended
		}
		// An approved call that a kill cut off waits for the gate's upkeep.
		for seen := map[int]bool{}; killed%25 == 10 && len(seen) < len(receipts); {
			seen[<-ended] = true
		}
		time.Sleep(time.Duration(random.Int64N(int64(10 * time.Millisecond))))
		r.kill()
		if killed%5 == 3 { // and once more, while it recovers
			starting := r.Command("", "serve")
			if err := starting.Start(); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Duration(random.Int64N(int64(60 * time.Millisecond))))
			_, _ = starting.Process.Kill(), starting.Wait()
			killed++
		}
		r.start()
	}
	stop()
	r.kill()
	r.start()

	runs, statuses := r.runs(), map[string]int{}
	for _, of := range receipts {
		for _, got := range of {
			statuses[got.status]++
			r.checkReceipt(got, runs[got.n])
		}
	}
	r.checkLog()
	t.Logf("%d kills with the seed %d; calls ended as %v", *kills, *seed, statuses)
	if statuses["ok"] == 0 {
		t.Error("no call got through")
	}
}

func (r *rig) checkReceipt(got receipt, runs int) {
	if now := r.insist(console, "GET /v1/calls/"+got.id, ""); now.Get("status") != got.status {
		r.t.Errorf("%+v is now %v", got, now)
	}
	switch {
	case got.tool == "page":
		if run := r.insist(console, "GET /v1/runs/"+got.run, ""); got.status != "ok" || run.Get("taint") == "" {
			r.t.Errorf("after %+v the run is %v", got, run)
		}
	case got.status == "ok" && runs == 1, got.status == "declined" && runs == 0, got.status == "unknown" && runs <= 1:
	default:
		r.t.Errorf("%+v ran %d times", got, runs)
	}
}
