package shell

import (
	"path"
	"slices"
	"strings"
)

const (
	systemDirs = "/bin /sbin /usr/bin /usr/sbin /usr/local/bin /usr/local/go/bin /opt/homebrew/bin"
	// projectDirs hold the tools that a project installs for itself.
	projectDirs  = "node_modules/.bin .venv/bin venv/bin vendor/bin"
	devices      = "/dev/null /dev/stdin /dev/stdout /dev/stderr /dev/tty /dev/zero /dev/random /dev/urandom"
	tempDirs     = "/tmp/* /var/tmp/* /private/tmp/* /var/folders/*"
	reopensInput = "may write to the file that it was given to read"
	notKnown     = "has an argument that is only known when the script runs"
)

// A call is a Command being classified.
type call struct {
	*Command
	w      *walker
	st     state
	f      frame
	name   string // the program
	args   []word // what follows it
	prints []word
	// wraps is set once the call has been replaced by the command that it runs.
	wraps *outcome
}

// run classifies the command words, and any that it runs in turn.
func (w *walker) run(words []word, st state, f frame) outcome {
	if !w.spend(len(words)) {
		return either(st)
	}
	c := &call{w: w, st: st, f: f, name: programName(words[0].text), args: words[1:]}
	c.Command = &Command{Args: texts(words), Effect: Reads, words: words, via: f.via}
	c.Args[0] = baseName(words[0].text)
	if f.elevated != "" {
		c.elevated = true
		c.raise(Unknown, f.elevated)
	}
	c.locate(words[0])
	out, ok := outcome{}, false
	if words[0].text == c.name {
		out, ok = c.builtin()
	}
	if !ok {
		c.classify()
		out = either(st)
		out.prints = c.prints
	}
	if c.wraps != nil {
		out = *c.wraps
		if c.Effect == Reads && c.Reads == nil || c.Why == f.elevated && f.elevated != "" && c.Reads == nil && c.Writes == nil {
			return out
		}
	}
	w.commands = append(w.commands, *c.Command)
	return out
}

