package ledger

import (
	"encoding/json"
	"time"

	"github.com/countersign-dev/countersign/internal/policy"
	"github.com/countersign-dev/countersign/internal/taint"
)

// A Status says what became of a call. Only the gate sets it.
type Status string

// The statuses.
const (
	OK       Status = "ok"
	Error    Status = "error"
	Invalid  Status = "invalid"
	Denied   Status = "denied"
	Blocked  Status = "blocked"
	Pending  Status = "pending"
	Running  Status = "running"
	Declined Status = "declined"
	Expired  Status = "expired"
	Unknown  Status = "unknown"
)

// Decidable reports whether a person can still approve or decline the call.
func (s Status) Decidable() bool { return s == Pending || s == Blocked }

// NeedsPerson reports whether the call belongs in an approver's inbox.
func (s Status) NeedsPerson() bool { return s.Decidable() || s == Unknown }

// A Record is a call as people see it. Everything in it has been scrubbed.
type Record struct {
	ID     string        `json:"id"`
	Status Status        `json:"status" enum:"ok,error,invalid,denied,blocked,pending,running,declined,expired,unknown"`
	Run    string        `json:"run"`
	Caller policy.Caller `json:"caller"`
	Tool   string        `json:"tool"`
	Server string        `json:"server,omitempty"`
	Risk   policy.Risk   `json:"risk,omitempty"`
	// Kind is "preview", "lookup" or "undo" for a call that the gate made on
	// behalf of Parent.
	Kind   string `json:"kind,omitempty"`
	Parent string `json:"parent,omitempty"`

	// Arguments is absent for a read or a refusal over 4 KiB.
	Arguments json.RawMessage `json:"arguments,omitzero"`
	// Preview says what the call would do, often as a unified diff.
	Preview string `json:"preview" required:"false"`
	// Digest binds a decision to these arguments and this preview.
	Digest       string              `json:"digest,omitempty"`
	Destinations []taint.Destination `json:"destinations,omitempty"`

	policy.Decision
	// Observed is the verdict that observe mode did not enforce.
	Observed policy.Verdict `json:"observed,omitempty"`
	// Taint is where the run was first tainted, if it was when the call was
	// decided.
	Taint *Source `json:"taint,omitzero"`
	// Private says that the run had seen data marked private.
	Private bool `json:"private,omitzero"`
	// Taints marks the call whose result tainted the run.
	Taints bool `json:"taints,omitzero"`

	// Approvals are the decisions made on the current digest.
	Approvals []Approval `json:"approvals,omitempty"`
	// EditedBy names the approver who changed the arguments.
	EditedBy string `json:"edited_by,omitempty"`
	// Changed says why an approved call is being asked again.
	Changed string `json:"changed,omitempty"`
	// Settled is a person's word on an unknown outcome.
	Settled *Approval `json:"settled,omitzero"`
	// Undoable says that a person can undo the call, and UndoneBy names the
	// call that did.
	Undoable bool   `json:"undoable,omitzero"`
	UndoneBy string `json:"undone_by,omitempty"`

	Created time.Time `json:"created"`
	Expires time.Time `json:"expires,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	// Result has MCP's shape. It is absent for a read over 8 KiB that was
	// delivered at once.
	Result json.RawMessage `json:"result,omitzero"`
}

// An Approval is one person's decision on a call.
type Approval struct {
	By       string    `json:"by"`
	At       time.Time `json:"at"`
	Approve  bool      `json:"approve"`
	Override bool      `json:"override,omitzero"`
	Reason   string    `json:"reason,omitempty"`
}

// A Source is where untrusted content entered a run.
type Source struct {
	// Call is empty when the content did not come from a call.
	Call string `json:"call,omitempty"`
	// Name is the tool, server or harness that brought it.
	Name string    `json:"name"`
	At   time.Time `json:"at"`
}

// Orphaned is the Node of a call whose node died while it held the call.
const Orphaned = -1

// A Call is a Record with the state that only the gate uses.
type Call struct {
	Record

	// Stored says that the call has a row already.
	Stored bool `json:"-"`
	// Node is the node that is running the call or delivering its result.
	Node int64 `json:"-"`
	// Due is when the gate's upkeep must look at the call again.
	Due time.Time `json:"-"`
	// Evidence is what provenance keeps of a large result.
	Evidence []byte `json:"-"`

	// Key is the hashed idempotency key, with its scope.
	Key string `json:"key,omitempty"`
	// Fingerprint is equal for identical calls by one caller.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Joinable lets an identical call join this one.
	Joinable bool `json:"joinable,omitzero"`
	// Ready marks an approved call that has not been claimed. Its status is
	// Running.
	Ready bool `json:"ready,omitzero"`
	// Hosted marks a call that its caller runs, and Advisory one whose caller
	// may never say how it ended.
	Hosted   bool `json:"hosted,omitzero"`
	Advisory bool `json:"advisory,omitzero"`
	// Unreported marks a call that ended for want of an outcome.
	Unreported bool `json:"unreported,omitzero"`
	// Claim tells apart the attempts to claim one approval, and Unstarted marks
	// a claim that was withdrawn.
	Claim     string `json:"claim,omitempty"`
	Unstarted bool   `json:"unstarted,omitzero"`
	// ReplacedBy names the repeat that took a blocked call's place.
	ReplacedBy string `json:"replaced_by,omitempty"`

	// Sealed holds the encrypted arguments when scrubbing changed them.
	Sealed []byte `json:"sealed,omitempty"`
	// Meta is the encrypted MCP _meta of a call that waits.
	Meta []byte `json:"meta,omitempty"`
	// Undo is the encrypted plan for undoing the call.
	Undo []byte `json:"undo,omitempty"`
	// Script names the argument that holds a shell script.
	Script string `json:"script,omitempty"`
	// Epoch is that of the run when the call was made.
	Epoch int `json:"epoch,omitzero"`

	// Wrote marks a write that started in a tainted run.
	Wrote bool `json:"wrote,omitzero"`
	// Untrusted and Confidential label the result.
	Untrusted    bool `json:"untrusted,omitzero"`
	Confidential bool `json:"confidential,omitzero"`
	// Shown says that the result is for the model, and so is evidence.
	Shown bool `json:"shown,omitzero"`
	// Unvouching says that the result vouches for nothing, though it is trusted.
	Unvouching bool `json:"unvouching,omitzero"`
	// Fields are the trusted paths of an untrusted result.
	Fields []string `json:"fields,omitempty"`
	// Limit is the size at which the result is cut for the model.
	Limit int `json:"limit,omitzero"`
}

// Size is what the call counts for against CallQuery.Bytes.
func (c *Call) Size() int { return len(c.Arguments) + len(c.Result) + len(c.Evidence) + len(c.Preview) }

// A Write is what provenance needs of a call that is marked Wrote.
type Write struct {
	ID          string    `json:"id"`
	Created     time.Time `json:"created"`
	Epoch       int       `json:"epoch"`
	taint.Write `json:"-"`
}
