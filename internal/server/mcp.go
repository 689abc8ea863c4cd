package server

import (
	"context"
	"maps"
	"net/http"
	"slices"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/api"
	"github.com/countersign-dev/countersign/internal/auth"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/mcp/gateway"
	"github.com/countersign-dev/countersign/internal/mcp/oauth"
	"github.com/countersign-dev/countersign/internal/mcp/upstream"
)

// setUpMCP serves /mcp, with the config's servers behind it.
func (s *Server) setUpMCP(context.Context) error {
	g, err := gateway.New(gateway.Options{
		Gate: s.Gate, Version: s.opts.Version, Log: s.log, RunOf: s.hooks.RunOf,
		Caller: func(r *http.Request) countersign.Caller { return auth.From(r.Context()) },
	})
	if err != nil {
		return err
	}
	s.agents.mux.Handle("/mcp", auth.Require(s.agents.load.Limit(g), s.agents.sources, countersign.Agent))
	s.onDrain, s.onClose = append(s.onDrain, g.Drain), append(s.onClose, g.Close)
	s.upstreams = upstreams{ready: g.Ready, wait: g.Wait, toolsChanged: g.ToolsChanged, health: func() (all []api.ServerHealth) {
		for _, health := range g.Health() {
			all = append(all, api.ServerHealth(health))
		}
		return all
	}}
	s.onConfig = append(s.onConfig, func(cfg *config.Config) (func(context.Context) error, error) {
		next := gateway.Config{Hold: cfg.Approvals.Hold}
		for _, name := range slices.Sorted(maps.Keys(cfg.Servers)) {
			server := s.upstream(cfg, name)
			var err error
			if server.Command, server.Env, err = cfg.Launch(name, s.ports()); err != nil {
				return nil, err
			}
			if err := server.Check(); err != nil {
				return nil, cfg.Errorf("servers."+name, "%v", err)
			}
			next.Servers = append(next.Servers, server)
		}
		return func(ctx context.Context) error { return g.Configure(ctx, next) }, nil
	})
	return nil
}

func (s *Server) upstream(cfg *config.Config, name string) gateway.Server {
	settings := cfg.Servers[name]
	spec := upstream.Spec{
		Name: name, Protocol: settings.Protocol, URL: settings.URL, Headers: settings.Headers,
		Dir: string(settings.Dir),
	}
	if settings.SignsIn() {
		spec.Tokens = oauth.Account{State: cfg.StateDir(), Server: name, URL: settings.URL}.Tokens(s.learnSecret)
	}
	return gateway.Server{Spec: spec, Prefix: settings.Prefix, TrustAnnotations: settings.TrustAnnotations, Settings: settings.Apply}
}

// learnSecret has a secret that is in no config scrubbed from now on, along with
// the one that it replaces.
func (s *Server) learnSecret(name, secret string) error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	next := *s.live.Load()
	old, replaces := next.policy.Secrets[name]
	if old == secret {
		return nil
	}
	next.policy.Secrets = maps.Clone(next.policy.Secrets)
	if next.policy.Secrets[name] = secret; replaces {
		next.policy.Secrets[name+".old"] = old
	}
	if err := s.Gate.SetPolicy(next.policy); err != nil {
		return err
	}
	s.live.Store(&next)
	return nil
}
