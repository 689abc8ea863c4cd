package openai

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/openai/openai-go/v3/packages/param"

	"github.com/countersign-dev/countersign/loop"
)

// Tools returns the toolbox's tools for ChatCompletionNewParams.Tools. T is the
// SDK's ChatCompletionToolUnionParam.
func Tools[T param.ParamStruct, P param.InferPtr[T]](box loop.Toolbox) []T {
	return params[T, P](toolsOf(box.Tools()))
}

// Results takes the tool calls of the SDK's ChatCompletionChoice through the
// gate, as [loop.Toolbox.Answer] does. It returns one tool message for each, and
// none when the model made no call. T is the SDK's ChatCompletionMessageParamUnion.
func Results[T param.ParamStruct, P param.InferPtr[T]](ctx context.Context, box loop.Toolbox, completionChoice any) ([]T, error) {
	var c choice
	data, err := json.Marshal(completionChoice)
	if err == nil {
		err = json.Unmarshal(data, &c)
	}
	if err != nil || c.FinishReason == "" {
		return nil, fmt.Errorf("this %T has no finish reason; pass a complete ChatCompletionChoice", completionChoice)
	}
	var uses []loop.ToolUse
	for _, call := range c.Message.ToolCalls {
		uses = append(uses, loop.ToolUse{ID: call.ID, Name: call.Function.Name, Input: call.Function.Arguments})
	}
	results, err := box.Answer(ctx, stopOf(c.FinishReason, len(uses) > 0), uses)
	return params[T, P](messagesOf(loop.Message{Results: results})), err
}

// params returns SDK parameters that encode as the values do.
func params[T param.ParamStruct, P param.InferPtr[T], V any](values []V) []T {
	var all []T
	for _, value := range values {
		all = append(all, param.Override[T, P](value))
	}
	return all
}
