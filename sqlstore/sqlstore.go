// Package sqlstore opens the store of a [countersign.Gate].
package sqlstore

import (
	"context"
	"io"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/store"
)

// A Store is a gate's store. Close it after the gate.
type Store interface {
	countersign.Store
	io.Closer
}

// Open opens the SQLite store at path, creating it with private permissions. One
// process at a time can have it open. Its key is kept in path + ".key".
func Open(ctx context.Context, path string) (Store, error) {
	s, err := store.OpenSQLite(ctx, path, store.Options{})
	if err != nil {
		return nil, err
	}
	return s, nil
}
