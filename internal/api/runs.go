package api

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/countersign-dev/countersign"
)

// A Run is a run with the limits that its usage counts against.
type Run struct {
	countersign.Run
	Limits Limits `json:"limits"`
}

// Limits are a run's budgets. One that is absent is unlimited.
type Limits struct {
	Calls         *int64 `json:"calls,omitempty"`
	ExternalCalls *int64 `json:"external_calls,omitempty"`
	Tokens        *int64 `json:"tokens,omitempty"`
	Seconds       *int64 `json:"seconds,omitempty"`
}

// Runs is a page of runs, the most recently active first.
type Runs struct {
	Runs []Run  `json:"runs"`
	Next string `json:"next,omitempty" doc:"The cursor of the next page, if there may be one."`
}

// Timeline is a page of a run's calls, the newest first.
type Timeline struct {
	Calls []Call `json:"calls"`
	Next  string `json:"next,omitempty" doc:"The cursor of the next page, if there may be one."`
}

func (r routes) limits() Limits {
	b := r.Gate.Budgets()
	limit := func(n, unit int64) *int64 {
		if n == countersign.Unlimited {
			return nil
		}
		return new(n / unit)
	}
	return Limits{limit(b.Calls, 1), limit(b.ExternalCalls, 1), limit(b.Tokens, 1), limit(int64(b.Time), 1e9)}
}

// run answers with a run as it stands, unless the change to it has failed.
func (r routes) run(ctx context.Context, caller countersign.Caller, id string, failed error) (Run, error) {
	if failed != nil {
		return Run{}, failed
	}
	run, err := r.Gate.Run(ctx, caller, id)
	return Run{run, r.limits()}, err
}

func (r routes) reset() {
	Handle(r.api, Op("POST /v1/runs/{id}/reset", "resetRun", "Make a standing run clean, with new budgets"),
		func(ctx context.Context, caller countersign.Caller, in *OfRun) (Run, error) {
			return r.run(ctx, caller, in.id(), r.Gate.ResetRun(ctx, caller, in.id()))
		})
}

func (r routes) runs() {
	Handle(r.api, Op("GET /v1/runs", "listRuns", "List runs"), func(ctx context.Context, caller countersign.Caller, in *Page) (Runs, error) {
		offset, err := strconv.ParseUint(cmp.Or(in.Cursor, "0"), 10, 30)
		if err != nil {
			return Runs{}, huma.Error422UnprocessableEntity("the cursor is not one that a page returned")
		}
		limit, limits := cmp.Or(in.Limit, 100), r.limits()
		runs, err := r.Gate.Runs(ctx, caller, int(offset), limit)
		var page Runs
		for _, run := range runs {
			page.Runs = append(page.Runs, Run{run, limits})
		}
		if len(runs) == limit {
			page.Next = strconv.Itoa(int(offset) + limit)
		}
		return page, err
	})

	Handle(r.api, Op("GET /v1/runs/{id}", "getRun", "Get a run's taint and budgets"),
		func(ctx context.Context, caller countersign.Caller, in *ByID) (Run, error) {
			return r.run(ctx, caller, in.ID, nil)
		})

	op := Op("GET /v1/runs/{id}/calls", "listRunCalls", "List the calls of a run and its family")
	op.Description = "Each call has the start of its result as result_text. GET /v1/calls/{id} has the whole."
	Handle(r.api, op, func(ctx context.Context, caller countersign.Caller, in *struct {
		ByID
		Page
	},
	) (Timeline, error) {
		records, next, err := r.Gate.Records(ctx, caller, countersign.Query{Run: in.ID, Before: in.Cursor, Limit: in.Limit})
		page := Timeline{Next: next}
		for _, record := range records {
			call := callOf(record)
			call.Result, call.ResultText = nil, fmt.Sprintf("%.2000s", call.ResultText)
			page.Calls = append(page.Calls, call)
		}
		return page, err
	})

	r.reset()
}

// Stops lists the stop switches that are on for tenants and for everything.
type Stops struct {
	Stops []countersign.Stop `json:"stops"`
}

// A Switch turns a stop switch on or off. It names exactly one of run, tenant and all.
type Switch struct {
	On     bool   `json:"on"`
	Run    string `json:"run,omitempty"`
	Tenant string `json:"tenant,omitempty"`
	All    bool   `json:"all,omitzero"`
	Reason string `json:"reason,omitempty"`
}

func (r routes) stops() {
	list := func(ctx context.Context, caller countersign.Caller, _ *struct{}) (Stops, error) {
		stops, err := r.Gate.Stops(ctx, caller)
		return Stops{stops}, err
	}
	Handle(r.api, Op("GET /v1/stops", "listStops", "List the stop switches that are on; a run's own is in the run"), list)

	Handle(r.api, Op("POST /v1/stops", "setStop", "Turn a stop switch on or off"),
		func(ctx context.Context, caller countersign.Caller, in *struct{ Body Switch }) (Stops, error) {
			s := in.Body
			if s.All == (s.Run != "" || s.Tenant != "") || s.Run != "" && s.Tenant != "" {
				return Stops{}, huma.Error422UnprocessableEntity("give exactly one of run, tenant and all")
			}
			if err := r.Gate.SetStop(ctx, caller, countersign.Stop{Run: s.Run, Tenant: s.Tenant, Reason: s.Reason}, s.On); err != nil {
				return Stops{}, err
			}
			return list(ctx, caller, nil)
		})
}
