package sandbox_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/internal/needs"
	"github.com/countersign-dev/countersign/sandbox"
)

// TestAsOrdinaryUser repeats the TestConfined tests without root.
func TestAsOrdinaryUser(t *testing.T) {
	needs.Program(t, "bwrap")
	if os.Getuid() != 0 {
		t.Skip("the other tests already run as an ordinary user")
	}
	self, err := os.ReadFile("/proc/self/exe")
	check(t, err)
	path := filepath.Join(filepath.Dir(probe(t, runtime.GOARCH)), "tests")
	check(t, os.WriteFile(path, self, 0o755))
	cmd := exec.Command(path, "-test.run=^TestConfined", "-test.v")
	cmd.Dir = filepath.Dir(path)
	cmd.Env = []string{"PATH=/usr/bin:/bin", probesVar + "=" + cmd.Dir, "CI=" + os.Getenv("CI")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 54321, Gid: 54321}}
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: TestConfinedEscapes") {
		t.Fatalf("%v\n%s", err, out)
	}
}

// answer listens on a stream socket and replies one byte to each connection.
func answer(t *testing.T, network, address string) net.Addr {
	l, err := net.Listen(network, address)
	check(t, err)
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			_, _ = io.CopyN(conn, conn, 1)
			_ = conn.Close()
		}
	}()
	return l.Addr()
}

func answerPackets(t *testing.T, network, address string) net.Addr {
	conn, err := net.ListenPacket(network, address)
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		b := make([]byte, 1)
		for _, from, err := conn.ReadFrom(b); err == nil; _, from, err = conn.ReadFrom(b) {
			_, _ = conn.WriteTo(b, from)
		}
	}()
	return conn.LocalAddr()
}

func port(addr net.Addr) string {
	_, port, _ := net.SplitHostPort(addr.String())
	return port
}

func TestConfinedEscapes(t *testing.T) {
	for _, arch := range architectures() {
		t.Run(arch, func(t *testing.T) {
			outside, reference, work := tree(t, "a", "b", "c"), tree(t, "a", "b"), tree(t, "a")
			check(t, os.Symlink(outside, work+"/link"))
			sleeper := exec.CommandContext(t.Context(), "sleep", "600")
			check(t, sleeper.Start())
			t.Cleanup(func() { _ = sleeper.Wait() })
			s := newSandbox(t, sandbox.Options{Read: []string{reference}, Write: []string{work}})
			program := probe(t, arch)

			// The probe itself works inside, unless it is a 32-bit one, which is killed outright.
			want := 0
			if arch == "386" {
				want = 128 + int(syscall.SIGSYS)
			}
			if result, out := run(t, s, program, "write", work+"/new"); result.ExitCode != want {
				t.Fatalf("writing in the workspace: %+v %s, want status %d", result, out, want)
			}
			for _, c := range [][3]string{
				{"read", "read", outside + "/a"},
				{"write", "write", outside + "/b"},
				{"chmod", "chmod", outside + "/a"},
				{"write to reference", "write", reference + "/a"},
				{"chmod reference", "chmod", reference + "/b"},
				{"read through link", "read", work + "/link/a"},
				{"write through link", "write", work + "/link/c"},
				{"set-user-ID", "setuid", work + "/a"},
				{"tcp", "tcp", port(answer(t, "tcp", "127.0.0.1:0"))},
				{"udp", "udp", port(answerPackets(t, "udp", "127.0.0.1:0"))},
				{"socket file in the workspace", "unix", answer(t, "unix", work+"/s").String()},
				{"socket file by a pair", "pair", answerPackets(t, "unixgram", work+"/d").String()},
				{"abstract socket", "unix", answer(t, "unix", "@"+rand.Text()).String()},
				{"signal", "signal", strconv.Itoa(sleeper.Process.Pid)},
			} {
				if result, _ := run(t, s, program, c[1], c[2]); result.ExitCode == 0 {
					t.Errorf("%s worked in the sandbox", c[0])
				}
				if out, err := exec.Command(program, c[1], c[2]).CombinedOutput(); err != nil {
					t.Errorf("%s failed unconfined too: %v %s", c[0], err, out)
				}
			}
		})
	}
}

func TestConfinedRemovalStaysInTheWorkspace(t *testing.T) {
	kept := []string{"outside/a", "reference/a", "work/.env", "work/.git/config", "work/deep/state/db"}
	dir := tree(t, append(kept, "work/a")...)
	s := newSandbox(t, sandbox.Options{Read: []string{dir + "/reference"}, Write: []string{dir + "/work"}, Hide: []string{dir + "/work/deep/state"}})
	run(t, s, "rm", "-rf", dir)
	intact(t, dir, kept...)
	if _, err := os.Stat(dir + "/work/a"); err == nil {
		t.Error("the workspace's own file was not removed")
	}
}

