package e2e_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/countersign-dev/countersign/internal/e2e"
	"github.com/countersign-dev/countersign/internal/needs"
)

// nodeProgram returns a program from this folder's package.json.
func nodeProgram(t *testing.T, name string) string {
	t.Helper()
	version, err := exec.CommandContext(t.Context(), needs.Program(t, "node"), "-p", "parseInt(process.versions.node)").Output()
	if major, _ := strconv.Atoi(string(bytes.TrimSpace(version))); err != nil || major < 22 {
		needs.Missing(t, "Node 22 or later")
	}
	path := filepath.Join(e2e.Root(), "internal", "e2e", "node_modules", ".bin", name)
	if _, err := os.Stat(path); err != nil {
		needs.Missing(t, "npm ci in internal/e2e")
	}
	return path
}

// filesystem serves a new folder through the real filesystem server.
func filesystem(t *testing.T) (in *e2e.Install, folder string) {
	t.Helper()
	folder, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return e2e.Serve(t, e2e.Callers+fmt.Sprintf(`
servers:
  files:
    command: [%q, %q]
    tools:
      read_text_file: {risk: read}
      write_file:
        risk: irreversible
        preview: {tool: read_text_file, arguments: {path: args.path}, after: args.content, absent: ENOENT}
`, nodeProgram(t, "mcp-server-filesystem"), folder)), folder
}

func awaitApproval(t *testing.T, in *e2e.Install) (inbox e2e.Reply) {
	t.Helper()
	e2e.Eventually(t, "a call waits for a person", func() bool {
		inbox = in.Approver("dana").Get("/v1/approvals")
		return inbox.Get("approvals.#") == "1"
	})
	return inbox
}

func fileText(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}

func TestTheInspectorReadsAFileAndGetsAHeldWriteOnceApproved(t *testing.T) {
	t.Parallel()
	inspector := nodeProgram(t, "mcp-inspector")
	in, folder := filesystem(t)
	inspect := func(target []string, args ...string) gjson.Result {
		cmd := exec.CommandContext(t.Context(), inspector, append(append([]string{"--cli"}, target...), append([]string{"--method", "tools/call"}, args...)...)...)
		var stderr bytes.Buffer
		cmd.Env, cmd.Dir, cmd.Stderr = in.Env, in.Home, &stderr
		out, err := cmd.Output()
		if err != nil {
			t.Errorf("the Inspector: %v\n%s%s", err, out, &stderr)
		}
		return gjson.ParseBytes(out)
	}
	overHTTP := []string{in.Agents + "/mcp", "--transport", "http", "--header", "Authorization: Bearer " + e2e.Token("bot")}
	overStdio := []string{e2e.Binary(t), "stdio", "-e", "COUNTERSIGN_TOKEN=" + e2e.Token("bot"), "-e", "COUNTERSIGN_AGENTS_URL=" + in.Agents}

	source, target := in.Write(filepath.Join(folder, "in.txt"), "hello from disk"), filepath.Join(folder, "out.txt")
	for _, way := range [][]string{overHTTP, overStdio} {
		got := inspect(way, "--tool-name", "read_text_file", "--tool-arg", "path="+source)
		if !strings.Contains(got.Get("content.0.text").Str, "hello from disk") || got.Get("structuredContent.content").Str != "hello from disk" {
			t.Errorf("the read gave %s", got.Raw)
		}
	}

	written := make(chan gjson.Result, 1)
	go func() {
		written <- inspect(overHTTP, "--tool-name", "write_file", "--tool-arg", "path="+target, "--tool-arg", "content=approved text")
	}()
	inbox := awaitApproval(t, in)
	if _, err := os.Stat(target); err == nil || len(written) > 0 {
		t.Fatal("the write did not wait")
	}
	in.Must(e2e.Token("dana"), "approvals", "approve", inbox.Get("approvals.0.id"), "--digest", inbox.Get("approvals.0.digest"))
	if got := <-written; got.Get("_meta.countersign/status").Str != "ok" || fileText(target) != "approved text" {
		t.Errorf("the write gave %s, and the file holds %q", got.Raw, fileText(target))
	}
}

