package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/hook"
	"github.com/countersign-dev/countersign/internal/shell"
	"github.com/countersign-dev/countersign/internal/state"
)

// exitBlock is the one status on which every host refuses the call. Any other failure lets it through.
const exitBlock = 2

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
			if err := a.hook(cmd.Context(), hook.Host(args[0]), cmd.InOrStdin(), cmd.OutOrStdout()); err != nil {
				return exitError{exitBlock, fmt.Errorf("the hook refuses this event: %w", err)}
			}
			return nil
		},
	}
}

func (a *app) hook(ctx context.Context, host hook.Host, in io.Reader, out io.Writer) error {
	// Reading the input or the config can hang where no context reaches.
	watchdog := time.AfterFunc(hook.Deadline+2*time.Second, func() {
		fmt.Fprintln(os.Stderr, "countersign: the hook ran out of time, so it refuses this event")
		os.Exit(exitBlock)
	})
	defer watchdog.Stop()
	ctx, cancel := context.WithTimeout(ctx, hook.Deadline)
	defer cancel()

	message, err := io.ReadAll(io.LimitReader(in, hook.MaxEvent+1))
	if len(message) > hook.MaxEvent {
		err = fmt.Errorf("its input is over %d MiB", hook.MaxEvent>>20)
	}
	if err != nil {
		return err
	}
	e, err := host.Decode(message)
	if err != nil || e.Moment == "" {
		return err
	}
	if e.Moment == hook.Prompt {
		ctx, cancel = context.WithTimeout(ctx, hook.PromptDeadline)
		defer cancel()
	}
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
	here, _ := os.Getwd() // without one, relative paths are judged as they stand
	e.Project = cmp.Or(e.Project, os.Getenv(e.Host.ProjectVariable()), e.Dir, here)
	e.Dir = cmp.Or(e.Dir, e.Project)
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

func newConfinement(cfg *config.Config) (hook.Confinement, error) {
	self, err := os.Executable()
	c := hook.Confinement{Exec: []string{self, "exec", "--config", cfg.File}}
	for _, text := range cfg.Hooks.SandboxExcept {
		pattern, bad := shell.Compile(text)
		if c.Except = append(c.Except, pattern); bad != nil {
			err = errors.Join(err, cfg.Errorf("hooks.sandbox_except", "%v", bad))
		}
	}
	return c, err
}
