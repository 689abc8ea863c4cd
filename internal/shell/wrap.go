package shell

import (
	"path"
	"slices"
	"strings"
)

// A wrapper is a program that runs the command in its arguments.
type wrapper struct {
	valued   string // options with a value
	plain    string // options without one; any other makes the command Unknown
	skip     int    // operands before the command
	elevates string // why it is not harmless
}

func wrapperFor(name string) (wrapper, bool) {
	const asRoot = "runs as another user"
	switch name {
	case "timeout", "gtimeout":
		return wrapper{valued: "-s --signal -k --kill-after", plain: "-v --verbose --foreground --preserve-status", skip: 1}, true
	case "nice":
		return wrapper{valued: "-n --adjustment", plain: "-0 -1 -2 -3 -4 -5 -6 -7 -8 -9"}, true
	case "ionice":
		return wrapper{valued: "-c -n --class --classdata", plain: "-t"}, true
	case "stdbuf":
		return wrapper{valued: "-i -o -e --input --output --error"}, true
	case "time":
		return wrapper{valued: "-f --format", plain: "-p -v -l --verbose"}, true
	case "nohup", "builtin", "busybox", "unbuffer", "chronic", "noglob", "caffeinate", "setsid", "xvfb-run":
		return wrapper{plain: "-a -i -f -w"}, true
	case "command", "exec":
		return wrapper{plain: "-p -c -l"}, true
	case "taskset", "chrt", "flock":
		return wrapper{valued: "-w --timeout", plain: "-n -x -s -c --nonblock", skip: 1}, true
	case "env", "cross-env":
		return wrapper{valued: "-u --unset -C --chdir -S --split-string", plain: "-i -0 --ignore-environment"}, true
	case "sudo", "doas", "pkexec", "run0":
		return wrapper{valued: "-u -g -p -C -D -h -R -T -U -r -t --user --group --prompt --chdir", plain: "-* ", elevates: asRoot}, true
	case "chroot":
		return wrapper{skip: 1, elevates: "runs under another root folder"}, true
	case "strace", "ltrace", "unshare", "nsenter", "proxychains", "torsocks", "parallel", "systemd-run":
		return wrapper{valued: "-o -e -p -s -t -j", plain: "-*", elevates: "runs under " + name}, true
	}
	return wrapper{}, false
}

func (c *call) unwrap(wr wrapper) {
	o := split(c.args, wr.valued, true)
	if c.name == "command" && o.has("-v -V") {
		return
	}
	if !o.only(wr.valued + " " + wr.plain) {
		wr.elevates = "gives " + c.name + " an option that is not known"
	}
	words := rest(o.operands, wr.skip)
	if slices.ContainsFunc(c.args[:len(c.args)-len(words)], func(a word) bool { return a.splits || a.kind == glob || a.tree }) {
		wr.elevates = notKnown
	}
	if c.name == "flock" && len(words) > 1 && among(words[0].text, "-c --command") {
		c.inner(words[1], c.subshell())
		return
	}
	if c.name == "env" {
		for _, dir := range o.values("-C --chdir") {
			c.st = c.st.enter(dir)
		}
		if script := o.values("-S --split-string"); script != nil {
			c.raise(Unknown, "has env split a string into a command")
			c.inner(join(append(script, words...)), c.subshell())
			return
		}
	}
	for len(words) > 0 && (strings.Contains(words[0].text, "=") || words[0].text == "-") && among(c.name, "env cross-env sudo") {
		if name, value, _ := strings.Cut(words[0].text, "="); harmful(name, words[0].with(value)) || words[0].splits || strings.ContainsAny(name, "$`") {
			wr.elevates = steering(name)
		}
		words = words[1:]
	}
	if len(words) == 0 {
		if wr.elevates != "" {
			c.raise(Unknown, wr.elevates)
		}
		return
	}
	c.replace(words, wr.elevates)
}

// nested classifies a command that c runs, and returns its outcome.
func (c *call) nested(words []word, elevates string) outcome {
	f := c.w.deeper(c.f)
	f.via = append(slices.Clip(f.via), c.words)
	if elevates != "" {
		f.elevated = elevates
	}
	return c.w.run(words, c.st, f)
}

// replace judges words in the place of c, which only runs them.
func (c *call) replace(words []word, elevates string) {
	out := c.nested(words, elevates)
	if !among(c.name, "command builtin") {
		out = outcome{ok: c.st.merge(out.any()), failed: c.st, prints: out.prints}
	}
	out.doubt()
	c.wraps = &out
}

// subshell is the state of a new shell, which may or may not inherit each variable.
func (c *call) subshell() state {
	st := c.st.forget()
	st.funcs = nil
	return st
}

// shell handles sh and its kin.
func (c *call) shell() {
	args := slices.Clone(c.args)
	for i := 0; i < len(args) && len(args[i].text) > 1 && strings.ContainsRune("+-", rune(args[i].text[0])); i++ {
		args[i].text = "-" + args[i].text[1:]
	}
	o := split(args, "-o -O --rcfile --init-file", true)
	if !o.only("-c -e -u -x -l -n -s -v -o --login --norc --noprofile --posix --version") {
		c.raise(Unknown, "starts a shell with an option that is not known")
	}
	if among(c.name, "fish csh tcsh su runuser script") {
		c.raise(Unknown, "runs commands through "+c.name)
		o = c.parse("")
		for i, a := range c.args {
			if among(a.text, "-c --command -lc -qc") && i+1 < len(c.args) {
				o.operands = c.args[i+1:]
			}
		}
	}
	switch {
	case o.has("-c") && len(o.operands) > 0:
		c.inner(o.operands[0], positional(c.subshell(), 0, o.operands[1:]))
	case o.has("-n --version"):
		c.read(o.operands...)
	case len(o.operands) > 0 && !o.has("-s"):
		c.script(o.operands[0], o.operands[1:], routine(path.Base(o.operand(0))))
	case c.f.stdin.text != nil:
		c.inner(*c.f.stdin.text, c.subshell())
	default:
		c.raise(Unknown, "runs commands from its input, which cannot be seen")
		if piped := c.f.stdin.words; piped != nil {
			c.inner(join(piped), c.subshell())
		}
	}
}

