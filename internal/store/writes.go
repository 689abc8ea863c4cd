package store

import (
	"context"
	"database/sql"
	"math"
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

// get returns the writes with these numbers, and nil for each that it lacks.
func (c *writeCache) get(numbers []int64) []*ledger.Write {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.recent == nil {
		// Only a size below 1 is an error.
		c.recent, _ = simplelru.NewLRU(math.MaxInt, func(_ int64, w *ledger.Write) { c.weight -= w.Weight() })
	}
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
	var loaded map[int64]*ledger.Write
	for i, w := range known {
		if w == nil && loaded[numbers[i]] == nil {
			lacking := 1
			for i+lacking < len(known) && known[i+lacking] == nil {
				lacking++
			}
			if loaded, err = s.loadWrites(ctx, run, numbers[i], lacking, bytes); err != nil {
				return nil, false, err
			}
		}
		if w == nil {
			w = loaded[numbers[i]]
		}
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

func (s *Store) loadWrites(ctx context.Context, run string, from int64, limit, bytes int) (map[int64]*ledger.Write, error) {
	loaded := map[int64]*ledger.Write{}
	return loaded, s.reader(ctx).each(func(rows *sql.Rows) error {
		var number int64
		var body sql.RawBytes
		w := new(ledger.Write)
		if err := rows.Scan(&number, &body, &w.Arguments); err != nil {
			return err
		}
		if err := unmarshal(body, w); err != nil {
			return err
		}
		loaded[number] = w
		s.writes.keep(number, w)
		if bytes -= len(w.Arguments); bytes <= 0 {
			return errEnough
		}
		return nil
	}, `SELECT id, body, arguments`+whereWrote, text(run), from, limit)
}