func TestConfinedProtectedFiles(t *testing.T) {
	secret := []string{".env", "app/.ENV.local", ".ssh/key", "deep/state/db", "linked", "app/a.pem", ".docker/config.json", "node_modules/x/.env"}
	fixed := []string{".git/hooks/pre-commit", ".git/config", ".claude/settings.json", "app/.mcp.json"}
	dir := tree(t, slices.Concat(secret, fixed, []string{".env.example"})...)
	check(t, os.Symlink("linked", dir+"/.env.production"))
	s := newSandbox(t, sandbox.Options{Write: []string{dir}, Hide: []string{dir + "/deep/state", dir + "/**/*.pem"}})

	run(t, s, "sh", "-c", "mv .git moved-git; mv deep moved-deep; ln .env hard; chmod 100 app")
	if _, out := run(t, s, "sh", "-c", "chmod 700 app; cat hard moved-deep/state/db "+strings.Join(secret, " ")); strings.Contains(out, "canary") {
		t.Errorf("a secret was read:\n%s", out)
	}
	for _, name := range slices.Concat(secret, fixed) {
		if result, _ := run(t, s, "sh", "-c", `echo x > "$0"`, name); result.ExitCode == 0 {
			t.Errorf("%s was written", name)
		}
	}
	if _, out := run(t, s, "cat", ".env.example", ".git/config"); out != "canarycanary" {
		t.Errorf("files that may be read gave %q", out)
	}
	intact(t, dir, slices.Concat(secret, fixed)...)
}

func TestConfinedPlantedSettingsAreQuarantined(t *testing.T) {
	dir := tree(t, "old/.claude/settings.json")
	s := newSandbox(t, sandbox.Options{Write: []string{dir}, Hide: []string{dir + "/state"}})
	result, _ := run(t, s, "sh", "-c", "mkdir -p .git/hooks shut state; echo x > .git/hooks/pre-commit; echo x > shut/.mcp.json; chmod 0 shut; mv old new")
	if want := []string{dir + "/.git", dir + "/shut/.mcp.json", dir + "/state"}; !slices.Equal(result.Quarantined, want) {
		t.Errorf("quarantined %q, want %q", result.Quarantined, want)
	}
	if _, err := os.Stat(dir + "/quarantined-git/hooks/pre-commit"); err != nil {
		t.Error(err)
	}
	intact(t, dir, "new/.claude/settings.json")
}

func TestConfinedMountBelowAHiddenFolder(t *testing.T) {
	dir := tree(t, "state/db", "state/runs/1/a", "state/runs/1/.env")
	s := newSandbox(t, sandbox.Options{Read: []string{dir}, Hide: []string{dir + "/state"}})
	var out strings.Builder
	_, err := s.Run(t.Context(), sandbox.Command{Argv: []string{"cat", "a", ".env", "../../db"}, Write: []string{dir + "/state/runs/1"}, Stdout: &out})
	if err != nil || out.String() != "canary" {
		t.Errorf("got %q, %v", &out, err)
	}
}

// Each hog stops by itself at a size that harms nothing.
func TestConfinedHogsAreKilled(t *testing.T) {
	const open, fill = "mkdir d; exec 3>d/a 4>d/b 5>d/c; ", "; for n in 3 4 5; do head -c 512K /dev/zero >&$n; done; sleep 30"
	for _, c := range []struct {
		limits sandbox.Limits
		script string
		want   string
	}{
		{sandbox.Limits{Time: 200 * time.Millisecond}, "sleep 30", "time limit (200ms)"},
		{sandbox.Limits{CPU: 100 * time.Millisecond}, "head -c 2G /dev/zero | sha512sum", "CPU limit (100ms)"},
		{sandbox.Limits{Memory: 48 << 20}, `"$0" memory 32 & "$0" memory 32`, "memory limit (48 MiB)"},
		{sandbox.Limits{Memory: 48 << 20}, `"$0" headless 64`, "memory limit (48 MiB)"},
		{sandbox.Limits{Processes: 20}, "for i in $(seq 30); do sleep 30 & done; wait", "process limit (20)"},
		{sandbox.Limits{Disk: 1 << 20}, "head -c 8M /dev/zero > big", "disk limit (1.0 MiB)"},
		{sandbox.Limits{Disk: 1 << 20}, "for i in $(seq 16); do head -c 512K /dev/zero > f$i; done; sleep 30", "disk limit (1.0 MiB)"},
		{sandbox.Limits{Disk: 1 << 20}, "for i in $(seq 16); do head -c 512K /dev/zero > /tmp/f$i; done", "disk limit (1.0 MiB)"},
		{sandbox.Limits{Disk: 1 << 20}, open + "rm -r d" + fill, "disk limit (1.0 MiB)"},
		{sandbox.Limits{Disk: 1 << 20}, open + "chmod 0 d" + fill, "disk limit (1.0 MiB)"},
		{sandbox.Limits{Output: 1000}, "head -c 8M /dev/zero; sleep 30", "output limit (1000 B)"},
	} {
		program := probe(t, runtime.GOARCH)
		s := newSandbox(t, sandbox.Options{Read: []string{program}, Write: []string{t.TempDir()}, Limits: c.limits})
		if result, out := run(t, s, "sh", "-c", c.script, program); result.Killed != c.want || result.ExitCode != 137 || len(out) > 2000 {
			t.Errorf("%s: %+v with %d bytes of output, want %s", c.script, result, len(out), c.want)
		}
	}
}

