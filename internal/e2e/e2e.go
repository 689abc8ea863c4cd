package e2e

import (
	"context"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/internal/state"
)

// Patience is how long the harness waits for anything, on however slow a machine.
const Patience = 90 * time.Second

// Callers is config for two tenants. [Token] gives each name's token.
const Callers = `
callers:
  - {name: assistant, tenant: acme, roles: [agent, harness], token: "${TOKEN_assistant}"}
  - {name: bot, tenant: acme, roles: [agent], token: "${TOKEN_bot}"}
  - {name: dana, tenant: acme, roles: [approver], token: "${TOKEN_dana}"}
  - {name: erin, tenant: acme, roles: [approver], token: "${TOKEN_erin}"}
  - {name: root, tenant: acme, roles: [admin, approver], token: "${TOKEN_root}"}
  - {name: other-assistant, tenant: globex, roles: [agent, harness], token: "${TOKEN_other_assistant}"}
  - {name: other-approver, tenant: globex, roles: [approver], token: "${TOKEN_other_approver}"}
`

// Token returns the token of one of the [Callers].
func Token(name string) string { return "fake-token-of-" + name + "-for-tests" }

// An Install is Countersign as one user has it: a HOME, a config and at most
// one server. Whatever it starts ends with the test.
type Install struct {
	// Home is the temporary HOME and the working folder of commands.
	Home string
	// Config is the config file, in the user's config folder, so commands need no --config.
	Config string
	State  state.Dir
	// Env is the whole environment of commands. Tests may add to it.
	Env []string
	// Agents and Console are the listeners' base URLs, once Start has returned.
	Agents, Console string

	t      testing.TB
	alive  context.Context // ends after the server has had its chance to drain
	server *exec.Cmd
	exited chan struct{}
}

// New prepares an Install with this YAML as its config. It starts nothing.
func New(t testing.TB, config string) *Install {
	t.Helper()
	Binary(t)
	home, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	in := &Install{t: t, Home: home, State: state.Dir(filepath.Join(home, ".local", "state", "countersign"))}
	in.Config = filepath.Join(home, ".config", "countersign", "countersign.yaml")
	in.Env = []string{"HOME=" + home, "USERPROFILE=" + home, "PATH=" + os.Getenv("PATH"), "COUNTERSIGN_CONFIG=" + in.Config}
	for _, name := range []string{"assistant", "bot", "dana", "erin", "root", "other-assistant", "other-approver"} {
		in.Env = append(in.Env, "TOKEN_"+strings.ReplaceAll(name, "-", "_")+"="+Token(name))
	}
	in.Configure(config)
	end := time.Now().Add(10 * Patience)
	if test, ok := t.(*testing.T); ok {
		if deadline, _ := test.Deadline(); deadline.After(end) {
			end = deadline // a longer -timeout asks for a longer life
		}
	}
	alive, cancel := context.WithDeadline(context.Background(), end)
	in.alive = alive
	t.Cleanup(cancel)
	t.Cleanup(in.cleanUp)
	return in
}

// Serve is New and Start.
func Serve(t testing.TB, config string) *Install {
	t.Helper()
	in := New(t, config)
	in.Start()
	return in
}

// Configure replaces the config. Free ports are added unless it has `listen:`.
func (in *Install) Configure(config string) {
	in.t.Helper()
	if !strings.Contains(config, "listen:") {
		config += "\nlisten: {agents: \"127.0.0.1:0\", console: \"127.0.0.1:0\"}\n"
	}
	in.Write(in.Config, config)
}

// Write saves a file, relative to Home unless it is absolute, and returns its path.
func (in *Install) Write(path, text string) string {
	in.t.Helper()
	if !filepath.IsAbs(path) {
		path = filepath.Join(in.Home, path)
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		in.t.Fatal(err)
	}
	return path
}

// Command prepares the binary with these arguments. An empty token leaves
// COUNTERSIGN_TOKEN unset.
func (in *Install) Command(token string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(in.alive, Binary(in.t), args...)
	cmd.Dir, cmd.Env = in.Home, append([]string{}, in.Env...)
	if token != "" {
		cmd.Env = append(cmd.Env, "COUNTERSIGN_TOKEN="+token)
	}
	return cmd
}

// Output is what a command printed, and its exit code.
type Output struct {
	Stdout, Stderr string
	Code           int
}

// Run runs a command to its end.
func (in *Install) Run(token string, args ...string) Output {
	in.t.Helper()
	return in.Pipe("", token, args...)
}

// Pipe is Run with standard input.
func (in *Install) Pipe(stdin, token string, args ...string) Output {
	in.t.Helper()
	var stdout, stderr strings.Builder
	cmd := in.Command(token, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		in.t.Errorf("countersign %v: %v", args, err)
	}
	return Output{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Must is Run for a command that has to succeed. It returns the standard output.
func (in *Install) Must(token string, args ...string) string {
	in.t.Helper()
	out := in.Run(token, args...)
	if out.Code != 0 {
		in.t.Fatalf("countersign %v exited with %d:\n%s%s", args, out.Code, out.Stdout, out.Stderr)
	}
	return out.Stdout
}

// Start runs `serve`, or the given command that serves, and waits until it is healthy.
func (in *Install) Start(args ...string) {
	in.t.Helper()
	if len(args) == 0 {
		args = []string{"serve"}
	}
	log, err := os.Create(filepath.Join(in.Home, "serve.log"))
	if err != nil {
		in.t.Fatal(err)
	}
	defer log.Close()
	server, exited := in.Command("", args...), make(chan struct{})
	server.Stdout, server.Stderr = log, log
	if err := server.Start(); err != nil {
		in.t.Fatal(err)
	}
	in.server, in.exited = server, exited
	go func() {
		_ = server.Wait()
		close(exited)
	}()
	Eventually(in.t, "the server is healthy", func() bool {
		select {
		case <-exited:
			in.t.Fatalf("the server exited:\n%s", in.Log())
		default:
		}
		running, ok := in.State.Running()
		in.Agents, in.Console = running.Agents, running.Console
		return ok && Send(in.t, http.MethodGet, in.Agents+"/healthz", "", "").Status == http.StatusOK
	})
}

// Log returns what the server has printed since it was last started.
func (in *Install) Log() string {
	data, _ := os.ReadFile(filepath.Join(in.Home, "serve.log"))
	return string(data)
}

// Signal sends the server a signal, and does not wait.
func (in *Install) Signal(signal os.Signal) { _ = in.server.Process.Signal(signal) }

// Wait returns the server's exit code once it has ended.
func (in *Install) Wait() int {
	in.t.Helper()
	select {
	case <-in.exited:
	case <-time.After(Patience):
		in.t.Fatalf("the server did not exit:\n%s", in.Log())
	}
	return in.server.ProcessState.ExitCode()
}

// Kill ends the server as kill -9 does.
func (in *Install) Kill() {
	in.t.Helper()
	in.Signal(os.Kill)
	in.Wait()
}

// Stop ends the server as Ctrl-C does, and returns its exit code.
func (in *Install) Stop() int {
	in.t.Helper()
	in.Signal(os.Interrupt)
	return in.Wait()
}

// cleanUp also ends a server that a client command started.
func (in *Install) cleanUp() {
	if in.server != nil {
		in.Stop()
		if in.t.Failed() {
			in.t.Logf("the server printed:\n%s", in.Log())
		}
	}
	if in.State.Owned() {
		ctx, cancel := context.WithTimeout(context.Background(), Patience)
		defer cancel()
		if err := in.State.Shutdown(ctx); err != nil {
			in.t.Error(err)
		}
	}
}

// Eventually waits until holds returns true.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
