package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/ledger"
)

// maxBatch bounds how long the steps of one transaction keep others waiting.
const maxBatch = 512

// A commit costs about as much as four steps, so under load a leader waits for
// company: for up to maxCompany steps, and never longer than maxLinger.
const (
	maxCompany = 16
	maxLinger  = 3 * time.Millisecond
)

// A step is one caller's part of a transaction.
type step struct {
	locks []string
	run   func(ledger.Tx) error
	// exec is the store's own work, in place of run. Its error fails the batch.
	exec func(*batch) error

	err error
	// batch is set if the step must wait for it to reach the disk.
	batch *batch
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
	// company is how many steps a leader waits for. It stays below the number of
	// callers that were last seen at once, so that they do come.
	company  int
	gathered chan struct{} // set while a leader waits
	// releases are the calls to release, and releasing those that the leader has taken.
	releases, releasing []int64

	// turn is held while a step runs, by the leader or by Try, and guards the rest
	// of this group. held names the runs that the leader's batch has changed.
	turn   sync.Mutex
	held   map[string]struct{}
	aside  batch
	cache  cache
	closed bool

	// The rest belongs to the leader.
	writer   writer
	head     *audit.Head // nil until it has been read, and after a failure
	tallies  map[Tally]int64
	joinable fingerprints
	unsynced bool
}

func (c *committer) init(s *Store) {
	c.writer.store, c.aside.s, c.tallies = s, s, map[Tally]int64{}
	c.cache.init()
}

// Update runs a step in the next transaction, and returns once that has been
// committed.
func (s *Store) Update(_ context.Context, locks []string, run func(ledger.Tx) error) error {
	return s.submit(&step{locks: locks, run: run})
}

var errNotInMemory = errors.New("the step needs the database")

// Try runs a step beside the leader, so that it waits for no commit. It comes
// before the leader's batch, none of whose changes it sees or can overwrite.
func (s *Store) Try(run func(ledger.Tx) error) bool {
	if !s.dialect.exclusive() {
		return false
	}
	s.turn.Lock()
	defer s.turn.Unlock()
	b := &s.aside
	b.err = nil
	b.staged.reset()
	if s.closed || b.try(run) != nil || b.err != nil || !b.staged.onlyRuns() {
		return false
	}
	for _, run := range b.staged.runs {
		if _, ok := b.known(run.ID); !ok {
			return false
		}
	}
	for _, run := range b.staged.runs {
		s.cache.advance(run)
	}
	return true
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
	if s.gathered != nil && len(s.queue) >= s.company {
		close(s.gathered)
		s.gathered = nil
	}
	s.mu.Unlock()
	if !follow || <-st.wake {
		s.lead()
	}
	if st.err == nil && st.batch != nil && st.batch.durable != nil {
		return st.batch.durable()
	}
	return st.err
}

// lead commits the batch that starts with the caller's own step.
func (s *Store) lead() {
	steps := s.gather()
	s.commit(steps)

	s.mu.Lock()
	s.company = min(len(steps)+len(s.queue)-1, maxCompany)
	if s.leading = len(s.queue) > 0; s.leading {
		s.queue[0].wake <- true
	}
	s.mu.Unlock()
	for _, other := range steps[1:] {
		other.wake <- false
	}
}

// gather takes the next batch from the queue.
func (c *committer) gather() []*step {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.queue) < c.company {
		gathered, timer := make(chan struct{}), time.NewTimer(maxLinger)
		c.gathered = gathered
		c.mu.Unlock()
		select {
		case <-gathered:
		case <-timer.C:
		}
		timer.Stop()
		c.mu.Lock()
		c.gathered = nil
	}
	n := min(len(c.queue), maxBatch)
	steps := c.queue[:n:n]
	c.queue = append(make([]*step, 0, max(len(c.queue)-n, c.company)), c.queue[n:]...)
	return steps
}

// commit runs steps as one transaction, and sets the error of each.
func (s *Store) commit(steps []*step) {
	if s.shared != nil && !s.closed {
		s.shared.transact(steps)
		return
	}
	err := errors.New("it is closed")
	if !s.closed {
		b := newBatch(s, steps)
		if err = b.run(steps); err == nil {
			b.publish()
			return
		}
		b.abandon()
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
