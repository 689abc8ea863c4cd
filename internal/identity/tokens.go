package identity

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/api"
	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/auth"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/ledger"
)

// A token is two kinds of document: a holder under its name, and the caller under
// the hash of each secret that works, so that a request costs one read. No node
// caches them, which is why a revocation holds on the next request.
const (
	holderKind  = "token"
	secretKind  = "token-secret" //nolint:gosec // a kind of document
	tokenPrefix = "cst_"         // which the scrubber knows
	maxOverlap  = 30 * 24 * time.Hour
)

// A Token describes a stored token.
type Token struct {
	countersign.Caller
	By      string    `json:"by" doc:"The admin who created it."`
	Created time.Time `json:"created"`
	Rotated time.Time `json:"rotated,omitzero"`
	Expires time.Time `json:"expires,omitzero"`
	Secret  string    `json:"token,omitempty" doc:"The bearer token. It is given once, on creation or rotation."`
}

type holder struct {
	Token
	// Current and Previous are the ids of its secrets.
	Current  string `json:"current"`
	Previous string `json:"previous,omitempty"`
}

func secretID(hash auth.Hash) string { return hex.EncodeToString(hash[:]) }

func holderID(tenant, name string) string { return fmt.Sprintf("%q%q", tenant, strings.ToLower(name)) }

func (d *Directory) stored(ctx context.Context, tenant, name string) (*holder, error) {
	return ledger.Decode[holder](d.Store.Doc(ctx, holderKind, holderID(tenant, name)))
}

// A TokenRequest describes a new token.
type TokenRequest struct {
	Name      string             `json:"name" doc:"Letters, digits, dots, dashes and underscores."`
	Tenant    string             `json:"tenant,omitempty" doc:"Default: the admin's own."`
	Roles     []countersign.Role `json:"roles" doc:"Any of agent and harness, or any of approver and admin."`
	User      string             `json:"user,omitempty" doc:"The person for whom it acts. With * an agent names one in each request."`
	Tools     []string           `json:"tools,omitzero" doc:"The only tools that it sees; * stands for any text."`
	ExpiresIn string             `json:"expires_in,omitempty" doc:"Such as 90d. Default: never."`
}

// A Rotation replaces a token's secret.
type Rotation struct {
	Overlap   string `json:"overlap,omitempty" doc:"How long the old secret still works, up to 30d. Default: not at all."`
	ExpiresIn string `json:"expires_in,omitempty" doc:"Default: the token expires when it would have."`
}

// Tokens lists the stored tokens.
type Tokens struct {
	Tokens []Token `json:"tokens"`
}

// Named is the input of an operation on one token.
type Named struct {
	Name   string `path:"name"`
	Tenant string `query:"tenant" doc:"Default: the admin's own."`
}

func invalid(err error) error { return fmt.Errorf("%w: %w", countersign.ErrInvalid, err) }

// after returns the time that lies a written duration ahead, or else otherwise.
func (d *Directory) after(text string, otherwise time.Time) (time.Time, error) {
	if text == "" {
		return otherwise, nil
	}
	span, err := config.ParseDuration(text)
	if err == nil && span <= 0 {
		err = fmt.Errorf("%s is no time at all; give a longer one, or leave it out", text)
	}
	if err != nil {
		return time.Time{}, invalid(err)
	}
	return d.Store.Now().Add(span), nil
}

func (d *Directory) checkNew(ctx context.Context, c *countersign.Caller) (err error) {
	odd := func(r rune) bool {
		return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-", r)
	}
	switch {
	case strings.Trim(c.Name, ".") == "" || len(c.Name) > 64 || strings.ContainsFunc(c.Name, odd):
		return errors.New("a token's name has 1 to 64 letters, digits, dots, dashes and underscores, so that it cannot pose as one from a provider")
	case strings.EqualFold(c.Name, chatAgent) || d.Listed.Roles(c.Tenant, c.Name) != nil:
		return fmt.Errorf("the server already has a caller named %s; choose another name", c.Name)
	case len(c.Roles) == 0:
		return errors.New("a token needs a role: agent, harness, approver or admin")
	case c.User == config.AnyUser && c.Has(countersign.Approver, countersign.Admin):
		return errors.New("only an agent or a harness can name its user")
	case c.User != "" && c.User != config.AnyUser:
		c.User, err = d.person(ctx, c.Tenant, c.User)
	}
	return cmp.Or(err, checkName(c.Tenant), c.Check())
}

