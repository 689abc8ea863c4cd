package main

import (
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/countersign-dev/countersign/internal/e2e"
)

// TestScripts runs testdata/*.txtar. Each has an e2e.Install with the test
// callers and its own file config.yaml, if it has one, and these commands:
//
//	serve                        start the server
//	as NAME                      use that caller's token
//	call NAME TOOL JSON STATUS   make a call, require its status, and set $CALL and $RUN
//	exits CODE ARGUMENT...       run countersign and require its exit code
func TestScripts(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txtar")
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txtar"), func(t *testing.T) {
			t.Parallel()
			in := e2e.New(t, e2e.Callers)
			testscript.Run(t, testscript.Params{Files: []string{file}, Cmds: scriptCommands(t, in), Setup: func(env *testscript.Env) error {
				config, _ := os.ReadFile(filepath.Join(env.WorkDir, "config.yaml"))
				in.Configure(e2e.Callers + string(config))
				env.Vars = append(env.Vars, in.Env...)
				env.Setenv("PATH", filepath.Dir(e2e.Binary(t)))
				return nil
			}})
		})
	}
}

func scriptCommands(t *testing.T, in *e2e.Install) map[string]func(*testscript.TestScript, bool, []string) {
	return map[string]func(*testscript.TestScript, bool, []string){
		"serve": func(*testscript.TestScript, bool, []string) { in.Start() },
		"as": func(ts *testscript.TestScript, _ bool, args []string) {
			ts.Setenv("COUNTERSIGN_TOKEN", e2e.Token(args[0]))
		},
		"call": func(ts *testscript.TestScript, _ bool, args []string) {
			reply := in.Agent(args[0]).Call("", args[1], args[2])
			if reply.Status != http.StatusOK || reply.Get("status") != args[3] {
				ts.Fatalf("got %v", reply)
			}
			ts.Setenv("CALL", reply.Get("id"))
			ts.Setenv("RUN", reply.Get("run"))
			ts.Setenv("CONSOLE", in.Console)
			_, _ = ts.Stdout().Write([]byte(reply.Body))
		},
		"exits": func(ts *testscript.TestScript, _ bool, args []string) {
			got := "exit status 0"
			if err := ts.Exec(e2e.Binary(t), args[1:]...); err != nil {
				got = err.Error()
			}
			if _, err := strconv.Atoi(args[0]); err != nil || got != "exit status "+args[0] {
				ts.Fatalf("got %s", got)
			}
		},
	}
}
