package shell

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// between separates words when a command is matched as one string, so that a quoted space is not a word boundary.
const between = "\x00"

// A Pattern is a command with wildcards, such as "git push *".
//
// A * stands for any text, spaces included. A final " *" also matches nothing, and so does ":*", its older spelling.
type Pattern struct {
	words []string
	// colon is set if the pattern ended in ":*", which may also mean a colon, as in "npm run deploy:*".
	colon bool
}

// Compile parses a pattern. It must be a single command: each command of a script is matched on its own.
func Compile(pattern string) (*Pattern, error) {
	text := strings.TrimSpace(pattern)
	p := &Pattern{}
	if prefix, ok := strings.CutSuffix(text, ":*"); ok {
		text, p.colon = prefix+" *", true
	}
	for written, err := range syntax.NewParser().WordsSeq(strings.NewReader(text)) {
		if err != nil {
			return nil, fmt.Errorf("shell pattern %q is not a single command (%w): write one rule for each command, such as \"git push *\"", pattern, err)
		}
		w := &walker{home: "~", written: map[string]bool{}}
		p.words = append(p.words, w.value(written, state{dirs: []string{""}}, frame{src: text}).text)
	}
	if len(p.words) == 0 {
		return nil, errors.New(`shell pattern is empty: write a command, such as "git push *"`)
	}
	return p, nil
}

// Covers reports whether c is surely a command that the pattern describes. It is for rules that allow.
//
// Harmless wrappers such as timeout are looked through. A word that is only known when the script runs is never
// covered, nor is a redirection that would itself need a person. Sudo, a variable that changes what runs and a program
// outside the system's folders are covered only by a pattern that spells them out.
func (p *Pattern) Covers(c Command) bool {
	if c.altered || len(c.words) == 0 {
		return false
	}
	p = &Pattern{words: p.words}
	words := c.words
	if c.elevated {
		if len(c.via) == 0 || strings.Contains(p.words[0], "*") || !p.names(c) {
			return false
		}
		words = c.via[0]
	}
	line := texts(words)
	if among(path.Dir(line[0]), systemDirs) && !strings.Contains(p.words[0], "/") {
		line[0] = path.Base(line[0])
	}
	if p.matches(line) {
		return true
	}
	// A pattern may also spell out the wrappers or assignments, as long as it goes on to name the program.
	return !c.elevated && p.names(c) && slices.ContainsFunc(c.via, func(outer []word) bool {
		return len(outer) > len(words) && slices.Equal(outer[len(outer)-len(words):], words) && p.matches(texts(outer))
	})
}

// names reports whether the pattern spells out c's program.
func (p *Pattern) names(c Command) bool { return slices.Contains(p.words, c.words[0].text) }

func (p *Pattern) matches(line []string) bool {
	pattern, text := strings.Join(p.words, between), strings.Join(line, between)
	short, open := strings.CutSuffix(pattern, between+"*")
	return wildcard(pattern, text) || open && wildcard(short, text) || p.colon && wildcard(short+":*", text)
}

// wildcard matches text against a pattern in which * is any run of characters.
func wildcard(pattern, text string) bool {
	parts := strings.Split(pattern, "*")
	last := len(parts) - 1
	if last == 0 {
		return pattern == text
	}
	text, ok := strings.CutPrefix(text, parts[0])
	for i := 1; ok && i < last; i++ {
		_, text, ok = strings.Cut(text, parts[i])
	}
	return ok && strings.HasSuffix(text, parts[last])
}

// Catches reports whether c may be a command that the pattern describes. It is for rules that deny or ask.
//
// It matches the command and each wrapper around it, whatever the program's folder or letter case,
// with options in any order and place.
func (p *Pattern) Catches(c Command) bool {
	loosened := Pattern{words: slices.Clone(p.words), colon: p.colon}
	loosened.words[0] = programName(p.words[0])
	for _, words := range append(slices.Clip(c.via), c.words) {
		if len(words) == 0 {
			continue
		}
		line := texts(words)
		if p.matches(line) {
			return true
		}
		line[0] = programName(line[0])
		if loosened.matches(line) || wildcard(loosened.words[0], line[0]) && resembles(p.words[1:], line[1:]) {
			return true
		}
	}
	return len(c.words) == 0 && p.matches(c.Args)
}

// resembles reports whether args hold all of the pattern's options, and its operands in order.
func resembles(pattern, args []string) bool {
	have := flagSet(args)
	for _, want := range flagSet(pattern) {
		if !slices.ContainsFunc(have, func(flag string) bool { return wildcard(want, flag) }) {
			return false
		}
	}
	operands := slices.DeleteFunc(slices.Clone(pattern), isFlag)
	// at[i] is set if the arguments so far can stand for the first i operands.
	at := make([]bool, len(operands)+1)
	at[0] = true
	skipStars := func() {
		for i, operand := range operands {
			at[i+1] = at[i+1] || at[i] && operand == "*"
		}
	}
	skipStars()
	for j, arg := range args {
		// The word after an option may be its value.
		optional := isFlag(arg) || j > 0 && isFlag(args[j-1]) && !strings.Contains(args[j-1], "=") && args[j-1] != "--"
		for i := len(operands); i >= 0; i-- {
			consumed := i > 0 && (at[i-1] && wildcard(operands[i-1], arg) || at[i] && strings.HasSuffix(operands[i-1], "*"))
			at[i] = consumed || at[i] && optional && (isFlag(arg) || i < len(operands))
		}
		skipStars()
	}
	return at[len(operands)]
}

func isFlag(arg string) bool { return len(arg) > 1 && arg[0] == '-' }

// flagSet lists the options in args one by one, with the commonest synonyms folded together.
func flagSet(args []string) []string {
	var flags []string
	for _, arg := range args {
		switch {
		case !isFlag(arg) || arg == "--":
		case arg == "--force":
			flags = append(flags, "-f")
		case arg == "--recursive":
			flags = append(flags, "-r")
		case arg[1] == '-' || strings.Contains(arg, "*"):
			name, _, _ := strings.Cut(arg, "=")
			flags = append(flags, name, arg)
		default:
			for _, letter := range strings.ReplaceAll(arg[1:], "R", "r") {
				flags = append(flags, "-"+string(letter))
			}
		}
	}
	return flags
}
