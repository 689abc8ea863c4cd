package identity

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/auth"
	"github.com/countersign-dev/countersign/internal/config"
)

// The paths of a sign-in, on the console listener.
const (
	StartPath    = "/sign-in/start"
	CallbackPath = "/sign-in/callback"
)

// attemptLife is how long a person may take at the provider.
const attemptLife = 10 * time.Minute

// signOn signs people in under one config.
type signOn struct {
	config.SignOn
	provider *provider
	// terms stands for the settings that decide who a person is.
	terms string
}

func (d *Directory) newSignOn(settings *config.SignOn) *signOn {
	if settings == nil {
		return nil
	}
	s := &signOn{SignOn: *settings, terms: secretID(auth.Sum(fmt.Sprintf("%q%q%q", settings.Claims, settings.ClientID, settings.Roles)))}
	if old := d.people.Load(); old != nil {
		s.provider = old.provider
	}
	s.provider = d.providerFor(s.Issuer, s.provider)
	if s.Scopes == nil {
		s.Scopes = []string{"profile", "email"}
	}
	s.NameClaim, s.RolesClaim = cmp.Or(s.NameClaim, "email"), cmp.Or(s.RolesClaim, "groups")
	return s
}

// SignInMethods says how a person can sign in, besides with a token.
type SignInMethods struct {
	URL   string `json:"sso_url,omitempty" doc:"Where a browser starts single sign-on, with ?next=PATH. Absent if there is none."`
	Title string `json:"sso_title,omitempty" doc:"What to call the provider."`
}

func (d *Directory) methods() SignInMethods {
	s := d.people.Load()
	if s == nil {
		return SignInMethods{}
	}
	issuer, _ := url.Parse(s.Issuer) // the config has been checked
	return SignInMethods{d.ConsoleURL + StartPath, cmp.Or(s.Title, issuer.Hostname())}
}

// A Person is someone for whom the provider has vouched, as a session keeps them.
type Person struct {
	Caller countersign.Caller `json:"caller"`
	Terms  string             `json:"terms"`
	Since  time.Time          `json:"since"`
}

// Resume returns the caller that a person is now. Once their time is over, or
// the settings that admitted them have changed, the error is [auth.ErrUnknown].
func (d *Directory) Resume(ctx context.Context, p Person) (countersign.Caller, error) {
	s := d.people.Load()
	if s == nil || s.terms != p.Terms || s.Session > 0 && d.Store.Now().Sub(p.Since) >= s.Session {
		return countersign.Caller{}, auth.ErrUnknown
	}
	held, err := d.stored(ctx, p.Caller.Tenant, p.Caller.Name)
	if err != nil {
		return countersign.Caller{}, d.storeDown(err)
	}
	if held != nil || d.Listed.Roles(p.Caller.Tenant, p.Caller.Name) != nil {
		return countersign.Caller{}, fmt.Errorf("the name %s belongs to a caller with a token, so nobody from the provider may have it", p.Caller.Name)
	}
	return p.Caller, nil
}

// An attempt is one browser's visit to the provider: a random value, a deadline
// and the page to return to. It lives in a cookie. Its state, nonce and PKCE
// verifier derive from it and the store's key, so that any node can finish it
// and a stranger who starts one has nothing stored.
type attempt struct {
	directory *Directory
	value     string
}

func (a attempt) derive(purpose string) string {
	mac := hmac.New(sha256.New, a.directory.Store.Key())
	fmt.Fprintf(mac, "sign-in %s %s", purpose, a.value)
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// cookie is named after the state, so that two tabs can sign in at once. It is
// Lax, since the browser must send it when it comes back from the provider.
func (d *Directory) cookie(state, value string, life time.Duration) *http.Cookie {
	c := &http.Cookie{ //nolint:gosec // Secure is set wherever the console is reached over TLS
		Name: fmt.Sprintf("countersign-sign-in-%.8s", state), Value: value, Path: "/", MaxAge: int(life.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: strings.HasPrefix(d.ConsoleURL, "https://"),
	}
	if c.Secure {
		c.Name = "__Host-" + c.Name // which no neighbouring domain can set
	}
	return c
}

// localPath returns next if it is a plain path, and otherwise the first page.
func localPath(next string) string {
	odd := func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`\#?%`, r) }
	if len(next) > 200 || !strings.HasPrefix(next, "/") || strings.Contains(next, "//") || strings.ContainsFunc(next, odd) {
		return "/"
	}
	return next
}

