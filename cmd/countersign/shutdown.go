package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
)

func (a *app) shutdownCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "shutdown",
		Short: "End the local server, once its running calls have finished",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := a.clientConfig()
			if err != nil {
				return err
			}
			if !cfg.StateDir().Owned() {
				fmt.Fprintln(cmd.OutOrStdout(), "No server is running.")
				return nil
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), cfg.Drain+30*time.Second)
			defer cancel()
			if err := cfg.StateDir().Shutdown(ctx); err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), "The server has ended. Waiting calls are kept.")
			return nil
		},
	}
}
