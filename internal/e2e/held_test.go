package e2e_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/countersign-dev/countersign/internal/e2e"
)

func TestAnUpgradedServersToolsDoNotVanishWithoutAWord(t *testing.T) {
	t.Parallel()
	server := mcp.NewServer(&mcp.Implementation{Name: "wiki", Version: "1"}, nil)
	describe := func(description string) {
		server.AddTool(&mcp.Tool{Name: "search", Description: description, InputSchema: json.RawMessage(`{"type":"object"}`)},
			func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return &mcp.CallToolResult{}, nil
			})
	}
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
	slow := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(100 * time.Millisecond) // so that a command which starts the gate gets there first
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(slow.Close)
	in := e2e.New(t, fmt.Sprintf("servers: {wiki: {url: %q}}", slow.URL))

	describe("Searches.")
	in.Must("", "tools", "show", "search")
	in.Must("", "shutdown")
	describe("Searches faster.")
	digest := gjson.Get(in.Must("", "tools", "show", "search", "--json"), "digest").Str
	if out := in.Run("", "approvals", "list"); !strings.Contains(out.Stderr, "held until you accept") {
		t.Errorf("the inbox says %+v", out)
	}
	if log, _ := os.ReadFile(in.State.Log()); strings.Count(string(log), "held until a person accepts it") != 1 {
		t.Errorf("the log says %s", log)
	}
	in.Must("", "shutdown")
	in.Must("", "tools", "accept", "search", "--digest", digest)
	if out := in.Run("", "approvals", "list"); out.Stderr != "" {
		t.Errorf("the inbox says %+v", out)
	}
}