func (d *Directory) oauth(ctx context.Context) (*signOn, *published, *oauth2.Config, error) {
	s := d.people.Load()
	if s == nil {
		return nil, nil, nil, &auth.Refusal{Status: http.StatusNotFound, Message: "this server has no single sign-on; sign in with a token"}
	}
	known, err := s.provider.load(ctx, false)
	if err != nil {
		return nil, nil, nil, err
	}
	return s, known, &oauth2.Config{
		ClientID: s.ClientID, ClientSecret: s.ClientSecret, RedirectURL: d.ConsoleURL + CallbackPath,
		Scopes:   slices.Compact(append([]string{oidc.ScopeOpenID}, s.Scopes...)),
		Endpoint: oauth2.Endpoint{AuthURL: known.AuthURL, TokenURL: known.TokenURL},
	}, nil
}

// Start sends a browser to the provider.
func (d *Directory) Start(w http.ResponseWriter, r *http.Request) {
	_, _, client, err := d.oauth(r.Context())
	if err != nil {
		d.refuse(w, err)
		return
	}
	a := attempt{d, url.Values{
		"id": {rand.Text()}, "until": {strconv.FormatInt(d.Store.Now().Add(attemptLife).Unix(), 10)}, "next": {localPath(r.URL.Query().Get("next"))},
	}.Encode()}
	state := a.derive("state")
	http.SetCookie(w, d.cookie(state, a.value, attemptLife))
	http.Redirect(w, r, client.AuthCodeURL(state, oidc.Nonce(a.derive("nonce")), oauth2.S256ChallengeOption(a.derive("verifier"))), http.StatusSeeOther)
}

// Callback takes a browser back from the provider, and sends it to the one-time
// link that link makes for the person and the page.
func (d *Directory) Callback(link func(ctx context.Context, p Person, path string) (string, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		state, a := r.URL.Query().Get("state"), attempt{directory: d}
		spent := d.cookie(state, "", -time.Second)
		if cookie, err := r.Cookie(spent.Name); err == nil {
			a.value = cookie.Value
			http.SetCookie(w, spent)
		}
		fields, _ := url.ParseQuery(a.value)
		until, _ := strconv.ParseInt(fields.Get("until"), 10, 64)
		if !hmac.Equal([]byte(state), []byte(a.derive("state"))) || d.Store.Now().Unix() > until {
			d.refuse(w, &auth.Refusal{Status: http.StatusBadRequest, Message: "this sign-in was not started in this browser, or took too long; start again"})
			return
		}
		var to string
		p, err := d.finish(r.Context(), a, r.URL.Query())
		if err == nil {
			to, err = link(r.Context(), p, fields.Get("next"))
		}
		if err != nil {
			d.Log.Warn("a sign-in was refused", "error", err)
			d.refuse(w, err)
			return
		}
		http.Redirect(w, r, to, http.StatusSeeOther)
	}
}

