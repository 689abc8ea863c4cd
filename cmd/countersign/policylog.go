package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/countersign-dev/countersign/internal/api"
	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/policytool"
	"github.com/countersign-dev/countersign/internal/terminal"
)

func (a *app) policyReplay() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay [LOG]",
		Short: "Show which logged calls would get another verdict under this config",
		Long: "Show which logged calls would get another verdict under this config.\n" +
			"LOG is a file from `audit export`, or - for standard input. Without it, the log is that of the config's state.",
		Example: "  countersign policy replay --config new.yaml --since 7d\n  countersign audit export | countersign policy replay --config new.yaml -",
	}
	read, asJSON := a.logSource(cmd), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.judging(cmd.Context(), func(_ *config.Config, judge *policytool.Judge) error {
			replay := judge.Replay()
			if err := read(args, replay.Add); err != nil {
				return err
			}
			if *asJSON {
				return printJSON(cmd.OutOrStdout(), replay.Report())
			}
			return printReport(cmd.OutOrStdout(), replay.Report())
		})
	}
	return cmd
}

func (a *app) policySuggest() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "suggest [LOG]",
		Short: "Draft rules for the calls that people keep approving, or that observe mode let run",
		Long: "Draft rules for the calls that people keep approving, or that observe mode let run. The output is YAML.\n" +
			"LOG is a file from `audit export`, or - for standard input. Without it, the log is that of the config's state.",
	}
	read, asJSON := a.logSource(cmd), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		file, _ := a.configFile()
		cfg, err := config.LoadForReview(file)
		if err != nil {
			return err
		}
		var history policytool.History
		if err := read(args, history.Add); err != nil {
			return err
		}
		suggestions, err := history.Suggest(cfg.Policy().Rules)
		switch {
		case err != nil:
			return cfg.Locate(err)
		case *asJSON:
			return printJSON(cmd.OutOrStdout(), map[string]any{"suggestions": suggestions})
		}
		printSuggestions(cmd.OutOrStdout(), suggestions)
		return nil
	}
	return cmd
}

// logSource gives a command its LOG argument and flags, and returns the function
// that reads that log.
func (a *app) logSource(cmd *cobra.Command) func(args []string, visit func(*audit.Entry)) error {
	var filter api.Filter
	cmd.Args = cobra.MaximumNArgs(1)
	cmd.Flags().StringVar(&filter.Tenant, "tenant", "", "only the calls of this `TENANT`")
	cmd.Flags().Func("since", "only calls since this `TIME`: 2h (ago), 2027-01-31 or RFC 3339", func(text string) (err error) {
		filter.Since, err = parseMoment(text)
		return err
	})
	return func(args []string, visit func(*audit.Entry)) error {
		read := func(r io.Reader) error {
			return policytool.ReadLog(r, func(e *audit.Entry) {
				if !e.Time.Before(filter.Since) && (filter.Tenant == "" || e.Tenant == filter.Tenant) {
					visit(e)
				}
			})
		}
		if len(args) == 0 {
			return a.withLog(cmd.Context(), func(ctx context.Context, log auditLog) error {
				r, w := io.Pipe()
				exported := make(chan struct{})
				go func() {
					defer close(exported)
					w.CloseWithError(log.Export(ctx, filter, w))
				}()
				err := read(r)
				r.CloseWithError(err)
				<-exported
				return err
			})
		}
		r, err := openExport(cmd, args[0])
		if err != nil {
			return usagef("%w; give a file that `countersign audit export` wrote", err)
		}
		defer r.Close()
		if err := read(r); err != nil {
			return fmt.Errorf("%s: %w", args[0], err)
		}
		return nil
	}
}

func printReport(out io.Writer, report policytool.Report) error {
	var rows [][]string
	for _, c := range report.Changes {
		rows = append(rows, []string{fmt.Sprint(c.Count), c.Tool, c.Was + " (" + c.WasRule + ")", c.Now + " (" + c.NowRule + ")", c.Calls[0]})
	}
	if err := printTable(out, "No verdict would change.", []string{"CALLS", "TOOL", "WAS", "WOULD BE", "EXAMPLE"}, rows); err != nil {
		return err
	}
	fmt.Fprintf(out, "Calls replayed: %d. Changed: %d.\n", report.Replayed, report.Changed)
	for _, reason := range slices.Sorted(maps.Keys(report.Skipped)) {
		fmt.Fprintf(out, "Not replayed: %d (%s).\n", report.Skipped[reason], terminal.Line(reason))
	}
	return nil
}

// printSuggestions prints YAML: a comment for each suggestion, then the proposals.
func printSuggestions(out io.Writer, suggestions []policytool.Suggestion) {
	if len(suggestions) == 0 {
		fmt.Fprintln(out, "# The log holds no call that was asked about or blocked.")
	}
	comment := func(format string, args ...any) { fmt.Fprintln(out, "#", terminal.Line(fmt.Sprintf(format, args...))) }
	for _, s := range suggestions {
		comment("%s, stopped by %s: %d. Approved %d, declined %d, only observed %d.", s.Tool, s.Rule, s.Stopped, s.Approved, s.Declined, s.Observed)
		if comment("  %s", s.Advice); s.Proposal != "" {
			comment("  It would have let %d run unasked, and asked about %d that were blocked.", s.Effect.Allowed, s.Effect.Asked)
		}
	}
	if proposals := policytool.Config(suggestions); proposals != "" {
		fmt.Fprint(out, "\n# A draft, from calls that a model made. Read it before you add it to the config.\n", terminal.Block(proposals))
	}
}

// openExport opens a file that `audit export` wrote, or standard input for "-".
func openExport(cmd *cobra.Command, file string) (io.ReadCloser, error) {
	if file == "-" {
		return io.NopCloser(cmd.InOrStdin()), nil
	}
	return os.Open(file)
}
