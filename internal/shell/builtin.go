package shell

import (
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const ownEnvironment = "it uses Countersign's own environment variables"

// steers reports whether a variable changes which code a program runs or where it connects.
func steers(name string) bool {
	const harmless = `GIT_AUTHOR_* GIT_COMMITTER_* GIT_TERMINAL_PROMPT GIT_OPTIONAL_LOCKS GIT_TRACE
		PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE PYTHONHASHSEED PYTHONIOENCODING PYTHONUTF8 CGO_ENABLED CARGO_TERM_*`
	const harmful = `PATH path fpath cdpath HOME IFS CDPATH ENV PWD OLDPWD SHELL SHELLOPTS BASH* ZDOTDIR PS0 PS1 PS2 PS4 PROMPT_COMMAND GLOBIGNORE TMPDIR
		LD_* DYLD_* GCONV_PATH GIT_* GH_* SSH_* XDG_* EDITOR VISUAL BROWSER LESS* PYTHON* NODE_OPTIONS NODE_PATH PERL* RUBY*
		JAVA_TOOL_OPTIONS _JAVA_OPTIONS JDK_JAVA_OPTIONS GOFLAGS GOPROXY GOTOOLCHAIN GOENV GOROOT GOCACHEPROG CGO_* CC CXX AR LD
		MAKE* RUSTC* RUSTFLAGS CARGO_* NPM_CONFIG_* YARN_* PIP_* UV_* CURL_* WGETRC TAR_OPTIONS RIPGREP_* DOCKER_* KUBECONFIG
		CLAUDE_* CODEX_* GEMINI_* CURSOR_* COUNTERSIGN_*`
	upper := strings.ToUpper(name)
	if strings.HasSuffix(upper, "_PROXY") || strings.HasPrefix(upper, "NPM_CONFIG_") || strings.HasSuffix(name, "PAGER") {
		return true
	}
	return among(name, harmful) && !among(name, harmless)
}

// harmful reports whether setting name to value changes what commands do.
func harmful(name string, value word) bool {
	switch {
	case value.kind == dynamic:
	case strings.HasSuffix(name, "PAGER") || strings.HasSuffix(name, "EDITOR"):
		return value.text != "" && !among(value.text, "cat true :")
	case name == "PYTHONPATH":
		return strings.Contains(value.text, "..") || strings.Contains(":"+value.text, ":/")
	case name == "NODE_OPTIONS":
		return !strings.HasPrefix(value.text, "--max-old-space-size=") || strings.Contains(value.text, " ")
	}
	return steers(name)
}

func steering(name string) string { return "sets " + name + ", which changes what commands do" }

// assign sets a variable for the rest of the script.
func (w *walker) assign(name string, value word, st state, f frame) state {
	if harmful(name, value) || strings.Contains(name, "[") {
		w.note(f, name+"="+value.text, Unknown, steering(name))
	}
	if among(name, "_ RANDOM SRANDOM SECONDS EPOCH* LINENO UID EUID PPID GROUPS FUNCNAME PIPESTATUS DIRSTACK HISTCMD OPTARG OPTIND COPROC*") {
		value = unresolved("$" + name) // the shell sets these itself
	}
	return st.set(name, value)
}

// assigned evaluates the right side of an assignment.
func (w *walker) assigned(a *syntax.Assign, st state, f frame) word {
	if a.Array != nil || a.Index != nil {
		w.arithmetic(a.Index, st, f)
		if a.Array != nil {
			for _, elem := range a.Array.Elems {
				w.arithmetic(elem.Index, st, f)
			}
		}
		w.inspect(a, st, f)
		return unresolved("$" + a.Name.Value)
	}
	value := w.value(a.Value, st, f)
	if a.Append {
		before := w.variable(a.Name.Value, st)
		before.add(value)
		w.spend(len(before.text))
		return before
	}
	return value
}

func (w *walker) declare(cmd *syntax.DeclClause, st state, f frame) state {
	for _, a := range cmd.Args {
		switch {
		case a.Name == nil:
			// References, integers and quoted assignments all have the shell evaluate text later.
			if v := w.value(a.Value, st, f); v.kind != exact || !among(v.text, "-x -a -A -g -p -f -F") {
				w.note(f, cmd.Variant.Value+" "+v.text, Unknown, "declares a variable in a way that cannot be followed")
			}
		case !a.Naked:
			// Outside a function or with an option, the assignment may not happen.
			if next := w.assign(a.Name.Value, w.assigned(a, st, f), st, f); cmd.Variant.Value == "export" && cmd.Args[0].Name != nil {
				st = next
			} else {
				st = st.merge(next)
			}
			// A read-only value defeats later assignments.
			if cmd.Variant.Value == "readonly" {
				w.note(f, "readonly "+a.Name.Value, Unknown, "declares a variable in a way that cannot be followed")
			}
		case cmd.Variant.Value != "export":
			st = st.set(a.Name.Value, unresolved("$"+a.Name.Value))
		}
	}
	return st
}

// simple walks a command with its assignments.
func (w *walker) simple(cmd *syntax.CallExpr, st state, f frame) outcome {
	words := w.fields(cmd.Args, st, f)
	if len(words) == 0 {
		for _, a := range cmd.Assigns {
			st = w.assign(a.Name.Value, w.assigned(a, st, f), st, f)
		}
		return either(st)
	}
	var prefix []word
	inner := st
	for _, a := range cmd.Assigns {
		name, value := a.Name.Value, w.assigned(a, st, f)
		prefix = append(prefix, value.with(name+"="+value.text))
		inner = inner.set(name, value)
		if harmful(name, value) && (name != "IFS" || words[0].text != "read") {
			f.elevated = steering(name)
		}
	}
	if prefix != nil {
		f.via = append(slices.Clip(f.via), append(prefix, words...))
	}
	var out outcome
	if body, ok := st.funcs[words[0].text]; ok && words[0].kind == exact {
		out = w.function(body, words[1:], inner, f)
	} else {
		out = w.run(words, inner, f)
	}
	// Whether such an assignment outlasts its command depends on the shell and the command.
	for _, a := range cmd.Assigns {
		name := a.Name.Value
		out.ok, out.failed = out.ok.set(name, unresolved("$"+name)), out.failed.set(name, unresolved("$"+name))
	}
	return out
}

func (w *walker) function(body *syntax.Stmt, args []word, st state, f frame) outcome {
	after := w.catching(positional(st, 1, args), func(st state) state { return w.stmt(body, st, w.deeper(f)).any() })
	// Merging forgets each variable that the function changed, since it may have been local.
	return either(st.merge(after))
}

// positional sets $0 to $9 from args, starting at $first.
func positional(st state, first int, args []word) state {
	known := !slices.ContainsFunc(args, func(a word) bool { return a.splits })
	for i := first; i <= 9; i++ {
		name := strconv.Itoa(i)
		if known && i-first < len(args) {
			st = st.set(name, args[i-first])
		} else if _, set := st.vars[name]; set || i-first < len(args) {
			st = st.set(name, unresolved("$"+name))
		}
	}
	return st
}

// builtin follows the commands that change the shell itself. It reports false for any other.
func (c *call) builtin() (outcome, bool) {
	w, st := c.w, c.st
	switch c.name {
	case "cd", "pushd":
		dir := w.variable("HOME", st)
		if operands := c.parse("").operands; len(operands) > 1 || c.name == "pushd" && len(operands) == 0 {
			dir = unresolved("")
		} else if len(operands) == 1 {
			if dir = operands[0]; dir.text == "-" || strings.HasPrefix(dir.text, "+") {
				dir = unresolved("")
			}
		}
		return outcome{ok: st.enter(dir), failed: st}, true
	case "popd":
		st = st.enter(unresolved(""))
	case "exit":
		return outcome{}, true
	case "break", "continue", "return":
		w.jumps = w.jumps.merge(st)
	case "read", "mapfile", "readarray", "getopts", "unset":
		st = c.input()
	case "printf":
		if len(c.args) > 0 && (strings.HasPrefix(c.args[0].text, "-v") || c.args[0].kind == dynamic) {
			c.raise(Unknown, "may set a variable in a way that cannot be followed")
		}
	case "test", "[":
		if slices.ContainsFunc(c.args, func(a word) bool { return a.text == "-v" }) {
			c.raise(Unknown, "tests a variable's name, which can run commands")
		}
	case "set", "shift":
		if o := c.parse("-o"); c.name == "shift" || o.has("--") || len(o.operands) > 0 && !strings.HasPrefix(o.operands[0].text, "+") {
			st = positional(st, 1, slices.Repeat([]word{{kind: dynamic, splits: true}}, 9))
		} else if o.has("-k") {
			c.raise(Unknown, "changes how the shell reads commands")
		}
	case "eval":
		return c.inner(join(c.args), st), true
	case "trap":
		if operands := c.parse("").operands; len(operands) > 1 && operands[0].text != "-" {
			st = st.merge(c.inner(operands[0], st).any())
		}
	case "source", ".":
		c.read(c.args...)
		if len(c.args) != 1 || !strings.HasSuffix(c.args[0].text, "/bin/activate") || !c.inProject(c.args[0]) || c.justWritten(c.args[0]) {
			c.raise(Unknown, "runs a script whose commands cannot be seen")
			st = st.forget()
		}
	default:
		return outcome{}, false
	}
	return either(st), true
}

// input follows the builtins that set or unset the variables that they name.
func (c *call) input() state {
	st := c.st
	o := c.parse("-d -n -N -p -t -u -i -C -c -O -s")
	if c.name == "read" {
		o = c.parse("-d -n -N -p -t -u -i")
	}
	if o.has("-C") {
		c.raise(Unknown, "runs a callback")
	}
	if c.name == "unset" {
		st.funcs = nil
	}
	names := o.operands
	if len(names) == 0 {
		names = []word{{text: "REPLY"}, {text: "MAPFILE"}}
	}
	for _, name := range names {
		value := unresolved("$" + name.text)
		if piped := c.f.stdin.words; c.name == "read" && len(o.operands) == 1 && len(piped) == 1 && piped[0].kind == loose && !o.has("-u -n -N") {
			value = piped[0]
		}
		if name.kind != exact {
			c.raise(Unknown, "sets a variable whose name is not known")
		}
		st = c.w.assign(name.text, value, st, c.f)
	}
	return st
}

// inner walks a script that the command runs.
func (c *call) inner(script word, st state) outcome {
	if script.kind != exact {
		c.raise(Unknown, "runs text that is only known when the script runs")
		c.altered = true
	}
	f := c.w.deeper(c.f)
	f.via = append(slices.Clip(f.via), c.words)
	f.stdin = stream{}
	out := c.w.script(script.text, st, f)
	out.prints = nil
	return out
}
