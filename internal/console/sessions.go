package console

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/api"
	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/auth"
	"github.com/countersign-dev/countersign/internal/identity"
	"github.com/countersign-dev/countersign/internal/ledger"
)

const (
	// LinkLife is how long a sign-in link works, if it is not used.
	LinkLife = 15 * time.Minute
	// SessionLife is how long a sign-in lasts.
	SessionLife = 12 * time.Hour
	// KeyHeader carries the half of a session that its cookie lacks. Another
	// site cannot set it, which stops CSRF. And a browser sends a cookie to every
	// port of a host, so a server that an agent starts there gets only one half.
	KeyHeader = "Countersign-Key"

	linkKind    = "sign-in-link"
	sessionKind = "session"
)

// Sessions signs people in to the console. Links and sessions are in the store,
// under the hashes of their secrets, so that any node serves them.
type Sessions struct {
	Store     ledger.Store
	Directory *identity.Directory
	// URL is where people reach the console.
	URL string
}

// A person is whom a link or a session stands for.
type person struct {
	// Token is the hash of their token. Withdrawing the token ends the session.
	Token auth.Hash `json:"token,omitzero"`
	// SignedOn is set in its place for someone from the identity provider.
	SignedOn *identity.Person `json:"signed_on,omitempty"`
}

func (s *Sessions) caller(ctx context.Context, p person) (countersign.Caller, error) {
	if p.SignedOn != nil {
		return s.Directory.Resume(ctx, *p.SignedOn)
	}
	caller, err := s.Directory.ByHash(ctx, p.Token)
	_, storeDown := errors.AsType[*auth.Refusal](err)
	switch {
	case storeDown:
		return caller, err
	case err != nil:
		return caller, huma.Error401Unauthorized("this token is not known; use the token of a caller with the approver or admin role")
	case !caller.Has(countersign.Approver, countersign.Admin):
		return countersign.Caller{}, huma.Error403Forbidden("this is an agent's token, which can never approve; use the token of a caller with the approver or admin role")
	}
	return caller, nil
}

