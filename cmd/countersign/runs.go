package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/countersign-dev/countersign/internal/api"
)

func (a *app) runsCommand() *cobra.Command {
	return group("runs", "See conversations, with their taint and budgets", a.runsList, a.runsShow(), a.runsReset())
}

func (a *app) completeRuns() cobra.CompletionFunc {
	return completeFrom(a, "/v1/runs", func(page api.Runs) (choices [][2]string) {
		for _, run := range page.Runs {
			choices = append(choices, [2]string{run.ID, run.Caller.Name})
		}
		return choices
	})
}

func (a *app) runsList() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List runs, the most recently active first"}
	limit := cmd.Flags().Int("limit", 50, "list at most `N` runs, up to 1000")
	return a.onConsole(cmd, func(s *session, _ []string) error {
		var page api.Runs
		if err := s.Get(s.ctx, "/v1/runs?limit="+strconv.Itoa(*limit), &page); err != nil {
			return err
		}
		var rows [][]string
		for _, run := range page.Runs {
			rows = append(rows, []string{
				run.ID, who(run.Caller), ago(run.Active), runState(run),
				used(run.Used.Calls, run.Limits.Calls), used(run.Used.ExternalCalls, run.Limits.ExternalCalls), shorten(run.Title, 40),
			})
		}
		return s.table(page, "There are no runs yet.", []string{"ID", "CALLER", "ACTIVE", "STATE", "CALLS", "EXTERNAL", "REQUEST"}, rows)
	})
}

func runState(run api.Run) string {
	var words []string
	for word, holds := range map[string]bool{"tainted": run.Taint != nil, "private": run.Private, "stopped": run.Stop != nil} {
		if holds {
			words = append(words, word)
		}
	}
	slices.Sort(words)
	return cmp.Or(strings.Join(words, ","), "clean")
}

func used(n int64, limit *int64) string {
	if limit == nil {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%d/%d", n, *limit)
}

func (a *app) runsShow() *cobra.Command {
	cmd := &cobra.Command{Use: "show ID", Short: "Show a run and its calls, the oldest first", Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeRuns()}
	limit := cmd.Flags().Int("limit", 100, "show the last `N` calls, up to 1000")
	return a.onConsole(cmd, func(s *session, args []string) error {
		var whole struct {
			api.Run
			api.Timeline
		}
		if err := s.Get(s.ctx, route("/v1/runs/", args[0], ""), &whole.Run); err != nil {
			return err
		}
		if err := s.Get(s.ctx, route("/v1/runs/", args[0], "/calls?limit="+strconv.Itoa(*limit)), &whole.Timeline); err != nil {
			return err
		}
		if s.json {
			return printJSON(s.out, whole)
		}
		printRun(s, whole.Run)
		var rows [][]string
		for _, call := range slices.Backward(whole.Calls) {
			note := call.Kind
			if call.Taints {
				note = "TAINTS THE RUN"
			}
			rows = append(rows, []string{call.ID, ago(call.Created), call.Tool, string(call.Status), call.Rule, note})
		}
		return printTable(s.out, "It has made no calls.", []string{"CALL", "MADE", "TOOL", "STATUS", "RULE", "NOTE"}, rows)
	})
}

func printRun(s *session, run api.Run) {
	printField(s.out, "Run", run.ID)
	printField(s.out, "Caller", who(run.Caller))
	printField(s.out, "Request", run.Title)
	printField(s.out, "State", runState(run))
	if t := run.Taint; t != nil {
		printField(s.out, "Tainted by", strings.TrimSpace(t.Name+" "+t.Call))
	}
	if stop := run.Stop; stop != nil {
		printField(s.out, "Stopped by", strings.TrimSuffix(stop.By+": "+stop.Reason, ": "))
	}
	printField(s.out, "Calls", used(run.Used.Calls, run.Limits.Calls))
	printField(s.out, "External", used(run.Used.ExternalCalls, run.Limits.ExternalCalls))
	printField(s.out, "Tokens", used(run.Used.Tokens, run.Limits.Tokens))
	fmt.Fprintln(s.out)
}

func (a *app) runsReset() *cobra.Command {
	cmd := &cobra.Command{
		Use: "reset ID", Short: "Make a standing run clean, once its agent has started a new conversation",
		Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeRuns(),
	}
	return a.onConsole(cmd, func(s *session, args []string) error {
		var run api.Run
		if err := s.Post(s.ctx, route("/v1/runs/", args[0], "/reset"), nil, &run); err != nil {
			return err
		}
		return s.report(run, "Reset %s. It is clean, with new budgets.", run.ID)
	})
}
