package countersign

import (
	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/policy"
	"github.com/countersign-dev/countersign/internal/scrub"
)

// A Store keeps calls, runs and the audit log. Package sqlstore opens one; its
// methods are for the gate.
type Store = ledger.Store

// A Caller is an authenticated name in a tenant.
//
//	Name, Tenant string   // both are required
//	Roles        []Role
//	User         string   // the person for whom an agent acts, if any
//	Tools        []string // if set, patterns for the only tools that it may use
//
// Its method Person returns the name that should own what it stores: User, or
// else Name.
type Caller = policy.Caller

// A Role is a power that a caller holds: [Agent], [Harness], [Approver] or
// [Admin]. No caller may hold one of the first two and one of the last two.
type Role = policy.Role

// A Risk says how much harm a mistaken call can do: [Read], [Reversible],
// [Irreversible] or [External].
type Risk = policy.Risk

// A Verdict is the policy's answer to a call: [Deny], [Block], [Ask] or [Allow].
type Verdict = policy.Verdict

// A Status says what became of a call: [OK] or one of the constants beside it.
type Status = ledger.Status

// A Rule gives its verdict to the calls that match all of its set conditions.
// Order does not matter: deny beats ask, and ask beats allow.
//
//	Name         string  // shown with each verdict that it gives
//	Tool, Server string  // patterns in which * stands for any text
//	When         string  // CEL over tool, server, risk, args, caller and run; an error denies
//	Shell        string  // a pattern such as "git push *", for each command of a script
//	Verdict      Verdict // Deny, Ask or Allow
//	DespiteTaint bool    // an allow counts in a tainted run; an ask replaces a block
//	Signers              // for an ask rule
type Rule = policy.Rule

// Signers says who must approve the calls that an ask rule matches. The zero
// value takes any one approver.
//
//	Approvers []string // the names that may approve
//	Quorum    int      // how many different ones it takes
//	NotSelf   bool     // excludes the person for whom the agent acts
type Signers = policy.Signers

// Budgets cap what a run, a tenant and a caller can use. A zero field takes its
// default; see also [None] and [Unlimited]. A standing run's count per hour.
//
//	Calls          int64         // per run; 5000
//	ExternalCalls  int64         // per run; 10
//	Repeats        int64         // identical calls in a row; 20
//	Tokens         int64         // per run, as told to Gate.Charge; no cap
//	Time           time.Duration // since the run was opened; no cap
//	Spend          Amount        // tools' prices and model usage, per tenant and UTC day; no cap
//	Sums           []Sum
//	CallsPerSecond int64         // per caller, on each node; 1000
type Budgets = policy.Budgets

// A Sum caps a tenant's total of one argument for a UTC day. A call in which
// the argument is missing or negative is denied.
//
//	Name     string // sums with one name share a total; the default is Argument
//	Tool     string // a pattern in which * stands for any text
//	Argument string // a dotted path; all the numbers that it reaches are added
//	Limit    Amount
type Sum = policy.Sum

// An Amount is money, or anything else that is summed, in millionths: 12.50 is
// 12*Unit + Unit/2.
type Amount = policy.Amount

// A SecretException lets through what a secret pattern finds, where all of its
// set fields match. It needs a Kind or a Value, and never applies to
// [Policy.Secrets].
//
//	Kind  string // as placeholders name it, such as "jwt"
//	Value string // a regular expression, searched for in the text that would be masked
//	Tool  string // a pattern for the tool's name
type SecretException = scrub.Exception

// A Record is a call as people see it, scrubbed of secrets.
//
//	ID, Run, Tool, Server string
//	Caller                Caller
//	Status                Status
//	Risk                  Risk
//	Kind, Parent          string          // "preview", "lookup" or "undo", and the call that it serves
//	Arguments             json.RawMessage // absent for a read or a refusal over 4 KiB
//	Preview               string          // what the call would do, often as a diff
//	Digest                string          // binds an Approval to these arguments and this preview
//	Destinations          []struct{ Argument, Value, Origin, Call, Tool, Excerpt string }
//
//	Verdict, Observed     Verdict   // Observed is the one that observe mode set aside
//	Rule, Reason, Grant   string    // its grounds
//	Signers               []Signers // all must be met
//	Taint                 *struct{ Call, Name string; At time.Time } // nil in a clean run
//	Private               bool      // the run had seen private data
//	Taints                bool      // this call's result tainted the run
//
//	Approvals             []struct{ By string; At time.Time; Approve, Override bool; Reason string }
//	Settled               // one of the same, or nil: a person's word on an Unknown outcome
//	EditedBy              string // who changed the arguments
//	Changed               string // why an approved call is asked again
//	Undoable              bool
//	UndoneBy              string // the id of the undo
//
//	Created, Expires, Ended time.Time
//	Result                  json.RawMessage // in MCP's shape; absent for a read over 8 KiB
type Record = ledger.Record

// A Run is one conversation. It holds taint and budgets.
//
//	ID       string
//	Caller   Caller // who opened it, or owns it
//	Agent    string // if set, the only agent that may use it
//	Title    string // the start of the user's first request
//	Standing bool   // it holds a caller's calls that name no run
//	Taint    *struct{ Call, Name string; At time.Time } // where untrusted content first came in
//	Private  bool   // it has seen private data
//	Stop     *struct{ By string; At time.Time; Reason string } // while its stop switch is on
//	Used     struct{ Calls, ExternalCalls, Tokens int64 }
//
//	Since, Created, Active time.Time // Used counts from Since
type Run = ledger.Run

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
