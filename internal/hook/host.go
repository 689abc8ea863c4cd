// Package hook guards the tools that a coding agent runs itself.
//
// The agent's host starts `countersign hook HOST` for each event. That process
// translates the host's message into an [Event], has the server's [Service] take
// it through the gate, and translates the [Answer] back.
package hook

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/countersign-dev/countersign/internal/strictjson"
)

// A Host is a coding agent that runs hooks.
type Host string

// The hosts, as the command line names them.
const (
	ClaudeCode Host = "claude-code"
	Codex      Host = "codex"
	Gemini     Host = "gemini"
	Cursor     Host = "cursor"
)

// Hosts lists every Host.
func Hosts() []Host { return []Host{ClaudeCode, Codex, Gemini, Cursor} }

// A Moment is when a host runs its hook.
type Moment string

// The moments. An event of any other has none, and needs no answer.
const (
	Before  Moment = "before"  // a tool is about to run
	After   Moment = "after"   // a tool has run
	Failure Moment = "failure" // a tool has failed
	Prompt  Moment = "prompt"  // the user has said something
)

// EventName returns the host's name for a moment, or "" if it has none.
func (h Host) EventName(m Moment) string {
	switch h {
	case Gemini:
		return map[Moment]string{Before: "BeforeTool", After: "AfterTool", Prompt: "BeforeAgent"}[m]
	case Cursor:
		return map[Moment]string{Before: "preToolUse", After: "postToolUse", Failure: "postToolUseFailure", Prompt: "beforeSubmitPrompt"}[m]
	case Codex:
		return map[Moment]string{Before: "PreToolUse", After: "PostToolUse", Prompt: "UserPromptSubmit"}[m]
	default:
		return map[Moment]string{Before: "PreToolUse", After: "PostToolUse", Failure: "PostToolUseFailure", Prompt: "UserPromptSubmit"}[m]
	}
}

// Moments lists every Moment.
func Moments() []Moment { return []Moment{Before, After, Failure, Prompt} }

// An Event is a host's message, in the same words for every host.
type Event struct {
	Host   Host   `json:"host"`
	Moment Moment `json:"moment"`
	// Session names the conversation. Subagents have their parent's.
	Session string `json:"session"`
	// Dir is the working folder, and Project the one in which the conversation began.
	Dir     string `json:"dir,omitempty"`
	Project string `json:"project,omitempty"`
	// Request is what the user said, if it was the user who spoke.
	Request string `json:"request,omitempty"`

	// Tool is the host's name for the tool, and ID its name for this use of it, if it has one.
	Tool string `json:"tool,omitempty"`
	ID   string `json:"id,omitempty"`
	// Server and ServerTool name an MCP tool. Cursor does not say which server.
	Server     string `json:"server,omitempty"`
	ServerTool string `json:"server_tool,omitempty"`
	// Routed says that the host reaches that server through the gate, which judges the call when it arrives.
	Routed bool            `json:"routed,omitzero"`
	Input  json.RawMessage `json:"input,omitzero"`
	Output json.RawMessage `json:"output,omitzero"`
	Failed bool            `json:"failed,omitzero"`
}

// An Answer is what the host is to do. One that says nothing leaves the host to its own permissions.
type Answer struct {
	// Judged is set by the server, so that an empty reply from anything else is not taken for consent.
	Judged bool `json:"judged"`
	// Deny and Ask give the reason for refusing the event, or for asking the user.
	Deny string `json:"deny,omitempty"`
	Ask  string `json:"ask,omitempty"`
	// Input replaces the tool's arguments, and Output its result.
	Input  json.RawMessage `json:"input,omitzero"`
	Output json.RawMessage `json:"output,omitzero"`
	// Notice is for the user.
	Notice string `json:"notice,omitempty"`
}

// MaxEvent is the size in bytes of the largest message that a hook reads.
const MaxEvent = 32 << 20

