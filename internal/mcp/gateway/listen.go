package gateway

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/countersign-dev/countersign/internal/mcp/upstream"
	"github.com/countersign-dev/countersign/internal/mcp/wire"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

// The most resources that one listener may follow, and the longest URI of one.
const maxSubscriptions, maxURI = 256, 8 << 10

// A listener is a client's wish to hear of changes. It holds flags, not a queue,
// so a slow client costs nothing and misses nothing. No notification carries a
// byte that a server wrote, so none taints.
type listener struct {
	wants   upstream.Lists
	wake    chan struct{}
	gone    chan struct{}
	streams atomic.Int32

	// Guarded by the hub's mutex.
	follows map[string]*backend
	lists   upstream.Lists
	updates map[string]bool
}

type watch struct {
	backend *backend
	uri     string
}

// A hub tells listeners of changes.
type hub struct {
	mu        sync.Mutex
	listeners map[*listener]bool
	watchers  map[watch]int
}

func (h *hub) add(wants upstream.Lists) *listener {
	l := &listener{wants: wants, wake: make(chan struct{}, 1), gone: make(chan struct{}), follows: map[string]*backend{}, updates: map[string]bool{}}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.listeners == nil {
		h.listeners, h.watchers = map[*listener]bool{}, map[watch]int{}
	}
	h.listeners[l] = true
	return l
}

func (l *listener) signal() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (h *hub) changed(lists upstream.Lists) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for l := range h.listeners {
		if l.lists |= lists & l.wants; l.lists != 0 {
			l.signal()
		}
	}
}

// updated tells those who follow a resource, or the folder that it is in.
func (h *hub) updated(from *backend, uri string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for l := range h.listeners {
		for followed, b := range l.follows {
			if b.name == from.name && (uri == followed || strings.HasPrefix(uri, strings.TrimSuffix(followed, "/")+"/")) {
				l.updates[followed] = true
				l.signal()
			}
		}
	}
}

// take returns the notifications that are due, each with params added.
func (h *hub) take(l *listener, params strictjson.Members) []wire.Message {
	h.mu.Lock()
	defer h.mu.Unlock()
	var due []wire.Message
	for _, list := range l.lists.Each() {
		due = append(due, wire.Message{Method: list.Changed(), Params: params})
	}
	for uri := range l.updates {
		due = append(due, wire.Message{Method: wire.ResourceUpdated, Params: params.Set("uri", wire.String(uri))})
	}
	l.lists = 0
	clear(l.updates)
	return due
}

func (h *hub) follow(l *listener, b *backend, uri string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case l.follows[uri] != nil:
		return nil
	case len(l.follows) >= maxSubscriptions || len(uri) > maxURI || !h.listeners[l]:
		return wire.Errorf(wire.CodeInvalidParams, "a client can follow %d resources, each with a URI of at most %d bytes", maxSubscriptions, maxURI)
	}
	l.follows[uri] = b
	h.watchers[watch{b, uri}]++
	return nil
}

// subscribe has l follow a resource. That is a call, as it sends a URI to a server.
func (g *Gateway) subscribe(ctx context.Context, q *request, l *listener, uri string) error {
	s, err := g.resourceServer(ctx, q, uri)
	if err == nil {
		err = g.hub.follow(l, s.backend, uri)
	}
	if err != nil {
		return err
	}
	call := hiddenCall(q, s, wire.Subscribe, aboutResource(s.offer, uri))
	call.Relay, call.Hold = l, g.view.Load().hold
	result, err := g.gate.Call(ctx, q.caller, call)
	if err == nil {
		_, err = presentHidden(result)
	}
	if err != nil {
		g.unsubscribe(l, uri)
	}
	return err
}

func (g *Gateway) unsubscribe(l *listener, uri string) {
	h := &g.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	w := watch{l.follows[uri], uri}
	if w.backend == nil {
		return
	}
	delete(l.follows, uri)
	delete(l.updates, uri)
	if h.watchers[w]--; h.watchers[w] == 0 {
		delete(h.watchers, w)
		w.backend.server.Unwatch(uri)
	}
}

// forget ends a listener, if there is one, and its subscriptions.
func (g *Gateway) forget(l *listener) {
	if l == nil {
		return
	}
	var uris []string
	g.hub.mu.Lock()
	delete(g.hub.listeners, l)
	close(l.gone)
	for uri := range l.follows {
		uris = append(uris, uri)
	}
	g.hub.mu.Unlock()
	for _, uri := range uris {
		g.unsubscribe(l, uri)
	}
}

// notify streams a listener's notifications until either side has had enough.
func (g *Gateway) notify(ctx context.Context, q *request, l *listener, params strictjson.Members) {
	l.streams.Add(1)
	defer l.streams.Add(-1)
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	for err := q.keepAlive(); err == nil; {
		select {
		case <-l.wake:
			for _, m := range g.hub.take(l, params) {
				err = q.send(m)
			}
		case <-beat.C:
			err = q.keepAlive()
		case <-l.gone:
			return
		case <-ctx.Done():
			return
		case <-g.draining.Done():
			return
		}
	}
}

func (g *Gateway) sessionListener(q *request) (l *listener) {
	wants := upstream.Tools
	for _, list := range (upstream.Prompts | upstream.Resources).Each() {
		if g.view.Load().offers(list.Capability()) {
			wants |= list
		}
	}
	g.changeSession(q.session, func(s *session) {
		if s.listener == nil {
			s.listener = g.hub.add(wants)
		}
		l = s.listener
	})
	return l
}

// sessionStream serves an old client's GET.
func (g *Gateway) sessionStream(q *request) {
	if !q.canStream() {
		q.fail(http.StatusNotAcceptable, nil, wire.Errorf(wire.CodeInvalidRequest, "send Accept: text/event-stream"))
		return
	}
	g.notify(q.r.Context(), q, g.sessionListener(q), nil)
}

// listen serves a modern client's subscriptions/listen.
func (g *Gateway) listen(ctx context.Context, q *request) (strictjson.Members, error) {
	filter, err := strictjson.Reopen(q.Params.Get("notifications"))
	if err != nil || !q.canStream() {
		return nil, wire.Errorf(wire.CodeInvalidParams, "%s needs a notifications object, and Accept: text/event-stream", wire.Listen)
	}
	var wants upstream.Lists
	var agreed strictjson.Members
	for _, list := range (upstream.Tools | upstream.Prompts | upstream.Resources).Each() {
		flag := list.Capability() + "ListChanged"
		if string(filter.Get(flag)) == "true" && (list == upstream.Tools || g.view.Load().offers(list.Capability())) {
			wants, agreed = wants|list, agreed.Set(flag, []byte("true"))
		}
	}
	l := g.hub.add(wants)
	defer g.forget(l)
	var followed [][]byte
	uris, _ := strictjson.Elements(filter.Get("resourceSubscriptions"))
	for _, raw := range uris[:min(len(uris), maxSubscriptions)] {
		// What is refused is left out of the acknowledgment.
		if uri, _ := strictjson.Unquote(raw); g.subscribe(ctx, q, l, uri) == nil {
			followed = append(followed, raw)
		}
	}
	if followed != nil {
		agreed = agreed.Set("resourceSubscriptions", strictjson.Array(nil, followed))
	}
	tag := wire.With("_meta", wire.With(wire.MetaSubscription, q.ID).Append(nil))
	if q.send(wire.Message{Method: wire.Acknowledged, Params: tag.Set("notifications", agreed.Append(nil))}) == nil {
		g.notify(ctx, q, l, tag)
	}
	return tag, nil
}
