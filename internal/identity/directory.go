// Package identity knows callers beyond those that the config lists: stored
// tokens, agents with a provider's JWT, and people who sign in through OpenID
// Connect. It keeps their names apart, and settles for whom an agent acts.
package identity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"unicode"
	"unicode/utf8"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/auth"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/ledger"
)

const (
	// UserHeader names the person for whom an agent acts, if its caller may.
	UserHeader = "Countersign-User"
	// chatAgent is the caller through which the console's chat acts for a person.
	chatAgent    = "chat"
	maxNameBytes = 256
)

// A Directory says who is behind a credential. It is safe for concurrent use.
type Directory struct {
	Store ledger.Store
	// Listed holds the config's callers, or the local credentials.
	Listed *auth.Tokens
	// AgentsURL and ConsoleURL are where others reach the listeners.
	AgentsURL, ConsoleURL string
	Log                   *slog.Logger

	agents atomic.Pointer[bearers]
	people atomic.Pointer[signOn]
}

// Configure puts providers in force. None is contacted until it is needed, so
// one that is down does not keep the server from starting.
func (d *Directory) Configure(settings config.Identity) {
	d.agents.Store(d.newBearers(settings))
	d.people.Store(d.newSignOn(settings.Console))
}

func (d *Directory) storeDown(err error) error {
	d.Log.Error("a credential could not be checked", "error", err)
	return &auth.Refusal{Status: http.StatusServiceUnavailable, Message: "the store cannot be read, so your credential cannot be checked; try again"}
}

// ByHash returns the caller whose listed or stored token has this hash. For any
// other hash the error is [auth.ErrUnknown].
func (d *Directory) ByHash(ctx context.Context, hash auth.Hash) (countersign.Caller, error) {
	if caller, ok := d.Listed.ByHash(hash); ok {
		return caller, nil
	}
	caller, err := ledger.Decode[countersign.Caller](d.Store.Doc(ctx, secretKind, secretID(hash)))
	if err != nil {
		return countersign.Caller{}, d.storeDown(err)
	}
	if caller == nil {
		return countersign.Caller{}, auth.ErrUnknown
	}
	if d.Listed.Roles(caller.Tenant, caller.Name) != nil {
		return countersign.Caller{}, fmt.Errorf("the config has since given the name %s to another caller; create a token with another name", caller.Name)
	}
	return *caller, nil
}

// Token is the [auth.Source] for listed and stored tokens.
func (d *Directory) Token(r *http.Request) (countersign.Caller, error) {
	token := auth.Bearer(r)
	if strings.HasPrefix(token, tokenPrefix) {
		return d.ByHash(r.Context(), auth.Sum(token))
	}
	return d.Listed.Identify(r)
}

// Agent is the [auth.Source] of the agents listener: a token or a JWT, and the
// person for whom its holder acts.
func (d *Directory) Agent(r *http.Request) (countersign.Caller, error) {
	caller, err := d.Token(r)
	open := caller.User == config.AnyUser
	if b := d.agents.Load(); b != nil && errors.Is(err, auth.ErrUnknown) {
		caller, err = b.identify(r.Context(), auth.Bearer(r))
	}
	named := r.Header[UserHeader]
	switch {
	case err != nil || !open && named == nil:
		return caller, err
	case len(named) != 1:
		return countersign.Caller{}, &auth.Refusal{Status: http.StatusBadRequest, Message: "name the one person for whom this request acts, in the header " + UserHeader}
	case !open && fold(named[0]) == fold(caller.User):
		return caller, nil
	case !open:
		return countersign.Caller{}, &auth.Refusal{Status: http.StatusForbidden, Message: fmt.Sprintf(
			`%s may not name its user; leave out the header %s, or have the operator give this caller user: "*"`, caller.Name, UserHeader)}
	}
	if caller.User, err = d.person(r.Context(), caller.Tenant, named[0]); err != nil {
		refusal, _ := errors.AsType[*auth.Refusal](err)
		return countersign.Caller{}, cmp.Or(refusal, &auth.Refusal{Status: http.StatusBadRequest, Message: UserHeader + ": " + err.Error()})
	}
	return caller, nil
}

// person checks a name that is given for a person. An agent without a user owns
// what it stores under its own name, so no person may have such a name.
func (d *Directory) person(ctx context.Context, tenant, name string) (string, error) {
	if err := checkName(name); err != nil {
		return "", err
	}
	roles := d.Listed.Roles(tenant, name)
	if roles == nil && !strings.Contains(name, "@") { // which no stored token's name has
		if held, err := d.stored(ctx, tenant, name); err != nil {
			return "", d.storeDown(err)
		} else if held != nil {
			roles = held.Roles
		}
	}
	if strings.HasPrefix(strings.ToLower(name), config.JWTPrefix) || slices.Contains(roles, countersign.Agent) || slices.Contains(roles, countersign.Harness) {
		return "", fmt.Errorf("%q is the name of an agent, not of a person", name)
	}
	return fold(name), nil
}

// fold gives an email address one spelling. Only ASCII letters change, since
// Unicode would also turn look-alikes, such as the Kelvin sign, into them.
func fold(name string) string {
	if !strings.Contains(name, "@") {
		return name
	}
	return strings.Map(func(r rune) rune {
		if r < utf8.RuneSelf {
			return unicode.ToLower(r)
		}
		return r
	}, name)
}

func checkName(name string) error {
	hidden := func(r rune) bool { return !unicode.IsPrint(r) || r == utf8.RuneError || r == '*' }
	if name == "" || len(name) > maxNameBytes || name != strings.TrimSpace(name) || strings.ContainsFunc(name, hidden) {
		return fmt.Errorf("%.80q is not a name: it takes 1 to %d bytes of visible text, without * or outer spaces", name, maxNameBytes)
	}
	return nil
}

// Revoked reports whether the caller that made a call has since lost its standing.
func (d *Directory) Revoked(ctx context.Context, call countersign.Record) (bool, error) {
	caller := call.Caller
	switch {
	case strings.HasPrefix(caller.Name, config.JWTPrefix):
		return d.agents.Load() == nil, nil
	case caller.Name == chatAgent || d.Listed.Roles(caller.Tenant, caller.Name) != nil:
		return false, nil
	}
	held, err := d.stored(ctx, caller.Tenant, caller.Name)
	// A token that was created under the name of a revoked one does not inherit its calls.
	return held == nil || held.Created.After(call.Created), err
}
