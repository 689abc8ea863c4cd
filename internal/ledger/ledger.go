// Package ledger defines what the gate stores, and the contract of a store.
package ledger

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/countersign-dev/countersign/internal/audit"
)

// A Store keeps calls, runs, documents and the audit log. Its methods are safe
// for concurrent use. A look-up that finds nothing returns nil and no error.
type Store interface {
	// Update runs step as one atomic, committed transaction. No two steps that
	// share a lock overlap, on any node. If step returns an error, none of its
	// writes happen. A step may be run more than once and on another goroutine,
	// and other steps wait for it: it must be quick, must not use the Store, and
	// must set its results afresh each time. Ending ctx does not abandon it.
	Update(ctx context.Context, locks []string, step func(Tx) error) error

	// Try runs step at once, in memory, if it reads only what is there and writes
	// only runs, and reports whether it did. If not, or if step fails, nothing has
	// changed, and the step is one for Update.
	Try(step func(Tx) error) bool

	// Release clears the Node of a call that this node holds, soon and without
	// waiting.
	Release(id string)

	// Run returns a copy of a recent state of a run.
	Run(ctx context.Context, id string) (*RunState, error)
	// Runs lists runs, the most recently active first.
	Runs(ctx context.Context, q RunQuery) ([]*RunState, error)
	Call(ctx context.Context, id string) (*Call, error)
	// Calls lists calls, the newest first.
	Calls(ctx context.Context, q CallQuery) ([]*Call, error)
	// Writes lists the latest calls of a run's family that are marked Wrote, the
	// newest first, up to limit of them and until their arguments come to bytes.
	// Unless cut, that is all of them. Do not change a Write.
	Writes(ctx context.Context, run string, limit, bytes int) (list []*Write, cut bool, err error)
	// Due lists calls whose Due has come, or that are Orphaned.
	Due(ctx context.Context, limit int) ([]*Call, error)
	Doc(ctx context.Context, kind, id string) (*Doc, error)
	// Docs lists the documents of one kind and scope, the highest id first.
	Docs(ctx context.Context, q DocQuery) ([]*Doc, error)

	// Watch signals after a stored call has changed, or with an empty id after
	// a call has entered, left or changed in an inbox. Signals may be merged or
	// spurious. Call stop when done.
	Watch(id string) (changed <-chan struct{}, stop func())

	// NewID returns an id that no node has used. Later ids sort higher.
	NewID(prefix string) string
	// Node identifies this process among those that share the store.
	Node() int64
	// Now is the clock of expiry and budgets.
	Now() time.Time
	// Key is the secret that all nodes derive their keys from.
	Key() []byte
}

// A Tx is one step's view of the store. Reads see earlier steps but not this
// step's own writes, and return values that the step may change, except for a
// Doc's body. After a read fails, the step's outcome is that error.
type Tx interface {
	Run(id string) (*RunState, error)
	Call(id string) (*Call, error)
	// Keyed returns the call that holds an idempotency key.
	Keyed(key string) (*Call, error)
	// Joinable returns the joinable calls with a fingerprint, the oldest first:
	// those of a run's family, and any that are unknown or held by a node.
	Joinable(fingerprint, run string) ([]*Call, error)
	// Unsettled returns nil unless another node holds a write with this fingerprint.
	// That node may have died unnoticed, and its caller with it. Call wait outside
	// any step: it returns once each such write is joinable, was delivered, or is
	// known to be on a live node.
	Unsettled(fingerprint string) (wait func(context.Context) error, err error)
	// Waiting counts the calls of a run's family that have a status that needs
	// a person.
	Waiting(run string, status Status) (int, error)
	Doc(kind, id string) (*Doc, error)

	// PutRun saves a run. If the step writes nothing else and does not ask for
	// Sync, the change may reach the disk only with the next step that does.
	PutRun(*RunState)
	PutCall(*Call)
	PutDoc(*Doc)
	DeleteDoc(kind, id string)
	Append(*audit.Entry)
	// Sync makes the commit survive a loss of power, and not only of the process.
	Sync()
	// SyncOwn is Sync for a write on which no other step relies. Update waits for
	// the disk, but later steps do not.
	SyncOwn()
}

// A CallQuery selects calls. Set exactly one of Run and Inbox.
type CallQuery struct {
	// Run selects the calls of a run's family.
	Run string
	// Inbox selects the calls with any of these statuses, which must need a person.
	Inbox []Status
	// Tenant and User narrow Inbox, unless they are empty.
	Tenant, User string
	// Before is the id of the previous page's last call.
	Before string
	Limit  int
	// Evidence leaves out each result that has Evidence to stand for it.
	Evidence bool
	// Holding, if set, leaves out each call for whose evidence, or else result,
	// it is false. Such a call still counts towards Limit and Bytes.
	Holding func([]byte) bool
	// Bytes, if set, ends the list once it holds that many bytes.
	Bytes int
}

// A RunQuery selects runs.
type RunQuery struct {
	// Tenant and User are empty for all.
	Tenant, User  string
	Offset, Limit int
}

// A Doc is a small JSON document: a grant, a pin, a counter, a note, a chat.
type Doc struct {
	Kind, ID string
	// Scope groups documents for listing.
	Scope string
	Body  []byte
	// Expires, if set, is when the document vanishes.
	Expires time.Time
	// Hot asks the store to keep it in memory if it can.
	Hot bool
}

// A DocQuery selects documents.
type DocQuery struct {
	Kind, Scope string
	// AnyScope ignores Scope.
	AnyScope bool
	// Before is the id of the previous page's last document.
	Before string
	Limit  int
}

// Decode returns the body of a document that was looked up, or nil if there was
// none: ledger.Decode[Note](tx.Doc("note", id)).
func Decode[T any](doc *Doc, err error) (*T, error) {
	if doc == nil || err != nil {
		return nil, err
	}
	value := new(T)
	if err := json.Unmarshal(doc.Body, value); err != nil {
		return nil, fmt.Errorf("read the stored %s %s: %w", doc.Kind, doc.ID, err)
	}
	return value, nil
}

// DecodeAll is Decode for a list.
func DecodeAll[T any](docs []*Doc, err error) ([]T, error) {
	if err != nil {
		return nil, err
	}
	values := make([]T, len(docs))
	for i, doc := range docs {
		value, err := Decode[T](doc, nil)
		if err != nil {
			return nil, err
		}
		values[i] = *value
	}
	return values, nil
}

// Put saves doc with value as its body.
func Put(tx Tx, doc Doc, value any) (err error) {
	if doc.Body, err = json.Marshal(value); err != nil {
		return fmt.Errorf("encode the %s %s: %w", doc.Kind, doc.ID, err)
	}
	tx.PutDoc(&doc)
	return nil
}
