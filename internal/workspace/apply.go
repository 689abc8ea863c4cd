package workspace

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
)

// ErrConflict means that nothing was changed, because the workspace or the
// source is no longer what the person saw.
var ErrConflict = errors.New("nothing was changed")

// A Decision is a person's word to apply a diff.
type Decision struct {
	// Digest is that of the diff they read.
	Digest string
	// Trust vouches for the changed files: they no longer taint their readers.
	Trust bool
	// Record is called once the diff is known to apply, before the source is
	// touched. Its error stops the apply.
	Record func(*Diff) error
}

// Apply makes the run's changes in the source and removes its workspace. If it
// fails part way, the workspace stays and a second Apply finishes the job.
func (m *Manager) Apply(ctx context.Context, run string, decision Decision) (d *Diff, err error) {
	err = m.Existing(ctx, run, func(w *Workspace) error {
		if d, err = m.compare(ctx, w); err != nil {
			return err
		}
		if d.Digest != decision.Digest {
			return fmt.Errorf("%w: the workspace does not match that digest; read its diff again", ErrConflict)
		}
		m.sourceMu.Lock()
		defer m.sourceMu.Unlock()
		return m.inSource(func(source *os.Root) error {
			if err := d.against(source, w.Root, nil); err != nil {
				return err
			}
			for _, c := range d.Changes {
				if c.Conflict {
					return fmt.Errorf("%w: %q has changed outside the workspace too; put it back, or discard the workspace", ErrConflict, c.Path)
				}
			}
			if decision.Record != nil {
				if err := decision.Record(d); err != nil {
					return err
				}
			}
			// Marks go on before the files arrive, and come off only after.
			untrusted := d.Tainted && !decision.Trust
			if err := m.mark(d, true, func(c Change) bool { return untrusted && c.Action != "delete" }); err != nil {
				return err
			}
			if err := d.write(source, w.Root); err != nil {
				return err
			}
			if err := m.mark(d, false, func(c Change) bool { return decision.Trust || c.Action == "delete" }); err != nil {
				return err
			}
			return w.remove()
		})
	})
	return d, err
}

// write copies every new file beside its place first, so that a full disk changes nothing.
func (d *Diff) write(source, files *os.Root) error {
	stage := ".countersign-" + rand.Text()
	defer source.RemoveAll(stage) //nolint:errcheck // It is empty after a success.
	staged := func(i int) string { return path.Join(stage, strconv.Itoa(i)) }
	for i, c := range d.Changes {
		if c.Action == "delete" {
			continue
		}
		perm := fs.FileMode(0o644)
		if info, err := source.Lstat(c.Path); err == nil && info.Mode().IsRegular() {
			perm = info.Mode().Perm() &^ 0o111
		}
		if c.Mode == modeProgram {
			perm |= perm & 0o444 >> 2
		}
		got, err := transfer(files, c.Path, source, staged(i), perm)
		if err != nil {
			return err
		}
		if !got.same(c.now) {
			return fmt.Errorf("%w: %q changed while it was being read", ErrConflict, c.Path)
		}
	}
	for _, c := range d.Changes {
		if c.Action != "delete" {
			continue
		}
		if err := source.Remove(c.Path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for dir := path.Dir(c.Path); dir != "."; dir = path.Dir(dir) {
			if info, err := files.Lstat(dir); err == nil && info.IsDir() || source.Remove(dir) != nil {
				break
			}
		}
	}
	for i, c := range d.Changes {
		if c.Action == "delete" {
			continue
		}
		if err := source.MkdirAll(path.Dir(c.Path), 0o755); err != nil {
			return err
		}
		if err := source.Rename(staged(i), c.Path); err != nil {
			return err
		}
	}
	return nil
}

func (m *Manager) marksFile() string { return filepath.Join(m.dir, "untrusted.json") }

// marks returns the source's paths that a tainted run wrote.
func (m *Manager) marks() (map[string]bool, error) {
	marks := map[string]bool{}
	if err := load(m.marksFile(), &marks); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return marks, nil
}

// UntrustedFiles lists the source's files that taint their readers.
func (m *Manager) UntrustedFiles() ([]string, error) {
	marks, err := m.marks()
	return slices.Sorted(maps.Keys(marks)), err
}

// Trust takes paths off that list, for workspaces made from now on, once record has succeeded.
func (m *Manager) Trust(paths []string, record func() error) error {
	m.sourceMu.Lock()
	defer m.sourceMu.Unlock()
	marks, err := m.marks()
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(paths, func(path string) bool { return !marks[path] }); i >= 0 {
		return fmt.Errorf("%w: %q is not among the untrusted files; `countersign workspace list` names them", ErrConflict, paths[i])
	}
	if err := record(); err != nil {
		return err
	}
	for _, path := range paths {
		delete(marks, path)
	}
	return save(m.marksFile(), marks)
}

func (m *Manager) mark(d *Diff, untrusted bool, pick func(Change) bool) error {
	marks, err := m.marks()
	if err != nil {
		return err
	}
	changed := false
	for _, c := range d.Changes {
		if !pick(c) || marks[c.Path] == untrusted {
			continue
		}
		if changed, marks[c.Path] = true, true; !untrusted {
			delete(marks, c.Path)
		}
	}
	if !changed {
		return nil
	}
	return save(m.marksFile(), marks)
}
