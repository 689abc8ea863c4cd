package countersign

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/policy"
	"github.com/countersign-dev/countersign/internal/scrub"
)

// A Call is one attempt to use a tool.
type Call struct {
	// Run is an id from [Gate.OpenRun]. Without one, the call belongs to its
	// caller's standing run.
	Run string
	// Tool and Arguments, a JSON object, are as the model wrote them.
	Tool      string
	Arguments json.RawMessage
	// IdempotencyKey makes a repeat get the first call's result.
	IdempotencyKey string
	// Preview asks only what the call would do. It needs no approval.
	Preview bool
	// Behind says that an earlier call has not ended. This one may be refused or
	// put to a person, but where it would run, Call returns [ErrBehind].
	Behind bool

	// Hold is how long to wait for a person before answering Pending. OnHold is
	// told when such a wait begins.
	Hold   time.Duration
	OnHold func(Result)
	// Deliver, if set, is given the result before Call returns it. Until it has
	// returned nil, the result of a write is kept for a retry to join.
	Deliver func(Result) error
	// Meta (MCP's _meta) and Relay are passed to the tool.
	Meta  json.RawMessage
	Relay any

	// Hosted describes a tool that is not registered, and that the caller's host
	// runs and may never report on. It must come from your code, not the model.
	// Server names its server, for rules.
	Hosted *Tool
	Server string
	// HostAsks says that the host of a tool without Run will ask its user. Such
	// a call is then claimed at once, with the verdict Ask, unless a rule names
	// its approvers.
	HostAsks bool
}

// An attempt carries one call through the pipeline, on one goroutine.
type attempt struct {
	gate     *Gate
	set      *settings
	scrubber *scrub.Scrubber
	call     Call
	tool     *tool
	// parent is the call for which the gate makes this one.
	parent *attempt
	// approved is the digest that people approved, when the call is resumed.
	approved string

	// rec is the call's record. A step that refuses the call sets its Status.
	rec ledger.Call
	// run and root are a recent state of the run and of its family's root.
	run, root *ledger.RunState
	in        policy.Input
	raw       []byte // the arguments that the tool gets
	logged    json.RawMessage
	loggedCut *audit.Cut
	secret    string // the name of a known secret in raw
	key       string // the idempotency key as it was given
	modelKey  bool   // the model chose that key
	traced    bool
	previewed string // a hash of the whole preview, once it has been taken

	// joined is the earlier call that answers this one.
	joined *ledger.Call
	// settled says that identical calls on other nodes have been waited for.
	settled bool
	// claimed says that this attempt, and no other, may run the tool.
	claimed bool
	// result is the tool's scrubbed result, which the record may not keep.
	result []byte
	// failure is the error that the tool's Run returned.
	failure error
	// reserved is what claim counted against the budgets.
	reserved reservation
}

// Call takes a call through the pipeline and returns what to tell the model.
// A refusal is a Result. An error means that the gate failed or the caller is
// not an agent, and that nothing ran or was released.
//
// If ctx ends, a read is canceled. A write that has started carries on, and
// Call returns when it ends; see [ErrCanceled].
func (g *Gate) Call(ctx context.Context, caller Caller, call Call) (res Result, err error) {
	if err := need(caller, Agent); err != nil {
		return Result{}, err
	}
	if !g.enter() {
		return Result{}, ErrClosed
	}
	defer g.work.Done()

	a := g.begin(caller, call)
	if g.tracer != nil {
		var end func(string, Result, error)
		a.call.Meta, end = g.tracer.Call(ctx, caller, call.Meta)
		defer func() { end(a.toolName(), res, err) }()
	}
	if err := a.admit(ctx); err != nil {
		return Result{}, fmt.Errorf("nothing ran: %w", err)
	}
	if !a.refused() && a.tool.own != nil {
		return a.tool.own(ctx, a)
	}
	if !a.refused() && call.Preview {
		return a.previewForModel(ctx)
	}
	err = a.proceed(ctx)
	if late, ok := errors.AsType[*unrecorded](err); ok {
		// The effect has happened, so an error would only invite a retry.
		g.log.Error("an outcome could not be recorded", "call", a.rec.ID, "error", err)
		message := fmt.Sprintf("The tool ended with the status %s, but its result is withheld until it has been recorded. "+
			"Do not make the call again; ask for %s by id.", late.status, a.rec.ID)
		return a.deliver(Result{ID: a.rec.ID, Status: late.status, Message: message, Result: textResult(message, true), Run: a.rec.Run}, nil)
	}
	if err != nil {
		return Result{}, err
	}
	return a.answer(ctx)
}

