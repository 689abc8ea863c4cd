// Package workspace gives each run its own copy of a folder. Tools change the
// copy; a person reads the difference, then applies or discards it.
//
// A run's files are hostile: they are read through os.Root, and git is never
// run among them.
package workspace

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"github.com/countersign-dev/countersign/internal/offlimits"
)

// ErrNone means that a run has no workspace: it never used one, or its
// changes were applied or discarded.
var ErrNone = errors.New("the run has no workspace")

const (
	// Past tidyAbove workspaces, those without changes are removed.
	tidyAbove     = 32
	maxWorkspaces = 256

	// The most that a source may hold.
	maxFiles, maxBytes = 200_000, 4 << 30
)

// Options configure a Manager.
type Options struct {
	Source string   // the folder that runs work on
	Dir    string   // where the copies are kept
	Hide   []string // paths that are neither copied nor applied
	// Previous is the manager that this one replaces, whose calls may still be running.
	Previous *Manager
}

// A Manager owns the workspaces of one source folder. It is safe for
// concurrent use; work on one run's workspace takes turns.
type Manager struct {
	source, dir string
	hide        []string
	maxFiles    int
	maxBytes    int64
	// changed holds the keys of workspaces in which makeRoom has found work.
	changed sync.Map
	*locks
}

type locks struct {
	mu    sync.Mutex
	turns map[string]chan struct{} // closed when the holder is done
	// sourceMu keeps a copy from seeing half of an apply.
	sourceMu sync.RWMutex
}

// New returns a Manager. It copies nothing until a run needs it.
func New(opts Options) (*Manager, error) {
	paths, err := offlimits.Resolve(append([]string{opts.Source, opts.Dir}, opts.Hide...)...)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(paths[0]); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("the workspace %q is not a folder", opts.Source)
	}
	if offlimits.Within(paths[0], paths[1:]...) || offlimits.In("", filepath.Base(paths[0])) != offlimits.Open {
		return nil, fmt.Errorf("the workspace %q is protected; name a project's folder", opts.Source)
	}
	// Workspaces of another source must never be applied to this one.
	dir := filepath.Join(paths[1], shortHash(paths[0]))
	m := &Manager{source: paths[0], dir: dir, hide: paths[1:], maxFiles: maxFiles, maxBytes: maxBytes, locks: &locks{turns: map[string]chan struct{}{}}}
	if opts.Previous != nil {
		m.locks = opts.Previous.locks
	}
	return m, nil
}

func shortHash(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:12])
}

// Source returns the folder that runs work on.
func (m *Manager) Source() string { return m.source }

// Protects says how far a path in a workspace is kept from tools.
func (m *Manager) Protects(name string) offlimits.Kind {
	if m.hidden(name) {
		return offlimits.Secret
	}
	return offlimits.Path(name)
}

// A Workspace is one run's copy. It is valid only inside [Manager.With].
type Workspace struct {
	// Root confines file operations to Dir.
	Root *os.Root
	Dir  string

	home string // holds Dir and our own files
	state
}

// state is what is stored beside a run's files.
type state struct {
	Run string `json:"run"`
	// ID differs between a run's successive workspaces.
	ID string `json:"id"`
	// Git is the repository's own folder if this is a worktree of it, and Admin
	// the worktree's entry there.
	Git   string `json:"git,omitempty"`
	Admin string `json:"admin,omitempty"`
	// Tainted says that a tainted run wrote here, and Inherited that a copied file was marked.
	Tainted   bool `json:"tainted,omitzero"`
	Inherited bool `json:"inherited,omitzero"`
}

// take waits for key's turn.
func (m *Manager) take(ctx context.Context, key string) (release func(), err error) {
	for {
		release, busy := m.tryTake(key)
		if release != nil {
			return release, nil
		}
		select {
		case <-busy:
		case <-ctx.Done():
			return nil, fmt.Errorf("waiting for another call in the workspace: %w", context.Cause(ctx))
		}
	}
}

func (m *Manager) tryTake(key string) (release func(), busy <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if done, ok := m.turns[key]; ok {
		return nil, done
	}
	done := make(chan struct{})
	m.turns[key] = done
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.turns, key)
		close(done)
	}, nil
}

// With calls use with the run's workspace, which it makes if there is none.
// Nothing else touches the workspace until use returns.
func (m *Manager) With(ctx context.Context, run string, use func(*Workspace) error) error {
	return m.with(ctx, run, true, use)
}

// Existing is With for a workspace that must be there: otherwise it returns ErrNone.
func (m *Manager) Existing(ctx context.Context, run string, use func(*Workspace) error) error {
	return m.with(ctx, run, false, use)
}

func (m *Manager) with(ctx context.Context, run string, create bool, use func(*Workspace) error) error {
	key := shortHash(run)
	release, err := m.take(ctx, key)
	if err != nil {
		return err
	}
	defer release()
	w, err := m.open(key)
	if errors.Is(err, ErrNone) && create {
		if err = m.create(ctx, key, run); err != nil {
			return fmt.Errorf("making the run's workspace: %w", err)
		}
		w, err = m.open(key)
	}
	if err != nil {
		return err
	}
	defer w.Root.Close()
	return use(w)
}

