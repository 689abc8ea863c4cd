package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/countersign-dev/countersign/internal/client"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/state"
	"github.com/countersign-dev/countersign/internal/terminal"
)

// An app is what the commands share.
type app struct {
	configFlag string
	// parsed is set once the command line has been accepted.
	parsed bool
	// noStart keeps console from starting a server.
	noStart bool
}

// configFile returns the config for a command that a person typed, and whether
// it was only found in the working folder. Commands that an agent's host runs
// (hook, stdio) use config.Find alone, as their folder may be a stranger's.
func (a *app) configFile() (file string, here bool) {
	if a.configFlag == "" && os.Getenv("COUNTERSIGN_CONFIG") == "" {
		if _, err := os.Stat(config.FileName); err == nil {
			return config.FileName, true
		}
	}
	return config.Find(a.configFlag), false
}

// clientConfig loads the config for a command that a person typed.
func (a *app) clientConfig() (*config.Config, error) {
	file, _ := a.configFile()
	return config.LoadForClient(file)
}

// console connects a command that a person typed to the console listener. A
// config that was only found in the working folder starts no server, since it
// names programs to run.
func (a *app) console(ctx context.Context) (*client.Client, error) {
	file, here := a.configFile()
	cfg, err := config.LoadForClient(file)
	if err != nil {
		return nil, err
	}
	return client.Connect(ctx, client.Options{Config: cfg, As: state.Approver, Start: !here && !a.noStart})
}

// reconnect is console for a server that must be running already.
func (a *app) reconnect(ctx context.Context) (*client.Client, error) {
	a.noStart = true
	return a.console(ctx)
}

// connect connects a command that an agent's host runs to the agents listener,
// starting the server if it is absent.
func (a *app) connect(ctx context.Context, as state.Credential) (*client.Client, *config.Config, error) {
	cfg, err := config.LoadForClient(config.Find(a.configFlag))
	if err != nil {
		return nil, nil, err
	}
	c, err := client.Connect(ctx, client.Options{Config: cfg, As: as, Start: true})
	return c, cfg, err
}

// interruptible returns a context that the first Ctrl-C ends. The second ends
// the program.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// follow calls poll a few times a second, for ever. It rides out a server's
// restart, saying so once, but not a refusal.
func follow(ctx context.Context, poll func() error) error {
	for failing := false; ; {
		err := poll()
		if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Status < http.StatusInternalServerError {
			return err
		}
		if err != nil && !failing {
			fmt.Fprintln(os.Stderr, "countersign:", terminal.Line(err.Error())+"; trying again")
		}
		failing = err != nil
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(300 * time.Millisecond):
		}
	}
}

// parent returns a command that only holds others. Unlike cobra's default, it
// fails on a subcommand that it does not have.
func parent(use, short string) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
}
