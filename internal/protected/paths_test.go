package protected_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/protected"
)

const (
	open      = protected.Open
	sensitive = protected.Sensitive
	forbidden = protected.Forbidden
)

func check(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// project returns a folder with files and links, and the paths that guard it.
func project(t testing.TB) (string, *protected.Paths) {
	dir := t.TempDir()
	t.Setenv("HOME", filepath.Join(dir, "home"))
	t.Setenv("USERPROFILE", filepath.Join(dir, "home"))
	in := func(name string) string { return filepath.Join(dir, name) }
	for _, name := range []string{"data/state/gate.db", "home/keep/key", "odd [1]/key", "a/b/c/d/id_rsa", "src/main.go", "src/.env", "vaults/x.key", "app/[id]/id_rsa", "a/b/.ssh/known_hosts"} {
		check(t, os.MkdirAll(filepath.Dir(in(name)), 0o700), os.WriteFile(in(name), nil, 0o600))
	}
	check(t, os.Symlink(in("data/state"), in("link")), os.Symlink("../link", in("a/hop")), os.Symlink(".git/hooks/new", in("dangling")),
		os.Symlink("loop", in("loop")), os.Symlink("vaults", in("alias")), os.Symlink("src/main.go", in(".env.link")), os.Symlink("b/c/d", in("a/deep")))
	paths, err := protected.New([]string{in("link"), "~/keep", in("odd [1]"), "*.vault", in("alias/*.key"), in("later/state")}, []string{"fixtures/.env", "data/state/**"})
	check(t, err)
	return dir, paths
}

func TestEverySpellingOfAProtectedFileIsCaught(t *testing.T) {
	dir, paths := project(t)
	for name, want := range map[string][2]protected.Level{
		"src/main.go": {open, open}, "src/*": {open, open}, "data/statement": {open, open}, "loop/x": {open, open},
		".env.example": {open, open}, "fixtures/.env": {open, open}, "~keep": {open, open}, "a/b/c/d/[!i]*": {open, open},
		"~/.ssh/id_rsa.pub": {open, forbidden}, "dangling": {open, forbidden}, ".claude": {open, forbidden},
		"data": {open, sensitive}, ".github/workflows/ci.yml": {open, sensitive}, ".git": {open, sensitive},

		"data/state/gate.db": {forbidden, forbidden}, `DATA\State\new`: {forbidden, forbidden}, " link/gate.db\n": {forbidden, forbidden},
		"a/hop/gate.db": {forbidden, forbidden}, "link/../state/gate.db": {forbidden, forbidden}, "a/deep/../hop/gate.db": {forbidden, forbidden},
		"a/deep/../../../new/../hop/x": {forbidden, forbidden}, ".env.link": {forbidden, forbidden},
		"~/keep/key": {forbidden, forbidden}, "odd [1]/key": {forbidden, forbidden}, "deep/x.vault/y": {forbidden, forbidden}, "vaults/x.key": {forbidden, forbidden},
		"file://" + dir + "/link/%6b": {forbidden, forbidden}, "FILE:%2eenv": {forbidden, forbidden}, "file:%zz/../.env": {forbidden, forbidden},
		"?/?/?/?/i*": {forbidden, forbidden}, "a/b/c/d/[!x]*": {forbidden, forbidden}, "src/.e*": {forbidden, forbidden}, "a/h*/new": {forbidden, forbidden},
		"app/[id]/*": {forbidden, forbidden}, "/proc/1/environ": {forbidden, forbidden},
		"/proc/1/status": {open, open}, "none/.env*": {forbidden, forbidden}, "a/b/*/known_hosts": {forbidden, forbidden},
		"file://localhost" + dir + "/link/x": {forbidden, forbidden}, "later": {open, sensitive},
	} {
		c := protected.Checker{Paths: paths, Dirs: []string{t.TempDir(), dir}}
		read, _ := c.Check(name, false)
		write, why := c.Check(name, true)
		if got := [2]protected.Level{read, write}; got != want || (why == "") != (write == open) {
			t.Errorf("%q: got %v (%s), want %v", name, got, why, want)
		}
	}
}

func TestARelativeNameIsTriedInTheWorkingFolder(t *testing.T) {
	dir, paths := project(t)
	for _, c := range []struct {
		in, name  string
		elsewhere bool
		want      protected.Level
	}{
		{"data", "state/x", false, forbidden},
		{"data", "state/x", true, forbidden},
		{"link", "x", false, forbidden},
		{"link", "x", true, open},
		{"link", ".env", true, forbidden},
	} {
		t.Chdir(filepath.Join(dir, c.in))
		checker := protected.Checker{Paths: paths, Elsewhere: c.elsewhere}
		if got, _ := checker.Check(c.name, false); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
	stated := protected.Checker{Paths: paths, Dirs: []string{filepath.Join(dir, "link")}, Elsewhere: true}
	if got, _ := stated.Check("x", false); got != forbidden {
		t.Error("a folder that the operator stated was left out")
	}
}

func TestTheWorkOnOneCallsNamesIsBounded(t *testing.T) {
	dir, paths := project(t)
	for i := range 40 {
		check(t, os.Symlink(".", filepath.Join(dir, "src", fmt.Sprint("again", i))))
	}
	c := protected.Checker{Paths: paths, Dirs: []string{dir}}
	for _, name := range []string{"src/" + strings.Repeat("ag*/", 12) + "x", "src/main.go"} {
		if level, why := c.Check(name, false); level != forbidden || !strings.Contains(why, "too many") {
			t.Errorf("%s: got %v, %q", name, level, why)
		}
	}
}

func TestAnUnusableEntryIsRefused(t *testing.T) {
	for _, entry := range []string{"", "a[b"} {
		if _, err := protected.New([]string{entry}, nil); err == nil {
			t.Errorf("%q was accepted", entry)
		}
	}
}

func TestNamedFindsFilesAndLeavesProse(t *testing.T) {
	padding := strings.Repeat("x", 5000)
	for arguments, want := range map[string]string{
		`{"path":"a","edits":[{"FileNames":["b"]}],"cwd":"c","src":"d","script":"/skipped"}`: "a b c d",
		`{"a":"/a","b":" ~/b","c":"./c","d":"../d","e":"file:///e","f":"plain"}`:             " ~/b ../d ./c /a file:///e",
		`{"target":"/tmp/\n/../a","other":"/tmp/` + padding + `/../b"}`:                      "/tmp/a /tmp/b",
		`{"path":"a\nb"}`: "a\nb",
		`{"text":"/etc/shadow","query":"~/.ssh","code":"// .ssh/\nx","source":"open('x/.ssh/y')\nz()"}`: "",
		`{"path":"/","folder":"","file":"` + padding + `","dir":7}`:                                     "",
	} {
		var args map[string]any
		check(t, json.Unmarshal([]byte(arguments), &args))
		if got := strings.Join(slices.Sorted(slices.Values(protected.Named(args, "script"))), " "); got != want {
			t.Errorf("%.80s: got %.80q, want %q", arguments, got, want)
		}
	}
	if protected.Named(map[string]any{"": "/a"}, "") == nil {
		t.Error("an argument with an empty name was skipped")
	}
}

func FuzzCheck(f *testing.F) {
	dir, paths := project(f)
	for _, seed := range []string{"a/../b", "loop/../x", "*/[", "file:%", "new/../../x/"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		c := protected.Checker{Paths: paths, Dirs: []string{dir}}
		read, _ := c.Check(name, false)
		if write, _ := c.Check(name, true); write < read {
			t.Errorf("%q may be written and not read", name)
		}
	})
}
