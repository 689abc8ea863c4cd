// Package protected knows the files that a model must not read or write,
// whichever tool it uses.
package protected

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// A Level says how far a path is protected.
type Level int

// The levels, in rising order.
const (
	Open Level = iota
	// Sensitive is a write that is never reversible, since something outside
	// the gate will act on it.
	Sensitive
	Forbidden
)

// Paths judges file names. It is safe for concurrent use.
type Paths struct {
	home string
	// closed holds folded absolute paths, and patterns.
	closed, patterns, exceptions []string
}

// New protects the listed files and folders, besides the well-known ones, from
// which it makes the exceptions. An entry may be a pattern, with ** for any
// folders; a relative pattern matches at any depth.
func New(closed, exceptions []string) (*Paths, error) {
	p := &Paths{}
	p.home, _ = os.UserHomeDir() // without one, "~" names nothing
	for _, entry := range closed {
		if strings.TrimSpace(entry) == "" {
			return nil, errors.New("a protected path is empty; name a file or a folder, or remove it")
		}
		abs, err := filepath.Abs(p.expand(entry))
		if err != nil {
			return nil, err
		}
		resolved := new(walker).resolve(abs)
		// A folder may have a bracket in its name, so what exists is no pattern.
		if _, err := os.Lstat(abs); err == nil || !isPattern(entry) {
			p.closed = append(p.closed, fold(abs), fold(resolved))
			continue
		}
		p.patterns = append(p.patterns, p.pattern(entry))
		if filepath.IsAbs(p.expand(entry)) {
			p.patterns = append(p.patterns, fold(resolved))
		}
	}
	for _, entry := range exceptions {
		p.exceptions = append(p.exceptions, p.pattern(entry))
	}
	for _, pattern := range slices.Concat(p.patterns, p.exceptions) {
		if !doublestar.ValidatePattern(pattern) {
			return nil, fmt.Errorf("the path pattern %q is malformed; close each [ and {", pattern)
		}
	}
	return p, nil
}

// Home returns the folder that "~" stands for.
func (p *Paths) Home() string { return p.home }

func (p *Paths) pattern(entry string) string {
	if entry = p.expand(entry); !filepath.IsAbs(entry) {
		entry = "**/" + entry
	}
	return fold(entry)
}

func (p *Paths) expand(name string) string {
	if rest, ok := strings.CutPrefix(name, "~"); ok && (rest == "" || os.IsPathSeparator(rest[0])) {
		return p.home + rest
	}
	return name
}

func isPattern(name string) bool { return strings.ContainsAny(name, "*?[{") }

// fold gives one spelling to names that some file system takes as the same.
func fold(name string) string {
	return path.Clean(strings.ToLower(strings.ReplaceAll(name, `\`, "/")))
}

// A Checker judges the names of one call, with a bound on their total cost.
type Checker struct {
	Paths *Paths
	// Dirs are the folders against which a relative name is tried. The default
	// is the working folder.
	Dirs []string
	// Elsewhere says that the tool does not run in this process. The working
	// folder is then a guess, and is left out if it is itself protected.
	Elsewhere bool

	walker walker
}

// Check judges a read or write of name, which may be a shell pattern, and says
// why. Both ends of a symbolic link count. Past the bound, all is Forbidden.
func (c *Checker) Check(name string, write bool) (level Level, why string) {
	// Many tools trim what they are given.
	name = c.Paths.expand(fromURL(strings.TrimSpace(name)))
	var what string
	for _, spelling := range c.spellings(name) {
		if c.walker.exhausted() {
			return Forbidden, "it names or matches too many files to check them all; name fewer at a time"
		}
		if l, w := c.Paths.judge(fold(spelling), write); l > level {
			level, what = l, w
		}
	}
	if level == Open {
		return Open, ""
	}
	return level, fmt.Sprintf("%q is %s", name, what)
}

func (c *Checker) spellings(name string) []string {
	c.walker.steps++
	if c.walker.exhausted() {
		return []string{name}
	}
	if filepath.IsAbs(name) {
		return c.walker.spellings(name)
	}
	var names []string
	for _, dir := range c.dirs() {
		// Not joined: ".." after a link leads on from the link's target.
		names = append(names, c.walker.spellings(dir+separator+name)...)
	}
	if names == nil {
		return []string{name}
	}
	return names
}

// dirs returns Dirs, made absolute. An empty one is the working folder.
func (c *Checker) dirs() []string {
	given := c.Dirs
	if len(given) == 0 {
		given = []string{""}
	}
	var dirs []string
	for _, dir := range given {
		abs, err := filepath.Abs(dir)
		if err != nil {
			continue // the name is judged as it stands
		}
		if dir == "" && c.Elsewhere && c.Paths.closes(fold(c.walker.resolve(abs))) {
			continue
		}
		dirs = append(dirs, abs)
	}
	return dirs
}

// closes reports whether the operator's list covers a folded name.
func (p *Paths) closes(name string) bool {
	return slices.ContainsFunc(p.closed, func(folder string) bool { return within(name, folder) }) || matchesAny(p.patterns, name)
}

func (p *Paths) judge(name string, write bool) (Level, string) {
	if p.closes(name) {
		return Forbidden, "protected: it belongs to the gate, or the operator has listed it"
	}
	level, why := Open, ""
	if write && slices.ContainsFunc(p.closed, func(closed string) bool { return within(closed, name) }) {
		level, why = Sensitive, "a folder that holds protected files"
	}
	if l, what := wellKnown(name, write); l > level && !matchesAny(p.exceptions, name) {
		return l, what
	}
	return level, why
}

func within(name, folder string) bool {
	rest, ok := strings.CutPrefix(name, strings.TrimSuffix(folder, "/"))
	return ok && (rest == "" || rest[0] == '/')
}

func matchesAny(patterns []string, name string) bool {
	for _, pattern := range patterns {
		if doublestar.MatchUnvalidated(pattern, name) || doublestar.MatchUnvalidated(pattern+"/**", name) {
			return true
		}
	}
	return false
}
