package countersign

import (
	"cmp"

	"github.com/countersign-dev/countersign/internal/policy"
	"github.com/countersign-dev/countersign/internal/protected"
	"github.com/countersign-dev/countersign/internal/shell"
	"github.com/countersign-dev/countersign/internal/taint"
)

// assess works out what valid arguments mean: the call's risk, the files that
// it touches, its destinations, and how far its result can be trusted.
func (a *attempt) assess() {
	t, in := a.tool, &a.in
	in.Declares, in.Destinations = len(t.Destinations) > 0, taint.Destinations(in.Args, t.Destinations)
	trusted := t.Trusted
	if t.trustedWhen != nil {
		trusted, _ = t.trustedWhen.Holds(in) // what cannot be evaluated is not trusted
	}

	paths := protected.Named(in.Args, t.Shell)
	for _, path := range t.Paths {
		paths = append(paths, taint.Values(in.Args, path)...)
	}
	a.touch(paths, t.Risk != Read)
	if t.Shell != "" {
		script, _ := in.Args[t.Shell].(string)
		dir, project := "", ""
		if len(t.Dirs) > 0 {
			dir, project = t.Dirs[0], t.Dirs[len(t.Dirs)-1]
		}
		in.Commands = shell.ParseIn(script, dir, project, a.set.paths.Home())
		trusted = a.assessCommands() && trusted
	}
	if a.dryRun() {
		in.Risk = Read
	}
	a.rec.Risk, a.rec.Untrusted, a.rec.Confidential, a.rec.Fields = in.Risk, !trusted, t.Private, t.TrustedFields
	a.rec.Unvouching = t.Unvouching
	a.rec.Limit, a.rec.Script = cmp.Or(t.MaxResult, a.set.MaxResult), t.Shell

	if a.secret != "" && (in.Risk == External || len(in.Destinations) > 0) {
		a.refuse(Denied, "secret", "the arguments carry the secret "+a.secret+", which must not leave")
	}
}

// assessCommands takes in each command of a script, and reports whether none of
// them prints a stranger's text.
func (a *attempt) assessCommands() (trusted bool) {
	in := &a.in
	trusted, in.Declares = true, true
	for _, c := range in.Commands {
		risk := policy.CommandRisk(c)
		a.raise(risk, c.Why)
		a.touch(c.Reads, false)
		a.touch(c.Writes, true)
		in.Protected = cmp.Or(in.Protected, c.Forbidden)
		for _, value := range c.Destinations {
			in.Destinations = append(in.Destinations, taint.Destination{Argument: a.tool.Shell, Value: value, Origin: taint.Nowhere})
		}
		if (risk == External || c.Effect == shell.Unknown) && len(c.Destinations) == 0 {
			in.Declares = false
		}
		trusted = trusted && !c.Downloads
	}
	return trusted
}

func (a *attempt) touch(paths []string, write bool) {
	for _, path := range paths {
		switch level, why := a.set.paths.Check(path, a.tool.Dirs, write); level {
		case protected.Forbidden:
			a.in.Protected = cmp.Or(a.in.Protected, why)
		case protected.Sensitive:
			a.raise(Irreversible, why)
		case protected.Open:
		}
	}
}

func (a *attempt) raise(risk Risk, why string) {
	if a.in.Risk.AtLeast(risk) != a.in.Risk {
		a.in.Risk, a.in.Why = risk, why
	}
}
