package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/policy"
	"github.com/countersign-dev/countersign/internal/store"
)

const (
	month       = 30 * 24 * time.Hour
	callsPerRun = 50
)

// console times the requests behind each page, with a long log and a full inbox.
func (b *bench) console(ctx context.Context) (failures error) {
	s, err := b.filled(ctx, b.records)
	if err != nil {
		return err
	}
	defer os.RemoveAll(s.home)
	start := time.Now()
	if err := s.start(ctx); err != nil {
		return err
	}
	defer s.stop()
	started, pending := time.Since(start), max(b.records/500/callsPerRun, 1)*callsPerRun
	run, call, err := b.fillInbox(ctx, s, pending)
	if err != nil {
		return err
	}
	ago := func(d time.Duration) string { return time.Now().UTC().Add(-d).Format(time.RFC3339) }
	b.table(fmt.Sprintf("The console, with %s records and %s pending calls", showCount(int64(b.records)), showCount(int64(pending))),
		"page", "first time", "then")
	viewer := newClient(approverToken)
	defer viewer.close()
	for _, page := range []struct{ name, path, expect string }{
		{"inbox", "/v1/approvals?status=pending&limit=25", fmt.Sprintf(`"pending":%d`, pending)},
		{"inbox, an empty tab", "/v1/approvals?status=unknown&limit=25", `"approvals":[]`},
		{"inbox, 1,000 at once", "/v1/approvals", `"next"`},
		{"a call", "/v1/calls/" + call, `"digest"`},
		{"runs", "/v1/runs?limit=50", `"next"`},
		{"runs, far down the list", fmt.Sprint("/v1/runs?limit=50&cursor=", b.records/callsPerRun), `"id"`},
		{"a run", "/v1/runs/" + run + "/calls?limit=50", call},
		{"dashboard, 30 days", "/v1/dashboard?since=" + ago(month), `"tool":"send_`},
		{"dashboard, suggested rules", "/v1/dashboard/retro?since=" + ago(month), `"suggestions"`},
		{"audit", "/v1/audit?limit=50", `"next"`},
		{"audit, one call", "/v1/audit?limit=50&call=" + call, call},
		{"audit, a day two weeks ago", "/v1/audit?limit=50&since=" + ago(month/2) + "&until=" + ago(month/2-24*time.Hour), `"event"`},
		{"audit, text that is nowhere", "/v1/audit?limit=50&text=nowhere-to-be-found", `"records":[]`},
		{"audit, a tool that was never called", "/v1/audit?limit=50&tool=never", `"records":[]`},
		{"tools", "/v1/tools", `"mirror"`},
		{"grants", "/v1/grants", `"grants"`},
		{"stop switches", "/v1/stops", `"stops"`},
	} {
		if !b.rows.MatchString(page.name) {
			continue
		}
		get := op{pids: []int{s.pid()}, do: func() error {
			reply, err := viewer.do(ctx, http.MethodGet, s.console+page.path, nil)
			return holds(reply, err, page.expect)
		}}
		first, errFirst := b.once(get)
		then, err := b.medians(get)
		if err = errors.Join(errFirst, err); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", page.name, err))
			continue
		}
		b.row(page.name, showTime(first), showTime(then[0]))
	}
	b.row("starting the server", showTime(started), "")
	return failures
}

// fillInbox makes calls that wait, and returns one of them with its run.
func (b *bench) fillInbox(ctx context.Context, s *server, pending int) (run, call string, err error) {
	texts := b.prose(200)
	err = s.together(pending/callsPerRun, func(a agent, i int) error {
		mine, err := a.openRun(ctx, "Send the reports")
		for n := 0; n < callsPerRun && err == nil; n++ {
			var reply []byte
			if reply, err = a.call(ctx, mine, "send", textArguments(texts, namedAddress), "pending"); i == 0 {
				run, call = mine, text(reply, "id")
			}
		}
		return err
	})
	return run, call, err
}

// filled returns a server, not yet started, whose log spans a month. The records
// are written straight to the store, since so many calls would take too long.
// One call in each run was stopped, on one of 20 tools.
func (b *bench) filled(ctx context.Context, records int) (*server, error) {
	const batch = 10_000
	s, err := b.install(b.usual())
	if err != nil {
		return nil, err
	}
	st, err := store.OpenSQLite(ctx, s.state.Database(), store.Options{})
	if err != nil {
		return nil, err
	}
	texts, start := b.prose(100), time.Now().UTC().Add(-month)
	caller := policy.Caller{Name: "assistant", Tenant: "acme"}
	for first := 0; first < records && err == nil && ctx.Err() == nil; first += batch {
		err = st.Update(ctx, nil, func(tx ledger.Tx) error {
			var run string
			for n := first; n < min(first+batch, records); n++ {
				at := start.Add(month / time.Duration(records) * time.Duration(n))
				if n%callsPerRun == 0 {
					run = st.NewID("run_")
					tx.PutRun(&ledger.RunState{Run: ledger.Run{ID: run, Caller: caller, Title: "Read the reports", Created: at, Since: at, Active: at}})
				}
				e := &audit.Entry{
					Time: at, Event: audit.EventCall, Call: st.NewID("call_"), Run: run, Tenant: caller.Tenant, Caller: caller.Name,
					Tool: "read", Server: "echo", Risk: "read", Status: "ok", Verdict: "allow", Rule: "risk:read",
					Arguments: textArguments(texts, ""), Result: []byte(`{"content":[{"type":"text","text":"Done."}]}`), DurationMS: 1.5, Cost: 10,
				}
				if n%callsPerRun == callsPerRun-1 {
					e.Tool, e.Risk, e.Status, e.Verdict, e.Rule, e.Result = fmt.Sprint("send_", n/callsPerRun%20), "external", "pending", "ask", "risk:external", nil
				}
				tx.Append(e)
			}
			return nil
		})
	}
	return s, errors.Join(err, ctx.Err(), st.Close())
}
