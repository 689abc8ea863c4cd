package gateway

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/countersign-dev/countersign/internal/mcp/wire"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

const (
	// heartbeat keeps clients and proxies from giving up on a quiet stream.
	heartbeat = 10 * time.Second
	// largeValue is the size from which a result's member is written in place.
	largeValue = 16 << 10
)

var errNoStream = errors.New("the client has gone, or takes no event stream")

// A reply is the answer to one HTTP request. It is plain JSON unless something
// is sent before the response, or the client puts a stream first in its Accept
// header. Any goroutine may use it.
type reply struct {
	w http.ResponseWriter
	r *http.Request
	// batched says that other replies share w, so that this one must be events.
	batched bool

	mu        sync.Mutex
	streaming bool
	ended     bool // w may no longer be touched
}

func (o *reply) canStream() bool {
	accept := strings.Join(o.r.Header["Accept"], ",")
	return strings.Contains(accept, "text/event-stream") || strings.Contains(accept, "*/*")
}

// send writes a message as an event.
func (o *reply) send(m wire.Message) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.event(m.Encode())
}

// keepAlive begins the stream, or shows that it lives.
func (o *reply) keepAlive() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.stream([]byte(":\n\n"))
}

func (o *reply) event(pieces ...[]byte) error {
	all := [][]byte{[]byte("event: message\ndata: ")}
	for _, piece := range pieces {
		all = append(all, wire.OneLine(piece))
	}
	return o.stream(append(all, []byte("\n\n"))...)
}

func (o *reply) stream(pieces ...[]byte) error {
	if o.ended || !o.streaming && !o.canStream() {
		return errNoStream
	}
	if !o.streaming {
		o.streaming = true
		h := o.w.Header()
		h.Set("Content-Type", "text/event-stream")
		h.Set("Cache-Control", "no-store")
		h.Set("X-Accel-Buffering", "no")
	}
	return o.write(pieces)
}

// finish writes the response, given in pieces that are whole JSON tokens.
func (o *reply) finish(status int, pieces ...[]byte) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	defer func() { o.ended = true }()
	if o.streaming || o.ended || o.batched || status == http.StatusOK && strings.HasPrefix(o.r.Header.Get("Accept"), "text/event-stream") {
		return o.event(pieces...)
	}
	size := 0
	for _, piece := range pieces {
		size += len(piece)
	}
	h := o.w.Header()
	h["Content-Type"], h["Content-Length"] = []string{"application/json"}, []string{strconv.Itoa(size)}
	o.w.WriteHeader(status)
	return o.write(pieces)
}

func (o *reply) write(pieces [][]byte) error {
	for _, piece := range pieces {
		if _, err := o.w.Write(piece); err != nil {
			return err
		}
	}
	return http.NewResponseController(o.w).Flush()
}

// begun reports whether anything has been written.
func (o *reply) begun() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.streaming || o.ended
}

// end must be called before the handler returns.
func (o *reply) end() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.ended = true
}

func (o *reply) fail(status int, id []byte, err error) {
	_ = o.finish(status, wire.Failure(id, err).Encode()) // If the client has gone, there is nobody to tell.
}

// succeed writes a result without copying its large members.
func (o *reply) succeed(id []byte, result strictjson.Members) error {
	size := 64 + len(id)
	for _, m := range result {
		if size += len(m.Name) + len(`"":,`); len(m.Value) < largeValue {
			size += len(m.Value)
		}
	}
	pieces := make([][]byte, 0, 4)
	b := append(append(append(make([]byte, 0, size), `{"jsonrpc":"2.0","id":`...), id...), `,"result":{`...)
	for i, m := range result {
		if i > 0 {
			b = append(b, ',')
		}
		if b = append(strictjson.Quote(b, m.Name), ':'); len(m.Value) < largeValue {
			b = append(b, m.Value...)
			continue
		}
		pieces, b = append(pieces, b, m.Value), b[len(b):]
	}
	return o.finish(http.StatusOK, append(pieces, append(b, "}}"...))...)
}
