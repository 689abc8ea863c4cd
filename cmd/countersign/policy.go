package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/api"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/policytool"
	"github.com/countersign-dev/countersign/internal/server"
	"github.com/countersign-dev/countersign/internal/terminal"
)

func (a *app) policyCommand() *cobra.Command {
	cmd := parent("policy", "Test, explain, replay and lint the policy, and draft rules from the log")
	cmd.AddCommand(a.policyTest(), a.policyExplain(), a.policyReplay(), a.policyLint(), a.policySuggest())
	return cmd
}

// judging runs a command with a judge of the config.
func (a *app) judging(ctx context.Context, run func(*config.Config, *policytool.Judge) error) error {
	file, _ := a.configFile()
	cfg, err := config.LoadForReview(file)
	if err != nil {
		return err
	}
	judge, err := policytool.NewJudge(ctx, cfg)
	if err != nil {
		return err
	}
	return errors.Join(run(cfg, judge), judge.Close(ctx))
}

func (a *app) policyTest() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "test FILE...",
		Short: "Check a YAML table of calls and their verdicts; exit 1 if one differs",
		Long: `Check a YAML table of calls and their verdicts; exit 1 if one differs.
No server is started and no credential is needed. A file looks like this:

  - {tool: delete_note, args: {id: "1"}, verdict: ask}
  - {shell: git push --force, verdict: deny, rule: no-push}
  - name: injected mail is blocked
    tool: send_email
    args: {to: eve@example.com}
    tainted: true
    verdict: block`,
		Args: cobra.MinimumNArgs(1),
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, files []string) error {
		return a.judging(cmd.Context(), func(_ *config.Config, judge *policytool.Judge) error {
			var outcomes []policytool.Outcome
			for _, file := range files {
				more, err := judge.Test(file)
				if err != nil {
					return err
				}
				outcomes = append(outcomes, more...)
			}
			return printOutcomes(cmd.OutOrStdout(), outcomes, *asJSON)
		})
	}
	return cmd
}

func printOutcomes(out io.Writer, outcomes []policytool.Outcome, asJSON bool) error {
	failed := slices.DeleteFunc(slices.Clone(outcomes), func(o policytool.Outcome) bool { return o.Passed })
	if asJSON {
		if err := printJSON(out, map[string]any{"cases": outcomes}); err != nil {
			return err
		}
	} else {
		for _, o := range failed {
			fmt.Fprintf(out, "FAIL %s\n     %s\n", terminal.Line(o.Name), terminal.Line(o.Failure))
		}
		fmt.Fprintf(out, "%d passed, %d failed.\n", len(outcomes)-len(failed), len(failed))
	}
	if len(failed) > 0 {
		return exitError{code: exitFailed}
	}
	return nil
}

func (a *app) policyExplain() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain [TOOL [ARGUMENTS]]",
		Short: "Say which verdict a call would get, and why",
		Long: "Say which verdict a call would get, and why. Nothing runs.\n" +
			"Grants, ownership look-ups, previews, stop switches and daily totals play no part.",
		Example: `  countersign policy explain send_email '{"to": "ann@example.com"}' --tainted
  countersign policy explain --shell 'git push origin main'`,
		Args: cobra.MaximumNArgs(2), ValidArgsFunction: cobra.NoFileCompletions,
	}
	var q policytool.Question
	flags, asJSON := cmd.Flags(), jsonFlag(cmd)
	flags.StringVar(&q.Shell, "shell", "", "judge this `SCRIPT` as a coding agent's shell command")
	flags.StringVar(&q.Server, "server", "", "the `SERVER` that has the tool")
	flags.StringVar(&q.Caller, "caller", "", "the agent's `NAME` (default: the config's first)")
	flags.StringVar(&q.Request, "request", "", "suppose that the user asked for `TEXT`")
	flags.BoolVar(&q.Tainted, "tainted", false, "suppose that the run has read untrusted content")
	flags.BoolVar(&q.Private, "private", false, "suppose that the run has seen private data")
	trusted := flags.StringArray("vouched", nil, "suppose that a trusted result held the destination `VALUE`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			q.Tool = args[0]
		}
		if len(args) > 1 {
			q.Arguments = []byte(args[1])
		}
		q.Origins = map[string]string{}
		for _, value := range *trusted {
			q.Origins[value] = "trusted"
		}
		return a.judging(cmd.Context(), func(cfg *config.Config, judge *policytool.Judge) error {
			answer, err := judge.Ask(q)
			switch {
			case err != nil:
				return usagef("%w", err)
			case *asJSON:
				return printJSON(cmd.OutOrStdout(), answer)
			}
			printAnswer(cmd.OutOrStdout(), cfg, answer)
			return nil
		})
	}
	return cmd
}

