package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/offlimits"
	"github.com/countersign-dev/countersign/internal/terminal"
	"github.com/countersign-dev/countersign/sandbox"
)

// The exit codes of exec besides the command's own, as env(1) and shells have them.
const (
	exitNotRun      = 125
	exitNotFound    = 127
	exitInterrupted = 130
)

// A sizeFlag is a limit in bytes.
type sizeFlag sandbox.Size

func (s *sizeFlag) String() string { return strconv.FormatInt(int64(*s), 10) }
func (*sizeFlag) Type() string     { return "size" }

func (s *sizeFlag) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n == 0 || n > 1<<50 {
		return errors.New("write a size like 512MiB")
	}
	*s = sizeFlag(n)
	return nil
}

func (a *app) execCommand() *cobra.Command {
	var (
		opts         sandbox.Options
		env, bearers []string
		dir          string
		server       bool
	)
	cmd := &cobra.Command{
		Use:   "exec [--read DIR] [--write DIR] -- CMD [ARG...]",
		Short: "Run a command in the sandbox",
		Long: "Run a command that sees only the system's programs and the folders listed, with no network\n" +
			"and an empty environment. The exit code is the command's; 137 after a limit, 125 if nothing\n" +
			"could be run, 127 if the program was not found. `countersign doctor` says what is enforced.",
		Example: "  countersign exec --write . -- make test\n  countersign exec --write . --host registry.example.com -- npm install",
		RunE: func(cmd *cobra.Command, argv []string) error {
			if server {
				var c config.Confined
				if err := json.Unmarshal([]byte(os.Getenv(config.ConfinedVariable)), &c); err != nil {
					return usagef("--server is for the gateway's own use")
				}
				return confine(cmd.Context(), c.Options, sandbox.Command{Argv: c.Argv, Env: c.Env, Service: true})
			}
			if len(argv) == 0 {
				return usagef("name the command after --, as in: countersign exec --write . -- make test")
			}
			cfg, err := a.clientConfig()
			if err != nil {
				return err
			}
			opts.Hide, opts.ClosedPorts = append(opts.Hide, cfg.Hidden()...), listenerPorts(cfg)
			for _, bearer := range bearers {
				origin, name, _ := strings.Cut(bearer, "=")
				if os.Getenv(name) == "" {
					return usagef("--bearer takes an origin and the name of a variable that is set, as in https://api.example.com=API_TOKEN")
				}
				opts.Credentials = append(opts.Credentials, sandbox.Credential{URL: origin, Value: "Bearer " + os.Getenv(name)})
			}
			for i, pair := range env {
				if !strings.Contains(pair, "=") {
					env[i] = pair + "=" + os.Getenv(pair)
				}
			}
			// Whoever names a folder from here names the files in it from here too.
			if dir == "" && slices.ContainsFunc(slices.Concat(opts.Read, opts.Write), liesBelowHere) {
				dir = "."
			}
			return confine(cmd.Context(), opts, sandbox.Command{Argv: argv, Env: env, Dir: dir})
		},
	}
	flags, limits := cmd.Flags(), &opts.Limits
	flags.SetInterspersed(false)
	flags.StringArrayVar(&opts.Read, "read", nil, "mount `DIR` read-only")
	flags.StringArrayVar(&opts.Write, "write", nil, "mount `DIR` writable")
	flags.StringArrayVar(&opts.Hide, "hide", nil, "keep `PATH` out of reach, inside any mount")
	flags.StringArrayVar(&opts.Hosts, "host", nil, "allow `HOST`[:PORT] through the proxy")
	flags.StringArrayVar(&bearers, "bearer", nil, "have the proxy send the token in a variable to an origin, given as `URL=NAME`")
	flags.StringArrayVar(&env, "env", nil, "pass the variable `NAME`, or set NAME=value")
	flags.StringVar(&dir, "dir", "", "work in `DIR` (default: here if it is mounted or a folder is named from here, else the first folder listed)")
	flags.DurationVar(&limits.Time, "time", 0, "limit wall-clock time (default 10m)")
	flags.DurationVar(&limits.CPU, "cpu", 0, "limit processor time (default 10m)")
	flags.Var((*sizeFlag)(&limits.Memory), "memory", "limit memory (default 2GiB)")
	flags.IntVar(&limits.Processes, "processes", 0, "limit processes and threads (default 512)")
	flags.Var((*sizeFlag)(&limits.Disk), "disk", "limit files written (default 1GiB)")
	flags.Var((*sizeFlag)(&limits.Output), "output", "limit output (default 64MiB)")
	flags.BoolVar(&server, "server", false, "")
	_ = flags.MarkHidden("server")
	return cmd
}

func liesBelowHere(name string) bool {
	paths, err := offlimits.Resolve(name, ".")
	return err == nil && !filepath.IsAbs(name) && offlimits.Within(paths[0], paths[1])
}

// listenerPorts returns the ports that the config gives the listeners, and those that a running server took.
func listenerPorts(cfg *config.Config) (ports []uint16) {
	addresses := []string{cfg.Listen.Agents, cfg.Listen.Console}
	if running, ok := cfg.StateDir().Running(); ok {
		addresses = append(addresses, strings.TrimPrefix(running.Agents, "http://"), strings.TrimPrefix(running.Console, "http://"))
	}
	for _, address := range addresses {
		_, port, _ := net.SplitHostPort(address)
		if n, err := strconv.ParseUint(port, 10, 16); err == nil {
			ports = append(ports, uint16(n))
		}
	}
	return ports
}

func confine(ctx context.Context, opts sandbox.Options, c sandbox.Command) error {
	// Dying of a signal would leave what the command planted in place.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	s, err := sandbox.New(opts)
	if errors.Is(err, sandbox.ErrUnavailable) {
		return exitError{exitNotRun, err}
	} else if err != nil {
		return exitError{exitUsage, err}
	}
	c.Stdin, c.Stdout, c.Stderr = os.Stdin, os.Stdout, os.Stderr
	result, err := s.Run(ctx, c)
	for _, path := range result.Quarantined {
		fmt.Fprintf(os.Stderr, "countersign: the command made %s, a protected name, so it was renamed to start with \"quarantined-\"\n", terminal.Line(path))
	}
	switch {
	case ctx.Err() != nil:
		return exitError{exitInterrupted, nil}
	case errors.Is(err, sandbox.ErrNotFound):
		return exitError{exitNotFound, err}
	case err != nil:
		return exitError{exitNotRun, err}
	case result.Killed != "":
		return exitError{result.ExitCode, fmt.Errorf("killed: the command passed its %s", result.Killed)}
	case result.ExitCode != 0:
		return exitError{result.ExitCode, nil}
	}
	return nil
}
