//go:build unix

package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/countersign-dev/countersign/internal/needs"
)

func sh(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir()}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func check(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// manager keeps its state inside the source, as a project's config often does.
func manager(t *testing.T, script string) *Manager {
	source := t.TempDir()
	sh(t, source, script)
	m, err := New(Options{Source: source, Dir: source + "/state/workspaces", Hide: []string{source + "/state"}})
	check(t, err)
	return m
}

// work runs script in the run's workspace.
func work(t *testing.T, m *Manager, run, script string) (out string) {
	t.Helper()
	check(t, m.With(t.Context(), run, func(w *Workspace) error { out = sh(t, w.Dir, script); return nil }))
	return out
}

func diff(t *testing.T, m *Manager, run string) (*Diff, string) {
	t.Helper()
	d, err := m.Diff(t.Context(), run, strings.Clone)
	check(t, err)
	var summary []string
	for _, c := range d.Changes {
		summary = append(summary, c.Action+" "+c.Path)
	}
	for _, s := range d.Skipped {
		summary = append(summary, "skip "+s.Path)
	}
	return d, strings.Join(summary, ", ")
}

func apply(t *testing.T, m *Manager, run string, trust bool) error {
	d, _ := diff(t, m, run)
	_, err := m.Apply(t.Context(), run, Decision{Digest: d.Digest, Trust: trust})
	return err
}

func equal(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestWorktreeHoldsUncommittedWorkAndNoSecrets(t *testing.T) {
	needs.Program(t, "git")
	m := manager(t, `git init -q; echo one > a; echo build > .gitignore; git add .; git -c user.name=t -c user.email=t@example.com commit -qm first
		echo two >> a; echo new > b; echo secret > .env; mkdir build state; echo x > build/out; echo x > state/db`)
	equal(t, work(t, m, "r", "LC_ALL=C ls -A; git status --short"), ".git\n.gitignore\na\nb\n M a\n?? b\n")
	work(t, m, "r", "echo three >> a; rm b; mkdir build; echo y > build/new; echo c > ':(c'; chmod +x ':(c'")
	equal(t, sh(t, m.source, "cat a b"), "one\ntwo\nnew\n")

	d, summary := diff(t, m, "r")
	equal(t, summary, "add :(c, edit a, delete b")
	equal(t, d.Changes[1].Patch, "--- a/a\n+++ b/a\n@@ -1,2 +1,3 @@\n one\n two\n+three\n")
	check(t, apply(t, m, "r", false))
	equal(t, sh(t, m.source, "cat a; test -x ':(c'; test ! -e b; ls build; git worktree list | wc -l | tr -d ' '"), "one\ntwo\nthree\nout\n1\n")
	if _, err := m.Diff(t.Context(), "r", strings.Clone); !errors.Is(err, ErrNone) {
		t.Errorf("after the apply: %v", err)
	}
}

func TestRunsAreApartAndDiscardLeavesNothing(t *testing.T) {
	m := manager(t, "echo one > a")
	work(t, m, "../r", "rm a; mkdir d; touch d/x; chmod 0 d .")
	equal(t, work(t, m, "other", "cat a"), "one\n")
	check(t, m.Discard(t.Context(), "../r", func() error { return nil }))
	equal(t, fmt.Sprint(m.Runs(), len(m.keys())), "[other] 1")
	equal(t, sh(t, m.source, "cat a"), "one\n")
}

func TestApplyRefusesWhatThePersonDidNotSee(t *testing.T) {
	for name, c := range map[string]struct{ source, workspace string }{
		"the workspace changed":   {"", "echo more > d/new"},
		"the source changed":      {"echo mine > a", ""},
		"the new file exists":     {"echo mine > d/new", ""},
		"a link leads elsewhere":  {"rm -r d; mkdir .git; ln -s .git d", ""},
		"the deleted one changed": {"echo mine > b", ""},
	} {
		m := manager(t, "echo one > a; echo one > b; mkdir d")
		work(t, m, "r", "echo two > a; rm b; echo two > 0; mkdir d; echo two > d/new")
		d, _ := diff(t, m, "r")
		sh(t, m.source, c.source)
		work(t, m, "r", c.workspace)
		if _, err := m.Apply(t.Context(), "r", Decision{Digest: d.Digest}); !errors.Is(err, ErrConflict) {
			t.Errorf("%s: %v", name, err)
		}
		sh(t, m.source, "test ! -e 0; test -e b")
	}
}

func TestNothingIsAppliedWithoutItsRecord(t *testing.T) {
	m := manager(t, "")
	work(t, m, "r", "touch a")
	d, _ := diff(t, m, "r")
	if _, err := m.Apply(t.Context(), "r", Decision{Digest: d.Digest, Record: func(*Diff) error { return fs.ErrClosed }}); !errors.Is(err, fs.ErrClosed) {
		t.Error(err)
	}
	sh(t, m.source, "test ! -e a")
}

func TestDangerousChangesAreNeverApplied(t *testing.T) {
	m := manager(t, "touch a .mcp.json")
	work(t, m, "r", `mkdir -p .git/hooks state; touch .git/hooks/x .env state/db; rm .mcp.json; mkfifo pipe
		ln -s ../x up; ln -s /x abs; ln -s .env env; ln -s . here; ln -s here/.. sly; ln -s a fine; touch "$(printf 'z\033')"`)
	_, summary := diff(t, m, "r")
	equal(t, summary, "add fine, add here, skip .env, skip .git/hooks/x, skip .mcp.json, skip abs, skip env, skip pipe, skip sly, skip state/db, skip up, skip z\x1b")
}

func TestTaintFollowsAppliedFilesUntilTrusted(t *testing.T) {
	m := manager(t, "echo one > a; echo one > b")
	untrusted := func(run string) (names string) {
		check(t, m.With(t.Context(), run, func(w *Workspace) error {
			for _, name := range []string{"a", "b"} {
				if data, _ := w.Root.ReadFile(name); w.Untrusted(name, data) {
					names += name
				}
			}
			return nil
		}))
		return names
	}
	check(t, m.With(t.Context(), "first", (*Workspace).Taint))
	work(t, m, "first", "echo planted >> a")
	equal(t, untrusted("first"), "a")
	check(t, apply(t, m, "first", false))
	sh(t, m.source, "echo by hand >> a")
	equal(t, untrusted("second"), "a")
	work(t, m, "second", "echo more >> a")
	check(t, apply(t, m, "second", true))
	equal(t, untrusted("third"), "")
}

func TestOnlyUnchangedWorkspacesAreTidied(t *testing.T) {
	m := manager(t, "touch a")
	work(t, m, "kept", "touch b")
	for i := range tidyAbove {
		check(t, m.With(t.Context(), fmt.Sprint(i), func(*Workspace) error { return nil }))
	}
	if _, summary := diff(t, m, "kept"); summary != "add b" || len(m.Runs()) != 2 {
		t.Errorf("%s among %v", summary, m.Runs())
	}
}

func TestApplyMakesTheSourceEqualTheWorkspace(t *testing.T) {
	top := t.TempDir()
	t.Setenv("PATH", "") // no git: a plain copy
	rapid.Check(t, func(t *rapid.T) {
		fill := func(dir, label string) map[string]string {
			files := map[string]string{}
			for _, name := range rapid.SliceOfN(rapid.StringMatching(`[ab](/[ab]){0,2}`), 0, 5).Draw(t, label) {
				content := rapid.SampledFrom([]string{"", "x", "\x00"}).Draw(t, name)
				if os.MkdirAll(filepath.Dir(dir+"/"+name), 0o755) == nil && os.WriteFile(dir+"/"+name, []byte(content), 0o644) == nil {
					files[name] = content
				}
			}
			return files
		}
		source, err := os.MkdirTemp(top, "")
		check(t, err)
		fill(source, "source")
		m, err := New(Options{Source: source, Dir: top + "/state"})
		check(t, err)
		var want map[string]string
		check(t, m.With(t.Context(), "r", func(w *Workspace) error {
			err := errors.Join(w.Root.RemoveAll("a"), w.Root.RemoveAll("b"))
			want = fill(w.Dir, "workspace")
			return err
		}))
		d, err := m.Diff(t.Context(), "r", strings.Clone)
		check(t, err)
		_, err = m.Apply(t.Context(), "r", Decision{Digest: d.Digest})
		check(t, err)
		got := map[string]string{}
		check(t, fs.WalkDir(os.DirFS(source), ".", func(name string, _ fs.DirEntry, err error) error {
			if data, err := os.ReadFile(source + "/" + name); err == nil {
				got[name] = string(data)
			}
			return err
		}))
		if !maps.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestOnlyAnOrdinaryFolderIsASource(t *testing.T) {
	dir := t.TempDir()
	sh(t, dir, "mkdir -p .ssh hidden/project; touch file")
	for _, source := range []string{".ssh", "hidden/project", "file"} {
		if _, err := New(Options{Source: dir + "/" + source, Dir: dir + "/state", Hide: []string{dir + "/hidden"}}); err == nil {
			t.Errorf("%s was accepted", source)
		}
	}
}

func TestAFileThatChangesDuringAnApplyIsNotApplied(t *testing.T) {
	m := manager(t, "")
	dir := strings.TrimSpace(work(t, m, "r", "echo seen > a; pwd"))
	d, _ := diff(t, m, "r")
	_, err := m.Apply(t.Context(), "r", Decision{Digest: d.Digest, Record: func(*Diff) error {
		return os.WriteFile(dir+"/a", []byte("unseen"), 0o644)
	}})
	if !errors.Is(err, ErrConflict) {
		t.Error(err)
	}
	sh(t, m.source, "test ! -e a")
}

func TestALinkFarAboveAFileIsAConflict(t *testing.T) {
	m := manager(t, "")
	work(t, m, "r", "mkdir -p d/hooks; echo x > d/hooks/pre-commit")
	sh(t, m.source, "mkdir -p .git/hooks; ln -s .git d")
	if err := apply(t, m, "r", false); !errors.Is(err, ErrConflict) {
		t.Error(err)
	}
	sh(t, m.source, "test ! -e .git/hooks/pre-commit")
}

func TestTooManyFilesOrBytesAreRefused(t *testing.T) {
	for script, want := range map[string]string{"echo 0123456789 > a": "GiB", "touch a b c": "over 2 files", "": "too many files to compare"} {
		m := manager(t, script)
		m.maxFiles, m.maxBytes = 2, 10
		err := m.With(t.Context(), "r", func(w *Workspace) error { sh(t, w.Dir, "touch 1 2 3 4 5"); return nil })
		if err == nil {
			_, err = m.Diff(t.Context(), "r", strings.Clone)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", script, err)
		}
	}
}

func TestACopyHoldsLinksAsLinksAndNoRepository(t *testing.T) {
	m := manager(t, "mkdir -p sub/.git; echo password > sub/.git/config; echo x > sub/a; ln -s sub/a link")
	equal(t, work(t, m, "r", "ls -A sub; readlink link"), "a\nsub/a\n")
}

func TestCallsInOneWorkspaceTakeTurns(t *testing.T) {
	m := manager(t, "")
	release, _ := m.tryTake("r")
	second, busy := m.tryTake("r")
	release()
	select {
	case <-busy:
	default:
		t.Errorf("a second call got in (%t), or is not woken", second != nil)
	}
}

func TestOnlyWholeTextIsShownAsAPatch(t *testing.T) {
	for content, want := range map[string]string{strings.Repeat("x", maxDiffFile+1): "Too large", "a\x00": "Binary", "a\xff": "Binary"} {
		for _, got := range []string{Patch("a", []byte(content), nil, strings.Clone), Patch("a", nil, []byte(content), strings.Clone)} {
			if !strings.Contains(got, want) {
				t.Errorf("got %.80q, want %s", got, want)
			}
		}
	}
}

func TestAFolderThatHoldsNewWorkIsNotReplaced(t *testing.T) {
	m := manager(t, "mkdir d; touch d/a")
	work(t, m, "r", "rm -r d; touch d")
	sh(t, m.source, "touch d/mine")
	if err := apply(t, m, "r", false); !errors.Is(err, ErrConflict) {
		t.Error(err)
	}
	sh(t, m.source, "test -e d/a")
}

func TestAFileIsTrustedOnlyOnRecordAndNeverByDamage(t *testing.T) {
	m := manager(t, "")
	check(t, m.With(t.Context(), "r", (*Workspace).Taint))
	work(t, m, "r", "touch a b")
	fails, succeeds := func() error { return fs.ErrClosed }, func() error { return nil }
	if m.Discard(t.Context(), "r", fails) == nil {
		t.Error("a discard went unrecorded")
	}
	check(t, apply(t, m, "r", false))
	if m.Trust([]string{"a"}, fails) == nil || m.Trust([]string{"a", "c"}, succeeds) == nil {
		t.Error("trust was given unrecorded, or to a file that is not listed")
	}
	check(t, m.Trust([]string{"b"}, succeeds))
	equal(t, fmt.Sprint(m.UntrustedFiles()), "[a] <nil>")
	check(t, os.WriteFile(m.marksFile(), []byte("{"), 0o600))
	if m.With(t.Context(), "next", func(*Workspace) error { return nil }) == nil {
		t.Error("a copy was made without knowing which files are untrusted")
	}
}

func TestWorkspacesThatHoldChangesAreBounded(t *testing.T) {
	m := manager(t, "touch a")
	for i := 0; ; i++ {
		err := m.With(t.Context(), fmt.Sprint("run", i), func(w *Workspace) error { return w.Root.WriteFile("a", []byte("changed"), 0o600) })
		if (err != nil) != (i == maxWorkspaces) {
			t.Fatalf("workspace %d: %v", i, err)
		}
		if err != nil {
			return
		}
	}
}
