package countersign

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/strictjson"
	"github.com/countersign-dev/countersign/internal/taint"
)

// A Result is the gate's answer to a call.
type Result struct {
	// ID names the call, or the earlier one that it repeated.
	ID     string `json:"id"`
	Status Status `json:"status" enum:"ok,error,invalid,denied,blocked,pending,running,declined,expired,unknown"`
	// Message is the gate's own words: what happened, why, and what to do next.
	Message string `json:"message"`
	// Result is for the model, in MCP's shape: the tool's result, scrubbed and
	// marked if it is untrusted, or else the Message.
	Result json.RawMessage `json:"result"`
	// Untrusted says that Result may hold a stranger's text.
	Untrusted bool `json:"untrusted,omitzero"`

	// Run is the call's run, and Rule names what gave its Verdict.
	Run     string  `json:"run,omitempty"`
	Verdict Verdict `json:"verdict,omitempty"`
	Rule    string  `json:"rule,omitempty"`
	// Observed is the verdict that observe mode did not enforce.
	Observed Verdict `json:"observed,omitempty"`
	// Claimed tells the caller of a tool without Run to run it now, with these
	// Arguments, and then to call [Gate.Report]. It is true once for a call.
	Claimed   bool            `json:"claimed,omitzero"`
	Arguments json.RawMessage `json:"arguments,omitzero"`
}

// Text returns the text of r.Result.
func (r Result) Text() string { return resultText(r.Result) }

// release words the answer to a call whose state has been committed.
func (g *Gate) release(rec *ledger.Call, result []byte) Result {
	res := Result{ID: rec.ID, Status: rec.Status, Message: g.message(rec), Run: rec.Run, Verdict: rec.Verdict, Rule: rec.Rule, Observed: rec.Observed}
	if result == nil || rec.Settled != nil {
		if res.Status == OK && rec.Settled == nil {
			res.Message = "The tool ran. Its result was delivered, and was too large to keep; call it again to read it."
		}
		res.Result = textResult(res.Message, res.Status != OK)
		return res
	}
	if res.Untrusted = rec.Untrusted; rec.Limit > 0 && len(result) > rec.Limit {
		res.Result = g.page(rec, result, 0)
	} else {
		res.Result = g.mark(rec, result)
	}
	if rec.EditedBy != "" || rec.Status == Unknown {
		res.Result = withNotice(res.Result, res.Message)
	}
	return res
}

// mark tells the model which text is a stranger's. The boundary is the same
// each time that one result is released, and no tool can compute it.
func (g *Gate) mark(rec *ledger.Call, result []byte) []byte {
	if !rec.Untrusted {
		return result
	}
	return taint.Mark(result, rec.Tool, hashOf(g.boundaryKey, rec.ID)[:16])
}

// page returns the part of a result's text that starts at offset, and says how
// to get the rest.
func (g *Gate) page(rec *ledger.Call, result []byte, offset int) []byte {
	text := resultText(result)
	start := min(offset, len(text))
	end := min(start+max(rec.Limit, utf8.UTFMax), len(text))
	for end < len(text) && end > start && !utf8.RuneStart(text[end]) {
		end--
	}
	// A client refuses a success that lacks the structured content it was promised.
	members, _ := strictjson.Reopen(result)
	failed := rec.Status != OK || offset == 0 && members.Get("structuredContent") != nil
	notice := fmt.Sprintf("The tool's result is over the limit of %d bytes, so only its text is given. This is bytes %d to %d of %d.", rec.Limit, start, end, len(text))
	if end < len(text) {
		notice += fmt.Sprintf(` For the rest, call %s with {"call":%q,"offset":%d}.`, resultTool, rec.ID, end)
	}
	return withNotice(g.mark(rec, textResult(text[start:end], failed)), notice)
}

func (g *Gate) message(rec *ledger.Call) string {
	reason := strings.TrimSuffix(rec.Reason, ".")
	var edit string
	if rec.EditedBy != "" {
		edit = fmt.Sprintf(" %s replaced your arguments with %.4000s. Do not make the original call again.", rec.EditedBy, rec.Arguments)
	}
	if s := rec.Settled; s != nil && s.Approve {
		return "The call took effect, as " + s.By + " has confirmed. Its result was lost. Do not repeat it." + quoted(s.Reason)
	} else if s != nil {
		return "The call did not take effect, as " + s.By + " has confirmed. You may make it again." + quoted(s.Reason)
	}
	switch rec.Status {
	case OK:
		if rec.Kind == kindPreview {
			return "This is only a preview. Nothing has changed."
		}
		return "The tool ran." + edit
	case Error:
		switch {
		case rec.Kind == kindPreview:
			return "The preview failed. Nothing has changed."
		case rec.Unstarted:
			return "Nothing ran, because the gate's store failed as the call was about to start. You may make it again."
		case rec.Unreported:
			return "No outcome was reported, so the tool may have run. Check before you make the call again."
		}
		return "The tool failed." + edit
	case Invalid:
		return "Nothing ran. The call is invalid: " + reason + ". Fix it and call again."
	case Denied:
		return fmt.Sprintf("Nothing ran. The call is denied: %s (rule %s). Do not work around this; tell the user.", reason, rec.Rule)
	case Blocked:
		return fmt.Sprintf("Nothing ran. The call is blocked: %s (rule %s). Do not work around this. Tell the user, who can review it and override %s.",
			reason, rec.Rule, g.where(rec))
	case Pending:
		return fmt.Sprintf("Nothing has run yet. Call %s needs a person's approval: %s (rule %s). %sTell the user, who can decide %s. "+
			"To get the outcome, repeat this exact call later; that will not run it twice.", rec.ID, reason, rec.Rule, spaced(rec.Changed), g.where(rec))
	case Running:
		if rec.Ready && rec.Hosted {
			return "Nothing has run yet. The call is approved; repeat it to claim it." + edit
		}
		if rec.Ready {
			return "Nothing has run yet. Call " + rec.ID + " is approved, and starts as soon as its tool is free. Repeat it to get the outcome." + edit
		}
		return "Call " + rec.ID + " is under way. Ask for it by id, or repeat it with the same idempotency key, to get the outcome." + edit
	case Declined:
		last := rec.Approvals[len(rec.Approvals)-1]
		return "Nothing ran. " + last.By + " declined the call." + quoted(last.Reason) + " Do not try it again unless the user asks; tell the user that it was not done."
	case Expired:
		if rec.ReplacedBy != "" {
			return "This call did not run. Its repeat, " + rec.ReplacedBy + ", took its place; ask for that one by id."
		}
		again := "Make it again"
		if rec.Key != "" {
			again += ", with a new idempotency key,"
		}
		return "Nothing ran. The call expired at " + rec.Expires.UTC().Format(time.RFC3339) + " while it waited. " + again + " if it is still wanted."
	default:
		return "The outcome is unknown: the call may or may not have taken effect. Do not try it again. Tell the user, who can check and settle it " + g.where(rec) + "."
	}
}

func (g *Gate) where(rec *ledger.Call) string {
	command := "with `countersign approvals show " + rec.ID + "`"
	if g.console == "" {
		return command
	}
	return "at " + g.console + "/inbox/" + rec.ID + " or " + command
}

func quoted(reason string) string {
	if reason == "" {
		return ""
	}
	return " The reason given: “" + reason + "”."
}

func spaced(sentence string) string {
	if sentence == "" {
		return ""
	}
	return sentence + " "
}
