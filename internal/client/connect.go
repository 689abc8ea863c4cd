package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/state"
)

// The environment variables that client commands read.
const (
	// TokenVariable holds the caller's token.
	TokenVariable = "COUNTERSIGN_TOKEN" //nolint:gosec // a name, not a credential
	// AgentsVariable and ConsoleVariable hold the base URLs of a server elsewhere.
	AgentsVariable  = "COUNTERSIGN_AGENTS_URL"
	ConsoleVariable = "COUNTERSIGN_CONSOLE_URL"
)

// ErrNotRunning means that no server was found, and none was to be started.
var ErrNotRunning = errors.New("no server is running; start one with `countersign serve`")

// startLimit bounds the wait for a server to start, if ctx does not.
const startLimit = 30 * time.Second

// Options say which server to reach, and as whom.
type Options struct {
	Config *config.Config
	// As chooses the listener (the console's for state.Approver), and the local
	// credential that is used when $COUNTERSIGN_TOKEN is unset.
	As state.Credential
	// Start starts a server in the background if none is running.
	Start bool
}

// Connect returns a client for the config's server. It sends nothing to a
// server that is running already.
func Connect(ctx context.Context, opts Options) (*Client, error) {
	cfg, token := opts.Config, strings.TrimSpace(os.Getenv(TokenVariable))
	pick := func(agents, console string) string {
		if opts.As == state.Approver {
			return console
		}
		return agents
	}
	remote := os.Getenv(pick(AgentsVariable, ConsoleVariable))
	if token == "" && (remote != "" || len(cfg.Callers) > 0 && opts.As == state.Approver) {
		return nil, noToken(opts.As)
	}
	if remote != "" {
		return &Client{URL: strings.TrimRight(remote, "/"), Token: token}, nil
	}

	server, running := cfg.StateDir().Running()
	if !running && token != "" {
		// A service under another user keeps its state folder to itself.
		base := loopbackURL(pick(cfg.Listen.Agents, cfg.Listen.Console))
		if cfg.Listen.TLS != nil {
			base = cmp.Or(strings.TrimRight(pick(cfg.Listen.AgentsURL, cfg.Listen.ConsoleURL), "/"), strings.Replace(base, "http:", "https:", 1))
		}
		if cfg.File != "" && answers(ctx, base) {
			return &Client{URL: base, Token: token}, nil
		}
	}
	if !running {
		if !opts.Start {
			return nil, ErrNotRunning
		}
		var err error
		if server, err = start(ctx, cfg); err != nil {
			return nil, err
		}
	}
	if cfg.File != "" && !sameFile(cfg.File, server.Config) {
		return nil, fmt.Errorf("the server for %s enforces %s, not %s; end it with `countersign shutdown`, or give each config its own `state:`",
			cfg.State, cmp.Or(server.Config, "the default policy"), cfg.File)
	}
	base := pick(server.Agents, server.Console)
	if u, err := url.Parse(base); err != nil || !isOwnAddress(u.Hostname()) {
		return nil, fmt.Errorf("the state folder %s names a server that is not on this machine; to use one, set %s", cfg.State, pick(AgentsVariable, ConsoleVariable))
	}
	if token == "" {
		local := opts.As
		if len(cfg.Callers) > 0 {
			local = state.Hook
		}
		if token, _ = cfg.StateDir().Token(local); token == "" {
			return nil, noToken(opts.As)
		}
	}
	return &Client{URL: base, Token: token}, nil
}

func noToken(as state.Credential) error {
	return fmt.Errorf("set %s to the token of a caller with the %s role (see `callers:` in the server's config)", TokenVariable, as)
}

func sameFile(a, b string) bool {
	if a == b {
		return true
	}
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func isOwnAddress(host string) bool {
	ip := net.ParseIP(host)
	if ip.IsLoopback() {
		return true
	}
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if own, ok := address.(*net.IPNet); ok && own.IP.Equal(ip) {
			return true
		}
	}
	return false
}

// loopbackURL returns the URL of a listen address that has a fixed port on
// loopback, or "".
func loopbackURL(listen string) string {
	host, port, err := net.SplitHostPort(listen)
	ip := net.ParseIP(host)
	switch {
	case err != nil || port == "0":
		return ""
	case host == "" || host == "localhost" || ip.IsUnspecified():
		host = "127.0.0.1"
	case !ip.IsLoopback():
		return ""
	}
	return "http://" + net.JoinHostPort(host, port)
}

// answers reports whether a Countersign server listens at base. It sends no token.
func answers(ctx context.Context, base string) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, base+"/healthz", nil)
	if base == "" || err != nil {
		return false
	}
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		return false
	}
	_ = resp.Body.Close()
	return resp.Header.Get("Server") == "countersign"
}

// start runs `serve` detached from this process and its terminal. Of the
// clients that race here one starts it, and the others find it running.
func start(ctx context.Context, cfg *config.Config) (state.Server, error) {
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	dir := cfg.StateDir()
	if err := dir.Create(); err != nil {
		return state.Server{}, err
	}
	done, err := dir.Starting(ctx)
	if err != nil {
		return state.Server{}, err
	}
	defer done()
	var exited <-chan error
	for {
		if server, running := dir.Running(); running {
			return server, nil
		}
		// An owner with no addresses is starting or draining: wait for it.
		if exited == nil && !dir.Owned() {
			if exited, err = spawn(cfg); err != nil {
				return state.Server{}, fmt.Errorf("start the server: %w", err)
			}
		}
		select {
		case why := <-exited:
			if server, running := dir.Running(); running {
				return server, nil
			}
			return state.Server{}, why
		case <-ctx.Done():
			return state.Server{}, fmt.Errorf("the server did not start in time; see %s: %w", dir.Log(), ctx.Err())
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// spawn starts the server. If that exits, the channel says why.
func spawn(cfg *config.Config) (<-chan error, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	path := cfg.StateDir().Log()
	_ = os.Rename(path, path+".old")
	log, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, "serve", "--background") //nolint:noctx // it outlives this command
	if cfg.File != "" {
		cmd.Args = append(cmd.Args, "--config="+cfg.File)
	}
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = string(cfg.State), log, log, detached()
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, log.Close())
	}
	exited := make(chan error, 1)
	go func() {
		defer log.Close()
		_ = cmd.Wait()
		said, _ := io.ReadAll(io.NewSectionReader(log, 0, 4096))
		exited <- fmt.Errorf("the server could not start: %s", strings.TrimPrefix(strings.TrimSpace(string(said)), "countersign: "))
	}()
	return exited, nil
}
