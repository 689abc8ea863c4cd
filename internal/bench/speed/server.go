package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/internal/state"
)

const (
	agentToken    = "fake-token-of-the-benchmark-agent"
	approverToken = "fake-token-of-the-benchmark-approver"
	knownSecret   = "fake-database-password-7Hq2"
	usualRules    = 40
	patience      = 2 * time.Minute
)

// guarded is the config of every measurement, in front of the server that
// upstream describes. The budgets are counted, but too high to be met.
func guarded(upstream string, rules int) string {
	var config strings.Builder
	fmt.Fprintf(&config, `
state: ./state
listen: {agents: "127.0.0.1:0", console: "127.0.0.1:0"}
budgets: {calls: 1000000000, external_calls: 1000000000, repeats: 1000000, calls_per_second: 1000000}
approvals: {max_pending: 10000}
callers:
  - {name: assistant, tenant: acme, roles: [agent, harness], token: %q}
  - {name: operator, tenant: acme, roles: [approver, admin], token: %q}
secrets:
  known: {database: %q}
servers:
  echo:
    %s
    tools:
      "*": {risk: read, output: untrusted}
      write: {risk: reversible, output: untrusted}
      send: {risk: external, output: untrusted, destinations: [to]}
      fetch: {risk: read, output: untrusted, destinations: [to]}
      replace: {risk: irreversible, preview: {tool: page, arguments: {text: args.to}, after: args.text}}
rules:
`, agentToken, approverToken, knownSecret, upstream)
	for i := range rules {
		fmt.Fprintf(&config, "  - {name: rule-%d, server: echo, verdict: deny, when: '%s'}\n", i, condition(i))
	}
	return config.String()
}

func (b *bench) usual() string { return guarded(b.upstream(""), usualRules) }

// upstream is the line of config that names the echo server.
func (b *bench) upstream(query string) string { return "url: " + b.echo.url + "/mcp" + query }

// condition returns one of four kinds of condition that no call meets.
func condition(i int) string {
	return fmt.Sprintf([]string{
		`has(args.text) && args.text.startsWith("forbidden-%d")`,
		`caller.name == "intern-%d" && run.tainted`,
		`has(args.to) && args.to.endsWith("@rival-%d.example")`,
		`run.calls > 2000000000 || tool in ["drop-%d", "purge"]`,
	}[i%4], i)
}

// A server is Countersign under a HOME of its own.
type server struct {
	binary, home    string
	state           state.Dir
	agents, console string
	cmd             *exec.Cmd
	exited          chan struct{}
	log             bytes.Buffer
}

// install writes a config, and starts nothing.
func (b *bench) install(config string) (*server, error) {
	home, err := os.MkdirTemp(b.dir, "home-")
	if err != nil {
		return nil, err
	}
	s := &server{binary: b.binary, home: home, state: state.Dir(filepath.Join(home, "state"))}
	return s, os.WriteFile(s.config(), []byte(config), 0o600)
}

func (b *bench) serve(ctx context.Context, config string) (*server, error) {
	s, err := b.install(config)
	if err != nil {
		return nil, err
	}
	return s, s.start(ctx)
}

func (s *server) config() string { return filepath.Join(s.home, "countersign.yaml") }

// command prepares the binary. Only Go's own settings pass from the environment.
func (s *server) command(ctx context.Context, token string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, s.binary, args...)
	cmd.Dir = s.home
	cmd.Env = []string{"HOME=" + s.home, "PATH=" + os.Getenv("PATH"), "COUNTERSIGN_CONFIG=" + s.config(), "COUNTERSIGN_TOKEN=" + token}
	for _, name := range []string{"GOGC", "GOMAXPROCS", "GOMEMLIMIT"} {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	return cmd
}

// start returns once the server is healthy.
func (s *server) start(ctx context.Context) error {
	s.cmd, s.exited = s.command(ctx, "", "serve"), make(chan struct{})
	s.cmd.Stdout, s.cmd.Stderr = &s.log, &s.log
	if err := s.cmd.Start(); err != nil {
		return err
	}
	go func() {
		_ = s.cmd.Wait()
		close(s.exited)
	}()
	probe := newClient("")
	defer probe.close()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		if running, ok := s.state.Running(); ok {
			s.agents, s.console = running.Agents, running.Console
			if _, err := probe.do(ctx, http.MethodGet, s.agents+"/healthz", nil); err == nil {
				return nil
			}
		}
		select {
		case <-s.exited:
			return fmt.Errorf("the server exited:\n%s", &s.log)
		case <-time.After(time.Millisecond):
		}
	}
	s.stop()
	return fmt.Errorf("the server did not become healthy:\n%s", &s.log)
}

// output runs a command to its end.
func (s *server) output(ctx context.Context, token string, stdin []byte, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := s.command(ctx, token, args...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %.400s", strings.Join(args, " "), err, &stderr)
	}
	return out, err
}

func (s *server) pid() int { return s.cmd.Process.Pid }

func (s *server) stop() {
	_ = s.cmd.Process.Signal(os.Interrupt)
	<-s.exited
}

// remove stops the server and frees its disk.
func (s *server) remove() {
	s.stop()
	_ = os.RemoveAll(s.home)
}

// expectRecords fails unless the log shows that exactly this many calls began,
// and that as many ended well.
func (s *server) expectRecords(ctx context.Context, calls int64) error {
	cmd := s.command(ctx, approverToken, "audit", "export")
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	var begun, ended int64
	lines := bufio.NewScanner(stdout)
	for lines.Scan() {
		if string(member(lines.Bytes(), "event")) == `"call"` {
			begun++
		}
		if string(member(lines.Bytes(), "status")) == `"ok"` {
			ended++
		}
	}
	_ = stdout.Close()
	if err := errors.Join(lines.Err(), cmd.Wait()); err != nil {
		return fmt.Errorf("audit export: %w", err)
	}
	if begun != calls || ended != calls {
		return fmt.Errorf("%d calls were answered, but the log has %d begun and %d ended", calls, begun, ended)
	}
	return nil
}

// A fleet is servers that are removed together.
type fleet []*server

func (f *fleet) serve(ctx context.Context, b *bench, config string) (*server, error) {
	s, err := b.serve(ctx, config)
	if err == nil {
		*f = append(*f, s)
	}
	return s, err
}

func (f *fleet) remove() {
	for _, s := range *f {
		s.remove()
	}
}
