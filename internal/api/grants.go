package api

import (
	"context"
	"time"

	"github.com/countersign-dev/countersign"
)

// A GrantRequest gives authority ahead of time. It needs a run or a caller.
type GrantRequest struct {
	Tool   string `json:"tool"`
	Run    string `json:"run,omitempty"`
	Caller string `json:"caller,omitempty" doc:"The agent's name."`
	User   string `json:"user,omitempty" doc:"The person for whom the agent must be acting."`
	ArgumentsOrText
	Exact        bool   `json:"exact,omitzero" doc:"Allow no arguments but those given."`
	When         string `json:"when,omitempty" doc:"A CEL condition on the call."`
	DespiteTaint bool   `json:"despite_taint,omitzero" doc:"Count in a tainted run too."`
	Uses         int    `json:"uses,omitzero" doc:"Default: 1."`
	ExpiresIn    string `json:"expires_in,omitempty" doc:"Such as 10m. Default: 1h. At most 30d."`
}

// A Grant is a grant in force.
type Grant struct {
	countersign.Grant
	ArgumentsText string `json:"arguments_text,omitempty" doc:"The arguments as exact JSON text."`
}

// Grants lists the newest 1000 grants in force.
type Grants struct {
	Grants []Grant `json:"grants"`
}

func (r routes) grants() {
	Handle(r.api, Op("GET /v1/grants", "listGrants", "List the grants in force"), func(ctx context.Context, caller countersign.Caller, _ *struct{}) (Grants, error) {
		grants, err := r.Gate.Grants(ctx, caller)
		var list Grants
		for _, grant := range grants {
			list.Grants = append(list.Grants, Grant{grant, string(grant.Arguments)})
		}
		return list, err
	})

	Handle(r.api, carrying(Op("POST /v1/grants", "issueGrant", "Allow calls ahead of time")),
		func(ctx context.Context, caller countersign.Caller, in *struct{ Body GrantRequest }) (Grant, error) {
			g := in.Body
			grant := countersign.Grant{Tool: g.Tool, Run: g.Run, Caller: g.Caller, User: g.User, Exact: g.Exact, When: g.When, DespiteTaint: g.DespiteTaint, Uses: g.Uses}
			life, err := duration("expires_in", g.ExpiresIn)
			if err != nil {
				return Grant{}, err
			}
			if g.ExpiresIn != "" {
				grant.Expires = time.Now().Add(life)
			}
			if grant.Arguments, err = g.value(); err != nil {
				return Grant{}, err
			}
			grant, err = r.Gate.Grant(ctx, caller, grant)
			return Grant{grant, string(grant.Arguments)}, err
		})

	Handle(r.api, Op("DELETE /v1/grants/{id}", "revokeGrant", "End a grant"), func(ctx context.Context, caller countersign.Caller, in *ByID) (Done, error) {
		return Done{true}, r.Gate.Revoke(ctx, caller, in.ID)
	})
}
