package server

import (
	"context"
	"fmt"

	"github.com/danielgtaylor/huma/v2"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/auth"
	"github.com/countersign-dev/countersign/internal/console"
	"github.com/countersign-dev/countersign/internal/policy"
)

func (s *Server) sessions() *console.Sessions {
	return &console.Sessions{Store: s.Store, Directory: s.directory, URL: s.ConsoleURL()}
}

// setUpConsole serves the browser console.
func (s *Server) setUpConsole(context.Context) error {
	sessions := s.sessions()
	s.console.fallback = console.Files()
	s.console.sources = append(s.console.sources, sessions)
	s.console.routes = append(s.console.routes, sessions.Register, func(routes huma.API) {
		console.Events(routes, s.Store)
		console.Dashboards(routes, s.Store, func() []policy.Rule { return s.live.Load().policy.Rules })
	})
	return nil
}

// SignInNotice returns words for the operator's terminal, with a one-time link
// that signs the first approver in. A console that other machines reach gets no
// link, since more people may read a server's output than may approve.
func (s *Server) SignInNotice(ctx context.Context) (string, error) {
	token, name := s.firstApprover()
	if name == "" || s.console.exposed || s.ConsoleURL() != s.console.URL {
		return "For a link that signs you in to the console, run `countersign console` with your token in COUNTERSIGN_TOKEN.", nil
	}
	link, err := s.sessions().Link(ctx, token)
	return fmt.Sprintf("Open the console as %s. The link works once, for %.0f minutes; `countersign console` prints another:\n\n  %s",
		name, console.LinkLife.Minutes(), link), err
}

// SignInLink returns a one-time link that signs in the caller with this token.
func (s *Server) SignInLink(ctx context.Context, token string) (string, error) {
	return s.sessions().Link(ctx, auth.Sum(token))
}

func (s *Server) firstApprover() (token auth.Hash, name string) {
	now := s.live.Load()
	for _, caller := range now.cfg.Callers {
		if hash, err := caller.Hash(); err == nil && caller.Caller().Has(countersign.Approver) {
			return hash, caller.Name
		}
	}
	for hash, caller := range now.callers { // the local credentials have one
		if caller.Has(countersign.Approver) {
			return hash, caller.Name
		}
	}
	return token, ""
}
