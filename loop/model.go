package loop

import (
	"context"
	"encoding/json"
	"errors"
)

// A Model writes the next message of a conversation. It is safe for concurrent
// use. A reply that was not received to its end is an error.
type Model interface {
	Reply(ctx context.Context, req Request) (Reply, error)
}

// A Request is everything that a model sees.
type Request struct {
	System    string
	Tools     []Tool
	Messages  []Message
	MaxTokens int64
	// OnText, if set, receives the reply's text piece by piece.
	OnText func(string)
}

// A Tool is a gate's tool as a model sees it.
type Tool struct {
	// Name is one that every model API accepts. See [Toolbox.Tools].
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Schema      json.RawMessage `json:"schema"`
}

// A Role says which side of the conversation wrote a message.
type Role string

// The roles. Tool results are on the user's side.
const (
	User      Role = "user"
	Assistant Role = "assistant"
)

// A Message is one entry of a conversation's history.
type Message struct {
	Role Role   `json:"role"`
	Text string `json:"text,omitempty"`
	// Uses are the calls that an assistant's message asks for, and Results the
	// answers to them in the message after it.
	Uses    []ToolUse    `json:"uses,omitempty"`
	Results []ToolResult `json:"results,omitempty"`
	// Raw is what the wire format named by Format needs of an assistant's message. A model
	// of that format sends it back unchanged, so that signed thinking survives.
	Raw    string `json:"raw,omitempty"`
	Format string `json:"format,omitempty"`
}

// A ToolUse is a model's request to call a tool.
type ToolUse struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Input is the text that the model wrote, which may not be JSON.
	Input string `json:"input"`
}

// A ToolResult answers the ToolUse with the same ID.
type ToolResult struct {
	ID      string `json:"id"`
	Text    string `json:"text"`
	IsError bool   `json:"is_error,omitzero"`
}

// A Stop says why a model stopped writing. Tools run only on StopToolUse.
type Stop string

// The reasons to stop. A model passes on any other as it came.
const (
	StopEnd       Stop = "end_turn"
	StopSequence  Stop = "stop_sequence"
	StopToolUse   Stop = "tool_use"
	StopMaxTokens Stop = "max_tokens"
	StopPause     Stop = "pause_turn"
	StopRefusal   Stop = "refusal"
	StopContext   Stop = "model_context_window_exceeded"
	StopSchema    Stop = "schema_enforcement_failed"
)

// A Reply is a model's message, with why it ended and what it cost.
type Reply struct {
	Message
	Stop Stop
	// InputTokens includes cached tokens, and OutputTokens thinking.
	InputTokens, OutputTokens int64
}

// ErrCutOff is a model's error for a stream that ended before its reply did.
var ErrCutOff = errors.New("the model's reply broke off before its end")
