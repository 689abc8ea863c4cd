package console_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/e2e"
	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/store"
)

var (
	records = flag.Int("records", 100_000, "the size of the log in BenchmarkPages")
	pending = flag.Int("pending", 1000, "the calls that wait in BenchmarkPages")
)

// BenchmarkPages times the request behind each page, with a long log and a full inbox.
func BenchmarkPages(b *testing.B) {
	in := e2e.New(b, e2e.Callers+"budgets: {calls_per_second: 100000}\nhosted_tools: {close_ticket: {risk: irreversible}}")
	seedMonth(b, in)
	in.Start()
	var wg sync.WaitGroup
	agent := in.Agent("assistant")
	run := agent.OpenRun("Close the tickets")
	for worker := range 20 {
		wg.Go(func() {
			for n, mine := 0, run; n < *pending/20; n++ {
				if n%50 == 0 && worker+n > 0 {
					mine = agent.OpenRun("Close more tickets")
				}
				if reply := agent.Call(mine, "close_ticket", fmt.Sprintf(`{"ticket":"%d-%d"}`, worker, n)); reply.Get("status") != "pending" {
					b.Error(reply)
					return
				}
			}
		})
	}
	wg.Wait()
	since := "?since=" + time.Now().UTC().AddDate(0, 0, -30).Format(time.RFC3339)
	for _, page := range [][2]string{
		{"inbox", "/v1/approvals?status=pending&limit=25"},
		{"inbox-empty-tab", "/v1/approvals?status=unknown&limit=25"},
		{"runs", "/v1/runs?limit=50"},
		{"run", "/v1/runs/" + run + "/calls?limit=50"},
		{"dashboard", "/v1/dashboard" + since},
		{"retro", "/v1/dashboard/retro" + since},
		{"audit", "/v1/audit?limit=50"},
		{"audit-no-match", "/v1/audit?limit=50&text=nowhere-to-be-found"},
		{"tools", "/v1/tools"},
	} {
		b.Run(page[0], func(b *testing.B) {
			for b.Loop() {
				if reply := in.Approver("dana").Get(page[1]); reply.Status != http.StatusOK {
					b.Fatal(reply)
				}
			}
		})
	}
}

// seedMonth spreads the log over 30 days. One call in 50 is stopped, on one of 20 tools.
func seedMonth(b *testing.B, in *e2e.Install) {
	const batch, month = 10_000, 30 * 24 * time.Hour
	check(b, in.State.Create())
	st, err := store.OpenSQLite(b.Context(), in.State.Database(), store.Options{})
	check(b, err)
	start := time.Now().Add(-month)
	for first := 0; first < *records; first += batch {
		check(b, st.Update(b.Context(), nil, func(tx ledger.Tx) error {
			for n := first; n < min(first+batch, *records); n++ {
				e := &audit.Entry{
					Time: start.Add(month / time.Duration(*records) * time.Duration(n)), Event: audit.EventCall, Call: st.NewID("call_"),
					Tenant: "acme", Caller: "assistant", Tool: fmt.Sprint("tool_", n/50%20), Status: "ok", Verdict: "allow", Cost: 10,
					Arguments: json.RawMessage(fmt.Sprintf(`{"path":"reports/%d.md"}`, n)),
				}
				if n%50 == 0 {
					e.Status, e.Verdict, e.Rule = "pending", "ask", "risk:irreversible"
				}
				tx.Append(e)
			}
			return nil
		}))
	}
	check(b, st.Close())
}
