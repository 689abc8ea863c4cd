package store

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	// pollInterval is how late a waiter can hear of a change that nobody announced.
	pollInterval = 250 * time.Millisecond
	// inboxPolls is how many polls pass between two signals for the inboxes.
	inboxPolls = 20
	// idsPerNotice keeps a payload under PostgreSQL's 8000 bytes.
	idsPerNotice = 400
)

func (d *postgres) channel() string { return fmt.Sprintf("countersign_%08x", uint32(d.space)) }

// announce tells the other nodes of a batch that concerns an inbox. Transactions
// that NOTIFY commit one at a time, so a plain write is left to poll.
func (d *postgres) announce(b *batch) {
	if !slices.Contains(b.signals, "") {
		return
	}
	for ids := range slices.Chunk(b.signals, idsPerNotice) {
		d.queue(b, `SELECT pg_notify(?, ?)`, d.channel(), strings.Join(ids, " "))
	}
}

func (d *postgres) listen(ctx context.Context) {
	for again := true; again; again = pause(ctx, time.Second) {
		// While this fails, poll does its work.
		_ = d.driver.Listen(ctx, d.channel(), func(ids string) { d.s.watchers.signal(strings.Split(ids, " ")) })
	}
}

// poll signals the watched calls whose rows have changed, with one query for all.
func (d *postgres) poll(ctx context.Context) {
	var before map[int64]string
	for n := 1; pause(ctx, pollInterval); n++ {
		if n%inboxPolls == 0 {
			d.s.watchers.signal([]string{""})
		}
		watched := d.s.watchers.calls()
		if len(watched) == 0 {
			continue
		}
		now := make(map[int64]string, len(watched))
		var changed []string
		// A row that could not be read counts as changed next time.
		_ = d.s.reader(ctx).each(func(rows *sql.Rows) error {
			var number int64
			var version string
			err := rows.Scan(&number, &version)
			if now[number] = version; version != before[number] {
				changed = append(changed, watched[number])
			}
			return err
		}, `SELECT id, xmin::text FROM calls WHERE id = ANY(?)`, slices.Collect(maps.Keys(watched)))
		before = now
		d.s.watchers.signal(changed)
	}
}

// calls returns the ids of the watched calls, by the keys of their rows.
func (w *watchers) calls() map[int64]string {
	w.mu.Lock()
	defer w.mu.Unlock()
	ids := map[int64]string{}
	for id := range w.byID {
		if n := callNumber(id); n != 0 {
			ids[n] = id
		}
	}
	return ids
}
