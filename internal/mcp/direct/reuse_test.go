//go:build unix

package direct

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

// abandon leaves the rig with a connection that was made after its caller had gone.
func (g *rig) abandon() net.Conn {
	ctx, cancel := context.WithCancel(g.t.Context())
	gone, made := make(chan struct{}), make(chan net.Conn)
	g.dialed = func(conn net.Conn) {
		g.dialed = nil
		cancel()
		<-gone
		made <- conn
	}
	if _, err := g.post(ctx, "hello", false); !errors.Is(err, context.Canceled) {
		g.t.Fatal(err)
	}
	close(gone)
	conn := <-made
	for stat := g.pool.Stat(); stat.IdleResources() < stat.TotalResources(); stat = g.pool.Stat() {
		time.Sleep(time.Millisecond)
	}
	return conn
}

func (g *rig) get(ctx context.Context) *http.Response {
	g.t.Helper()
	r, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://server.test/", nil)
	resp, err := g.RoundTrip(r)
	if err != nil {
		g.t.Fatal(err)
	}
	return resp
}

func answering(_ int32, conn net.Conn, _ *http.Request) bool { return say(conn, answer) }

func TestAConnectionThatOutlivedItsCallerIsCheckedLikeAnyOther(t *testing.T) {
	g := newRig(t, time.Minute, answering)
	_ = g.abandon().(*net.TCPConn).CloseWrite() // which has the server hang up
	<-g.closed
	time.Sleep(10 * time.Millisecond) // Some systems deliver on loopback in the background.
	g.ok("ok")
}

func TestAConnectionThatOutlivedItsCallerIsClosedOnceIdle(t *testing.T) {
	g := newRig(t, 20*time.Millisecond, answering)
	g.abandon()
	<-g.closed
}

func TestAConnectionThatHasIdledTooLongIsNotUsedThoughNoSweepHasCome(t *testing.T) {
	g := newRig(t, time.Millisecond, answering)
	g.sweeping.Store(true)
	g.ok("ok")
	time.Sleep(2 * time.Millisecond)
	if g.ok("ok"); g.dials.Load() != 2 {
		t.Errorf("%d connections", g.dials.Load())
	}
}

func TestAConnectionThatASweepSparesIsClosedByALaterOne(t *testing.T) {
	const idle = 100 * time.Millisecond
	g := newRig(t, idle, func(_ int32, conn net.Conn, _ *http.Request) bool {
		time.Sleep(idle / 2)
		return say(conn, answer)
	})
	g.ok("ok")
	<-g.closed
}

func TestOfRequestsWithNoBodyOnlyAGETIsSentAgain(t *testing.T) {
	for method, requests := range map[string]int32{http.MethodGet: 3, http.MethodPost: 2} {
		g := newRig(t, time.Minute, func(n int32, conn net.Conn, _ *http.Request) bool { return n == 1 && say(conn, answer) })
		g.ok("ok")
		r, _ := http.NewRequestWithContext(t.Context(), method, "http://server.test/", nil)
		if resp, err := g.RoundTrip(r); err == nil {
			t.Error(resp.Status, resp.Body.Close())
		}
		if g.requests.Load() != requests {
			t.Errorf("%s: %d requests", method, g.requests.Load())
		}
	}
}

func TestARepeatableRequestEndsWithItsContextsCause(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	why := errors.New("the caller has gone")
	g := newRig(t, time.Minute, func(n int32, conn net.Conn, _ *http.Request) bool {
		if n == 1 {
			return say(conn, answer)
		}
		cancel(why)
		return true
	})
	g.ok("ok")
	if _, err := g.post(ctx, "hello", true); !errors.Is(err, why) {
		t.Error(err)
	}
}

func TestTheRestOfAnAbandonedAnswerReachesNobodyElse(t *testing.T) {
	forged := strings.Replace(answer, "ok", "no", 1)
	g := newRig(t, time.Minute, func(n int32, conn net.Conn, r *http.Request) bool {
		if n > 1 {
			return say(conn, answer)
		}
		_, _ = io.Copy(io.Discard, r.Body)
		say(conn, "HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n")
		_, _ = conn.Read(make([]byte, 1))
		return !say(conn, forged)
	})
	_ = g.get(t.Context()).Body.Close()
	g.ok("ok")
}

// newRefusingRig's server refuses its second request, and reads no more of that connection.
func newRefusingRig(t *testing.T) *rig {
	return newRig(t, time.Minute, func(n int32, conn net.Conn, _ *http.Request) bool {
		if n != 2 {
			return say(conn, answer)
		}
		say(conn, "HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno")
		<-t.Context().Done()
		return false
	})
}

func TestARefusalIsHeardOverSmallBuffers(t *testing.T) {
	g := newRefusingRig(t)
	g.dialed = func(conn net.Conn) { _ = conn.(*net.TCPConn).SetWriteBuffer(8 << 10) }
	g.ok("ok")
	if got, err := g.post(t.Context(), strings.Repeat("x", 128<<10), false); got != "no" {
		t.Errorf("%q, %v", got, err)
	}
}

func TestAConnectionIsNotUsedAgainWhileARefusedRequestIsGoingOut(t *testing.T) {
	g := newRefusingRig(t)
	g.ok("ok")
	if got, err := g.post(t.Context(), strings.Repeat("x", 16<<20), false); got != "no" {
		t.Errorf("%q, %v", got, err)
	}
	g.ok("ok")
}

func TestARequestThatCannotBeSentWaitsForNoAnswer(t *testing.T) {
	g := newRig(t, time.Minute, func(int32, net.Conn, *http.Request) bool { return true })
	r, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://server.test/", strings.NewReader("short"))
	r.ContentLength++
	if resp, err := g.RoundTrip(r); err == nil {
		t.Error(resp.Status, resp.Body.Close())
	}
}

func TestAConnectionIsNotKeptOnceItsContextHasBegunToCloseIt(t *testing.T) {
	g := newRig(t, time.Minute, answering)
	ctx, cancel := context.WithCancel(t.Context())
	resp := g.get(ctx)
	defer resp.Body.Close()
	cancel()
	if _, _ = io.Copy(io.Discard, resp.Body); g.pool.Stat().IdleResources() > 0 {
		t.Error("the next request could have it closed in mid-flight")
	}
}

func TestAnAnswerWithNoBodyNeedNotBeRead(t *testing.T) {
	g := newRig(t, time.Minute, func(_ int32, conn net.Conn, _ *http.Request) bool {
		return say(conn, "HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n")
	})
	_ = g.get(t.Context()).Body.Close()
	if g.ok(""); g.dials.Load() != 1 {
		t.Errorf("%d connections", g.dials.Load())
	}
}

func TestALongAnswerMayEndWithItsConnection(t *testing.T) {
	long := strings.Repeat("x", 2*maxHead)
	g := newRig(t, time.Minute, func(_ int32, conn net.Conn, r *http.Request) bool {
		_, _ = io.Copy(io.Discard, r.Body)
		return !say(conn, "HTTP/1.0 200 OK\r\n\r\n"+long)
	})
	for range 2 {
		if got, err := g.post(t.Context(), "hello", false); got != long || err != nil {
			t.Errorf("%d bytes, %v", len(got), err)
		}
	}
}
