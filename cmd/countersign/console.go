package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/countersign-dev/countersign/internal/console"
	"github.com/countersign-dev/countersign/internal/terminal"
)

func (a *app) consoleCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "console",
		Short: "Print a one-time link that signs you in to the console",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := a.console(cmd.Context())
			if err != nil {
				return err
			}
			var link console.SignInLink
			if err := c.Post(cmd.Context(), "/v1/session/links", nil, &link); err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), terminal.Line(link.URL))
			return err
		},
	}
}
