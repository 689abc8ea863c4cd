package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// A kind says how well a word is known before the script runs.
type kind int

const (
	exact   kind = iota
	glob         // as written, unless files match it
	loose        // one of a known set, such as the files that find lists, or any number
	dynamic      // anything
)

// A word is one argument after expansion.
type word struct {
	text string
	kind kind
	// splits marks a dynamic word that is not quoted, and so may become several arguments.
	splits bool
	// tree marks a folder that stands for any file below it.
	tree bool
}

func unresolved(text string) word { return word{text: text, kind: dynamic} }

func number() word { return word{text: "0", kind: loose} }

func (w word) numeric() bool {
	return w.kind != dynamic && w.text != "" && strings.Trim(w.text, "0123456789") == ""
}

// with returns a word that is known as well as w, with other text.
func (w word) with(text string) word {
	w.text = text
	return w
}

func (w *word) add(part word) {
	w.text += part.text
	w.kind = max(w.kind, part.kind)
	w.splits = w.splits || part.splits
	w.tree = w.tree || part.tree
}

func texts(words []word) []string {
	out := make([]string, len(words))
	for i, w := range words {
		out[i] = w.text
	}
	return out
}

// join makes one word of several, as eval does.
func join(words []word) word {
	out := word{text: strings.Join(texts(words), " ")}
	for _, w := range words {
		out.kind = max(out.kind, w.kind)
	}
	return out
}

// fields expands arguments as the shell would: braces, tildes, variables, splitting and quotes.
func (w *walker) fields(words []*syntax.Word, st state, f frame) []word {
	var out []word
	for _, written := range words {
		braced := *written // SplitBraces edits its argument, and loops come here again
		if !syntax.SplitBraces(&braced) {
			out = append(out, w.expand(written, st, f, true)...)
			continue
		}
		for each, err := range expand.BracesSeq(nil, &braced) {
			if err != nil {
				w.fail("the script expands to too many words to check")
			}
			if w.failure != "" {
				return out
			}
			out = append(out, w.expand(each, st, f, true)...)
		}
	}
	return out
}

// value expands a word that is not split, such as the right side of an assignment.
func (w *walker) value(written *syntax.Word, st state, f frame) word {
	if written == nil {
		return word{}
	}
	parts := w.expand(written, st, f, false)
	if len(parts) == 1 {
		return parts[0]
	}
	return join(parts)
}

func (w *walker) expand(written *syntax.Word, st state, f frame, split bool) []word {
	var out, listed []word
	var b strings.Builder
	var current word
	started := false
	add := func(part word) {
		w.spend(len(part.text))
		if w.failure == "" {
			b.WriteString(part.text)
		}
		current.add(part.with(""))
		started = true
	}
	flush := func() {
		if started {
			out = append(out, current.with(b.String()))
		}
		b.Reset()
		current, started = word{}, false
	}
	for i, part := range written.Parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text := part.Value
			if i == 0 {
				var home word
				home, text = w.tilde(text, st)
				add(home)
			}
			add(globbed(word{text: text}, split).with(unescape(text, "")))
		case *syntax.SglQuoted:
			add(singleQuoted(part))
		case *syntax.DblQuoted:
			add(word{})
			for _, inner := range part.Parts {
				if lit, ok := inner.(*syntax.Lit); ok {
					add(word{text: unescape(lit.Value, "$`\"\\")})
				} else if values := w.substitute(inner, st, f); len(values) == 1 {
					add(values[0])
				} else {
					add(unresolved(f.source(inner)))
				}
			}
		default:
			for j, v := range w.substitute(part, st, f) {
				if j > 0 {
					flush()
				}
				if !split || v.kind == dynamic {
					v.splits = split
					add(v)
					continue
				}
				// Of the many files that it may stand for, only the first and last are joined to the text around it.
				if v.tree && len(written.Parts) > 1 {
					listed = append(listed, v)
				}
				for k, piece := range strings.Split(strings.NewReplacer("\t", " ", "\n", " ").Replace(v.text), " ") {
					if k > 0 {
						flush()
					}
					if piece != "" {
						add(globbed(v.with(piece), true))
					}
				}
			}
		}
	}
	flush()
	return append(out, listed...)
}

func globbed(w word, active bool) word {
	if active && (strings.ContainsAny(w.text, "*?") || strings.Contains(w.text, "[") && w.text != "[") {
		w.kind = max(w.kind, glob)
	}
	return w
}

func singleQuoted(q *syntax.SglQuoted) word {
	if !q.Dollar {
		return word{text: q.Value}
	}
	text, _, err := expand.Format(nil, q.Value, nil)
	if err != nil {
		return unresolved(q.Value)
	}
	text, _, _ = strings.Cut(text, "\x00") // the shell ends the string there
	return word{text: text}
}

