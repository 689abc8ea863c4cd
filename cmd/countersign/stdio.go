package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/countersign-dev/countersign/internal/client"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/mcp/bridge"
	"github.com/countersign-dev/countersign/internal/state"
)

func (a *app) stdioCommand() *cobra.Command {
	var opts bridge.Options
	cmd := &cobra.Command{
		Use:   "stdio",
		Short: "Serve MCP on standard input and output",
		Long: "Serve MCP on standard input and output, for a client that starts its servers itself.\n" +
			"Calls go to the server of the config, which is started if it is not running and keeps\n" +
			"running afterwards. `countersign shutdown` ends it.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := config.LoadForClient(config.Find(a.configFlag))
			if err != nil {
				return err
			}
			if _, known := cfg.Servers[opts.Server]; opts.Server != "" && !known && os.Getenv(client.AgentsVariable) == "" {
				return usagef("the config has no server %q", opts.Server)
			}
			opts.Find = func(ctx context.Context, start bool) (bridge.Target, error) {
				c, err := client.Connect(ctx, client.Options{Config: cfg, As: state.Agent, Start: start})
				if err != nil {
					return bridge.Target{}, err
				}
				return bridge.Target{URL: c.URL + "/mcp", Token: c.Token}, nil
			}
			return bridge.Serve(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout(), opts)
		},
	}
	cmd.Flags().StringVar(&opts.Server, "server", "", "list only what the server `NAME` offers")
	cmd.Flags().StringVar(&opts.Run, "run", os.Getenv("COUNTERSIGN_RUN"), "make every call in the run `ID` (or set COUNTERSIGN_RUN)")
	return cmd
}
