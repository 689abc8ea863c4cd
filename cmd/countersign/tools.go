package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/api"
)

func (a *app) toolsCommand() *cobra.Command {
	return group("tools", "See the tools and their risks, and accept changed ones", a.toolsList, a.toolsShow(), a.toolsAccept())
}

// catalog lists the tools. It waits a while for servers that are starting, as
// they all are when this command has started the gate.
func (s *session) catalog() (api.Catalog, error) {
	starting := func(server api.ServerHealth) bool { return server.State == "starting" }
	for end := time.Now().Add(10 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		var catalog api.Catalog
		if err := s.Get(s.ctx, "/v1/tools", &catalog); err != nil || !slices.ContainsFunc(catalog.Servers, starting) || time.Now().After(end) {
			return catalog, err
		}
	}
}

func toolState(tool countersign.ToolInfo) string {
	switch {
	case tool.Fault != "":
		return "disabled"
	case tool.Digest != "":
		return "changed"
	}
	return "ok"
}

func output(tool countersign.ToolInfo) string {
	if tool.Trusted {
		return "trusted"
	}
	return "untrusted"
}

func (a *app) toolsList() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List every tool, disabled and changed ones too"}
	return a.onConsole(cmd, func(s *session, _ []string) error {
		catalog, err := s.catalog()
		if err != nil {
			return err
		}
		var rows [][]string
		for _, tool := range catalog.Tools {
			rows = append(rows, []string{tool.Name, tool.Server, string(tool.Risk), output(tool), toolState(tool), strings.Join(tool.Destinations, ",")})
		}
		for _, server := range catalog.Servers {
			if server.State != "up" {
				rows = append(rows, []string{"*", server.Name, "-", "-", server.State, shorten(server.Error, 80)})
			}
		}
		return s.table(catalog, "There are no tools.", []string{"TOOL", "SERVER", "RISK", "OUTPUT", "STATE", "DESTINATIONS"}, rows)
	})
}

func (a *app) completeTools() cobra.CompletionFunc {
	return completeFrom(a, "/v1/tools", func(catalog api.Catalog) (choices [][2]string) {
		for _, tool := range catalog.Tools {
			choices = append(choices, [2]string{tool.Name, string(tool.Risk)})
		}
		return choices
	})
}

func (a *app) toolsShow() *cobra.Command {
	cmd := &cobra.Command{Use: "show NAME", Short: "Show a tool, and how its definition has changed", Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeTools()}
	return a.onConsole(cmd, func(s *session, args []string) error {
		catalog, err := s.catalog()
		if err != nil {
			return err
		}
		i := slices.IndexFunc(catalog.Tools, func(tool countersign.ToolInfo) bool { return tool.Name == args[0] })
		if i < 0 {
			return fmt.Errorf("there is no tool %q; see `countersign tools`", args[0])
		}
		tool := catalog.Tools[i]
		if s.json {
			return printJSON(s.out, tool)
		}
		printField(s.out, "Tool", tool.Name)
		printField(s.out, "Server", tool.Server)
		printField(s.out, "Risk", string(tool.Risk))
		printField(s.out, "Output", output(tool))
		printField(s.out, "Sends to", strings.Join(tool.Destinations, ", "))
		printField(s.out, "Disabled", tool.Fault)
		printBlock(s.out, "Description", tool.Description)
		printBlock(s.out, "Schema", indented(tool.InputSchema))
		if printBlock(s.out, "Change", tool.Change); tool.Digest != "" {
			fmt.Fprintf(s.out, "\nIt is held until you accept the change:  countersign tools accept NAME --digest %s\n", tool.Digest)
		}
		return nil
	})
}

func (a *app) toolsAccept() *cobra.Command {
	var acceptance api.Acceptance
	cmd := &cobra.Command{Use: "accept NAME --digest DIGEST", Short: "Release a tool whose definition has changed", Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeTools()}
	cmd.Flags().StringVar(&acceptance.Digest, "digest", "", "the `DIGEST` that 'tools show' printed with the change")
	_ = cmd.MarkFlagRequired("digest")
	return a.onConsole(cmd, func(s *session, args []string) error {
		if _, err := s.catalog(); err != nil {
			return err
		}
		var done api.Done
		if err := s.Post(s.ctx, route("/v1/tools/", args[0], "/accept"), acceptance, &done); err != nil {
			return err
		}
		return s.report(done, "Accepted the new definition of %s.", args[0])
	})
}