func secretID(parts ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

// cookie is named after the port, so that two consoles on a host keep their own.
func (s *Sessions) cookie(r *http.Request, value string, life time.Duration) *http.Cookie {
	secure := r.TLS != nil || strings.EqualFold("https://"+r.Host, strings.TrimSuffix(s.URL, "/")) || strings.HasPrefix(r.Header.Get("Origin"), "https://")
	return &http.Cookie{ //nolint:gosec // Secure is set wherever the console is reached over TLS
		Name: "countersign" + (&url.URL{Host: r.Host}).Port(), Value: value, Path: "/", MaxAge: int(life.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteStrictMode, Secure: secure,
	}
}

// sessionID returns the id of the session that a request names, or "".
func (s *Sessions) sessionID(r *http.Request) string {
	cookie, err := r.Cookie(s.cookie(r, "", 0).Name)
	if err != nil {
		return ""
	}
	return secretID(cookie.Value, r.Header.Get(KeyHeader))
}

// Identify implements [auth.Source].
func (s *Sessions) Identify(r *http.Request) (countersign.Caller, error) {
	id := s.sessionID(r)
	if id == "" {
		return countersign.Caller{}, auth.ErrUnknown
	}
	p, err := ledger.Decode[person](s.Store.Doc(r.Context(), sessionKind, id))
	if err != nil {
		return countersign.Caller{}, &auth.Refusal{Status: http.StatusServiceUnavailable, Message: "the store cannot be read, so your sign-in cannot be checked"}
	}
	if p != nil {
		caller, err := s.caller(r.Context(), *p)
		if _, storeDown := errors.AsType[*auth.Refusal](err); err == nil || storeDown {
			return caller, err
		}
	}
	return countersign.Caller{}, auth.ErrUnknown
}

// Link returns an address that signs the holder of a token in, once. Its secret
// is in the fragment, so that fetching the address neither logs nor spends it.
func (s *Sessions) Link(ctx context.Context, token auth.Hash) (string, error) {
	return s.link(ctx, person{Token: token}, "/", LinkLife)
}

// LinkFor is Link for a browser that has just come back from the identity provider.
func (s *Sessions) LinkFor(ctx context.Context, p identity.Person, path string) (string, error) {
	return s.link(ctx, person{SignedOn: &p}, path, 2*time.Minute)
}

func (s *Sessions) link(ctx context.Context, p person, path string, life time.Duration) (string, error) {
	code := rand.Text()
	if _, err := s.caller(ctx, p); err != nil {
		return "", err
	}
	return strings.TrimSuffix(s.URL, "/") + path + "#code=" + code, s.Store.Update(ctx, nil, func(tx ledger.Tx) error {
		return ledger.Put(tx, ledger.Doc{Kind: linkKind, ID: secretID(code), Expires: s.Store.Now().Add(life)}, p)
	})
}

// Credentials sign a person in. Give one of the two.
type Credentials struct {
	Code  string `json:"code,omitempty" maxLength:"100" doc:"The code of a one-time link."`
	Token string `json:"token,omitempty" maxLength:"8192" doc:"An approver's or admin's token."`
}

// A Session is a sign-in.
type Session struct {
	Caller countersign.Caller `json:"caller"`
	Key    string             `json:"key" doc:"Send it as the header Countersign-Key, with the cookie. It is given only this once."`
}

// A SignInLink signs its first user in.
type SignInLink struct {
	URL string `json:"url"`
}

// signIn spends a link's code, or checks a token, and starts the session id.
func (s *Sessions) signIn(ctx context.Context, c Credentials, id string) (caller countersign.Caller, err error) {
	if (c.Code == "") == (c.Token == "") {
		return caller, huma.Error422UnprocessableEntity("give a token or the code of a link")
	}
	spent := huma.Error401Unauthorized("this link has been used or has expired; get a new one, or paste your token")
	p, link := &person{Token: auth.Sum(c.Token)}, secretID(c.Code)
	if c.Code != "" {
		if p, err = ledger.Decode[person](s.Store.Doc(ctx, linkKind, link)); p == nil {
			return caller, cmp.Or[error](err, spent)
		}
	}
	if caller, err = s.caller(ctx, *p); errors.Is(err, auth.ErrUnknown) {
		return caller, spent
	} else if err != nil {
		return caller, err
	}
	err = s.Store.Update(ctx, []string{link}, func(tx ledger.Tx) error {
		if c.Code != "" {
			if doc, err := tx.Doc(linkKind, link); doc == nil {
				return cmp.Or[error](err, spent)
			}
			tx.DeleteDoc(linkKind, link)
		}
		s.record(tx, "sign-in", caller)
		return ledger.Put(tx, ledger.Doc{Kind: sessionKind, ID: id, Expires: s.Store.Now().Add(SessionLife)}, p)
	})
	return caller, err
}

func (s *Sessions) record(tx ledger.Tx, event string, caller countersign.Caller) {
	tx.Append(&audit.Entry{Time: s.Store.Now(), Event: event, Tenant: caller.Tenant, Caller: caller.Name, User: caller.User})
	tx.Sync()
}

// request gives a handler the HTTP request itself.
type request struct{ http *http.Request }

// Resolve implements [huma.Resolver].
func (r *request) Resolve(ctx huma.Context) []error {
	r.http, _ = humago.Unwrap(ctx)
	return nil
}

type signInRequest struct {
	request
	Body Credentials
}

type withCookie[T any] struct {
	Cookie string `header:"Set-Cookie"`
	Body   T
}

// Register adds the routes that sign in and out.
func (s *Sessions) Register(routes huma.API) {
	op := api.Op("POST /v1/session", "signIn", "Sign a browser in")
	op.Metadata, op.Security, op.MaxBodyBytes = map[string]any{api.Public: true}, []map[string][]string{{}}, 16<<10
	huma.Register(routes, op, func(ctx context.Context, in *signInRequest) (*withCookie[Session], error) {
		secret, key := rand.Text(), rand.Text()
		caller, err := s.signIn(ctx, in.Body, secretID(secret, key))
		if err != nil {
			return nil, api.Problem(ctx, err)
		}
		return &withCookie[Session]{s.cookie(in.http, secret, SessionLife).String(), Session{caller, key}}, nil
	})

	huma.Register(routes, api.Op("DELETE /v1/session", "signOut", "End this browser's session"), func(ctx context.Context, in *request) (*withCookie[api.Done], error) {
		if id := s.sessionID(in.http); id != "" {
			err := s.Store.Update(ctx, nil, func(tx ledger.Tx) error {
				tx.DeleteDoc(sessionKind, id)
				s.record(tx, "sign-out", auth.From(ctx))
				return nil
			})
			if err != nil {
				return nil, api.Problem(ctx, err)
			}
		}
		return &withCookie[api.Done]{s.cookie(in.http, "", -time.Second).String(), api.Done{OK: true}}, nil
	})

	// It takes the token itself, so that a session cannot prolong itself.
	api.Handle(routes, api.Op("POST /v1/session/links", "createSignInLink", "Get a one-time link that signs in the holder of the bearer token"),
		func(ctx context.Context, _ countersign.Caller, in *request) (SignInLink, error) {
			link, err := s.Link(ctx, auth.Sum(auth.Bearer(in.http)))
			return SignInLink{link}, err
		})
}
