package oauth_test

import (
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/countersign-dev/countersign/internal/e2e"
	"github.com/countersign-dev/countersign/internal/mcp/oauth"
	"github.com/countersign-dev/countersign/internal/mcp/oauth/oauthtest"
	"github.com/countersign-dev/countersign/internal/state"
)

func visit(t *testing.T, page string) int {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, page, nil)
	if err != nil {
		t.Error(err)
		return 0
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Error(err)
		return 0
	}
	defer resp.Body.Close()
	return resp.StatusCode
}

// login signs in, with browse in the part of the person's browser.
func login(t *testing.T, server *oauthtest.Server, browse func(page string)) (oauth.Account, error) {
	var browser sync.WaitGroup
	defer browser.Wait()
	account := oauth.Account{State: state.Dir(t.TempDir()), Server: "remote", URL: server.MCP}
	return account, account.Login(t.Context(), oauth.LoginOptions{Show: func(page string) { browser.Go(func() { browse(page) }) }})
}

func signIn(t *testing.T, server *oauthtest.Server) oauth.Account {
	t.Helper()
	account, err := login(t, server, func(page string) { visit(t, page) })
	if err != nil {
		t.Fatal(err)
	}
	return account
}

func tokensOf(account oauth.Account) *oauth.Tokens {
	return account.Tokens(func(string, string) error { return nil })
}

func TestTokensAreEncryptedAtRestAndBoundToTheirServer(t *testing.T) {
	server := oauthtest.New(t)
	account, issued := signIn(t, server), server.State()
	files, _ := os.ReadDir(string(account.State))
	for _, file := range files {
		data, _ := os.ReadFile(account.State.Path(file.Name()))
		if text := string(data); strings.Contains(text, issued.Access) || strings.Contains(text, issued.Refresh) {
			t.Errorf("%s holds a token in the clear", file.Name())
		}
	}
	if token, err := tokensOf(account).Token(t.Context()); token != issued.Access {
		t.Errorf("Token = %q, %v", token, err)
	}
	second := account
	second.Server = "second"
	if err := second.Login(t.Context(), oauth.LoginOptions{Show: func(page string) { go http.Get(page) }}); err != nil { //nolint:errcheck // Login says how it went.
		t.Error(err)
	}
	if token, err := tokensOf(account).Token(t.Context()); token != issued.Access {
		t.Errorf("after a sign-in to another server, Token = %q, %v", token, err)
	}
	moved := account
	moved.URL += "/elsewhere"
	if token, err := tokensOf(moved).Token(t.Context()); token != "" || err != nil {
		t.Errorf("under another url, Token = %q, %v", token, err)
	}
	t.Setenv(oauth.KeyVariable, strings.Repeat("another key ", 3))
	if token, err := tokensOf(account).Token(t.Context()); token != "" || err == nil {
		t.Errorf("under another key, Token = %q, %v", token, err)
	}
	t.Setenv(oauth.KeyVariable, "short")
	if _, err := tokensOf(account).Token(t.Context()); err == nil || !strings.Contains(err.Error(), "shorter than") {
		t.Errorf("under a key that can be guessed: %v", err)
	}
}

func TestRacingCallersAndProcessesRefreshOnce(t *testing.T) {
	server := oauthtest.New(t)
	account := signIn(t, server)
	processes := []*oauth.Tokens{tokensOf(account), tokensOf(account)}
	stale := server.State().Access
	for _, tokens := range processes {
		if _, err := tokens.Token(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	var callers sync.WaitGroup
	for i := range 50 {
		callers.Go(func() {
			processes[i%2].Rejected(stale)
			if token, err := processes[i%2].Token(t.Context()); token == stale || token != server.State().Access {
				t.Errorf("Token = %q, %v", token, err)
			}
		})
	}
	if callers.Wait(); server.State().Refreshes != 1 {
		t.Errorf("%d refreshes", server.State().Refreshes)
	}
}

func TestATokenIsReplacedAsItExpires(t *testing.T) {
	t.Parallel()
	server := oauthtest.New(t)
	server.Change(func(s *oauthtest.State) { s.Lifetime = 1 })
	tokens := tokensOf(signIn(t, server))
	first := server.Change(func(s *oauthtest.State) { s.Lifetime = 3600 }).Access
	e2e.Eventually(t, "there is a new token", func() bool {
		token, err := tokens.Token(t.Context())
		return err == nil && token != first && token == server.State().Access
	})
}

func TestAPassingFaultKeepsTheSignIn(t *testing.T) {
	t.Parallel()
	server := oauthtest.New(t)
	account := signIn(t, server)
	server.Change(func(s *oauthtest.State) { s.Outage = true })
	refresh := func() (string, error) {
		tokens := tokensOf(account)
		token, _ := tokens.Token(t.Context())
		tokens.Rejected(token)
		return tokens.Token(t.Context())
	}
	if _, err := refresh(); err == nil || strings.Contains(err.Error(), "login") {
		t.Errorf("during the outage: %v", err)
	}
	server.Change(func(s *oauthtest.State) { s.Outage = false })
	if token, err := refresh(); token != server.State().Access {
		t.Errorf("after the outage: %q, %v", token, err)
	}
	server.Change(func(s *oauthtest.State) { s.Refresh = "revoked" })
	if _, err := refresh(); err == nil || !strings.Contains(err.Error(), "countersign login remote") {
		t.Errorf("after revocation: %v", err)
	}
}

func TestANewTokenIsAnnouncedAndKeptThoughItCannotBeSaved(t *testing.T) {
	server := oauthtest.New(t)
	account, learned := signIn(t, server), ""
	tokens := account.Tokens(func(_, secret string) error { learned += secret; return nil })
	stale, _ := tokens.Token(t.Context())
	key, _ := os.ReadFile(account.State.Path("oauth.key"))
	server.Change(func(s *oauthtest.State) { s.OnRefresh = func() { _ = account.State.WriteFile("oauth.key", nil) } })
	tokens.Rejected(stale)
	fresh, err := tokens.Token(t.Context())
	if fresh == stale || !strings.Contains(learned, server.State().Access) || !strings.Contains(learned, server.State().Refresh) {
		t.Errorf("Token = %q, %v; the scrubber knows %q", fresh, err, learned)
	}
	if err := account.State.WriteFile("oauth.key", key); err != nil {
		t.Fatal(err)
	}
	tokens.Rejected("") // It has the file looked at again.
	for _, tokens := range []*oauth.Tokens{tokens, tokensOf(account)} {
		if token, err := tokens.Token(t.Context()); token != fresh {
			t.Errorf("Token = %q, %v", token, err)
		}
	}
}

func TestOnlyTheRedirectWithTheRightStateCounts(t *testing.T) {
	_, err := login(t, oauthtest.New(t), func(page string) {
		u, _ := url.Parse(page)
		back := u.Query().Get("redirect_uri")
		if status := visit(t, back+"?code=planted&state=guessed"); status != http.StatusBadRequest {
			t.Errorf("a forged redirect got %d", status)
		}
		visit(t, back+"?error=access_denied&state="+u.Query().Get("state"))
	})
	if err == nil || !strings.Contains(err.Error(), "access_denied") {
		t.Errorf("Login = %v", err)
	}
}
