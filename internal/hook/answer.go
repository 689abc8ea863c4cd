package hook

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign/internal/strictjson"
)

type object = map[string]any

// Encode words an answer for the event's host. It returns nil if there is nothing to say.
//
// It never says "allow" where that would skip the host's own prompt.
func (e Event) Encode(a Answer) []byte {
	out := object{}
	switch e.Host {
	case Cursor:
		e.forCursor(a, out)
	case Gemini:
		e.forGemini(a, out)
	default:
		e.forClaude(a, out)
	}
	if a.Notice != "" && e.Host != Cursor {
		out["systemMessage"] = a.Notice
	}
	if len(out) == 0 && e.Host != Cursor {
		return nil
	}
	encoded, err := json.Marshal(out)
	if err != nil {
		return e.Encode(e.Refusal(err))
	}
	return append(encoded, '\n')
}

// forClaude also serves Codex, which runs the tool if it meets a field or a decision that it does not know.
func (e Event) forClaude(a Answer, out object) {
	specific := object{}
	switch {
	case e.Moment == Before && a.Deny != "":
		specific["permissionDecision"], specific["permissionDecisionReason"] = "deny", a.Deny
	case e.Moment == Before:
		if a.Ask != "" {
			specific["permissionDecision"], specific["permissionDecisionReason"] = "ask", a.Ask
		}
		if a.Input != nil {
			specific["updatedInput"] = a.Input
		}
	case e.Moment == After && e.Host == ClaudeCode && a.Output != nil:
		specific["updatedToolOutput"] = a.Output
	case e.Moment == Failure && a.Deny != "":
		out["continue"], out["stopReason"] = false, a.Deny
	case a.Deny != "" || e.Moment == After && a.Output != nil:
		out["decision"], out["reason"] = "block", cmp.Or(a.Deny, Text(a.Output), withheld)
	}
	if len(specific) > 0 {
		specific["hookEventName"] = e.Host.EventName(e.Moment)
		out["hookSpecificOutput"] = specific
	}
}

func (e Event) forGemini(a Answer, out object) {
	switch {
	case a.Deny != "" || a.Output != nil:
		// After a tool, the reason takes the place of its result.
		out["decision"], out["reason"] = "deny", cmp.Or(a.Deny, Text(Fields(a.Output).Get("llmContent")), Text(a.Output), withheld)
	case a.Input != nil:
		out["hookSpecificOutput"] = object{"hookEventName": e.Host.EventName(Before), "tool_input": a.Input}
	}
}

// forCursor always decides: with failClosed set, Cursor takes silence for a failure.
func (e Event) forCursor(a Answer, out object) {
	switch e.Moment {
	case Before:
		if out["permission"] = "allow"; a.Deny != "" {
			out["permission"], out["agent_message"], out["user_message"] = "deny", a.Deny, a.Deny
		} else if a.Input != nil {
			out["updated_input"] = a.Input
		}
	case Prompt:
		if out["continue"] = a.Deny == ""; a.Deny != "" {
			out["user_message"] = a.Deny
		}
	case After:
		if a.Output != nil && e.ServerTool != "" {
			out["updated_mcp_tool_output"] = a.Output
		}
	case Failure:
	}
}

// Asks reports whether the host's own prompt can be relied on. Codex runs the tool
// when told to ask, as Cursor and older versions of Gemini CLI may, and as Claude Code is
// reported to in the modes that skip its prompts.
func (e Event) Asks() bool {
	return e.Host == ClaudeCode && slices.Contains([]string{"", "default", "plan", "acceptEdits"}, e.Mode)
}

// Rewrites reports whether the host takes new arguments without being told to allow the call.
func (h Host) Rewrites() bool { return h != Codex }

const withheld = "[withheld by Countersign]"

// Refusal is the answer when the event could not be judged.
func (e Event) Refusal(cause error) Answer {
	what := "Nothing ran"
	if e.Moment == After || e.Moment == Failure {
		what = "The tool ran, but its result is withheld"
	}
	a := Answer{Deny: fmt.Sprintf("%s, because Countersign could not check it: %v. Tell the user; `countersign doctor` finds the fix.", what, cause)}
	if value, err := strictjson.Value(e.Output); e.Moment == After && err == nil {
		a.Output, _ = json.Marshal(blank(value, a.Deny))
	} else if e.Moment == After {
		a.Output = strictjson.Quote(nil, a.Deny)
	}
	return a
}

// blank replaces the text in a result and keeps its shape, since Claude Code shows
// the original if a replacement has another.
func blank(value any, notice string) any {
	switch v := value.(type) {
	case map[string]any:
		for key, member := range v {
			if _, text := member.(string); !text || key != "type" && key != "mode" && key != "status" {
				v[key] = blank(member, notice)
			}
		}
	case []any:
		for i := range v {
			v[i], notice = blank(v[i], notice), withheld
		}
	case string:
		if v != "" {
			return notice
		}
	}
	return value
}

// Text returns the strings in a JSON value, one to a line.
func Text(raw []byte) string {
	var lines []string
	for i := 0; i < len(raw); i++ {
		if raw[i] != '"' {
			continue
		}
		end := strictjson.StringEnd(raw, i)
		isKey := bytes.HasPrefix(bytes.TrimLeft(raw[end:], " \t\r\n"), []byte(":"))
		if text, _ := strictjson.Unquote(raw[i:end]); text != "" && !isKey {
			lines = append(lines, text)
		}
		i = end - 1
	}
	return strings.Join(lines, "\n")
}