func (g *Gate) begin(caller Caller, call Call) *attempt {
	a := &attempt{gate: g, set: g.settings.Load(), call: call}
	a.scrubber = a.set.scrubber.For(call.Tool)
	a.rec.Record = Record{ID: g.store.NewID("call_"), Caller: caller, Run: call.Run, Tool: call.Tool, Created: g.store.Now()}
	if call.Run == "" {
		a.rec.Run = standingRun(caller)
	}
	a.rec.Shown = true
	return a
}

// admit finds the call's run and tool, and validates its arguments.
func (a *attempt) admit(ctx context.Context) error {
	caller := a.rec.Caller
	if err := a.loadRun(ctx); err != nil {
		return err
	}
	a.findTool()
	if !a.set.admits(caller) {
		a.refuse(Denied, "budget:calls_per_second", fmt.Sprintf(
			"this caller may make %d calls a second (budget calls_per_second); it resets within a second", a.set.rules.Budgets().CallsPerSecond))
	}
	a.validate(a.call.Arguments)
	return nil
}

func (a *attempt) findTool() {
	a.tool = a.gate.registry.find(a.call.Tool)
	if a.call.Hosted != nil {
		def := *a.call.Hosted
		def.Name, def.Run = a.call.Tool, nil
		a.tool, _ = prepare(a.call.Server, def) // validate refuses a tool with a fault
	}
	if a.tool == nil || !a.tool.visible(a.rec.Caller) {
		a.tool, a.rec.Tool = nil, fmt.Sprintf("%.*s", maxNameBytes, a.scrubber.Text(a.call.Tool))
		a.refuse(Invalid, RuleUnknownTool, a.gate.unknownTool(a.set, a.rec.Caller, a.rec.Tool))
	}
}

// errStale says that the run or a grant changed after the decision was made.
var errStale = errors.New("the decision is out of date")

// proceed takes a validated or refused call as far as it can go without a
// person: to its end, to the inbox, or to an earlier call.
func (a *attempt) proceed(ctx context.Context) error {
	if !a.refused() && a.approved == "" && a.tool.looksAhead() {
		// A repeat must not fail on what the first call changed or deleted.
		if err := a.joinEarly(ctx); err != nil || a.joined != nil {
			return err
		}
	}
	if err := a.own(ctx); err != nil {
		return err
	}
	for {
		if err := a.decide(ctx); err != nil {
			return err
		}
		if a.call.Behind && !a.refused() && a.rec.Verdict == Allow {
			return ErrBehind
		}
		if err := a.preview(ctx); err != nil {
			return err
		}
		err := a.claim(ctx)
		if err == nil {
			break
		}
		if !errors.Is(err, errStale) {
			return fmt.Errorf("nothing ran, because the call could not be recorded: %w", err)
		}
		if err := a.loadRun(ctx); err != nil {
			return err
		}
	}
	if !a.claimed || a.rec.Hosted {
		return nil
	}
	return a.execute(ctx)
}

// looksAhead reports whether the gate calls tools before it runs this one.
func (t *tool) looksAhead() bool {
	return t.Owns != nil || t.owner != nil || t.GivenIDs != nil || t.previews()
}

func (a *attempt) refused() bool { return a.rec.Status == Invalid || a.rec.Status == Denied }

// refuse ends the call, unless an earlier step has. The steps that follow do
// nothing, but for claim, which records it.
func (a *attempt) refuse(status Status, rule, reason string) {
	if !a.refused() {
		a.rec.Status = status
		a.rec.Decision = policy.Decision{Verdict: Deny, Rule: rule, Reason: a.scrubber.Text(reason)}
	}
}

// inner makes a read on behalf of a: a preview or a look-up. It passes every
// check, and never waits for a person. Unless shown, its result is for the gate
// and for people only, and so does not taint the run.
func (a *attempt) inner(ctx context.Context, kind string, t *tool, arguments []byte, shown bool) (*attempt, error) {
	b := a.gate.begin(a.rec.Caller, Call{Run: a.rec.Run, Tool: t.Name})
	b.parent, b.tool, b.run, b.root = a, t, a.run, a.root
	b.rec.Kind, b.rec.Parent, b.rec.Shown, b.rec.Taint = kind, a.rec.ID, shown, a.rec.Taint
	b.validate(arguments)
	return b, b.proceed(ctx)
}

func (a *attempt) request() Request {
	req := Request{
		Caller: a.rec.Caller, Call: a.rec.ID, Run: a.rec.Run, Arguments: a.raw,
		IdempotencyKey: a.rec.Key, Tainted: a.rec.Taint != nil, Meta: a.call.Meta, Relay: a.call.Relay,
	}
	if req.IdempotencyKey == "" {
		req.IdempotencyKey = a.rec.ID
	}
	return req
}
