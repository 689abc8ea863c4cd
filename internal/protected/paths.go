// Package protected knows the files that a model must not read or write,
// whichever tool it uses.
package protected

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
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
		if isPattern(entry) {
			p.patterns = append(p.patterns, p.pattern(entry))
			continue
		}
		abs, err := filepath.Abs(p.expand(entry))
		if err != nil {
			return nil, err
		}
		p.closed = append(p.closed, fold(abs), fold(resolve(abs)))
	}
	for _, entry := range exceptions {
		p.exceptions = append(p.exceptions, p.pattern(entry))
	}
	for _, pattern := range append(p.patterns[:len(p.patterns):len(p.patterns)], p.exceptions...) {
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

// Check judges a read or write of name, which may be a shell pattern, and says
// why. A relative name is tried against each of dirs, or else the working
// folder. Both ends of a symbolic link count.
func (p *Paths) Check(name string, dirs []string, write bool) (level Level, why string) {
	name = p.expand(fromURL(name))
	if filepath.IsAbs(name) {
		dirs = []string{""}
	} else if len(dirs) == 0 {
		wd, _ := os.Getwd() // without one, the name is judged as it stands
		dirs = []string{wd}
	}
	for _, dir := range dirs {
		joined := name
		if dir != "" {
			// Not cleaned: ".." after a link leads on from the link's target.
			joined = dir + string(filepath.Separator) + name
		}
		for _, spelling := range spellings(joined) {
			if l, what := p.judge(fold(spelling), write); l > level {
				level, why = l, fmt.Sprintf("%.200q is %s", name, what)
			}
		}
	}
	return level, why
}

func (p *Paths) judge(name string, write bool) (Level, string) {
	const closed = "protected: it belongs to the gate, or the operator has listed it"
	level, why := Open, ""
	for _, c := range p.closed {
		if within(name, c) {
			return Forbidden, closed
		}
		if write && within(c, name) {
			level, why = Sensitive, "a folder that holds protected files"
		}
	}
	if matchesAny(p.patterns, name) {
		return Forbidden, closed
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
