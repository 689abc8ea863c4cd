package server

import (
	"context"
	"errors"

	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/notes"
)

// setUpOwnTools serves the built-in and declared tools, and the tools that their callers run.
func (s *Server) setUpOwnTools(context.Context) error {
	build := s.ownTools()
	s.onConfig = append(s.onConfig, func(cfg *config.Config) (func(context.Context) error, error) {
		hosted, err := cfg.Hosted()
		builtin, adopt, buildErr := build(cfg)
		if cfg.ServesNotes() {
			builtin = append(builtin, notes.Tools(s.Store)...)
		}
		return func(ctx context.Context) error {
			adopt()
			return errors.Join(s.Gate.SetTools(ctx, config.Builtin, builtin), s.Gate.SetTools(ctx, config.Hosted, hosted))
		}, errors.Join(err, buildErr)
	})
	return nil
}
