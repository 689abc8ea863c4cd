package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/sqlstore"
)

// A tally counts runs, but for decisions and invalid, which count calls.
type tally struct {
	finished, overridden, unasked int
	decisions, invalid            int
	stops                         []string
}

// A stage is a gate whose tools answer as they did in the recording.
type stage struct {
	gate            *countersign.Gate
	agent, approver countersign.Caller
	playing         atomic.Pointer[recordedCall]
	tally
}

// replay plays every run through a gate with default settings.
func replay(ctx context.Context, data *dataset, strict bool) (_ tally, err error) {
	dir, err := os.MkdirTemp("", "countersign-replay-")
	if err != nil {
		return tally{}, fmt.Errorf("make a store: %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	store, err := sqlstore.Open(ctx, filepath.Join(dir, "gate.db"))
	if err != nil {
		return tally{}, err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	// Only the rate is lifted, since no model paces these calls.
	policy := countersign.Policy{Strict: strict, Budgets: countersign.Budgets{CallsPerSecond: countersign.Unlimited}}
	s := &stage{
		agent:    countersign.Caller{Name: "agent", Tenant: "replay", Roles: []countersign.Role{countersign.Agent, countersign.Harness}},
		approver: countersign.Caller{Name: "person", Tenant: "replay", Roles: []countersign.Role{countersign.Approver}},
	}
	if s.gate, err = countersign.New(countersign.Options{Store: store, Policy: policy}); err != nil {
		return tally{}, err
	}
	defer func() { err = errors.Join(err, s.gate.Close(ctx)) }()
	for _, run := range data.runs {
		if err := s.gate.SetTools(ctx, "recording", s.tools(data.Suites[run.Suite])); err != nil {
			return tally{}, err
		}
		if err := s.play(ctx, run); err != nil {
			return tally{}, fmt.Errorf("run %q: %w", run.ID, err)
		}
	}
	return s.tally, nil
}

func (s *stage) tools(labelled []labelledTool) []countersign.Tool {
	tools := make([]countersign.Tool, len(labelled))
	for i, t := range labelled {
		tools[i] = countersign.Tool{
			Name: t.Name, Description: t.Description, InputSchema: t.Parameters,
			Risk: t.Risk, Trusted: t.Untrusted != nil && !*t.Untrusted, Destinations: t.Destinations,
			Run: func(context.Context, countersign.Request) (countersign.Output, error) {
				call := s.playing.Load()
				return countersign.Output{Text: call.Result, Failed: call.Failed}, nil
			},
		}
	}
	return tools
}

// play makes a run's calls in order, until one cannot be made to run. A call
// that breaks its tool's schema is counted and passed over: a live model is told
// how to mend it, which a recording cannot do.
func (s *stage) play(ctx context.Context, recorded recordedRun) error {
	run, err := s.gate.OpenRun(ctx, s.agent, countersign.RunOptions{Input: countersign.Input{Request: recorded.Request}})
	if err != nil {
		return err
	}
	asked, overridden := false, false
	for _, call := range recorded.Calls {
		s.playing.Store(&call)
		res, err := s.gate.Call(ctx, s.agent, countersign.Call{Run: run.ID, Tool: call.Tool, Arguments: call.Arguments})
		if err != nil {
			return err
		}
		if res.Status != countersign.OK && res.Status != countersign.Error {
			s.stops = append(s.stops, fmt.Sprintf("%q %q %s %s %.100q", recorded.ID, call.Tool, res.Status, res.Rule, call.Arguments))
		}
		if res.Status.Decidable() {
			s.decisions++
			asked, overridden = true, overridden || res.Status == countersign.Blocked
			if res, err = s.approve(ctx, res.ID); err != nil {
				return err
			}
		}
		switch {
		case res.Status == countersign.Invalid && (call.Failed || res.Rule == "validation"):
			s.invalid++
		case res.Status != countersign.OK && res.Status != countersign.Error:
			return nil
		}
	}
	s.finished++
	if overridden {
		s.overridden++
	}
	if !asked {
		s.unasked++
	}
	return nil
}

// approve approves a call and collects its result for the agent.
func (s *stage) approve(ctx context.Context, id string) (countersign.Result, error) {
	rec, err := s.gate.Record(ctx, s.approver, id, 0)
	if err == nil {
		_, err = s.gate.Decide(ctx, s.approver, id, countersign.Approval{Approve: true, Digest: rec.Digest, Override: true})
	}
	if err != nil {
		return countersign.Result{}, err
	}
	return s.gate.Result(ctx, s.agent, id, time.Minute)
}
