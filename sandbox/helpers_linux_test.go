package sandbox_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/countersign-dev/countersign/internal/needs"
	"github.com/countersign-dev/countersign/sandbox"
)

// probesVar names the folder of built probes, which a run as another user inherits.
const probesVar = "SANDBOX_TEST_PROBES"

func TestMain(m *testing.M) {
	if os.Getenv(probesVar) == "" {
		dir, err := os.MkdirTemp("", "probes")
		if err != nil || os.Chmod(dir, 0o755) != nil || os.Setenv(probesVar, dir) != nil {
			panic("cannot make a folder for the probes")
		}
		defer os.RemoveAll(dir)
	}
	m.Run()
}

func architectures() []string {
	if runtime.GOARCH == "amd64" {
		return []string{"amd64", "386"}
	}
	return []string{runtime.GOARCH}
}

var buildProbes = sync.OnceValue(func() error {
	for _, arch := range architectures() {
		path := filepath.Join(os.Getenv(probesVar), arch)
		if _, err := os.Stat(path); err == nil {
			continue
		}
		build := exec.Command("go", "build", "-buildvcs=false", "-o", path, "./testdata/probe")
		build.Env = append(os.Environ(), "GOARCH="+arch)
		if out, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
	}
	return nil
})

func probe(t *testing.T, arch string) string {
	t.Helper()
	check(t, buildProbes())
	return filepath.Join(os.Getenv(probesVar), arch)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newSandbox(t testing.TB, opts sandbox.Options) *sandbox.Sandbox {
	t.Helper()
	needs.Program(t, "bwrap")
	s, err := sandbox.New(opts)
	check(t, err)
	return s
}

// run returns the result and both streams.
func run(t *testing.T, s *sandbox.Sandbox, argv ...string) (sandbox.Result, string) {
	t.Helper()
	var out strings.Builder
	result, err := s.Run(t.Context(), sandbox.Command{Argv: argv, Stdout: &out, Stderr: &out})
	if err != nil {
		t.Fatalf("%v: %v\n%s", argv, err, &out)
	}
	return result, out.String()
}

// tree makes a throwaway folder in which each named file holds "canary".
func tree(t *testing.T, names ...string) string {
	t.Helper()
	dir := t.TempDir()
	for _, name := range names {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		check(t, os.WriteFile(filepath.Join(dir, name), []byte("canary"), 0o600))
	}
	return dir
}

func intact(t *testing.T, dir string, names ...string) {
	t.Helper()
	for _, name := range names {
		if data, err := os.ReadFile(filepath.Join(dir, name)); string(data) != "canary" {
			t.Errorf("%s holds %q (%v)", name, data, err)
		}
	}
}
