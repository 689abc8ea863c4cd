package workspace

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/countersign-dev/countersign/internal/offlimits"
)

const (
	maxDiffFile  = 1 << 20
	maxDiffTotal = 8 << 20
)

// A Diff is what a run has changed in its workspace.
type Diff struct {
	Run string `json:"run"`
	// Digest binds an apply to exactly these changes.
	Digest string `json:"digest"`
	// Tainted says that the changes may have been steered by untrusted content.
	Tainted bool     `json:"tainted"`
	Changes []Change `json:"changes"`
	// Skipped lists what changed but is never applied.
	Skipped []Skip `json:"skipped"`
	// Ignored counts new files that git ignores. They are not applied.
	Ignored int `json:"ignored"`
}

// A Change is one file's difference.
type Change struct {
	Path   string `json:"path"`
	Action string `json:"action" enum:"add,edit,delete"`
	// Mode is what the path becomes, unless it is deleted.
	Mode string `json:"mode,omitempty" enum:"file,executable,link"`
	// Patch is a unified diff against the source, or says why there is none.
	Patch string `json:"patch"`
	// Conflict says that the source changed too, which stops the apply.
	Conflict bool `json:"conflict,omitzero"`

	was, now entry
}

// A Skip is a change that cannot be applied.
type Skip struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// Patch returns the unified diff between two versions of a file, where nil is
// a file that is absent.
func Patch(name string, before, after []byte, scrub func(string) string) string {
	from, to := "a/"+name, "b/"+name
	if before == nil {
		from = "/dev/null"
	}
	if after == nil {
		to = "/dev/null"
	}
	header := fmt.Sprintf("--- %s\n+++ %s\n", from, to)
	switch {
	case len(before) > maxDiffFile || len(after) > maxDiffFile:
		return header + "Too large to show.\n"
	case !IsText(before) || !IsText(after):
		return header + fmt.Sprintf("Binary content: %d bytes, then %d.\n", len(before), len(after))
	case bytes.Equal(before, after):
		return header
	}
	return cmp.Or(udiff.Unified(from, to, scrub(string(before)), scrub(string(after))), header+"Only a secret changes.\n")
}

// IsText reports whether data is UTF-8 without a NUL.
func IsText(data []byte) bool { return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 }

// Diff returns the run's changes, or ErrNone. Whole files pass through scrub
// before they are compared, since it would not know part of a secret.
func (m *Manager) Diff(ctx context.Context, run string, scrub func(string) string) (d *Diff, err error) {
	err = m.Existing(ctx, run, func(w *Workspace) error {
		if d, err = m.compare(ctx, w); err != nil {
			return err
		}
		m.sourceMu.RLock()
		defer m.sourceMu.RUnlock()
		return m.inSource(func(source *os.Root) error { return d.against(source, w.Root, scrub) })
	})
	return d, err
}

func (m *Manager) inSource(use func(*os.Root) error) error {
	source, err := os.OpenRoot(m.source)
	if err != nil {
		return err
	}
	defer source.Close()
	return use(source)
}

// compare finds how the workspace differs from the copy that it began as.
func (m *Manager) compare(ctx context.Context, w *Workspace) (*Diff, error) {
	base, err := w.base()
	if err != nil {
		return nil, err
	}
	d := &Diff{Run: w.Run, Tainted: w.Tainted, Changes: []Change{}, Skipped: []Skip{}}
	present, err := walk(ctx, w, 2*m.maxFiles)
	if err != nil {
		return nil, err
	}
	var added []string
	for name := range present {
		if _, ok := base[name]; !ok {
			added = append(added, name)
		}
	}
	ignored := m.ignored(ctx, added)
	d.Ignored = len(ignored)
	names := slices.AppendSeq(slices.DeleteFunc(added, func(name string) bool { return ignored[name] }), maps.Keys(base))
	slices.Sort(names)

	digest := sha256.New()
	fmt.Fprintln(digest, w.ID, w.Tainted)
	for _, name := range names {
		c := Change{Path: name, Action: "delete", was: base[name]}
		if present[name] {
			if c.now, err = describe(w.Root, name, io.Discard); err != nil {
				d.Skipped = append(d.Skipped, Skip{name, "it cannot be read"})
				continue
			}
			if c.Action, c.Mode = "edit", c.now.Mode; c.was.Mode == "" {
				c.Action = "add"
			}
		}
		if c.now.same(c.was) {
			continue
		}
		if reason := m.refusal(w, c); reason != "" {
			d.Skipped = append(d.Skipped, Skip{name, reason})
			continue
		}
		d.Changes = append(d.Changes, c)
		fmt.Fprintf(digest, "%q %s %s\n", name, c.now.Mode, c.now.Sum)
	}
	d.Digest = hex.EncodeToString(digest.Sum(nil)[:16])
	return d, ctx.Err()
}

