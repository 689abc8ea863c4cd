package countersign

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/internal/policy"
	"github.com/countersign-dev/countersign/internal/schema"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

// tool is a Tool made ready for calls. It does not change once registered.
type tool struct {
	Tool
	server string
	// fault says why the tool cannot be used.
	fault string
	// clashes says that the fault is only another tool of the same name.
	clashes bool
	// change is set while the definition differs from the pinned one.
	change *pin
	// own handles a call to one of the gate's own tools.
	own func(context.Context, *attempt) (Result, error)

	digest      string
	schema      *schema.Schema
	shown       json.RawMessage // the schema that the model sees
	listing     json.RawMessage // the definition that the model sees
	defaults    strictjson.Members
	bind        []binding
	trustedWhen *policy.Expr
	owner       *lookup
	target      *lookup
	companion   *companion
}

type binding struct {
	name string
	expr *policy.Expr
}

// A lookup is a compiled OwnerLookup or PreviewLookup.
type lookup struct {
	tool      string
	arguments []binding
	then      *policy.Expr
}

// hosted reports whether the tool's caller runs it.
func (t *tool) hosted() bool { return t.Run == nil && t.own == nil }

// looksUp reports whether the gate may call the tool for itself. It may be nil.
func (t *tool) looksUp() bool { return t != nil && t.Risk == Read && t.Run != nil && t.Shell == "" }

func (t *tool) previews() bool { return t.Preview != nil || t.dryRuns() || t.target != nil }

// dryRuns reports whether the gate can make a dry run of its own.
func (t *tool) dryRuns() bool { return t.DryRun != "" && t.Run != nil }

// prepare compiles a tool. With an error it still returns the tool, with its
// fault set.
func prepare(server string, def Tool) (*tool, error) {
	t := &tool{Tool: def, server: server}
	t.Timeout = cmp.Or(t.Timeout, 10*time.Minute)
	if t.Shell != "" {
		t.Risk, t.Unvouching = cmp.Or(t.Risk, Read), true
	}
	t.Risk = cmp.Or(t.Risk, External)
	err := t.compile()
	if err != nil {
		t.fault = err.Error()
		err = fmt.Errorf("tool %s: %w", t.Name, err)
	}
	return t, err
}

func (t *tool) compile() (err error) {
	switch {
	case t.err != nil:
		return t.err
	case t.Name == "" || len(t.Name) > maxNameBytes:
		return fmt.Errorf("a name has 1 to %d bytes", maxNameBytes)
	case !t.Risk.Valid():
		return fmt.Errorf("the risk is %q; use read, reversible, irreversible or external", t.Risk)
	case t.Price < 0 || t.Timeout < 0 || t.MaxResult < 0:
		return errors.New("its price, timeout and result size cannot be negative")
	}
	if t.Definition != nil {
		// Before any setting can fail, so that a tool which one disables is pinned too.
		value, err := strictjson.Value(t.Definition)
		if err != nil {
			return fmt.Errorf("its definition: %w", err)
		}
		t.digest = fmt.Sprintf("%x", strictjson.Sum(value))
	}
	if t.bind, err = compileBindings(t.Bind); err != nil {
		return err
	}
	if t.companion, err = compileUndo(t.UndoWith); err != nil {
		return err
	}
	if t.TrustedWhen != "" {
		if t.trustedWhen, err = policy.Condition(t.TrustedWhen); err != nil {
			return err
		}
	}
	if o := t.OwnsWith; o != nil {
		if t.owner, err = compileLookup(o.Tool, o.Arguments); err != nil {
			return err
		}
		if t.owner.then, err = policy.Condition(o.When, "result"); err != nil {
			return err
		}
	}
	if p := t.PreviewWith; p != nil {
		if t.target, err = compileLookup(p.Tool, p.Arguments); err != nil {
			return err
		}
		if p.After != "" {
			if t.target.then, err = policy.Expression(p.After, "result"); err != nil {
				return err
			}
		}
	}
	return t.compileSchema()
}

