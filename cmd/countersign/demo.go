package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/countersign-dev/countersign/internal/demo"
)

func (a *app) demoCommand() *cobra.Command {
	var noScenes bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Play three scenes through the real gate, with you as the approver",
		Long: "Play three scenes through the real gate and console: a note deleted, a record changed, and a page\n" +
			"with hidden instructions. The model is a script. It needs no key and no network, reads no config,\nand leaves nothing behind.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			d, err := demo.Start(ctx, version(), slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn})))
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, d.Close(ctx)) }()
			if err = runDemo(ctx, cmd, d, !noScenes); ctx.Err() != nil || errors.Is(err, io.EOF) {
				return nil
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&noScenes, "no-scenes", false, "only serve the console, where you talk to the scripted model yourself")
	return cmd
}

func runDemo(ctx context.Context, cmd *cobra.Command, d *demo.Demo, scenes bool) error {
	out := cmd.OutOrStdout()
	invite := func(words string) error {
		link, err := d.Server.SignInLink(ctx, d.Client.Token)
		if err == nil {
			fmt.Fprintf(out, "%s This link signs you in, once:\n\n  %s\n", words, link)
		}
		return err
	}
	fmt.Fprintln(out, "Countersign demo. The model is scripted and its tools are made up; the gate and the console are real.")
	if !scenes {
		if err := invite("Talk to the model on the console's chat page. Ctrl-C ends the demo."); err != nil {
			return err
		}
		<-ctx.Done()
		return nil
	}
	if err := invite("You are the approver: decide here, or in the console."); err != nil {
		return err
	}
	term := keyboard(cmd, d.Client)
	term.Patient = true
	if err := demo.Play(ctx, term); err != nil {
		return err
	}
	if err := invite("\nThe console shows each call, and where that address came from."); err != nil {
		return err
	}
	fmt.Fprintln(out, "\nEnter or Ctrl-C ends the demo. To guard your own tools, run `countersign serve`.")
	_, err := term.Read(ctx)
	return err
}
