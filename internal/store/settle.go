package store

import (
	"context"
	"os"
	"sync/atomic"
	"time"
)

// A settler copies SQLite's log into the database beside the writer. The log starts
// again only after a checkpoint that nothing outran, which under load must be the
// writer's own, and every step waits for that one. So it is left almost nothing to
// copy or to sync.
type settler struct {
	wal *wal
	// file is the database. It stays open while SQLite has it, since closing it
	// would drop all of this process's locks on it.
	file *os.File
	// unsettled estimates the pages that were logged since the last checkpoint.
	unsettled atomic.Int64
	// nearly tells the writer to finish.
	nearly atomic.Bool
}

const (
	checkpoint = `PRAGMA wal_checkpoint(PASSIVE)`
	// A commit logs about commitPages, and one more for each record.
	commitPages = 5
	// A checkpoint is worth settlePages, and the log starts again at restartPages.
	settlePages  = 3000
	restartPages = 6000
)

// committed is called by the leader after each commit. A checkpoint that fails,
// here or in settle, is left to SQLite's automatic one.
func (d *settler) committed(b *batch) {
	d.unsettled.Add(int64(commitPages + len(b.entries)))
	if d.nearly.Swap(false) {
		_, _ = b.s.writer.exec(b.ctx, checkpoint)
	}
}

func (d *settler) settle(s *Store) {
	ticker := time.NewTicker(200 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-s.stop:
			return
		case <-ticker.C:
		}
		if d.unsettled.Load() < settlePages {
			continue
		}
		d.unsettled.Store(0)
		if d.copyLog(s) >= restartPages {
			// Each pass copies what was logged during the one before, which is less.
			d.copyLog(s)
			d.copyLog(s)
			d.nearly.Store(true)
		}
	}
}

// copyLog returns how many pages the log has.
func (d *settler) copyLog(s *Store) (logged int) {
	var busy, copied int
	_ = s.db.QueryRowContext(context.Background(), checkpoint).Scan(&busy, &logged, &copied)
	d.wal.lose(syncData(d.file)) // SQLite leaves this to the checkpoint that reaches the log's end
	return logged
}
