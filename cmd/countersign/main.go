// Countersign stands between a model and its tools. See `countersign help`.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/terminal"
)

// commands lists the commands, one file each.
func commands(a *app) []*cobra.Command {
	return []*cobra.Command{
		a.serveCommand(),
		a.consoleCommand(),
		a.shutdownCommand(),
		a.statusCommand(),
		a.approvalsCommand(),
		a.runsCommand(),
		a.grantsCommand(),
		a.tokensCommand(),
		a.toolsCommand(),
		a.stopCommand(),
		a.auditCommand(),
		a.storeCommand(),
		a.policyCommand(),
		a.configCommand(),
		a.notifyCommand(),
		a.execCommand(),
		a.workspaceCommand(),
		a.undoCommand(),
		a.stdioCommand(),
		a.chatCommand(),
		a.demoCommand(),
		a.initCommand(),
		a.doctorCommand(),
		a.hookCommand(),
		a.loginCommand(),
	}
}

// The exit codes.
const (
	exitFailed = 1 // the command ran, and failed or was refused
	exitUsage  = 2 // the command line or the config is wrong
)

// An exitError ends the program with a code of its own. With no err, nothing is printed.
type exitError struct {
	code int
	err  error
}

func (e exitError) Error() string { return fmt.Sprint(e.err) }
func (e exitError) Unwrap() error { return e.err }

func usagef(format string, args ...any) error {
	return exitError{exitUsage, fmt.Errorf(format, args...)}
}

func main() {
	os.Exit(run(context.Background(), os.Args[1:]))
}

func run(ctx context.Context, args []string) int {
	a := &app{}
	root := a.root()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	code := exitFailed
	if exit, ok := errors.AsType[exitError](err); ok {
		code, err = exit.code, exit.err
	} else if _, ok := errors.AsType[*config.Error](err); ok {
		code = exitUsage
	} else if !a.parsed {
		code, err = exitUsage, fmt.Errorf("%w\nSee `%s --help`", err, cmd.CommandPath())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "countersign:", terminal.Block(err.Error()))
	}
	return code
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:           "countersign",
		Short:         "Guard the tools that a model calls",
		Long:          "Countersign stands between a model and its tools: reads pass, risky calls wait for a person,\nan approved call runs once, and every attempt is on record.\n\nStart with `countersign serve`.",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups(), blankFlags(cmd))
			a.parsed = err == nil
			return err
		},
	}
	root.PersistentFlags().StringVar(&a.configFlag, "config", "", "read the config from `FILE`")
	_ = root.MarkPersistentFlagFilename("config", "yaml", "yml")
	root.AddCommand(commands(a)...)
	return root
}

// blankFlags refuses a flag with an empty value, which a script's unset variable
// gives. Most flags restrict something, and would be taken as not given.
func blankFlags(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		blank := flag.Value.Type() == "string" && flag.Value.String() == ""
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			blank = len(list.GetSlice()) == 0 || slices.Contains(list.GetSlice(), "")
		}
		if blank && flag.Name != "reason" {
			err = errors.Join(err, fmt.Errorf("--%s is empty; give it a value, or leave it out", flag.Name))
		}
	})
	return err
}

// release is the version of a package, which the linker sets.
var release string

func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
