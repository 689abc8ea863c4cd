// Package gateway puts MCP servers behind a gate and serves them, as one, to MCP
// clients of either era. It translates and relays; the gate decides.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/mcp/upstream"
	"github.com/countersign-dev/countersign/internal/mcp/wire"
)

// retirePatience is how long a server that has left the config has to finish its calls.
const retirePatience = time.Minute

// Options are what a Gateway needs for its lifetime.
type Options struct {
	Gate *countersign.Gate
	// Caller returns who sent a request. Authentication and the checks of Host
	// and Origin come before the Gateway.
	Caller func(*http.Request) countersign.Caller
	// RunOf, if set, is asked for the run of a tool call that names none. It gets
	// the host's own id for the call, if that is known, and may return "".
	RunOf   func(caller countersign.Caller, toolUseID string, arguments []byte) string
	Version string
	Log     *slog.Logger
}

// A Config is what may change while a Gateway runs.
type Config struct {
	// Hold is how long a call waits for a person before it is answered pending.
	Hold    time.Duration
	Servers []Server
}

// A Server is an MCP server and what the operator says of it.
type Server struct {
	upstream.Spec
	// Prefix goes before the names of its tools and prompts.
	Prefix string
	// TrustAnnotations takes each tool's risk from the server's own hints.
	TrustAnnotations bool
	// Settings, if set, fills in the operator's settings for a tool. Name is the
	// server's own name for it, or a method such as resources/read.
	Settings func(name string, tool *countersign.Tool)
}

// A Gateway is the handler of the MCP endpoint.
type Gateway struct {
	gate     *countersign.Gate
	caller   func(*http.Request) countersign.Caller
	runOf    func(caller countersign.Caller, toolUseID string, arguments []byte) string
	log      *slog.Logger
	version  string
	identity []byte

	view     atomic.Pointer[view]
	sessions sessions
	hub      hub
	inputs   inputs

	draining context.Context
	drain    context.CancelFunc
	closing  context.Context
	close    context.CancelFunc
	workers  sync.WaitGroup

	mu       sync.Mutex // orders changes to the gate's tools and to the view
	hold     time.Duration
	backends []*backend
}

// A backend is a server that is being served.
type backend struct {
	name    string
	server  *upstream.Server
	running atomic.Int64

	// Guarded by the Gateway's mutex.
	config  Server
	catalog *upstream.Catalog // nil until it has first been up
	offer   *offer
	state   upstream.State
	retired bool
}

// New returns a Gateway that serves the gate's own tools until it is configured.
func New(opts Options) (*Gateway, error) {
	if opts.Gate == nil || opts.Caller == nil {
		return nil, errors.New("gateway: Gate and Caller are required")
	}
	g := &Gateway{gate: opts.Gate, caller: opts.Caller, runOf: opts.RunOf, log: cmp.Or(opts.Log, slog.New(slog.DiscardHandler)), version: cmp.Or(opts.Version, "dev")}
	g.identity = wire.Identity(g.version)
	g.draining, g.drain = context.WithCancel(context.Background())
	g.closing, g.close = context.WithCancel(context.Background())
	g.publish()
	return g, nil
}