func TestAFileWriteShowsADiffAndIsAskedAgainIfTheFileChanges(t *testing.T) {
	t.Parallel()
	in, folder := filesystem(t)
	path := in.Write(filepath.Join(folder, "plan.txt"), "keep\nold line\n")
	arguments, _ := json.Marshal(map[string]string{"path": path, "content": "keep\nnew line\n"})
	answered := make(chan e2e.Reply, 1)
	go func() {
		answered <- in.Agent("bot").Post("/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"write_file","arguments":`+string(arguments)+`}}`)
	}()
	first := awaitApproval(t, in)
	id := first.Get("approvals.0.id")
	if preview := first.Get("approvals.0.preview"); !strings.Contains(preview, "-old line") || !strings.Contains(preview, "+new line") {
		t.Fatalf("the preview is %q", preview)
	}

	in.Write(path, "keep\nsomebody's edit\n")
	in.Approver("dana").Decide(id, true)
	second := awaitApproval(t, in)
	if second.Get("approvals.0.digest") == first.Get("approvals.0.digest") || !strings.Contains(second.Get("approvals.0.preview"), "-somebody's edit") ||
		fileText(path) != "keep\nsomebody's edit\n" {
		t.Fatalf("after the change the inbox is %s, and the file holds %q", second, fileText(path))
	}
	in.Approver("dana").Decide(second.Get("approvals.0.id"), true)
	if got := <-answered; got.Get("result._meta.countersign/status") != "ok" || fileText(path) != "keep\nnew line\n" {
		t.Errorf("the call gave %s, and the file holds %q", got, fileText(path))
	}
}

// referenceServer runs the Go SDK's conformance server and returns its URL.
func referenceServer(t *testing.T, stateless bool) string {
	t.Helper()
	find := exec.CommandContext(t.Context(), "go", "tool", "-n", "everything-server")
	find.Dir = e2e.Root()
	path, err := find.Output()
	if err != nil {
		t.Fatalf("build the reference server: %v", err)
	}
	var address string
	var exited chan error
	// It takes a port and no listener, so another test may get there first.
	e2e.Eventually(t, "the reference server listens", func() bool {
		if exited == nil || len(exited) > 0 {
			free := httptest.NewUnstartedServer(nil).Listener
			address, exited = free.Addr().String(), make(chan error, 1)
			_ = free.Close()
			ctx, stop := context.WithCancel(context.Background())
			cmd := exec.CommandContext(ctx, strings.TrimSpace(string(path)), "-http="+address, fmt.Sprint("-stateless=", stateless))
			done, ended := exited, make(chan struct{})
			go func() { done <- cmd.Run(); close(ended) }()
			t.Cleanup(func() { stop(); <-ended })
		}
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
		return err == nil && conn.Close() == nil
	})
	return "http://" + address + "/mcp"
}

// withToken adds a token to requests, which the suite cannot, and changes nothing else.
func withToken(t *testing.T, base string) string {
	target, err := url.Parse(base)
	if err != nil {
		t.Fatal(err)
	}
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		// A streamed body races with a quick answer in net/http, and the answer is cut off.
		body, _ := io.ReadAll(r.In.Body)
		r.Out.Body = io.NopCloser(bytes.NewReader(body))
		r.SetURL(target)
		r.Out.Host = r.In.Host
		r.Out.Header.Set("Authorization", "Bearer "+e2e.Token("bot"))
	}})
	t.Cleanup(func() { proxy.CloseClientConnections(); proxy.Close() })
	return proxy.URL + "/mcp"
}

func TestConformance(t *testing.T) {
	t.Parallel()
	for version, checks := range map[string]int{"2026-07-28": 121, "2025-11-25": 70} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			suite := nodeProgram(t, "conformance")
			in := e2e.Serve(t, e2e.Callers+fmt.Sprintf("servers:\n  reference: {url: %q, tools: {\"*\": {risk: read}}}\n",
				referenceServer(t, version == "2026-07-28")))
			cmd := exec.CommandContext(t.Context(), suite, "server", "--url", withToken(t, in.Agents), "--requirements", version)
			cmd.Env, cmd.Dir = slices.Concat(in.Env, []string{"NO_COLOR=1"}), in.Home
			out, err := cmd.CombinedOutput()
			passed, failed := scored(t, filepath.Join(filepath.Dir(suite), "..", "@modelcontextprotocol", "conformance", "requirements", version+".yaml"), string(out))
			if t.Logf("%d/%d scored checks passed", passed, passed+failed); err != nil || passed != checks || failed > 0 {
				t.Errorf("want %d/%d: %v\n%s", checks, checks, err, out)
			}
		})
	}
}

// scored sums the suite's summary over the scenarios that a revision requires.
func scored(t *testing.T, requirements, summary string) (passed, failed int) {
	t.Helper()
	_, required, _ := strings.Cut(fileText(requirements), "\nserver:")
	required, _, _ = strings.Cut(required, "\nclient:")
	for _, line := range regexp.MustCompile(`(?m)^\S+ (\S+): (\d+) passed, (\d+) failed`).FindAllStringSubmatch(summary, -1) {
		if strings.Contains(required+"\n", "- "+line[1]+"\n") {
			good, _ := strconv.Atoi(line[2])
			bad, _ := strconv.Atoi(line[3])
			passed, failed = passed+good, failed+bad
		}
	}
	return passed, failed
}
