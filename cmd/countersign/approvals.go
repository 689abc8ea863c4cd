package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/api"
)

const wholeInbox = "pending,blocked,unknown"

func (a *app) approvalsCommand() *cobra.Command {
	return group("approvals", "See and decide the calls that need a person", a.approvalsList,
		a.approvalsShow(), a.approvalsApprove(), a.approvalsDeny(), a.approvalsWithdraw(), a.approvalsEdit(), a.approvalsSettle(), a.approvalsWatch())
}

// onCall is onConsole for a command whose first argument is a call in the inbox.
func (a *app) onCall(use, short, statuses string, run func(s *session, id string, rest []string) error) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(strings.Count(use, " "))}
	cmd.ValidArgsFunction = completeFrom(a, "/v1/approvals?limit=100&status="+statuses, func(page api.Approvals) (choices [][2]string) {
		for _, call := range page.Approvals {
			choices = append(choices, [2]string{call.ID, call.Tool})
		}
		return choices
	})
	return a.onConsole(cmd, func(s *session, args []string) error { return run(s, args[0], args[1:]) })
}

func (a *app) approvalsList() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the calls that need a person, the newest first"}
	status := cmd.Flags().String("status", wholeInbox, "list only these `STATUSES`")
	return a.onConsole(cmd, func(s *session, _ []string) error {
		all := api.Approvals{Approvals: []api.Call{}}
		for cursor := ""; ; {
			var page api.Approvals
			if err := s.Get(s.ctx, "/v1/approvals?"+url.Values{"status": {*status}, "cursor": {cursor}}.Encode(), &page); err != nil {
				return err
			}
			all.Approvals, all.Counts = append(all.Approvals, page.Approvals...), page.Counts
			if cursor = page.Next; cursor == "" {
				break
			}
		}
		var rows [][]string
		for _, call := range all.Approvals {
			rows = append(rows, []string{call.ID, string(call.Status), ago(call.Created), who(call.Caller), call.Tool, shorten(call.ArgumentsText, 60)})
		}
		var catalog api.Catalog
		if !s.json && s.Get(s.ctx, "/v1/tools", &catalog) == nil && slices.ContainsFunc(catalog.Tools, func(tool countersign.ToolInfo) bool { return tool.Digest != "" }) {
			cmd.PrintErrln("A server has new or changed definitions, which are held until you accept them; see `countersign tools`.")
		}
		return s.table(all, "Nothing is waiting.", []string{"ID", "STATUS", "MADE", "CALLER", "TOOL", "ARGUMENTS"}, rows)
	})
}

func (s *session) call(id string, wait time.Duration) (call api.Call, err error) {
	err = s.Get(s.ctx, route("/v1/calls/", id, "?wait="+url.QueryEscape(wait.String())), &call)
	return call, err
}

func (s *session) show(call api.Call) error {
	if s.json {
		return printJSON(s.out, call)
	}
	printCall(s.out, call)
	switch call.Status {
	case countersign.Pending:
		fmt.Fprintf(s.out, "\nTo run exactly this:  countersign approvals approve %s --digest %s\nTo refuse:            countersign approvals deny %[1]s --reason TEXT\n", call.ID, call.Digest)
	case countersign.Blocked:
		fmt.Fprintf(s.out, "\nA stranger's text may have caused this call. If you want it all the same:\n  countersign approvals approve %s --override --digest %s\n", call.ID, call.Digest)
	case countersign.Unknown:
		fmt.Fprintf(s.out, "\nCheck whether it took effect, then:  countersign approvals settle %s --took-effect (or --no-effect)\n", call.ID)
	default:
		if call.Withdrawable {
			fmt.Fprintf(s.out, "\nIt is approved and has not started. To take that back:  countersign approvals withdraw %s\n", call.ID)
		}
	}
	return nil
}

func (a *app) approvalsShow() *cobra.Command {
	return a.onCall("show ID", "Show a call whole: its arguments, preview and why it was stopped", wholeInbox, func(s *session, id string, _ []string) error {
		call, err := s.call(id, 0)
		if err != nil {
			return err
		}
		return s.show(call)
	})
}