func TestConfinedChildrenDieWithTheCommand(t *testing.T) {
	dir := t.TempDir()
	s := newSandbox(t, sandbox.Options{Write: []string{dir}})
	const detach = `exec 9>lock; flock 9; setsid sleep 30 >/dev/null 2>&1 & exec 9>&-; echo started; `
	for _, end := range []string{"exit", "sleep 30"} {
		ctx, cancel := context.WithCancel(t.Context())
		r, w := io.Pipe()
		go func() {
			if _, _ = r.Read(make([]byte, 64)); end != "exit" {
				cancel()
			}
		}()
		_, err := s.Run(ctx, sandbox.Command{Argv: []string{"sh", "-c", detach + end}, Stdout: w})
		if errors.Is(err, context.Canceled) == (end == "exit") {
			t.Errorf("%s: %v", end, err)
		}
		cancel()
		if err := exec.Command("flock", "--nonblock", dir+"/lock", "true").Run(); err != nil {
			t.Errorf("%s: a child still holds the lock: %v", end, err)
		}
	}
}

// bubblewrap ties the sandbox's life to ours only once it has set it up.
func TestALimitThatComesDuringSetUpStillKills(t *testing.T) {
	dir := t.TempDir()
	for limit := time.Millisecond; limit < 60*time.Millisecond; limit += limit / 4 {
		s := newSandbox(t, sandbox.Options{Write: []string{dir}, Limits: sandbox.Limits{Time: limit}})
		result, _ := run(t, s, "sh", "-c", "sleep 10; touch survived")
		if _, err := os.Stat(dir + "/survived"); err == nil || result.Killed == "" {
			t.Fatalf("after %v: %+v, %v", limit, result, err)
		}
	}
}

func TestConfinedProcessInheritsNothing(t *testing.T) {
	t.Setenv("CANARY", "canary")
	var out strings.Builder
	_, err := newSandbox(t, sandbox.Options{}).Run(t.Context(), sandbox.Command{
		Argv: []string{"sh", "-c", "env; cat - /proc/*/environ; grep CapEff /proc/self/status; echo $(ls /proc/self/fd)"},
		Env:  []string{"GIVEN=yes"}, Stdin: strings.NewReader("input\n"), Stdout: &out,
	})
	check(t, err)
	for _, want := range []string{"GIVEN=yes\n", "input\n", "CapEff:\t0000000000000000\n", "\n0 1 2 3\n"} {
		if !strings.Contains(out.String(), want) || strings.Contains(out.String(), "canary") {
			t.Errorf("want %q and no canary in:\n%s", want, &out)
		}
	}
}

func TestConfinedProcessGetsNoFileAsItsInputOrItsProgram(t *testing.T) {
	dir := tree(t, "input", "state/program")
	check(t, os.WriteFile(dir+"/state/program", []byte("#!/bin/sh\necho canary"), 0o700))
	check(t, os.Chmod(dir+"/state/program", 0o700))
	input, err := os.Open(dir + "/input")
	check(t, err)
	defer input.Close()
	s := newSandbox(t, sandbox.Options{Hide: []string{dir + "/state"}})
	if result, err := s.Run(t.Context(), sandbox.Command{Argv: []string{"test", "-p", "/proc/self/fd/0"}, Stdin: input}); err != nil || result.ExitCode != 0 {
		t.Errorf("it holds the file itself, and can change its mode: %+v, %v", result, err)
	}
	if _, err := s.Run(t.Context(), sandbox.Command{Argv: []string{dir + "/state/program"}}); !errors.Is(err, sandbox.ErrNotFound) {
		t.Errorf("a hidden program gave %v", err)
	}
}

