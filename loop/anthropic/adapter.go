package anthropic

import (
	"context"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"

	"github.com/countersign-dev/countersign/loop"
)

// Tools returns the toolbox's tools, for MessageNewParams.Tools.
func Tools(box loop.Toolbox) []sdk.ToolUnionParam { return toolParams(box.Tools()) }

// Results takes the tool_use blocks of a message through the gate, as
// [loop.Toolbox.Answer] does. It returns one tool_result block for each, to
// start the next user message with, and none when the model made no call.
func Results(ctx context.Context, box loop.Toolbox, message *sdk.Message) ([]sdk.ContentBlockParamUnion, error) {
	reply := replyOf(message)
	results, err := box.Answer(ctx, reply.Stop, reply.Uses)
	return resultBlocks(results), err
}

func resultBlocks(results []loop.ToolResult) []sdk.ContentBlockParamUnion {
	var blocks []sdk.ContentBlockParamUnion
	for _, result := range results {
		blocks = append(blocks, sdk.NewToolResultBlock(result.ID, result.Text, result.IsError))
	}
	return blocks
}
