// Package anthropic connects a gate to the Anthropic Messages API through the
// official SDK. [New] returns a model for [loop.Agent]; [Tools] and [Results]
// serve a program that has a loop of its own.
package anthropic

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"

	"github.com/countersign-dev/countersign/internal/post"
	"github.com/countersign-dev/countersign/internal/strictjson"
	"github.com/countersign-dev/countersign/loop"
)

const format = "anthropic"

// Options say which model to use and how to reach it. Nothing is read from the
// environment.
type Options struct {
	// Name is the model's, such as "claude-sonnet-5-6".
	Name string
	Key  string
	// URL is the API's address, without /v1. The default is Anthropic's.
	URL string
	// Request holds further SDK options, which are applied last.
	Request []option.RequestOption
}

// A Model is a [loop.Model] that streams from the Messages API.
type Model struct {
	name     string
	messages sdk.MessageService
}

// New returns the model that opts name.
func New(opts Options) (*Model, error) {
	if opts.Name == "" {
		return nil, errors.New("the model needs a name, such as claude-sonnet-5-6")
	}
	request := []option.RequestOption{option.WithEnvironmentProduction(), option.WithHTTPClient(post.Client())}
	if opts.Key != "" {
		request = append(request, option.WithAPIKey(opts.Key))
	}
	if opts.URL != "" {
		request = append(request, option.WithBaseURL(strings.TrimSuffix(strings.TrimRight(opts.URL, "/"), "/v1")))
	}
	// The message service alone lets the linker drop the SDK's other services.
	return &Model{name: opts.Name, messages: sdk.NewMessageService(append(request, opts.Request...)...)}, nil
}

// Reply implements [loop.Model].
func (m *Model) Reply(ctx context.Context, req loop.Request) (loop.Reply, error) {
	params := sdk.MessageNewParams{
		Model:        m.name,
		MaxTokens:    req.MaxTokens,
		Tools:        toolParams(req.Tools),
		CacheControl: sdk.NewCacheControlEphemeralParam(),
	}
	if req.System != "" {
		params.System = []sdk.TextBlockParam{{Text: req.System}}
	}
	for _, message := range req.Messages {
		params.Messages = append(params.Messages, messageParam(message))
	}
	var (
		response *http.Response
		message  sdk.Message
	)
	stream := m.messages.NewStreaming(ctx, params, option.WithResponseInto(&response))
	defer stream.Close()
	if stream.Err() == nil && strings.HasPrefix(response.Header.Get("Content-Type"), "application/json") {
		// Some proxies answer a request for a stream with the whole message.
		if err := json.NewDecoder(response.Body).Decode(&message); err != nil {
			return loop.Reply{}, fmt.Errorf("read the model's reply: %w", err)
		}
		return replyOf(&message), nil
	}
	// The SDK replaces input that is not JSON with {}, which the gate might
	// accept. The gate must judge what the model wrote.
	written := map[int64]string{}
	for stream.Next() {
		event := stream.Current()
		if err := message.Accumulate(event); err != nil {
			return loop.Reply{}, fmt.Errorf("read the model's reply: %w", err)
		}
		switch {
		case event.Delta.Type == "text_delta" && req.OnText != nil:
			req.OnText(event.Delta.Text)
		case event.Type == "content_block_delta" && event.Delta.Type == "input_json_delta":
			written[event.Index] += event.Delta.PartialJSON
		case event.Type == "message_stop":
			for i, input := range written {
				if input != "" {
					message.Content[i].Input = json.RawMessage(input)
				}
			}
			return replyOf(&message), nil
		}
	}
	if err := stream.Err(); err != nil {
		return loop.Reply{}, err
	}
	return loop.Reply{}, loop.ErrCutOff
}

func replyOf(message *sdk.Message) loop.Reply {
	usage := &message.Usage
	reply := loop.Reply{
		Message:      loop.Message{Role: loop.Assistant, Format: format},
		Stop:         loop.Stop(message.StopReason),
		InputTokens:  usage.InputTokens + usage.CacheCreationInputTokens + usage.CacheReadInputTokens,
		OutputTokens: usage.OutputTokens,
	}
	var blocks [][]byte
	for i := range message.Content {
		block := &message.Content[i]
		blocks = append(blocks, []byte(block.RawJSON()))
		switch block.Type {
		case "text":
			reply.Text += block.Text
		case "tool_use":
			reply.Uses = append(reply.Uses, loop.ToolUse{ID: block.ID, Name: block.Name, Input: string(block.Input)})
		}
	}
	if len(blocks) > 0 {
		reply.Raw = string(strictjson.Array(nil, blocks))
	}
	return reply
}

func messageParam(message loop.Message) sdk.MessageParam {
	if message.Format == format && message.Raw != "" {
		return param.Override[sdk.MessageParam](json.RawMessage(`{"role":"assistant","content":` + message.Raw + `}`))
	}
	blocks := resultBlocks(message.Results)
	if message.Text != "" {
		blocks = append(blocks, sdk.NewTextBlock(message.Text))
	}
	if message.Role == loop.User {
		return sdk.NewUserMessage(blocks...)
	}
	for _, use := range message.Uses {
		input := json.RawMessage(use.Input)
		if _, err := strictjson.Split(input); err != nil {
			input = json.RawMessage("{}")
		}
		blocks = append(blocks, sdk.NewToolUseBlock(use.ID, input, use.Name))
	}
	return sdk.NewAssistantMessage(blocks...)
}

func toolParams(tools []loop.Tool) []sdk.ToolUnionParam {
	var params []sdk.ToolUnionParam
	for _, tool := range tools {
		params = append(params, sdk.ToolUnionParam{OfTool: &sdk.ToolParam{
			Name:        tool.Name,
			Description: sdk.String(tool.Description),
			InputSchema: param.Override[sdk.ToolInputSchemaParam](tool.Schema),
		}})
	}
	return params
}