// change runs a step on a token's holder, or on nil, and puts it on record.
func (d *Directory) change(ctx context.Context, admin countersign.Caller, event string, which Named, step func(ledger.Tx, *holder) (Token, error)) (token Token, err error) {
	tenant := cmp.Or(which.Tenant, admin.Tenant)
	id := holderID(tenant, which.Name)
	err = d.Store.Update(ctx, []string{id}, func(tx ledger.Tx) error {
		held, err := ledger.Decode[holder](tx.Doc(holderKind, id))
		if err != nil {
			return err
		}
		if held == nil && event != "token-created" {
			return fmt.Errorf("%w: the tenant %.80q has no stored token named %.80q; a caller in the config is changed there", countersign.ErrNotFound, tenant, which.Name)
		}
		if token, err = step(tx, held); err != nil {
			return err
		}
		tx.Append(&audit.Entry{
			Time: d.Store.Now(), Event: event, Tenant: tenant, Caller: admin.Name, User: token.User,
			Reason: fmt.Sprintf("the token of %s, with the roles %v", token.Name, token.Roles),
		})
		tx.Sync()
		return nil
	})
	return token, err
}

// issue saves a holder with a new secret, and returns the only copy of that.
func issue(tx ledger.Tx, held holder) (Token, error) {
	token := held.Token
	token.Secret = tokenPrefix + rand.Text()
	held.Current = secretID(auth.Sum(token.Secret))
	return token, errors.Join(
		ledger.Put(tx, ledger.Doc{Kind: secretKind, ID: held.Current, Expires: held.Expires}, held.Caller),
		ledger.Put(tx, ledger.Doc{Kind: holderKind, ID: holderID(held.Tenant, held.Name), Expires: held.Expires}, held))
}

func (held *holder) dropSecrets(tx ledger.Tx) {
	tx.DeleteDoc(secretKind, held.Current)
	if held.Previous != "" {
		tx.DeleteDoc(secretKind, held.Previous)
	}
}

func (d *Directory) create(ctx context.Context, admin countersign.Caller, in *struct{ Body TokenRequest }) (_ Token, err error) {
	r := in.Body
	token := Token{
		Caller: countersign.Caller{Name: r.Name, Tenant: cmp.Or(r.Tenant, admin.Tenant), Roles: r.Roles, User: r.User, Tools: r.Tools},
		By:     admin.Name, Created: d.Store.Now().Truncate(time.Millisecond),
	}
	if err := d.checkNew(ctx, &token.Caller); err != nil {
		return Token{}, invalid(err)
	}
	if token.Expires, err = d.after(r.ExpiresIn, time.Time{}); err != nil {
		return Token{}, err
	}
	return d.change(ctx, admin, "token-created", Named{token.Name, token.Tenant}, func(tx ledger.Tx, held *holder) (Token, error) {
		if held != nil {
			return Token{}, fmt.Errorf("%w: %s has a token already; rotate or revoke it", countersign.ErrConflict, held.Name)
		}
		return issue(tx, holder{Token: token})
	})
}

type rotateInput struct {
	Named
	Body Rotation
}

func (d *Directory) rotate(ctx context.Context, admin countersign.Caller, in *rotateInput) (Token, error) {
	until, err := d.after(in.Body.Overlap, time.Time{})
	if err != nil {
		return Token{}, err
	}
	if until.Sub(d.Store.Now()) > maxOverlap {
		return Token{}, invalid(errors.New("the old secret can work for at most 30d more"))
	}
	return d.change(ctx, admin, "token-rotated", in.Named, func(tx ledger.Tx, held *holder) (_ Token, err error) {
		next := holder{Token: held.Token}
		next.Rotated = d.Store.Now()
		if next.Expires, err = d.after(in.Body.ExpiresIn, held.Expires); err != nil {
			return Token{}, err
		}
		held.dropSecrets(tx)
		if !until.IsZero() {
			// It never outlives its own expiry, nor the holder through which it is revoked.
			ends := slices.DeleteFunc([]time.Time{until, held.Expires, next.Expires}, time.Time.IsZero)
			next.Previous = held.Current
			if err := ledger.Put(tx, ledger.Doc{Kind: secretKind, ID: held.Current, Expires: slices.MinFunc(ends, time.Time.Compare)}, held.Caller); err != nil {
				return Token{}, err
			}
		}
		return issue(tx, next)
	})
}

