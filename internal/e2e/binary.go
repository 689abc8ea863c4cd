// Package e2e runs the built binary for tests, on free ports and under a
// temporary HOME. Start with [New].
package e2e

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"
)

const module = "github.com/countersign-dev/countersign"

// Binary returns the path of the countersign binary, built from this checkout.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Root returns the folder of this checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// build links into one place for each checkout, so that the go command skips
// the work when another package's tests have done it.
var build = sync.OnceValues(func() (string, error) {
	cache, err := goCommand("env", "GOCACHE")
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256([]byte(Root()))
	dir := filepath.Join(filepath.Dir(strings.TrimSpace(cache)), "countersign-e2e", fmt.Sprintf("%x", sum[:6]))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	path := filepath.Join(dir, "countersign")
	if runtime.GOOS == "windows" {
		path += ".exe"
	}
	if _, err := goCommand("build", "-buildvcs=false", "-o", path, module+"/cmd/countersign"); err != nil {
		return "", err
	}
	return path, touchSources()
})

// touchSources lists the binary's source folders. The go command notes what a
// test opens, and so will not reuse a cached result once they change.
func touchSources() error {
	dirs, err := goCommand("list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.Dir}}\n{{end}}", module+"/cmd/countersign")
	for dir := range strings.Lines(dirs) {
		if dir = strings.TrimSpace(dir); dir != "" {
			_, listErr := os.ReadDir(dir)
			err = errors.Join(err, listErr)
		}
	}
	return err
}

// startEnvironment is from before any test changed HOME, where Go's caches are.
var startEnvironment = os.Environ()

func goCommand(args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command("go", args...) //nolint:noctx // shared by all tests, so bound to none
	cmd.Dir, cmd.Env, cmd.Stderr = Root(), startEnvironment, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", strings.Join(args, " "), err, &stderr)
	}
	return string(out), nil
}
