package identity

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"

	"github.com/countersign-dev/countersign/internal/auth"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/post"
)

const (
	// keysFresh is how soon a key that the provider has withdrawn stops working.
	keysFresh = 10 * time.Minute
	// keysUsable is how long its keys outlast a provider that is down.
	keysUsable = 6 * time.Hour
	// fetchRest keeps bad tokens from becoming requests to the provider.
	fetchRest    = 2 * time.Second
	fetchLimit   = 10 * time.Second
	maxFetchSize = 1 << 20
)

// A provider is an issuer's endpoints and keys, fetched when first needed. The
// library's own key set would fetch for each bad token, and keep withdrawn keys.
type provider struct {
	issuer string
	client *http.Client
	log    *slog.Logger

	mu       sync.Mutex
	known    *published
	tried    time.Time
	fetching chan struct{} // closed when the fetch in progress ends
}

// published is what a provider said at one time.
type published struct {
	Issuer   string `json:"issuer"`
	AuthURL  string `json:"authorization_endpoint"`
	TokenURL string `json:"token_endpoint"`
	UserURL  string `json:"userinfo_endpoint"`
	KeysURL  string `json:"jwks_uri"`

	verifier *oidc.IDTokenVerifier
	at       time.Time
}

// providerFor keeps the keys of an issuer that a reload has not changed.
func (d *Directory) providerFor(issuer string, old *provider) *provider {
	if old != nil && old.issuer == issuer {
		return old
	}
	client := post.Client()
	client.Timeout = fetchLimit
	return &provider{issuer: issuer, log: d.Log, client: client}
}

// load returns what the provider publishes. It waits for a fetch only if it
// has nothing usable, or with again.
func (p *provider) load(ctx context.Context, again bool) (*published, error) {
	older := func(age time.Duration) bool { return p.known == nil || time.Since(p.known.at) > age }
	p.mu.Lock()
	defer p.mu.Unlock()
	if (again || older(keysFresh)) && p.fetching == nil && time.Since(p.tried) > fetchRest {
		p.fetching = make(chan struct{})
		go p.refresh(context.WithoutCancel(ctx))
	}
	if done := p.fetching; done != nil && (again || older(keysUsable)) {
		p.mu.Unlock()
		select {
		case <-done:
		case <-ctx.Done():
		}
		p.mu.Lock()
	}
	if older(keysUsable) {
		return nil, &auth.Refusal{Status: http.StatusServiceUnavailable, Message: "the identity provider cannot be reached; try again, or see the server's log"}
	}
	return p.known, nil
}

func (p *provider) refresh(ctx context.Context) {
	fresh, err := p.fetch(ctx)
	if err != nil {
		p.log.Error("the identity provider's keys could not be fetched", "issuer", p.issuer, "error", err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.fetching)
	p.known, p.tried, p.fetching = cmp.Or(fresh, p.known), time.Now(), nil
}

func (p *provider) fetch(ctx context.Context) (*published, error) {
	found := &published{at: time.Now()}
	if err := p.get(ctx, strings.TrimSuffix(p.issuer, "/")+"/.well-known/openid-configuration", "", found); err != nil {
		return nil, err
	}
	if found.Issuer != p.issuer {
		return nil, fmt.Errorf("the provider calls itself %q; give exactly that as the issuer", found.Issuer)
	}
	for _, endpoint := range []string{found.AuthURL, found.TokenURL, found.UserURL, found.KeysURL} {
		if endpoint != "" && !config.Confidential(endpoint) {
			return nil, fmt.Errorf("the provider's endpoint %q does not use https", endpoint)
		}
	}
	var set struct{ Keys []json.RawMessage }
	if err := p.get(ctx, found.KeysURL, "", &set); err != nil {
		return nil, err
	}
	keys := &oidc.StaticKeySet{}
	for _, raw := range set.Keys { // one by one, since RFC 7517 has a key of an unknown type ignored
		if key := new(jose.JSONWebKey); key.UnmarshalJSON(raw) == nil && key.IsPublic() && key.Use != "enc" {
			keys.PublicKeys = append(keys.PublicKeys, key.Key)
		}
	}
	found.verifier = oidc.NewVerifier(p.issuer, keys, &oidc.Config{SkipClientIDCheck: true, SupportedSigningAlgs: []string{
		oidc.RS256, oidc.RS384, oidc.RS512, oidc.PS256, oidc.PS384, oidc.PS512, oidc.ES256, oidc.ES384, oidc.ES512, oidc.EdDSA,
	}})
	return found, nil
}

func (p *provider) get(ctx context.Context, url, token string, into any) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := p.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", url, resp.Status)
	}
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxFetchSize)).Decode(into); err != nil {
		return fmt.Errorf("read %s: %w", url, err)
	}
	return nil
}

// verify checks a JWT's signature, issuer and times. Its audience is left to the caller.
func (p *provider) verify(ctx context.Context, raw string) (token *oidc.IDToken, c claims, err error) {
	for _, again := range []bool{false, true} { // the provider may have a new key
		known, loadErr := p.load(ctx, again)
		if loadErr != nil {
			return nil, nil, loadErr
		}
		if token, err = known.verifier.Verify(ctx, raw); err == nil {
			err = token.Claims(&c)
			return token, c, err
		}
		if _, expired := errors.AsType[*oidc.TokenExpiredError](err); expired {
			return nil, nil, errors.New("this token has expired; get a new one")
		}
	}
	return nil, nil, fmt.Errorf("this is not a valid token of %s: %.200s", p.issuer, err.Error())
}
