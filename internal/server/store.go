package server

import (
	"context"

	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/store"
	"github.com/countersign-dev/countersign/internal/store/pgdriver"
)

// OpenStore opens the database that a config names.
func OpenStore(ctx context.Context, cfg *config.Config, opts store.Options) (s *store.Store, err error) {
	if opts.Key, err = cfg.StoreKey(); err != nil {
		return nil, err
	}
	if opts.Checkpoint = CheckpointFile(cfg, cfg.Database != ""); cfg.Database == "" {
		return store.OpenSQLite(ctx, cfg.StateDir().Database(), opts)
	}
	driver, err := pgdriver.New(cfg.Database)
	if err != nil {
		return nil, cfg.Errorf("database", "%v", err)
	}
	return store.OpenPostgres(ctx, driver, opts)
}

// CheckpointFile returns where the server keeps its latest checkpoint. One state
// folder may have served both kinds of store.
func CheckpointFile(cfg *config.Config, postgres bool) string {
	if postgres {
		return cfg.StateDir().Path("checkpoint-postgres.json")
	}
	return cfg.StateDir().Path("checkpoint.json")
}
