package store_test

import (
	"testing"

	"github.com/countersign-dev/countersign/internal/store"
	"github.com/countersign-dev/countersign/internal/store/pgdriver"
)

func TestMain(m *testing.M) {
	store.NewDriver = func(url string) (store.Driver, error) { return pgdriver.New(url) }
	defer store.Cluster.Close()
	m.Run()
}