func (a *app) approvalsApprove() *cobra.Command {
	decision := api.Decision{Approve: true}
	var wait time.Duration
	cmd := a.onCall("approve ID", "Let a call run, once", "pending,blocked", func(s *session, id string, _ []string) (err error) {
		if decision.Digest == "" {
			if decision.Digest, err = s.confirm(id, decision.Override); err != nil {
				return err
			}
		}
		var call api.Call
		if err := s.Post(s.ctx, route("/v1/approvals/", id, ""), decision, &call); err != nil {
			return err
		}
		if call.Status.Decidable() {
			return s.report(call, "Approved %s. It needs another approver before it runs.", id)
		}
		if call, err = s.call(id, wait); err != nil {
			return fmt.Errorf("the call is approved, but its outcome could not be read: %w", err)
		}
		switch call.Status {
		case countersign.Pending, countersign.Blocked:
			return s.report(call, "Approved %s, but nothing ran, and it waits again. %s See: countersign approvals show %[1]s", id, call.Changed)
		case countersign.Denied, countersign.Invalid:
			return s.report(call, "Approved %s, but nothing ran: %s (rule %s).", id, call.Reason, call.Rule)
		default:
			if call.Withdrawable {
				return s.report(call, "Approved %s. It has not started, and until it does you can withdraw it.", id)
			}
			return s.report(call, "Approved %s. Its status is %s.", id, call.Status)
		}
	})
	flags := cmd.Flags()
	flags.StringVar(&decision.Digest, "digest", "", "approve only if the call still has this `DIGEST`, and ask nothing")
	flags.BoolVar(&decision.Override, "override", false, "approve a blocked call")
	flags.StringVar(&decision.AllowFor, "allow-for", "", "also allow calls like this one for a `TIME`, such as 1h")
	flags.StringVar(&decision.Reason, "reason", "", "put this `TEXT` on record")
	flags.DurationVar(&wait, "wait", 5*time.Second, "how long to wait for the outcome")
	return cmd
}

// confirm returns the digest of a call that the person has seen. At a terminal
// it shows the call and asks. Elsewhere it accepts only a call that is as its
// agent made it, since any earlier look at that one still holds.
func (s *session) confirm(id string, override bool) (string, error) {
	call, err := s.call(id, 0)
	switch {
	case err != nil || !call.Status.Decidable():
		return call.Digest, err
	case call.Status == countersign.Blocked && !override:
		return "", fmt.Errorf("call %s is blocked, because %s; look at it with `countersign approvals show %[1]s`, and add --override if you want it", id, call.Reason)
	case isTerminal(os.Stdin):
		printCall(os.Stderr, call)
		fmt.Fprint(os.Stderr, "\nRun this call? [y/N] ")
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is a no
		if !slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))) {
			return "", errors.New("not approved; the call still waits")
		}
	case call.Changed != "" || call.EditedBy != "":
		return "", fmt.Errorf("call %s has changed since it was made; look at it with `countersign approvals show %[1]s`, and give its --digest", id)
	}
	return call.Digest, nil
}

func (a *app) approvalsDeny() *cobra.Command {
	var decision api.Decision
	cmd := a.onCall("deny ID", "Decline a call", "pending,blocked", func(s *session, id string, _ []string) error {
		var call api.Call
		if err := s.Post(s.ctx, route("/v1/approvals/", id, ""), decision, &call); err != nil {
			return err
		}
		return s.report(call, "Declined %s. Nothing ran.", id)
	})
	cmd.Aliases = []string{"decline"}
	cmd.Flags().StringVar(&decision.Reason, "reason", "", "tell the model this `TEXT`")
	return cmd
}

func (a *app) approvalsWithdraw() *cobra.Command {
	var withdrawal api.Withdrawal
	cmd := &cobra.Command{Use: "withdraw ID", Short: "Take back the approval of a call that has not started", Args: cobra.ExactArgs(1)}
	cmd.Flags().StringVar(&withdrawal.Reason, "reason", "", "tell the model this `TEXT`")
	return a.onConsole(cmd, func(s *session, args []string) error {
		var call api.Call
		if err := s.Post(s.ctx, route("/v1/approvals/", args[0], "/withdraw"), withdrawal, &call); err != nil {
			return err
		}
		return s.report(call, "Withdrew the approval of %s. Nothing ran.", args[0])
	})
}

func (a *app) approvalsEdit() *cobra.Command {
	return a.onCall("edit ID JSON", "Replace a waiting call's arguments; it then waits for approval again", "pending,blocked", func(s *session, id string, rest []string) error {
		call, err := s.call(id, 0)
		if err != nil {
			return err
		}
		edit := api.Edit{Digest: call.Digest, ArgumentsOrText: api.ArgumentsOrText{ArgumentsText: rest[0]}}
		var edited api.Call
		if err := s.Post(s.ctx, route("/v1/approvals/", id, "/edit"), edit, &edited); err != nil {
			return err
		}
		return s.show(edited)
	})
}

