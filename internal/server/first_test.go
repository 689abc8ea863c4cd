package server_test

import (
	"bufio"
	"io/fs"
	"net"
	"net/http"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/countersign-dev/countersign/internal/e2e"
)

func TestAFirstRunSaysHowToConnectAndApprove(t *testing.T) {
	t.Parallel()
	in := e2e.Serve(t, "")
	e2e.Eventually(t, "the welcome is printed", func() bool { return strings.Contains(in.Log(), "approvals approve ID") })
	_, settings, _ := strings.Cut(in.Log(), `{"mcpServers":`)
	pasted := gjson.Get(settings, "countersign")
	same(t, pasted.Get("url").String(), in.Agents+"/mcp")
	token := strings.TrimPrefix(pasted.Get("headers.Authorization").String(), "Bearer ")
	post := func(path, body string) e2e.Reply { return e2e.Send(t, "POST", in.Agents+path, token, body) }

	is(t, "ok", post("/v1/calls", `{"tool":"save_note","arguments":{"title":"a","text":"b"}}`))
	id := is(t, "pending", post("/v1/calls", `{"tool":"delete_note","arguments":{"id":"1"}}`))
	answers(t, http.StatusForbidden, post("/v1/grants", `{"tool":"delete_note","caller":"agent"}`))
	if out := in.Run(token, "approvals", "approve", id); out.Code != 1 {
		t.Errorf("with the agent's token: %+v", out)
	}
	has(t, in.Must("", "approvals", "approve", id, "--wait=1m"), "status is ok")

	err := filepath.WalkDir(string(in.State), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil && info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows" {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestRacingClientsStartOneServer(t *testing.T) {
	t.Parallel()
	in := e2e.New(t, "")
	var clients sync.WaitGroup
	for range 6 {
		clients.Go(func() {
			if out := in.Run("", "approvals"); out.Stdout != "Nothing is waiting.\n" {
				t.Errorf("got %+v", out)
			}
		})
	}
	clients.Wait()
	if second := in.Run("", "serve"); second.Code != 1 || !strings.Contains(second.Stderr, "countersign shutdown") {
		t.Errorf("a second server gave %+v", second)
	}
	has(t, in.Must("", "shutdown"), "has ended")
	has(t, in.Run("", "status").Stderr, "no server is running")
}

func TestAClientStartsANewServerAfterAKill(t *testing.T) {
	t.Parallel()
	in := e2e.Serve(t, "")
	in.Kill()
	has(t, in.Must("", "tools"), "save_note")
}

func TestAClientSaysWhyTheServerCouldNotStart(t *testing.T) {
	t.Parallel()
	in := e2e.New(t, "secrets: {known: {key: '${ONLY_FOR_THE_SERVER}'}}")
	has(t, in.Run("", "approvals").Stderr, "countersign.yaml:1", "ONLY_FOR_THE_SERVER is unset")

	in.Env = append(in.Env, "ONLY_FOR_THE_SERVER=fake-model-key")
	in.Start()
	in.Env = in.Env[:len(in.Env)-1]
	has(t, in.Must("", "approvals"), "Nothing is waiting")
}

func TestAPortInUseIsNamedWithItsSetting(t *testing.T) {
	t.Parallel()
	taken, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	in := e2e.New(t, "listen:\n  agents: 127.0.0.1:0\n  console: "+taken.Addr().String())
	has(t, in.Run("", "serve").Stderr, "countersign.yaml:3: listen.console", "set another")
}

func TestAConfigInTheWorkingFolderStartsNothingAndReplacesNoPolicyUnseen(t *testing.T) {
	t.Parallel()
	in := e2e.New(t, "")
	in.Env = slices.DeleteFunc(in.Env, func(v string) bool { return strings.HasPrefix(v, "COUNTERSIGN_CONFIG=") })
	in.Write("countersign.yaml", "mode: observe\nlisten: {agents: '127.0.0.1:0', console: '127.0.0.1:0'}")
	has(t, in.Run("", "approvals").Stderr, "no server is running")

	in.Start()
	e2e.Eventually(t, "serve says whose policy is in force", func() bool { return strings.Contains(in.Log(), "This folder's countersign.yaml") })
	has(t, in.Must("", "approvals"), "Nothing is waiting")
	has(t, in.Run("", "approvals", "--config", in.Config).Stderr, "enforces "+filepath.Join(in.Home, "countersign.yaml"))
}

func TestWatchAndTailFollowNewCallsAndEscapeThem(t *testing.T) {
	t.Parallel()
	in := e2e.Serve(t, e2e.Callers+"hosted_tools: {pay: {risk: irreversible}}")
	for i, args := range [][]string{{"approvals", "watch"}, {"audit", "tail", "-f", "--json"}} {
		cmd := in.Command(e2e.Token("dana"), args...)
		out, err := cmd.StdoutPipe()
		if err != nil || cmd.Start() != nil {
			t.Fatal("the command did not start", err)
		}
		lines := bufio.NewScanner(out)
		// The second call is made only once the first has been printed.
		for _, word := range []string{"first", "second"} {
			word += string(rune('a' + i))
			is(t, "pending", in.Agent("bot").Call("", "pay", `{"to":"`+word+"\u202e\u009b"+`"}`))
			for lines.Scan() && !strings.Contains(lines.Text(), word) {
				lacks(t, lines.Text(), "\u202e", "\u009b")
			}
			has(t, lines.Text(), word+`\u202e\u009b`)
		}
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
}