// script judges running a file. Only a project's own files pass, and only if trusted is set.
func (c *call) script(file word, args []word, trusted bool) {
	c.read(file)
	c.mention(args)
	if !trusted || c.justWritten(file) || !c.inProject(file) || file.kind != exact || file.text == "-" {
		c.raise(Unknown, "runs "+file.text+", whose contents cannot be seen")
	}
	c.tasks(append([]word{file.with(path.Base(file.text))}, args[:min(1, len(args))]...))
	c.resolved(options{}, "")
}

// tasks judges the names of a project's own tasks.
func (c *call) tasks(names []word) {
	c.raise(Changes, "")
	for _, name := range names {
		if !strings.HasPrefix(name.text, "-") && !strings.HasPrefix(name.text, "test") {
			c.raise(taskEffect(name.text))
		}
	}
}

func (c *call) watch() {
	o := split(c.args, "-n --interval", true)
	c.inner(join(o.operands), c.subshell())
}

func (c *call) xargs() {
	const valued = "-I -J -n -P -L -s -d -E -a --max-args --max-procs --delimiter --arg-file"
	o := split(c.args, valued, true)
	elevates := ""
	if !o.only(valued + " -0 -r -t -x --null --no-run-if-empty --verbose") {
		elevates = "gives xargs an option that is not known"
	}
	c.read(o.values("-a --arg-file")...)
	input := c.f.stdin.words
	if input == nil || o.has("-a --arg-file -d --delimiter") || slices.ContainsFunc(input, func(w word) bool { return strings.ContainsAny(w.text, " \t\n'\"\\") }) {
		input = []word{{text: "$input", kind: dynamic, splits: true}}
	}
	c.f.stdin = stream{}
	if len(o.operands) == 0 {
		return
	}
	if marks := o.values("-I -J"); marks != nil {
		for _, item := range input {
			c.replace(fill(o.operands, marks[0].text, item), elevates)
		}
	} else {
		c.replace(slices.Concat(o.operands, input), elevates)
	}
	c.wraps.prints = nil
}

// fill puts item in the place of each mark in words.
func fill(words []word, mark string, item word) []word {
	const longest = 256 // bounds what many marks expand to
	if len(item.text) > longest {
		item = unresolved(mark)
	}
	words = slices.Clone(words)
	for i, w := range words {
		if mark != "" && strings.Contains(w.text, mark) {
			words[i] = word{text: strings.ReplaceAll(w.text, mark, item.text), kind: max(w.kind, item.kind, loose), tree: item.tree}
		}
	}
	return words
}

func (c *call) find() {
	args := c.args
	for len(args) > 0 && among(args[0].text, "-H -L -P -E") {
		args = args[1:]
	}
	var found []word
	for ; len(args) > 0 && !among(args[0].text, "-* ( !"); args = args[1:] {
		found = append(found, word{text: args[0].text, kind: max(args[0].kind, loose), tree: true})
	}
	if found == nil {
		found = []word{{text: ".", kind: loose, tree: true}}
	}
	found = c.named(found, args)
	c.resolved(options{}, "")
	c.prints = found
	for i := 0; i < len(args); i++ {
		switch args[i].text {
		case "-delete":
			c.write(found...)
			c.raise(Destroys, "deletes the files that it finds")
		case "-fprint", "-fprint0", "-fprintf", "-fls":
			c.write(rest(args[:min(i+2, len(args))], i+1)...)
		case "-printf", "-ls", "-files0-from":
			c.prints = nil
			if args[i].text == "-files0-from" {
				c.unresolvable()
			}
		case "-exec", "-execdir", "-ok", "-okdir":
			end := i + 1
			for end < len(args) && args[end].text != ";" && (args[end].text != "+" || args[end-1].text != "{}") {
				end++
			}
			inner := *c
			if strings.HasSuffix(args[i].text, "dir") {
				inner.st = c.st.enter(unresolved(""))
			}
			for _, item := range found {
				if end > i+1 {
					inner.nested(fill(args[i+1:end], "{}", item), "")
				}
			}
			c.prints, i = nil, end
		}
	}
}

// named narrows the folders that find searches to the names that its expression asks for.
func (c *call) named(roots, expression []word) []word {
	var found []word
	narrows := !slices.ContainsFunc(expression, func(a word) bool { return among(a.text, "-o -or , (") })
	for i := 1; i < len(expression) && c.w.spend(len(roots)); i++ {
		if among(expression[i-1].text, "-exec* -ok* -print* -delete") && found == nil {
			narrows = false
		}
		negated := i > 1 && among(expression[i-2].text, "! -not")
		if among(expression[i-1].text, "-name -iname") && !negated && !strings.Contains(expression[i].text, "/") {
			for _, root := range roots {
				found = append(found, root.with(root.text+"/"+expression[i].text))
			}
		}
	}
	if narrows && found != nil {
		return found
	}
	return append(found, roots...)
}
