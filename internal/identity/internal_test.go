package identity

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/gatetest"
	"github.com/countersign-dev/countersign/internal/auth"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/e2e"
	"github.com/countersign-dev/countersign/internal/identity/identitytest"
	"github.com/countersign-dev/countersign/internal/ledger"
)

func TestWithdrawnKeysLapseAndNoneOutlastALongOutage(t *testing.T) {
	issuer := identitytest.New(t)
	p := (&Directory{Log: slog.New(slog.DiscardHandler)}).providerFor(issuer.URL, nil)
	age := func(by time.Duration) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.known.at, p.tried = p.known.at.Add(-by), p.tried.Add(-by)
	}
	works := func(token string) bool {
		_, _, err := p.verify(t.Context(), token)
		return err == nil
	}
	old := issuer.AccessToken("any", nil)
	if !works(old) {
		t.Fatal("a good token was refused")
	}
	issuer.ReplaceKey()
	age(keysFresh)
	e2e.Eventually(t, "the withdrawn key is refused", func() bool { return !works(old) })
	issuer.Down.Store(true)
	age(keysFresh)
	if !works(issuer.AccessToken("any", nil)) {
		t.Error("a short outage refused a good token")
	}
	age(keysUsable)
	if works(issuer.AccessToken("any", nil)) {
		t.Error("keys outlasted a long outage")
	}
}

func TestAProviderIsBelievedOnlyUnderItsOwnNameAndOverTLS(t *testing.T) {
	const key = `{"kty":"OKP","crv":"Ed25519","x":"11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo","use":"enc"}`
	for _, c := range []struct {
		status     int
		says, want string
	}{
		{200, `"issuer":"https://other.example"`, "calls itself"},
		{200, `"issuer":"SELF","token_endpoint":"http://other.example"`, "does not use https"},
		{404, `"issuer":"SELF"`, "404"},
		{200, `"issuer":"SELF"`, "no public keys"}, // Its one key is not for signatures.
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(c.status)
			fmt.Fprint(w, strings.ReplaceAll(`{"jwks_uri":"SELF","keys":[`+key+`],`+c.says+`}`, "SELF", "http://"+r.Host))
		}))
		found, err := new(Directory).providerFor(server.URL, nil).fetch(t.Context())
		if server.Close(); err == nil {
			_, err = found.verifier.Verify(t.Context(), "eyJhbGciOiJFZERTQSJ9.e30.AA")
		}
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

// syncCounter counts the steps that ask to be on disk before they return.
type syncCounter struct {
	ledger.Store
	syncs int
}

type countedTx struct {
	ledger.Tx
	syncs *int
}

func (tx countedTx) Sync() { *tx.syncs++ }

func (s *syncCounter) Update(ctx context.Context, locks []string, step func(ledger.Tx) error) error {
	return s.Store.Update(ctx, locks, func(tx ledger.Tx) error { return step(countedTx{tx, &s.syncs}) })
}

// newDirectory returns a directory with one stored token, whose secret it also returns.
func newDirectory(t *testing.T, name string, role countersign.Role) (*Directory, string) {
	store := &syncCounter{Store: gatetest.New(t, countersign.Policy{}).Store}
	d := &Directory{Store: store, Listed: &auth.Tokens{}, Log: slog.New(slog.DiscardHandler), AgentsURL: "https://gate.example"}
	token, err := d.create(t.Context(), countersign.Caller{Tenant: "acme"}, &struct{ Body TokenRequest }{TokenRequest{Name: name, Roles: []countersign.Role{role}}})
	if err != nil || store.syncs == 0 {
		t.Fatalf("a change of tokens gave %v after %d syncs", err, store.syncs)
	}
	return d, token.Secret
}

func agentOf(d *Directory, token string) (countersign.Caller, error) {
	return d.Agent(&http.Request{Header: http.Header{"Authorization": {"Bearer " + token}}})
}

