package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/countersign-dev/countersign/internal/api"
)

func (a *app) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "status", Short: "Say whether the server runs, who you are to it, and what needs attention",
		PreRun: func(*cobra.Command, []string) { a.noStart = true },
	}
	return a.onConsole(cmd, func(s *session, _ []string) error {
		var inbox api.Approvals
		var stops api.Stops
		var catalog api.Catalog
		for path, into := range map[string]any{"/v1/approvals?limit=1": &inbox, "/v1/stops": &stops, "/v1/tools": &catalog} {
			if err := s.Get(s.ctx, path, into); err != nil {
				return err
			}
		}
		if s.json {
			return printJSON(s.out, struct {
				api.Me
				api.Stops
				Console string             `json:"console"`
				Waiting api.Counts         `json:"waiting"`
				Servers []api.ServerHealth `json:"servers"`
			}{s.me, stops, s.URL, inbox.Counts, catalog.Servers})
		}
		printField(s.out, "Console", s.URL)
		printField(s.out, "Version", s.me.Version)
		printField(s.out, "You", fmt.Sprint(who(s.me.Caller), " ", s.me.Caller.Roles))
		printField(s.out, "Mode", s.me.Mode+", taint "+s.me.Taint)
		printField(s.out, "Waiting", fmt.Sprintf("%d pending, %d blocked, %d unknown", inbox.Counts.Pending, inbox.Counts.Blocked, inbox.Counts.Unknown))
		for _, stop := range stops.Stops {
			printField(s.out, "Stopped", strings.TrimSuffix(fmt.Sprintf("%s, by %s %s: %s", cmp.Or(stop.Tenant, "everything"), stop.By, ago(stop.At), stop.Reason), ": "))
		}
		for _, server := range catalog.Servers {
			printField(s.out, "Server", strings.TrimSuffix(fmt.Sprintf("%s is %s, with %d tools: %s", server.Name, server.State, server.Tools, server.Error), ": "))
		}
		for _, tool := range catalog.Tools {
			if state := toolState(tool); state != "ok" {
				printField(s.out, "Tool", fmt.Sprintf("%s is %s; see `countersign tools show`", tool.Name, state))
			}
		}
		return nil
	})
}
