// Package auth says who sent a request, and refuses requests that a web page
// made a browser send. What a caller may do is for the gate to decide.
package auth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/countersign-dev/countersign/internal/policy"
)

// ErrUnknown is a Source's answer to a request that carries none of its
// credentials. The next Source is then asked.
var ErrUnknown = errors.New("no known credential")

// A Source names the caller behind one kind of credential. An error other than
// ErrUnknown refuses the request, and its text is shown to the sender.
type Source interface {
	Identify(r *http.Request) (policy.Caller, error)
}

// SourceFunc makes a Source of a function.
type SourceFunc func(r *http.Request) (policy.Caller, error)

// Identify calls f.
func (f SourceFunc) Identify(r *http.Request) (policy.Caller, error) { return f(r) }

// Bearer returns the request's bearer token, or "".
func Bearer(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

// A Hash is the SHA-256 of a token, which is all that is kept of it.
type Hash = [sha256.Size]byte

// Sum returns a token's Hash.
func Sum(token string) Hash { return sha256.Sum256([]byte(token)) }

// Tokens is a Source for a fixed set of bearer tokens. The zero value knows
// none. It is safe for concurrent use.
type Tokens struct {
	callers atomic.Pointer[map[Hash]policy.Caller]
	roles   atomic.Pointer[map[[2]string][]policy.Role]
}

// Replace makes callers the whole set. It must not be changed afterwards.
func (t *Tokens) Replace(callers map[Hash]policy.Caller) {
	roles := map[[2]string][]policy.Role{}
	for _, caller := range callers {
		name := [2]string{caller.Tenant, strings.ToLower(caller.Name)}
		roles[name] = append(roles[name], caller.Roles...)
	}
	t.roles.Store(&roles)
	t.callers.Store(&callers)
}

// Roles returns the roles of the callers that have a name, in any letter case, or nil.
func (t *Tokens) Roles(tenant, name string) []policy.Role {
	if roles := t.roles.Load(); roles != nil {
		return (*roles)[[2]string{tenant, strings.ToLower(name)}]
	}
	return nil
}

func (t *Tokens) all() map[Hash]policy.Caller {
	if callers := t.callers.Load(); callers != nil {
		return *callers
	}
	return nil
}

// ByToken returns the caller that a token belongs to. Only hashes are
// compared, so timing says nothing of a token.
func (t *Tokens) ByToken(token string) (policy.Caller, bool) {
	caller, ok := t.all()[Sum(token)]
	return caller, ok && token != ""
}

// ByHash returns the caller whose token has this hash, for a sign-in that must
// end when the token is withdrawn.
func (t *Tokens) ByHash(hash Hash) (policy.Caller, bool) {
	caller, ok := t.all()[hash]
	return caller, ok
}

// Identify implements Source.
func (t *Tokens) Identify(r *http.Request) (policy.Caller, error) {
	if caller, ok := t.ByToken(Bearer(r)); ok {
		return caller, nil
	}
	return policy.Caller{}, ErrUnknown
}

// A Refusal is an HTTP status and a message that gives the remedy. A Source may
// return one to choose the status; otherwise it is 401.
type Refusal struct {
	Status  int
	Message string
	// Code, if set, is the RFC 6750 error for WWW-Authenticate.
	Code string
}

func (r *Refusal) Error() string { return r.Message }

// ServeHTTP writes the refusal as an RFC 9457 problem.
func (r *Refusal) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if r.Status == http.StatusUnauthorized || r.Code != "" {
		w.Header().Set("WWW-Authenticate", r.challenge(req))
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(r.Status)
	_ = json.NewEncoder(w).Encode(map[string]any{"status": r.Status, "title": http.StatusText(r.Status), "detail": r.Message})
}

type challengeKey struct{}

// WithChallenge has refusals of the context's requests add what more returns to WWW-Authenticate.
func WithChallenge(ctx context.Context, more func() string) context.Context {
	return context.WithValue(ctx, challengeKey{}, more)
}

func (r *Refusal) challenge(req *http.Request) string {
	text := `Bearer realm="countersign"`
	if req == nil {
		return text
	}
	if Bearer(req) != "" {
		text += `, error="` + cmp.Or(r.Code, "invalid_token") + `"`
	}
	if more, _ := req.Context().Value(challengeKey{}).(func() string); more != nil {
		text += more()
	}
	return text
}

// Authenticate asks each source in turn, and requires one of the roles.
func Authenticate(r *http.Request, sources []Source, roles ...policy.Role) (policy.Caller, *Refusal) {
	for _, source := range sources {
		caller, err := source.Identify(r)
		if errors.Is(err, ErrUnknown) {
			continue
		}
		if err == nil {
			err = caller.Check()
		}
		if err != nil {
			if refusal, ok := errors.AsType[*Refusal](err); ok {
				return policy.Caller{}, refusal
			}
			return policy.Caller{}, &Refusal{Status: http.StatusUnauthorized, Message: err.Error()}
		}
		if !caller.Has(roles...) {
			return policy.Caller{}, &Refusal{Status: http.StatusForbidden, Message: fmt.Sprintf(
				"this needs one of the roles %v, and %s has %v; agents use the agents listener, and approvers the console listener", roles, caller.Name, caller.Roles)}
		}
		return caller, nil
	}
	if r.Header.Get("Authorization") != "" {
		return policy.Caller{}, &Refusal{Status: http.StatusUnauthorized, Message: "this token is not known; send a caller's token as `Authorization: Bearer TOKEN`"}
	}
	return policy.Caller{}, &Refusal{Status: http.StatusUnauthorized, Message: "sign in, or send a caller's token as `Authorization: Bearer TOKEN`"}
}

// Require passes on only requests from a caller with one of the roles. [From]
// then names the caller.
func Require(next http.Handler, sources []Source, roles ...policy.Role) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, refusal := Authenticate(r, sources, roles...)
		if refusal != nil {
			refusal.ServeHTTP(w, r)
			return
		}
		next.ServeHTTP(w, r.WithContext(With(r.Context(), caller)))
	})
}

type callerKey struct{}

// With returns a context that carries an authenticated caller.
func With(ctx context.Context, caller policy.Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// From returns the request's caller. Without one it returns the zero Caller,
// which has no roles and which the gate refuses.
func From(ctx context.Context) policy.Caller {
	caller, _ := ctx.Value(callerKey{}).(policy.Caller)
	return caller
}
