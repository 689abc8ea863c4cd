package main

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/identity"
	"github.com/countersign-dev/countersign/internal/terminal"
)

func (a *app) tokensCommand() *cobra.Command {
	return group("tokens", "Create, list, rotate and revoke callers' tokens", a.tokensList, a.tokensCreate(), a.tokensRotate(), a.tokensRevoke())
}

func (a *app) tokensList() *cobra.Command {
	return a.onConsole(&cobra.Command{Use: "list", Short: "List the stored tokens, without their secrets"}, func(s *session, _ []string) error {
		var list identity.Tokens
		if err := s.Get(s.ctx, "/v1/tokens", &list); err != nil {
			return err
		}
		var rows [][]string
		for _, t := range list.Tokens {
			expires := "never"
			if !t.Expires.IsZero() {
				expires = "in " + span(time.Until(t.Expires))
			}
			rows = append(rows, []string{t.Name, t.Tenant, strings.Trim(fmt.Sprint(t.Roles), "[]"), t.User, ago(t.Created), t.By, expires})
		}
		return s.table(list, "No token is stored. Callers in the config are not listed here.", []string{"NAME", "TENANT", "ROLES", "USER", "CREATED", "BY", "EXPIRES"}, rows)
	})
}

// issued prints the secret alone on standard output, for a script to capture.
func issued(cmd *cobra.Command, s *session, path string, request any) error {
	var token identity.Token
	if err := s.Post(s.ctx, path, request, &token); err != nil {
		return err
	}
	cmd.PrintErrln(terminal.Line("This is the token of " + who(token.Caller) + ". Keep it now: only its hash is stored."))
	return s.report(token, "%s", token.Secret)
}

func (a *app) tokensCreate() *cobra.Command {
	var request identity.TokenRequest
	cmd := &cobra.Command{Use: "create NAME", Short: "Create a caller, and print its token once", Args: cobra.ExactArgs(1)}
	flags := cmd.Flags()
	roles := flags.StringSlice("role", []string{"agent"}, "give it each `ROLE`: agent and harness, or approver and admin")
	flags.StringVar(&request.Tenant, "tenant", "", "in this `TENANT`, and not your own")
	flags.StringVar(&request.User, "user", "", "tie it to this `PERSON`; with '*' an agent names one in each request")
	flags.StringSliceVar(&request.Tools, "tool", nil, "let it see only each `TOOL`; * stands for any text")
	flags.StringVar(&request.ExpiresIn, "for", "", "let it expire after this `TIME`, such as 90d")
	return a.onConsole(cmd, func(s *session, args []string) error {
		request.Name = args[0]
		for _, role := range *roles {
			request.Roles = append(request.Roles, countersign.Role(strings.ToLower(strings.TrimSpace(role))))
		}
		return issued(cmd, s, "/v1/tokens", request)
	})
}

// onToken completes a command on one token. Its path ends with after.
func (a *app) onToken(cmd *cobra.Command, after string, run func(s *session, path string) error) *cobra.Command {
	tenant := cmd.Flags().String("tenant", "", "in this `TENANT`, and not your own")
	cmd.Args = cobra.ExactArgs(1)
	cmd.ValidArgsFunction = completeFrom(a, "/v1/tokens", func(list identity.Tokens) (choices [][2]string) {
		for _, token := range list.Tokens {
			choices = append(choices, [2]string{token.Name, token.Tenant})
		}
		return choices
	})
	return a.onConsole(cmd, func(s *session, args []string) error {
		return run(s, route("/v1/tokens/", args[0], after+"?tenant="+url.QueryEscape(*tenant)))
	})
}

func (a *app) tokensRotate() *cobra.Command {
	var rotation identity.Rotation
	cmd := &cobra.Command{Use: "rotate NAME", Short: "Replace a token's secret, and print the new one once"}
	cmd.Flags().StringVar(&rotation.Overlap, "overlap", "", "let the old secret work for this `TIME` more, such as 1h")
	cmd.Flags().StringVar(&rotation.ExpiresIn, "for", "", "let it expire after this `TIME`, and not when it would have")
	return a.onToken(cmd, "/rotate", func(s *session, path string) error { return issued(cmd, s, path, rotation) })
}

func (a *app) tokensRevoke() *cobra.Command {
	return a.onToken(&cobra.Command{Use: "revoke NAME", Short: "End a token, on every node"}, "", func(s *session, path string) error {
		var token identity.Token
		if err := s.Do(s.ctx, http.MethodDelete, path, nil, &token); err != nil {
			return err
		}
		return s.report(token, "Revoked the token of %s, and the grants that it gave. Its waiting calls will not run, even if they are approved.", who(token.Caller))
	})
}
