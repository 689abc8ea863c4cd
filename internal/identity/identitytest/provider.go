// Package identitytest is an OpenID Connect provider on loopback, for tests. It
// holds a client to its secret, its redirect URI and PKCE.
package identitytest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"html"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"golang.org/x/oauth2"
)

// The console's client at the provider.
const (
	ClientID     = "console"
	clientSecret = "plainly-a-fake-client-secret" //nolint:gosec // for tests
)

// Claims are a token's contents. Laid over others, a nil value removes a claim.
type Claims = map[string]any

// A Provider signs in anyone as NAME@acme.example, with the groups that they type.
type Provider struct {
	// URL names localhost, so that to a browser it is another site than 127.0.0.1.
	URL string
	// Down makes every request fail.
	Down atomic.Bool
	// KeyFetches counts the requests for its keys.
	KeyFetches atomic.Int64

	t      testing.TB
	key    atomic.Pointer[ecdsa.PrivateKey]
	grants sync.Map // code -> the form that was submitted
}

// New starts a provider that ends with the test.
func New(t testing.TB) *Provider {
	p, mux := &Provider{t: t}, http.NewServeMux()
	p.ReplaceKey()
	mux.HandleFunc("GET /.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, Claims{
			"issuer": p.URL, "authorization_endpoint": p.URL + "/authorize", "token_endpoint": p.URL + "/token",
			"jwks_uri": p.URL + "/keys", "userinfo_endpoint": p.URL + "/userinfo",
		})
	})
	mux.HandleFunc("GET /keys", func(w http.ResponseWriter, _ *http.Request) {
		p.KeyFetches.Add(1)
		reply(w, http.StatusOK, Claims{"keys": []any{Claims{"kty": "unheard-of"}, jose.JSONWebKey{Key: p.key.Load().Public()}}})
	})
	mux.HandleFunc("GET /authorize", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `<!doctype html><title>Provider</title><form method="post" action="%s"><label>Name <input name="name"></label>`+
			`<label>Groups <input name="groups"></label><button>Log in</button></form>`, html.EscapeString(r.URL.RequestURI()))
	})
	mux.HandleFunc("POST /authorize", func(w http.ResponseWriter, r *http.Request) {
		code, to := rand.Text(), r.FormValue("redirect_uri")
		p.grants.Store(code, r.Form)
		http.Redirect(w, r, to+"?"+url.Values{"code": {code}, "state": {r.FormValue("state")}, "iss": {p.URL}}.Encode(), http.StatusSeeOther)
	})
	mux.HandleFunc("POST /token", p.token)
	mux.HandleFunc("GET /userinfo", func(w http.ResponseWriter, r *http.Request) {
		form, _ := url.ParseQuery(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
		reply(w, http.StatusOK, overlay(Claims{"sub": "id-" + form.Get("name")}, form.Get("userinfo")))
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if p.Down.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	p.URL = strings.Replace(server.URL, "127.0.0.1", "localhost", 1)
	return p
}

func reply(w http.ResponseWriter, status int, body Claims) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func overlay(claims Claims, changes string) Claims {
	_ = json.Unmarshal([]byte(changes), &claims) // empty text changes nothing
	return claims
}

// token redeems a code. The form's fields claims and userinfo hold JSON that alters the answers.
func (p *Provider) token(w http.ResponseWriter, r *http.Request) {
	grant, _ := p.grants.LoadAndDelete(r.FormValue("code"))
	form, _ := grant.(url.Values)
	id, secret, _ := r.BasicAuth()
	if id != ClientID || secret != clientSecret || form.Get("client_id") != id || form.Get("redirect_uri") != r.FormValue("redirect_uri") ||
		form.Get("code_challenge_method") != "S256" || form.Get("code_challenge") != oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) {
		reply(w, http.StatusBadRequest, Claims{"error": "invalid_grant"})
		return
	}
	reply(w, http.StatusOK, Claims{"token_type": "Bearer", "access_token": form.Encode(), "id_token": p.sign(overlay(Claims{
		"aud": ClientID, "sub": "id-" + form.Get("name"), "nonce": form.Get("nonce"),
		"email": form.Get("name") + "@acme.example", "email_verified": true, "groups": strings.Fields(form.Get("groups")),
	}, form.Get("claims")))})
}

// ReplaceKey withdraws the signing key, and publishes a new one.
func (p *Provider) ReplaceKey() {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		p.t.Fatal(err)
	}
	p.key.Store(key)
}

func (p *Provider) sign(changes Claims) (token string) {
	claims := Claims{"iss": p.URL, "exp": time.Now().Add(time.Hour).Unix(), "org": Claims{"id": "acme"}}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: p.key.Load()}, nil)
	if err == nil {
		token, err = jwt.Signed(signer).Claims(claims).Serialize()
	}
	if err != nil {
		p.t.Error(err)
	}
	return token
}

// AccessToken returns a JWT of the client desktop, acting for uma@acme.example.
func (p *Provider) AccessToken(audience string, changes Claims) string {
	claims := Claims{"aud": audience, "client_id": "desktop", "sub": "id-uma", "email": "uma@acme.example", "scope": "openid tools"}
	maps.Copy(claims, changes)
	return p.sign(claims)
}

// Config returns the YAML that trusts the provider on both listeners.
func (p *Provider) Config() string {
	return fmt.Sprintf(`
identity:
  console:
    issuer: %[1]s
    client_id: %[2]s
    client_secret: %[3]s
    title: Acme
    tenant_claim: org.id
    roles: {approver: approvers, own_approver: staff, admin: admins}
  agents:
    issuer: %[1]s
    tenant_claim: org.id
    roles: {agent: tools, harness: runs}
`, p.URL, ClientID, clientSecret)
}
