package state_test

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/countersign-dev/countersign/internal/state"
)

func TestOneServerOwnsTheFolderAndOnlyItsAddressesCount(t *testing.T) {
	dir := state.Dir(t.TempDir())
	if err := dir.Publish(state.Server{Agents: "left by a killed server"}); err != nil {
		t.Fatal(err)
	}
	if s, running := dir.Running(); running {
		t.Fatalf("with no owner, found %+v", s)
	}
	release, err := dir.Own(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if s, running := dir.Running(); running {
		t.Fatalf("before the new owner listens, found %+v", s)
	}
	if err := dir.Publish(state.Server{Agents: "new"}); err != nil {
		t.Fatal(err)
	}
	if _, err := dir.Own(t.Context()); !errors.Is(err, state.ErrOwned) {
		t.Fatalf("a second owner got %v", err)
	}
	if s, _ := dir.Running(); s.Agents != "new" {
		t.Fatalf("found %+v", s)
	}
	release()
	if dir.Owned() {
		t.Fatal("the folder is still owned")
	}
}

func TestTheFolderAndItsTokensArePrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no permission bits")
	}
	dir := state.Dir(filepath.Join(t.TempDir(), "open"))
	if err := errors.Join(os.Mkdir(string(dir), 0o750), dir.Create()); err != nil {
		t.Fatal(err)
	}
	first, _ := dir.EnsureToken(state.Agent)
	again, _ := dir.EnsureToken(state.Agent)
	other, _ := dir.EnsureToken(state.Approver)
	if len(first) < 26 || first != again || first == other {
		t.Errorf("the tokens are %q, %q and %q", first, again, other)
	}
	for _, path := range []string{string(dir), dir.Path("agent.token")} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s: %v, %v", path, info, err)
		}
	}
}
