// Package postgres opens a store that several gates share. It is apart from
// [sqlstore] so that only the programs that use PostgreSQL link its driver.
package postgres

import (
	"context"

	"github.com/countersign-dev/countersign/internal/store"
	"github.com/countersign-dev/countersign/internal/store/pgdriver"
	"github.com/countersign-dev/countersign/sqlstore"
)

// Open joins the store in the database at url as a new node, creating its
// tables. The key is 32 secret bytes, the same on every node. If it is nil, one
// is made and kept in the database.
func Open(ctx context.Context, url string, key []byte) (sqlstore.Store, error) {
	s, err := pgdriver.Open(ctx, url, store.Options{Key: key})
	if err != nil {
		return nil, err
	}
	return s, nil
}
