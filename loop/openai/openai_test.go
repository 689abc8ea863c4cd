package openai

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3/shared"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/gatetest"
	"github.com/countersign-dev/countersign/loop"
)

// canned answers every request with its text, without a network.
type canned struct {
	text string
	url  string
	sent []byte
}

func (c *canned) RoundTrip(r *http.Request) (_ *http.Response, err error) {
	c.url = r.URL.String()
	c.sent, err = io.ReadAll(r.Body)
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(c.text))}, err
}

func (c *canned) reply(t *testing.T, url string) (loop.Reply, error) {
	t.Helper()
	model, err := New(Options{Name: "m", URL: url, Client: &http.Client{Transport: c}})
	if err != nil {
		t.Fatal(err)
	}
	return model.Reply(t.Context(), loop.Request{MaxTokens: 7})
}

// Calls that share an index, lack an id or arguments, and end with "stop".
const looseStream = `data: {"choices":[{"delta":{"tool_calls":[{"index":0,"id":"a","function":{"name":"x","arguments":"{\"n\":"}}]}}]}

data: {"choices":[{"delta":{"content":null,"tool_calls":[{"index":0,"function":{"arguments":"1}"}}]}}]}

data: {"choices":[{"delta":{"tool_calls":[{"index":0,"id":"b","function":{"name":"y"}},{"index":1,"function":{"name":"z","arguments":"{}"}}]},"finish_reason":"stop"}]}

data: [DONE]

`

func TestLooseStreamsAreUnderstood(t *testing.T) {
	got, err := (&canned{text: looseStream}).reply(t, "")
	want := []loop.ToolUse{{ID: "a", Name: "x", Input: `{"n":1}`}, {ID: "b", Name: "y", Input: "{}"}, {ID: "call_0_2", Name: "z", Input: "{}"}}
	if err != nil || got.Stop != loop.StopToolUse || !reflect.DeepEqual(got.Uses, want) {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestReasoningAndSignaturesGoBackWithTheirCalls(t *testing.T) {
	const signature = `"extra_content":{"google":{"thought_signature":"s"}}`
	reply, err := (&canned{text: `data: {"choices":[{"delta":{"reasoning_content":"let me "}}]}

data: {"choices":[{"delta":{"reasoning_content":"see","tool_calls":[{"id":"a","function":{"name":"x"},` + signature + `}]},"finish_reason":"tool_calls"}]}

`}).reply(t, "")
	sent, _ := json.Marshal(messagesOf(reply.Message))
	if err != nil || !bytes.Contains(sent, []byte(signature)) || !bytes.Contains(sent, []byte(`"reasoning_content":"let me see"`)) {
		t.Errorf("%s, %v", sent, err)
	}
}

func TestEachEndpointGetsItsPathAndItsNameForTheLimit(t *testing.T) {
	for url, want := range map[string][2]string{
		"":                            {"https://api.openai.com/v1/chat/completions", `"max_completion_tokens":7`},
		"http://models.example":       {"http://models.example/v1/chat/completions", `"max_tokens":7`},
		"http://models.example/a/v2/": {"http://models.example/a/v2/chat/completions", `"max_tokens":7`},
	} {
		c := &canned{text: looseStream}
		if _, err := c.reply(t, url); err != nil || c.url != want[0] || !bytes.Contains(c.sent, []byte(want[1])) {
			t.Errorf("%q: sent %s to %s, %v", url, c.sent, c.url, err)
		}
	}
}

func FuzzStream(f *testing.F) {
	f.Add(looseStream)
	f.Add(`data: {"error":{"message":"no"}}` + "\n\n")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := (&canned{text: text}).reply(t, "")
		if err == nil && got.Stop == "" {
			t.Error("a reply has no reason to stop")
		}
		for _, use := range got.Uses {
			if use.ID == "" || use.Input == "" {
				t.Errorf("%+v", use)
			}
		}
	})
}

func echoBox(t *testing.T) loop.Toolbox {
	t.Helper()
	g := gatetest.New(t, countersign.Policy{}, countersign.Func(countersign.Tool{Name: "echo", Risk: countersign.Read, Trusted: true},
		func(context.Context, countersign.Caller, struct{}) (string, error) { return "echoed", nil }))
	return loop.Toolbox{Gate: g.Gate, Caller: g.Agent}
}

// Any of the SDK's parameter types carries the JSON. sdk_test.go uses the real ones.
func TestTheAdapterAnswersEachCall(t *testing.T) {
	box := echoBox(t)
	if data, _ := json.Marshal(Tools[shared.FunctionDefinitionParam](box)); !bytes.HasPrefix(data, []byte(`[{"type":"function","function":{"name":"echo"`)) {
		t.Errorf("the tools are %s", data)
	}
	for finish, want := range map[string]string{"tool_calls": `"content":"echoed","tool_call_id":"a"`, "length": "Nothing ran"} {
		c := choice{FinishReason: finish, Message: message{ToolCalls: []toolCall{{ID: "a", Function: function{"echo", "{}"}}}}}
		results, err := Results[shared.FunctionDefinitionParam](t.Context(), box, c)
		if data, _ := json.Marshal(results); err != nil || !bytes.Contains(data, []byte(want)) {
			t.Errorf("after %s: %s, %v", finish, data, err)
		}
	}
	if _, err := Results[shared.FunctionDefinitionParam](t.Context(), box, message{}); err == nil {
		t.Error("a message was taken for a choice")
	}
}
