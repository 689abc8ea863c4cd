package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/countersign-dev/countersign/internal/api"
	"github.com/countersign-dev/countersign/internal/client"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/server"
	"github.com/countersign-dev/countersign/internal/store"
	"github.com/countersign-dev/countersign/internal/terminal"
)

func (a *app) auditCommand() *cobra.Command {
	cmd := parent("audit", "Read and verify the record of every attempt")
	cmd.Long = cmd.Short + ".\nThese commands read the store itself when they can, so the server need not be running."
	cmd.AddCommand(a.auditExport(), a.auditVerify(), a.auditTail(), a.auditCheckpoint())
	return cmd
}

// An auditLog is the log in the store itself, or behind a server.
type auditLog interface {
	Search(ctx context.Context, s api.Search) (api.AuditPage, error)
	Export(ctx context.Context, f api.Filter, w io.Writer) error
	Verify(ctx context.Context) (api.Verification, error)
}

// onLog completes a command that reads the log.
func (a *app) onLog(cmd *cobra.Command, run func(ctx context.Context, log auditLog, out io.Writer) error) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = cobra.NoArgs, cobra.NoFileCompletions
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return a.withLog(cmd.Context(), func(ctx context.Context, log auditLog) error { return run(ctx, log, cmd.OutOrStdout()) })
	}
	return cmd
}

// withLog opens the log in the store if it can, and otherwise through the server.
func (a *app) withLog(ctx context.Context, run func(context.Context, auditLog) error) error {
	cfg, err := a.clientConfig()
	if err != nil {
		return err
	}
	var unreadable error
	if os.Getenv(client.ConsoleVariable) == "" {
		s, err := server.OpenStore(ctx, cfg, store.Options{ReadOnly: true})
		if err == nil {
			defer s.Close()
			return run(ctx, api.Log{Store: s})
		}
		if unreadable = err; errors.Is(err, fs.ErrNotExist) && cfg.Database == "" {
			unreadable = fmt.Errorf("there is no log in %s yet; if the server has a config, name it with --config", cfg.State)
		}
	}
	c, err := a.reconnect(ctx)
	if err != nil {
		return cmp.Or(unreadable, err)
	}
	return run(ctx, remoteLog{c})
}

type remoteLog struct{ *client.Client }

func filterQuery(f api.Filter) url.Values {
	query := url.Values{"text": {f.Text}}
	for name, value := range f.Fields() {
		query.Set(name, value)
	}
	for name, t := range map[string]time.Time{"since": f.Since, "until": f.Until} {
		if !t.IsZero() {
			query.Set(name, t.Format(time.RFC3339Nano))
		}
	}
	return query
}

func (r remoteLog) Search(ctx context.Context, s api.Search) (page api.AuditPage, err error) {
	query := filterQuery(s.Filter)
	query["order"], query["cursor"], query["limit"] = []string{s.Order}, []string{s.Cursor}, []string{strconv.Itoa(s.Limit)}
	err = r.Get(ctx, "/v1/audit?"+query.Encode(), &page)
	return page, err
}

func (r remoteLog) Export(ctx context.Context, f api.Filter, w io.Writer) error {
	body, err := r.Open(ctx, http.MethodGet, "/v1/audit/export?"+filterQuery(f).Encode(), nil)
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.Copy(w, body)
	return err
}

func (r remoteLog) Verify(ctx context.Context) (v api.Verification, err error) {
	err = r.Get(ctx, "/v1/audit/verify", &v)
	return v, err
}

func filterFlags(cmd *cobra.Command) *api.Filter {
	f, flags := &api.Filter{}, cmd.Flags()
	for name, field := range map[string]*string{
		"call": &f.Call, "run": &f.Run, "tenant": &f.Tenant, "caller": &f.Caller, "tool": &f.Tool,
		"event": &f.Event, "status": &f.Status, "verdict": &f.Verdict, "rule": &f.Rule,
	} {
		flags.StringVar(field, name, "", "only records with this `"+strings.ToUpper(name)+"`")
	}
	flags.StringVar(&f.Text, "text", "", "only records that contain this `TEXT`")
	for name, field := range map[string]*time.Time{"since": &f.Since, "until": &f.Until} {
		flags.Func(name, "only records "+name+" this `TIME`: 2h (ago), 2027-01-31 or RFC 3339", func(text string) (err error) {
			*field, err = parseMoment(text)
			return err
		})
	}
	return f
}

