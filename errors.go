package countersign

import (
	"errors"
)

// Errors that a Gate's methods wrap. Any other error is a failure of the store,
// after which nothing more runs. The refusal of a call is a [Result], not an
// error.
var (
	// ErrForbidden means that the caller lacks a role.
	ErrForbidden = errors.New("not permitted")
	// ErrNotFound means that an id is unknown, or belongs to someone else.
	ErrNotFound = errors.New("not found")
	// ErrConflict means that the call has changed or was decided already.
	ErrConflict = errors.New("conflict")
	// ErrInvalid means that an argument of the method is unusable.
	ErrInvalid = errors.New("invalid")
	// ErrStopped means that a budget is spent or a stop switch is on.
	ErrStopped = errors.New("stopped")
	// ErrClosed means that the gate is shutting down.
	ErrClosed = errors.New("the gate is shutting down")
	// ErrBehind answers a call with [Call.Behind] that has to wait its turn.
	ErrBehind = errors.New("an earlier call has not ended")
)

// Errors that tools and their callers give to a Gate.
var (
	// ErrNotStarted, from [Tool.Run], says that the tool provably did nothing.
	// Its budget and idempotency key are given back. The error's text must be
	// your own, since it does not taint the run.
	ErrNotStarted = errors.New("the tool was not started")
	// ErrUnknown, from a function given to [Func], says that a write may or may
	// not have happened.
	ErrUnknown = errors.New("the outcome is not known")
	// ErrChanged, from [Tool.Undo], says that the target is no longer as the call
	// left it, and that nothing was undone.
	ErrChanged = errors.New("the target has changed since the call")
	// ErrCanceled, as the cause of a call's context, cancels a write that has
	// started. Without it a write outlives its caller, so that a retry can
	// join it.
	ErrCanceled = errors.New("the caller canceled the call")
)
