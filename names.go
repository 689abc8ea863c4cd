package countersign

import (
	"errors"

	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/policy"
	"github.com/countersign-dev/countersign/internal/scrub"
)

type (
	// A Store keeps calls, runs and the audit log. Package sqlstore opens one.
	Store = ledger.Store

	// A Caller is an authenticated Name in a Tenant, with Roles. User names the
	// person for whom an agent acts, and Tools limits what it may call.
	Caller = policy.Caller
	// A Role is a power that a caller holds. No caller may be Approver or Admin
	// as well as Agent or Harness.
	Role = policy.Role
	// A Risk says how much harm a mistaken call can do.
	Risk = policy.Risk
	// A Verdict is the policy's answer to a call.
	Verdict = policy.Verdict
	// A Status says what became of a call.
	Status = ledger.Status

	// A Rule gives its Verdict to calls that match its Tool, Server, When and
	// Shell. See docs/policy.md.
	Rule = policy.Rule
	// Signers says who must approve the calls that an ask rule matches.
	Signers = policy.Signers
	// Budgets cap what a run, a tenant and a caller can use. A zero field takes
	// its default.
	Budgets = policy.Budgets
	// A Sum caps a tenant's daily total of one argument.
	Sum = policy.Sum
	// An Amount is money, or anything else that is summed, in millionths.
	Amount = policy.Amount
	// A SecretException turns off one kind of secret pattern, narrowly.
	SecretException = scrub.Exception

	// A Record is a call as people see it, scrubbed of secrets.
	Record = ledger.Record
	// A Run is one conversation. It holds taint and budgets.
	Run = ledger.Run
)

// The roles.
const (
	Agent    = policy.Agent    // makes calls
	Harness  = policy.Harness  // the user's own code around the model: opens runs, speaks for the user, issues grants
	Approver = policy.Approver // decides on calls in its tenant
	Admin    = policy.Admin    // sees every tenant and holds the stop switch
)

// The risks.
const (
	Read         = policy.Read         // changes nothing
	Reversible   = policy.Reversible   // can be undone
	Irreversible = policy.Irreversible // cannot be undone
	External     = policy.External     // has an effect outside the system
)

// The verdicts.
const (
	Deny  = policy.Deny  // refuse
	Block = policy.Block // refuse and notify nobody; a person can still override
	Ask   = policy.Ask   // wait for a person
	Allow = policy.Allow // run
)

// The statuses. A tool has started only under OK, Error, Running and Unknown.
const (
	OK       = ledger.OK       // the tool ran
	Error    = ledger.Error    // the tool failed
	Invalid  = ledger.Invalid  // the call is malformed
	Denied   = ledger.Denied   // the policy refused it
	Blocked  = ledger.Blocked  // refused because of taint, unless a person overrides
	Pending  = ledger.Pending  // waiting for a person
	Running  = ledger.Running  // approved or started, and not yet ended
	Declined = ledger.Declined // a person said no
	Expired  = ledger.Expired  // nobody decided in time
	Unknown  = ledger.Unknown  // a write may or may not have happened; a person settles it
)

// Values for Budgets.
const (
	Unit      = policy.Unit      // the Amount 1
	None      = policy.None      // a limit that allows nothing
	Unlimited = policy.Unlimited // no limit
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
	// ErrCanceled, as the cause of a call's context, cancels a write that has
	// started. Without it a write outlives its caller, so that a retry can
	// join it.
	ErrCanceled = errors.New("the caller canceled the call")
)