func printAnswer(out io.Writer, cfg *config.Config, answer policytool.Answer) {
	printField(out, "Verdict", policytool.VerdictOf(answer.Record))
	printField(out, "Rule", answer.Rule)
	printField(out, "Because", answer.Reason)
	printField(out, "Tool", answer.Tool+" ("+answer.Server+")")
	printField(out, "Risk", string(answer.Risk))
	printField(out, "Settings", answer.Settings)
	for _, d := range answer.Destinations {
		printField(out, "Destination", fmt.Sprintf("%s = %q, origin: %s", d.Argument, d.Value, d.Origin))
	}
	printSigners(out, answer.Signers)
	if cfg.Mode == "observe" {
		printField(out, "Mode", "observe, so this verdict would be recorded and not enforced")
	}
}

func (a *app) policyLint() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lint",
		Short: "Find weak tools, settings and rules; exit 1 on a warning",
		Long: "Find weak tools, settings and rules; exit 1 on a warning.\n" +
			"The tools are listed by the running server, or else by starting the config's MCP servers for a moment.",
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
	}
	asJSON := jsonFlag(cmd)
	offline := cmd.Flags().Bool("offline", false, "reach no server: check only what the config says")
	strict := cmd.Flags().Bool("strict", false, "exit 1 on a note too")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return a.judging(cmd.Context(), func(cfg *config.Config, judge *policytool.Judge) (err error) {
			tools := judge.Tools()
			if len(cfg.Servers) > 0 && !*offline {
				if tools, err = a.offered(cmd.Context(), cmd.ErrOrStderr(), tools); err != nil {
					return err
				}
			}
			findings := policytool.Lint(cfg, tools)
			if err := printFindings(cmd.OutOrStdout(), findings, *asJSON); err != nil {
				return err
			}
			if slices.ContainsFunc(findings, func(f policytool.Finding) bool { return *strict || f.Level == policytool.Warning }) {
				return exitError{code: exitFailed}
			}
			return nil
		})
	}
	return cmd
}

// offered lists the tools of the running server, or else of the config's servers.
// A config that was only found in the working folder starts none of them.
func (a *app) offered(ctx context.Context, warnings io.Writer, otherwise []countersign.ToolInfo) ([]countersign.ToolInfo, error) {
	var catalog api.Catalog
	if c, err := a.reconnect(ctx); err == nil && c.Get(ctx, "/v1/tools", &catalog) == nil {
		return catalog.Tools, nil
	}
	file, here := a.configFile()
	if here {
		fmt.Fprintf(warnings, "To start the servers that %s names and check their tools too, add --config %[1]s.\n", file)
		return otherwise, nil
	}
	cfg, err := config.Load(file)
	if err != nil {
		return nil, fmt.Errorf("%w\nTo lint without starting its servers, add --offline", err)
	}
	ctx, stop := interruptible(ctx)
	defer stop()
	return server.Survey(ctx, cfg)
}

func printFindings(out io.Writer, findings []policytool.Finding, asJSON bool) error {
	if asJSON {
		return printJSON(out, map[string]any{"findings": findings})
	}
	counts := map[string]int{}
	for _, f := range findings {
		counts[f.Level]++
		fmt.Fprintln(out, terminal.Line(fmt.Sprintf("%s: %s: %s [%s]", f.Level, f.Subject, f.Message, f.Check)))
	}
	fmt.Fprintf(out, "Warnings: %d. Notes: %d.\n", counts[policytool.Warning], counts[policytool.Note])
	return nil
}
