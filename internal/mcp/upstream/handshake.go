package upstream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/countersign-dev/countersign/internal/mcp/wire"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

// probePatience is how long a stdio server has to answer server/discover before
// it is also offered the old handshake.
const probePatience = 2 * time.Second

// handshake learns the server's era and capabilities. With pinned, it tries that
// revision alone.
func (c *conn) handshake(ctx context.Context, pinned string) error {
	if wire.IsOld(pinned) {
		return c.initialize(ctx, pinned)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var found strictjson.Members
	probed := make(chan error, 1)
	c.modern.Store(true)
	go func() {
		var err error
		found, err = c.discover(ctx)
		probed <- err
	}()
	var patience <-chan time.Time
	if c.server.spec.URL == "" && pinned == "" {
		patience = time.After(probePatience)
	}
	var err error
	select {
	case err = <-probed:
		if err != nil && pinned == "" && c.ctx.Err() == nil {
			return c.initialize(ctx, wire.LatestOld)
		}
	case <-patience:
		// Either it ignores what it does not know, or it is slow to start.
		refusal := c.initialize(ctx, wire.LatestOld)
		if _, refused := errors.AsType[*wire.Error](refusal); !refused {
			return refusal
		}
		if err = <-probed; err != nil {
			return refusal
		}
		c.modern.Store(true)
	}
	if err == nil {
		c.adopt(wire.Modern, found)
	}
	return err
}

func (c *conn) discover(ctx context.Context) (strictjson.Members, error) {
	if c.server.spec.URL != "" {
		// An old server may leave the request open for ever.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, replyTimeout)
		defer cancel()
	}
	result, err := c.own(ctx, wire.Discover, nil)
	if err != nil {
		return nil, err
	}
	var versions []string
	if json.Unmarshal(result.Get("supportedVersions"), &versions) != nil || !slices.Contains(versions, wire.Modern) {
		return nil, fmt.Errorf("it does not speak MCP %s", wire.Modern)
	}
	return result, nil
}

func (c *conn) initialize(ctx context.Context, version string) error {
	c.modern.Store(false)
	result, err := c.own(ctx, wire.Initialize, wire.With("protocolVersion", wire.String(version)).
		Set("capabilities", []byte(`{"sampling":{},"elicitation":{"form":{},"url":{}}}`)).
		Set("clientInfo", c.server.identity))
	if err != nil {
		return err
	}
	version = cmp.Or(result.Text("protocolVersion"), version)
	if !wire.IsOld(version) {
		return fmt.Errorf("it speaks MCP %.32q, which countersign does not", version)
	}
	c.adopt(version, result)
	return c.transport.post(ctx, wire.Message{Method: wire.Initialized})
}

func (c *conn) adopt(version string, result strictjson.Members) {
	c.version, c.capabilities, c.instructions = version, wire.Fields(result.Get("capabilities")), result.Text("instructions")
}

// offers reports whether the server declared a capability's flag.
func (c *conn) offers(capability, flag string) bool {
	return string(wire.Fields(c.capabilities.Get(capability)).Get(flag)) == "true"
}

// listen keeps a stream of list changes open for as long as the conn lasts.
func (c *conn) listen() {
	var filter strictjson.Members
	for _, capability := range []string{"tools", "prompts", "resources"} {
		if c.offers(capability, "listChanged") {
			filter = filter.Set(capability+"ListChanged", []byte("true"))
		}
	}
	keepOpen(c.ctx, func() error {
		defer c.listening.Store(false)
		if !c.modern.Load() {
			return c.transport.listen(c.ctx)
		}
		if filter == nil {
			return errNoStream
		}
		return c.subscription(c.ctx, filter)
	})
}

func (c *conn) subscription(ctx context.Context, filter strictjson.Members) error {
	_, err := c.own(ctx, wire.Listen, wire.With("notifications", filter.Append(nil)))
	if e, ok := errors.AsType[*wire.Error](err); ok && (e.Code == wire.CodeNoMethod || e.Code == wire.CodeInvalidParams) {
		return errNoStream
	}
	return err
}

func keepOpen(ctx context.Context, stream func() error) {
	var wait backoff
	for {
		began := time.Now()
		if errors.Is(stream(), errNoStream) || sleep(ctx, wait.after(began)) != nil {
			return
		}
	}
}

// watch asks for a resource's updates, unless that has been done on this conn.
func (c *conn) watch(ctx context.Context, uri string) error {
	c.mu.Lock()
	if c.watches[uri] != nil {
		c.mu.Unlock()
		return nil
	}
	lasting, cancel := context.WithCancel(c.ctx)
	c.watches[uri] = cancel
	c.mu.Unlock()
	if c.modern.Load() {
		filter := wire.With("resourceSubscriptions", strictjson.Array(nil, [][]byte{wire.String(uri)}))
		go keepOpen(lasting, func() error { return c.subscription(lasting, filter) })
		return nil
	}
	c.watching.Lock()
	defer c.watching.Unlock()
	ctx, stop := context.WithTimeout(ctx, replyTimeout)
	defer stop()
	_, err := c.own(ctx, wire.Subscribe, wire.With("uri", wire.String(uri)))
	if err != nil {
		c.forget(uri)
	}
	return err
}

func (c *conn) forget(uri string) (watched bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	cancel, watched := c.watches[uri]
	if watched {
		cancel()
		delete(c.watches, uri)
	}
	return watched
}

// Watch asks the server, and each successor of it, to report a resource's
// updates until Unwatch.
func (s *Server) Watch(ctx context.Context, uri string) error {
	c, err := s.connection(ctx)
	if err != nil {
		return err
	}
	s.mu.Lock()
	s.watched[uri] = true
	s.mu.Unlock()
	return c.watch(ctx, uri)
}

// Unwatch ends what Watch began. It does not wait for the server.
func (s *Server) Unwatch(uri string) {
	s.mu.Lock()
	delete(s.watched, uri)
	s.mu.Unlock()
	c := s.conn.Load()
	if c == nil || !c.forget(uri) || c.modern.Load() {
		return
	}
	go func() {
		c.watching.Lock()
		defer c.watching.Unlock()
		c.mu.Lock()
		again := c.watches[uri] != nil
		c.mu.Unlock()
		if !again {
			ctx, cancel := context.WithTimeout(c.ctx, replyTimeout)
			defer cancel()
			// If this fails, updates keep coming and nobody is told of them.
			_, _ = c.own(ctx, wire.Unsubscribe, wire.With("uri", wire.String(uri)))
		}
	}()
}
