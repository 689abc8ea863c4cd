package main

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/countersign-dev/countersign/internal/api"
	"github.com/countersign-dev/countersign/internal/client"
	"github.com/countersign-dev/countersign/internal/server"
	"github.com/countersign-dev/countersign/internal/terminal"
)

// A session is one command's use of the console listener.
type session struct {
	*client.Client
	ctx  context.Context
	out  io.Writer
	json bool
	me   api.Me
}

// onConsole completes a command that talks to the console listener. It adds
// --json, and warns of what would make the output misleading.
func (a *app) onConsole(cmd *cobra.Command, run func(s *session, args []string) error) *cobra.Command {
	asJSON := jsonFlag(cmd)
	if cmd.Args == nil {
		cmd.Args = cobra.NoArgs
	}
	if cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := a.console(cmd.Context())
		if err != nil {
			return err
		}
		s := &session{Client: c, ctx: cmd.Context(), out: cmd.OutOrStdout(), json: *asJSON}
		if err := s.Get(s.ctx, "/v1/me", &s.me); err != nil {
			return err
		}
		if s.me.Mode == "observe" {
			cmd.PrintErrln(server.ObserveWarning)
		}
		if s.me.ConfigError != "" {
			cmd.PrintErrln("The server is using its last good config, because:", terminal.Block(s.me.ConfigError))
		}
		return run(s, args)
	}
	return cmd
}

// group returns a command that lists when it is given no subcommand.
func group(use, short string, list func() *cobra.Command, others ...*cobra.Command) *cobra.Command {
	cmd := list()
	cmd.Use, cmd.Short, cmd.ValidArgsFunction = use, short, nil
	cmd.AddCommand(list())
	cmd.AddCommand(others...)
	return cmd
}

// report prints v under --json, and otherwise the sentence.
func (s *session) report(v any, format string, args ...any) error {
	if s.json {
		return printJSON(s.out, v)
	}
	_, err := fmt.Fprintln(s.out, terminal.Line(fmt.Sprintf(format, args...)))
	return err
}

// table prints v under --json, and otherwise the rows.
func (s *session) table(v any, empty string, header []string, rows [][]string) error {
	if s.json {
		return printJSON(s.out, v)
	}
	return printTable(s.out, empty, header, rows)
}

// route puts an id from the command line into a path.
func route(before, id, after string) string { return before + url.PathEscape(id) + after }

// completeFrom completes a command's first argument from a listing. It starts no server.
func completeFrom[T any](a *app, path string, choices func(T) [][2]string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) (found []cobra.Completion, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
		defer cancel()
		var listing T
		if c, err := a.reconnect(ctx); len(args) == 0 && err == nil && c.Get(ctx, path, &listing) == nil {
			for _, choice := range choices(listing) {
				// Shells evaluate parts of a completion, so a name that is not plain is not offered.
				if url.QueryEscape(choice[0]) == choice[0] {
					found = append(found, cobra.CompletionWithDesc(choice[0], url.QueryEscape(choice[1])))
				}
			}
		}
		return found, cobra.ShellCompDirectiveNoFileComp
	}
}
