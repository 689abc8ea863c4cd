package api

import (
	"context"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/policy"
)

// An Input is what reaches the model other than a tool's result.
type Input struct {
	UserRequest    string `json:"user_request,omitempty" doc:"The user's own words. Destinations in them are vouched for."`
	UntrustedInput string `json:"untrusted_input,omitempty" doc:"The name of content from a stranger, such as an upload. It taints the run."`
	Private        bool   `json:"private,omitzero" doc:"The model has been shown private data."`
}

func (in Input) forGate() countersign.Input {
	return countersign.Input{Request: in.UserRequest, Untrusted: in.UntrustedInput, Private: in.Private}
}

// A RunRequest opens a run.
type RunRequest struct {
	Input
	Parent string `json:"parent,omitempty" doc:"Makes the run a child, which shares its family's taint."`
	Name   string `json:"name,omitempty" doc:"The harness's own name for the conversation. Opening a name again returns the same run."`
	Agent  string `json:"agent,omitempty" doc:"The only agent that may use the run."`
}

// ModelUsage is what a model's turn costs.
type ModelUsage struct {
	Tokens  int64   `json:"tokens,omitzero"`
	Cost    float64 `json:"cost,omitzero" doc:"In the unit of budgets.spend."`
	Reserve bool    `json:"reserve,omitzero" doc:"Ask before the turn: 429, and nothing counted, if it would pass a budget. Report the difference afterwards; it may be negative."`
}

// OfRun is the input of a harness's operation on a run.
type OfRun struct {
	ID string `path:"id" doc:"A run's id, or standing for the caller's standing run."`
}

func (r OfRun) id() string {
	if r.ID == "standing" {
		return ""
	}
	return r.ID
}

func (r routes) harness() {
	Handle(r.api, Op("POST /v1/runs", "openRun", "Open a run"),
		func(ctx context.Context, caller countersign.Caller, in *struct{ Body *RunRequest }) (countersign.Run, error) {
			var opts countersign.RunOptions
			if b := in.Body; b != nil {
				opts = countersign.RunOptions{Input: b.forGate(), Parent: b.Parent, Name: b.Name, Agent: b.Agent}
			}
			return r.Gate.OpenRun(ctx, caller, opts)
		})

	Handle(r.api, Op("GET /v1/runs/{id}", "getRun", "Get a run's taint and budgets"),
		func(ctx context.Context, caller countersign.Caller, in *OfRun) (Run, error) {
			return r.run(ctx, caller, in.id(), nil)
		})

	Handle(r.api, Op("POST /v1/runs/{id}/input", "tellRun", "State the user's request, or mark input as untrusted"),
		func(ctx context.Context, caller countersign.Caller, in *struct {
			OfRun
			Body Input
		},
		) (Run, error) {
			return r.run(ctx, caller, in.id(), r.Gate.Tell(ctx, caller, in.id(), in.Body.forGate()))
		})

	Handle(r.api, Op("POST /v1/runs/{id}/usage", "chargeRun", "Count a model's tokens and cost"),
		func(ctx context.Context, caller countersign.Caller, in *struct {
			OfRun
			Body ModelUsage
		},
		) (Run, error) {
			text, refund := strings.CutPrefix(strconv.FormatFloat(in.Body.Cost, 'g', -1, 64), "-")
			cost, err := policy.ParseAmount(text)
			if err != nil {
				return Run{}, huma.Error422UnprocessableEntity("cost: " + err.Error())
			}
			if refund {
				cost = -cost
			}
			usage := countersign.Usage{Tokens: in.Body.Tokens, Cost: cost, Reserve: in.Body.Reserve}
			return r.run(ctx, caller, in.id(), r.Gate.Charge(ctx, caller, in.id(), usage))
		})

	Handle(r.api, Op("POST /v1/runs/{id}/stop", "stopRun", "Deny a run's calls until a person lifts the stop"),
		func(ctx context.Context, caller countersign.Caller, in *struct {
			OfRun
			Body *Why
		},
		) (Run, error) {
			run, err := r.Gate.Run(ctx, caller, in.id())
			if err != nil {
				return Run{}, err
			}
			stop := countersign.Stop{Run: run.ID}
			if in.Body != nil {
				stop.Reason = in.Body.Reason
			}
			return r.run(ctx, caller, run.ID, r.Gate.SetStop(ctx, caller, stop, true))
		})

	r.reset()
}

// Why gives a reason, for the record.
type Why struct {
	Reason string `json:"reason,omitempty"`
}
