package api

import (
	"context"
	"errors"
	"fmt"

	"github.com/danielgtaylor/huma/v2"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/workspace"
)

// WorkspaceList says which runs have a workspace.
type WorkspaceList struct {
	Source    string            `json:"source" doc:"The folder that runs work on. Empty if the config names none."`
	Runs      []countersign.Run `json:"runs"`
	Untrusted []string          `json:"untrusted" doc:"Files in that folder that came from a tainted run, and taint their readers."`
}

// An Application is a person's word to apply a run's diff.
type Application struct {
	Digest string `json:"digest" doc:"The digest of the diff as it was shown."`
	Trust  bool   `json:"trust,omitzero" doc:"Vouch for the changed files, so that they do not taint their readers."`
}

// TrustedFiles are files that a person has read and vouches for.
type TrustedFiles struct {
	Paths []string `json:"paths" minItems:"1" doc:"As the list of untrusted files gives them."`
}

type workspaceRoutes struct {
	gate *countersign.Gate
	// manager returns nil while the config names no workspace.
	manager func() *workspace.Manager
}

// Workspaces adds the console's routes for taking work back or letting it in:
// a call's undo, and a run's diff, apply and discard.
func Workspaces(h huma.API, gate *countersign.Gate, manager func() *workspace.Manager) {
	r := workspaceRoutes{gate, manager}
	op := Op("POST /v1/calls/{id}/undo", "undoCall", "Undo a call")
	op.Description = "Answers with the undo's own record. 409, with the reason, if nothing was undone: the call has no undo, was undone already, or its target has changed."
	Handle(h, op, func(ctx context.Context, caller countersign.Caller, in *ByID) (Call, error) {
		record, err := gate.Undo(ctx, caller, in.ID)
		return callOf(record), err
	})

	Handle(h, Op("GET /v1/workspaces", "listWorkspaces", "List the runs that have a workspace"), r.list)
	Handle(h, Op("POST /v1/workspaces/trust", "trustFiles", "Vouch for files that a tainted run wrote"), r.trust)
	op = Op("GET /v1/runs/{id}/workspace", "getWorkspace", "Get what a run has changed in its workspace")
	op.Description = "404 if the run has none."
	Handle(h, op, func(ctx context.Context, caller countersign.Caller, in *ByID) (*workspace.Diff, error) {
		return r.with(ctx, caller, in.ID, func(m *workspace.Manager, run string) (*workspace.Diff, error) { return m.Diff(ctx, run, gate.Scrub) })
	})
	op = Op("POST /v1/runs/{id}/workspace/apply", "applyWorkspace", "Apply a run's changes, and remove its workspace")
	op.Description = "409 if the workspace no longer matches the digest, or a changed file has changed outside it too."
	Handle(h, op, r.apply)
	Handle(h, Op("POST /v1/runs/{id}/workspace/discard", "discardWorkspace", "Remove a run's workspace, with its changes"),
		func(ctx context.Context, caller countersign.Caller, in *ByID) (Done, error) {
			_, err := r.with(ctx, caller, in.ID, func(m *workspace.Manager, run string) (*workspace.Diff, error) {
				return nil, m.Discard(ctx, run, func() error { return gate.Note(ctx, caller, run, "discard", nil) })
			})
			return Done{true}, err
		})
}

// with calls use for a run within the caller's reach.
func (r workspaceRoutes) with(ctx context.Context, caller countersign.Caller, id string, use func(*workspace.Manager, string) (*workspace.Diff, error)) (d *workspace.Diff, err error) {
	if _, err := r.gate.Run(ctx, caller, id); err != nil {
		return nil, err
	}
	err = workspace.ErrNone
	if m := r.manager(); m != nil {
		d, err = use(m, ledger.Root(id))
	}
	return d, workspaceProblem(err)
}

func workspaceProblem(err error) error {
	switch {
	case errors.Is(err, workspace.ErrNone):
		return huma.Error404NotFound(err.Error())
	case errors.Is(err, workspace.ErrConflict):
		return fmt.Errorf("%w: %w", countersign.ErrConflict, err)
	}
	return err
}

func (r workspaceRoutes) list(ctx context.Context, caller countersign.Caller, _ *struct{}) (list WorkspaceList, err error) {
	m := r.manager()
	if m == nil {
		return list, nil
	}
	for _, id := range m.Runs() {
		if run, err := r.gate.Run(ctx, caller, id); err == nil {
			list.Runs = append(list.Runs, run)
		} else if !errors.Is(err, countersign.ErrNotFound) {
			return list, err
		}
	}
	list.Source = m.Source()
	list.Untrusted, err = m.UntrustedFiles()
	return list, err
}

func (r workspaceRoutes) trust(ctx context.Context, caller countersign.Caller, in *struct{ Body TrustedFiles }) (Done, error) {
	m := r.manager()
	if m == nil {
		return Done{}, huma.Error404NotFound("the config names no workspace")
	}
	return Done{true}, workspaceProblem(m.Trust(in.Body.Paths, func() error {
		return r.gate.Note(ctx, caller, "", "trust", map[string]any{"paths": in.Body.Paths})
	}))
}

func (r workspaceRoutes) apply(ctx context.Context, caller countersign.Caller, in *struct {
	ByID
	Body Application
},
) (*workspace.Diff, error) {
	return r.with(ctx, caller, in.ID, func(m *workspace.Manager, run string) (*workspace.Diff, error) {
		return m.Apply(ctx, run, workspace.Decision{Digest: in.Body.Digest, Trust: in.Body.Trust, Record: func(d *workspace.Diff) error {
			changes := map[string]string{}
			for _, c := range d.Changes {
				changes[c.Path] = c.Action
			}
			return r.gate.Note(ctx, caller, run, "apply", map[string]any{"digest": d.Digest, "trust": in.Body.Trust, "changes": changes})
		}})
	})
}
