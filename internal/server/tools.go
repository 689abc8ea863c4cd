package server

import (
	"context"
	"errors"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/notes"
)

// setUpOwnTools serves the note tools, and the tools that their callers run.
func (s *Server) setUpOwnTools(context.Context) error {
	s.onConfig = append(s.onConfig, func(cfg *config.Config) (func(context.Context) error, error) {
		hosted, err := cfg.Hosted()
		var builtin []countersign.Tool
		if cfg.ServesNotes() {
			builtin = notes.Tools(s.Store)
		}
		return func(ctx context.Context) error {
			return errors.Join(s.Gate.SetTools(ctx, config.Builtin, builtin), s.Gate.SetTools(ctx, config.Hosted, hosted))
		}, err
	})
	return nil
}
