package countersign

import (
	"cmp"
	"fmt"

	"github.com/countersign-dev/countersign/internal/policy"
	"github.com/countersign-dev/countersign/internal/protected"
	"github.com/countersign-dev/countersign/internal/shell"
	"github.com/countersign-dev/countersign/internal/taint"
)

// maxDestinations bounds what is traced, logged and shown to a person.
const maxDestinations = 10_000

// assess works out what valid arguments mean: the call's risk, the files that
// it touches, its destinations, and how far its result can be trusted.
func (a *attempt) assess() {
	t, in := a.tool, &a.in
	in.Declares, in.Destinations = len(t.Destinations) > 0, taint.Destinations(in.Args, t.Destinations)
	trusted := t.Trusted
	if t.trustedWhen != nil {
		trusted, _ = t.trustedWhen.Holds(in) // what cannot be evaluated is not trusted
	}

	files := protected.Checker{Paths: a.set.paths, Dirs: t.Dirs, Elsewhere: t.server != "" || t.Run == nil}
	paths := protected.Named(in.Args, t.Shell)
	for _, path := range t.Paths {
		paths = append(paths, taint.Values(in.Args, path)...)
	}
	for _, path := range paths {
		a.touch(&files, path, t.Risk != Read)
	}
	in.Floor = in.Risk
	if t.Shell != "" {
		script, _ := in.Args[t.Shell].(string)
		dir, project := "", ""
		if len(t.Dirs) > 0 {
			dir, project = t.Dirs[0], t.Dirs[len(t.Dirs)-1]
		}
		in.Commands = shell.ParseIn(script, dir, project, a.set.paths.Home())
		trusted = a.assessCommands(&files) && trusted
	}
	if n := len(in.Destinations); n > maxDestinations {
		in.Destinations = nil
		a.refuse(Invalid, "validation", fmt.Sprintf("the call has %d destinations, and the limit is %d; send fewer at a time", n, maxDestinations))
		return
	}
	// A dry run's arguments reach the tool like any others.
	leaves := in.Risk == External || len(in.Destinations) > 0
	if a.dryRun() {
		in.Risk = Read
	}
	a.rec.Risk, a.rec.Untrusted, a.rec.Confidential, a.rec.Fields = in.Risk, !trusted, t.Private, t.TrustedFields
	a.rec.Unvouching = t.Unvouching
	a.rec.Limit, a.rec.Script = cmp.Or(t.MaxResult, a.set.MaxResult), t.Shell

	if a.secret != "" && leaves {
		a.refuse(Denied, "secret", "the arguments carry the secret "+a.secret+", which must not leave")
	}
}

// assessCommands takes in each command of a script, and reports whether none of
// them prints a stranger's text.
func (a *attempt) assessCommands(files *protected.Checker) (trusted bool) {
	in := &a.in
	trusted, in.Declares = true, true
	for i := range in.Commands {
		c := &in.Commands[i]
		risk := policy.CommandRisk(*c)
		a.raise(risk, c.Why)
		for _, path := range c.Reads {
			a.touch(files, path, false)
		}
		for _, path := range c.Writes {
			if level, why := a.touch(files, path, true); level == protected.Sensitive {
				c.Escalate(path, why)
			}
		}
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

// touch takes in a read or a write of one file.
func (a *attempt) touch(files *protected.Checker, path string, write bool) (protected.Level, string) {
	level, why := files.Check(path, write)
	switch level {
	case protected.Forbidden:
		a.in.Protected = cmp.Or(a.in.Protected, why)
	case protected.Sensitive:
		a.raise(Irreversible, why)
	case protected.Open:
	}
	return level, why
}

func (a *attempt) raise(risk Risk, why string) {
	if a.in.Risk.AtLeast(risk) != a.in.Risk {
		a.in.Risk, a.in.Why = risk, why
	}
}
