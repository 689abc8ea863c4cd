package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/mcp/oauth"
	"github.com/countersign-dev/countersign/internal/terminal"
)

// loginPatience is how long a person has to sign in.
const loginPatience = 10 * time.Minute

func (a *app) loginCommand() *cobra.Command {
	var forget bool
	cmd := &cobra.Command{
		Use:   "login SERVER",
		Short: "Sign in to an MCP server that uses OAuth",
		Long: "Sign in to one of the config's MCP servers in a browser. The tokens are kept, encrypted, in the\n" +
			"state folder, and a running server starts to use them within seconds. No agent sees them.",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := a.clientConfig()
			if err != nil {
				return err
			}
			name := args[0]
			server, err := signingServer(cfg, name)
			if err != nil {
				return err
			}
			account := oauth.Account{State: cfg.StateDir(), Server: name, URL: server.URL}
			if forget {
				had, err := account.Logout(cmd.Context())
				if err == nil && !had {
					return fmt.Errorf("nobody is signed in to %s", name)
				} else if err == nil {
					_, err = fmt.Fprintf(cmd.OutOrStdout(), "Forgot the sign-in to %s.\n", name)
				}
				return err
			}
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			ctx, cancel := context.WithTimeoutCause(ctx, loginPatience, errors.New("time ran out; run the command again"))
			defer cancel()
			err = account.Login(ctx, oauth.LoginOptions{
				ClientID: server.OAuth.ClientID, ClientSecret: server.OAuth.ClientSecret, Scopes: server.OAuth.Scopes, Port: server.OAuth.Port,
				Show: func(page string) {
					fmt.Fprintf(cmd.OutOrStdout(), "To sign in to %s, open this page in a browser on this machine:\n\n  %s\n\n", name, terminal.Line(page))
				},
			})
			if err != nil {
				return fmt.Errorf("sign in to %s: %w", name, err)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Signed in to %s.\n", name)
			return err
		},
	}
	cmd.Flags().BoolVar(&forget, "forget", false, "remove the server's tokens instead")
	return cmd
}

func signingServer(cfg *config.Config, name string) (config.Server, error) {
	server, known := cfg.Servers[name]
	switch {
	case !known:
		return server, usagef("the config has no server %q; it has: [%s]", name, strings.Join(slices.Sorted(maps.Keys(cfg.Servers)), ", "))
	case server.URL == "":
		return server, usagef("the server %s has no url; a command gets its credentials from env", name)
	case !server.SignsIn():
		return server, usagef("the server %s has an Authorization header; remove that to sign in with OAuth", name)
	}
	return server, nil
}
