package identity

import (
	"log/slog"
	"net/url"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/internal/e2e"
	"github.com/countersign-dev/countersign/internal/identity/identitytest"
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
