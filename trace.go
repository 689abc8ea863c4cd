package countersign

import (
	"context"
	"encoding/json"
)

// A Tracer times calls. It can change no decision and sees no arguments. A trace
// travels in a call's Meta, which is stored while the call waits for a person.
type Tracer interface {
	// Call begins a [Gate.Call], and returns the Meta for it to go on with. end is
	// told the name of the tool, or "" if there is no such tool, and the answer.
	Call(ctx context.Context, caller Caller, meta json.RawMessage) (next json.RawMessage, end func(tool string, res Result, err error))
	// Run begins a tool's run, and returns the context and Meta that the tool gets.
	// The trace is that of from, which for a preview or a look-up is the Meta of
	// the call that it serves.
	Run(ctx context.Context, call, tool string, meta, from json.RawMessage) (_ context.Context, next json.RawMessage, end func(failed bool))
}

// toolName returns the scrubbed name of the call's tool, if that exists.
func (a *attempt) toolName() string {
	if a.tool == nil {
		return ""
	}
	return a.scrubber.Text(a.rec.Tool)
}
