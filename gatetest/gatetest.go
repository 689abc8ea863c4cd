// Package gatetest runs a real gate on a real store inside a test, so that you
// can check what your tools and your policy let a model do.
package gatetest

import (
	"context"
	"encoding/json"
	"path/filepath"
	"testing"
	"time"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/sqlstore"
)

// patience bounds each wait, so that a test fails rather than hangs.
const patience = 30 * time.Second

// A Gate is a gate with two callers of one tenant. Its own methods end the test
// on any error.
type Gate struct {
	*countersign.Gate
	Store countersign.Store
	// Agent is also a harness.
	Agent, Approver countersign.Caller

	t testing.TB
}

// New returns a gate with the tools, on a new store. Both close with the test.
func New(t testing.TB, policy countersign.Policy, tools ...countersign.Tool) *Gate {
	t.Helper()
	store, err := sqlstore.Open(t.Context(), filepath.Join(t.TempDir(), "gate.db"))
	check(t, err)
	t.Cleanup(func() { check(t, store.Close()) })
	return On(t, store, policy, tools...)
}

// On is New for a store that the test has opened.
func On(t testing.TB, store countersign.Store, policy countersign.Policy, tools ...countersign.Tool) *Gate {
	t.Helper()
	gate, err := countersign.New(countersign.Options{Store: store, Policy: policy})
	check(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		check(t, gate.Close(ctx))
	})
	check(t, gate.Register(tools...))
	return &Gate{
		Gate: gate, Store: store, t: t,
		Agent:    countersign.Caller{Name: "agent", Tenant: "test", Roles: []countersign.Role{countersign.Agent, countersign.Harness}},
		Approver: countersign.Caller{Name: "approver", Tenant: "test", Roles: []countersign.Role{countersign.Approver}},
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Open opens a run for the user's request, and returns its id.
func (g *Gate) Open(request string) string {
	g.t.Helper()
	run, err := g.OpenRun(g.t.Context(), g.Agent, countersign.RunOptions{Input: countersign.Input{Request: request}})
	check(g.t, err)
	return run.ID
}

// Do calls a tool as the agent. An empty run is the standing one.
func (g *Gate) Do(run, tool, arguments string) countersign.Result {
	g.t.Helper()
	res, err := g.Call(g.t.Context(), g.Agent, countersign.Call{Run: run, Tool: tool, Arguments: json.RawMessage(arguments)})
	check(g.t, err)
	return res
}

// Want is Do, and ends the test unless the call gets the status.
func (g *Gate) Want(status countersign.Status, run, tool, arguments string) countersign.Result {
	g.t.Helper()
	res := g.Do(run, tool, arguments)
	if res.Status != status {
		g.t.Fatalf("%s(%.200s) is %s, want %s: %s", tool, arguments, res.Status, status, res.Text())
	}
	return res
}

// Show returns a call as the approver sees it, once it is not running.
func (g *Gate) Show(id string) countersign.Record {
	g.t.Helper()
	rec, err := g.Record(g.t.Context(), g.Approver, id, patience)
	check(g.t, err)
	return rec
}

// Approve approves a call as it stands, overriding a block, and returns its
// record once it has run or been stopped again.
func (g *Gate) Approve(id string) countersign.Record {
	g.t.Helper()
	rec := g.Show(id)
	_, err := g.Decide(g.t.Context(), g.Approver, id, countersign.Approval{Approve: true, Digest: rec.Digest, Override: true})
	check(g.t, err)
	return g.Show(id)
}

// Decline declines a call.
func (g *Gate) Decline(id, reason string) {
	g.t.Helper()
	_, err := g.Decide(g.t.Context(), g.Approver, id, countersign.Approval{Reason: reason})
	check(g.t, err)
}
