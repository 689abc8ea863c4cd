// Package server wires a config, a store and a gate to the two listeners.
//
// Each feature is a file with one method that hooks it in, and a line in
// [Server.features].
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/danielgtaylor/huma/v2"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/api"
	"github.com/countersign-dev/countersign/internal/auth"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/hook/service"
	"github.com/countersign-dev/countersign/internal/identity"
	"github.com/countersign-dev/countersign/internal/state"
	"github.com/countersign-dev/countersign/internal/store"
)

// features run in order, once the store and the gate are open and before the
// first request.
func (s *Server) features() []func(context.Context) error {
	return []func(context.Context) error{
		s.setUpRecords,
		s.setUpOwnTools,
		s.setUpConsole,
		s.setUpIdentity,
		s.setUpChat,
		s.setUpHooks,
		s.setUpMCP,
	}
}

// Options configure a Server.
type Options struct {
	// Config is required. If it came from a file, that is watched for changes.
	Config  *config.Config
	Version string
	Log     *slog.Logger
	// Tools are served besides those of the config.
	Tools []countersign.Tool
}

// A Server is a running Countersign.
type Server struct {
	Gate  *countersign.Gate
	Store *store.Store
	// Tokens holds the config's callers, or else the local credentials.
	Tokens auth.Tokens
	// directory knows those callers and all others.
	directory *identity.Directory

	opts Options
	log  *slog.Logger
	// logGate is the Gate, for goroutines that log before it is open.
	logGate atomic.Pointer[countersign.Gate]
	// live is the config in force, and configError why a newer one is not.
	live        atomic.Pointer[live]
	configError atomic.Pointer[string]
	reloading   sync.Mutex

	// Features add to everything from here on.
	agents, console *listener
	// onConfig checks a config, the first one and each that is reloaded, and
	// returns the step that puts it in force. No step runs unless all accept.
	onConfig []func(*config.Config) (apply func(context.Context) error, err error)
	// onDrain runs when shutdown begins, and onClose, last first, once calls have ended.
	onDrain, onClose []func()
	// Notices are lines for `serve` to print.
	Notices []string
	// upstreams is the MCP gateway.
	upstreams upstreams
	hooks     *service.Service

	// alive ends once calls have drained. It is the parent of every request's context.
	alive       context.Context
	endRequests context.CancelFunc
	draining    atomic.Bool
	failed      chan error
}

// upstreams is what the rest of the server asks of the MCP gateway.
type upstreams struct {
	ready        func() bool
	wait         func(context.Context)
	health       func() []api.ServerHealth
	toolsChanged func()
}

// A listener is one of the two HTTP servers.
type listener struct {
	// URL is where this machine reaches it.
	URL string
	// sources name its callers, in order.
	sources []auth.Source
	// load bounds what each of them has open.
	load auth.Load
	// challenge, if set, adds to WWW-Authenticate.
	challenge func() string
	// routes add operations to its JSON API.
	routes []func(huma.API)
	// mux takes handlers outside that API. They must authenticate for themselves.
	mux *http.ServeMux
	// fallback gets what nothing else matches.
	fallback http.Handler
	// wrap, if set, goes around all of its handlers.
	wrap func(http.Handler) http.Handler

	base func(*http.ServeMux, api.Options) huma.API
	socket
}

