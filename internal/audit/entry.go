// Package audit defines the log's entries and the hash chain over them.
package audit

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"
	"time"
)

// The events that concern a call. Others record what people and harnesses did.
const (
	// EventCall is the first entry of every attempt, and the only one of a read
	// or a refusal. With the status running, it is a write's intent.
	EventCall = "call"
	// EventJoin is a repeat that was answered from an earlier call.
	EventJoin = "join"
	// EventDecision is one person's approval or decline.
	EventDecision = "decision"
	// EventEdit is an approver's change to the arguments.
	EventEdit = "edit"
	// EventResume is the second check of an approved call. With the status
	// running, it is the intent.
	EventResume = "resume"
	// EventOutcome ends a call that had an earlier entry.
	EventOutcome = "outcome"
	// EventSettle is a person's word on an unknown outcome.
	EventSettle = "settle"
)

// An Entry is one record of the log. Everything in it has been scrubbed.
type Entry struct {
	Time  time.Time `json:"time"`
	Event string    `json:"event"`
	// Call is empty for an event that concerns no call.
	Call string `json:"call"`
	// Kind is "preview", "lookup" or "undo" for a call that the gate made on
	// behalf of Parent.
	Kind   string `json:"kind,omitzero"`
	Parent string `json:"parent,omitzero"`
	Run    string `json:"run,omitzero"`
	Tenant string `json:"tenant,omitzero"`
	Caller string `json:"caller,omitzero"`
	User   string `json:"user,omitzero"`
	Tool   string `json:"tool,omitzero"`
	Server string `json:"server,omitzero"`
	Risk   string `json:"risk,omitzero"`
	Status string `json:"status,omitzero"`

	Verdict string `json:"verdict,omitzero"`
	// Observed is the verdict that observe mode did not enforce.
	Observed string `json:"observed,omitzero"`
	Rule     string `json:"rule,omitzero"`
	Reason   string `json:"reason,omitzero"`
	Approver string `json:"approver,omitzero"`
	Override bool   `json:"override,omitzero"`
	Grant    string `json:"grant,omitzero"`
	Digest   string `json:"digest,omitzero"`

	// Tainted and Private are the run's state when the call was decided.
	Tainted bool `json:"tainted,omitzero"`
	Private bool `json:"private,omitzero"`
	// Taints marks the call whose result tainted the run.
	Taints       bool          `json:"taints,omitzero"`
	Destinations []Destination `json:"destinations,omitzero"`

	// Script names the argument that holds a shell script.
	Script string `json:"script,omitzero"`
	// A value is logged whole if it is small, and otherwise as a Cut.
	Arguments    json.RawMessage `json:"arguments,omitzero"`
	ArgumentsCut *Cut            `json:"arguments_cut,omitzero"`
	Result       json.RawMessage `json:"result,omitzero"`
	ResultCut    *Cut            `json:"result_cut,omitzero"`

	// DurationMS is how long the tool ran, and WaitedMS how long a person took.
	DurationMS float64 `json:"duration_ms,omitzero"`
	WaitedMS   int64   `json:"waited_ms,omitzero"`
	// Cost is what the event added to the tenant's spend, in millionths.
	Cost   int64 `json:"cost,omitzero"`
	Tokens int64 `json:"tokens,omitzero"`
}

// A Destination says where one destination of a call came from.
type Destination struct {
	Argument string `json:"argument"`
	Value    string `json:"value"`
	Origin   string `json:"origin"`
}

// A Cut stands for a value that is too large to log.
type Cut struct {
	SHA256  string `json:"sha256"`
	Bytes   int    `json:"bytes"`
	Excerpt string `json:"excerpt"`
}

// The sizes, in bytes, up to which values are logged whole. Arguments get more
// room because replaying a policy needs them.
const (
	MaxArguments = 4096
	MaxResult    = 256
)

const excerptBytes = 200

// Bound returns scrubbed JSON as it is if it fits limit, and otherwise its Cut.
func Bound(value []byte, limit int) (json.RawMessage, *Cut) {
	if len(value) <= limit {
		return value, nil
	}
	return nil, Summarize(value)
}

// Summarize returns the Cut of any scrubbed bytes.
func Summarize(value []byte) *Cut {
	sum := sha256.Sum256(value)
	excerpt := strings.ToValidUTF8(string(value[:min(len(value), excerptBytes)]), "")
	return &Cut{SHA256: hex.EncodeToString(sum[:]), Bytes: len(value), Excerpt: excerpt}
}