// unescape drops the backslash before each character of only, or before any character if only is empty.
func unescape(s, only string) string {
	if !strings.Contains(s, `\`) {
		return s
	}
	var b strings.Builder
	for i := 0; i < len(s); i++ {
		if s[i] == '\\' && i+1 < len(s) && (only == "" || strings.IndexByte(only, s[i+1]) >= 0) {
			i++
		}
		b.WriteByte(s[i])
	}
	return b.String()
}

// tilde splits a leading ~ or ~user from text and expands it.
func (w *walker) tilde(text string, st state) (home word, rest string) {
	if !strings.HasPrefix(text, "~") {
		return word{}, text
	}
	prefix, _, _ := strings.Cut(text, "/")
	rest = text[len(prefix):]
	if prefix == "~" || strings.HasSuffix(w.home, "/"+prefix[1:]) {
		return w.variable("HOME", st), rest
	}
	return unresolved(prefix), rest
}

func (w *walker) variable(name string, st state) word {
	if v, ok := st.vars[name]; ok {
		return v
	}
	switch {
	case name == "HOME" && w.home != "":
		return word{text: w.home}
	case name == "PWD" && len(st.dirs) == 1 && isAbs(st.dirs[0]):
		return word{text: st.dirs[0]}
	case name == "TMPDIR":
		return word{text: "/tmp", kind: loose}
	case among(name, "? $ ! # RANDOM UID SECONDS"):
		return number()
	}
	return unresolved("$" + name)
}

// substitute returns what an expansion may stand for, and walks the commands inside it.
func (w *walker) substitute(part syntax.WordPart, st state, f frame) []word {
	switch part := part.(type) {
	case *syntax.ParamExp:
		if name, ok := plainName(part, f); ok {
			if strings.HasPrefix(name, "COUNTERSIGN_") {
				w.note(f, "$"+name, Unknown, "reads Countersign's settings").Forbidden = ownEnvironment
			}
			return []word{w.variable(name, st)}
		}
		w.inspect(part, st, f)
	case *syntax.CmdSubst:
		f.stdin = stream{}
		if out := w.list(part.Stmts, st, f); len(part.Stmts) == 1 && out.prints != nil {
			return out.prints
		}
	case *syntax.ProcSubst:
		f.stdin = stream{}
		w.list(part.Stmts, st, f)
		return []word{{text: "/dev/fd/63", kind: loose}}
	case *syntax.ArithmExp:
		w.inspect(part, st, f)
		return []word{number()}
	case *syntax.ExtGlob:
		if !strings.ContainsAny(part.Pattern.Value, "$`") {
			return []word{{text: "*", kind: loose}}
		}
		w.note(f, f.source(part), Unknown, "has a pattern that may run a command")
	}
	return []word{unresolved(f.source(part))}
}

// plainName returns the variable that p names, if p does nothing else.
func plainName(p *syntax.ParamExp, f frame) (string, bool) {
	if p.Param == nil {
		return "", false
	}
	name := p.Param.Value
	return name, p.Short && p.Index == nil || f.source(p) == "${"+name+"}"
}

// inspect walks the commands within a construct that is not evaluated here, such as [[ ]] or ${x:-y}.
func (w *walker) inspect(node syntax.Node, st state, f frame) {
	syntax.Walk(node, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.CmdSubst, *syntax.ProcSubst, *syntax.ExtGlob:
			w.substitute(n.(syntax.WordPart), st, f)
			return false
		case *syntax.ParamExp:
			if n.Excl || strings.HasSuffix(f.source(n), "@P}") {
				w.note(f, f.source(n), Unknown, "evaluates a variable's text as code")
			}
			if n.Exp != nil && (n.Exp.Op == syntax.AssignUnset || n.Exp.Op == syntax.AssignUnsetOrNull) && n.Param != nil {
				if _, set := st.vars[n.Param.Value]; set || steers(n.Param.Value) {
					w.note(f, f.source(n), Unknown, "changes a variable inside an expansion")
				}
			}
			w.arithmetic(n.Index, st, f)
			if n.Slice != nil {
				w.arithmetic(n.Slice.Offset, st, f)
				w.arithmetic(n.Slice.Length, st, f)
			}
		case *syntax.ArithmExp:
			w.arithmetic(n.X, st, f)
		case *syntax.ArithmCmd:
			w.arithmetic(n.X, st, f)
		case *syntax.LetClause, *syntax.CStyleLoop:
			w.arithmetic(n, st, f)
		case *syntax.BinaryTest:
			if among(n.Op.String(), "-eq -ne -lt -le -gt -ge") {
				w.arithmetic(n, st, f)
			}
		case *syntax.UnaryTest:
			if n.Op == syntax.TsVarSet {
				w.arithmetic(n, st, f)
			}
		}
		return w.spend(1)
	})
}

// arithmetic refuses text that may reach the shell's arithmetic, which runs any $(...) in an array subscript.
func (w *walker) arithmetic(node syntax.Node, st state, f frame) {
	if node == nil {
		return
	}
	safe := true
	syntax.Walk(node, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.Lit:
			v, set := st.vars[n.Value]
			safe = safe && (!set || v.numeric()) && !strings.ContainsAny(n.Value, "$`") && n.Value != "_"
		case *syntax.SglQuoted:
			safe = false
		case *syntax.CmdSubst:
			safe = safe && !slices.ContainsFunc(w.substitute(n, st, f), func(v word) bool { return !v.numeric() })
			return false
		}
		return w.spend(1)
	})
	if !safe {
		w.note(f, f.source(node), Unknown, "does arithmetic on text, which can run commands")
	}
}
