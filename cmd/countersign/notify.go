package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/notify"
	"github.com/countersign-dev/countersign/internal/terminal"
)

func (a *app) notifyCommand() *cobra.Command {
	cmd := parent("notify", "Try the channels that tell approvers of waiting calls")
	cmd.AddCommand(&cobra.Command{
		Use: "test [CHANNEL...]", Short: "Send a test message to each channel, or to those named",
		RunE: func(cmd *cobra.Command, names []string) error {
			file, _ := a.configFile()
			cfg, err := config.Load(file)
			if err != nil {
				return err
			}
			channels, err := notify.Channels(cfg)
			if err != nil {
				return err
			}
			if len(channels) == 0 {
				return usagef("the config has no channels; add one, such as notify: {desk: {desktop: true}}")
			}
			for _, name := range names {
				if _, ok := cfg.Notify[name]; !ok {
					return usagef("there is no channel %q under notify in %s", name, cfg.File)
				}
			}
			running, _ := cfg.StateDir().Running()
			console := cmp.Or(cfg.Listen.ConsoleURL, running.Console, "http://"+cfg.Listen.Console)
			var failures []error
			for _, channel := range channels {
				if len(names) > 0 && !slices.Contains(names, channel.Name) {
					continue
				}
				if err := channel.Test(cmd.Context(), console); err != nil {
					failures = append(failures, fmt.Errorf("%s: %w", channel.Name, err))
				} else {
					fmt.Fprintln(cmd.OutOrStdout(), terminal.Line(channel.Name)+": sent")
				}
			}
			return errors.Join(failures...)
		},
	})
	return cmd
}
