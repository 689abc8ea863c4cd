package store

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"strings"

	"github.com/pressly/goose/v3"
)

//go:embed migrations/*.sql
var migrations embed.FS

// A migrator brings a database to the current format version.
type migrator struct {
	dialect goose.Dialect
	// types fills in the migrations' column types.
	types   *strings.Replacer
	options []goose.ProviderOption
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

	steps := make([]*goose.Migration, len(files))
	for i, file := range files {
		text, err := migrations.ReadFile("migrations/" + file.Name())
		if err != nil {
			return err
		}
		steps[i] = goose.NewGoMigration(int64(i+1), &goose.GoFunc{RunTx: func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, m.types.Replace(string(text)))
			return err
		}}, nil)
	}
	provider, err := goose.NewProvider(m.dialect, db, nil, append(m.options, goose.WithGoMigrations(steps...), goose.WithDisableGlobalRegistry(true))...)
	if err == nil {
		_, err = provider.Up(ctx)
	}
	if err != nil {
		return fmt.Errorf("migrate the store: %w", err)
	}
	return nil
}
