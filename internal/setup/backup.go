package setup

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/tailscale/hujson"

	"github.com/countersign-dev/countersign/internal/hook"
	"github.com/countersign-dev/countersign/internal/state"
)

// journalFile lists the backups in the state folder, oldest first.
const journalFile = "init.json"

// A backup is one change to one file.
type backup struct {
	Path string `json:"path"`
	// Copy names the file's earlier bytes in the state folder. It is empty if there was no such file.
	Copy string `json:"copy,omitempty"`
	// Written is the SHA-256 of what replaced them.
	Written string `json:"written"`
	// Dirs were made to hold the file, and Secrets in the state folder for it to refer to.
	Dirs    []string `json:"dirs,omitempty"`
	Secrets []string `json:"secrets,omitempty"`

	// Entries and Hooks say what was changed, for a file that others have written to since.
	Entries []original `json:"entries,omitempty"`
	Hooks   hook.Host  `json:"hooks,omitempty"`
}

// An original is a server's entry as it was written.
type original struct {
	Path []string `json:"path"`
	Text string   `json:"text"`
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func readJournal(dir state.Dir) ([]backup, error) {
	var journal []backup
	data, err := readFile(dir.Path(journalFile))
	if data != nil && err == nil {
		err = json.Unmarshal(data, &journal)
	}
	if err != nil {
		return nil, fmt.Errorf("read the list of backups, %s: %w", dir.Path(journalFile), err)
	}
	return journal, nil
}

func writeJournal(dir state.Dir, journal []backup) error {
	if len(journal) == 0 {
		return os.Remove(dir.Path(journalFile))
	}
	data, err := json.MarshalIndent(journal, "", "  ")
	if err != nil {
		return err
	}
	return dir.WriteFile(journalFile, data)
}

// replace changes a file from before to after. The backup is on record first.
func replace(dir state.Dir, b backup, before, after []byte) error {
	if now, err := readFile(b.Path); err != nil || !bytes.Equal(now, before) {
		return errors.Join(err, errors.New("another program has just written to it; run `countersign init` again"))
	}
	journal, err := readJournal(dir)
	if err != nil {
		return err
	}
	if b.Written = digest(after); before != nil {
		b.Copy = fmt.Sprintf("init-backup-%d-%s", len(journal)+1, filepath.Base(b.Path))
		if err := dir.WriteFile(b.Copy, before); err != nil {
			return err
		}
	}
	for parent := filepath.Dir(b.Path); !exists(parent); parent = filepath.Dir(parent) {
		b.Dirs = append(b.Dirs, parent)
	}
	if err := writeJournal(dir, append(journal, b)); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(b.Path), 0o700); err != nil {
		return err
	}
	return writeFile(b.Path, after)
}

// writeFile replaces a file in one step, through any link, and keeps its mode.
func writeFile(path string, data []byte) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	info, statErr := os.Stat(path)
	if err := state.WriteFile(path, data); err != nil || statErr != nil {
		return err
	}
	return os.Chmod(path, info.Mode().Perm())
}

// Undo takes back every change that [Plan.Apply] has recorded in dir, and says what became of each file.
// A file that nobody has touched since gets its old bytes back. In any other, only those changes are reversed.
func (s Site) Undo(dir state.Dir) ([]Change, error) {
	journal, err := readJournal(dir)
	if err != nil {
		return nil, err
	}
	var done []Change
	for i, b := range slices.Backward(journal) {
		step, forget, err := s.restore(dir, b)
		if err == nil {
			err = writeJournal(dir, journal[:i])
		}
		if err != nil {
			return done, fmt.Errorf("restore %s: %w", s.short(b.Path), err)
		}
		if forget {
			// What is left over does no harm, and a folder that is not empty stays.
			for _, name := range append(b.Secrets, b.Copy) {
				if name != "" {
					_ = os.Remove(dir.Path(name))
				}
			}
			for _, made := range b.Dirs {
				_ = os.Remove(made)
			}
		}
		done = append(done, Change{s.short(b.Path), []string{step}})
	}
	return done, nil
}

// restore reverses one change. It reports whether the backup has no further use.
func (s Site) restore(dir state.Dir, b backup) (step string, forget bool, err error) {
	now, err := readFile(b.Path)
	switch {
	case err != nil:
		return "", false, err
	case now == nil:
		return "it is gone, and is left so", b.Copy == "", nil
	case digest(now) == b.Written && b.Copy == "":
		return "removed", true, os.Remove(b.Path)
	case digest(now) == b.Written:
		before, err := os.ReadFile(dir.Path(b.Copy))
		if err != nil {
			return "", false, err
		}
		return "restored", true, writeFile(b.Path, before)
	case b.Entries == nil && b.Hooks == "":
		return "kept, since it has been edited", false, nil
	}
	doc, err := parseDocument(now)
	if err != nil {
		return "", false, err
	}
	for _, o := range b.Entries {
		var current entry
		if v := doc.find(o.Path...); v != nil && decode(v, &current) == nil && s.ours(current) {
			old, err := hujson.Parse([]byte(o.Text))
			if err != nil {
				return "", false, err
			}
			v.Value = old.Value
		}
	}
	if b.Hooks != "" {
		uninstallHooks(doc, b.Hooks)
	}
	return "Countersign's changes reversed, and later ones kept", true, writeFile(b.Path, doc.bytes())
}
