package countersign

import (
	"cmp"
	"context"
	"crypto/hmac"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/policy"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

// A Grant is authority given ahead of time for calls to one tool. A deny rule
// beats it.
type Grant struct {
	// Tool is required.
	Tool string `json:"tool"`
	// Caller is the agent's name, and Run the run's id. One is required.
	Caller string `json:"caller,omitempty"`
	Run    string `json:"run,omitempty"`
	// User is the person for whom the agent must be acting. It may be left out
	// only with a Run.
	User string `json:"user,omitempty"`
	// Arguments is a JSON object whose members a call must have, with equal
	// values. If it is set, a call may have no destination in another argument.
	Arguments json.RawMessage `json:"arguments,omitzero"`
	// Exact allows no other arguments at all.
	Exact bool `json:"exact,omitzero"`
	// When is a CEL condition on the call.
	When string `json:"when,omitempty"`
	// DespiteTaint lets the grant count for a risky call in a tainted run.
	DespiteTaint bool `json:"despite_taint,omitzero"`
	// Uses is how many calls are left. It defaults to one.
	Uses int `json:"uses"`
	// Expires defaults to an hour from now, and is at most 30 days away.
	Expires time.Time `json:"expires,omitzero"`

	// The gate sets the rest.
	ID     string `json:"id,omitempty"`
	Tenant string `json:"tenant,omitempty"`
	By     string `json:"by,omitempty"`
	// ByApprover says that By is a person rather than a harness.
	ByApprover bool `json:"by_approver,omitzero"`
	// Call is the call whose approval brought the grant, if one did.
	Call string `json:"call,omitempty"`
}

const (
	grantKind     = "grant"
	maxGrantLife  = 30 * 24 * time.Hour
	maxGrantBytes = 1 << 20
	// grantsConsulted bounds the grants of one run, and of one caller, that a
	// call is matched against. The newest count.
	grantsConsulted = 256
	// allowForUses caps a grant that comes with an approval.
	allowForUses = 100
	// clockSlack is how far a clock may be corrected with no effect on grants.
	clockSlack = time.Minute
)

// signedGrant is a grant as it is stored. One that was written or changed
// without the store's key is ignored.
type signedGrant struct {
	Grant     []byte `json:"grant"`
	Signature []byte `json:"signature"`
	// Written shows when the clock has since been set back, which must not give
	// the grant a longer life.
	Written time.Time `json:"written,omitzero"`
}

func grantScope(tenant, caller, run string) string {
	if run != "" {
		return run
	}
	return hashOf(tenant, caller)
}

func (g *Gate) putGrant(tx ledger.Tx, grant *Grant) error {
	body, err := encode(grant)
	if err != nil {
		return err
	}
	doc := ledger.Doc{Kind: grantKind, ID: grant.ID, Scope: grantScope(grant.Tenant, grant.Caller, grant.Run), Expires: grant.Expires}
	return ledger.Put(tx, doc, signedGrant{body, g.sign(grantKind, string(body)), g.store.Now()})
}

// openGrant returns a stored grant if it is genuine and in force.
func (g *Gate) openGrant(doc *ledger.Doc, err error) (*Grant, error) {
	signed, err := ledger.Decode[signedGrant](doc, err)
	if signed == nil || !hmac.Equal(signed.Signature, g.sign(grantKind, string(signed.Grant))) || signed.Written.Sub(g.store.Now()) > clockSlack {
		return nil, err
	}
	grant := new(Grant)
	if err := json.Unmarshal(signed.Grant, grant); err != nil || grant.ID != doc.ID || !g.store.Now().Before(grant.Expires) {
		return nil, err
	}
	return grant, nil
}

// Grant issues a grant in the issuer's tenant: a harness when the user has asked
// for the action, or an approver.
func (g *Gate) Grant(ctx context.Context, issuer Caller, grant Grant) (Grant, error) {
	if err := need(issuer, Harness, Approver); err != nil {
		return Grant{}, err
	}
	grant.Tenant, grant.Call = issuer.Tenant, ""
	if grant.Run != "" {
		run, err := g.Run(ctx, issuer, grant.Run)
		if err != nil {
			return Grant{}, err
		}
		grant.Tenant = run.Caller.Tenant
	}
	if err := g.completeGrant(issuer, &grant); err != nil {
		return Grant{}, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return grant, g.store.Update(ctx, nil, func(tx ledger.Tx) error { return g.issue(tx, issuer, &grant) })
}

func (g *Gate) completeGrant(issuer Caller, grant *Grant) error {
	now := g.store.Now()
	grant.ID, grant.By, grant.ByApprover = g.store.NewID("grant_"), issuer.Name, issuer.Has(Approver)
	grant.User, grant.Uses = cmp.Or(issuer.User, grant.User), cmp.Or(grant.Uses, 1)
	if grant.Expires.IsZero() {
		grant.Expires = now.Add(time.Hour)
	}
	switch {
	case grant.Tool == "" || grant.Caller == "" && grant.Run == "":
		return errors.New("a grant needs a tool, and a run or a caller")
	case grant.Uses < 0:
		return fmt.Errorf("a grant cannot have %d uses", grant.Uses)
	case !grant.Expires.After(now) || grant.Expires.Sub(now) > maxGrantLife:
		return fmt.Errorf("a grant must expire within the next %d days", maxGrantLife/(24*time.Hour))
	case len(grant.Arguments) > maxGrantBytes:
		return fmt.Errorf("a grant's arguments have at most %d bytes", maxGrantBytes)
	}
	if grant.Exact && grant.Arguments == nil {
		grant.Arguments = []byte("{}")
	}
	if grant.Arguments != nil {
		if _, err := strictjson.Object(grant.Arguments); err != nil {
			return fmt.Errorf("the grant's arguments: %w", err)
		}
		// Calls are compared as scrubbed, which keeps secrets out of the store.
		grant.Arguments = g.settings.Load().scrubber.For(grant.Tool).JSON(strictjson.Compact(grant.Arguments))
	}
	if grant.When != "" {
		_, err := policy.Condition(grant.When)
		return err
	}
	return nil
}

func (g *Gate) issue(tx ledger.Tx, issuer Caller, grant *Grant) error {
	entry := g.grantEvent("grant", issuer, grant)
	scope, err := encode(grant)
	if err != nil {
		return err
	}
	entry.Arguments, entry.ArgumentsCut = boundArguments(g.ScrubJSON(scope))
	audited(tx, entry)
	return g.putGrant(tx, grant)
}

// grantLike returns the grant of "allow calls like this for a while". It keeps
// the call's destinations. Where the effect of other arguments cannot be told,
// as in a script or an overridden block, it keeps them all.
func (g *Gate) grantLike(approver Caller, rec *ledger.Call, approval Approval) (*Grant, error) {
	if rec.Signers != nil && !rec.Approved([]string{approver.Name}, rec.Caller) {
		return nil, fmt.Errorf("%w: the rule %s needs more than your approval for each call", ErrInvalid, rec.Rule)
	}
	grant := &Grant{
		Tenant: rec.Caller.Tenant, Caller: rec.Caller.Name, User: rec.Caller.User, Run: rec.Run, Tool: rec.Tool, Call: rec.ID,
		DespiteTaint: rec.Taint != nil, Uses: allowForUses, Expires: g.store.Now().Add(approval.AllowFor),
	}
	members, err := strictjson.Split(rec.Arguments)
	if err != nil {
		return nil, err
	}
	switch t := g.registry.find(rec.Tool); {
	case rec.Script != "":
		members = slices.DeleteFunc(members, func(m strictjson.Member) bool { return m.Name != rec.Script })
	case t == nil || rec.Advisory || rec.Rule == policy.RuleUndeclared || t.Risk != rec.Risk:
		grant.Exact = true
	default:
		members = slices.DeleteFunc(members, func(m strictjson.Member) bool {
			return !slices.ContainsFunc(t.Destinations, func(path string) bool { return topLevel(path) == m.Name })
		})
		grant.When = fmt.Sprintf("risk == %q", rec.Risk)
	}
	grant.Arguments = members.Append(nil)
	if err := g.completeGrant(approver, grant); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return grant, nil
}

func (g *Gate) spendGrant(tx ledger.Tx, id string) error {
	grant, err := g.openGrant(tx.Doc(grantKind, id))
	if grant == nil {
		return cmp.Or(err, errStale)
	}
	tx.Sync()
	grant.Uses--
	if grant.Uses > 0 {
		return g.putGrant(tx, grant)
	}
	tx.DeleteDoc(grantKind, id)
	return nil
}

func (grant *Grant) within(viewer Caller) bool {
	return oversees(viewer, Caller{Tenant: grant.Tenant, User: grant.User})
}

// Revoke ends a grant. No call that starts afterwards can use it, on any node.
func (g *Gate) Revoke(ctx context.Context, caller Caller, id string) error {
	if err := need(caller, Harness, Approver, Admin); err != nil {
		return err
	}
	missing := fmt.Errorf("%w: there is no grant %.80q in force", ErrNotFound, id)
	if !wellFormed(id) {
		return missing
	}
	return g.store.Update(ctx, []string{id}, func(tx ledger.Tx) error {
		grant, err := g.openGrant(tx.Doc(grantKind, id))
		if grant == nil || !grant.within(caller) {
			return cmp.Or(err, missing)
		}
		tx.DeleteDoc(grantKind, id)
		audited(tx, g.grantEvent("grant-revoked", caller, grant))
		return nil
	})
}

// Grants lists the newest 1000 grants in force that the caller oversees.
func (g *Gate) Grants(ctx context.Context, caller Caller) ([]Grant, error) {
	const most = 1000
	if err := need(caller, Harness, Approver, Admin); err != nil {
		return nil, err
	}
	grants := []Grant{}
	for grant, err := range g.grantsIn(ctx, ledger.DocQuery{AnyScope: true, Limit: most}) {
		if err != nil {
			return nil, err
		}
		if grant.within(caller) {
			grants = append(grants, *grant)
		}
		if len(grants) == most {
			break
		}
	}
	return grants, nil
}

// grantsIn yields the grants in force that query selects, the newest first. Its
// Limit is the size of a page.
func (g *Gate) grantsIn(ctx context.Context, query ledger.DocQuery) iter.Seq2[*Grant, error] {
	query.Kind = grantKind
	return func(yield func(*Grant, error) bool) {
		for more := true; more; {
			docs, err := g.store.Docs(ctx, query)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, doc := range docs {
				query.Before = doc.ID
				if grant, err := g.openGrant(doc, nil); (grant != nil || err != nil) && !yield(grant, err) {
					return
				}
			}
			more = len(docs) == query.Limit
		}
	}
}
