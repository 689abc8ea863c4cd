package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/ledger"
)

// maxBatch bounds how long the steps of one transaction keep others waiting.
const maxBatch = 512

// A step is one caller's part of a transaction.
type step struct {
	locks []string
	run   func(ledger.Tx) error
	// exec is the store's own work, in place of run. Its error fails the batch.
	exec func(*batch) error

	err error
	// wake receives true if the step's goroutine must lead the next batch, and
	// false once the step is done.
	wake chan bool
}

// A committer groups steps. There is no committing goroutine: a caller that
// finds nobody committing leads one batch, for itself and all who have queued,
// and then hands the lead on. So a lone caller pays for no hand-over, and the
// slower the disk, the more steps share a sync. The queue has no bound of its
// own, since each step has a goroutine waiting on it.
type committer struct {
	mu      sync.Mutex
	queue   []*step
	leading bool

	// The rest belongs to the leader.
	writer   writer
	head     *audit.Head // nil until it has been read, and after a failure
	tallies  map[Tally]int64
	unsynced bool
	closed   bool
	cache    cache
}

func (c *committer) init(s *Store) {
	c.writer.store, c.tallies = s, map[Tally]int64{}
	c.cache.init()
}

// Update runs a step in the next transaction, and returns once that has been
// committed.
func (s *Store) Update(_ context.Context, locks []string, run func(ledger.Tx) error) error {
	return s.submit(&step{locks: locks, run: run})
}

func (s *Store) submit(st *step) error {
	if s.opts.ReadOnly {
		return errors.New("the store is open for reading only")
	}
	s.mu.Lock()
	s.queue = append(s.queue, st)
	follow := s.leading
	if s.leading = true; follow {
		st.wake = make(chan bool, 1)
	}
	s.mu.Unlock()
	if follow && !<-st.wake {
		return st.err
	}

	s.mu.Lock()
	n := min(len(s.queue), maxBatch)
	steps := s.queue[:n:n]
	s.queue = slices.Clone(s.queue[n:])
	s.mu.Unlock()

	s.commit(steps)

	s.mu.Lock()
	if s.leading = len(s.queue) > 0; s.leading {
		s.queue[0].wake <- true
	}
	s.mu.Unlock()
	for _, other := range steps[1:] {
		other.wake <- false
	}
	return st.err
}

// commit runs steps as one transaction, and sets the error of each.
func (s *Store) commit(steps []*step) {
	err := errors.New("it is closed")
	if !s.closed {
		b := newBatch(s, steps)
		if err = b.run(steps); err == nil {
			b.publish()
			return
		}
		// The commit may have happened all the same, so nothing remembered is sure.
		s.writer.disconnect()
		s.head = nil
		s.cache.forget()
	}
	for _, st := range steps {
		st.err = fmt.Errorf("write to the store: %w", err)
	}
}

// housekeep syncs what was committed without a sync, writes the tallies, and
// drops expired documents.
func (s *Store) housekeep() {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for tick := 1; ; tick++ {
		select {
		case <-s.stop:
			return
		case <-ticker.C:
		}
		// A failure shows in the next caller's step, and this is tried again.
		_ = s.submit(&step{locks: []string{talliesLock}, exec: (*batch).flush})
		if tick%60 == 0 {
			_ = s.submit(&step{exec: (*batch).dropExpiredDocs})
		}
	}
}
