//go:build openaisdk

// The SDK's root package takes minutes to compile, so this runs on request:
// go test -tags openaisdk ./loop/openai

package openai

import (
	"net/http/httptest"
	"testing"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/countersign-dev/countersign/internal/scripted"
)

func TestAProgramsOwnLoopUsesTheGate(t *testing.T) {
	var script scripted.Queue
	script.Add(scripted.Use("echo", "{}"), scripted.Turn{Text: "done"})
	api := httptest.NewServer(scripted.Endpoint(script.Next))
	defer api.Close()

	box := echoBox(t)
	completions := sdk.NewChatCompletionService(option.WithBaseURL(api.URL+"/v1"), option.WithAPIKey("fake"))
	params := sdk.ChatCompletionNewParams{Model: "scripted", Tools: Tools[sdk.ChatCompletionToolUnionParam](box),
		Messages: []sdk.ChatCompletionMessageParamUnion{sdk.UserMessage("echo")}}
	for {
		var whole sdk.ChatCompletionAccumulator
		stream := completions.NewStreaming(t.Context(), params)
		for stream.Next() {
			whole.AddChunk(stream.Current())
		}
		if err := stream.Err(); err != nil {
			t.Fatal(err)
		}
		results, err := Results[sdk.ChatCompletionMessageParamUnion](t.Context(), box, whole.Choices[0])
		if err != nil {
			t.Fatal(err)
		}
		if len(results) == 0 {
			break
		}
		params.Messages = append(append(params.Messages, whole.Choices[0].Message.ToParam()), results...)
	}
	if last := script.Requests()[1]; last.Messages[2].Results[0].Text != "echoed" || last.Tools[0].Name != "echo" {
		t.Errorf("%+v", last)
	}
}
