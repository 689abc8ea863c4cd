//go:build unix

package direct

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

const answer = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

// A rig is a Transport, and a server that answers each request with a script.
type rig struct {
	*Transport
	t               *testing.T
	dials, requests atomic.Int32
	closed          chan struct{} // hears of each connection's end at the server
	dialed          func(net.Conn)
}

// newRig's script is told which request this is, from 1. False hangs up.
func newRig(t *testing.T, idle time.Duration, script func(n int32, conn net.Conn, r *http.Request) bool) *rig {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	g := &rig{t: t, closed: make(chan struct{}, 100)}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer func() { _ = conn.Close(); g.closed <- struct{}{} }()
				for in := bufio.NewReader(conn); ; {
					r, err := http.ReadRequest(in)
					if err != nil || !script(g.requests.Add(1), conn, r) {
						return
					}
					_, _ = io.Copy(io.Discard, r.Body)
				}
			}()
		}
	}()
	if g.Transport, err = New(func(ctx context.Context) (net.Conn, error) {
		g.dials.Add(1)
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", listener.Addr().String())
		if g.dialed != nil && err == nil {
			g.dialed(conn)
		}
		return conn, err
	}, idle); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { g.CloseIdleConnections(); _ = listener.Close() })
	return g
}

func say(conn net.Conn, text string) bool {
	_, err := io.WriteString(conn, text)
	return err == nil
}

func (g *rig) post(ctx context.Context, text string, repeatable bool) (string, error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://server.test/", strings.NewReader(text))
	if err != nil {
		g.t.Fatal(err)
	}
	if !repeatable {
		r.GetBody = nil
	}
	resp, err := g.RoundTrip(r)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	return string(data), err
}

func (g *rig) ok(want string) {
	g.t.Helper()
	if got, err := g.post(g.t.Context(), "hello", false); got != want || err != nil {
		g.t.Fatalf("%q, %v", got, err)
	}
}

func TestAConnectionIsUsedAgainOnlyIfNothingIsLeftOnIt(t *testing.T) {
	for name, c := range map[string]struct {
		first, body string
		dials       int32
	}{
		"a length":      {answer, "ok", 1},
		"chunks":        {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n", "ok", 1},
		"no body":       {"HTTP/1.1 204 No Content\r\n\r\n", "", 1},
		"early hints":   {"HTTP/1.1 103 Early Hints\r\n\r\n" + answer, "ok", 1},
		"close":         {"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok", "ok", 2},
		"two responses": {answer + strings.Replace(answer, "ok", "no", 1), "ok", 2},
	} {
		t.Run(name, func(t *testing.T) {
			g := newRig(t, time.Minute, func(n int32, conn net.Conn, _ *http.Request) bool {
				if n == 1 {
					return say(conn, c.first)
				}
				return say(conn, answer)
			})
			g.ok(c.body)
			if g.ok("ok"); g.dials.Load() != c.dials {
				t.Errorf("%d connections", g.dials.Load())
			}
		})
	}
}

func TestNothingIsSentOnAConnectionThatTheServerHasClosed(t *testing.T) {
	g := newRig(t, time.Minute, func(_ int32, conn net.Conn, r *http.Request) bool {
		_, _ = io.Copy(io.Discard, r.Body)
		return !say(conn, answer)
	})
	g.ok("ok")
	<-g.closed
	time.Sleep(10 * time.Millisecond) // Some systems deliver on loopback in the background.
	g.ok("ok")
}

func TestOnlyARepeatableRequestWithNoAnswerIsSentAgain(t *testing.T) {
	for _, c := range []struct {
		repeatable bool
		said       string
		requests   int32
	}{{true, "", 3}, {false, "", 2}, {true, "HTTP/1.1 2", 2}} {
		g := newRig(t, time.Minute, func(n int32, conn net.Conn, r *http.Request) bool {
			_, _ = io.Copy(io.Discard, r.Body)
			if n > 1 {
				return !say(conn, c.said)
			}
			return say(conn, answer)
		})
		g.ok("ok")
		if _, err := g.post(t.Context(), "hello", c.repeatable); err == nil || g.requests.Load() != c.requests {
			t.Errorf("%+v: %d requests, %v", c, g.requests.Load(), err)
		}
	}
}

func TestTheEndOfAContextClosesItsConnection(t *testing.T) {
	for _, said := range []string{"", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nok"} {
		ctx, cancel := context.WithCancelCause(t.Context())
		why := errors.New("the caller has gone")
		g := newRig(t, time.Minute, func(_ int32, conn net.Conn, _ *http.Request) bool {
			time.AfterFunc(20*time.Millisecond, func() { cancel(why) })
			return say(conn, said)
		})
		if _, err := g.post(ctx, "hello", true); !errors.Is(err, why) {
			t.Errorf("after %q: %v", said, err)
		}
		<-g.closed
	}
}

func TestARefusalIsHeardThoughTheServerReadsNoFurther(t *testing.T) {
	for _, hangsUp := range []bool{true, false} {
		g := newRig(t, time.Minute, func(_ int32, conn net.Conn, _ *http.Request) bool {
			if say(conn, "HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno"); !hangsUp {
				<-t.Context().Done()
			}
			time.Sleep(50 * time.Millisecond)
			return false
		})
		if got, err := g.post(t.Context(), strings.Repeat("x", 16<<20), false); got != "no" {
			t.Errorf("%q, %v", got, err)
		}
	}
}

func TestEndlessHeadersAreRefused(t *testing.T) {
	for _, piece := range []string{"X: y\r\n", "\r\nHTTP/1.1 100 Continue\r\n"} {
		g := newRig(t, time.Minute, func(_ int32, conn net.Conn, _ *http.Request) bool {
			for more := say(conn, "HTTP/1.1 100 Continue\r\n"); more; {
				more = say(conn, strings.Repeat(piece, 1000))
			}
			return false
		})
		if _, err := g.post(t.Context(), "", false); err == nil || !strings.Contains(err.Error(), "1 MiB of headers") {
			t.Error(err)
		}
	}
}

func TestAnIdleConnectionIsClosed(t *testing.T) {
	g := newRig(t, 20*time.Millisecond, func(_ int32, conn net.Conn, _ *http.Request) bool { return say(conn, answer) })
	for range 2 {
		g.ok("ok")
		<-g.closed
	}
}
