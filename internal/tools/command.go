package tools

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/config"
)

// An argv is the template of a command. No shell reads it.
type argv []template

func parseArgv(words []string) (argv, error) {
	var a argv
	interpreter, script := false, false
	for i, word := range words {
		t := parseTemplate(word)
		switch {
		case len(t) > 1 && i == 0:
			return nil, errors.New("the program cannot come from an argument; write the command as a list, such as [wc, -l, \"{{path}}\"]")
		case len(t) > 1 && script:
			return nil, errors.New(`an argument inside a script would be run as code; pass it after the script, as in [sh, -c, 'wc -l "$1"', sh, "{{path}}"]`)
		}
		script = interpreter && (word == "--eval" || word == "-p" || script && word == "--" ||
			strings.HasPrefix(word, "-") && !strings.HasPrefix(word, "--") && (strings.Contains(word, "c") || strings.HasSuffix(word, "e")))
		interpreter = interpreter || slices.Contains([]string{"sh", "bash", "dash", "zsh", "ksh", "python", "node", "perl", "ruby"},
			strings.TrimRight(filepath.Base(word), "0123456789."))
		a = append(a, t)
	}
	return a, nil
}

// fill makes each word one argument, or one for each item of a list.
func (a argv) fill(args map[string]any) ([]string, error) {
	var words []string
	optionsEnded := false
	escape := func(before, value string) (string, error) {
		switch {
		case strings.ContainsRune(value, 0):
			return "", errors.New("cannot hold a NUL byte")
		case before == "" && !optionsEnded && strings.HasPrefix(value, "-"):
			return "", errors.New("cannot start with -, which the program would take for an option")
		}
		return value, nil
	}
	for _, t := range a {
		each := []map[string]any{args}
		if name, ok := t.whole(); ok {
			if items, ok := args[name].([]any); ok {
				each = nil
				for _, item := range items {
					each = append(each, map[string]any{name: item})
				}
			}
		}
		for _, args := range each {
			word, err := t.fill(args, escape)
			if err != nil {
				return nil, err
			}
			words = append(words, word)
		}
		optionsEnded = optionsEnded || len(t) == 1 && t[0] == "--"
	}
	return words, nil
}

func (r runner) command(spec config.OwnTool) (countersign.Tool, error) {
	a, err := parseArgv(spec.Command)
	if err != nil {
		return countersign.Tool{}, err
	}
	t := countersign.Tool{
		Timeout: r.timeout,
		Preview: func(_ context.Context, req countersign.Request) (string, error) {
			words, err := filled(req.Arguments, a.fill)
			return fmt.Sprintf("Run %q in the sandbox.", words), err
		},
		Run: func(ctx context.Context, req countersign.Request) (countersign.Output, error) {
			words, err := filled(req.Arguments, a.fill)
			if err != nil {
				return countersign.Output{}, err
			}
			return r.run(ctx, req, words, detailedOutput, "Ask for less.")
		},
	}
	if r.workspaces != nil {
		t.Dirs = []string{r.workspaces.Source()}
	}
	t.InputSchema, err = declaredSchema(spec.Arguments, a)
	return t, err
}
