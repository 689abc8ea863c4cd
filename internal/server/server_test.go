package server_test

import (
	"flag"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/e2e"
	"github.com/countersign-dev/countersign/internal/server"
)

var update = flag.Bool("update", false, "rewrite the OpenAPI documents")

func TestTheOpenAPIDocumentsAreCurrent(t *testing.T) {
	cfg, err := config.Parse(filepath.Join(t.TempDir(), config.FileName), []byte(`{state: state, listen: {agents: "127.0.0.1:0", console: "127.0.0.1:0"}}`))
	if err != nil {
		t.Fatal(err)
	}
	s, err := server.Start(t.Context(), server.Options{Config: cfg, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close(t.Context())
	for name, base := range map[string]string{"agents": s.AgentsURL(), "console": s.ConsoleURL()} {
		reply, path := e2e.Send(t, http.MethodGet, base+"/openapi.json", "", ""), "../../docs/openapi/"+name+".json"
		if reply.Status != http.StatusOK {
			t.Fatal(reply)
		}
		if *update {
			if err := os.WriteFile(path, []byte(reply.Body), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if committed, _ := os.ReadFile(path); string(committed) != reply.Body {
			t.Errorf("docs/openapi/%s.json is out of date; run: go test ./internal/server -run OpenAPI -update", name)
		}
	}
}
