package store

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"io/fs"
	"strings"

	goose "github.com/pressly/goose/v3/database"
)

//go:embed migrations/*.sql
var migrations embed.FS

// A migrator brings a database to the current format version.
type migrator struct {
	dialect goose.Dialect
	// types fills in the migrations' column types.
	types *strings.Replacer
}

func (m migrator) migrate(ctx context.Context, db *sql.DB, readOnly bool) error {
	files, err := migrations.ReadDir("migrations")
	if err != nil {
		return err
	}
	latest := int64(len(files))
	var version int64
	err = db.QueryRowContext(ctx, `SELECT MAX(version_id) FROM goose_db_version`).Scan(&version)
	switch {
	case damaged(err):
		return err
	case version == latest:
		return nil
	case version > latest:
		return fmt.Errorf("the store has format version %d, and this program knows versions up to %d; use a newer countersign", version, latest)
	case readOnly && err != nil:
		return fmt.Errorf("this is not a readable countersign store: %w", err)
	case readOnly:
		return fmt.Errorf("the store has format version %d, not %d; start the server once to migrate it", version, latest)
	}

	if err := m.apply(ctx, db, files, version, err != nil); err != nil {
		return fmt.Errorf("migrate the store: %w", err)
	}
	return nil
}

// apply runs the files after version, all or none. It uses only goose's version
// table, since its root package parses templates at every start of the program.
func (m migrator) apply(ctx context.Context, db *sql.DB, files []fs.DirEntry, version int64, fresh bool) error {
	versions, err := goose.NewStore(m.dialect, "goose_db_version")
	if err != nil {
		return err
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it follows the commit or an error
	if fresh {
		if err := versions.CreateVersionTable(ctx, tx); err != nil {
			return err
		}
	}
	for ; version < int64(len(files)); version++ {
		name := files[version].Name()
		text, err := migrations.ReadFile("migrations/" + name)
		if err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, m.types.Replace(string(text))); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if err := versions.Insert(ctx, tx, goose.InsertRequest{Version: version + 1}); err != nil {
			return err
		}
	}
	return tx.Commit()
}
