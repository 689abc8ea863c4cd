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

// A Tool is something that a model can call, and what the operator knows about
// it. Each zero field is the cautious choice.
type Tool struct {
	Name        string
	Description string
	// InputSchema is the JSON Schema that is both shown and enforced. [Func]
	// derives it from a Go type.
	InputSchema json.RawMessage
	// Definition is a server's own MCP definition of the tool. It is pinned,
	// and shown with every member kept.
	Definition json.RawMessage
	// Run does the work. For a write, an error makes the outcome Unknown unless
	// it wraps ErrNotStarted; report a definite failure with Output.Failed.
	// A tool without Run is one that its caller runs: see [Gate.Report].
	Run func(context.Context, Request) (Output, error)

	// Risk defaults to External.
	Risk Risk
	// Trusted says that no stranger can write any of the tool's output, so it
	// does not taint the run and can vouch for destinations.
	Trusted bool
	// TrustedWhen is a CEL condition on the call under which that is so.
	TrustedWhen string
	// Unvouching keeps trusted output from vouching for destinations. Set it
	// where the model can choose the output, as with a shell.
	Unvouching bool
	// TrustedFields are dotted paths in an untrusted, structured result whose
	// values can vouch for destinations.
	TrustedFields []string
	// Private marks the output as private data.
	Private bool
	// Destinations are dotted paths to the arguments that say where data or
	// money goes.
	Destinations []string
	// Paths are dotted paths to the arguments that name files, besides those
	// that look like it. A relative one is tried against each of Dirs.
	Paths, Dirs []string
	// Shell names the argument that holds a shell script. Its commands then
	// decide the call's risk, with Risk as the least. It starts in the first of
	// Dirs, and a write outside the last is irreversible.
	Shell string

	// Preview says what a call would do, without doing it. See [Typed] and [Diff].
	Preview func(context.Context, Request) (string, error)
	// UntrustedPreview says that Preview can show a stranger's text, although
	// the tool's output is trusted. A model that asks for it is then tainted.
	UntrustedPreview bool
	// DryRun names a boolean argument that makes the tool only say what it
	// would do. It is the one argument that can lower a risk.
	DryRun string
	// PreviewWith builds the preview from a read tool.
	PreviewWith *PreviewLookup

	// Undo takes a call back, for [Gate.Undo]. Its arguments are that call's
	// Output.Undo. It must return ErrChanged if the target is not as the call
	// left it. Its errors are read as those of a function given to [Func].
	Undo func(context.Context, Request) (string, error)
	// UndoWith calls a companion tool instead.
	UndoWith *UndoCall

	// Bind sets arguments to CEL expressions such as "caller.tenant", and hides
	// them from the model.
	Bind map[string]string
	// Owns reports whether the objects that a call names exist and are the
	// caller's. See [Typed].
	Owns func(context.Context, Request) (bool, error)
	// OwnsWith asks a read tool instead.
	OwnsWith *OwnerLookup
	// GivenIDs are dotted paths to arguments that must stand in the user's
	// request or an earlier result of the run.
	GivenIDs []string
	// Callers, if set, are the only callers that see the tool: patterns over
	// "name" or "tenant/name", in which * stands for any text.
	Callers []string
	// Hidden keeps the tool out of listings.
	Hidden bool

	// IdempotencyKey names the argument that holds the tool's own key.
	IdempotencyKey string
	// Price is added to the tenant's spend for each call that runs.
	Price Amount
	// Timeout defaults to ten minutes.
	Timeout time.Duration
	// MaxResult replaces Policy.MaxResult.
	MaxResult int

	err error // from Func
}

// A PreviewLookup previews a write by reading its target.
type PreviewLookup struct {
	// Tool is a read tool, and Arguments are CEL expressions for its arguments.
	Tool      string
	Arguments map[string]string
	// After is a CEL expression for the target after the write: its new text, or
	// the fields that change. It can use the look-up's result. Without it, the
	// preview is the target as it stands.
	After string
	// Absent is text in the look-up's error which means that there is no target
	// yet, such as "ENOENT". Any other error refuses the call.
	Absent string
}

// An OwnerLookup checks ownership by reading the object that a call names.
type OwnerLookup struct {
	// Tool is a read tool, and Arguments are CEL expressions for its arguments.
	Tool      string
	Arguments map[string]string
	// When is a CEL condition such as "result.owner == caller.person".
	When string
}

// A Request is what a tool is given.
type Request struct {
	Caller Caller
	// Call and Run are ids.
	Call, Run string
	// Arguments are the bytes that the policy judged and a person approved.
	Arguments json.RawMessage
	// IdempotencyKey is the same for each attempt at one call. Pass it on to
	// services that take one.
	IdempotencyKey string
	// Tainted says that the model had read untrusted content. A tool that stores
	// the arguments should return them later with Output.Untrusted.
	Tainted bool
	// Meta and Relay come from the [Call]. Relay is nil once its caller has gone.
	Meta  json.RawMessage
	Relay any
}

// An Output is what a tool returns: Result, or else Text and Data.
type Output struct {
	// Result is a whole MCP result.
	Result json.RawMessage
	// Text is for the model. It defaults to Data as JSON.
	Text string
	// Data becomes the result's structured content.
	Data any
	// Failed says that the tool failed, with Text saying how to do better.
	Failed bool
	// Untrusted and Private label this output, whatever the tool's own labels.
	Untrusted, Private bool
	// Undo is what [Tool.Undo] will need, such as the old and new values. It is
	// kept as JSON, encrypted, and the model never sees it.
	Undo any
}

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
		if t.Run == nil && t.own == nil && t.Definition == nil {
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
		value, err := strictjson.Value(t.Definition)
		if err != nil {
			return fmt.Errorf("its definition: %w", err)
		}
		t.digest = fmt.Sprintf("%x", strictjson.Sum(value))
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

// Check returns an error that says what is wrong with the tool's settings, if
// anything. A tool without Run needs no schema to be checked.
func (t Tool) Check() error {
	_, err := prepare("", t)
	return err
}