func (a *app) approvalsSettle() *cobra.Command {
	var finding api.Finding
	var noEffect bool
	var cmd *cobra.Command
	cmd = a.onCall("settle ID", "Say whether a call with an unknown outcome took effect", "unknown", func(s *session, id string, _ []string) error {
		if cmd.Flags().Changed("no-effect") {
			finding.TookEffect = !noEffect
		}
		var call api.Call
		if err := s.Post(s.ctx, route("/v1/approvals/", id, "/settle"), finding, &call); err != nil {
			return err
		}
		if finding.TookEffect {
			return s.report(call, "Settled %s: it took effect, and the agent is told not to repeat it.", id)
		}
		return s.report(call, "Settled %s: it had no effect, and the agent may make it again.", id)
	})
	cmd.Flags().BoolVar(&finding.TookEffect, "took-effect", false, "the call did what it was to do")
	cmd.Flags().BoolVar(&noEffect, "no-effect", false, "the call did nothing")
	cmd.Flags().StringVar(&finding.Reason, "reason", "", "put this `TEXT` on record")
	cmd.MarkFlagsOneRequired("took-effect", "no-effect")
	cmd.MarkFlagsMutuallyExclusive("took-effect", "no-effect")
	return cmd
}

func (a *app) approvalsWatch() *cobra.Command {
	cmd := &cobra.Command{Use: "watch", Short: "Show each call as it comes to need a person, until Ctrl-C"}
	return a.onConsole(cmd, func(s *session, _ []string) error {
		shown := map[string]bool{}
		return follow(s.ctx, func() error {
			var page api.Approvals
			if err := s.Get(s.ctx, "/v1/approvals?status="+wholeInbox, &page); err != nil {
				// A server that has restarted may have other ports.
				if c, again := a.reconnect(s.ctx); again == nil {
					s.Client = c
				}
				return err
			}
			current := map[string]bool{}
			for _, call := range slices.Backward(page.Approvals) {
				key := call.ID + call.Digest + string(call.Status)
				if current[key] = true; shown[key] {
					continue
				}
				if !s.json {
					fmt.Fprintln(s.out, strings.Repeat("-", 78))
				}
				if err := s.show(call); err != nil {
					return err
				}
			}
			shown = current
			return nil
		})
	})
}

func who(c countersign.Caller) string {
	if c.User != "" {
		return c.Tenant + "/" + c.Name + " for " + c.User
	}
	return c.Tenant + "/" + c.Name
}

func printCall(w io.Writer, call api.Call) {
	printField(w, "Call", call.ID)
	printField(w, "Status", string(call.Status))
	printField(w, "Tool", call.Tool)
	printField(w, "Server", call.Server)
	printField(w, "Risk", string(call.Risk))
	printField(w, "Caller", who(call.Caller))
	printField(w, "Run", call.Run)
	printField(w, "Request", call.UserRequest)
	printField(w, "Rule", call.Rule)
	printField(w, "Why", call.Reason)
	printField(w, "Changed", call.Changed)
	printField(w, "Edited by", call.EditedBy)
	if t := call.Taint; t != nil {
		printField(w, "Tainted by", strings.TrimSpace(t.Name+" "+t.Call))
	}
	if call.Private {
		printField(w, "Private", "the run has seen private data")
	}
	for _, d := range call.Destinations {
		printField(w, "Destination", fmt.Sprintf("%s = %q; origin: %s", d.Argument, d.Value, strings.TrimSpace(fmt.Sprint(d.Origin, " ", d.Tool, " ", d.Call))))
		printField(w, "  Seen in", d.Excerpt)
	}
	printSigners(w, call.Signers)
	for _, approval := range call.Approvals {
		printField(w, map[bool]string{true: "Approved by", false: "Declined by"}[approval.Approve], strings.TrimSuffix(approval.By+": "+approval.Reason, ": "))
	}
	if call.Status.Decidable() {
		printField(w, "Expires", "in "+span(time.Until(call.Expires)))
	}
	printField(w, "Digest", call.Digest)
	printBlock(w, "Arguments", cmp.Or(indented([]byte(call.ArgumentsText)), "(not kept)"))
	printBlock(w, "Preview", call.Preview)
	printBlock(w, "Result", call.ResultText)
}

// printSigners says who must approve, where rules ask for more than any one approver.
func printSigners(out io.Writer, signers []countersign.Signers) {
	for _, s := range signers {
		who := "any approver"
		if s.Approvers != nil {
			who = strings.Join(s.Approvers, ", ")
		}
		if s.NotSelf {
			who += ", but not the agent's own user"
		}
		printField(out, "Needs", fmt.Sprintf("%d of: %s", max(s.Quorum, 1), who))
	}
}