func (t *tool) compileSchema() (err error) {
	if t.InputSchema == nil {
		if t.hosted() && t.Definition == nil {
			// The host of such a tool has its schema, and enforces it.
			t.shown = []byte(`{"type":"object"}`)
			return t.compileListing()
		}
		return errors.New("it has no input schema")
	}
	own := t.Definition == nil
	if t.schema, err = schema.Compile(t.InputSchema, schema.Options{Closed: own, Declared: t.namedArguments()}); err != nil {
		return err
	}
	if t.DryRun != "" && !t.schema.Declares(t.DryRun) {
		// A tool that ignored the argument would do the work, unasked.
		return fmt.Errorf("its schema has no argument %s for a dry run; name the one that it has, or none", t.DryRun)
	}
	for _, d := range t.schema.Defaults() {
		// A server applies its own defaults. Only the dry run's decides a risk.
		if own || d.Name == t.DryRun {
			t.defaults = append(t.defaults, d)
		}
	}
	if t.DryRun != "" && t.defaults.Get(t.DryRun) == nil {
		t.defaults = t.defaults.Set(t.DryRun, []byte("false"))
	}
	t.shown = t.schema.Document()
	if len(t.Bind) > 0 {
		t.shown = schema.Hide(t.shown, slices.Collect(maps.Keys(t.Bind))...)
	}
	return t.compileListing()
}

func (t *tool) compileListing() error {
	var members strictjson.Members
	if t.Definition != nil {
		var err error
		if members, err = strictjson.Split(t.Definition); err != nil {
			return fmt.Errorf("its definition: %w", err)
		}
	} else {
		t.digest = hashOf(t.Name, string(t.InputSchema))
		members = members.Set("annotations", fmt.Appendf(nil, `{"readOnlyHint":%t,"destructiveHint":%t,"openWorldHint":%t}`,
			t.Risk == Read && t.Shell == "", t.Risk.NeedsAuthority() || t.Shell != "", t.Risk == External || !t.Trusted))
	}
	members = members.Set("name", strictjson.Quote(nil, t.Name))
	if t.Description != "" {
		members = members.Set("description", strictjson.Quote(nil, t.Description))
	}
	t.listing = strictjson.Compact(members.Set("inputSchema", t.shown).Append(nil))
	return nil
}

// namedArguments lists the top-level arguments that the operator's settings
// rely on, so that a key that differs only by case cannot get past them.
func (t *tool) namedArguments() []string {
	names := slices.Concat(t.Destinations, t.Paths, t.GivenIDs, slices.Collect(maps.Keys(t.Bind)),
		[]string{t.Shell, t.DryRun, t.IdempotencyKey})
	for i, name := range names {
		names[i] = topLevel(name)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

func topLevel(path string) string {
	name, _, _ := strings.Cut(path, ".")
	return name
}

func compileBindings(sources map[string]string, extra ...string) ([]binding, error) {
	var bindings []binding
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		expr, err := policy.Expression(sources[name], extra...)
		if err != nil {
			return nil, fmt.Errorf("argument %s: %w", name, err)
		}
		bindings = append(bindings, binding{name, expr})
	}
	return bindings, nil
}

func compileLookup(name string, arguments map[string]string) (*lookup, error) {
	if name == "" {
		return nil, errors.New("a look-up needs the name of a read tool")
	}
	bindings, err := compileBindings(arguments)
	return &lookup{tool: name, arguments: bindings}, err
}

// evaluate gives each binding its value, as JSON.
func evaluate(bindings []binding, in *policy.Input) (strictjson.Members, error) {
	members := make(strictjson.Members, len(bindings))
	for i, b := range bindings {
		value, err := b.expr.Value(in)
		if err != nil {
			return nil, err
		}
		members[i].Name = b.name
		if members[i].Value, err = encode(value); err != nil {
			return nil, err
		}
	}
	return members, nil
}
