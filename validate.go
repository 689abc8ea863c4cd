package countersign

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"

	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/policy"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

// RuleUnknownTool is the Rule of a call to a tool that does not exist, or that
// the caller may not use.
const RuleUnknownTool = "unknown-tool"

const (
	maxArgumentBytes = 16 << 20
	maxNameBytes     = 256
	maxKeyBytes      = 256
)

// validate decodes the arguments, once, and fixes the bytes that the policy, a
// person and the tool will all see.
func (a *attempt) validate(arguments []byte) {
	if len(arguments) == 0 || string(arguments) == "null" {
		arguments = []byte("{}")
	}
	a.in = policy.Input{Tool: a.rec.Tool, Caller: a.rec.Caller, Unattended: a.parent != nil && !a.rec.Shown}
	a.in.Run.ID = a.rec.Run
	if a.run != nil {
		// A tool's own expressions can read these; decide completes them.
		a.in.Run.Usage = a.run.Used
		a.in.Run.Tainted = a.root.Taint != nil || a.rec.Taint != nil
		a.in.Run.Private = a.root.Private || a.rec.Private
	}
	if t := a.tool; t != nil {
		a.rec.Server, a.rec.Risk, a.in.Server, a.in.Risk = t.server, t.Risk, t.server, t.Risk
		a.rec.Hosted, a.rec.Advisory = t.hosted(), a.rec.Advisory || a.call.Hosted != nil
		switch {
		case t.fault != "" && t.Definition != nil && !t.clashes:
			// The fault may quote a definition that nobody has pinned or seen.
			a.refuse(Denied, "tool-disabled", "the tool is disabled; a person can see why in the list of tools")
		case t.fault != "":
			a.refuse(Denied, "tool-disabled", "the tool is disabled: "+t.fault)
		case t.held(a.rec.Caller):
			a.refuse(Denied, "tool-changed", "its server has added or changed the tool, which a person must first accept in the inbox or with `countersign tools`")
		}
	}
	if len(arguments) > maxArgumentBytes {
		a.refuse(Invalid, "validation", fmt.Sprintf("the arguments have %d bytes, and the limit is %d; send less at a time", len(arguments), maxArgumentBytes))
		return
	}
	var err error
	if a.in.Args, err = strictjson.Object(arguments); err != nil {
		// The error quotes keys, cut short, so it is taken from the scrubbed text.
		scrubbed := []byte(a.scrubber.Text(string(arguments)))
		_, err = strictjson.Object(scrubbed)
		a.refuse(Invalid, "validation", cmp.Or(err, errors.New("the arguments are not one strict JSON object")).Error())
		a.loggedCut = audit.Summarize(scrubbed)
		return
	}
	a.raw = strictjson.Compact(arguments)
	if !a.refused() {
		if err := a.conform(); err != nil {
			a.refuse(Invalid, "validation", err.Error())
		}
	}

	shown, secret, placeholder := a.scrubber.Arguments(a.raw)
	a.rec.Arguments, a.secret = shown, secret
	a.logged, a.loggedCut = boundArguments(shown)
	if a.refused() {
		return
	}
	a.rec.Sealed = nil
	if !bytes.Equal(shown, a.raw) {
		a.rec.Sealed = a.gate.seal(a.rec.ID, a.raw)
	}
	a.assess()
	if placeholder && a.rec.Risk != Read {
		a.refuse(Invalid, "placeholder", "the arguments hold a [REDACTED:...] placeholder, which stands for a secret that you were not shown. "+
			"Writing it would destroy the secret; change only the parts around it")
	}
	if !a.rec.Stored {
		a.identify()
	}
}

// conform adds the bound arguments and the defaults, and checks the schema.
func (a *attempt) conform() error {
	t := a.tool
	if len(t.bind)+len(t.defaults) > 0 {
		members, err := strictjson.Split(a.raw)
		if err != nil {
			return err
		}
		given := len(members)
		for _, d := range t.defaults {
			if members.Get(d.Name) == nil {
				members = members.Set(d.Name, d.Value)
			}
		}
		bound, err := evaluate(t.bind, &a.in)
		if err != nil {
			return fmt.Errorf("a bound argument could not be evaluated: %w", err)
		}
		for _, b := range bound {
			if old := members[:given].Get(b.Name); old != nil && !bytes.Equal(old, b.Value) && a.parent == nil {
				return fmt.Errorf("unknown field %s; leave it out", b.Name)
			}
			members = members.Set(b.Name, b.Value)
		}
		for _, m := range append(members[given:], bound...) {
			if a.in.Args[m.Name], err = strictjson.Value(m.Value); err != nil {
				return err
			}
		}
		a.raw = members.Append(make([]byte, 0, len(a.raw)+128))
	}
	if t.DryRun != "" {
		if _, ok := a.in.Args[t.DryRun].(bool); !ok {
			return fmt.Errorf("%s must be true or false", t.DryRun)
		}
	}
	if t.Shell != "" {
		if _, ok := a.in.Args[t.Shell].(string); !ok {
			return fmt.Errorf("%s must be a string that holds the script", t.Shell)
		}
	}
	if t.schema == nil {
		return nil
	}
	return t.schema.Validate(a.in.Args)
}

func (a *attempt) dryRun() bool { return a.tool.DryRun != "" && a.in.Args[a.tool.DryRun] == true }

// identify gives the call the names by which a repeat finds it.
func (a *attempt) identify() {
	if a.parent != nil {
		return
	}
	args, name, caller := a.in.Args, a.tool.IdempotencyKey, a.rec.Caller
	a.key = a.call.IdempotencyKey
	if own, ok := args[name]; ok && name != "" {
		// A model that retries may well invent a new key.
		args = maps.Clone(args)
		delete(args, name)
		if a.key == "" && own != nil {
			a.key, a.modelKey = fmt.Sprint(own), true
		}
	}
	sum := strictjson.Sum(args)
	a.rec.Fingerprint = hashOf(caller.Tenant, caller.Name, caller.User, a.rec.Tool, string(sum[:]))
	switch {
	case len(a.key) > maxKeyBytes:
		a.refuse(Invalid, "validation", fmt.Sprintf("the idempotency key has %d bytes, and the limit is %d", len(a.key), maxKeyBytes))
	case a.key != "" && !a.dryRun() && !a.call.Preview:
		a.rec.Key = hashOf(caller.Tenant, caller.Name, caller.User, a.rec.Tool, a.key)
	}
}
