package gateway_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/e2e"
	"github.com/countersign-dev/countersign/internal/mcp/upstream"
	"github.com/countersign-dev/countersign/internal/mcp/wire"
)

func said(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}

// sdkServer is built on the official SDK, which speaks either era.
func sdkServer() *mcp.Server {
	s := mcp.NewServer(&mcp.Implementation{Name: "sdk", Version: "1"}, &mcp.ServerOptions{
		Instructions:       "Mind the gap.",
		SubscribeHandler:   func(context.Context, *mcp.SubscribeRequest) error { return nil },
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
	})
	tool := func(name string, run mcp.ToolHandler) {
		s.AddTool(&mcp.Tool{Name: name, InputSchema: map[string]any{"type": "object", "properties": map[string]any{
			"region": map[string]any{"type": "string", "x-mcp-header": "Region"},
		}}}, run)
	}
	var deleted atomic.Int32
	tool("delete_after_asking", func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		answer, ok := req.Params.InputResponses["sure"].(*mcp.ElicitResult)
		if !ok || req.Params.RequestState != "asked" {
			return &mcp.CallToolResult{RequestState: "asked", InputRequests: mcp.InputRequestMap{"sure": &mcp.ElicitParams{
				Message: "Sure?", RequestedSchema: map[string]any{"type": "object", "properties": map[string]any{}},
			}}}, nil
		}
		return said(fmt.Sprint(answer.Action, " ", deleted.Add(1))), nil
	})
	tool("slow", func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return said(string(req.Params.Arguments)), req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{
			ProgressToken: req.Params.GetProgressToken(), Progress: 1, Message: "halfway",
		})
	})
	tool("grow", func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		tool("grown", func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) { return said("new"), nil })
		return said("done"), nil
	})
	tool("touch", func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return said("done"), s.ResourceUpdated(ctx, &mcp.ResourceUpdatedNotificationParams{URI: "note://a"})
	})
	s.AddResource(&mcp.Resource{Name: "a", URI: "note://a"}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: "note://a", Text: "a note"}}}, nil
	})
	s.AddPrompt(&mcp.Prompt{Name: "greet"}, func(_ context.Context, req *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		return &mcp.GetPromptResult{Description: "Hello " + req.Params.Arguments["who"], Messages: []*mcp.PromptMessage{}}, nil
	})
	return s
}

func sdkSpec(t *testing.T, transport, version string) upstream.Spec {
	if transport == "stdio" {
		spec := process("sdk", "sdk")
		spec.Protocol = version
		return spec
	}
	s := sdkServer()
	server := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s },
		&mcp.StreamableHTTPOptions{Stateless: version == wire.Modern}))
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	return upstream.Spec{Name: "sdk", URL: server.URL}
}

func TestAnyClientWorksWithAnyServer(t *testing.T) {
	for _, transport := range []string{"http", "stdio"} {
		for _, server := range []string{wire.LatestOld, wire.Modern} {
			for _, client := range []string{"2025-06-18", wire.Modern} {
				t.Run(fmt.Sprintf("client %s to %s server %s", client, transport, server), func(t *testing.T) {
					t.Parallel()
					r := newRig(t, classed(sdkSpec(t, transport, server)))
					if h := r.gateway.Health()[0]; h.Protocol != server {
						t.Fatalf("health = %+v, want protocol %s", h, server)
					}
					useEverything(t, r, client)
				})
			}
		}
	}
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func useEverything(t *testing.T, r *rig, version string) {
	var progress, changed, updated atomic.Bool
	client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{}}, nil
		},
		ProgressNotificationHandler: func(_ context.Context, n *mcp.ProgressNotificationClientRequest) {
			progress.Store(n.Params.ProgressToken == "mine" && n.Params.Message == "halfway")
		},
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changed.Store(true) },
		ResourceUpdatedHandler: func(context.Context, *mcp.ResourceUpdatedNotificationRequest) { updated.Store(true) },
	})
	ctx := t.Context()
	s := must(client.Connect(ctx, &mcp.StreamableClientTransport{Endpoint: r.url}, &mcp.ClientSessionOptions{ProtocolVersion: version}))(t)
	defer s.Close()
	if got := s.InitializeResult(); got.ProtocolVersion != version || got.Instructions != "Mind the gap." {
		t.Errorf("the handshake gave %+v", got)
	}
	if tools := must(s.ListTools(ctx, nil))(t).Tools; len(tools) != 4 {
		t.Errorf("got %d tools, want 4", len(tools))
	}
	call := func(params *mcp.CallToolParams) string {
		result, err := s.CallTool(ctx, params)
		if err != nil {
			return err.Error()
		}
		return result.Content[0].(*mcp.TextContent).Text
	}

	slow := &mcp.CallToolParams{Name: "slow", Arguments: map[string]any{"region": "Zürich"}}
	slow.SetProgressToken("mine")
	if got := call(slow); !strings.Contains(got, "Zürich") {
		t.Errorf("slow = %q", got)
	}
	e2e.Eventually(t, "progress arrives", progress.Load)

	// One approval covers the call, however many rounds of input it takes.
	deleted := make(chan string, 1)
	go func() { deleted <- call(&mcp.CallToolParams{Name: "delete_after_asking"}) }()
	if record := r.Approve(r.pending()); record.Status != countersign.OK {
		t.Errorf("the approved call is %s", record.Status)
	}
	if got := <-deleted; got != "accept 1" {
		t.Errorf("delete_after_asking = %q", got)
	}

	if got := must(s.ReadResource(ctx, &mcp.ReadResourceParams{URI: "note://a"}))(t); got.Contents[0].Text != "a note" {
		t.Errorf("the resource is %q", got.Contents[0].Text)
	}
	if got := must(s.GetPrompt(ctx, &mcp.GetPromptParams{Name: "greet", Arguments: map[string]string{"who": "you"}}))(t); got.Description != "Hello you" {
		t.Errorf("the prompt is %q", got.Description)
	}
	must(0, s.Subscribe(ctx, &mcp.SubscribeParams{URI: "note://a"}))(t)
	e2e.Eventually(t, "the update arrives", func() bool { return call(&mcp.CallToolParams{Name: "touch"}) == "done" && updated.Load() })
	e2e.Eventually(t, "the list change arrives", func() bool { return call(&mcp.CallToolParams{Name: "grow"}) == "done" && changed.Load() })
	e2e.Eventually(t, "the new tool works", func() bool { return call(&mcp.CallToolParams{Name: "grown"}) == "new" })
}