// walk returns the workspace's files.
func walk(ctx context.Context, w *Workspace, most int) (map[string]bool, error) {
	present := map[string]bool{}
	return present, filepath.WalkDir(w.Dir, func(full string, e fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name, _ := filepath.Rel(w.Dir, full)
		switch {
		case e.IsDir():
			_ = w.Root.Chmod(name, 0o755) // a command may have closed it; if this fails, so does the walk
		case name != ".git" || w.Git == "":
			present[filepath.ToSlash(name)] = true
		}
		if len(present) > most {
			return errors.New("the workspace holds too many files to compare; discard it")
		}
		return ctx.Err()
	})
}

// ignored asks the source's repository, whose rules the run cannot have changed.
func (m *Manager) ignored(ctx context.Context, names []string) map[string]bool {
	ignored := map[string]bool{}
	if len(names) == 0 {
		return ignored
	}
	if _, err := git(ctx, m.source, "", "check-ignore", "--quiet", "."); err == nil {
		return ignored // the source is itself ignored by a repository above it
	}
	// With no repository or no match it fails, and lists nothing.
	out, _ := git(ctx, m.source, "./"+strings.Join(names, "\x00./"), "check-ignore", "-z", "--stdin")
	for name := range strings.FieldsFuncSeq(out, func(r rune) bool { return r == 0 }) {
		ignored[strings.TrimPrefix(name, "./")] = true
	}
	return ignored
}

// refusal says why c is never applied, if so.
func (m *Manager) refusal(w *Workspace, c Change) string {
	switch {
	case m.Protects(c.Path) != offlimits.Open:
		return "the path is protected"
	case !utf8.ValidString(c.Path) || strings.ContainsFunc(c.Path, unicode.IsControl):
		return "its name is not plain text"
	case c.Mode == modeOther:
		return "it is not a regular file"
	case c.Mode == modeLink:
		target, _ := w.Root.Readlink(c.Path)
		to := path.Join(path.Dir(c.Path), target)
		// In a clean target, ".." cannot follow another link.
		if path.IsAbs(target) || path.Clean(target) != target || !filepath.IsLocal(to) || m.Protects(to) != offlimits.Open {
			return "it links to a protected path, or out of the workspace"
		}
	}
	return ""
}

// head keeps one byte more than a diff can show.
type head []byte

func (h *head) Write(b []byte) (int, error) {
	*h = append(*h, b[:min(len(b), maxDiffFile+1-len(*h))]...)
	return len(b), nil
}

func read(root *os.Root, name string) (entry, []byte, error) {
	content := head{}
	e, err := describe(root, name, &content)
	if e.Sum == "" {
		content = nil
	}
	return e, content, err
}

// against finds whether each change conflicts with the source as it is now, and
// with scrub, its patch.
func (d *Diff) against(source, files *os.Root, scrub func(string) string) error {
	deleted := map[string]bool{}
	for _, c := range d.Changes {
		deleted[c.Path] = c.Action == "delete"
	}
	shown := 0
	for i := range d.Changes {
		c := &d.Changes[i]
		var there entry
		var before, after []byte
		var err error
		// A link on the way would lead the write to another path than the one shown.
		if blocker := notFolder(source, path.Dir(c.Path)); blocker != "" {
			c.Conflict = !deleted[blocker]
		} else if there, before, err = read(source, c.Path); err != nil {
			return err
		}
		if there.Mode == modeFolder && emptiedBy(source, c.Path, deleted) {
			there = entry{}
		}
		c.Conflict = c.Conflict || !there.same(c.was) && !there.same(c.now)
		if scrub == nil {
			continue
		}
		if c.Action != "delete" {
			if _, after, err = read(files, c.Path); err != nil {
				return err
			}
		}
		if c.Patch = "Not shown: the diff is too long.\n"; shown < maxDiffTotal {
			c.Patch = Patch(c.Path, before, after, scrub)
		}
		shown += len(c.Patch)
	}
	return nil
}

// notFolder returns the first path on the way to dir that exists and is no folder.
func notFolder(root *os.Root, dir string) string {
	if dir == "." {
		return ""
	}
	if above := notFolder(root, path.Dir(dir)); above != "" {
		return above
	}
	if info, err := root.Lstat(dir); err == nil && !info.IsDir() {
		return dir
	}
	return ""
}

func emptiedBy(root *os.Root, dir string, deleted map[string]bool) bool {
	return fs.WalkDir(root.FS(), dir, func(name string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() && !deleted[name] {
			return fs.ErrExist
		}
		return err
	}) == nil
}
