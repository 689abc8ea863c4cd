// Package notes is the built-in note tools. A note is reachable only by its
// owner: the caller's tenant and the person for whom the caller acts.
package notes

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/ledger"
)

// Max is how many notes one owner can keep.
const Max = 1000

// The kinds of document.
const (
	noteKind  = "note"
	shelfKind = "note-shelf"
	// A twin is named after a note's content, and holds that note's id.
	twinKind = "note-twin"
)

var (
	errFull    = fmt.Errorf("nothing was saved: there are %d notes, which is the limit; delete one first", Max)
	errMissing = errors.New("there is no note with that id; call list_notes for the ids")
)

// A Note is one saved note.
type Note struct {
	// ID counts up from "1" for each owner, and is never used again.
	ID    string `json:"id"`
	Title string `json:"title"`
	Text  string `json:"text"`
	// Untrusted marks a note that was saved in a tainted run. Reading it taints.
	Untrusted bool `json:"untrusted,omitzero"`
}

// A shelf counts one owner's notes.
type shelf struct {
	Last  int64 `json:"last"`
	Count int   `json:"count"`
}

func key(parts ...string) string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

func ownerOf(c countersign.Caller) string { return key(c.Tenant, c.Person()) }

// docID sorts as the note's number does. It is empty for an id that no note can have.
func docID(owner, id string) string {
	n, err := strconv.ParseInt(id, 10, 64)
	if err != nil || strconv.FormatInt(n, 10) != id {
		return ""
	}
	return fmt.Sprintf("%s-%019d", owner, n)
}

// List returns the caller's notes, the oldest first.
func List(ctx context.Context, store ledger.Store, caller countersign.Caller) ([]Note, error) {
	all, err := ledger.DecodeAll[Note](store.Docs(ctx, ledger.DocQuery{Kind: noteKind, Scope: ownerOf(caller), Limit: Max}))
	slices.Reverse(all)
	return all, err
}

func find(ctx context.Context, store ledger.Store, caller countersign.Caller, id string) (*Note, error) {
	return ledger.Decode[Note](store.Doc(ctx, noteKind, docID(ownerOf(caller), id)))
}

// save returns the id of the note, or of an equal one that is there already.
func save(ctx context.Context, store ledger.Store, caller countersign.Caller, note Note) (id string, err error) {
	owner := ownerOf(caller)
	twin := key(owner, note.Title, note.Text)
	err = store.Update(ctx, []string{shelfKind + owner}, func(tx ledger.Tx) error {
		if earlier, err := ledger.Decode[string](tx.Doc(twinKind, twin)); err != nil {
			return err
		} else if earlier != nil {
			id = *earlier
			return nil
		}
		return onShelf(tx, owner, func(s *shelf) error {
			if s.Count >= Max {
				return errFull
			}
			s.Last, s.Count = s.Last+1, s.Count+1
			id = strconv.FormatInt(s.Last, 10)
			note.ID = id
			return errors.Join(
				ledger.Put(tx, ledger.Doc{Kind: noteKind, ID: docID(owner, id), Scope: owner}, note),
				ledger.Put(tx, ledger.Doc{Kind: twinKind, ID: twin}, id))
		})
	})
	return id, err
}

func remove(ctx context.Context, store ledger.Store, caller countersign.Caller, id string) error {
	owner := ownerOf(caller)
	return store.Update(ctx, []string{shelfKind + owner}, func(tx ledger.Tx) error {
		note, err := ledger.Decode[Note](tx.Doc(noteKind, docID(owner, id)))
		if err != nil {
			return err
		}
		if note == nil {
			return errMissing
		}
		return onShelf(tx, owner, func(s *shelf) error {
			s.Count--
			tx.DeleteDoc(noteKind, docID(owner, id))
			tx.DeleteDoc(twinKind, key(owner, note.Title, note.Text))
			return nil
		})
	})
}

// onShelf makes a durable change to an owner's notes.
func onShelf(tx ledger.Tx, owner string, change func(*shelf) error) error {
	s, err := ledger.Decode[shelf](tx.Doc(shelfKind, owner))
	if err != nil {
		return err
	}
	if s == nil {
		s = new(shelf)
	}
	if err := change(s); err != nil {
		return err
	}
	tx.Sync()
	return ledger.Put(tx, ledger.Doc{Kind: shelfKind, ID: owner}, s)
}
