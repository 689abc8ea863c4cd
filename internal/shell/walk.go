package shell

import (
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A walker follows a script and collects its commands.
type walker struct {
	root, home   string
	commands     []Command
	written      map[string]bool // the files whose contents the script has changed so far
	failure      string          // why the whole script cannot be judged
	steps, bytes int
	jumps        state // where break, continue and return left from
}

// A stream is what is known of a command's standard input.
type stream struct {
	text  *word  // a here-document or here-string
	words []word // what the previous command of a pipe prints
}

// A frame is what a command inherits from the constructs around it.
type frame struct {
	src      string
	depth    int
	stdin    stream
	via      [][]word
	elevated string // why a wrapper or assignment around the command is not harmless
}

func (f frame) source(n syntax.Node) string {
	from, to := n.Pos().Offset(), n.End().Offset()
	if from > to || to > uint(len(f.src)) {
		return "$?"
	}
	return f.src[from:to]
}

// An outcome is the state after a statement succeeds or fails, and the words that it prints, if those are known.
type outcome struct {
	ok, failed state
	prints     []word
}

func either(st state) outcome { return outcome{ok: st, failed: st} }

func (o outcome) any() state { return o.ok.merge(o.failed) }

// doubt forgets any exact words that a command prints, since it may not get to print them.
func (o *outcome) doubt() {
	if slices.ContainsFunc(o.prints, func(w word) bool { return w.kind < loose }) {
		o.prints = nil
	}
}

func (w *walker) fail(why string) {
	if w.failure == "" {
		w.failure = why
	}
}

// spend counts one step of n bytes, and reports whether the walk may go on.
func (w *walker) spend(n int) bool {
	w.steps++
	w.bytes += n
	if w.steps > maxSteps || w.bytes > maxExpanded {
		w.fail("the script is too long to check")
	}
	return w.failure == ""
}

// deeper returns the frame for something nested in f.
func (w *walker) deeper(f frame) frame {
	if f.depth++; f.depth > maxDepth {
		w.fail("the script is nested too deeply to check")
	}
	return f
}

// note records something that is not a program but needs judging. The result is valid until the next command is added.
func (w *walker) note(f frame, text string, e Effect, why string) *Command {
	w.commands = append(w.commands, Command{Args: []string{text}, Effect: e, Why: why, via: f.via, altered: true})
	return &w.commands[len(w.commands)-1]
}

func (w *walker) script(src string, st state, f frame) outcome {
	open := 0
	for i := 0; i < len(src) && open <= maxBrackets; i++ {
		switch src[i] {
		case '(', '{':
			open++
		case ')', '}':
			open = max(open-1, 0)
		}
	}
	if len(src) > maxScript || open > maxBrackets {
		w.fail("the script is too long or nested too deeply to check")
	}
	if !w.spend(len(src)) {
		return either(st)
	}
	// The parser drops these, where a shell keeps them or stops; the two would disagree on what runs.
	if strings.Contains(src, "\x00") || strings.Contains(src, "\\\r\n") {
		w.note(f, "sh", Unknown, "the script has control characters that shells read differently")
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(src), "")
	if err != nil {
		w.note(f, "sh", Unknown, "the script does not parse: "+err.Error())
		return either(st)
	}
	f.src = src
	return w.list(file.Stmts, st, f)
}

func (w *walker) list(stmts []*syntax.Stmt, st state, f frame) outcome {
	f = w.deeper(f)
	out := either(st)
	for _, s := range stmts {
		// Code after an exit is judged too.
		if next := out.any(); !next.dead() {
			st = next
		}
		out = w.stmt(s, st, f)
	}
	return out
}

func (w *walker) stmt(s *syntax.Stmt, st state, f frame) outcome {
	if len(st.vars)+len(st.funcs) > maxNames {
		w.fail("the script defines too many names to check")
	}
	if !w.spend(len(st.vars)) {
		return either(st)
	}
	redirected := w.redirections(s.Redirs, st, &f)
	first := len(w.commands)
	out := w.command(s.Cmd, st, f)
	if redirected != nil {
		if len(w.commands) == first {
			w.note(f, ">", Reads, "")
		}
		w.commands[len(w.commands)-1].absorb(redirected)
	}
	if len(s.Redirs) > 0 {
		out.doubt()
		out.failed = out.failed.merge(st)
	}
	if s.Negated {
		out.ok, out.failed = out.failed, out.ok
	}
	if s.Background || s.Coprocess {
		return either(st)
	}
	return out
}

func (w *walker) command(cmd syntax.Command, st state, f frame) outcome {
	switch cmd := cmd.(type) {
	case nil:
	case *syntax.CallExpr:
		return w.simple(cmd, st, f)
	case *syntax.BinaryCmd:
		return w.binary(cmd, st, f)
	case *syntax.Block:
		out := w.list(cmd.Stmts, st, f)
		out.prints = nil
		return out
	case *syntax.Subshell:
		w.list(cmd.Stmts, st, f)
	case *syntax.IfClause:
		cond := w.list(cmd.Cond, st, f)
		then, otherwise := w.list(cmd.Then, cond.ok.or(st), f).any(), cond.failed
		if cmd.Else != nil {
			otherwise = w.command(cmd.Else, cond.failed.or(st), f).any()
		}
		return either(then.merge(otherwise))
	case *syntax.WhileClause:
		return w.repeat(st, func(st state) state {
			st = w.list(cmd.Cond, st, f).any().or(st)
			return st.merge(w.list(cmd.Do, st, f).any())
		})
	case *syntax.ForClause:
		return w.forLoop(cmd, st, f)
	case *syntax.CaseClause:
		w.value(cmd.Word, st, f)
		for _, item := range cmd.Items {
			w.fields(item.Patterns, st, f)
			st = st.merge(w.list(item.Stmts, st, f).any())
		}
	case *syntax.FuncDecl:
		w.stmt(cmd.Body, st.forget(), w.deeper(f))
		if cmd.Name != nil {
			funcs := map[string]*syntax.Stmt{}
			maps.Copy(funcs, st.funcs)
			funcs[cmd.Name.Value] = cmd.Body
			st.funcs = funcs
		}
	case *syntax.DeclClause:
		return either(w.declare(cmd, st, f))
	case *syntax.TimeClause:
		if cmd.Stmt != nil {
			return w.stmt(cmd.Stmt, st, w.deeper(f))
		}
	case *syntax.CoprocClause:
		w.stmt(cmd.Stmt, st, w.deeper(f))
	default:
		w.inspect(cmd, st, f)
	}
	return either(st)
}

// or returns s, or t if s is never reached.
func (s state) or(t state) state {
	if s.dead() {
		return t
	}
	return s
}

func (w *walker) binary(cmd *syntax.BinaryCmd, st state, f frame) outcome {
	left := w.stmt(cmd.X, st, f)
	switch cmd.Op {
	case syntax.AndStmt:
		right := w.stmt(cmd.Y, left.ok.or(st), f)
		return outcome{ok: right.ok, failed: left.failed.merge(right.failed)}
	case syntax.OrStmt:
		right := w.stmt(cmd.Y, left.failed.or(st), f)
		return outcome{ok: left.ok.merge(right.ok), failed: right.failed}
	default:
		f.stdin = stream{words: left.prints}
		right := w.stmt(cmd.Y, st, f)
		// zsh runs the last command of a pipe in the current shell; bash does not.
		out := either(st.merge(right.any()))
		out.prints = right.prints
		return out
	}
}

// repeat walks a loop's body until another round would teach nothing new.
func (w *walker) repeat(st state, body func(state) state) outcome {
	for w.failure == "" {
		next := st.merge(w.catching(st, body))
		if next.equal(st) {
			break
		}
		st = next
	}
	return either(st)
}

// catching runs body, and merges in every state that a break, continue or return left it from.
func (w *walker) catching(st state, body func(state) state) state {
	outer := w.jumps
	w.jumps = state{}
	st = body(st).merge(w.jumps).or(st)
	w.jumps = outer.merge(w.jumps) // "break 2" leaves the outer loop too
	return st
}

func (w *walker) forLoop(cmd *syntax.ForClause, st state, f frame) outcome {
	body := func(st state) state { return w.list(cmd.Do, st, f).any() }
	iter, ok := cmd.Loop.(*syntax.WordIter)
	if !ok {
		return w.repeat(st, func(st state) state {
			w.inspect(cmd.Loop, st, f)
			return body(st)
		})
	}
	values := w.fields(iter.Items, st, f)
	if len(values) == 0 || cmd.Select {
		values = append(values, unresolved("$"+iter.Name.Value))
	}
	if !slices.ContainsFunc(values, func(v word) bool { return !v.numeric() }) {
		values = []word{number()}
	}
	for _, v := range values {
		v.splits = false
		st = st.merge(w.repeat(w.assign(iter.Name.Value, v, st, f), func(st state) state {
			return body(st.set(iter.Name.Value, v))
		}).ok)
	}
	return either(st)
}

// redirections returns what redirs read and write, or nil if that is nothing, and sets f's standard input.
func (w *walker) redirections(redirs []*syntax.Redirect, st state, f *frame) *Command {
	if len(redirs) == 0 {
		return nil
	}
	c := &call{Command: &Command{Effect: Reads}, w: w, st: st}
	for _, r := range redirs {
		switch r.Op {
		case syntax.Hdoc, syntax.DashHdoc:
			text := w.hereDocument(r, st, *f)
			f.stdin = stream{text: &text}
			continue
		case syntax.WordHdoc:
			text := w.value(r.Word, st, *f)
			f.stdin = stream{text: &text}
			continue
		default:
		}
		for _, target := range w.fields([]*syntax.Word{r.Word}, st, *f) {
			switch {
			case (r.Op == syntax.DplIn || r.Op == syntax.DplOut) && (target.numeric() || target.text == "-"):
				if isInput(target.text) {
					c.raise(Unknown, reopensInput)
				}
			case strings.HasPrefix(target.text, "/dev/tcp/") || strings.HasPrefix(target.text, "/dev/udp/"):
				host, _, _ := strings.Cut(target.text[len("/dev/tcp/"):], "/")
				c.Destinations, c.Downloads = append(c.Destinations, host), true
				c.raise(Leaves, "opens a network connection")
			case r.Op == syntax.RdrIn || r.Op == syntax.DplIn || r.Op == syntax.RdrInOut:
				f.stdin = stream{}
				c.read(target)
				// On Linux a file that is open for reading can be opened for writing through /dev/fd.
				if r.Op == syntax.RdrInOut || r.N != nil && !isInput(r.N.Value) {
					c.write(target)
				}
			default:
				c.write(target)
			}
		}
	}
	if c.Effect == Reads && c.Reads == nil {
		return nil
	}
	return c.Command
}

func (w *walker) hereDocument(r *syntax.Redirect, st state, f frame) word {
	if r.Hdoc == nil {
		return word{}
	}
	if strings.ContainsAny(f.source(r.Word), `'"\`) {
		return word{text: r.Hdoc.Lit()}
	}
	return w.value(&syntax.Word{Parts: []syntax.WordPart{&syntax.DblQuoted{Parts: r.Hdoc.Parts}}}, st, f)
}

// absorb adds a redirection's effects to the command that it belongs to.
func (c *Command) absorb(r *Command) {
	c.raise(r.Effect, r.Why)
	c.Reads = append(c.Reads, r.Reads...)
	c.Writes, c.redirected = append(c.Writes, r.Writes...), append(c.redirected, r.Writes...)
	c.Destinations = append(c.Destinations, r.Destinations...)
	c.Downloads = c.Downloads || r.Downloads
	c.altered = c.altered || r.Effect.rank() > Changes.rank()
}
