package openai

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign/loop"
)

type request struct {
	Model               string    `json:"model"`
	Messages            []message `json:"messages"`
	Tools               []tool    `json:"tools,omitempty"`
	MaxTokens           int64     `json:"max_tokens,omitzero"`
	MaxCompletionTokens int64     `json:"max_completion_tokens,omitzero"`
	Stream              bool      `json:"stream"`
	StreamOptions       struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
}

type tool struct {
	Type     string     `json:"type"`
	Function definition `json:"function"`
}

type definition struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters"`
}

type message struct {
	Role       string     `json:"role"`
	Content    string     `json:"content"`
	Refusal    string     `json:"refusal,omitempty"`
	ToolCalls  []toolCall `json:"tool_calls,omitempty"`
	ToolCallID string     `json:"tool_call_id,omitempty"`
	Reasoning  string     `json:"reasoning_content,omitempty"`
}

type toolCall struct {
	// Index says which call a piece of a stream belongs to.
	Index    int             `json:"index,omitzero"`
	ID       string          `json:"id"`
	Type     string          `json:"type"`
	Function function        `json:"function"`
	Extra    json.RawMessage `json:"extra_content,omitempty"`
}

const format = "openai"

// thought is what some endpoints add to a reply with calls, and refuse the next
// request without: DeepSeek's reasoning, and Gemini's signature on each call.
type thought struct {
	Reasoning string                  `json:"reasoning,omitempty"`
	Extras    map[int]json.RawMessage `json:"extras,omitempty"`
}

type function struct {
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}

type choice struct {
	Delta        message `json:"delta"`
	Message      message `json:"message"`
	FinishReason string  `json:"finish_reason"`
}

type usage struct {
	PromptTokens     int64 `json:"prompt_tokens"`
	CompletionTokens int64 `json:"completion_tokens"`
}

type chunk struct {
	Choices []choice `json:"choices"`
	Usage   *usage   `json:"usage"`
}

func toolsOf(tools []loop.Tool) []tool {
	var wire []tool
	for _, t := range tools {
		wire = append(wire, tool{"function", definition{t.Name, t.Description, t.Schema}})
	}
	return wire
}

// messagesOf gives each result a message of its own, ahead of any text.
func messagesOf(m loop.Message) []message {
	var wire []message
	for _, result := range m.Results {
		wire = append(wire, message{Role: "tool", Content: result.Text, ToolCallID: result.ID})
	}
	if m.Text == "" && len(m.Uses) == 0 {
		return wire
	}
	var kept thought
	if m.Format == format {
		_ = json.Unmarshal([]byte(m.Raw), &kept) // reply wrote it
	}
	own := message{Role: string(m.Role), Content: m.Text, Reasoning: kept.Reasoning}
	for i, use := range m.Uses {
		arguments := use.Input
		if !json.Valid([]byte(arguments)) {
			// Endpoints parse the history's arguments, and would refuse the chat for good.
			arguments = "{}"
		}
		own.ToolCalls = append(own.ToolCalls, toolCall{ID: use.ID, Type: "function", Function: function{use.Name, arguments}, Extra: kept.Extras[i]})
	}
	return append(wire, own)
}

// A completion gathers the chunks of one reply.
type completion struct {
	onText    func(string)
	text      strings.Builder
	reasoning strings.Builder
	calls     []*partialCall
	open      map[int]*partialCall
	refused   bool
	finish    string
	usage     usage
}

type partialCall struct {
	id, name  string
	arguments strings.Builder
	extra     json.RawMessage
}

func (c *completion) add(piece chunk) {
	if piece.Usage != nil {
		c.usage = *piece.Usage
	}
	if len(piece.Choices) == 0 {
		return
	}
	delta := piece.Choices[0].Delta
	c.finish = cmp.Or(piece.Choices[0].FinishReason, c.finish)
	c.refused = c.refused || delta.Refusal != ""
	c.text.WriteString(delta.Content)
	c.reasoning.WriteString(delta.Reasoning)
	if delta.Content != "" && c.onText != nil {
		c.onText(delta.Content)
	}
	for _, part := range delta.ToolCalls {
		call := c.open[part.Index]
		// Some endpoints give every call the index 0, and tell them apart by id.
		if call == nil || part.ID != "" && call.id != "" && part.ID != call.id {
			if call = new(partialCall); c.open == nil {
				c.open = map[int]*partialCall{}
			}
			c.open[part.Index], c.calls = call, append(c.calls, call)
		}
		call.id, call.name = cmp.Or(call.id, part.ID), cmp.Or(call.name, part.Function.Name)
		call.arguments.WriteString(part.Function.Arguments)
		if len(part.Extra) > len("null") {
			call.extra = part.Extra
		}
	}
}

// reply returns the gathered reply. Position makes up the ids that an endpoint
// left out or repeated.
func (c *completion) reply(position int) (loop.Reply, error) {
	if c.finish == "" {
		return loop.Reply{}, loop.ErrCutOff
	}
	reply := loop.Reply{
		Message:      loop.Message{Role: loop.Assistant, Text: c.text.String()},
		Stop:         stopOf(c.finish, len(c.calls) > 0),
		InputTokens:  c.usage.PromptTokens,
		OutputTokens: c.usage.CompletionTokens,
	}
	if c.refused {
		reply.Stop = loop.StopRefusal
	}
	kept := thought{Reasoning: c.reasoning.String(), Extras: map[int]json.RawMessage{}}
	for i, call := range c.calls {
		if call.extra != nil {
			kept.Extras[i] = call.extra
		}
		id := call.id
		if id == "" || slices.ContainsFunc(reply.Uses, func(u loop.ToolUse) bool { return u.ID == id }) {
			id = fmt.Sprintf("call_%d_%d", position, i)
		}
		reply.Uses = append(reply.Uses, loop.ToolUse{ID: id, Name: call.name, Input: cmp.Or(call.arguments.String(), "{}")})
	}
	if len(c.calls) == 0 || kept.Reasoning == "" && len(kept.Extras) == 0 {
		return reply, nil
	}
	raw, err := json.Marshal(kept)
	reply.Format, reply.Raw = format, string(raw)
	return reply, err
}

func stopOf(finish string, calls bool) loop.Stop {
	switch finish {
	case "stop", "tool_calls":
		// "stop" also ends a forced call, and every call on some local endpoints.
		if calls {
			return loop.StopToolUse
		}
		return loop.StopEnd
	case "length":
		return loop.StopMaxTokens
	case "content_filter":
		return loop.StopRefusal
	}
	return loop.Stop(finish)
}
