package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/countersign-dev/countersign/internal/client"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/state"
)

// An app is what the commands share.
type app struct {
	configFlag string
	// parsed is set once the command line has been accepted.
	parsed bool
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
	return client.Connect(ctx, client.Options{Config: cfg, As: state.Approver, Start: !here})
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
