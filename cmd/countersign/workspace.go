package main

import (
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/countersign-dev/countersign/internal/api"
	"github.com/countersign-dev/countersign/internal/terminal"
	"github.com/countersign-dev/countersign/internal/workspace"
)

func (a *app) workspaceCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "workspace", Short: "See a run's changes to files, then apply or discard them"}
	of := func(args []string) string { return "/v1/runs/" + url.PathEscape(args[0]) + "/workspace" }
	get := func(path func([]string) string) func([]string) (string, string, any) {
		return func(args []string) (string, string, any) { return http.MethodGet, path(args), nil }
	}

	var decision api.Application
	apply := asking(a, "apply RUN --digest DIGEST", "Make the run's changes in the real folder", cobra.ExactArgs(1),
		func(args []string) (string, string, any) { return http.MethodPost, of(args) + "/apply", decision },
		saying[workspace.Diff]("Applied."))
	apply.Flags().StringVar(&decision.Digest, "digest", "", "the `DIGEST` that diff printed, so that only what you read is applied")
	apply.Flags().BoolVar(&decision.Trust, "trust", false, "vouch for the changed files, so that they do not taint their readers")
	_ = apply.MarkFlagRequired("digest")

	cmd.AddCommand(
		asking(a, "list", "List the runs that have a workspace, and the untrusted files", cobra.NoArgs,
			get(func([]string) string { return "/v1/workspaces" }), printWorkspaces),
		asking(a, "diff RUN", "Show what the run has changed", cobra.ExactArgs(1), get(of), printDiff),
		apply,
		asking(a, "discard RUN", "Remove the run's workspace, with its changes", cobra.ExactArgs(1),
			func(args []string) (string, string, any) { return http.MethodPost, of(args) + "/discard", nil },
			saying[api.Done]("Discarded.")),
		asking(a, "trust PATH...", "Vouch for files that a tainted run wrote", cobra.MinimumNArgs(1),
			func(args []string) (string, string, any) {
				return http.MethodPost, "/v1/workspaces/trust", api.TrustedFiles{Paths: args}
			},
			saying[api.Done]("They no longer taint new workspaces.")),
	)
	return cmd
}

// asking returns a command that makes one request of the console listener and prints the answer.
func asking[T any](a *app, use, short string, args cobra.PositionalArgs, request func([]string) (method, path string, body any), show func(io.Writer, T) error) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: args}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := a.console(cmd.Context())
		if err != nil {
			return err
		}
		var answer T
		method, path, body := request(args)
		if err := c.Do(cmd.Context(), method, path, body, &answer); err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), answer)
		}
		return show(cmd.OutOrStdout(), answer)
	}
	return cmd
}

func saying[T any](text string) func(io.Writer, T) error {
	return func(w io.Writer, _ T) error {
		_, err := fmt.Fprintln(w, text)
		return err
	}
}

func printWorkspaces(w io.Writer, list api.WorkspaceList) error {
	var rows [][]string
	for _, run := range list.Runs {
		rows = append(rows, []string{run.ID, run.Caller.Name, ago(run.Active), shorten(run.Title, 60)})
	}
	err := printTable(w, "No run has a workspace.", []string{"RUN", "CALLER", "ACTIVE", "REQUEST"}, rows)
	for _, path := range list.Untrusted {
		printField(w, "Untrusted", path)
	}
	return err
}

func printDiff(w io.Writer, d workspace.Diff) error {
	for _, c := range d.Changes {
		title := c.Action + " " + terminal.Line(c.Path)
		if c.Mode == "executable" || c.Mode == "link" {
			title += " (" + c.Mode + ")"
		}
		if c.Conflict {
			title += " (CONFLICT: it has changed outside the workspace too)"
		}
		printBlock(w, title, c.Patch)
	}
	for _, s := range d.Skipped {
		printField(w, "Not applied", s.Path+": "+s.Reason)
	}
	if d.Ignored > 0 {
		printField(w, "Not applied", fmt.Sprintf("new files that git ignores: %d", d.Ignored))
	}
	if len(d.Changes) == 0 {
		fmt.Fprintln(w, "No changes.")
		return nil
	}
	if d.Tainted {
		fmt.Fprintln(w, "\nThese changes were made after untrusted content was read. Unless you add --trust, the files will taint runs that read them.")
	}
	fmt.Fprintf(w, "\nTo apply: countersign workspace apply %s --digest %s\n", d.Run, d.Digest)
	return nil
}
