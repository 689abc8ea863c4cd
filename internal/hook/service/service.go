// Package service is the server's side of a hook: it turns hosts' events into calls to the gate.
package service

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/hook"
	"github.com/countersign-dev/countersign/internal/shell"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

// An event is a [hook.Event] on its way to the gate.
type event struct{ hook.Event }

// A Service takes hosts' events through a gate. It is safe for concurrent use.
type Service struct {
	gate   *countersign.Gate
	config func() *config.Config

	runs  recent // conversation to run
	calls recent // use of a tool to the call that awaits its outcome
	links recent // use of a routed tool to its conversation's run
}

// New returns a Service that asks inForce for the config at each event.
func New(gate *countersign.Gate, inForce func() *config.Config) *Service {
	return &Service{gate: gate, config: inForce}
}

// Handle answers an event. A caller that is not a harness cannot name runs, so its conversations share its standing run.
func (s *Service) Handle(ctx context.Context, caller countersign.Caller, received hook.Event) (hook.Answer, error) {
	e := event{received}
	run, err := s.run(ctx, caller, e)
	if err != nil {
		return hook.Answer{}, err
	}
	switch e.Moment {
	case hook.Prompt:
		if !caller.Has(countersign.Harness) {
			return hook.Answer{}, nil
		}
		const most = 1 << 20
		if len(e.Request) > most {
			// What is cut off vouches for nothing, and neither must half a word.
			e.Request = e.Request[:strings.LastIndexAny(e.Request[:most], " \n")+1]
		}
		return hook.Answer{}, s.gate.Tell(ctx, caller, run, countersign.Input{Request: e.Request})
	case hook.Before:
		return s.before(ctx, caller, run, e)
	case hook.After, hook.Failure:
		return s.after(ctx, caller, run, e)
	}
	return hook.Answer{}, fmt.Errorf("%q is not a moment of a hook", e.Moment)
}

func (s *Service) run(ctx context.Context, caller countersign.Caller, e event) (string, error) {
	if e.Session == "" || !caller.Has(countersign.Harness) {
		return "", nil
	}
	name := string(e.Host) + ":" + e.Session
	if run := s.runs.get(keyOf(caller, name)); run != "" {
		return run, nil
	}
	run, err := s.gate.OpenRun(ctx, caller, countersign.RunOptions{Name: name})
	if err == nil {
		s.runs.put(keyOf(caller, name), run.ID)
	}
	return run.ID, err
}

func (s *Service) before(ctx context.Context, caller countersign.Caller, run string, e event) (hook.Answer, error) {
	if e.Routed {
		if s.links.put(linkKey(caller, e.Input), run); e.ID != "" {
			s.links.put(keyOf(caller, "id", e.ID), run)
		}
		return hook.Answer{}, nil
	}
	res, err := s.gate.Call(ctx, caller, e.call(s.config(), run))
	if err != nil {
		return hook.Answer{}, err
	}
	if !res.Claimed {
		return hook.Answer{Deny: "Countersign: " + res.Message}, nil
	}
	var a hook.Answer
	if reason, asks := strings.CutPrefix(res.Message, "Ask the user first: "); asks {
		a.Ask = "Countersign: " + reason
	}
	if res.Observed != "" {
		a.Notice = fmt.Sprintf("Countersign is only observing. It would have answered %s (rule %s).", res.Observed, res.Rule)
	}
	s.calls.put(e.useKey(caller, run), res.ID)
	return a, nil
}

func (s *Service) after(ctx context.Context, caller countersign.Caller, run string, e event) (hook.Answer, error) {
	// A routed call that did not pick up its link went to another run, so this one has not been told of its result.
	if e.Routed && s.links.get(linkKey(caller, e.Input)) == "" {
		return hook.Answer{}, nil
	}
	trusted := true
	if id := s.calls.take(e.useKey(caller, run)); id != "" {
		if _, err := s.gate.Report(ctx, caller, id, countersign.Output{Text: hook.Text(e.Output), Failed: e.Failed}, nil); err != nil {
			return hook.Answer{}, err
		}
	} else {
		// The server has restarted since the call, or never saw it.
		tool := e.call(s.config(), run).Hosted
		trusted = tool.Trusted && (tool.Shell == "" || !slices.ContainsFunc(
			shell.Parse(hook.Fields(e.Input).Text(tool.Shell), "", ""), func(c shell.Command) bool { return c.Downloads }))
	}
	scrubbed, err := s.gate.Admit(ctx, caller, run, e.Tool, trusted, e.Output)
	if err != nil || bytes.Equal(scrubbed, e.Output) {
		return hook.Answer{}, err
	}
	if e.Moment == hook.Failure {
		return hook.Answer{Notice: "Countersign: a tool's error held a secret, and the host does not let a hook remove it. Replace that secret."}, nil
	}
	return hook.Answer{Output: scrubbed}, nil
}

// RunOf returns the run of the conversation that has announced an MCP call, or "".
// The id is the host's for that use of the tool, if it sent one.
func (s *Service) RunOf(caller countersign.Caller, id string, arguments []byte) string {
	if !s.links.used.Load() {
		return ""
	}
	return cmp.Or(s.links.take(keyOf(caller, "id", id)), s.links.take(linkKey(caller, arguments)))
}

// linkKey names an MCP call by its arguments. Hosts change tools' names, so those are no help.
func linkKey(caller countersign.Caller, arguments []byte) key {
	return keyOf(caller, "arguments", sumOf(arguments))
}

// useKey is the same before and after one use of a tool.
func (e event) useKey(caller countersign.Caller, run string) key {
	if e.ID != "" {
		return keyOf(caller, run, e.Tool, e.ID)
	}
	return keyOf(caller, run, e.Tool, sumOf(e.Input))
}

func keyOf(caller countersign.Caller, parts ...string) key {
	return sha256.Sum256(fmt.Appendf(nil, "%q%q%q%q", caller.Tenant, caller.Name, caller.User, parts))
}

func sumOf(arguments []byte) string {
	value, _ := strictjson.Object(arguments) // what is no object counts as none; the gate refuses it
	if value == nil {
		value = map[string]any{}
	}
	sum := strictjson.Sum(value)
	return string(sum[:])
}
