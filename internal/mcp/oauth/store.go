// Package oauth signs the gateway in to MCP servers that ask for it, keeps their
// tokens encrypted, and refreshes them one at a time.
package oauth

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/oauth2"

	"github.com/countersign-dev/countersign/internal/state"
)

// KeyVariable holds a secret that encrypts tokens in place of a key file.
const KeyVariable = "COUNTERSIGN_OAUTH_KEY"

const keyFile = "oauth.key"

// An Account is the gateway's sign-in at one server.
type Account struct {
	State state.Dir
	// Server and URL are both part of its identity, so no token follows a name
	// to another address.
	Server, URL string
}

// credentials are all that is needed to use and refresh a sign-in.
type credentials struct {
	Access  string    `json:"access"`
	Refresh string    `json:"refresh"`
	Issued  time.Time `json:"issued"`
	Expiry  time.Time `json:"expiry"`

	ClientID     string           `json:"client_id"`
	ClientSecret string           `json:"client_secret"`
	TokenURL     string           `json:"token_url"`
	AuthStyle    oauth2.AuthStyle `json:"auth_style"`
	Resource     string           `json:"resource"`
}

func (c *credentials) take(token *oauth2.Token) {
	c.Access, c.Issued, c.Expiry = token.AccessToken, time.Now(), token.Expiry
	if token.RefreshToken != "" {
		c.Refresh = token.RefreshToken
	}
}

func (a Account) identity() []byte { return fmt.Appendf(nil, "%q %q", a.Server, a.URL) }

func (a Account) file() string {
	sum := sha256.Sum256(a.identity())
	return fmt.Sprintf("oauth-%x.sealed", sum[:8])
}

// lock makes processes take turns at changing a file of the state folder.
func (a Account) lock(ctx context.Context, name string) (unlock func(), err error) {
	lock := flock.New(a.State.Path(name + ".lock"))
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return nil, fmt.Errorf("lock %s: %w", lock.Path(), err)
	}
	return func() { _ = lock.Unlock() }, nil
}

func (a Account) ensureKey(ctx context.Context) error {
	if os.Getenv(KeyVariable) != "" {
		return nil
	}
	unlock, err := a.lock(ctx, keyFile)
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := os.Stat(a.State.Path(keyFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return a.State.WriteFile(keyFile, []byte(rand.Text()+rand.Text()))
}

func (a Account) cipher() (cipher.AEAD, error) {
	secret := []byte(os.Getenv(KeyVariable))
	if len(secret) == 0 {
		var err error
		if secret, err = os.ReadFile(a.State.Path(keyFile)); err != nil {
			return nil, err
		}
	}
	if len(secret) < 32 {
		return nil, fmt.Errorf("the key is shorter than 32 characters; set %s to a long random text", KeyVariable)
	}
	key, err := hkdf.Key(sha256.New, secret, nil, "countersign oauth", 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// load returns empty credentials if nobody has signed in.
func (a Account) load() (c credentials, err error) {
	data, err := os.ReadFile(a.State.Path(a.file()))
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	}
	var aead cipher.AEAD
	if err == nil {
		aead, err = a.cipher()
	}
	if err == nil {
		data, err = aead.Open(nil, nil, data, a.identity())
	}
	if err == nil {
		err = json.Unmarshal(data, &c)
	}
	if err != nil {
		return c, fmt.Errorf("its stored sign-in cannot be read (%w); check %s, or run: countersign login %s", err, KeyVariable, a.Server)
	}
	return c, nil
}

func (a Account) save(c credentials) error {
	aead, err := a.cipher()
	if err != nil {
		return err
	}
	data, err := json.Marshal(c) //nolint:gosec // It is sealed before it is written.
	if err != nil {
		return err
	}
	return a.State.WriteFile(a.file(), aead.Seal(nil, nil, data, a.identity()))
}

// Logout forgets the account's tokens, and reports whether it had any.
func (a Account) Logout(ctx context.Context) (bool, error) {
	if _, err := os.Stat(a.State.Path(a.file())); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	unlock, err := a.lock(ctx, a.file())
	if err != nil {
		return false, err
	}
	defer unlock()
	return true, os.Remove(a.State.Path(a.file()))
}
