// Package direct is an [http.RoundTripper] for one nearby server without TLS.
//
// An http.Transport hands each request to one goroutine and takes the answer from
// another, which costs more than a local server takes to answer. This one keeps to
// the caller's goroutine. The messages are still net/http's, and the pool is
// puddle's.
package direct

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/jackc/puddle/v2"
)

const (
	// maxHead bounds a response's status lines and headers.
	maxHead = 1 << 20
	// A request of up to smallBody bytes fits the system's buffers, so that sending
	// it never waits for the server.
	smallBody = 32 << 10
)

// A Transport keeps connections to one address.
type Transport struct {
	pool     *puddle.Pool[*line]
	idle     time.Duration
	sweeping atomic.Bool
}

// New returns a Transport that closes a connection once it has been idle so long.
func New(dial func(context.Context) (net.Conn, error), idle time.Duration) (*Transport, error) {
	t := &Transport{idle: idle}
	var err error
	t.pool, err = puddle.NewPool(&puddle.Config[*line]{
		Constructor: func(ctx context.Context) (*line, error) {
			conn, err := dial(ctx)
			if err != nil {
				return nil, err
			}
			t.sweepLater() // The pool keeps it if its caller has gone meanwhile.
			return newLine(conn), nil
		},
		Destructor: (*line).close,
		MaxSize:    math.MaxInt32,
	})
	return t, err
}

// RoundTrip sends a request. Like http.Transport, it sends again only a GET or one
// that has GetBody, if a connection that had been idle broke before any answer.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	for {
		held, idled, err := t.acquire(r.Context())
		if err != nil {
			return nil, err
		}
		l := held.Value()
		b := &body{ctx: r.Context(), transport: t, held: held, stop: context.AfterFunc(r.Context(), l.close)}
		resp, err := l.exchange(r)
		if err == nil {
			b.from, b.reusable, resp.Body = resp.Body, !resp.Close, b
			if b.from == http.NoBody {
				b.end(true)
			}
			return resp, nil
		}
		unanswered := l.head.N == maxHead
		b.end(false)
		repeatable := r.GetBody != nil || r.Method == http.MethodGet && r.Body == nil
		if !idled || !unanswered || !repeatable {
			return nil, cmp.Or(context.Cause(r.Context()), err)
		}
		if r.GetBody != nil {
			r = new(*r)
			if r.Body, err = r.GetBody(); err != nil {
				return nil, err
			}
		}
	}
}

// acquire returns a new connection, or one that has idled and still seems sound.
func (t *Transport) acquire(ctx context.Context) (held *puddle.Resource[*line], idled bool, err error) {
	for {
		asked := time.Now()
		if held, err = t.pool.Acquire(ctx); err != nil {
			return nil, false, cmp.Or(context.Cause(ctx), err)
		}
		idled = held.Value().used || held.CreationTime().Before(asked)
		if !idled || held.IdleDuration() <= t.idle && held.Value().quiet() {
			return held, idled, nil
		}
		held.Destroy()
	}
}

// CloseIdleConnections closes the idle connections now, and the others as their
// answers end.
func (t *Transport) CloseIdleConnections() { t.pool.Reset() }

// sweepLater sees that idle connections are closed though no request comes.
func (t *Transport) sweepLater() {
	if t.sweeping.Swap(true) {
		return
	}
	time.AfterFunc(t.idle, func() {
		t.sweeping.Store(false)
		for _, held := range t.pool.AcquireAllIdle() {
			if held.IdleDuration() >= t.idle {
				held.Destroy()
			} else {
				held.ReleaseUnused()
				t.sweepLater()
			}
		}
	})
}

// A line is one connection.
type line struct {
	conn net.Conn
	// quiet reports that the server has neither closed it nor sent anything.
	quiet func() bool
	head  io.LimitedReader
	r     *bufio.Reader
	w     *bufio.Writer
	used  bool
	sent  atomic.Bool
}

func newLine(conn net.Conn) *line {
	l := &line{conn: conn, quiet: probe(conn), head: io.LimitedReader{R: conn}, w: bufio.NewWriter(conn)}
	l.r = bufio.NewReader(&l.head)
	return l
}

func (l *line) close() { _ = l.conn.Close() }

func (l *line) exchange(r *http.Request) (*http.Response, error) {
	l.used, l.head.N = true, maxHead
	// A server may refuse a request, and read no more of it or hang up.
	if l.sent.Store(false); r.ContentLength <= smallBody {
		l.send(r)
	} else {
		go l.send(r)
	}
	for {
		resp, err := http.ReadResponse(l.r, r)
		switch {
		case l.head.N == 0:
			return nil, errors.New("its answer has more than 1 MiB of headers")
		case err != nil:
			return nil, err
		case resp.StatusCode >= http.StatusOK:
			l.head.N = math.MaxInt64
			return resp, nil
		}
	}
}

func (l *line) send(r *http.Request) {
	if r.Write(l.w) == nil && l.w.Flush() == nil {
		l.sent.Store(true)
	} else {
		_ = l.conn.SetReadDeadline(time.Now().Add(time.Second)) // time to read a refusal
	}
}

// clear reports that the last exchange has left nothing behind.
func (l *line) clear() bool { return l.sent.Load() && l.r.Buffered() == 0 }

// A body gives its connection back once it has been read to its end. Close may
// interrupt Read.
type body struct {
	ctx       context.Context
	transport *Transport
	held      *puddle.Resource[*line]
	stop      func() bool
	from      io.Reader
	reusable  bool
	ended     atomic.Bool
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.from.Read(p)
	if errors.Is(err, io.EOF) {
		b.end(true)
	} else if err != nil {
		err = cmp.Or(context.Cause(b.ctx), err)
	}
	return n, err
}

func (b *body) Close() error {
	b.end(false)
	return nil
}

func (b *body) end(whole bool) {
	if b.ended.Swap(true) {
		return
	}
	if b.stop() && whole && b.reusable && b.held.Value().clear() {
		b.held.Release()
		b.transport.sweepLater()
	} else {
		b.held.Destroy()
	}
}