// finish exchanges the provider's answer for the person that it stands for.
func (d *Directory) finish(ctx context.Context, a attempt, answer url.Values) (Person, error) {
	s, known, client, err := d.oauth(ctx)
	switch {
	case err != nil:
		return Person{}, err
	case answer.Has("iss") && answer.Get("iss") != s.Issuer: // RFC 9207
		return Person{}, errors.New("the answer came from another provider")
	case answer.Has("error"):
		return Person{}, fmt.Errorf("the provider refused: %.60s %.300s", answer.Get("error"), answer.Get("error_description"))
	}
	tokens, err := client.Exchange(oidc.ClientContext(ctx, s.provider.client), answer.Get("code"), oauth2.VerifierOption(a.derive("verifier")))
	if err != nil {
		why := "it did not answer"
		if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // its text may repeat the request, secret and all
			why = cmp.Or(refusal.ErrorCode, refusal.Response.Status)
		}
		return Person{}, fmt.Errorf("the provider did not confirm the sign-in (%.60s); start again, or check client_id, client_secret and the redirect URI", why)
	}
	raw, _ := tokens.Extra("id_token").(string)
	token, c, err := s.provider.verify(ctx, raw)
	switch {
	case err != nil:
		return Person{}, err
	case !slices.Contains(token.Audience, s.ClientID) || c["azp"] != s.ClientID && (c["azp"] != nil || len(token.Audience) > 1):
		return Person{}, errors.New("the provider's token is meant for another client")
	case token.Nonce != a.derive("nonce"):
		return Person{}, errors.New("the provider's token belongs to another sign-in; start again")
	}
	if err := s.complete(ctx, c, known.UserURL, tokens.AccessToken); err != nil {
		return Person{}, err
	}
	caller, err := d.personCaller(ctx, s, c)
	return Person{caller, s.terms, d.Store.Now()}, err
}

// complete adds the claims that some providers give only at their UserInfo endpoint.
func (s *signOn) complete(ctx context.Context, c claims, endpoint, token string) error {
	lacks := func(name string) bool { return name != "" && c.find(name) == nil }
	if endpoint == "" || !slices.ContainsFunc([]string{s.NameClaim, s.RolesClaim, s.TenantClaim}, lacks) && (s.NameClaim != "email" || !lacks("email_verified")) {
		return nil
	}
	var more claims
	if err := s.provider.get(ctx, endpoint, token, &more); err != nil {
		return fmt.Errorf("the provider did not say who you are: %w", err)
	}
	if subject, _ := more["sub"].(string); c["sub"] != subject {
		return errors.New("the provider described another person")
	}
	if email, _ := more["email"].(string); c["email"] != nil && c["email"] != email {
		delete(more, "email_verified") // it speaks of another address
	}
	for name, value := range more {
		if c[name] == nil {
			c[name] = value
		}
	}
	return nil
}

func (d *Directory) personCaller(ctx context.Context, s *signOn, c claims) (caller countersign.Caller, err error) {
	name, nameErr := c.name(s.NameClaim)
	caller.Tenant, err = c.tenant(s.Claims)
	if err := cmp.Or(nameErr, err); err != nil {
		return caller, err
	}
	if s.NameClaim == "email" && !c.emailVerified() {
		return caller, errors.New("the provider does not say that it verified this email address; set name_claim to a claim that people cannot choose, such as sub")
	}
	if caller.Name, err = d.person(ctx, caller.Tenant, name); err != nil {
		return caller, err
	}
	admin := c.holds(s.Roles.Admin, s.RolesClaim)
	switch {
	case c.holds(s.Roles.Approver, s.RolesClaim):
		caller.Roles = []countersign.Role{countersign.Approver}
	case admin: // sees everything, so as an own_approver it would decide everything
	case c.holds(s.Roles.OwnApprover, s.RolesClaim):
		caller.Roles, caller.User = []countersign.Role{countersign.Approver}, caller.Name
	default:
		return caller, fmt.Errorf("%s has no role here, by the claim %s; ask the operator for one", caller.Name, s.RolesClaim)
	}
	if admin {
		caller.Roles = append(caller.Roles, countersign.Admin)
	}
	return caller, nil
}

// refuse answers a browser with a page that says why.
func (d *Directory) refuse(w http.ResponseWriter, err error) {
	status := http.StatusForbidden
	if refusal, ok := errors.AsType[*auth.Refusal](err); ok {
		status = refusal.Status
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	fmt.Fprintf(w, `<!doctype html><html lang="en"><meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">`+
		`<title>Not signed in - Countersign</title><main><h1>You are not signed in</h1><p>Because %s.</p><p><a href="%s/">Back to the console</a></p></main></html>`,
		html.EscapeString(err.Error()), html.EscapeString(d.ConsoleURL))
}
