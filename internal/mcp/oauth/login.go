package oauth

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/countersign-dev/countersign/internal/mcp/wire"
)

const requestTimeout = 30 * time.Second

// LoginOptions say how to sign in. Without a ClientID, a client is registered.
type LoginOptions struct {
	ClientID, ClientSecret string
	// Scopes replace those that the server asks for.
	Scopes []string
	// Port is the loopback port of the redirect. Zero picks a free one.
	Port int
	// Show gets the page on which the person is to sign in.
	Show func(url string)
}

// Login discovers the server's authorization server, has a person sign in there
// with PKCE, and stores the tokens.
func (a Account) Login(ctx context.Context, opts LoginOptions) error {
	if err := a.State.Create(); err != nil {
		return err
	}
	if err := a.ensureKey(ctx); err != nil {
		return err
	}
	if _, err := a.cipher(); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(opts.Port)))
	if err != nil {
		return fmt.Errorf("listen for the redirect: %w; free the port, or change oauth.port", err)
	}
	defer listener.Close()

	var c credentials
	config := handlerConfig(opts, "http://"+listener.Addr().String()+"/callback")
	config.Client = a.client()
	config.AuthorizationCodeFetcher = func(ctx context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
		page, err := url.Parse(args.URL)
		if err == nil {
			err = a.allows(page)
		}
		if err != nil {
			return nil, err
		}
		c.Resource = page.Query().Get("resource")
		opts.Show(args.URL)
		return awaitRedirect(ctx, listener, page.Query().Get("state"))
	}
	config.NewTokenSource = func(_ context.Context, client *oauth2.Config, token *oauth2.Token) (oauth2.TokenSource, error) {
		c.ClientID, c.ClientSecret, c.TokenURL, c.AuthStyle = client.ClientID, client.ClientSecret, client.Endpoint.TokenURL, client.Endpoint.AuthStyle
		c.take(token)
		return oauth2.StaticTokenSource(token), nil
	}
	handler, err := auth.NewAuthorizationCodeHandler(config)
	if err != nil {
		return err
	}
	req, challenge, err := a.challenge(ctx) //nolint:bodyclose // Authorize closes it.
	if err != nil {
		return err
	}
	if err := handler.Authorize(ctx, req, challenge); err != nil {
		if opts.ClientID == "" && c.Resource == "" {
			return fmt.Errorf("%w\nIf the server takes a key, put it under headers; if it registers no clients, set oauth.client_id", err)
		}
		return err
	}
	unlock, err := a.lock(ctx, a.file())
	if err != nil {
		return err
	}
	defer unlock()
	return a.save(c)
}

func handlerConfig(opts LoginOptions, redirect string) *auth.AuthorizationCodeHandlerConfig {
	config := &auth.AuthorizationCodeHandlerConfig{RedirectURL: redirect, RequestRefreshToken: true, AcceptUnadvertisedIss: true}
	if len(opts.Scopes) > 0 {
		config.ScopeFilter = func([]string) []string { return opts.Scopes }
	}
	if opts.ClientID == "" {
		config.DynamicClientRegistrationConfig = &auth.DynamicClientRegistrationConfig{Metadata: &oauthex.ClientRegistrationMetadata{
			ClientName: "Countersign", RedirectURIs: []string{redirect}, TokenEndpointAuthMethod: "none",
			GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"},
		}}
		return config
	}
	config.PreregisteredClient = &oauthex.ClientCredentials{ClientID: opts.ClientID}
	if opts.ClientSecret != "" {
		config.PreregisteredClient.ClientSecretAuth = &oauthex.ClientSecretAuth{ClientSecret: opts.ClientSecret}
	}
	return config
}

// challenge knocks without a token. A 401 says where the server's metadata is;
// after any other answer it is looked for at the well-known addresses.
func (a Account) challenge(ctx context.Context) (*http.Request, *http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, a.URL, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
	if err != nil {
		return nil, nil, err
	}
	req.Header.Set("Accept", wire.Accept)
	req.Header.Set("Content-Type", "application/json")
	resp, err := a.client().Do(req)
	if err != nil {
		return nil, nil, err
	}
	_ = resp.Body.Close()
	return req, &http.Response{StatusCode: http.StatusUnauthorized, Header: resp.Header, Body: http.NoBody}, nil
}

// awaitRedirect serves the browser's return. Any page can reach the port, so a
// request without the right state changes nothing.
func awaitRedirect(ctx context.Context, listener net.Listener, state string) (*auth.AuthorizationResult, error) {
	returned := make(chan url.Values, 1)
	server := &http.Server{ReadHeaderTimeout: requestTimeout, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/callback" || r.URL.Query().Get("state") != state {
			http.Error(w, "This is not the sign-in that countersign is waiting for.", http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		fmt.Fprintln(w, "You can close this page and return to the terminal.")
		select {
		case returned <- r.URL.Query():
		default:
		}
	})}
	go func() { _ = server.Serve(listener) }() // It ends with Shutdown.
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = server.Shutdown(ctx)
	}()
	select {
	case query := <-returned:
		if query.Has("error") || query.Get("code") == "" {
			return nil, fmt.Errorf("the sign-in was refused: %.64q %.200q", query.Get("error"), query.Get("error_description"))
		}
		return &auth.AuthorizationResult{Code: query.Get("code"), State: state, Iss: query.Get("iss")}, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("nobody signed in: %w", context.Cause(ctx))
	}
}

func isLoopback(u *url.URL) bool {
	return strings.EqualFold(u.Hostname(), "localhost") || net.ParseIP(u.Hostname()).IsLoopback()
}

// allows keeps tokens off plain HTTP, and keeps a distant server's metadata from
// pointing requests at this machine.
func (a Account) allows(u *url.URL) error {
	server, err := url.Parse(a.URL)
	switch {
	case err != nil:
		return err
	case isLoopback(u) && !isLoopback(server):
		return errors.New("the server's sign-in points at this machine, which is refused")
	case u.Scheme != "https" && (u.Scheme != "http" || !isLoopback(u)):
		return fmt.Errorf("sign-in needs https, and %s does not use it", u.Host)
	}
	return nil
}

type guardedTransport struct{ Account }

func (t guardedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := t.allows(r.URL); err != nil {
		return nil, err
	}
	return http.DefaultTransport.RoundTrip(r)
}

func (a Account) client() *http.Client {
	return &http.Client{Transport: guardedTransport{a}, Timeout: requestTimeout, CheckRedirect: func(_ *http.Request, via []*http.Request) error {
		// A POST holds a code or a token, which must go nowhere else.
		if via[0].Method != http.MethodGet || len(via) > 5 {
			return http.ErrUseLastResponse
		}
		return nil
	}}
}
