package store

import (
	"testing"

	"github.com/countersign-dev/countersign/internal/pgtest"
)

// TestMain sets NewDriver from outside, since the driver imports this package.
var (
	NewDriver func(url string) (Driver, error)
	Cluster   pgtest.Cluster
)

// onPostgres opens nodes of one store, each through what wrap makes of its driver.
func onPostgres(t *testing.T, url string, wrap func(Driver) Driver) opener {
	return func(opts Options) *Store {
		driver := must(NewDriver(url))
		if wrap != nil {
			driver = wrap(driver)
		}
		s := must(OpenPostgres(t.Context(), driver, opts))
		t.Cleanup(func() { check(t, s.Close()) })
		return s
	}
}
