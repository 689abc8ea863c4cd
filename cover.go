package countersign

import (
	"context"
	"slices"
	"sync"

	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/policy"
	"github.com/countersign-dev/countersign/internal/shell"
	"github.com/countersign-dev/countersign/internal/strictjson"
	"github.com/countersign-dev/countersign/internal/taint"
)

// grants returns the grants whose scope covers the call, the oldest first.
func (a *attempt) grants(ctx context.Context) ([]policy.Grant, error) {
	var covering []policy.Grant
	caller := a.rec.Caller
	// Grants are stored scrubbed, so that is how the call is compared.
	scrubbed := sync.OnceValues(func() (map[string]any, error) { return strictjson.Object(a.rec.Arguments) })
	for _, run := range [...]string{"", a.rec.Run} {
		docs, err := a.gate.store.Docs(ctx, ledger.DocQuery{Kind: grantKind, Scope: grantScope(caller.Tenant, caller.Name, run), Limit: grantsConsulted})
		if err != nil {
			return nil, err
		}
		for _, doc := range docs {
			grant, err := a.gate.openGrant(doc, nil)
			if err != nil {
				return nil, err
			}
			if grant != nil && a.covered(grant, scrubbed) {
				covering = append(covering, policy.Grant{ID: grant.ID, DespiteTaint: grant.DespiteTaint})
				if grant.ByApprover {
					covering[len(covering)-1].Approver = grant.By
				}
			}
		}
	}
	slices.Reverse(covering)
	return covering, nil
}

// covers reports whether the grant is for this caller, run and tool.
func (grant *Grant) covers(caller Caller, run, tool string) bool {
	anyUser := grant.User == "" && grant.Run != ""
	return grant.Tenant == caller.Tenant && grant.Tool == tool &&
		(grant.Caller == "" || grant.Caller == caller.Name) &&
		(grant.Run == "" || grant.Run == run) &&
		(anyUser || grant.User == caller.User)
}

// pins reports whether args have all that the grant pins, and no destination
// besides.
func (a *attempt) pins(grant *Grant, args map[string]any) bool {
	pinned, _ := strictjson.Object(grant.Arguments) // checked when issued
	if grant.Exact && len(args) != len(pinned) {
		return false
	}
	for name, want := range pinned {
		if got, ok := args[name]; !ok || strictjson.Sum(got) != strictjson.Sum(want) {
			return false
		}
	}
	for _, path := range a.tool.Destinations {
		if !slices.Equal(taint.Values(args, path), taint.Values(pinned, path)) {
			return false
		}
	}
	_, scriptPinned := pinned[a.tool.Shell]
	return scriptPinned || !slices.ContainsFunc(a.in.Commands, func(c shell.Command) bool { return len(c.Destinations) > 0 })
}

// covered reports whether the call is within the grant's whole scope.
func (a *attempt) covered(grant *Grant, scrubbed func() (map[string]any, error)) bool {
	if !grant.covers(a.rec.Caller, a.rec.Run, a.rec.Tool) {
		return false
	}
	if grant.Arguments != nil {
		if args, err := scrubbed(); err != nil || !a.pins(grant, args) {
			return false
		}
	}
	if grant.When == "" {
		return true
	}
	when, err := policy.Condition(grant.When)
	if err != nil {
		return false
	}
	holds, _ := when.Holds(&a.in) // an error is a no
	return holds
}
