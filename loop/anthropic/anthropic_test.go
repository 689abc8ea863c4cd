package anthropic_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/gatetest"
	"github.com/countersign-dev/countersign/internal/scripted"
	"github.com/countersign-dev/countersign/loop"
	"github.com/countersign-dev/countersign/loop/anthropic"
)

func TestAProgramsOwnLoopUsesTheGate(t *testing.T) {
	type number struct {
		N int64 `json:"n"`
	}
	g := gatetest.New(t, countersign.Policy{}, countersign.Func(countersign.Tool{Name: "echo", Risk: countersign.Read, Trusted: true},
		func(_ context.Context, _ countersign.Caller, in number) (number, error) { return in, nil }))
	var script scripted.Queue
	script.Add(scripted.Use("echo", `{"n":9007199254740993}`), scripted.Turn{Text: "done"})
	api := httptest.NewServer(scripted.Endpoint(script.Next))
	defer api.Close()

	box := loop.Toolbox{Gate: g.Gate, Caller: g.Agent, Run: g.Open("echo")}
	messages := sdk.NewMessageService(option.WithBaseURL(api.URL))
	params := sdk.MessageNewParams{Model: "scripted", MaxTokens: 100, Tools: anthropic.Tools(box),
		Messages: []sdk.MessageParam{sdk.NewUserMessage(sdk.NewTextBlock("echo"))}}
	for {
		var message sdk.Message
		stream := messages.NewStreaming(t.Context(), params)
		for stream.Next() {
			if err := message.Accumulate(stream.Current()); err != nil {
				t.Fatal(err)
			}
		}
		results, err := anthropic.Results(t.Context(), box, &message)
		if err != nil || stream.Err() != nil {
			t.Fatal(err, stream.Err())
		}
		if len(results) == 0 {
			break
		}
		params.Messages = append(params.Messages, message.ToParam(), sdk.NewUserMessage(results...))
	}
	last := script.Requests()[1]
	if got := last.Messages[2].Results[0].Text; got != `{"n":9007199254740993}` || !strings.Contains(string(last.Tools[0].Schema), `"additionalProperties":false`) {
		t.Errorf("the model got %s, with the schema %s", got, last.Tools[0].Schema)
	}
}

func reply(t *testing.T, handler http.HandlerFunc) (loop.Reply, error) {
	t.Helper()
	api := httptest.NewServer(handler)
	defer api.Close()
	model, err := anthropic.New(anthropic.Options{Name: "m", Key: "fake", URL: api.URL + "/v1/"})
	if err != nil {
		t.Fatal(err)
	}
	return model.Reply(t.Context(), loop.Request{MaxTokens: 1, Messages: []loop.Message{{Role: loop.User, Text: "hi"}}})
}

func TestAWholeMessageIsAcceptedInPlaceOfAStream(t *testing.T) {
	got, err := reply(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v1/messages" || r.Header.Get("Authorization") != "Bearer fake" {
			t.Errorf("%s with %v", r.URL, r.Header)
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"content":[{"type":"redacted_thinking","data":"x"},{"type":"tool_use","id":"a","name":"b","input":{"n":1}}],"stop_reason":"tool_use"}`)
	})
	if err != nil || got.Stop != loop.StopToolUse || got.Uses[0].Input != `{"n":1}` || !strings.Contains(got.Raw, "redacted_thinking") {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestAnErrorInsideAStreamIsAnError(t *testing.T) {
	_, err := reply(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "event: error\ndata: {\"error\":{\"type\":\"overloaded_error\",\"message\":\"Overloaded\"}}\n\n")
	})
	if err == nil || !strings.Contains(err.Error(), "Overloaded") {
		t.Error(err)
	}
}

func TestTheKeyDoesNotFollowARedirect(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	defer other.Close()
	if _, err := reply(t, http.RedirectHandler(other.URL, http.StatusTemporaryRedirect).ServeHTTP); err == nil {
		t.Error("a redirect counts as a reply")
	}
}
