package faults

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/internal/e2e"
)

// A host is an MCP client that has started `countersign stdio`.
type host struct {
	t       *testing.T
	bridge  *exec.Cmd
	in, out io.Closer
	write   io.Writer
	lines   *bufio.Reader
}

func (r *rig) host() *host {
	r.t.Helper()
	bridge := r.Command(e2e.Token("assistant"), "stdio")
	in, err := bridge.StdinPipe()
	check(r.t, err)
	out, err := bridge.StdoutPipe()
	check(r.t, err)
	check(r.t, bridge.Start())
	r.t.Cleanup(func() { _, _ = bridge.Process.Kill(), bridge.Wait() })
	h := &host{r.t, bridge, in, out, in, bufio.NewReader(out)}
	fmt.Fprintln(in, `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}`)
	h.next()
	return h
}

func (h *host) send(c call) {
	c.mcp = true
	_, body := c.request()
	fmt.Fprintln(h.write, body)
}

// next returns the next response, passing over notifications.
func (h *host) next() answer {
	for {
		line, err := h.lines.ReadString('\n')
		if err != nil {
			h.t.Errorf("the bridge has ended: %v", err)
			return answer{status: "gone"}
		}
		if reply := (e2e.Reply{Body: line}); reply.Get("method") == "" {
			return answerOf(reply)
		}
	}
}

func (h *host) expect(status string, c call) answer {
	h.t.Helper()
	h.send(c)
	got := h.next()
	if got.status != status {
		h.t.Errorf("%+v: want the status %q, got %v", c, status, got.Reply)
	}
	return got
}

func TestStdioClientsOutliveKillsAndRepeatNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	var (
		hosts    sync.WaitGroup
		over     atomic.Bool
		receipts [3][]receipt
		ended    = make(chan struct{})
	)
	for i := range receipts {
		h := r.host()
		hosts.Go(func() {
			for n := 0; !over.Load(); n++ {
				c, got := call{tool: "save", n: fmt.Sprintf("w%d-%d", i, n), do: "dawdle", keyed: n%2 == 0}, answer{}
				for deadline := time.Now().Add(e2e.Patience); got.status == "" && time.Now().Before(deadline); {
					h.send(c)
					got = h.next()
				}
				receipts[i] = append(receipts[i], receipt{c, got.id, got.status})
				select {
				case ended <- struct{}{}:
				default:
				}
			}
		})
	}
	// After each kill, the bridges start the next server themselves.
	r.point(nil)
	random := rand.New(rand.NewPCG(*seed, 0))
	for killed, last := 0, 0; killed < *kills/3 && !t.Failed(); {
		for range 2 + random.IntN(6) {
			<-ended
		}
		time.Sleep(time.Duration(random.Int64N(int64(10 * time.Millisecond))))
		if running, ok := r.State.Running(); ok && running.PID != last {
			killed, last = killed+1, running.PID
			check(t, syscall.Kill(last, syscall.SIGKILL))
		}
	}
	over.Store(true)
	hosts.Wait()
	r.host().expect("ok", call{tool: "save", n: "wlast"})
	running, _ := r.State.Running()
	r.point(map[string]string{agents: running.Agents, console: running.Console})
	runs, statuses := r.runs(), map[string]int{}
	for _, of := range receipts {
		for _, got := range of {
			statuses[got.status]++
			r.checkReceipt(got, runs[got.n])
		}
	}
	t.Logf("calls ended as %v", statuses)
	r.checkLog()
}

func TestAWriteWhoseStdioClientOrBridgeDiedIsJoinedByItsRetry(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	var calls []call
	for name, die := range map[string]func(*host){
		"wbridge": func(h *host) { _ = h.bridge.Process.Kill() },
		"wclient": func(h *host) { _, _ = h.in.Close(), h.out.Close() },
	} {
		h, c := r.host(), call{tool: "save", n: name, do: "wait"}
		h.send(c)
		r.awaitArrival(name)
		die(h)
		calls = append(calls, c)
	}
	e2e.Eventually(t, "the server knows that both callers are gone", func() bool { return r.kept() == len(calls) })
	r.release()
	h := r.host()
	for _, c := range calls {
		if got := h.expect("ok", c); !strings.Contains(got.Body, "did "+c.n) {
			t.Error(got.Reply)
		}
	}
	r.checkLog()
}

func TestAStdioClientIsToldOfEachFaultAndServedAfterIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, true)
	h := r.host()
	for _, c := range []call{{tool: "save", do: "garbage"}, {tool: "save", do: "deep"}, {tool: "piped_save", do: "die"}} {
		c.n = "w" + c.do
		if first, again := h.expect("unknown", c), h.expect("unknown", c); first.id != again.id {
			t.Errorf("%+v was not joined by its retry", c)
		}
	}
	h.expect("ok", call{tool: "save", n: "wchatter", do: "chatter"})

	fmt.Fprintln(h.write, strings.Repeat(" ", 16<<20)+"{}")
	if got := h.next(); !strings.Contains(got.Body, "nothing ran") {
		t.Errorf("a line past the limit got %v", got.Reply)
	}
	full := call{tool: "save", n: "wfull"}
	mend := r.refuseWrites()
	if got := h.expect("", full); !strings.Contains(got.Body, "nothing ran") {
		t.Errorf("with a full disk: %v", got.Reply)
	}
	r.ran(full.n, 0)
	mend()
	h.expect("ok", full)
	r.checkLog()
}
