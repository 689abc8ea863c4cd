package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/terminal"
	"github.com/countersign-dev/countersign/internal/tools"
)

func (a *app) configCommand() *cobra.Command {
	cmd := parent("config", "Check the config file, or print its JSON Schema")
	cmd.AddCommand(&cobra.Command{
		Use: "check", Short: "Check every key, value, variable and rule, and start nothing", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			file, _ := a.configFile()
			cfg, err := config.Load(file)
			if err != nil {
				return err
			}
			_, err = cfg.Hosted()
			if err := errors.Join(err, cfg.Locate(nil), tools.Check(cfg)); err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s is valid. Servers: %d. Rules: %d. Callers: %d.\n",
				terminal.Line(cmp.Or(cfg.File, "The default config")), len(cfg.Servers), len(cfg.Rules), len(cfg.Callers))
			return err
		},
	}, &cobra.Command{
		Use: "schema", Short: "Print the config's JSON Schema, for editors", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			schema, err := config.JSONSchema()
			if err == nil {
				_, err = cmd.OutOrStdout().Write(schema)
			}
			return err
		},
	})
	return cmd
}
