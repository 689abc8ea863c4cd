package store

import (
	"fmt"
	"os"
	"runtime"
	"sync"
)

// A wal syncs SQLite's write-ahead log, which is all that synchronous=FULL adds
// to NORMAL. That pragma cannot be changed once a transaction has begun, and only
// then is it known whether a step needs it; and this way the next transaction
// need not wait for the disk. SQLite takes no locks on the log, so opening it
// disturbs none.
type wal struct {
	path string

	mu   sync.Mutex
	turn sync.Cond
	// file stays open, since Linux reports a failed write only to the descriptors
	// that were open when it was first reported, as to one of SQLite's checkpoints.
	file *os.File
	info os.FileInfo
	// begun and ended count syncs. One runs at a time.
	begun, ended int64
	// lost is the error of a failed sync. It lasts, since the system may have
	// dropped the pages, and report success from then on.
	lost error
}

func newWAL(path string) *wal {
	w := &wal{path: path}
	w.turn.L = &w.mu
	return w
}

// mark returns the number of the first sync that will cover all commits so far.
func (w *wal) mark() int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.begun + 1
}

// lose takes note of a sync's error, if it had one.
func (w *wal) lose(err error) {
	if err != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.lost = fmt.Errorf("the disk failed to keep the store; check it, and restart: %w", err)
	}
}

// reach returns once the sync with this number has ended. Callers share syncs.
func (w *wal) reach(mark int64) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.ended < mark && w.lost == nil {
		if w.begun > w.ended {
			w.turn.Wait()
			continue
		}
		if err := w.open(); err != nil {
			return fmt.Errorf("sync the store: %w", err)
		}
		w.begun++
		w.mu.Unlock()
		w.lose(syncData(w.file))
		w.mu.Lock()
		if runtime.GOOS == "windows" {
			w.close() // or SQLite could not remove it
		}
		w.ended++
		w.turn.Broadcast()
	}
	return w.lost
}

// open sees that file is the present log. SQLite makes a new one once all of its
// connections have been closed.
func (w *wal) open() error {
	info, err := os.Stat(w.path)
	if err != nil || w.file != nil && os.SameFile(info, w.info) {
		return err
	}
	w.close()
	w.info = info
	w.file, err = os.OpenFile(w.path, os.O_RDWR, 0)
	return err
}

func (w *wal) close() {
	_ = w.file.Close() // nothing was written through it
	w.file = nil
}

// end closes the log once no sync is under way.
func (w *wal) end() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.begun > w.ended {
		w.turn.Wait()
	}
	w.close()
}