// Decode reads a host's message. With an error, the Event has as much as could be read.
func (h Host) Decode(message []byte) (Event, error) {
	e := Event{Host: h}
	m, err := strictjson.Split(bytes.TrimPrefix(message, []byte("\ufeff")))
	if err != nil {
		return e, fmt.Errorf("its input is not a JSON object: %w", err)
	}
	name := m.Text("hook_event_name")
	// Cursor also runs the hooks in Claude Code's settings, with its own messages.
	if h == ClaudeCode && m.Get("cursor_version") != nil {
		return Cursor.Decode(message)
	}
	for _, moment := range Moments() {
		if name != "" && name == h.EventName(moment) {
			e.Moment = moment
		}
	}
	e.Session = cmp.Or(m.Text("conversation_id"), m.Text("session_id"))
	e.Dir, e.Tool, e.ID, e.Input = m.Text("cwd"), m.Text("tool_name"), m.Text("tool_use_id"), m.Get("tool_input")
	if h == Cursor {
		e.decodeCursor(name, m)
	}
	switch e.Moment {
	case Prompt:
		// Claude Code also submits what subagents and background tasks report, inside a tag.
		if prompt := m.Text("prompt"); m.Get("agent_id") == nil && !strings.HasPrefix(strings.TrimSpace(prompt), "<") {
			e.Request = prompt
		}
		return e, nil
	case After:
		if h != Cursor {
			e.Output = m.Get("tool_response")
		}
		e.Failed = h == Gemini && len(fields(e.Output).Get("error")) > len("null")
	case Failure:
		e.Output, e.Failed = strictjson.Quote(nil, cmp.Or(m.Text("error"), m.Text("error_message"))), true
	case Before:
	default:
		if name == "" || m.Get("tool_name") != nil && h != ClaudeCode || name == Gemini.EventName(Before) || name == Cursor.EventName(Before) {
			return e, fmt.Errorf("%q is not an event that Countersign handles for %s; install the hook with `countersign init`", name, h)
		}
		return e, nil
	}
	if e.Tool == "" {
		return e, errors.New("its input has no tool_name")
	}
	e.nameServer(m)
	return e, nil
}

func (e *Event) decodeCursor(name string, m strictjson.Members) {
	if roots, _ := strictjson.Elements(m.Get("workspace_roots")); len(roots) > 0 {
		e.Project, _ = strictjson.Unquote(roots[0])
	}
	switch name {
	case "beforeShellExecution":
		e.Moment, e.Tool = Before, "Shell"
		e.Input = strictjson.Members{{Name: "command", Value: m.Get("command")}}.Append(nil)
	case "beforeMCPExecution":
		e.Moment, e.Tool = Before, "MCP:"+strings.TrimPrefix(e.Tool, "MCP:")
	}
	// Cursor sends some JSON inside strings.
	e.Input, e.Output = embedded(e.Input), embedded(m.Get("tool_output"))
}

func embedded(raw []byte) []byte {
	if text, ok := strictjson.Unquote(raw); ok && strings.HasPrefix(text, "{") && json.Valid([]byte(text)) {
		return []byte(text)
	}
	return raw
}

func (e *Event) nameServer(m strictjson.Members) {
	if context := fields(m.Get("mcp_context")); context != nil {
		e.Server, e.ServerTool = context.Text("server_name"), context.Text("tool_name")
	} else if rest, ok := strings.CutPrefix(e.Tool, "mcp__"); ok {
		e.Server, e.ServerTool, _ = strings.Cut(rest, "__")
	} else if rest, ok := strings.CutPrefix(e.Tool, "MCP:"); ok {
		e.ServerTool = rest
	}
}

// fields opens a JSON object. Anything else has none.
func fields(raw []byte) strictjson.Members {
	members, _ := strictjson.Split(raw)
	return members
}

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
		out["decision"], out["reason"] = "block", cmp.Or(a.Deny, textOf(a.Output), withheld)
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
		out["decision"], out["reason"] = "deny", cmp.Or(a.Deny, textOf(fields(a.Output).Get("llmContent")), textOf(a.Output), withheld)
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

// asks reports whether the host's own prompt can be relied on. Codex runs the tool
// when told to ask, as Cursor and older versions of Gemini CLI may.
func (h Host) asks() bool { return h == ClaudeCode }

// rewrites reports whether the host takes new arguments without being told to allow the call.
func (h Host) rewrites() bool { return h != Codex }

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

// textOf returns the strings in a JSON value, one to a line.
func textOf(raw []byte) string {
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

// ProjectVariable names the environment variable in which a host gives its hooks the project's folder.
func (h Host) ProjectVariable() string {
	return map[Host]string{ClaudeCode: "CLAUDE_PROJECT_DIR", Gemini: "GEMINI_PROJECT_DIR", Cursor: "CURSOR_PROJECT_DIR"}[h]
}
