package ledger

import (
	"strings"
	"time"

	"github.com/countersign-dev/countersign/internal/policy"
)

// A Run is one conversation. It holds taint and budgets.
type Run struct {
	ID string `json:"id"`
	// Caller opened the run, or owns it if it is a standing run.
	Caller policy.Caller `json:"caller"`
	// Agent, if set, is the only agent that may use the run.
	Agent string `json:"agent,omitempty"`
	// Title is the start of the user's first request.
	Title string `json:"title,omitempty"`
	// Standing marks the run of a caller's calls that name none.
	Standing bool `json:"standing,omitzero"`

	// Taint is where untrusted content first entered, or nil in a clean run.
	Taint *Source `json:"taint,omitzero"`
	// Private says that the run has seen data marked private.
	Private bool `json:"private,omitzero"`
	// Stop is set while the run's stop switch is on.
	Stop *Stop `json:"stop,omitzero"`

	Used policy.Usage `json:"used"`
	// Since is when Used started counting.
	Since   time.Time `json:"since"`
	Created time.Time `json:"created"`
	Active  time.Time `json:"active"`
}

// A RunState is a Run with the state that only the gate uses.
type RunState struct {
	Run
	// Epoch counts resets. Evidence of an earlier epoch vouches for nothing.
	Epoch int `json:"epoch,omitzero"`
	// Last is the fingerprint of the latest call, and Repeats how many such
	// calls came in a row.
	Last    string `json:"last,omitempty"`
	Repeats int64  `json:"repeats,omitzero"`
	// Told is when the user last spoke. A call declined earlier may be asked
	// again.
	Told time.Time `json:"told,omitzero"`
	// Forgotten says that retention or a restore has lost some of the run's
	// writes, so that no result can be told from an echo of them.
	Forgotten bool `json:"forgotten,omitzero"`
}

// RequestKind is the kind of the documents that hold users' requests. Their ids
// come from NewID, with no prefix.
const RequestKind = "request"

// Root returns the id of the run that a child run descends from, or the id
// itself. A family shares its root's taint, evidence and stop switch.
func Root(run string) string {
	root, _, _ := strings.Cut(run, ".")
	return root
}

// A Stop is a stop switch that is on.
type Stop struct {
	By     string    `json:"by"`
	At     time.Time `json:"at"`
	Reason string    `json:"reason,omitempty"`
}
