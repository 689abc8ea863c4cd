// Package scripted is a model endpoint that follows a script, for tests and the
// demo. It speaks the streaming forms of Anthropic's Messages API and OpenAI's
// Chat Completions API, and refuses a history that those APIs would refuse.
package scripted

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/countersign-dev/countersign/loop"
)

// A Turn is one reply of the script.
type Turn struct {
	// Thinking becomes a signed thinking block in Anthropic's format.
	Thinking string
	Text     string
	// Uses without an id are given one.
	Uses []loop.ToolUse
	// Stop defaults to what Uses imply.
	Stop loop.Stop
	// Status, if set, makes the reply an HTTP error whose message is Text.
	Status int
	// Break ends the stream before the reply's end.
	Break bool
}

// Use returns a turn that calls one tool.
func Use(name, input string) Turn {
	return Turn{Uses: []loop.ToolUse{{Name: name, Input: input}}}
}

// Each reply reports this usage.
const (
	InputTokens  = 100
	OutputTokens = 20
)

// An Endpoint answers each request with what the function returns for it. In
// Anthropic's format, each assistant message keeps its content in Raw.
type Endpoint func(loop.Request) Turn

// ServeHTTP implements [http.Handler].
func (script Endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	read, write := readAnthropic, writeAnthropic
	switch r.URL.Path {
	case "/v1/messages":
	case "/v1/chat/completions":
		read, write = readOpenAI, writeOpenAI
	default:
		refuse(w, http.StatusNotFound, "no such route")
		return
	}
	req, err := read(json.NewDecoder(http.MaxBytesReader(w, r.Body, 32<<20)))
	if err == nil {
		err = check(req)
	}
	if err != nil {
		refuse(w, http.StatusBadRequest, err.Error())
		return
	}
	turn := script(req)
	if turn.Status != 0 {
		refuse(w, turn.Status, turn.Text)
		return
	}
	turn.Uses = slices.Clone(turn.Uses)
	for i := range turn.Uses {
		turn.Uses[i].ID = cmp.Or(turn.Uses[i].ID, fmt.Sprintf("use_%d_%d", len(req.Messages), i))
		turn.Stop = cmp.Or(turn.Stop, loop.StopToolUse)
	}
	turn.Stop = cmp.Or(turn.Stop, loop.StopEnd)
	w.Header().Set("Content-Type", "text/event-stream")
	write(w, turn)
}

type object = map[string]any

func refuse(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Retry-After", "0")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(object{"type": "error", "error": object{"type": "api_error", "message": message}})
}

// send writes one event, which is named after its type if it has one.
func send(w io.Writer, event object) {
	if name, ok := event["type"]; ok {
		fmt.Fprintf(w, "event: %s\n", name)
	}
	data, _ := json.Marshal(event) // Events hold only strings, numbers, maps and slices.
	fmt.Fprintf(w, "data: %s\n\n", data)
	if f, ok := w.(http.Flusher); ok {
		f.Flush()
	}
}

// pieces cuts text as a stream would.
func pieces(text string) []string {
	var all []string
	for piece := range slices.Chunk([]rune(text), 12) {
		all = append(all, string(piece))
	}
	return all
}

func check(req loop.Request) error {
	for _, tool := range req.Tools {
		if len(tool.Name) > 64 || tool.Name == "" || strings.ContainsFunc(tool.Name, func(r rune) bool {
			return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-", r)
		}) {
			return fmt.Errorf("the tool name %q is not allowed", tool.Name)
		}
	}
	if len(req.Messages) == 0 {
		return errors.New("there are no messages")
	}
	var open []loop.ToolUse
	for i, m := range append(slices.Clip(req.Messages), loop.Message{Text: "the reply"}) {
		if !slices.EqualFunc(open, m.Results, func(u loop.ToolUse, r loop.ToolResult) bool { return u.ID == r.ID }) {
			return fmt.Errorf("message %d does not answer each tool call before it exactly once", i)
		}
		if m.Text == "" && m.Raw == "" && len(m.Uses)+len(m.Results) == 0 {
			return fmt.Errorf("message %d is empty", i)
		}
		open = m.Uses
	}
	return nil
}

// A Queue is a script that plays turns in order and keeps the requests. It is
// safe for concurrent use.
type Queue struct {
	mu       sync.Mutex
	turns    []Turn
	requests []loop.Request
}

// Add appends turns to the script.
func (q *Queue) Add(turns ...Turn) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.turns = append(q.turns, turns...)
}

// Next is the queue's [Endpoint]. With no turn left it answers 400.
func (q *Queue) Next(req loop.Request) Turn {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.requests = append(q.requests, req)
	if len(q.turns) == 0 {
		return Turn{Status: http.StatusBadRequest, Text: "the script has no turn left"}
	}
	turn := q.turns[0]
	q.turns = q.turns[1:]
	return turn
}

// Requests returns the requests so far.
func (q *Queue) Requests() []loop.Request {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Clone(q.requests)
}