// Configure replaces the set of servers. It keeps the connections of those that
// are reached as before, and starts the others without waiting for them.
func (g *Gateway) Configure(ctx context.Context, config Config) error {
	for i, s := range config.Servers {
		if err := s.Check(); err != nil {
			return fmt.Errorf("server %s: %w", s.Name, err)
		}
		if slices.ContainsFunc(config.Servers[:i], func(o Server) bool { return o.Name == s.Name }) {
			return fmt.Errorf("two servers are named %s", s.Name)
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closing.Err() != nil {
		return errors.New("the gateway is closed")
	}
	var errs []error
	kept := map[string]*backend{}
	for _, b := range g.backends {
		if slices.ContainsFunc(config.Servers, func(s Server) bool { return s.Same(b.config.Spec) }) {
			kept[b.name] = b
			continue
		}
		g.retire(b)
		errs = append(errs, g.gate.SetTools(ctx, b.name, nil))
	}
	g.hold, g.backends = config.Hold, nil
	for _, s := range config.Servers {
		b := kept[s.Name]
		if b == nil {
			b = g.start(s)
		}
		g.backends = append(g.backends, b)
		if b.config = s; b.catalog != nil {
			errs = append(errs, g.register(ctx, b, *b.catalog))
		}
	}
	g.publish()
	g.hub.changed(upstream.Tools | upstream.Prompts | upstream.Resources)
	return errors.Join(errs...)
}

func (g *Gateway) start(s Server) *backend {
	b := &backend{name: s.Name, offer: &offer{}, state: upstream.Starting}
	b.server = upstream.Start(s.Spec, g.version, upstream.Events{
		Catalog: func(ctx context.Context, catalog upstream.Catalog, changed upstream.Lists) error {
			g.mu.Lock()
			defer g.mu.Unlock()
			if b.retired {
				return nil
			}
			if err := g.register(ctx, b, catalog); err != nil {
				return err
			}
			g.publish()
			g.hub.changed(changed)
			return nil
		},
		Updated: func(uri string) { g.hub.updated(b, uri) },
		Status:  func(status upstream.Status) { g.report(b, status) },
	})
	return b
}

func (g *Gateway) report(b *backend, status upstream.Status) {
	g.mu.Lock()
	defer g.mu.Unlock()
	before := b.state
	if b.state = status.State; b.retired || before == status.State {
		return
	}
	if h := g.health(b, status); status.State == upstream.Up {
		g.log.Info("server is up", "server", h.Name, "protocol", h.Protocol, "tools", h.Tools)
	} else {
		g.log.Warn("server failed, and will be tried again", "server", h.Name, "error", h.Error, "stderr", h.Stderr)
	}
	if before == upstream.Down || status.State == upstream.Down {
		g.publish()
		g.hub.changed(upstream.Tools | upstream.Prompts | upstream.Resources)
	}
}

func (g *Gateway) retire(b *backend) {
	b.retired = true
	g.workers.Go(func() {
		defer b.server.Close()
		ctx, cancel := context.WithTimeout(g.closing, retirePatience)
		defer cancel()
		for b.running.Load() > 0 && ctx.Err() == nil {
			time.Sleep(20 * time.Millisecond)
		}
	})
}

// ToolsChanged tells clients that the gate's tools have changed by other means,
// as when a person accepts a changed definition.
func (g *Gateway) ToolsChanged() { g.hub.changed(upstream.Tools) }

// Ready reports whether every server has been tried.
func (g *Gateway) Ready() bool {
	return !slices.ContainsFunc(g.view.Load().servers, func(s served) bool { return !s.server.Tried() })
}

// Wait returns once every server has been tried, a few seconds have passed, or
// ctx has ended.
func (g *Gateway) Wait(ctx context.Context) {
	for _, s := range g.view.Load().servers {
		s.server.Wait(ctx)
	}
}

// Health is how one server is doing. Its text has been scrubbed, but is the
// server's own.
type Health struct {
	Name     string    `json:"name"`
	State    string    `json:"state"` // an upstream.State
	Since    time.Time `json:"since"`
	Protocol string    `json:"protocol,omitempty"`
	Tools    int       `json:"tools"`
	Restarts int       `json:"restarts"`
	Error    string    `json:"error,omitempty"`
	// Stderr is the end of what a failed process wrote there.
	Stderr string `json:"stderr,omitempty"`
}

// Health returns the health of each server.
func (g *Gateway) Health() []Health {
	g.mu.Lock()
	defer g.mu.Unlock()
	all := make([]Health, len(g.backends))
	for i, b := range g.backends {
		all[i] = g.health(b, b.server.Status())
	}
	return all
}

func (g *Gateway) health(b *backend, status upstream.Status) Health {
	h := Health{
		Name: b.name, State: string(status.State), Since: status.Since, Protocol: status.Protocol,
		Tools: len(b.offer.tools), Restarts: status.Restarts, Stderr: g.gate.Scrub(status.Stderr),
	}
	if status.Err != nil {
		h.Error = g.gate.Scrub(status.Err.Error())
	}
	return h
}

// Drain ends the streams that only wait for notifications, and the calls that
// wait for a client's input, so that an http.Server can shut down.
func (g *Gateway) Drain() {
	g.drain()
	g.inputs.drain()
}

// Close drains, and stops every server. Calls still running on them are lost.
func (g *Gateway) Close() {
	g.Drain()
	g.mu.Lock()
	g.close()
	for _, b := range g.backends {
		g.retire(b)
	}
	g.backends = nil
	g.mu.Unlock()
	g.workers.Wait()
}
