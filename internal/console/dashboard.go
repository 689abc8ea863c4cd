package console

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/api"
	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/policy"
	"github.com/countersign-dev/countersign/internal/policytool"
	"github.com/countersign-dev/countersign/internal/store"
)

// Figures count what happened in some period.
type Figures struct {
	Allowed  int64 `json:"allowed"`
	Asked    int64 `json:"asked"`
	Blocked  int64 `json:"blocked"`
	Denied   int64 `json:"denied"`
	Observed int64 `json:"observed" doc:"Allowed calls that only observe mode let through."`
	Approved int64 `json:"approved"`
	Declined int64 `json:"declined"`
	Expired  int64 `json:"expired"`
	WaitedMS int64 `json:"waited_ms" doc:"Summed over approved and declined calls."`
	Cost     int64 `json:"cost" doc:"In millionths."`
	Tokens   int64 `json:"tokens"`
}

func (f *Figures) add(t store.Total) {
	switch t.Metric {
	case "allow":
		f.Allowed += t.Value
	case "ask":
		f.Asked += t.Value
	case "block":
		f.Blocked += t.Value
	case "deny":
		f.Denied += t.Value
	case "observed":
		f.Observed += t.Value
	case "approved":
		f.Approved += t.Value
	case "declined":
		f.Declined += t.Value
	case "expired":
		f.Expired += t.Value
	case "waited_ms":
		f.WaitedMS += t.Value
	case "cost":
		f.Cost += t.Value
	case "tokens":
		f.Tokens += t.Value
	}
}

// HourFigures are those of the hour that starts at Hour.
type HourFigures struct {
	Hour time.Time `json:"hour"`
	Figures
}

// TenantFigures are those of one tenant.
type TenantFigures struct {
	Tenant string `json:"tenant"`
	Figures
}

// RuleFigures are those of the calls to one tool that one rule stopped.
type RuleFigures struct {
	Rule string `json:"rule"`
	Tool string `json:"tool"`
	Figures
}

// A Dashboard sums up a period.
type Dashboard struct {
	Total   Figures         `json:"total"`
	Hours   []HourFigures   `json:"hours" doc:"The hours in which anything happened, the oldest first."`
	Tenants []TenantFigures `json:"tenants" doc:"The 20 that spent most."`
	Rules   []RuleFigures   `json:"rules" doc:"The 20 whose calls people approved most often."`
}

// A Retro proposes rules from the latest stopped calls.
type Retro struct {
	Suggestions []policytool.Suggestion `json:"suggestions"`
	Partial     bool                    `json:"partial" doc:"Only the latest part of the period was read."`
}

// A Period reaches from Since until now.
type Period struct {
	Since time.Time `query:"since" required:"true" doc:"At most 92 days ago."`
}

const (
	longestPeriod = 92 * 24 * time.Hour
	mostRows      = 20
	// The retro reads this much of the log's end, and decodes this many of those
	// records, so that it costs the same in a log of any size.
	retroRecords = 20_000
	retroStops   = 2_000
)

// Dashboards adds the dashboard's routes. Rules returns the rules in force.
func Dashboards(routes huma.API, st *store.Store, rules func() []policy.Rule) {
	api.Handle(routes, api.Op("GET /v1/dashboard", "getDashboard", "Count verdicts, decisions, waiting time and spend"),
		func(ctx context.Context, viewer countersign.Caller, in *Period) (Dashboard, error) {
			tenant, user := api.Scope(viewer)
			if user != "" {
				return Dashboard{}, huma.Error403Forbidden("the dashboard counts a whole tenant, and you see only your own calls")
			}
			if st.Now().Sub(in.Since) > longestPeriod {
				return Dashboard{}, huma.Error422UnprocessableEntity("since is more than 92 days ago")
			}
			totals, err := st.Totals(ctx, tenant, in.Since)
			return summarize(totals), err
		})

	api.Handle(routes, api.Op("GET /v1/dashboard/retro", "getRetro", "Propose rules for the calls that people keep approving"),
		func(ctx context.Context, viewer countersign.Caller, in *Period) (Retro, error) {
			history, partial, err := latestStops(ctx, st, viewer, in.Since)
			if err != nil {
				return Retro{}, err
			}
			suggestions, err := history.Suggest(rules())
			return Retro{suggestions, partial}, err
		})
}

// summarize takes totals in order of time.
func summarize(totals []store.Total) (d Dashboard) {
	tenants, rules := map[string]TenantFigures{}, map[[2]string]RuleFigures{}
	for _, t := range totals {
		if n := len(d.Hours); n == 0 || !d.Hours[n-1].Hour.Equal(t.Hour) {
			d.Hours = append(d.Hours, HourFigures{Hour: t.Hour})
		}
		d.Hours[len(d.Hours)-1].add(t)
		d.Total.add(t)

		tenant := TenantFigures{t.Tenant, tenants[t.Tenant].Figures}
		tenant.add(t)
		tenants[t.Tenant] = tenant
		if key := [2]string{t.Rule, t.Tool}; t.Rule != "" {
			rule := RuleFigures{t.Rule, t.Tool, rules[key].Figures}
			rule.add(t)
			rules[key] = rule
		}
	}
	d.Tenants = top(tenants, func(a, b TenantFigures) int {
		return cmp.Or(cmp.Compare(b.Cost, a.Cost), cmp.Compare(b.Allowed, a.Allowed), cmp.Compare(a.Tenant, b.Tenant))
	})
	d.Rules = top(rules, func(a, b RuleFigures) int {
		return cmp.Or(cmp.Compare(b.Approved+b.Observed, a.Approved+a.Observed), cmp.Compare(b.Asked+b.Blocked+b.Denied, a.Asked+a.Blocked+a.Denied),
			cmp.Compare(a.Tool, b.Tool), cmp.Compare(a.Rule, b.Rule))
	})
	return d
}

func top[K comparable, V any](rows map[K]V, order func(a, b V) int) []V {
	return slices.SortedFunc(maps.Values(rows), order)[:min(len(rows), mostRows)]
}

func latestStops(ctx context.Context, st *store.Store, viewer countersign.Caller, since time.Time) (*policytool.History, bool, error) {
	tenant, user := api.Scope(viewer)
	page, err := st.Search(ctx, store.LogQuery{Tenant: tenant, Since: since, Newest: true, Limit: retroRecords})
	var entries []*audit.Entry
	for _, link := range page.Links {
		if bytes.Contains(link.Body, []byte(`"verdict":"allow"`)) && !bytes.Contains(link.Body, []byte(`"observed":`)) &&
			!bytes.Contains(link.Body, []byte(`"approver":`)) && !bytes.Contains(link.Body, []byte(`"digest":`)) {
			continue // nothing in it was stopped or decided
		}
		if len(entries) == retroStops {
			page.More = true
			break
		}
		if e := new(audit.Entry); json.Unmarshal(link.Body, e) == nil && (user == "" || e.User == user) {
			entries = append(entries, e)
		}
	}
	history := new(policytool.History)
	for _, e := range slices.Backward(entries) {
		history.Add(e)
	}
	return history, page.More, err
}
