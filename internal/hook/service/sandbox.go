package service

import (
	"errors"
	"slices"

	"github.com/countersign-dev/countersign/internal/hook"
	"github.com/countersign-dev/countersign/internal/shell"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

// A Confinement has a host run its shell commands through `countersign exec`.
type Confinement struct {
	// Exec is the command up to its own options, such as countersign exec --config FILE.
	Exec []string
	// Except lists the commands that run outside. A script does only if they cover all of it.
	Except []*shell.Pattern
}

// Confine returns the arguments with which the event's tool runs in the sandbox, or nil if it needs none.
func (c Confinement) Confine(received hook.Event) ([]byte, error) {
	e := event{received}
	args := hook.Fields(e.Input)
	if class := e.class(); class != runsShell && class != runsPowerShell || c.exempt(args.Text("command")) {
		return nil, nil
	} else if class == runsPowerShell || !e.Host.Rewrites() {
		return nil, errors.New("hooks.sandbox is set, but a hook cannot put this host's " + e.Tool + " tool in the sandbox")
	}
	if e.Project == "" {
		return nil, errors.New("hooks.sandbox is set, but the host did not say which folder it works in")
	}
	words := slices.Concat(c.Exec, []string{"--write", e.Project, "--", "bash", "-c", args.Text("command")})
	return args.Set("command", strictjson.Quote(nil, shell.Join(words...))).Append(nil), nil
}

// Original undoes Confine, for a host that reports the arguments that it ran.
func (c Confinement) Original(e hook.Event) []byte {
	args := hook.Fields(e.Input)
	commands := shell.Parse(args.Text("command"), "", "")
	if len(commands) != 1 || len(commands[0].Args) != len(c.Exec)+6 || !slices.Equal(commands[0].Args[1:len(c.Exec)], c.Exec[1:]) {
		return e.Input
	}
	return args.Set("command", strictjson.Quote(nil, commands[0].Args[len(c.Exec)+5])).Append(nil)
}

func (c Confinement) exempt(script string) bool {
	return len(c.Except) > 0 && !slices.ContainsFunc(shell.Parse(script, "", ""), func(command shell.Command) bool {
		return !slices.ContainsFunc(c.Except, func(p *shell.Pattern) bool { return p.Covers(command) })
	})
}
