package main

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/countersign-dev/countersign/internal/api"
)

func (a *app) grantsCommand() *cobra.Command {
	return group("grants", "See, issue and revoke authority given ahead of time", a.grantsList, a.grantsAdd(), a.grantsRevoke())
}

func (a *app) grantsList() *cobra.Command {
	return a.onConsole(&cobra.Command{Use: "list", Short: "List the grants in force"}, func(s *session, _ []string) error {
		var list api.Grants
		if err := s.Get(s.ctx, "/v1/grants", &list); err != nil {
			return err
		}
		var rows [][]string
		for _, g := range list.Grants {
			scope := strings.TrimSpace(g.ArgumentsText + " " + g.When)
			rows = append(rows, []string{g.ID, g.Tool, cmp.Or(g.Run, g.Caller), strconv.Itoa(g.Uses), span(time.Until(g.Expires)), g.By, shorten(scope, 60)})
		}
		return s.table(list, "No grant is in force.", []string{"ID", "TOOL", "FOR", "USES", "LEFT", "BY", "ONLY"}, rows)
	})
}

func (a *app) grantsAdd() *cobra.Command {
	var request api.GrantRequest
	cmd := &cobra.Command{
		Use: "add TOOL (--run ID | --caller NAME)", Short: "Let calls to a tool run without asking",
		Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeTools(),
	}
	flags := cmd.Flags()
	flags.StringVar(&request.Run, "run", "", "for the run with this `ID`")
	flags.StringVar(&request.Caller, "caller", "", "for the agent with this `NAME`")
	flags.StringVar(&request.User, "user", "", "when the agent acts for this `PERSON`")
	flags.StringVar(&request.ArgumentsText, "arguments", "", "only for calls that have the members of this `JSON` object")
	flags.BoolVar(&request.Exact, "exact", false, "and no other arguments")
	flags.StringVar(&request.When, "when", "", "only if this `CEL` condition holds")
	flags.BoolVar(&request.DespiteTaint, "despite-taint", false, "in a tainted run too")
	flags.IntVar(&request.Uses, "uses", 1, "for `N` calls")
	flags.StringVar(&request.ExpiresIn, "for", "1h", "for this `TIME`, up to 30d")
	cmd.MarkFlagsOneRequired("run", "caller")
	return a.onConsole(cmd, func(s *session, args []string) error {
		var grant api.Grant
		request.Tool = args[0]
		if err := s.Post(s.ctx, "/v1/grants", request, &grant); err != nil {
			return err
		}
		return s.report(grant, "Issued %s for %s. Uses: %d. It expires in %s.", grant.ID, grant.Tool, grant.Uses, request.ExpiresIn)
	})
}

func (a *app) grantsRevoke() *cobra.Command {
	cmd := &cobra.Command{Use: "revoke ID", Short: "End a grant", Args: cobra.ExactArgs(1)}
	cmd.ValidArgsFunction = completeFrom(a, "/v1/grants", func(list api.Grants) (choices [][2]string) {
		for _, grant := range list.Grants {
			choices = append(choices, [2]string{grant.ID, grant.Tool})
		}
		return choices
	})
	return a.onConsole(cmd, func(s *session, args []string) error {
		var done api.Done
		if err := s.Do(s.ctx, http.MethodDelete, route("/v1/grants/", args[0], ""), nil, &done); err != nil {
			return err
		}
		return s.report(done, "Revoked %s.", args[0])
	})
}
