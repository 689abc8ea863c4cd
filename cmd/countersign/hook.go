package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/hook"
	"github.com/countersign-dev/countersign/internal/hook/quick"
	"github.com/countersign-dev/countersign/internal/hook/service"
	"github.com/countersign-dev/countersign/internal/shell"
	"github.com/countersign-dev/countersign/internal/state"
)

func (a *app) hookCommand() *cobra.Command {
	var hosts []string
	for _, host := range hook.Hosts() {
		hosts = append(hosts, string(host))
	}
	return &cobra.Command{
		Use:       "hook claude-code|codex|gemini|cursor",
		Short:     "Answer a coding agent's hook (init installs this)",
		Long:      "Reads one of the host's hook events from standard input, and prints the gate's answer in the host's format.\nIt starts the server if none is running. Whatever fails, the answer is no.",
		ValidArgs: hosts,
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := a.hook(cmd.Context(), hook.Host(args[0]), quick.Input(), cmd.OutOrStdout()); err != nil {
				return exitError{hook.ExitBlock, fmt.Errorf("the hook refuses this event: %w", err)}
			}
			return nil
		},
	}
}

// hook answers the events that package quick has left.
func (a *app) hook(ctx context.Context, host hook.Host, input quick.Received, out io.Writer) error {
	if input.Err != nil {
		return input.Err
	}
	e, err := host.Decode(input.Message)
	if err != nil || e.Moment == "" {
		return err
	}
	if e.Host != host {
		// Cursor runs Claude Code's hook beside its own, and two of them would each need an approval.
		if site, err := newSite("", ""); err == nil && site.Hooked(e.Host) {
			_, err = out.Write(e.Encode(hook.Answer{}))
			return err
		}
	}
	ctx, cancel := context.WithDeadline(ctx, input.Began.Add(e.Deadline()))
	defer cancel()
	answer, err := a.judge(ctx, e)
	if err != nil {
		answer = e.Refusal(err)
	}
	_, err = out.Write(e.Encode(answer))
	return err
}

// judge adds what only this process knows to the event, and asks the server.
func (a *app) judge(ctx context.Context, e hook.Event) (answer hook.Answer, err error) {
	c, cfg, err := a.connect(ctx, state.Harness)
	if err != nil {
		return answer, err
	}
	e.Locate()
	if e.ServerTool != "" {
		site, err := newSite(cfg.File, e.Project)
		e.Routed = err == nil && site.Routes(e.Host, e.Server)
	}
	var confined []byte
	if cfg.Hooks.Sandbox && e.Moment != hook.Prompt {
		confinement, err := newConfinement(cfg)
		if err == nil && e.Moment == hook.Before {
			confined, err = confinement.Confine(e)
		} else if err == nil {
			e.Input = confinement.Original(e)
		}
		if err != nil {
			return answer, err
		}
	}
	if err = c.Post(ctx, hook.Route, e, &answer); err == nil && !answer.Judged {
		err = fmt.Errorf("what answers at %s is not Countersign", c.URL)
	}
	answer.Input = confined
	return answer, err
}

func newConfinement(cfg *config.Config) (service.Confinement, error) {
	self, err := os.Executable()
	c := service.Confinement{Exec: []string{self, "exec", "--config", cfg.File}}
	for _, text := range cfg.Hooks.SandboxExcept {
		pattern, bad := shell.Compile(text)
		if c.Except = append(c.Except, pattern); bad != nil {
			err = errors.Join(err, cfg.Errorf("hooks.sandbox_except", "%v", bad))
		}
	}
	return c, err
}
