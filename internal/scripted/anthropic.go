package scripted

import (
	"encoding/json"
	"errors"
	"io"

	"github.com/countersign-dev/countersign/loop"
)

type block struct {
	Type, Text, ID, Name string
	Input                json.RawMessage
	Content              []block
	ToolUseID            string `json:"tool_use_id"`
	IsError              bool   `json:"is_error"`
}

func textOf(blocks []block) (text string) {
	for _, b := range blocks {
		text += b.Text
	}
	return text
}

func readAnthropic(body *json.Decoder) (loop.Request, error) {
	var wire struct {
		System    []block
		MaxTokens int64 `json:"max_tokens"`
		Tools     []struct {
			Name, Description string
			Schema            json.RawMessage `json:"input_schema"`
		}
		Messages []struct {
			Role    loop.Role
			Content json.RawMessage
		}
	}
	if err := body.Decode(&wire); err != nil {
		return loop.Request{}, err
	}
	req := loop.Request{System: textOf(wire.System), MaxTokens: wire.MaxTokens}
	for _, tool := range wire.Tools {
		req.Tools = append(req.Tools, loop.Tool(tool))
	}
	for _, m := range wire.Messages {
		var blocks []block
		if err := json.Unmarshal(m.Content, &blocks); err != nil {
			return req, err
		}
		message := loop.Message{Role: m.Role}
		if m.Role == loop.Assistant && len(blocks) > 0 {
			message.Raw = string(m.Content)
		}
		for _, b := range blocks {
			message.Text += b.Text
			switch b.Type {
			case "tool_use":
				message.Uses = append(message.Uses, loop.ToolUse{ID: b.ID, Name: b.Name, Input: string(b.Input)})
			case "tool_result":
				if message.Text != "" {
					return req, errors.New("tool results must come before text")
				}
				message.Results = append(message.Results, loop.ToolResult{ID: b.ToolUseID, Text: textOf(b.Content), IsError: b.IsError})
			}
		}
		req.Messages = append(req.Messages, message)
	}
	return req, nil
}

func writeAnthropic(w io.Writer, turn Turn) {
	send(w, object{"type": "message_start", "message": object{
		"id": "msg_scripted", "type": "message", "role": "assistant", "model": "scripted", "content": []any{},
		"usage": object{"input_tokens": InputTokens / 2, "cache_read_input_tokens": InputTokens / 2, "output_tokens": 1},
	}})
	index := 0
	stream := func(start object, kind, field, text string, last ...object) {
		send(w, object{"type": "content_block_start", "index": index, "content_block": start})
		var deltas []object
		for _, piece := range pieces(text) {
			deltas = append(deltas, object{"type": kind, field: piece})
		}
		for _, delta := range append(deltas, last...) {
			send(w, object{"type": "content_block_delta", "index": index, "delta": delta})
		}
		send(w, object{"type": "content_block_stop", "index": index})
		index++
	}
	if turn.Thinking != "" {
		stream(object{"type": "thinking", "thinking": "", "signature": ""}, "thinking_delta", "thinking", turn.Thinking,
			object{"type": "signature_delta", "signature": "scripted-signature"})
	}
	if turn.Text != "" {
		stream(object{"type": "text", "text": ""}, "text_delta", "text", turn.Text)
	}
	for _, use := range turn.Uses {
		stream(object{"type": "tool_use", "id": use.ID, "name": use.Name, "input": object{}}, "input_json_delta", "partial_json", use.Input)
	}
	if turn.Break {
		return
	}
	send(w, object{"type": "message_delta", "delta": object{"stop_reason": turn.Stop}, "usage": object{"output_tokens": OutputTokens}})
	send(w, object{"type": "message_stop"})
}
