package countersign_test

import (
	"flag"
	"testing"

	"github.com/countersign-dev/countersign/internal/pgtest"
)

var (
	onPostgres = flag.Bool("postgres", false, "keep the tests' stores in PostgreSQL")
	cluster    pgtest.Cluster
)

func TestMain(m *testing.M) {
	defer cluster.Close()
	m.Run()
}
