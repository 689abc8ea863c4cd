// Package hook guards the tools that a coding agent runs itself.
//
// The agent's host starts `countersign hook HOST` for each event. That process
// translates the host's message into an [Event], has the server take
// it through the gate, and translates the [Answer] back.
package hook

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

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
	// Mode is the host's permission mode, if it says.
	Mode string `json:"mode,omitempty"`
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

// Route is where the agents listener takes an [Event] and gives an [Answer].
const Route = "/v1/hooks"

const (
	// ExitBlock is the one status on which every host refuses the event. Any other failure lets it through.
	ExitBlock = 2
	// MaxEvent is the size in bytes of the largest message that a hook reads.
	MaxEvent = 32 << 20
	// Deadline is when a hook gives up and denies: before the shortest default timeout of a host, which would let the call through.
	Deadline = 55 * time.Second
	// MaxHold keeps a wait for a person within Deadline.
	MaxHold = 45 * time.Second
)

// Deadline returns how long the hook may take over the event. Claude Code waits less long for a prompt's.
func (e Event) Deadline() time.Duration {
	if e.Moment == Prompt {
		return 25 * time.Second
	}
	return Deadline
}

// Locate fills in the event's folders from the process that the host has started.
func (e *Event) Locate() {
	variable := map[Host]string{ClaudeCode: "CLAUDE_PROJECT_DIR", Gemini: "GEMINI_PROJECT_DIR", Cursor: "CURSOR_PROJECT_DIR"}[e.Host]
	if e.Project = cmp.Or(e.Project, os.Getenv(variable), e.Dir); e.Project == "" {
		e.Project, _ = os.Getwd() // without one, relative paths are judged as they stand
	}
	e.Dir = cmp.Or(e.Dir, e.Project)
}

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
	e.Session, e.Mode = cmp.Or(m.Text("conversation_id"), m.Text("session_id")), m.Text("permission_mode")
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
		e.Failed = h == Gemini && len(Fields(e.Output).Get("error")) > len("null")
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
	e.Server, e.ServerTool = SplitTool(e.Tool)
	if context := Fields(m.Get("mcp_context")); context != nil {
		e.Server, e.ServerTool = context.Text("server_name"), context.Text("tool_name")
	}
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

// SplitTool takes apart a host's name for an MCP tool. For any other tool, both results are empty.
func SplitTool(name string) (server, tool string) {
	if rest, ok := strings.CutPrefix(name, "mcp__"); ok {
		server, tool, _ = strings.Cut(rest, "__")
	} else if rest, ok := strings.CutPrefix(name, "MCP:"); ok {
		tool = rest
	}
	return server, tool
}

// Fields opens a JSON object. Anything else has none.
func Fields(raw []byte) strictjson.Members {
	members, _ := strictjson.Split(raw)
	return members
}
