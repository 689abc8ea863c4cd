package notes

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/ledger"
)

// The schemas are written out, since deriving them would slow every start.
const (
	saveSchema = `{"type":"object","required":["title","text"],"additionalProperties":false,"properties":{` +
		`"title":{"type":"string","minLength":1,"maxLength":80,"description":"A short title."},` +
		`"text":{"type":"string","minLength":1,"maxLength":1000,"description":"What the note says."}}}`
	listSchema   = `{"type":"object","additionalProperties":false,"properties":{}}`
	deleteSchema = `{"type":"object","required":["id"],"additionalProperties":false,"properties":{` +
		`"id":{"type":"string","minLength":1,"maxLength":20,"description":"The note's id, such as \"1\"."}}}`
)

type target struct {
	ID string `json:"id"`
}

// Tools returns save_note, list_notes and delete_note, which keep their notes
// in store.
func Tools(store ledger.Store) []countersign.Tool {
	return []countersign.Tool{saveTool(store), listTool(store), deleteTool(store)}
}

func saveTool(store ledger.Store) countersign.Tool {
	return countersign.Tool{
		Name:        "save_note",
		Description: "Keeps a short note for the user and returns its id. Saving the same title and text again keeps one note.",
		InputSchema: json.RawMessage(saveSchema),
		Risk:        countersign.Reversible,
		Trusted:     true,
		Run: func(ctx context.Context, req countersign.Request) (countersign.Output, error) {
			note := Note{Untrusted: req.Tainted}
			if err := json.Unmarshal(req.Arguments, &note); err != nil {
				return countersign.Output{}, errors.Join(countersign.ErrNotStarted, err)
			}
			id, err := save(ctx, store, req.Caller, note)
			return outcome("saved", id, err)
		},
	}
}

func listTool(store ledger.Store) countersign.Tool {
	return countersign.Func(countersign.Tool{
		Name:        "list_notes",
		Description: "Returns all of the user's notes with their ids, the oldest first.",
		InputSchema: json.RawMessage(listSchema),
		Risk:        countersign.Read,
		Unvouching:  true, // a model wrote the notes
		Trusted:     true,
	}, func(ctx context.Context, caller countersign.Caller, _ struct{}) (countersign.Output, error) {
		all, err := List(ctx, store, caller)
		return countersign.Output{
			Data:      map[string][]Note{"notes": all},
			Untrusted: slices.ContainsFunc(all, func(n Note) bool { return n.Untrusted }),
		}, err
	})
}

func deleteTool(store ledger.Store) countersign.Tool {
	return countersign.Tool{
		Name:             "delete_note",
		Description:      "Deletes one of the user's notes for good. Use it only when the user asks; a person approves it first.",
		InputSchema:      json.RawMessage(deleteSchema),
		Risk:             countersign.Irreversible,
		Trusted:          true,
		UntrustedPreview: true,
		Owns: countersign.Typed(func(ctx context.Context, caller countersign.Caller, in target) (bool, error) {
			note, err := find(ctx, store, caller, in.ID)
			return note != nil, err
		}),
		Preview: countersign.Typed(func(ctx context.Context, caller countersign.Caller, in target) (string, error) {
			note, err := find(ctx, store, caller, in.ID)
			if note == nil {
				return "", errors.Join(errMissing, err)
			}
			return countersign.Diff("note "+note.ID, note.Title+"\n"+note.Text+"\n", ""), nil
		}),
		Run: countersign.Typed(func(ctx context.Context, caller countersign.Caller, in target) (countersign.Output, error) {
			return outcome("deleted", in.ID, remove(ctx, store, caller, in.ID))
		}),
	}
}

// outcome tells a definite refusal from a failure of the store, after which the
// write may or may not have happened.
func outcome(done, id string, err error) (countersign.Output, error) {
	if errors.Is(err, errFull) || errors.Is(err, errMissing) {
		return countersign.Output{Text: err.Error(), Failed: true}, nil
	}
	return countersign.Output{Data: map[string]string{done: id}}, err
}
