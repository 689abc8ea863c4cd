package protected

import (
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

const (
	maxLinks = 40
	// maxSteps bounds the work on the names of one call. A step is one part of a
	// path, or one entry of a folder.
	maxSteps = 250_000

	separator = string(filepath.Separator)
)

// A walker looks at the file system, and counts its steps. What it returns once
// it is exhausted is incomplete.
type walker struct {
	steps int
	// links holds what was found of each name, since a call's paths share folders.
	links map[string]link
}

type link struct {
	target string
	err    error
}

// readLink is os.Readlink, asked once for each name.
func (w *walker) readLink(name string) (string, error) {
	l, ok := w.links[name]
	if !ok {
		if w.links == nil {
			w.links = map[string]link{}
		}
		l.target, l.err = os.Readlink(name)
		w.links[name] = l
	}
	return l.target, l.err
}

func (w *walker) exhausted() bool { return w.steps > maxSteps }

// spellings returns the paths that the absolute name could reach: itself, where
// its links lead, and what it matches if it is a pattern.
func (w *walker) spellings(name string) []string {
	names := []string{name, w.resolve(name)}
	if clean := filepath.Clean(name); clean != name {
		names = append(names, w.resolve(clean))
	}
	if isPattern(name) {
		for _, match := range w.glob(name) {
			names = append(names, match, w.resolve(match))
		}
	}
	return slices.Compact(names)
}

// split returns an absolute name's root, and the rest.
func split(name string) (root, rest string) {
	volume := filepath.VolumeName(name)
	return volume + separator, filepath.FromSlash(name[len(volume):])
}

// glob returns what an absolute pattern matches.
func (w *walker) glob(pattern string) []string {
	root, rest := split(pattern)
	matches := []string{root}
	parts := strings.FieldsFunc(rest, func(r rune) bool { return r == filepath.Separator })
	for i, part := range parts {
		var next []string
		for _, dir := range matches {
			if w.exhausted() {
				return nil
			}
			for _, name := range w.entries(dir, part, i == len(parts)-1) {
				// Not joined: ".." after a link leads on from the link's target.
				next = append(next, strings.TrimSuffix(dir, separator)+separator+name)
			}
		}
		matches = next
	}
	return matches
}

// entries returns the names in dir that one part of a pattern stands for.
func (w *walker) entries(dir, part string, last bool) []string {
	w.steps += 1 + len(dir)/64
	if !isPattern(part) {
		return []string{part}
	}
	entries, _ := os.ReadDir(dir) // what cannot be listed matches nothing
	w.steps += len(entries) * (1 + len(part)/64)
	pattern := strings.ReplaceAll(part, "[!", "[^")
	var names []string
	for _, entry := range entries {
		name := entry.Name()
		if last && name[0] == '.' && part[0] != '.' {
			continue // a shell's wildcards pass over hidden files
		}
		// A malformed pattern is a plain name.
		if fits, _ := filepath.Match(pattern, name); fits || name == part {
			names = append(names, name)
		}
	}
	return names
}

// resolve follows the links in as much of an absolute name as exists, a last one
// that dangles included, since a write would create its target.
func (w *walker) resolve(name string) string {
	done, rest := split(name)
	for links := 0; rest != "" && !w.exhausted(); {
		part, after, _ := strings.Cut(rest, separator)
		next := filepath.Join(done, part)
		w.steps += 1 + len(next)/64
		if part == "" || part == "." || part == ".." {
			done, rest = next, after
			continue
		}
		target, err := w.readLink(next)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			clean := filepath.Clean(rest)
			if clean == rest {
				return filepath.Join(longName(done), rest)
			}
			rest = clean // ".." may lead back to what does exist
		case err != nil || links == maxLinks:
			done, rest = next, after
		default:
			links++
			if filepath.IsAbs(target) {
				done, target = split(target)
			}
			rest = target + separator + after
		}
	}
	return longName(done)
}

// longName spells out Windows's short names, such as PROGRA~1.
func longName(existing string) string {
	if runtime.GOOS == "windows" {
		if long, err := filepath.EvalSymlinks(existing); err == nil {
			return long
		}
	}
	return existing
}

// fromURL returns the path of a file: URL, and any other name as it is.
func fromURL(name string) string {
	if !isFileURL(name) {
		return name
	}
	if u, err := url.Parse(name); err == nil && u.Path != "" {
		return u.Path
	}
	// Other parsers take what this one refuses.
	rest := name[len("file:"):]
	if unescaped, err := url.PathUnescape(rest); err == nil {
		return unescaped
	}
	return rest
}

func isFileURL(name string) bool { return len(name) > 5 && strings.EqualFold(name[:5], "file:") }