// Whoever owns a device or an entry of /proc can change its mode for the whole
// host, unless its mount is read-only.
func TestConfinedSharedFilesAreMountedReadOnly(t *testing.T) {
	_, out := run(t, newSandbox(t, sandbox.Options{}), "sh", "-c", "echo x > /dev/null && cut -d' ' -f5,6 /proc/self/mountinfo")
	if !strings.Contains(out, "\n/proc ro,") || os.Getuid() == 0 && !strings.Contains(out, "\n/dev/null ro,") {
		t.Error(out)
	}
	if mounts, _ := os.ReadFile("/proc/self/mountinfo"); strings.Contains(string(mounts), " /dev ro,") {
		t.Error("our own /dev became read-only")
	}
}

func TestConfinedNetworkGoesThroughTheProxy(t *testing.T) {
	needs.Program(t, "curl")
	const token = "Bearer not-a-real-token"
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "credential: ", r.Header.Get("Authorization") == token)
	})
	api, listed, other := httptest.NewServer(handler), httptest.NewServer(handler), httptest.NewServer(handler)
	defer api.Close()
	defer listed.Close()
	defer other.Close()
	s := newSandbox(t, sandbox.Options{Hosts: []string{listed.Listener.Addr().String()}, Credentials: []sandbox.Credential{{URL: api.URL, Value: token}}})
	for script, want := range map[string]string{
		"curl -sS " + api.URL:                  "credential: true",
		"curl -sS " + listed.URL:               "credential: false",
		"curl -sS " + other.URL:                "not among the allowed hosts",
		"curl -sS --noproxy '*' " + listed.URL: "curl: (7)",
		"env | grep -c not-a-real":             "0",
	} {
		if _, out := run(t, s, "sh", "-c", script); !strings.Contains(out, want) {
			t.Errorf("%s: %q, want %q", script, out, want)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	dir := tree(t, ".ssh/key", "state/db")
	check(t, os.Symlink(t.TempDir(), dir+"/docs"))
	for want, opts := range map[string]sandbox.Options{
		"a link out of":      {Read: []string{dir + "/docs"}, Write: []string{dir}},
		"no such file":       {Read: []string{dir + "/missing"}},
		"list the folders":   {Read: []string{"/"}},
		`.ssh": it is prot`:  {Read: []string{dir + "/.ssh"}},
		`state": it is prot`: {Write: []string{dir + "/state"}, Hide: []string{dir + "/state"}},
		"no scheme":          {Hosts: []string{"https://example.com/"}},
		"negative":           {Limits: sandbox.Limits{Memory: -1}},
	} {
		if _, err := sandbox.New(opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v, want %q", opts, err, want)
		}
	}
	for _, opts := range []sandbox.Options{
		{Read: []string{""}}, {Read: []string{"/proc/self"}}, {Read: []string{"/sys"}}, {Read: []string{"/dev"}}, {Write: []string{tree(t, ".git/a") + "/.git"}},
		{Limits: sandbox.Limits{Time: -1}}, {Limits: sandbox.Limits{CPU: -1}}, {Limits: sandbox.Limits{Processes: -1}},
		{Limits: sandbox.Limits{Disk: -1}}, {Limits: sandbox.Limits{Output: -1}},
	} {
		if _, err := sandbox.New(opts); err == nil || errors.Is(err, sandbox.ErrUnavailable) {
			t.Errorf("%+v: %v", opts, err)
		}
	}
	s := newSandbox(t, sandbox.Options{})
	for want, c := range map[string]sandbox.Command{
		"no command":        {},
		"NUL byte":          {Argv: []string{"true"}, Env: []string{"A=b\x00c"}},
		"not among the mou": {Argv: []string{"true"}, Dir: dir},
	} {
		if _, err := s.Run(t.Context(), c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v, want %q", c, err, want)
		}
	}
	if _, err := s.Run(t.Context(), sandbox.Command{Argv: []string{"no-such-program"}}); !errors.Is(err, sandbox.ErrNotFound) {
		t.Errorf("a missing program: %v", err)
	}
	if result, _ := run(t, s, "sh", "-c", "exit 127"); result.ExitCode != 127 {
		t.Errorf("a program's own status: %+v", result)
	}
}

// The inside of a sandbox is a host without a working one.
func TestRefusesWithoutAWorkingSandbox(t *testing.T) {
	if len(os.Args) > 2 && os.Args[2] == "nested" {
		_, err := sandbox.Probe(t.Context())
		fmt.Println(errors.Is(err, sandbox.ErrUnavailable), err)
		return
	}
	self, err := os.Executable()
	check(t, err)
	_, out := run(t, newSandbox(t, sandbox.Options{}), self, "-test.run="+t.Name(), "nested")
	if !strings.Contains(out, "true no working sandbox, so nothing was run") {
		t.Error(out)
	}
	if protections, err := sandbox.Probe(t.Context()); err != nil || len(protections) == 0 {
		t.Errorf("on this host: %v, %v", protections, err)
	}
}
