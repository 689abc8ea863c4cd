package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/config"
)

// Survey starts a config's MCP servers, lists their tools as the gate would
// serve them, and ends them. It uses none of the config's state or addresses.
func Survey(ctx context.Context, cfg *config.Config) (_ []countersign.ToolInfo, err error) {
	dir, err := os.MkdirTemp("", "countersign-survey-")
	if err != nil {
		return nil, fmt.Errorf("make a scratch folder: %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	scratch, err := config.Parse("", fmt.Appendf(nil, `{state: %q, listen: {agents: "127.0.0.1:0", console: "127.0.0.1:0"}}`, dir))
	if err != nil {
		return nil, err
	}
	scratch.Servers, scratch.HostedTools, scratch.Notes, scratch.Credentials = cfg.Servers, cfg.HostedTools, cfg.Notes, cfg.Credentials
	scratch.Tools, scratch.Workspace = cfg.Tools, cfg.Workspace
	s, err := Start(ctx, Options{Config: scratch, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	s.upstreams.wait(ctx)
	tools := s.Gate.Tools(countersign.Caller{Roles: []countersign.Role{countersign.Admin}})
	return tools, errors.Join(ctx.Err(), s.Close(context.WithoutCancel(ctx)))
}
