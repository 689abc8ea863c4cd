package server

import (
	"cmp"
	"context"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/countersign-dev/countersign/internal/auth"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/identity"
)

// openDirectory precedes the gate, which asks it about approved calls at once.
func (s *Server) openDirectory(cfg *config.Config) {
	s.directory = &identity.Directory{
		Store: s.Store, Listed: &s.Tokens, Log: s.log,
		AgentsURL: strings.TrimSuffix(cmp.Or(cfg.Listen.AgentsURL, s.agents.URL), "/"), ConsoleURL: strings.TrimSuffix(s.ConsoleURL(), "/"),
	}
	s.directory.Configure(cfg.Identity)
	s.agents.sources = []auth.Source{auth.SourceFunc(s.directory.Agent)}
	s.console.sources = []auth.Source{auth.SourceFunc(s.directory.Token)}
}

// setUpIdentity serves stored tokens, single sign-on, and what leads an agent to its provider.
func (s *Server) setUpIdentity(context.Context) error {
	d := s.directory
	s.agents.challenge = d.Challenge
	s.agents.mux.HandleFunc("GET "+identity.MetadataPath, d.Metadata)
	s.agents.mux.HandleFunc("GET "+identity.MetadataPath+"/mcp", d.Metadata)
	s.console.mux.HandleFunc("GET "+identity.StartPath, d.Start)
	s.console.mux.HandleFunc("GET "+identity.CallbackPath, d.Callback(s.sessions().LinkFor))
	s.console.routes = append(s.console.routes, func(routes huma.API) { d.Register(routes, s.Gate) })
	s.onConfig = append(s.onConfig, func(cfg *config.Config) (func(context.Context) error, error) {
		return func(context.Context) error {
			d.Configure(cfg.Identity)
			return nil
		}, nil
	})
	return nil
}
