package auth

import (
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/countersign-dev/countersign/internal/policy"
)

// What one caller may have open at once. A thousand clients of one caller, each
// with a stream and several calls, stay below both.
const (
	MaxOpen      = 10_000
	MaxOpenBytes = 1 << 30
)

// A Load bounds the requests that each caller has open, and the size of their
// bodies together, so that no caller can take all of the server's memory. The
// zero value is ready, and safe for concurrent use.
type Load struct{ callers sync.Map }

type share struct{ requests, bytes atomic.Int64 }

// Admit serves r with next, or refuses it if its caller has too much open. The
// request counts until next returns, even if its client has hung up.
func (l *Load) Admit(w http.ResponseWriter, r *http.Request, caller policy.Caller, next func()) {
	key := [2]string{caller.Tenant, caller.Name}
	found, ok := l.callers.Load(key)
	if !ok {
		found, _ = l.callers.LoadOrStore(key, new(share))
	}
	s, size := found.(*share), max(r.ContentLength, 0)
	if size > MaxOpenBytes {
		size = 0 // Its route refuses it unread, and names its own limit.
	}
	defer s.requests.Add(-1)
	defer s.bytes.Add(-size)
	if requests, bytes := s.requests.Add(1), s.bytes.Add(size); requests > MaxOpen || size > 0 && bytes > MaxOpenBytes {
		w.Header().Set("Retry-After", "1")
		overloaded().ServeHTTP(w, r)
		return
	}
	if size == 0 && r.ContentLength != 0 {
		body := &meteredBody{ReadCloser: r.Body, share: s}
		defer func() { s.bytes.Add(-body.read) }()
		r.Body = body
	}
	next()
}

// Limit is Admit for a handler behind [Require].
func (l *Load) Limit(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		l.Admit(w, r, From(r.Context()), func() { next.ServeHTTP(w, r) })
	})
}

func overloaded() *Refusal {
	return &Refusal{Status: http.StatusTooManyRequests, Message: fmt.Sprintf(
		"nothing ran: one caller may have %d requests open at once, with %d MiB of bodies in all; try again when some have ended", MaxOpen, MaxOpenBytes>>20)}
}

// A meteredBody counts a body of unknown length as it is read.
type meteredBody struct {
	io.ReadCloser
	share *share
	read  int64
}

func (b *meteredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.read += int64(n); b.share.bytes.Add(int64(n)) > MaxOpenBytes {
		return 0, overloaded()
	}
	return n, err
}
