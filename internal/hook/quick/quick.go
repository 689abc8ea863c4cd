// Package quick answers the commonest hook events before the rest of the binary has started.
//
// A host starts a hook twice for every tool, and most of that process's time would go to other packages'
// initializers: the JSON Schema library alone compiles five metaschemas. Go initializes packages in the order of
// their import paths, each once its imports are ready, so this one runs before those as long as it imports neither
// net/http nor the config. A test holds it to that.
//
// It only relays the answer of a local server that is running with the same config.
// In any other case it prints nothing, and the hook command starts over with the same input.
package quick

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/countersign-dev/countersign/internal/hook"
	"github.com/countersign-dev/countersign/internal/state"
)

func init() {
	if reply, ok := answer(os.Args[1:]); ok {
		if _, err := os.Stdout.Write(reply); err != nil {
			os.Exit(hook.ExitBlock)
		}
		os.Exit(0)
	}
}

// Received is what a host has sent to this process.
type Received struct {
	Message []byte
	Err     error
	// Began is when the hook's deadline started to count.
	Began time.Time
}

// Input reads the standard input, once. From then on the process refuses the event and ends if it outlasts the hook's
// deadline, wherever it may be stuck.
var Input = sync.OnceValue(func() Received {
	r := Received{Began: time.Now()}
	time.AfterFunc(hook.Deadline+2*time.Second, func() {
		fmt.Fprintln(os.Stderr, "countersign: the hook ran out of time, so it refuses this event")
		os.Exit(hook.ExitBlock)
	})
	if r.Message, r.Err = io.ReadAll(io.LimitReader(os.Stdin, hook.MaxEvent+1)); len(r.Message) > hook.MaxEvent {
		r.Err = fmt.Errorf("its input is over %d MiB", hook.MaxEvent>>20)
	}
	return r
})

func answer(args []string) ([]byte, bool) {
	if len(args) < 2 || args[0] != "hook" || !slices.Contains(hook.Hosts(), hook.Host(args[1])) || os.Getenv("COUNTERSIGN_AGENTS_URL") != "" {
		return nil, false
	}
	file := os.Getenv("COUNTERSIGN_CONFIG")
	switch flag := args[2:]; {
	case len(flag) == 2 && flag[0] == "--config":
		file = flag[1]
	case len(flag) == 1 && strings.HasPrefix(flag[0], "--config="):
		file = strings.TrimPrefix(flag[0], "--config=")
	case len(flag) > 0:
		return nil, false
	case file == "":
		if dir, err := os.UserConfigDir(); err == nil {
			file = filepath.Join(dir, "countersign", "countersign.yaml")
		}
	}
	address, token, ok := locate(file)
	if !ok {
		return nil, false
	}
	input := Input()
	e, err := hook.Host(args[1]).Decode(input.Message)
	// An MCP call needs a look at the host's settings, and so does an event from another host.
	if input.Err != nil || err != nil || e.Moment == "" || e.ServerTool != "" || e.Host != hook.Host(args[1]) {
		return nil, false
	}
	e.Locate()
	a, ok := post(address, token, e, input.Began.Add(e.Deadline()))
	return e.Encode(a), ok
}

// locate finds the server for a config that asks nothing more of a hook.
func locate(file string) (address netip.AddrPort, token string, ok bool) {
	var settings struct {
		State   string
		Callers []struct{}
		Hooks   struct{ Sandbox any }
	}
	file, absErr := filepath.Abs(file)
	info, statErr := os.Stat(file)
	if absErr != nil || statErr != nil || !info.Mode().IsRegular() {
		return address, "", false
	}
	text, err := os.ReadFile(file)
	if err != nil || yaml.Unmarshal(text, &settings) != nil || settings.Hooks.Sandbox != nil || strings.ContainsAny(settings.State, "$~") {
		return address, "", false
	}
	dir := state.Dir(settings.State)
	if dir == "" {
		dir, err = state.Default()
	} else if !filepath.IsAbs(settings.State) {
		dir = state.Dir(filepath.Join(filepath.Dir(file), settings.State))
	}
	server, running := dir.Running()
	address, _ = netip.ParseAddrPort(strings.TrimPrefix(server.Agents, "http://"))
	credential := state.Harness
	if len(settings.Callers) > 0 {
		credential = state.Hook
	}
	local, _ := dir.Token(credential) // without one the server refuses, and the hook command says why
	token = cmp.Or(strings.TrimSpace(os.Getenv("COUNTERSIGN_TOKEN")), local)
	return address, token, err == nil && running && server.Config == file && address.Addr().IsLoopback() && !strings.ContainsAny(token, "\r\n")
}

// post speaks HTTP/1.0, in which a reply is all that comes before the connection closes.
func post(address netip.AddrPort, token string, e hook.Event, deadline time.Time) (a hook.Answer, ok bool) {
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(e) != nil {
		return a, false
	}
	conn, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(address))
	if err != nil {
		return a, false
	}
	defer conn.Close()
	if conn.SetDeadline(deadline) != nil {
		return a, false
	}
	_, err = fmt.Fprintf(conn, "POST %s HTTP/1.0\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
		hook.Route, address, token, body.Len(), body.Bytes())
	if err != nil {
		return a, false
	}
	reply, err := io.ReadAll(conn)
	_, content, _ := bytes.Cut(reply, []byte("\r\n\r\n"))
	ok = err == nil && json.Unmarshal(content, &a) == nil
	return a, ok && a.Judged
}