// Start opens the state folder and begins to serve. Call [Server.Run] or
// [Server.Close] next.
func Start(ctx context.Context, opts Options) (_ *Server, err error) {
	s := &Server{opts: opts, log: cmp.Or(opts.Log, slog.Default()), failed: make(chan error, 4)}
	s.upstreams = upstreams{func() bool { return true }, func(context.Context) {}, func() []api.ServerHealth { return nil }, func() {}}
	s.agents = &listener{mux: http.NewServeMux(), base: api.Agents}
	s.console = &listener{mux: http.NewServeMux(), base: api.Console}
	s.scrubLog()
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Close(ctx))
		}
	}()
	cfg, dir := opts.Config, opts.Config.StateDir()
	if err := dir.Create(); err != nil {
		return nil, err
	}
	release, err := dir.Own(ctx)
	if err != nil {
		return nil, err
	}
	s.onClose = append(s.onClose, release)
	dir.ShutdownAsked() // one that was meant for an earlier server
	if err := errors.Join(s.agents.bind(ctx, cfg, "listen.agents", cfg.Listen.Agents), s.console.bind(ctx, cfg, "listen.console", cfg.Listen.Console)); err != nil {
		return nil, err
	}
	if err := s.secure(ctx, cfg); err != nil {
		return nil, err
	}
	if err := s.open(ctx, cfg); err != nil {
		return nil, err
	}
	for _, feature := range s.features() {
		if err := feature(ctx); err != nil {
			return nil, err
		}
	}
	if err := s.configure(ctx, cfg); err != nil {
		return nil, err
	}
	s.serve(cfg)
	return s, dir.Publish(state.Server{PID: os.Getpid(), Agents: s.agents.local(), Console: s.console.local(), Config: cfg.File})
}

// open opens the store and the gate. The gate starts with the whole policy,
// since it resumes approved calls at once.
func (s *Server) open(ctx context.Context, cfg *config.Config) error {
	first, err := s.prepare(cfg)
	if err != nil {
		return err
	}
	if s.Store, err = OpenStore(ctx, cfg, store.Options{Log: s.log}); err != nil {
		return err
	}
	s.onClose = append(s.onClose, func() {
		if err := s.Store.Close(); err != nil {
			s.log.Error("the store did not close cleanly", "error", err)
		}
	})
	s.adopt(first)
	s.openDirectory(cfg)
	s.Gate, err = s.newGate(cfg, countersign.Options{Store: s.Store, Policy: first.policy, Console: cmp.Or(cfg.Listen.ConsoleURL, s.console.URL), Logger: s.log, Revoked: s.directory.Revoked})
	if err != nil {
		return cfg.Locate(err)
	}
	s.alive, s.endRequests = context.WithCancel(context.WithoutCancel(ctx))
	return s.Gate.Register(s.opts.Tools...)
}

// Config returns the config in force. Do not change it.
func (s *Server) Config() *config.Config { return s.live.Load().cfg }

// AgentsURL returns the base URL of the agents listener, from this machine.
func (s *Server) AgentsURL() string { return s.agents.URL }

// ConsoleURL returns the base URL at which people reach the console.
func (s *Server) ConsoleURL() string { return cmp.Or(s.opts.Config.Listen.ConsoleURL, s.console.URL) }

// Run reloads the config as it changes, until ctx ends, `countersign shutdown`
// asks or a listener fails. Then it closes the server.
func (s *Server) Run(ctx context.Context) error {
	s.tellSystemd(daemon.SdNotifyReady)
	err := s.watch(ctx)
	s.tellSystemd(daemon.SdNotifyStopping)
	s.log.Info("shutting down; running calls may finish", "limit", s.Config().Drain)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.Config().Drain)
	defer cancel()
	return errors.Join(err, s.Close(ctx))
}

// tellSystemd does nothing unless the server is a unit of Type=notify.
func (s *Server) tellSystemd(state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		s.log.Warn("systemd could not be told of the server's state", "error", err)
	}
}

// Close refuses new calls, lets running ones finish until ctx ends, and
// releases everything. Calls that wait for a person are kept.
func (s *Server) Close(ctx context.Context) (err error) {
	if s.draining.Swap(true) {
		return nil
	}
	if s.Gate != nil {
		s.opts.Config.StateDir().Withdraw()
		for _, drain := range s.onDrain {
			drain()
		}
		if err = s.Gate.Close(ctx); err != nil {
			err = fmt.Errorf("%w; a write among them will be unknown until a person settles it", err)
		}
		s.endRequests()
	}
	s.agents.close(ctx)
	s.console.close(ctx)
	for _, release := range slices.Backward(s.onClose) {
		release()
	}
	return err
}
