package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"reflect"
	"strconv"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/auth"
)

// A CallRequest asks for a tool to be run.
type CallRequest struct {
	Run            string          `json:"run,omitempty" doc:"The run's id. Default: the caller's standing run."`
	Tool           string          `json:"tool"`
	Arguments      json.RawMessage `json:"arguments,omitzero" doc:"A JSON object. The tool gets it as it is written here."`
	IdempotencyKey string          `json:"idempotency_key,omitempty" doc:"A repeat with the same key gets the first call's result."`
	Preview        bool            `json:"preview,omitzero" doc:"Only say what the call would do. It needs no approval."`
}

func (c *CallRequest) raw(name string) *json.RawMessage { return only(name, "arguments", &c.Arguments) }

func only(name, wanted string, raw *json.RawMessage) *json.RawMessage {
	if name == wanted {
		return raw
	}
	return nil
}

// Tools is a list of tools.
type Tools struct {
	Tools []countersign.ToolInfo `json:"tools"`
}

type callInput struct {
	Run  string `header:"Countersign-Run" doc:"The run, if the body names none."`
	Key  string `header:"Idempotency-Key" doc:"The idempotency key, if the body has none."`
	Body CallRequest
}

func (r routes) calls() {
	op := carrying(Op("POST /v1/calls", "call", "Call a tool"))
	op.Description = "Answers 200 for every status, and does not wait for a person."
	op.Responses = map[string]*huma.Response{"200": {Description: "OK", Content: map[string]*huma.MediaType{
		"application/json": {Schema: r.api.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[countersign.Result](), true, "")},
	}}}
	huma.Register(r.api, op, func(_ context.Context, in *callInput) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(ctx huma.Context) { r.call(ctx, in) }}, nil
	})

	Handle(r.api, Op("GET /v1/calls/{id}", "getResult", "Get the result of an earlier call"),
		func(ctx context.Context, caller countersign.Caller, in *Waiting) (countersign.Result, error) {
			wait, err := in.wait()
			if err != nil {
				return countersign.Result{}, err
			}
			return r.Gate.Result(ctx, caller, in.ID, wait)
		})

	Handle(r.api, Op("GET /v1/tools", "listTools", "List the tools that the caller may use"),
		func(ctx context.Context, caller countersign.Caller, _ *struct{}) (Tools, error) {
			r.Ready(ctx)
			return Tools{r.Gate.Tools(caller)}, nil
		})
}

// call writes the answer from inside the gate, which keeps a write's result for
// a retry until it knows that the answer has left.
func (r routes) call(hctx huma.Context, in *callInput) {
	ctx := hctx.Context()
	_, w := humago.Unwrap(hctx)
	written := false
	write := func(result countersign.Result) error {
		var body bytes.Buffer
		body.Grow(len(result.Result) + 512)
		if err := cmp.Or(ctx.Err(), marshal(&body, result)); err != nil {
			return err
		}
		written = true
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Length", strconv.Itoa(body.Len()))
		if _, err := w.Write(body.Bytes()); err != nil {
			return err
		}
		return http.NewResponseController(w).Flush()
	}
	caller := auth.From(ctx)
	if _, _, known := r.Gate.Tool(caller, in.Body.Tool); !known {
		r.Ready(ctx) // its server may be starting
	}
	result, err := r.Gate.Call(ctx, caller, countersign.Call{
		Run: cmp.Or(in.Body.Run, in.Run), Tool: in.Body.Tool, Arguments: in.Body.Arguments,
		IdempotencyKey: cmp.Or(in.Body.IdempotencyKey, in.Key), Preview: in.Body.Preview, Deliver: write,
	})
	if err == nil && !written {
		err = write(result)
	}
	if err != nil && !written {
		problem := Problem(ctx, err)
		_ = huma.WriteErr(r.api, hctx, problem.GetStatus(), problem.Error())
	}
}
