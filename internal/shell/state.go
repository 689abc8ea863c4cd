package shell

import (
	"maps"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxNames bounds the variables and functions that a script defines, since each change copies them.
const maxNames = 500

// lost stands for a working folder that cannot be resolved.
const lost = "\x00"

// A state is what is known of the shell at one point of a script. It is never changed in place.
// The zero state is a point that the script does not reach.
type state struct {
	dirs  []string // every folder that it may be in
	vars  map[string]word
	funcs map[string]*syntax.Stmt
}

func (s state) dead() bool { return s.dirs == nil }

func (s state) set(name string, value word) state {
	vars := make(map[string]word, len(s.vars)+1)
	maps.Copy(vars, s.vars)
	vars[name] = value
	s.vars = vars
	return s
}

// forget makes every variable that the script has set unknown.
func (s state) forget() state {
	s.vars = maps.Clone(s.vars)
	for name := range s.vars {
		s.vars[name] = unresolved("$" + name)
	}
	return s
}

func (s state) equal(t state) bool {
	return slices.Equal(s.dirs, t.dirs) && maps.Equal(s.vars, t.vars) && maps.Equal(s.funcs, t.funcs)
}

// merge returns what is known when the script may have come through either s or t.
func (s state) merge(t state) state {
	if s.dead() {
		return t
	}
	if t.dead() || s.equal(t) {
		return s
	}
	out := state{dirs: unique(slices.Concat(s.dirs, t.dirs)), vars: map[string]word{}, funcs: maps.Clone(s.funcs)}
	if len(out.dirs) > maxDirs || slices.Contains(out.dirs, lost) {
		out.dirs = []string{lost}
	}
	maps.DeleteFunc(out.funcs, func(name string, body *syntax.Stmt) bool { return t.funcs[name] != body })
	for _, vars := range []map[string]word{s.vars, t.vars} {
		for name := range vars {
			switch a, b := s.vars[name], t.vars[name]; {
			case a == b:
				out.vars[name] = a
			case a.numeric() && b.numeric():
				out.vars[name] = number()
			default:
				out.vars[name] = unresolved("$" + name)
			}
		}
	}
	return out
}

// resolve returns the paths that name may stand for, and whether those are all of them.
func (s state) resolve(name word) (paths []string, known bool) {
	known = name.kind != dynamic
	if isAbs(name.text) {
		return []string{slashed(name.text)}, known
	}
	for _, dir := range s.dirs {
		if dir == lost {
			dir, known = "", false
		}
		paths = append(paths, path.Join(dir, name.text))
	}
	// A process's own entries in /proc lead anywhere.
	return paths, known && !slices.ContainsFunc(paths, func(p string) bool { return strings.HasPrefix(p, "/proc/self/") })
}

// enter returns the state after changing to the folder dir.
func (s state) enter(dir word) state {
	paths, known := s.resolve(dir)
	if s.dirs = unique(paths); !known {
		s.dirs = []string{lost}
	}
	return s
}
