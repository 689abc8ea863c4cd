package api

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/danielgtaylor/huma/v2"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

// An Outcome is how a call that its caller ran has ended.
type Outcome struct {
	Status string          `json:"status" enum:"ok,error,unknown" doc:"error if the tool failed; unknown if it may or may not have taken effect, which a person then settles."`
	Text   string          `json:"text,omitempty" doc:"What the tool returned, or why it failed."`
	Data   json.RawMessage `json:"data,omitzero" doc:"Structured output."`
	Result json.RawMessage `json:"result,omitzero" doc:"A whole result in MCP's shape, in place of text and data."`
}

func (o *Outcome) raw(name string) *json.RawMessage {
	if name == "data" {
		return &o.Data
	}
	return only(name, "result", &o.Result)
}

func (r routes) hosted() {
	op := Op("POST /v1/calls/{id}/claim", "claimCall", "Claim an approved call to a tool that the caller runs")
	op.Description = "If the answer has claimed: true, run the tool with the answer's arguments and report its outcome. That happens once for a call."
	Handle(r.api, op, func(ctx context.Context, caller countersign.Caller, in *Waiting) (countersign.Result, error) {
		wait, err := in.wait()
		if err == nil && wait > 0 {
			_, err = r.Gate.Result(ctx, caller, in.ID, wait)
		}
		// A claim whose answer nobody reads would leave the outcome unknown.
		if err = errors.Join(err, ctx.Err()); err != nil {
			return countersign.Result{}, err
		}
		return r.Gate.Claim(ctx, caller, in.ID)
	})

	Handle(r.api, carrying(Op("POST /v1/calls/{id}/outcome", "reportOutcome", "Report a claimed call's outcome, and get what the model may see")),
		func(ctx context.Context, caller countersign.Caller, in *struct {
			ByID
			Body Outcome
		},
		) (countersign.Result, error) {
			o := in.Body
			out := countersign.Output{Text: o.Text, Failed: o.Status == "error", Result: o.Result}
			if o.Data != nil {
				out.Data = o.Data
			}
			var failure error
			switch o.Status {
			case "unknown":
				failure = errors.Join(countersign.ErrUnknown, errors.New(o.Text))
			case "ok", "error":
			default:
				return countersign.Result{}, huma.Error422UnprocessableEntity("status must be ok, error or unknown")
			}
			if o.Result != nil {
				members, err := strictjson.Split(o.Result)
				if err != nil || o.Text != "" || o.Data != nil {
					return countersign.Result{}, huma.Error422UnprocessableEntity("result must be an object in MCP's shape, and comes without text and data")
				}
				if out.Failed {
					out.Result = members.Set("isError", []byte("true")).Append(nil)
				}
			}
			return r.Gate.Report(ctx, caller, in.ID, out, failure)
		})
}
