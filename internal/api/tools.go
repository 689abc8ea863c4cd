package api

import (
	"cmp"
	"context"
	"time"

	"github.com/countersign-dev/countersign"
)

// ServerHealth is how one MCP server is doing. Its text is the server's own.
type ServerHealth struct {
	Name     string    `json:"name"`
	State    string    `json:"state" enum:"starting,up,down"`
	Since    time.Time `json:"since"`
	Protocol string    `json:"protocol,omitempty"`
	Tools    int       `json:"tools"`
	Restarts int       `json:"restarts"`
	Error    string    `json:"error,omitempty"`
	Stderr   string    `json:"stderr,omitempty" doc:"The end of what a failed process wrote there."`
}

// Catalog is every tool, disabled and held ones too, and the servers behind them.
type Catalog struct {
	Tools   []countersign.ToolInfo `json:"tools"`
	Servers []ServerHealth         `json:"servers"`
}

// An Acceptance releases a tool whose definition has changed.
type Acceptance struct {
	Digest string `json:"digest" doc:"The digest of the new definition, as it was shown."`
}

// A Trial is a call to judge and not to run.
type Trial struct {
	Tool string `json:"tool"`
	ArgumentsOrText
	Caller      string `json:"caller,omitempty" doc:"The agent of your tenant that would make the call."`
	Tainted     bool   `json:"tainted,omitzero" doc:"Suppose that the run has read untrusted content."`
	Private     bool   `json:"private,omitzero" doc:"Suppose that the run has seen private data."`
	UserRequest string `json:"user_request,omitempty" doc:"Suppose that the user asked this."`
}

func (r routes) tools() {
	Handle(r.api, Op("GET /v1/tools", "listTools", "List every tool with its risk, fault or change, and each server's health"),
		func(_ context.Context, caller countersign.Caller, _ *struct{}) (Catalog, error) {
			return Catalog{r.Gate.Tools(caller), r.Servers()}, nil
		})

	Handle(r.api, Op("POST /v1/tools/{name}/accept", "acceptToolChange", "Release a tool whose definition has changed"),
		func(ctx context.Context, caller countersign.Caller, in *struct {
			Name string `path:"name"`
			Body Acceptance
		},
		) (Done, error) {
			if err := r.Gate.AcceptChange(ctx, caller, in.Name, in.Body.Digest); err != nil {
				return Done{}, err
			}
			r.ToolsChanged()
			return Done{true}, nil
		})

	op := carrying(Op("POST /v1/explain", "explainCall", "Get the verdict that a call would have, without running it"))
	op.Description = "Grants, ownership look-ups, previews, stop switches and daily totals play no part. The status is empty for a call that would run."
	Handle(r.api, op, func(_ context.Context, viewer countersign.Caller, in *struct{ Body Trial }) (Call, error) {
		t := in.Body
		arguments, err := t.value()
		if err != nil {
			return Call{}, err
		}
		agent, ok := r.Caller(viewer.Tenant, t.Caller)
		if !ok {
			agent = countersign.Caller{Name: cmp.Or(t.Caller, "agent"), Tenant: viewer.Tenant, Roles: []countersign.Role{countersign.Agent}}
		}
		situation := countersign.Situation{Tainted: t.Tainted, Private: t.Private, Request: t.UserRequest}
		return callOf(r.Gate.Explain(agent, countersign.Call{Tool: t.Tool, Arguments: arguments}, situation)), nil
	})
}