func baseName(program string) string {
	return program[strings.LastIndexAny(program, `/\`)+1:]
}

// programName gives the name that the tables use. Letter case does not count, since macOS and Windows ignore it.
func programName(program string) string {
	name := strings.TrimSuffix(strings.ToLower(baseName(program)), ".exe")
	if base := strings.TrimRight(name, "0123456789."); among(base, "python pip") {
		return base
	}
	return name
}

// locate judges where the program comes from: a file called ls in some other folder is not ls.
func (c *call) locate(program word) {
	dir := path.Dir(program.text)
	switch {
	case program.kind != exact:
		c.altered = true
		c.raise(Unknown, "the program's name is only known when the script runs")
	case !strings.Contains(program.text, "/") || among(dir, systemDirs):
	case c.justWritten(program):
		c.raise(Unknown, "runs "+program.text+", which it has just written")
	case among(dir, projectDirs) && c.inProject(program):
		c.raise(Changes, "")
	case c.inProject(program) && routine(c.name):
		c.raise(Changes, "")
	default:
		c.raise(Unknown, "runs "+program.text+", whose contents cannot be seen")
	}
}

// parse splits the arguments; the options in valued take a value.
func (c *call) parse(valued string) options { return split(c.args, valued, false) }

// unresolvable marks a command whose arguments do not say what it will do.
func (c *call) unresolvable() {
	c.altered = true
	c.raise(Unknown, notKnown)
}

// resolved requires every argument to be known, since one that is not may be an option or a file.
// The quoted values of the options in text are exempt.
func (c *call) resolved(o options, text string) {
	unknown := 0
	for _, a := range c.args {
		if a.kind == dynamic {
			unknown++
		}
	}
	for _, f := range o.flags {
		if f.value != nil && among(f.name, text) && f.value.kind == dynamic && !f.value.splits {
			unknown--
		}
	}
	if o.shortened {
		c.raise(Unknown, "abbreviates an option")
	}
	if unknown > 0 {
		c.unresolvable()
	}
}

// descriptor returns the number of the open file that name stands for, if it does.
func descriptor(name word) (string, bool) {
	n, ok := strings.CutPrefix(strings.Replace(name.text, "/dev/stdin", "/dev/fd/0", 1), "/dev/fd/")
	return n, ok && name.with(n).numeric()
}

// isInput reports whether the number of a descriptor may be that of the standard input.
func isInput(n string) bool { return strings.Trim(n, "0") == "" }

// inProcess reports whether p may lead through a process's open files or folders, and so anywhere.
func inProcess(p string) bool {
	return among(p, "/dev/fd/* /dev/std*") || strings.HasPrefix(p, "/proc/") && strings.Count(p, "/") > 2
}

func (c *call) paths(name word) []string {
	if _, open := descriptor(name); open || name.text == "" || name.text == "-" || name.kind != dynamic && among(name.text, devices) {
		return nil
	}
	paths, known := c.st.resolve(name)
	if !known {
		c.altered = true
		c.raise(Unknown, "uses a path that is only known when the script runs")
	}
	// What a ".." seems to cancel is passed through all the same.
	for passed, text := paths, name.text; ; {
		if slices.ContainsFunc(passed, inProcess) {
			c.raise(Unknown, "reaches into a running process")
		}
		i := strings.LastIndex(text, "/..")
		if !c.w.spend(len(text)+len(strings.Join(passed, ""))) || i < 0 {
			return paths
		}
		text = text[:i]
		passed, _ = c.st.resolve(name.with(text))
	}
}

func (c *call) read(names ...word) {
	for _, name := range names {
		paths := c.paths(name)
		c.Reads = append(c.Reads, paths...)
		if name.tree && slices.ContainsFunc(paths, c.holdsCredentials) {
			c.raise(Unknown, "reads every file under "+name.text+", credentials included")
		}
	}
}

// readTree is read for a command that descends into folders.
func (c *call) readTree(names ...word) {
	for _, name := range names {
		name.tree = true
		c.read(name)
	}
}

// holdsCredentials reports whether credential files are to be expected somewhere under the folder p.
func (c *call) holdsCredentials(p string) bool {
	if i := strings.IndexAny(p, "*?["); i >= 0 {
		p = path.Dir(p[:i] + "x")
	}
	home := c.w.home
	return among(p, "/ /etc /home /Users /root /proc") || within(home, p) ||
		home != "" && among(strings.TrimPrefix(p, home), "/.config /.local /.local/share /.local/state /Library")
}

func (c *call) write(names ...word) {
	for _, name := range names {
		if n, open := descriptor(name); open && isInput(n) {
			c.raise(Unknown, reopensInput)
		}
		for _, p := range c.paths(name) {
			c.Writes, c.w.written[p] = append(c.Writes, p), c.w.written[p] || c.name != "chmod"
			c.raise(Changes, "")
			if !c.local(p) && !among(p, tempDirs) && p != "/tmp" || c.personal(p) {
				c.raise(Destroys, "writes to "+p+", outside the working folder")
			}
		}
	}
}

// local reports whether the resolved path p is in the working folder.
func (c *call) local(p string) bool {
	if !isAbs(p) {
		return !within(p, "..")
	}
	return c.w.root != "/" && within(p, c.w.root)
}

// personal reports whether p is among the user's settings, which no project owns unless it is kept there.
func (c *call) personal(p string) bool {
	settings := c.w.home + "/."
	return c.w.home != "" && strings.HasPrefix(p, settings) && (!strings.HasPrefix(c.w.root, settings) || !c.local(p))
}

func (c *call) inProject(name word) bool {
	paths, known := c.st.resolve(name)
	return known && !slices.ContainsFunc(paths, func(p string) bool { return !c.local(p) })
}

// justWritten reports whether an earlier command of the script writes the file.
func (c *call) justWritten(file word) bool {
	paths, _ := c.st.resolve(file)
	return slices.ContainsFunc(paths, func(p string) bool { return c.w.written[p] })
}

// mention records the paths in arguments whose meaning is not known, so that a protected one is still noticed.
func (c *call) mention(args []word) {
	for _, arg := range args {
		for piece := range strings.FieldsFuncSeq(arg.text, func(r rune) bool { return strings.ContainsRune(" \t\n\"'`()=,;@<>|", r) }) {
			if !strings.ContainsAny(piece, "./") || strings.Contains(piece, "://") || !c.w.spend(len(piece)) {
				continue
			}
			home, tail := c.w.tilde(piece, c.st)
			paths, _ := c.st.resolve(word{text: home.text + tail})
			c.Reads = append(c.Reads, paths...)
		}
	}
}

// nameParts splits the name of a script or task into its words.
func nameParts(name string) []string {
	return strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return r < 'a' || r > 'z' })
}

// taskEffect judges a project's own script or task by its name, which is all there is to see.
func taskEffect(name string) (Effect, string) {
	for _, part := range nameParts(name) {
		if among(part, "deploy* publish* release push upload ship promote send sync") {
			return Leaves, "runs " + name + ", which by its name sends something off the machine"
		}
		if among(part, "destroy drop purge wipe nuke reset delete remove uninstall migrate rollback flush teardown") {
			return Destroys, "runs " + name + ", which by its name changes or removes data"
		}
	}
	return Changes, ""
}

// routine reports whether a project's script is named for everyday work.
func routine(name string) bool {
	effect, _ := taskEffect(name)
	return effect == Changes && slices.ContainsFunc(nameParts(name), func(part string) bool {
		return among(part, "gradlew mvnw configure build test tests check lint fmt format bench")
	})
}
