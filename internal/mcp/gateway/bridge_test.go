package gateway_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/mcp/bridge"
	"github.com/countersign-dev/countersign/internal/mcp/wire"
)

func TestAStdioClientCancelsAWriteAndGetsNoAnswerToIt(t *testing.T) {
	for era, start := range map[string]string{
		"old": `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}` + "\n" +
			`{"jsonrpc":"2.0","id":"w","method":"tools/call","params":{"name":"write"}}`,
		"modern": `{"jsonrpc":"2.0","id":"w","method":"tools/call","params":{"name":"write","_meta":{"` +
			wire.MetaVersion + `":"2026-07-28","` + wire.MetaCapabilities + `":{}}}}`,
	} {
		t.Run(era, func(t *testing.T) {
			s := newScript(t, toolList("write"), func(x exchange) { <-x.r.Context().Done() })
			r := newRig(t, s.as("s"))
			run := r.Open("")
			in, client := io.Pipe()
			var out strings.Builder
			ended := make(chan error)
			go func() {
				ended <- bridge.Serve(t.Context(), in, &out, bridge.Options{Run: run, Find: func(context.Context, bool) (bridge.Target, error) {
					return bridge.Target{URL: r.url, Token: r.Agent.Name}, nil
				}})
			}()
			fmt.Fprintln(client, start)
			s.await(t, wire.CallTool, 1)
			fmt.Fprintln(client, `{"jsonrpc":"2.0","method":"`+wire.Canceled+`","params":{"requestId":"w"}}`)
			s.await(t, wire.Canceled, 1)
			must(0, client.Close())(t)
			if err := <-ended; err != nil || strings.Contains(out.String(), `"id":"w"`) {
				t.Errorf("Serve = %v, after writing %s", err, &out)
			}
			if record := r.Show(r.query(countersign.Query{Run: run})[0].ID); record.Status != countersign.Unknown {
				t.Errorf("the canceled write is %s", record.Status)
			}
		})
	}
}
