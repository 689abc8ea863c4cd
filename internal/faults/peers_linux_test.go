package faults

import (
	"io"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/countersign-dev/countersign/internal/e2e"
)

func TestAWriteWithNoUsableAnswerIsUnknownAndTheNextCallIsServed(t *testing.T) {
	t.Parallel()
	r := newRig(t, true)
	before := r.usage()
	faults := []string{"hang", "garbage", "misshapen", "stranger", "deep", "die"}
	for _, prefix := range []string{"", "piped_"} {
		for i, do := range faults {
			c := call{tool: prefix + "hasty", n: "w" + prefix + do, do: do, keyed: i%2 == 0, mcp: i%3 == 0}
			if first, again := r.expect("unknown", c), r.expect("unknown", c); first.id != again.id {
				t.Errorf("%+v was not joined by its retry", c)
			}
			r.expect("ok", call{tool: prefix + "save", n: c.n + "-next"})
		}
	}
	r.settle(before)
	r.checkLog()
}

func TestAServerThatFloodsCostsLittle(t *testing.T) {
	t.Parallel()
	r := newRig(t, true)
	before := r.usage()
	r.limit(unix.RLIMIT_NOFILE, 256)
	for _, tool := range []string{"save", "piped_save"} {
		for _, do := range []string{"chatter", "pings"} {
			r.expect("ok", call{tool: tool, n: "w" + tool + do, do: do, mcp: true})
			if now := r.usage(); now.goroutines > before.goroutines+1000 {
				t.Errorf("after %s from %s, the server holds %+v", do, tool, now)
			}
		}
	}
	if strings.Contains(r.Log(), "too many open files") {
		t.Error("the server ran out of descriptors")
	}
	r.checkLog()
}

func TestAClientThatVanishesOrCrawlsHarmsNobodyElse(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	before := r.usage()
	for _, mcp := range []bool{false, true} {
		way := map[bool]string{false: "wapi", true: "wmcp"}[mcp]
		route, body := call{tool: "save", n: way + "-cut", mcp: mcp}.request()
		check(t, r.open(route, body, 1).Close())
		check(t, r.open(route, body, len(body)+10).Close())

		route, body = call{tool: "save", n: way + "-slow", mcp: mcp}.request()
		slow := r.open(route, body, 3)
		r.expect("ok", call{tool: "save", n: way + "-other", mcp: mcp})
		for _, c := range body[len(body)-3:] {
			r.ran(way+"-slow", 0)
			_, err := io.WriteString(slow, string(c))
			check(t, err)
		}
		r.awaitArrival(way + "-slow")
		check(t, slow.Close())
		r.ran(way+"-cut", 0)
	}
	r.settle(before)
	r.checkLog()
}

func TestAResultThatWasNeverReadIsKeptForTheRetry(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	calls := []call{{tool: "save", n: "wapi", do: "big"}, {tool: "save", n: "wmcp", do: "big", mcp: true}}
	for _, c := range calls {
		route, body := c.request()
		deaf := r.open(route, body, 0)
		defer deaf.Close()
		_, err := deaf.Read(make([]byte, 1))
		check(t, err)
		r.expect("ok", call{tool: "save", n: c.n + "-other"})
		// The long form waits for the server to hang up.
		if *soak == 0 {
			check(t, deaf.Close())
		}
	}
	r.client.CloseIdleConnections()
	e2e.Eventually(t, "both results are kept", func() bool {
		time.Sleep(50 * time.Millisecond)
		return r.kept() == len(calls)
	})
	for _, c := range calls {
		if got := r.expect("ok", c); len(got.Body) < bigSize {
			t.Errorf("the retry got %d bytes", len(got.Body))
		}
	}
	r.checkLog()
}
