package store

import (
	"database/sql"
	"path/filepath"
	"strings"
	"testing"

	goose "github.com/pressly/goose/v3/database"
)

func TestAMigrationIsAllOrNoneAndGoesOnFromAnOlderFormat(t *testing.T) {
	ctx, db := t.Context(), must(sql.Open("sqlite", filepath.Join(t.TempDir(), "store.db")))
	defer db.Close()
	types := []string{"{serial}", "INTEGER PRIMARY KEY", "{number}", "INTEGER PRIMARY KEY", "{bytes}", "BLOB", "{sorted}", "TEXT"}
	good := migrator{dialect: goose.DialectSQLite3, types: strings.NewReplacer(types...)}
	broken := migrator{dialect: goose.DialectSQLite3, types: strings.NewReplacer(append(types, "CREATE INDEX", "NONSENSE")...)}

	var tables int
	if err := broken.migrate(ctx, db, false); err == nil {
		t.Fatal("a broken migration passed")
	}
	if err := db.QueryRowContext(ctx, `SELECT COUNT(*) FROM sqlite_schema`).Scan(&tables); err != nil || tables != 0 {
		t.Fatalf("it left %d tables: %v", tables, err)
	}
	if err := good.apply(ctx, db, must(migrations.ReadDir("migrations"))[:1], 0, true); err != nil {
		t.Fatal(err)
	}
	if good.migrate(ctx, db, true) == nil {
		t.Error("the first format was read as the latest")
	}
	for _, readOnly := range []bool{false, true} {
		if err := good.migrate(ctx, db, readOnly); err != nil {
			t.Fatal(err)
		}
	}
}