func (m *Manager) at(key string) *Workspace {
	home := filepath.Join(m.dir, key)
	return &Workspace{home: home, Dir: filepath.Join(home, "files")}
}

func (m *Manager) open(key string) (*Workspace, error) {
	w := m.at(key)
	err := load(w.Aside("state.json"), &w.state)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNone
	} else if err != nil {
		return nil, err
	}
	_ = os.Chmod(w.Dir, 0o700) // a command may have closed it; if this fails, so does the next line
	w.Root, err = os.OpenRoot(w.Dir)
	return w, err
}

// Aside returns a path that tools cannot reach and that goes when the workspace does.
func (w *Workspace) Aside(name string) string { return filepath.Join(w.home, name) }

// Taint notes, on disk, that untrusted content may be written here. Call it first.
func (w *Workspace) Taint() error {
	if w.Tainted {
		return nil
	}
	w.Tainted = true
	return save(w.Aside("state.json"), w.state)
}

// AnyUntrusted reports whether any file or name here may come from a tainted run.
func (w *Workspace) AnyUntrusted() bool { return w.Tainted || w.Inherited }

// Untrusted reports whether content, read from name, may come from a tainted run.
func (w *Workspace) Untrusted(name string, content []byte) bool {
	if !w.AnyUntrusted() {
		return false
	}
	base, err := w.base()
	if err != nil {
		return true
	}
	sum := sha256.Sum256(content)
	was, ok := base[filepath.ToSlash(name)]
	return !ok || was.Untrusted || was.Sum != hex.EncodeToString(sum[:])
}

// UntrustedNames reports whether a tainted run may have chosen any of these file names.
func (w *Workspace) UntrustedNames(names []string) bool {
	if !w.AnyUntrusted() {
		return false
	}
	base, err := w.base()
	known := map[string]bool{}
	for name, e := range base {
		for ; !e.Untrusted && name != "." && !known[name]; name = path.Dir(name) {
			known[name] = true
		}
	}
	return err != nil || slices.ContainsFunc(names, func(name string) bool { return !known[name] })
}

func (w *Workspace) base() (base map[string]entry, err error) {
	err = load(w.Aside("base.json"), &base)
	return base, err
}

// Discard removes the run's workspace with all its changes, once record has succeeded.
func (m *Manager) Discard(ctx context.Context, run string, record func() error) error {
	return m.Existing(ctx, run, func(w *Workspace) error {
		if err := record(); err != nil {
			return err
		}
		return w.remove()
	})
}

func (w *Workspace) remove() error {
	if w.Root != nil {
		_ = w.Root.Close() // Windows cannot remove an open folder
	}
	if err := os.Remove(w.Aside("state.json")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if os.RemoveAll(w.home) != nil { // a command may have left folders read-only
		_ = filepath.WalkDir(w.home, func(path string, d fs.DirEntry, _ error) error {
			if d != nil && d.IsDir() {
				_ = os.Chmod(path, 0o700)
			}
			return nil
		})
	}
	return errors.Join(os.RemoveAll(w.home), os.RemoveAll(w.Admin))
}

// Runs lists the runs that have a workspace.
func (m *Manager) Runs() []string {
	var runs []string
	for _, key := range m.keys() {
		var s state
		if load(m.at(key).Aside("state.json"), &s) == nil {
			runs = append(runs, s.Run)
		}
	}
	return runs
}

func (m *Manager) keys() (keys []string) {
	entries, _ := os.ReadDir(m.dir) // it is made with the first workspace
	for _, e := range entries {
		if e.IsDir() {
			keys = append(keys, e.Name())
		}
	}
	return keys
}

// makeRoom removes idle workspaces that hold no work, once there are many.
func (m *Manager) makeRoom(ctx context.Context) error {
	keys := m.keys()
	if len(keys) < tidyAbove {
		return nil
	}
	if len(keys) >= maxWorkspaces {
		m.changed.Clear() // work is seldom taken back, but now it matters
	}
	m.changed.Range(func(key, _ any) bool {
		if !slices.Contains(keys, key.(string)) {
			m.changed.Delete(key)
		}
		return true
	})
	for _, key := range keys {
		if _, known := m.changed.Load(key); known {
			continue
		}
		release, _ := m.tryTake(key)
		if release == nil {
			continue
		}
		if w, err := m.open(key); err == nil {
			if d, err := m.compare(ctx, w); err == nil && len(d.Changes)+len(d.Skipped)+d.Ignored == 0 {
				_ = w.remove() // what is left is counted below
			} else {
				m.changed.Store(key, struct{}{})
			}
			_ = w.Root.Close()
		}
		release()
	}
	if len(m.keys()) >= maxWorkspaces {
		return fmt.Errorf("%d workspaces hold changes; a person must apply or discard some (countersign workspace list)", maxWorkspaces)
	}
	return nil
}

func load(path string, into any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// save replaces a file of ours whole, and durably.
func save(path string, value any) error {
	temp := path + "." + rand.Text()
	f, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(temp)
	if err := errors.Join(json.NewEncoder(f).Encode(value), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(temp, path)
}