func (d *Directory) revoke(ctx context.Context, gate *countersign.Gate, admin countersign.Caller, in *Named) (Token, error) {
	token, err := d.change(ctx, admin, "token-revoked", *in, func(tx ledger.Tx, held *holder) (Token, error) {
		held.dropSecrets(tx)
		tx.DeleteDoc(holderKind, holderID(held.Tenant, held.Name))
		return held.Token, nil
	})
	if err != nil {
		return Token{}, err
	}
	if err := revokeGrants(ctx, gate, admin, token.Caller); err != nil {
		return Token{}, fmt.Errorf("the token is revoked, but not all of its grants; see `countersign grants`: %w", err)
	}
	return token, nil
}

// revokeGrants ends the grants that issuer gave, or whoever stole its token did.
func revokeGrants(ctx context.Context, gate *countersign.Gate, admin, issuer countersign.Caller) error {
	// A listing is bounded, so it is taken of the one tenant, and again once it has shrunk.
	viewer := countersign.Caller{Name: admin.Name, Tenant: issuer.Tenant, Roles: []countersign.Role{countersign.Approver}}
	for shrunk := true; shrunk; {
		grants, err := gate.Grants(ctx, viewer)
		if err != nil {
			return err
		}
		shrunk = false
		for _, grant := range slices.DeleteFunc(grants, func(g countersign.Grant) bool { return g.By != issuer.Name }) {
			if err := gate.Revoke(ctx, admin, grant.ID); err == nil {
				shrunk = true
			} else if !errors.Is(err, countersign.ErrNotFound) {
				return err
			}
		}
	}
	return nil
}

func (d *Directory) list(ctx context.Context, _ countersign.Caller, _ *struct{}) (Tokens, error) {
	all, err := ledger.DecodeAll[Token](d.Store.Docs(ctx, ledger.DocQuery{Kind: holderKind}))
	slices.Reverse(all)
	return Tokens{all}, err
}

func forAdmins[I, O any](routes huma.API, op huma.Operation, handler func(context.Context, countersign.Caller, *I) (O, error)) {
	api.Handle(routes, op, func(ctx context.Context, caller countersign.Caller, in *I) (none O, _ error) {
		if !caller.Has(countersign.Admin) {
			return none, fmt.Errorf("%w: this needs the role admin, which %s does not have", countersign.ErrForbidden, caller.Name)
		}
		return handler(ctx, caller, in)
	})
}

// Register adds the console listener's routes.
func (d *Directory) Register(routes huma.API, gate *countersign.Gate) {
	forAdmins(routes, api.Op("GET /v1/tokens", "listTokens", "List the stored tokens"), d.list)
	forAdmins(routes, api.Op("POST /v1/tokens", "createToken", "Create a caller and its token"), d.create)
	forAdmins(routes, api.Op("POST /v1/tokens/{name}/rotate", "rotateToken", "Replace a token's secret"), d.rotate)
	forAdmins(routes, api.Op("DELETE /v1/tokens/{name}", "revokeToken", "Revoke a token"),
		func(ctx context.Context, admin countersign.Caller, in *Named) (Token, error) {
			return d.revoke(ctx, gate, admin, in)
		})

	op := api.Op("GET /v1/session/methods", "getSignInMethods", "Say whether single sign-on is configured")
	op.Metadata, op.Security = map[string]any{api.Public: true}, []map[string][]string{{}}
	api.Handle(routes, op, func(context.Context, countersign.Caller, *struct{}) (SignInMethods, error) { return d.methods(), nil })
}
