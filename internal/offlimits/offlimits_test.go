package offlimits

import (
	"os"
	"path/filepath"
	"testing"
)

func TestPath(t *testing.T) {
	for path, want := range map[string]Kind{
		"src/env.go": Open, ".env.example": Open, ".gitignore": Open, ".": Open,
		"a/.env": Secret, ".ENV.Local": Secret, ".env .": Secret, ".claude/.credentials.json": Secret,
		".git/hooks/pre-commit": ReadOnly, "a/.Git./config": ReadOnly,
	} {
		if got := Path(path); got != want {
			t.Errorf("Path(%q) = %v, want %v", path, got, want)
		}
	}
}

func TestWithinMatchesWholeNames(t *testing.T) {
	if !Within("/a/b", "/a") || !Within("/a", "/x", "/a") || !Within("/a", "/") || Within("/ab", "/a") || Within("/a") || Within("/b/c", "/a") {
		t.Error("wrong answer")
	}
}

func TestANameThatIsKeptFromCommandsIsGuardedInCallsToo(t *testing.T) {
	for name, e := range known() {
		if e.use == Ordinary || e.use == Credential && e.kind != Secret || e.use == Control && e.kind == Open {
			t.Errorf("%q has the kind %v and the use %v", name, e.kind, e.use)
		}
	}
	for path, want := range map[string]Use{
		"/p/.claude": Control, "/p/.claude/plans/a.md": Ordinary, "/p/.claude/hooks/a": Control, "/p/.git": Trigger, "/p/.git/modules/a/hooks/b": Trigger,
		"/p/.githooks/pre-push": Trigger, "/p/countersign.yml": Control, "/h/.claude.json": Credential, "/h/.ssh./config": Credential,
		"/p/.github/workflows/ci.yml": Trigger, "/p/workflows/ci.yml": Ordinary, "/p/.env.local.example": Ordinary,
	} {
		if got := UseOf(path); got != want {
			t.Errorf("UseOf(%q) = %v, want %v", path, got, want)
		}
	}
}

func TestAHiddenPathIsFoundByNamePatternOrLink(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	link := filepath.Join(t.TempDir(), "link")
	if err := os.Symlink(dir, link); err != nil {
		t.Fatal(err)
	}
	hide, err := Resolve(filepath.Join(link, "new"), filepath.Join(link, "*.key"))
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]bool{"new/a": true, "a.key": true, "a.key/b": true, "newer": false} {
		if Hidden(filepath.Join(dir, name), hide) != want {
			t.Errorf("%s: want hidden %t", name, want)
		}
	}
}
