// Package shell finds every command in a shell script and says what each would do.
//
// It runs nothing and opens no file. What it cannot resolve from the text alone is [Unknown].
// It judges the command line, not the code behind it: "go test" runs whatever the tests contain.
package shell

import (
	"path"
	"slices"
	"strings"
)

// Limits, all far above what an agent writes. A script past one is a single Unknown command.
const (
	maxScript   = 256 << 10 // bytes
	maxBrackets = 500       // open brackets, counted before parsing
	maxDepth    = 64        // nested statements, wrappers and inner scripts
	maxSteps    = 50_000    // statements and words, loops unrolled
	maxExpanded = 4 << 20   // bytes that words expand to
	maxDirs     = 8         // folders that one command might run in
)

// An Effect is the worst that a command does. The zero Effect is Unknown.
type Effect int

// The effects. After Unknown they rise in severity.
const (
	Unknown  Effect = iota // cannot be resolved
	Reads                  // changes nothing
	Changes                // everyday, local and recoverable: build, test, local git, editing files
	Destroys               // loses something that may not come back
	Leaves                 // sends data or effects off the machine
)

func (e Effect) String() string {
	return [...]string{"unknown", "reads", "changes", "destroys", "leaves"}[e]
}

// rank orders effects by how much care they need: Unknown lies between Changes and Destroys.
func (e Effect) rank() int {
	return [...]int{Reads: 0, Changes: 1, Unknown: 2, Destroys: 3, Leaves: 4}[e]
}

// A Command is one program run by a script.
type Command struct {
	// Args is the command after unwrapping. Args[0] is the program's base name.
	// A word that is only known when the script runs appears as it was written.
	Args   []string
	Effect Effect
	// Why explains an Effect of Unknown, Destroys or Leaves to a person.
	Why string
	// Forbidden, if set, says why the command is never allowed.
	Forbidden string
	// Downloads reports that the command's output is a stranger's text.
	Downloads bool
	// Destinations are the URLs and hosts that it contacts.
	Destinations []string
	// Reads and Writes are the paths that it may read or write, redirections included.
	// They use forward slashes, may hold glob characters, and are absolute where the folder is known.
	Reads, Writes []string

	words []word   // Args, with the program as written
	via   [][]word // the same command as each wrapper around it saw it, outermost first
	// altered is set when something other than words and via makes the command do more than it appears to.
	altered bool
	// redirected holds those of Writes that a redirection makes.
	redirected []string
	// elevated is set when via holds something that is not harmless, such as sudo.
	elevated bool
}

// Written returns Args with the program's path as it was written.
func (c *Command) Written() []string { return texts(c.words) }

// Escalate notes that the write to one of Writes cannot be taken back. If a
// redirection makes it, no pattern covers the command any more.
func (c *Command) Escalate(written, why string) {
	c.raise(Destroys, why)
	c.altered = c.altered || slices.Contains(c.redirected, written)
}

// raise lifts the effect to at least e.
func (c *Command) raise(e Effect, why string) {
	if e.rank() > c.Effect.rank() {
		c.Effect, c.Why = e, why
	}
}

// Parse returns every command that script may run, when started in dir by a user whose home folder is home.
// Either may be empty if it is not known. A script that does not parse, or is too large or too deeply nested,
// gives one Unknown command.
func Parse(script, dir, home string) []Command { return ParseIn(script, dir, dir, home) }

// ParseIn is [Parse] for a script that starts somewhere other than the top of its project.
// Writing outside the project is not everyday work.
func ParseIn(script, dir, project, home string) []Command {
	w := &walker{root: slashed(project), home: slashed(home), written: map[string]bool{}}
	w.script(script, state{dirs: []string{slashed(dir)}}, frame{})
	if w.failure != "" {
		return []Command{{Args: []string{"sh"}, Why: w.failure, altered: true}}
	}
	for i := range w.commands {
		c := &w.commands[i]
		c.Reads, c.Writes, c.Destinations = unique(c.Reads), unique(c.Writes), unique(c.Destinations)
	}
	return w.commands
}

// Join returns a command that a POSIX shell reads as exactly these words.
func Join(words ...string) string {
	quoted := slices.Clone(words)
	for i, word := range words {
		if word == "" || strings.Trim(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./") != "" {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

func unique(list []string) []string {
	slices.Sort(list)
	return slices.Compact(list)
}

// slashed cleans a folder's name, and gives a Windows one forward slashes.
func slashed(dir string) string {
	if dir == "" {
		return ""
	}
	if hasDrive(dir) {
		dir = strings.ReplaceAll(dir, `\`, "/")
	}
	return path.Clean(dir)
}

func hasDrive(p string) bool {
	return len(p) > 2 && p[1] == ':' && (p[2] == '/' || p[2] == '\\')
}

func isAbs(p string) bool { return strings.HasPrefix(p, "/") || hasDrive(p) }

// within reports whether p is dir or lies under it.
func within(p, dir string) bool {
	return dir != "" && (p == dir || strings.HasPrefix(p, strings.TrimSuffix(dir, "/")+"/"))
}

// among reports whether s is one of the space-separated entries of list.
// An entry that ends in * stands for every string that starts with the rest.
func among(s, list string) bool {
	for entry := range strings.FieldsSeq(list) {
		if prefix, ok := strings.CutSuffix(entry, "*"); entry == s || ok && strings.HasPrefix(s, prefix) {
			return true
		}
	}
	return false
}
