package workspace

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/countersign-dev/countersign/internal/offlimits"
)

// An entry describes a file as git would: content, and one of a few modes.
// The zero entry is a file that is absent.
type entry struct {
	Mode      string `json:"mode"`
	Sum       string `json:"sum"`
	Untrusted bool   `json:"untrusted,omitzero"`
}

const (
	modeFile    = "file"
	modeProgram = "executable"
	modeLink    = "link"
	modeFolder  = "folder"
	modeOther   = "special"
)

func (e entry) same(o entry) bool { return e.Mode == o.Mode && e.Sum == o.Sum }

// describe returns name's entry, and writes its content, or a link's target, to content.
func describe(root *os.Root, name string, content io.Writer) (entry, error) {
	info, err := root.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR):
		return entry{}, nil
	case err != nil:
		return entry{}, err
	case info.IsDir():
		return entry{Mode: modeFolder}, nil
	}
	sum := sha256.New()
	content = io.MultiWriter(sum, content)
	e := entry{Mode: modeFile}
	switch {
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := root.Readlink(name)
		if err != nil {
			return e, err
		}
		e.Mode = modeLink
		_, err = io.WriteString(content, target)
		e.Sum = hex.EncodeToString(sum.Sum(nil))
		return e, err
	case !info.Mode().IsRegular():
		return entry{Mode: modeOther}, nil
	case info.Mode()&0o100 != 0:
		e.Mode = modeProgram
	}
	f, err := root.Open(name)
	if err != nil {
		return e, err
	}
	defer f.Close()
	_, err = io.Copy(content, f)
	e.Sum = hex.EncodeToString(sum.Sum(nil))
	return e, err
}

// transfer copies a file or link to a new name in another root, and describes what it copied.
func transfer(from *os.Root, name string, to *os.Root, toName string, perm fs.FileMode) (entry, error) {
	if err := to.MkdirAll(filepath.Dir(toName), 0o755); err != nil {
		return entry{}, err
	}
	if target, err := from.Readlink(name); err == nil {
		if err := to.Symlink(target, toName); err != nil {
			return entry{}, err
		}
		return describe(to, toName, io.Discard)
	}
	f, err := to.OpenFile(toName, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return entry{}, err
	}
	e, err := describe(from, name, f)
	return e, errors.Join(err, f.Close())
}

func (m *Manager) hidden(name string) bool {
	return offlimits.Hidden(filepath.Join(m.source, name), m.hide)
}

func (m *Manager) create(ctx context.Context, key, run string) (err error) {
	w := m.at(key)
	if err := w.remove(); err != nil { // what a crash left
		return err
	}
	if err := m.makeRoom(ctx); err != nil {
		return err
	}
	if err := os.MkdirAll(w.Dir, 0o700); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = w.remove() // the next attempt tries again
		}
	}()
	m.sourceMu.RLock()
	defer m.sourceMu.RUnlock()
	w.Run, w.ID = run, rand.Text()
	names, err := m.list(ctx)
	if err != nil {
		return err
	}
	if err := m.addWorktree(ctx, w); err != nil {
		return err
	}
	base, err := m.copy(ctx, w, names)
	if err != nil {
		return err
	}
	if err := save(w.Aside("base.json"), base); err != nil {
		return err
	}
	return save(w.Aside("state.json"), w.state)
}

// list names the source's files as they are now, committed or not, less those that git ignores.
func (m *Manager) list(ctx context.Context) ([]string, error) {
	starts := []string{"."}
	if out, err := git(ctx, m.source, "", "ls-files", "-z", "--cached", "--others", "--exclude-standard"); err == nil && out != "" {
		starts = slices.Compact(slices.Sorted(strings.SplitSeq(strings.TrimSuffix(out, "\x00"), "\x00")))
	}
	var names []string
	for _, start := range starts { // git names a submodule by its folder
		err := filepath.WalkDir(filepath.Join(m.source, start), func(path string, d fs.DirEntry, err error) error {
			if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
				return nil
			} else if err != nil {
				return err
			}
			name, _ := filepath.Rel(m.source, path)
			switch skip := d.Name() == ".git" || m.Protects(name) == offlimits.Secret || !utf8.ValidString(name); {
			case skip && d.IsDir():
				return fs.SkipDir
			case !skip && (d.Type().IsRegular() || d.Type() == fs.ModeSymlink):
				names = append(names, filepath.ToSlash(name))
			}
			if len(names) > m.maxFiles {
				return fmt.Errorf("%s holds over %d files; name a smaller folder, or have git ignore some", m.source, m.maxFiles)
			}
			return ctx.Err()
		})
		if err != nil {
			return nil, err
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), nil
}

// addWorktree makes w an empty worktree, if the source is the top of a repository with a commit.
func (m *Manager) addWorktree(ctx context.Context, w *Workspace) error {
	out, _ := git(ctx, m.source, "", "rev-parse", "--show-toplevel", "--path-format=absolute", "--git-common-dir", "--verify", "HEAD")
	lines := strings.Split(strings.TrimSpace(out), "\n")
	if len(lines) != 3 || filepath.Clean(lines[0]) != m.source {
		return nil
	}
	if _, err := git(ctx, m.source, "", "worktree", "add", "--force", "--detach", "--no-checkout", w.Dir); err != nil {
		return err
	}
	// The folder holds only what git has just put there.
	admin, err := git(ctx, w.Dir, "", "rev-parse", "--absolute-git-dir")
	if admin = filepath.Clean(strings.TrimSpace(admin)); err != nil || filepath.Base(filepath.Dir(admin)) != "worktrees" {
		return errors.Join(errors.New("git made no worktree"), err)
	}
	w.Git, w.Admin = lines[1], admin
	_, err = git(ctx, w.Dir, "", "read-tree", "HEAD")
	return err
}

func (m *Manager) copy(ctx context.Context, w *Workspace, names []string) (map[string]entry, error) {
	marks, err := m.marks()
	if err != nil {
		return nil, err
	}
	from, err := os.OpenRoot(m.source)
	if err != nil {
		return nil, err
	}
	defer from.Close()
	to, err := os.OpenRoot(w.Dir)
	if err != nil {
		return nil, err
	}
	defer to.Close()
	base := map[string]entry{}
	var total int64
	for _, name := range names {
		info, err := from.Lstat(name)
		if err != nil {
			continue // gone since it was listed
		}
		if total += info.Size(); total > m.maxBytes {
			return nil, fmt.Errorf("%s holds over %d GiB; name a smaller folder, or have git ignore some", m.source, m.maxBytes>>30)
		}
		e, err := transfer(from, name, to, name, info.Mode().Perm()|0o600)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		e.Untrusted = marks[name]
		w.Inherited = w.Inherited || e.Untrusted
		base[name] = e
	}
	return base, nil
}

// git runs git with no hooks, and with no variable that would point it elsewhere.
func git(ctx context.Context, dir, stdin string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", append([]string{"-c", "core.hooksPath=" + os.DevNull, "-c", "core.fsmonitor=false"}, args...)...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "GIT_") })
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stdin, cmd.Stderr = dir, strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("git %s: %w: %s", args[0], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(out), err
}
