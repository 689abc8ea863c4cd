package scripted

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"

	"github.com/countersign-dev/countersign/loop"
)

func readOpenAI(body *json.Decoder) (loop.Request, error) {
	type function struct {
		Name, Description, Arguments string
		Parameters                   json.RawMessage
	}
	type entry struct {
		ID       string
		Function function
	}
	var wire struct {
		MaxTokens int64 `json:"max_tokens"`
		Tools     []entry
		Messages  []struct {
			Role, Content string
			ToolCalls     []entry `json:"tool_calls"`
			ToolCallID    string  `json:"tool_call_id"`
		}
	}
	if err := body.Decode(&wire); err != nil {
		return loop.Request{}, err
	}
	req := loop.Request{MaxTokens: wire.MaxTokens}
	for _, tool := range wire.Tools {
		req.Tools = append(req.Tools, loop.Tool{Name: tool.Function.Name, Description: tool.Function.Description, Schema: tool.Function.Parameters})
	}
	for i, m := range wire.Messages {
		switch m.Role {
		case "system":
			req.System = m.Content
		case "tool":
			if i == 0 || wire.Messages[i-1].Role != "tool" {
				req.Messages = append(req.Messages, loop.Message{Role: loop.User})
			}
			last := &req.Messages[len(req.Messages)-1]
			last.Results = append(last.Results, loop.ToolResult{ID: m.ToolCallID, Text: m.Content})
		default:
			message := loop.Message{Role: loop.Role(m.Role), Text: m.Content}
			for _, call := range m.ToolCalls {
				message.Uses = append(message.Uses, loop.ToolUse{ID: call.ID, Name: call.Function.Name, Input: call.Function.Arguments})
			}
			req.Messages = append(req.Messages, message)
		}
	}
	return req, nil
}

func writeOpenAI(w io.Writer, turn Turn) {
	chunk := func(delta object, finish any) {
		send(w, object{"id": "chatcmpl-scripted", "object": "chat.completion.chunk", "model": "scripted",
			"choices": []object{{"index": 0, "delta": delta, "finish_reason": finish}}})
	}
	chunk(object{"role": "assistant"}, nil)
	for _, piece := range pieces(turn.Text) {
		chunk(object{"content": piece}, nil)
	}
	for i, use := range turn.Uses {
		chunk(object{"tool_calls": []object{{"index": i, "id": use.ID, "type": "function", "function": object{"name": use.Name}}}}, nil)
		for _, piece := range pieces(use.Input) {
			chunk(object{"tool_calls": []object{{"index": i, "function": object{"arguments": piece}}}}, nil)
		}
	}
	if turn.Break {
		return
	}
	finish := map[loop.Stop]string{
		loop.StopEnd: "stop", loop.StopSequence: "stop", loop.StopToolUse: "tool_calls",
		loop.StopMaxTokens: "length", loop.StopRefusal: "content_filter",
	}
	chunk(object{}, cmp.Or(finish[turn.Stop], string(turn.Stop)))
	send(w, object{"id": "chatcmpl-scripted", "choices": []any{}, "usage": object{"prompt_tokens": InputTokens, "completion_tokens": OutputTokens}})
	fmt.Fprint(w, "data: [DONE]\n\n")
}
