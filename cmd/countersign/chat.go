package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/mattn/go-isatty"
	"github.com/spf13/cobra"

	"github.com/countersign-dev/countersign/internal/chat"
	"github.com/countersign-dev/countersign/internal/client"
	"github.com/countersign-dev/countersign/internal/terminal"
)

func (a *app) chatCommand() *cobra.Command {
	var (
		id     string
		latest bool
	)
	cmd := &cobra.Command{
		Use:   "chat [MESSAGE]",
		Short: "Talk to the configured model, with its tools behind the gate",
		Long: "Talk to the model named under `model:` in the config. Each line is a message, and Ctrl-D ends.\n" +
			"A call that needs approval is shown here, and can also be decided in the console.\nWith a MESSAGE, only that is sent.",
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			c, err := a.console(ctx)
			if err != nil {
				return err
			}
			term := keyboard(cmd, c)
			if id != "" || latest {
				err = term.Open(ctx, id)
			}
			if err == nil && len(args) > 0 {
				err = term.Say(ctx, strings.Join(args, " "))
			} else if err == nil {
				err = converse(ctx, term)
			}
			last := term.Chat()
			if last.SessionID != "" && last.Status != chat.Done {
				fmt.Fprintf(term.Out, "\nThe chat is not finished. Go on with: countersign chat --chat %s\n", terminal.Line(last.SessionID))
			}
			switch {
			case err != nil && !errors.Is(err, io.EOF) && ctx.Err() == nil:
				return err
			case last.Error != "":
				return exitError{code: exitFailed}
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&id, "chat", "", "go on with the chat that has this `ID`")
	cmd.Flags().BoolVarP(&latest, "continue", "c", false, "go on with your latest chat")
	cmd.MarkFlagsMutuallyExclusive("chat", "continue")
	return cmd
}

// keyboard returns a chat terminal on the command's input and output.
func keyboard(cmd *cobra.Command, c *client.Client) *chat.Terminal {
	term := &chat.Terminal{Client: c, Out: cmd.OutOrStdout(), Interactive: isatty.IsTerminal(os.Stdin.Fd())}
	term.Listen(cmd.InOrStdin())
	return term
}

// converse sends each line of input as a message.
func converse(ctx context.Context, term *chat.Terminal) error {
	for {
		if term.Interactive {
			fmt.Fprint(term.Out, "you   > ")
		}
		line, err := term.Read(ctx)
		if err == nil && line != "" {
			err = term.Say(ctx, line)
		}
		if refusal, ok := errors.AsType[*client.Error](err); ok && term.Interactive && refusal.Status == http.StatusRequestEntityTooLarge {
			fmt.Fprintln(term.Out, terminal.Line(refusal.Detail))
		} else if err != nil {
			return err
		}
	}
}
