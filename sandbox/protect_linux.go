//go:build amd64 || arm64

package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/countersign-dev/countersign/internal/offlimits"
)

// A found is a protected file or folder inside a mount.
type found struct {
	path string
	kind offlimits.Kind
	info fs.FileInfo
	// vendored is set below node_modules, where packages ship such names and nothing acts on them.
	vendored bool
	// opaque is set for a folder that cannot be listed, and so could hold anything.
	opaque bool
}

// scan lists what is protected below roots, following no links.
func scan(roots, hide []string) []found {
	var all []found
	patterns := slices.DeleteFunc(slices.Clone(hide), func(path string) bool { return !offlimits.IsPattern(path) })
	reached := map[string]bool{}
	var walk func(dir string, vendored bool)
	walk = func(dir string, vendored bool) {
		if slices.Contains(roots, dir) {
			reached[dir] = true
		}
		add := func(f found) {
			var err error
			if f.info, err = os.Lstat(f.path); err == nil {
				all = append(all, f)
			}
		}
		entries, err := os.ReadDir(dir)
		if errors.Is(err, syscall.ENOTDIR) {
			return
		}
		// Without the right to search a folder, its entries cannot be examined.
		if err != nil || syscall.Access(dir, 1) != nil {
			add(found{path: dir, kind: offlimits.Secret, opaque: true})
			return
		}
		for _, e := range entries {
			kind := offlimits.In(filepath.Base(dir), e.Name())
			if len(patterns) > 0 && offlimits.Hidden(dir+"/"+e.Name(), patterns) {
				kind = offlimits.Secret
			}
			if kind == offlimits.ReadOnly && vendored {
				kind = offlimits.Open
			}
			if kind == offlimits.Open && !e.IsDir() {
				continue
			}
			path := dir + "/" + e.Name()
			if slices.Contains(hide, path) {
				continue
			}
			if kind != offlimits.Open {
				add(found{path: path, kind: kind, vendored: vendored})
			}
			if e.IsDir() && kind != offlimits.Secret && e.Name() != ".git" {
				walk(path, vendored || e.Name() == "node_modules")
			}
		}
	}
	for _, root := range slices.Sorted(slices.Values(roots)) {
		if !reached[root] && filepath.Base(root) != ".git" {
			walk(root, false)
		}
	}
	return all
}

// outermost drops the paths that lie within another.
func outermost(paths []string) []string {
	var kept []string
	for _, path := range slices.Sorted(slices.Values(paths)) {
		if !offlimits.Within(path, kept...) {
			kept = append(kept, path)
		}
	}
	return kept
}

// quarantine renames what has a protected name below roots and was not there
// before. A mount can guard only what exists, so this is what stops a command
// from planting a hook or an agent's settings.
func quarantine(roots, hide []string, before []found) (renamed []string, err error) {
	for _, f := range scan(roots, hide) {
		known := slices.ContainsFunc(before, func(b found) bool {
			// A link is not guarded by a mount, and its number can be used again.
			return os.SameFile(b.info, f.info) && (f.info.Mode()&fs.ModeSymlink == 0 || b.info.ModTime().Equal(f.info.ModTime())) &&
				b.info.Mode().Type() == f.info.Mode().Type() && b.opaque == f.opaque && b.info.Name() == f.info.Name()
		})
		if known || f.vendored || offlimits.Within(f.path, renamed...) {
			continue
		}
		if f.opaque { // the command hid it from us
			if os.Chmod(f.path, f.info.Mode().Perm()|0o700) == nil && syscall.Access(f.path, 5) == nil {
				below, belowErr := quarantine([]string{f.path}, hide, before)
				renamed, err = append(renamed, below...), errors.Join(err, belowErr)
			}
			continue
		}
		if renameErr := setAside(f.path); renameErr != nil {
			err = errors.Join(err, fmt.Errorf("the command made %s, which must be removed by hand: %w", f.path, renameErr))
			continue
		}
		renamed = append(renamed, f.path)
	}
	return renamed, err
}

func setAside(path string) error {
	dir, name := filepath.Split(path)
	if info, err := os.Stat(dir); err == nil && info.Mode()&0o200 == 0 {
		_ = os.Chmod(dir, info.Mode()|0o200) // if this fails, so does the rename
	}
	to := dir + "quarantined-" + strings.TrimPrefix(name, ".")
	for n := 2; ; n++ {
		if _, err := os.Lstat(to); err != nil {
			return os.Rename(path, to)
		}
		to = fmt.Sprintf("%squarantined-%d-%s", dir, n, strings.TrimPrefix(name, "."))
	}
}
