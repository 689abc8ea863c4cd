package e2e_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/countersign-dev/countersign/internal/e2e"
)

func TestStdioStartsTheServerAndAnswersWhatIsPiped(t *testing.T) {
	t.Parallel()
	in := e2e.New(t, "")
	out := in.Pipe("\ufeff"+`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2024-11-05","capabilities":{}}}`+"\r\n\r\n"+
		`{"jsonrpc":"2.0","method":"notifications/initialized"}`+"\nnot JSON\n"+
		`{"jsonrpc":"2.0","id":9007199254740993,"method":"tools/call","params":{"name":"save_note","arguments":{"title":"a","text":"b"}}}`, "", "stdio")
	got := gjson.Get(out.Stdout, `..#.[id,result.protocolVersion,error.code,result._meta.countersign/status]`).Raw
	if want := `[[1,"2024-11-05"],[-32700],[9007199254740993,"ok"]]`; got != want || out.Code != 0 {
		t.Errorf("got %s, want %s: %+v", got, want, out)
	}
	if refused := in.Pipe(`{"jsonrpc":"2.0","id":1,"method":"ping"}`, "wrong-token", "stdio"); !strings.Contains(refused.Stdout, "COUNTERSIGN_TOKEN") {
		t.Errorf("with a wrong token: %+v", refused)
	}
}

func TestStdioRelaysInputAndOutlivesTheServer(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"2025-11-25", "2026-07-28"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			in := e2e.Serve(t, fmt.Sprintf("servers:\n  reference: {url: %q, tools: {\"*\": {risk: read, output: trusted}}}\n", referenceServer(t, true)))
			client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
				ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
					return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"name": "world"}}, nil
				},
			})
			session, err := client.Connect(t.Context(), &mcp.CommandTransport{Command: in.Command("", "stdio")}, &mcp.ClientSessionOptions{ProtocolVersion: version})
			if err != nil || session.InitializeResult().ProtocolVersion != version {
				t.Fatal("no session:", err)
			}
			defer session.Close()
			says := func(tool string, arguments map[string]any, want string) bool {
				result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
				return err == nil && result.Content[0].(*mcp.TextContent).Text == want
			}
			greets := func() bool { return says("test_input_required_result_elicitation", nil, "Hello, world!") }
			if !greets() || !says("test_x_mcp_header", map[string]any{"region": "eu"}, "region=eu") {
				t.Error("a call failed")
			}
			in.Kill()
			e2e.Eventually(t, "a new server answers", greets)
		})
	}
}