func TestAJWTIsJudgedByTheProviderAndClaimsInForce(t *testing.T) {
	d, _ := newDirectory(t, "ci", countersign.Agent)
	first, second := identitytest.New(t), identitytest.New(t)
	token := first.AccessToken(d.AgentsURL, nil)
	trust := func(claims config.Claims) {
		d.Configure(config.Identity{Agents: &config.JWT{Claims: claims, Roles: config.AgentRoles{Agent: []string{"tools"}}}})
	}
	refused := func(why string) {
		if caller, err := agentOf(d, token); err == nil {
			t.Errorf("%s, the token stands for %+v", why, caller)
		}
	}
	refused("with no provider")

	trust(config.Claims{Issuer: first.URL})
	cache := d.agents.Load().verified
	for i := range maxVerified {
		cache[auth.Sum(fmt.Sprint(i))] = verified{}
	}
	var all sync.WaitGroup
	for range 20 {
		all.Go(func() {
			if _, err := agentOf(d, token); err != nil {
				t.Error(err)
			}
		})
	}
	if all.Wait(); first.KeyFetches.Load() != 1 || len(cache) > maxVerified {
		t.Errorf("the keys were fetched %d times, and %d tokens are kept", first.KeyFetches.Load(), len(cache))
	}

	trust(config.Claims{Issuer: first.URL, RolesClaim: "groups"})
	refused("with roles from a claim that it lacks")
	trust(config.Claims{Issuer: second.URL})
	refused("with another provider")
}

func TestATokenForNoToolsIsNotOneForAll(t *testing.T) {
	d, _ := newDirectory(t, "ci", countersign.Agent)
	request := TokenRequest{Name: "none", Tenant: "acme", Roles: []countersign.Role{countersign.Agent}, Tools: []string{}}
	token, _ := d.create(t.Context(), countersign.Caller{}, &struct{ Body TokenRequest }{request})
	if caller, err := agentOf(d, token.Secret); caller.Tools == nil {
		t.Errorf("%+v, %v", caller, err)
	}
}

func TestOneNameNeverStandsForTwo(t *testing.T) {
	d, secret := newDirectory(t, "driver", countersign.Harness)
	for _, name := range []string{"driver", " vic", "vic\xff", strings.Repeat("v", maxNameBytes+1)} {
		if _, err := d.person(t.Context(), "acme", name); err == nil {
			t.Errorf("%q names a person", name)
		}
	}
	if name, _ := d.person(t.Context(), "acme", "Id-Of-Vic"); name != "Id-Of-Vic" {
		t.Errorf("a provider's id became %q", name)
	}

	d.Configure(config.Identity{Console: &config.SignOn{}})
	resumes := func(name, terms string) bool {
		_, err := d.Resume(t.Context(), Person{Caller: countersign.Caller{Name: name, Tenant: "acme"}, Terms: terms})
		return err == nil
	}
	terms := d.people.Load().terms
	if !resumes("vic", terms) || resumes("driver", terms) {
		t.Error("a sign-in must hold unless a token has its name")
	}
	if d.Configure(config.Identity{}); resumes("vic", terms) {
		t.Error("a sign-in outlasted its provider")
	}

	d.Listed.Replace(map[auth.Hash]countersign.Caller{{}: {Name: "driver", Tenant: "acme", Roles: []countersign.Role{countersign.Agent}}})
	if _, err := agentOf(d, secret); err == nil || errors.Is(err, auth.ErrUnknown) {
		t.Errorf("a stored token whose name the config has taken gave %v", err)
	}
}

func TestASignInCannotBeForgedOrFinishedLate(t *testing.T) {
	d, _ := newDirectory(t, "ci", countersign.Agent)
	until := func(d time.Duration) string { return fmt.Sprint("until=", time.Now().Add(d).Unix()) }
	live, late := until(time.Hour), until(-time.Minute)
	for _, c := range []struct {
		issued, sent string
		want         int
	}{{live, live, http.StatusNotFound}, {late, live, http.StatusBadRequest}, {late, late, http.StatusBadRequest}} { // 404 is the next step's.
		state, w := attempt{d, c.issued}.derive("state"), httptest.NewRecorder()
		r := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/?state="+state, nil)
		r.AddCookie(d.cookie(state, c.sent, time.Hour))
		if d.Callback(nil)(w, r); w.Code != c.want {
			t.Errorf("%+v: got %d", c, w.Code)
		}
	}
}

func FuzzASignInReturnsOnlyToTheConsole(f *testing.F) {
	for _, seed := range []string{"/inbox/call_1", "//other.example", "@other.example", ".other.example", "/\t/other.example", "/#code=x", "/%zz"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, next string) {
		if u, err := url.Parse("https://gate.example" + localPath(next) + "#code=C"); err != nil || u.Host != "gate.example" || u.Fragment != "code=C" {
			t.Errorf("%q leads to %v, %v", next, u, err)
		}
	})
}
