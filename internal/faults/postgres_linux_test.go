package faults

import (
	"database/sql"
	"flag"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/countersign-dev/countersign/internal/pgtest"
)

var onPostgres = flag.Bool("postgres", false, "keep the store of every test that is not about SQLite in PostgreSQL")

// db opens the server's own database.
func (r *rig) db() *sql.DB {
	driver, source := "pgx", r.database
	if source == "" {
		driver, source = "sqlite", r.State.Database()+"?_pragma=busy_timeout(60000)&_txlock=immediate"
	}
	db, err := sql.Open(driver, source)
	check(r.t, err)
	return db
}

func (r *rig) sql(statements string) {
	db := r.db()
	defer db.Close()
	_, err := db.ExecContext(r.t.Context(), statements)
	check(r.t, err)
}

func TestAFullPostgreSQLStopsCallsUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, pgtest.New(t).URL(t), false)
	r.outlast(r.refuseWrites)
}

func TestAPostgreSQLThatIsDownStopsCallsUntilItIsBack(t *testing.T) {
	t.Parallel()
	cluster := pgtest.New(t)
	newRigOn(t, cluster.URL(t), false).outlast(func() func() {
		cluster.Crash()
		return func() { check(t, cluster.Start()) }
	})
}
