// Package offlimits names the files that tools may not read or change,
// wherever they lie. The gate, the sandbox, workspaces and the file tools share
// this list.
package offlimits

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Within reports whether path is one of dirs or lies below one. All must be
// clean and absolute.
func Within(path string, dirs ...string) bool {
	for _, dir := range dirs {
		rest, ok := strings.CutPrefix(path, strings.TrimSuffix(dir, string(filepath.Separator)))
		if ok && (rest == "" || rest[0] == filepath.Separator) {
			return true
		}
	}
	return false
}

// IsPattern reports whether a path to hide is a pattern, with ** for any folders.
func IsPattern(path string) bool { return strings.ContainsAny(path, "*?[{") }

// Hidden reports whether path is within one of the paths or patterns in hide.
func Hidden(path string, hide []string) bool {
	return Within(path, hide...) || slices.ContainsFunc(hide, func(pattern string) bool {
		return IsPattern(pattern) && doublestar.PathMatchUnvalidated(filepath.Join(pattern, "**"), path)
	})
}

// Resolve makes paths absolute and follows their links, as far as they exist.
func Resolve(paths ...string) ([]string, error) {
	out := make([]string, len(paths))
	for i, path := range paths {
		abs, err := filepath.Abs(path)
		if err != nil {
			return nil, err
		}
		out[i] = follow(abs)
	}
	return out, nil
}

func follow(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	dir := filepath.Dir(path)
	if dir == path {
		return path
	}
	return filepath.Join(follow(dir), filepath.Base(path))
}
