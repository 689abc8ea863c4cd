package offlimits

import "testing"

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
	if !Within("/a/b", "/a") || !Within("/a", "/x", "/a") || !Within("/a", "/") || Within("/ab", "/a") || Within("/a") {
		t.Error("wrong answer")
	}
}
