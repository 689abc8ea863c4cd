package chat

import (
	"flag"
	"testing"

	"github.com/countersign-dev/countersign/internal/pgtest"
)

var (
	onPostgres = flag.Bool("postgres", false, "give each node of a cluster its own connection to PostgreSQL")
	postgres   pgtest.Cluster
)

func TestMain(m *testing.M) {
	defer postgres.Close()
	m.Run()
}
