package oauth

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

const (
	// rereadAfter is how soon a running server notices a login or a logout.
	rereadAfter = time.Second
	// retryAfter spaces out refreshes that fail.
	retryAfter = time.Second
	// early is how long before its expiry a token is replaced, so that a write,
	// which is not sent twice, does not go out with a dead one.
	early = time.Minute
)

// Tokens supplies an account's access token. It is safe for concurrent use.
type Tokens struct {
	account Account
	learned func(name, secret string) error

	mu       sync.Mutex
	current  credentials
	read     time.Time
	unsaved  bool   // current is newer than the file
	rejected string // an access token that the server refused
	failed   time.Time
	failure  error
}

// Tokens returns the account's tokens. Learned is told of each secret before it
// is used, so that it can be scrubbed.
func (a Account) Tokens(learned func(name, secret string) error) *Tokens {
	return &Tokens{account: a, learned: learned}
}

// Token returns the access token, or "" if nobody has signed in.
func (t *Tokens) Token(ctx context.Context) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.read) > rereadAfter {
		if err := t.reread(); err != nil {
			return "", err
		}
	}
	if !t.due() {
		return t.current.Access, nil
	}
	if time.Since(t.failed) > retryAfter {
		// A refresh that is abandoned halfway may spend the refresh token.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
		defer cancel()
		if t.failure = t.refresh(ctx); t.failure != nil {
			t.failed = time.Now()
		}
	}
	if c := t.current; t.failure != nil && (c.Access == t.rejected || !c.Expiry.IsZero() && time.Now().After(c.Expiry)) {
		return "", t.failure
	}
	return t.current.Access, nil
}

// Rejected notes that the server refused a token, so that it is replaced.
func (t *Tokens) Rejected(token string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.read = (time.Time{}); token == t.current.Access {
		t.rejected = token
	}
}

func (t *Tokens) due() bool {
	c := &t.current
	if c.Refresh == "" {
		return false
	}
	return c.Access == t.rejected || !c.Expiry.IsZero() && time.Until(c.Expiry) < min(early, c.Expiry.Sub(c.Issued)/2)
}

func (t *Tokens) reread() error {
	if t.unsaved {
		t.unsaved = t.account.save(t.current) != nil
	} else {
		c, err := t.account.load()
		if err != nil {
			return err
		}
		if err := t.announce(c); err != nil {
			return err
		}
		t.current = c
	}
	t.read = time.Now()
	return nil
}

// announce tells of credentials that are about to replace the current ones.
func (t *Tokens) announce(c credentials) error {
	if c.Access == t.current.Access && c.Refresh == t.current.Refresh {
		return nil
	}
	t.failure, t.failed = nil, time.Time{}
	for name, secret := range map[string]string{"access_token": c.Access, "refresh_token": c.Refresh, "client_secret": c.ClientSecret} {
		if secret == "" {
			continue
		}
		if err := t.learned(t.account.Server+"."+name, secret); err != nil {
			return err
		}
	}
	return nil
}

// refresh keeps the stored tokens whatever goes wrong: the fault may pass.
func (t *Tokens) refresh(ctx context.Context) error {
	unlock, err := t.account.lock(ctx, t.account.file())
	if err != nil {
		return err
	}
	defer unlock()
	// Another process may have had its turn first.
	if err := t.reread(); err != nil || !t.due() {
		return err
	}
	c := t.current
	// Unlike oauth2.Config, this can send the resource, as MCP demands.
	request := clientcredentials.Config{
		ClientID: c.ClientID, ClientSecret: c.ClientSecret, TokenURL: c.TokenURL, AuthStyle: c.AuthStyle,
		EndpointParams: url.Values{"grant_type": {"refresh_token"}, "refresh_token": {c.Refresh}, "resource": {c.Resource}},
	}
	token, err := request.Token(context.WithValue(ctx, oauth2.HTTPClient, t.account.client()))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		if refusal.ErrorCode == "invalid_grant" || refusal.ErrorCode == "invalid_client" {
			return fmt.Errorf("its sign-in has ended (%s); run: countersign login %s", refusal.ErrorCode, t.account.Server)
		}
		err = fmt.Errorf("HTTP %d", refusal.Response.StatusCode) // The body may repeat the request.
	}
	if err != nil {
		return fmt.Errorf("its token could not be refreshed, which will be tried again: %w", err)
	}
	c.take(token)
	unsaved := t.account.save(c) != nil
	if err := t.announce(c); err != nil {
		return err
	}
	t.current, t.rejected, t.unsaved = c, "", unsaved
	return nil
}
