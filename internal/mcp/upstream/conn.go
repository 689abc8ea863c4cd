package upstream

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/countersign-dev/countersign/internal/mcp/wire"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

const (
	// replyTimeout bounds messages that the gateway sends on its own account.
	replyTimeout = 10 * time.Second
	// abandonedFor is how long a server is thought to go on with a call that
	// was given up.
	abandonedFor = 5 * time.Minute
	// maxQueued bounds the notifications, and maxAsking the requests, that wait
	// for one call's client.
	maxQueued = 256
	maxAsking = 32
	// maxReplying bounds the gateway's own answers that are on their way to a server.
	maxReplying = 64
)

// A transport carries messages to one server.
type transport interface {
	// exchange sends a request, once, and waits for its response.
	exchange(ctx context.Context, c *call, m wire.Message) (wire.Message, error)
	// post sends a notification or a response.
	post(ctx context.Context, m wire.Message) error
	// listen receives what an old server sends outside any call. It returns
	// errNoStream if the server offers no way to do so.
	listen(ctx context.Context) error
	close()
}

var errNoStream = errors.New("the server sends no notifications")

// A conn is one process or one HTTP session. It sees that what the server says
// reaches the client that it is meant for, or nobody.
type conn struct {
	server    *Server
	transport transport
	ctx       context.Context // ends, with the cause, when the conn is broken
	fail      context.CancelCauseFunc

	// Set by the handshake, before any other use.
	version      string
	capabilities strictjson.Members
	instructions string

	modern    atomic.Bool
	listening atomic.Bool  // list changes reach us
	severity  atomic.Int32 // one more than the log level last asked for

	watching sync.Mutex // keeps an unsubscribe from overtaking a subscribe

	mu        sync.Mutex
	lastID    uint64
	replying  int
	calls     map[uint64]*call
	abandoned map[Owner]time.Time
	user      Owner // the first to call
	shared    bool  // a second caller has called
	watches   map[string]context.CancelFunc
}

// A call is a request in flight.
type call struct {
	*Request
	ctx      context.Context
	id       uint64
	response chan wire.Message // on stdio
	workers  sync.WaitGroup

	// Guarded by the conn's mutex.
	queue    []wire.Message
	draining bool
	asking   map[string]context.CancelFunc
}

// roundTrip sends one request, with extra added to its parameters.
func (c *conn) roundTrip(ctx context.Context, r *Request, extra strictjson.Members) ([]byte, error) {
	call := &call{Request: r, ctx: ctx}
	if c.server.spec.URL == "" {
		call.response = make(chan wire.Message, 1)
	}
	c.mu.Lock()
	c.lastID++
	call.id = c.lastID
	c.calls[call.id] = call
	if r.Owner != (Owner{}) {
		if c.user == (Owner{}) {
			c.user = r.Owner
		}
		c.shared = c.shared || c.user.Tenant != r.Owner.Tenant || c.user.Caller != r.Owner.Caller
	}
	c.mu.Unlock()

	id := strconv.AppendUint(nil, call.id, 10)
	response, err := c.transport.exchange(ctx, call, wire.Message{ID: id, Method: r.Method, Params: c.params(r, id, extra)})
	gaveUp := err != nil && wasSent(err)
	c.finish(call, gaveUp)
	// Closing the stream is how a modern HTTP server is told.
	if gaveUp && ctx.Err() != nil && c.ctx.Err() == nil && r.Method != wire.Initialize && r.Method != wire.Discover &&
		(!c.modern.Load() || call.response != nil) {
		go c.post(wire.Message{Method: wire.Canceled, Params: wire.With("requestId", id)})
	}
	switch {
	case err != nil:
		return nil, err
	case response.Error != nil:
		return nil, response.Error
	}
	return response.Result, nil
}

func (c *conn) params(r *Request, id []byte, extra strictjson.Members) strictjson.Members {
	// A client's own progress token could name another client's call.
	params, meta := r.Params, r.Meta.Delete(wire.MetaProgress)
	for _, member := range extra {
		params = params.Set(member.Name, member.Value)
	}
	if r.Progress {
		meta = meta.Set(wire.MetaProgress, id)
	}
	if c.modern.Load() {
		capabilities := r.Capabilities
		if capabilities == nil {
			capabilities = []byte("{}")
		}
		meta = meta.Set(wire.MetaVersion, []byte(`"`+wire.Modern+`"`)).
			Set(wire.MetaCapabilities, capabilities).Set(wire.MetaClientInfo, c.server.identity)
		if r.LogLevel != "" {
			meta = meta.Set(wire.MetaLogLevel, wire.String(r.LogLevel))
		}
	}
	if len(meta) > 0 {
		params = params.Set("_meta", meta.Append(nil))
	}
	return params
}

// finish returns once the call's notifications have been passed on, so that
// none follows its result.
func (c *conn) finish(call *call, gaveUp bool) {
	c.mu.Lock()
	delete(c.calls, call.id)
	for _, cancel := range call.asking {
		cancel()
	}
	if gaveUp && call.Owner != (Owner{}) {
		c.forgetAbandoned()
		c.abandoned[call.Owner] = time.Now()
	}
	c.mu.Unlock()
	call.workers.Wait()
}

func (c *conn) forgetAbandoned() {
	for owner, at := range c.abandoned {
		if time.Since(at) > abandonedFor {
			delete(c.abandoned, owner)
		}
	}
}

