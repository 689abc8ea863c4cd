package countersign

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

// An Input is something that reaches the model other than a tool's result.
type Input struct {
	// Request is what the user asked for, in the user's own words. Destinations
	// in it are vouched for, and calls declined before it may be asked again.
	Request string
	// Untrusted names content from a stranger, such as an upload, which taints
	// the run.
	Untrusted string
	// Private says that the model has been shown private data.
	Private bool
}

const (
	requestKind     = ledger.RequestKind
	maxRequestBytes = 1 << 20
)

func requestScope(root *ledger.RunState) string { return fmt.Sprint(root.ID, "/", root.Epoch) }

func (in Input) check() error {
	if len(in.Request) > maxRequestBytes {
		return fmt.Errorf("%w: the request has %d bytes, and the limit is %d", ErrInvalid, len(in.Request), maxRequestBytes)
	}
	return nil
}

// Tell records an input to a run. An empty id is the harness's standing run.
func (g *Gate) Tell(ctx context.Context, harness Caller, run string, in Input) error {
	if err := errors.Join(need(harness, Harness), in.check()); err != nil {
		return err
	}
	return g.changeRun(ctx, harness, run, func(tx ledger.Tx, run, root *ledger.RunState) error {
		return g.tell(tx, harness, run, root, in)
	})
}

func (g *Gate) tell(tx ledger.Tx, caller Caller, run, root *ledger.RunState, in Input) error {
	if in == (Input{}) {
		return nil
	}
	now := g.store.Now()
	entry := g.runEvent("input", caller, run)
	var source *ledger.Source
	if in.Untrusted != "" {
		source = &ledger.Source{Name: fmt.Sprintf("%.200s", g.Scrub(in.Untrusted)), At: now}
		entry.Reason = source.Name
	}
	entry.Taints, entry.Private = stain(tx, root, source, in.Private), in.Private
	tx.Append(entry)
	if in.Request == "" {
		return nil
	}
	request := g.Scrub(in.Request)
	entry.Arguments, entry.ArgumentsCut = boundArguments(strictjson.Members{{Name: "request", Value: strictjson.Quote(nil, request)}}.Append(nil))
	if run.Title == "" {
		run.Title = strings.Join(strings.Fields(fmt.Sprintf("%.120s", request)), " ")
	}
	root.Told, run.Active = now, now
	tx.PutRun(root)
	tx.PutRun(run)
	return ledger.Put(tx, ledger.Doc{Kind: requestKind, ID: g.store.NewID(""), Scope: requestScope(root)}, request)
}

// Admit readies JSON that a server wrote outside a result, such as progress or
// a question, for the agent: it is scrubbed, and unless trusted it taints the
// run first. An empty id is the agent's standing run.
func (g *Gate) Admit(ctx context.Context, agent Caller, run, source string, trusted bool, raw []byte) ([]byte, error) {
	if err := need(agent, Agent); err != nil {
		return nil, err
	}
	if !trusted {
		_, root, err := g.recent(ctx, agent, run)
		if err == nil && root.Taint == nil {
			err = g.changeRun(ctx, agent, run, func(tx ledger.Tx, run, root *ledger.RunState) error {
				return g.tell(tx, agent, run, root, Input{Untrusted: "a message from " + source})
			})
		}
		if err != nil {
			return nil, err
		}
	}
	return g.ScrubJSON(raw), nil
}
