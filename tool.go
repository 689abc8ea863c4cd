package countersign

import (
	"context"
	"encoding/json"
	"time"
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
	// It must return soon after its context ends, which [Func] sees to. A tool
	// without Run is one that its caller runs: see [Gate.Report].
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
	// would do. It must be in the schema, and is the one argument that can lower
	// a risk.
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

// Check returns an error that says what is wrong with the tool's settings, if
// anything. A tool without Run needs no schema to be checked.
func (t Tool) Check() error {
	_, err := prepare("", t)
	return err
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
	// Undo is what [Tool.Undo] will need, such as the old and new values, in a
	// struct or a map. It is kept as JSON, encrypted, and the model never sees it.
	Undo any
}