// post sends a message whose loss harms only the server.
func (c *conn) post(m wire.Message) {
	ctx, cancel := context.WithTimeout(c.ctx, replyTimeout)
	defer cancel()
	_ = c.transport.post(ctx, m)
}

// reply answers a server's request in the background. A server that asks faster
// than it takes the answers loses some. The caller holds c.mu.
func (c *conn) reply(m wire.Message) {
	if c.replying == maxReplying {
		return
	}
	c.replying++
	go func() {
		c.post(m)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.replying--
	}()
}

// receive takes a message other than the response that a transport waits for.
// From is the call on whose stream it came, or nil.
func (c *conn) receive(m wire.Message, from *call) {
	switch {
	case m.Method == "":
		c.mu.Lock()
		defer c.mu.Unlock()
		if call := c.find(m.ID); call != nil && call.response != nil && len(call.response) == 0 {
			call.response <- m
		}
	case m.ID != nil:
		c.request(m, from)
	case m.Method == wire.Acknowledged:
		if from == nil || from.Method == wire.Listen {
			c.opened()
		}
	case m.Method == wire.ResourceUpdated:
		c.server.events.Updated(m.Params.Text("uri"))
	case changedBy(m.Method) != 0:
		c.server.invalidate(changedBy(m.Method), true)
	default:
		c.notification(m, from)
	}
}

// opened notes that notifications now arrive. A list may have changed before that.
func (c *conn) opened() {
	if !c.listening.Swap(true) {
		c.server.invalidate(allLists, false)
	}
}

func (c *conn) find(id []byte) *call {
	text, ok := strictjson.Unquote(id)
	if !ok {
		text = string(id)
	}
	n, _ := strconv.ParseUint(text, 10, 64)
	return c.calls[n]
}

// attribute picks the call for a message that names none. That is possible only
// while everything that the server is working on has one owner.
func (c *conn) attribute() *call {
	var latest *call
	for _, call := range c.calls {
		switch {
		case call.Owner == (Owner{}):
		case latest != nil && latest.Owner != call.Owner:
			return nil
		case latest == nil || call.id > latest.id:
			latest = call
		}
	}
	c.forgetAbandoned()
	for owner := range c.abandoned {
		if latest == nil || owner != latest.Owner {
			return nil
		}
	}
	return latest
}

func (c *conn) notification(m wire.Message, to *call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch m.Method {
	case wire.Canceled:
		for _, call := range c.calls {
			if cancel := call.asking[string(m.Params.Get("requestId"))]; cancel != nil {
				cancel()
			}
		}
		return
	case wire.Progress:
		named := c.find(m.Params.Get(wire.MetaProgress))
		if named == nil || !named.Progress || to != nil && to != named {
			return
		}
		to = named
	default:
		// A log line may be about a call that has ended, and so about anybody's.
		if to == nil && !c.shared {
			to = c.attribute()
		}
	}
	if to == nil || to.Client == nil || len(to.queue) >= maxQueued {
		return
	}
	// A slow client must not hold up the reader, which serves everyone.
	to.queue = append(to.queue, m)
	if !to.draining {
		to.draining = true
		to.workers.Go(func() { c.drain(to) })
	}
}

func (c *conn) drain(call *call) {
	for {
		c.mu.Lock()
		queue := call.queue
		call.queue, call.draining = nil, len(queue) > 0
		c.mu.Unlock()
		if len(queue) == 0 {
			return
		}
		for _, m := range queue {
			call.Client.Notify(call.ctx, m.Method, m.Params)
		}
	}
}

// request answers an old server's request, by asking a client if need be.
func (c *conn) request(m wire.Message, to *call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if to == nil {
		to = c.attribute()
	}
	switch {
	case m.Method == wire.Ping:
		c.reply(wire.Message{ID: m.ID, Result: []byte("{}")})
	case m.Method != "sampling/createMessage" && m.Method != "elicitation/create":
		// Roots are refused with the rest: an old server keeps them, so one
		// client's answer would set the server's reach for every caller.
		c.reply(wire.Failure(m.ID, wire.Errorf(wire.CodeNoMethod, "countersign does not relay %.64s", m.Method)))
	case to == nil || to.Client == nil || len(to.asking) >= maxAsking:
		c.reply(wire.Failure(m.ID, errors.New("countersign has no single client to ask: none is waiting, or several callers have calls in flight")))
	case to.asking[string(m.ID)] != nil:
		c.reply(wire.Failure(m.ID, wire.Errorf(wire.CodeInvalidRequest, "a request with this id is still in flight; give each its own")))
	default:
		ctx, cancel := context.WithCancel(to.ctx)
		if to.asking == nil {
			to.asking = map[string]context.CancelFunc{}
		}
		to.asking[string(m.ID)] = cancel
		to.workers.Go(func() {
			defer cancel()
			response := ask(ctx, to.Client, m)
			c.mu.Lock()
			delete(to.asking, string(m.ID))
			c.mu.Unlock()
			c.post(response)
		})
	}
}

func ask(ctx context.Context, client Client, m wire.Message) wire.Message {
	const key = "input"
	request := wire.With("method", wire.String(m.Method)).Set("params", m.Params.Append(nil))
	for range maxRounds {
		answers, err := client.Ask(ctx, wire.With(key, request.Append(nil)))
		if err != nil {
			return wire.Failure(m.ID, err)
		}
		if answer := answers.Get(key); answer != nil {
			return wire.Message{ID: m.ID, Result: answer}
		}
	}
	return wire.Failure(m.ID, fmt.Errorf("the client was asked %d times and gave no answer", maxRounds))
}
