package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/mattn/go-isatty"
	"github.com/spf13/cobra"

	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/setup"
	"github.com/countersign-dev/countersign/internal/state"
	"github.com/countersign-dev/countersign/internal/terminal"
)

func (a *app) initCommand() *cobra.Command {
	var undo, dryRun, yes bool
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Guard the agents on this machine",
		Long: "Finds the MCP servers of Claude Code, Claude Desktop, Cursor, VS Code and Gemini CLI, yours and this folder's, routes them\n" +
			"through the gate, installs hooks, and writes a policy for you to review. Every file is backed up first.\n" +
			"At a terminal it asks before it changes anything.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			site, err := a.site()
			if err != nil {
				return err
			}
			if undo {
				return undoInit(cmd.Context(), site, cmd.OutOrStdout())
			}
			plan, err := site.Plan()
			if err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			printChanges(out, plan.Changes())
			printNotes(out, plan.Notes)
			switch {
			case len(plan.Changes()) == 0:
				fmt.Fprintln(out, "Nothing to change.")
			case dryRun || !yes && !confirmed(out):
				fmt.Fprintln(out, "Nothing was changed.")
			default:
				ctx, stop := interruptible(cmd.Context())
				defer stop()
				warnings, err := plan.Apply(ctx)
				if err != nil {
					return err
				}
				printNotes(out, warnings)
				// One that was started before there was a config would refuse every hook.
				if err := endServer(ctx, plan.StateDir(), ""); err != nil {
					return err
				}
				flag := ""
				if a.configFlag != "" {
					flag = " --config " + a.configFlag
				}
				fmt.Fprintf(out, "Done. The backups are in %s.\nNext: review %s, restart your agents, and run `countersign doctor%s`.\n", plan.StateDir(), site.Config, flag)
			}
			return errors.Join(plan.Unread...)
		},
	}
	cmd.Flags().BoolVar(&undo, "undo", false, "put back what init changed")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only show what would change")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.MarkFlagsMutuallyExclusive("undo", "dry-run")
	return cmd
}

// site describes this machine from the working folder. A config that merely lies there does not count: hooks would obey it.
func (a *app) site() (setup.Site, error) {
	here, err := os.Getwd()
	if err != nil {
		return setup.Site{}, err
	}
	return newSite(config.Find(a.configFlag), here)
}

func newSite(file, project string) (setup.Site, error) {
	var errs [4]error
	site := setup.Site{Project: project}
	if file == "" {
		file, errs[0] = config.UserFile()
	}
	site.Config, errs[1] = filepath.Abs(file)
	site.Home, errs[2] = os.UserHomeDir()
	site.Binary, errs[3] = os.Executable()
	// A package manager's link outlasts an upgrade, and the versioned file behind it does not.
	if link, err := exec.LookPath("countersign"); err == nil && filepath.IsAbs(link) {
		if target, err := filepath.EvalSymlinks(link); err == nil && target == site.Binary {
			site.Binary = link
		}
	}
	return site, errors.Join(errs[:]...)
}

func confirmed(out io.Writer) bool {
	if !isatty.IsTerminal(os.Stdin.Fd()) {
		return true
	}
	fmt.Fprint(out, "Go ahead? [y/N] ")
	line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
	return strings.HasPrefix(strings.ToLower(strings.TrimSpace(line)), "y")
}

func printChanges(out io.Writer, changes []setup.Change) {
	for _, change := range changes {
		fmt.Fprintln(out, terminal.Line(change.Path))
		for _, step := range change.Steps {
			fmt.Fprintln(out, "  "+terminal.Line(step))
		}
	}
}

func printNotes(out io.Writer, notes []string) {
	for _, note := range notes {
		fmt.Fprintln(out, "Note: "+terminal.Line(note))
	}
}

func undoInit(ctx context.Context, site setup.Site, out io.Writer) error {
	cfg, err := config.LoadForClient(site.Config)
	if err != nil {
		// A config that is gone or broken must not stand in the way of leaving.
		if cfg, err = config.LoadForClient(""); err != nil {
			return err
		}
	}
	dir := cfg.StateDir()
	changes, err := site.Undo(dir)
	if printChanges(out, changes); err != nil {
		return err
	}
	if len(changes) == 0 {
		fmt.Fprintf(out, "Nothing to undo: there are no backups in %s.\n", dir)
		return nil
	}
	fmt.Fprintln(out, "Restart your agents. The log and the waiting calls are kept.")
	if _, err := os.Stat(site.Config); err != nil {
		return endServer(ctx, dir, site.Config)
	}
	return nil
}

// endServer shuts down the folder's server if it is running with this config file.
func endServer(ctx context.Context, dir state.Dir, file string) error {
	if running, ok := dir.Running(); !ok || running.Config != file {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return dir.Shutdown(ctx)
}
