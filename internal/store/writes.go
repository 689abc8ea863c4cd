package store

import (
	"context"
	"database/sql"
	"math"
	"slices"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/countersign-dev/countersign/internal/ledger"
)

// maxWriteWeight bounds the memory of the writes that are kept.
const maxWriteWeight = 24 << 20

// A writeCache keeps what provenance needs of recent writes, which it asks for by
// the thousand. That part of a call never changes once the call has started, on
// any node. Which calls are a run's writes is always asked of the database.
type writeCache struct {
	mu     sync.Mutex
	recent *simplelru.LRU[int64, *ledger.Write]
	weight int
}

func (c *writeCache) init() {
	// Only a size below 1 is an error.
	c.recent, _ = simplelru.NewLRU(math.MaxInt, func(_ int64, w *ledger.Write) { c.weight -= w.Weight() })
}

// get returns the writes with these numbers, and nil for each that it lacks.
func (c *writeCache) get(numbers []int64) []*ledger.Write {
	c.mu.Lock()
	defer c.mu.Unlock()
	writes := make([]*ledger.Write, len(numbers))
	for i, number := range numbers {
		writes[i], _ = c.recent.Get(number)
	}
	return writes
}

func (c *writeCache) keep(number int64, w *ledger.Write) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recent.Remove(number)
	c.recent.Add(number, w)
	for c.weight += w.Weight(); c.weight > maxWriteWeight; {
		c.recent.RemoveOldest()
	}
}

const whereWrote = ` FROM calls WHERE wrote = 1 AND run = ? AND id <= ? ORDER BY id DESC LIMIT ?`

// Writes lists a family's latest calls that are marked Wrote, the newest first.
func (s *Store) Writes(ctx context.Context, run string, limit, bytes int) (list []*ledger.Write, cut bool, err error) {
	numbers, err := all(s.reader(ctx), scanInt, `SELECT id`+whereWrote, text(run), int64(math.MaxInt64), limit)
	if err != nil {
		return nil, false, err
	}
	known := s.writes.get(numbers)
	list = make([]*ledger.Write, 0, len(known))
	for i := range known {
		if known[i] == nil {
			if err := s.loadWrites(ctx, run, numbers[i:], known[i:], bytes); err != nil {
				return nil, false, err
			}
		}
		w := known[i]
		if w == nil {
			cut = true // it was pruned meanwhile, or never started
			continue
		}
		list = append(list, w)
		if bytes -= len(w.Arguments); bytes <= 0 {
			return list, true, nil
		}
	}
	return list, cut || len(numbers) == limit, nil
}

// loadWrites fills the gap at the start of known, which has a place for each of
// numbers, until it has read so many bytes.
func (s *Store) loadWrites(ctx context.Context, run string, numbers []int64, known []*ledger.Write, bytes int) error {
	if gap := slices.IndexFunc(known, func(w *ledger.Write) bool { return w != nil }); gap >= 0 {
		numbers = numbers[:gap]
	}
	return s.reader(ctx).each(func(rows *sql.Rows) error {
		var number int64
		var body sql.RawBytes
		w := new(ledger.Write)
		if err := rows.Scan(&number, &body, &w.Arguments); err != nil {
			return err
		}
		if err := unmarshal(body, w); err != nil {
			return err
		}
		if i := slices.Index(numbers, number); i >= 0 {
			known[i] = w
		}
		s.writes.keep(number, w)
		if bytes -= len(w.Arguments); bytes <= 0 {
			return errEnough
		}
		return nil
	}, `SELECT id, body, arguments`+whereWrote, text(run), numbers[0], len(numbers))
}