func parseMoment(text string) (time.Time, error) {
	if d, err := config.ParseDuration(text); err == nil {
		return time.Now().Add(-d), nil
	}
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if t, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errors.New("write it like 2h, 7d, 2027-01-31 or 2027-01-31T09:00:00Z")
}

func (a *app) auditExport() *cobra.Command {
	cmd := &cobra.Command{Use: "export", Short: "Print the log as JSON Lines, the oldest first"}
	filter := filterFlags(cmd)
	jsonFlag(cmd) // taken by every listing; this one is JSON already
	return a.onLog(cmd, func(ctx context.Context, log auditLog, out io.Writer) error {
		if !isTerminal(os.Stdout) {
			return log.Export(ctx, *filter, out) // byte for byte as it was hashed
		}
		escaped := terminal.NewWriter(out)
		return errors.Join(log.Export(ctx, *filter, escaped), escaped.Close())
	})
}

func (a *app) auditVerify() *cobra.Command {
	cmd := &cobra.Command{Use: "verify", Short: "Check that no record has been changed, removed or added; exit 1 if one has"}
	asJSON := jsonFlag(cmd)
	checkpoints := cmd.Flags().StringArray("checkpoint", nil, "also check that the log still has all that the checkpoints in `FILE` name")
	return a.onLog(cmd, func(ctx context.Context, log auditLog, out io.Writer) error {
		v, err := verifyAgainst(ctx, log, *checkpoints)
		switch {
		case err != nil:
		case *asJSON:
			err = printJSON(out, v)
		case v.Intact:
			printIntact(out, v)
		}
		if err == nil && !v.Intact {
			return errors.New(v.Problem)
		}
		return err
	})
}

func (a *app) auditTail() *cobra.Command {
	cmd := &cobra.Command{Use: "tail", Short: "Print the latest records"}
	filter, asJSON := filterFlags(cmd), jsonFlag(cmd)
	count := cmd.Flags().Uint16P("lines", "n", 20, "print the last `N` records")
	keepOn := cmd.Flags().BoolP("follow", "f", false, "then print new ones, until Ctrl-C")
	return a.onLog(cmd, func(ctx context.Context, log auditLog, out io.Writer) error {
		latest, err := log.Search(ctx, api.Search{Order: "newest", Page: api.Page{Limit: 1}})
		if err != nil {
			return err
		}
		last := 0
		if len(latest.Records) > 0 {
			last, _ = strconv.Atoi(latest.Records[0].Cursor) // the log wrote it
		}
		var records []api.AuditRecord
		for cursor := strconv.Itoa(last + 1); cursor != "" && len(records) < int(*count); {
			page, err := log.Search(ctx, api.Search{Filter: *filter, Order: "newest", Page: api.Page{Cursor: cursor, Limit: min(int(*count)-len(records), 1000)}})
			if err != nil {
				return err
			}
			records, cursor = append(records, page.Records...), page.Next
		}
		slices.Reverse(records)
		if printRecords(out, records, *asJSON); !*keepOn {
			return nil
		}
		search := api.Search{Filter: *filter, Order: "oldest", Page: api.Page{Cursor: strconv.Itoa(last), Limit: 1000}}
		return follow(ctx, func() error {
			for {
				page, err := log.Search(ctx, search)
				if err != nil {
					return err
				}
				printRecords(out, page.Records, *asJSON)
				if search.Cursor = page.Cursor; page.Next == "" {
					return nil
				}
			}
		})
	})
}

func printRecords(w io.Writer, records []api.AuditRecord, asJSON bool) {
	for _, r := range records {
		line := r.Text
		if !asJSON {
			line = fmt.Sprintf("%s %-10s", r.Time.Local().Format(time.DateTime), r.Event)
			for _, field := range [][2]string{
				{"", r.Call}, {"", r.Status}, {"tool=", r.Tool}, {"caller=", r.Caller}, {"rule=", r.Rule}, {"approver=", r.Approver}, {"would-have=", r.Observed},
			} {
				if value := field[1]; strings.ContainsAny(value, " =") {
					line += " " + field[0] + strconv.Quote(value)
				} else if value != "" {
					line += " " + field[0] + value
				}
			}
		}
		fmt.Fprintln(w, terminal.Line(line))
	}
}
