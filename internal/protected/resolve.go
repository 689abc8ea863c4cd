package protected

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

// The bounds on looking at the file system for one name.
const (
	maxLinks    = 40
	maxMatches  = 4096
	maxPatterns = 3
)

// spellings returns the paths that name could reach: itself, where its links
// lead, and what it matches if it is a pattern.
func spellings(name string) []string {
	names := []string{name, resolve(name)}
	if clean := filepath.Clean(name); clean != name {
		names = append(names, resolve(clean))
	}
	wild := 0
	for part := range strings.SplitSeq(filepath.ToSlash(name), "/") {
		if isPattern(part) {
			wild++
		}
	}
	if wild == 0 || wild > maxPatterns {
		return names
	}
	matches, _ := filepath.Glob(name) // a malformed pattern is a plain name
	hidden := strings.HasPrefix(filepath.Base(name), ".")
	for _, match := range matches[:min(len(matches), maxMatches)] {
		// A shell's wildcards pass over hidden files.
		if hidden || !strings.HasPrefix(filepath.Base(match), ".") {
			names = append(names, match, resolve(match))
		}
	}
	return names
}

// resolve follows the links in as much of name as exists, a last one that
// dangles included, since a write would create its target.
func resolve(name string) string {
	rest := ""
	for links := 0; links < maxLinks; {
		if resolved, err := filepath.EvalSymlinks(name); err == nil {
			return filepath.Join(resolved, rest)
		}
		dir, base := filepath.Split(strings.TrimRight(filepath.FromSlash(name), string(filepath.Separator)))
		if target, err := os.Readlink(name); err == nil {
			if links++; !filepath.IsAbs(target) {
				target = dir + target
			}
			name = target
		} else if dir == "" || dir == name {
			break
		} else {
			name, rest = dir, filepath.Join(base, rest)
		}
	}
	return filepath.Join(name, rest)
}

// fromURL returns the path of a file: URL, and any other name as it is.
func fromURL(name string) string {
	if isFileURL(name) {
		if u, err := url.Parse(name); err == nil && u.Path != "" {
			return u.Path
		}
	}
	return name
}

func isFileURL(name string) bool { return len(name) > 5 && strings.EqualFold(name[:5], "file:") }
