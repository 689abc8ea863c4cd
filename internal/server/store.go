package server

import (
	"context"
	"fmt"
	"sync"
	"time"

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

const (
	checkpointInterval = 10 * time.Second
	pruneInterval      = time.Hour
)

// setUpRecords keeps the checkpoint fresh, and applies retention.
func (s *Server) setUpRecords(context.Context) error {
	checkpoint := s.reporting("the checkpoint could not be renewed; if you replaced the store on purpose, remove "+
		CheckpointFile(s.opts.Config, s.opts.Config.Database != ""), s.Store.KeepCheckpoint)
	prune := s.reporting("retention failed, and will be tried again", func(ctx context.Context) error {
		_, err := s.Store.Prune(ctx, store.Retention(s.Config().Retention))
		return err
	})
	ctx, cancel := context.WithCancel(s.alive)
	var work sync.WaitGroup
	for interval, job := range map[time.Duration]func(context.Context){checkpointInterval: checkpoint, pruneInterval: prune} {
		work.Go(func() {
			for wait := time.Second; ; wait = interval {
				select {
				case <-ctx.Done():
					return
				case <-time.After(wait):
					job(ctx)
				}
			}
		})
	}
	s.onClose = append(s.onClose, func() {
		cancel()
		work.Wait()
		ctx, cancel := context.WithTimeout(context.Background(), checkpointInterval)
		defer cancel()
		checkpoint(ctx)
	})
	return nil
}

// reporting logs each new failure of a job once.
func (s *Server) reporting(message string, job func(context.Context) error) func(context.Context) {
	var last string
	return func(ctx context.Context) {
		err := job(ctx)
		if err != nil && ctx.Err() == nil && err.Error() != last {
			s.log.Error(message, "error", err)
		}
		last = fmt.Sprint(err)
	}
}