func TestRequestStateWorksOnceForItsCallerAndCall(t *testing.T) {
	r := newRig(t, classed(sdkSpec(t, "http", wire.Modern)))
	p := r.modern("", `{"elicitation":{}}`)
	asked := p.later("delete_after_asking", `{}`)
	id := r.pending()
	go r.Approve(id)
	first := <-asked
	want(t, first, "result.resultType", "input_required", "result.inputRequests.sure.params.message", "Sure?")
	state := first.Get("result.requestState").Str
	if state == "asked" {
		t.Error("the server's own state reached the client")
	}
	retry := func(p peer, arguments, state string) string {
		return p.ask(wire.CallTool, fmt.Sprintf(`{"name":"delete_after_asking","arguments":%s,"requestState":%q,`+
			`"inputResponses":{"sure":{"action":"accept","content":{}}}}`, arguments, state)).Raw
	}
	for what, got := range map[string]string{
		"another caller":     retry(r.modern("other", `{"elicitation":{}}`), `{}`, state),
		"other arguments":    retry(p, `{"all":true}`, state),
		"the server's state": retry(p, `{}`, "asked"),
	} {
		if !strings.Contains(got, "-32602") {
			t.Errorf("with %s: %s", what, got)
		}
	}
	if got := retry(p, `{}`, state); !strings.Contains(got, "accept 1") || !strings.Contains(got, id) {
		t.Errorf("the real retry got %s", got)
	}
	if got := retry(p, `{}`, state); !strings.Contains(got, "-32602") {
		t.Errorf("a second use got %s", got)
	}
	if record := r.Show(id); record.Status != countersign.OK || len(r.records()) != 1 {
		t.Errorf("the call is %s, among %d", record.Status, len(r.records()))
	}
}

func TestAClientIsNotAskedForWhatItCannotGive(t *testing.T) {
	server := classed(sdkSpec(t, "http", wire.Modern))
	server.Settings = func(_ string, tool *countersign.Tool) { tool.Risk = countersign.Reversible }
	r := newRig(t, server)
	a := r.modern("", `{"roots":{}}`).open(t.Context(), wire.CallTool, `{"name":"delete_after_asking"}`)
	want(t, a.last(), "error.code", "-32021", "error.data.requiredCapabilities", "elicitation")
	if a.StatusCode != http.StatusBadRequest {
		t.Errorf("status = %d", a.StatusCode)
	}
	want(t, r.old("", `{}`).call("delete_after_asking", `{}`), status, `"error"`, text, "does not support elicitation")
}

func TestDrainEndsCallsThatWaitForInput(t *testing.T) {
	server := classed(sdkSpec(t, "http", wire.Modern))
	server.Settings = func(_ string, tool *countersign.Tool) { tool.Risk = countersign.Reversible }
	r := newRig(t, server)
	want(t, r.modern("", `{"elicitation":{}}`).call("delete_after_asking", `{}`), "result.resultType", "input_required")
	r.gateway.Drain()
	if record := r.Show(r.records()[0].ID); record.Status != countersign.Error {
		t.Errorf("the call is %s, want a definite failure", record.Status)
	}
}

func TestACallersCallsThatWaitForInputAreBounded(t *testing.T) {
	server := classed(sdkSpec(t, "http", wire.Modern))
	server.Settings = func(_ string, tool *countersign.Tool) { tool.Risk = countersign.Read }
	r := newRig(t, server)
	defer r.gateway.Drain()
	client := r.modern("", `{"elicitation":{}}`)
	for range 256 {
		want(t, client.call("delete_after_asking", `{}`), "result.resultType", "input_required")
	}
	want(t, client.call("delete_after_asking", `{}`), "error.message", "256 of this caller's calls already wait for input; answer them first")
	want(t, r.modern("other", `{"elicitation":{}}`).call("delete_after_asking", `{}`), "result.resultType", "input_required")
}
