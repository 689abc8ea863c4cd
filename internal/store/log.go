package store

import (
	"bytes"
	"context"
	"database/sql"
	"math"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

const selectLinks = `SELECT id, chain, seq, hash, tenant, at, body FROM audit`

// A filing is the columns by which searches find a record.
type filing struct {
	tenant string
	at     int64
}

func scanLink(rows *sql.Rows) (link audit.Link, filed filing, err error) {
	var hash sql.RawBytes
	err = rows.Scan(&link.Cursor, &link.Chain, &link.Seq, &hash, &filed.tenant, &filed.at, &link.Body)
	copy(link.Hash[:], hash)
	return link, filed, err
}

// A LogQuery selects records of the log.
type LogQuery struct {
	// Tenant is empty for all.
	Tenant string
	// Fields are members that an entry must have, such as "tool" or "status".
	Fields map[string]string
	// Text must appear in the entry, in any letter case.
	Text         string
	Since, Until time.Time
	// Newest lists the newest first.
	Newest bool
	// Cursor is where the previous page ended, or 0.
	Cursor int64
	// Limit defaults to 100.
	Limit int
}

// A LogPage is the answer to a LogQuery.
type LogPage struct {
	Links []audit.Link
	// Cursor continues the query. With the oldest first, it also finds records
	// that are written later.
	Cursor int64
	// More says that part of the log has yet to be searched. A page can be empty
	// and have more.
	More bool
}

// scanWindow is how many records one page looks at, so that a page costs the
// same in a log of any size, and no record pays for an index.
const scanWindow = 20_000

// Search returns one page of the log.
func (s *Store) Search(ctx context.Context, q LogQuery) (LogPage, error) {
	low, high, err := s.span(ctx, q)
	if err != nil {
		return LogPage{}, err
	}
	page, order := LogPage{}, ` ORDER BY id`
	if q.Newest {
		page.More, low = high-low >= scanWindow, max(low, high-scanWindow+1)
		page.Cursor, order = low, order+` DESC`
	} else {
		page.More, high = high-low >= scanWindow, min(high, low+scanWindow-1)
		page.Cursor = max(high, q.Cursor)
	}
	var f filter
	f.add(`id >= ? AND id <= ?`, low, high)
	f.unlessEmpty(`tenant = ?`, q.Tenant)
	if !q.Since.IsZero() {
		f.add(`at >= ?`, q.Since.UnixMilli())
	}
	if !q.Until.IsZero() {
		f.add(`at <= ?`, q.Until.UnixMilli())
	}
	limit, needle := q.Limit, strings.ToLower(q.Text)
	if limit <= 0 {
		limit = 100
	}
	err = s.reader(ctx).each(func(rows *sql.Rows) error {
		link, _, err := scanLink(rows)
		if err != nil || !matches(link.Body, q.Fields, needle) {
			return err
		}
		if page.Links = append(page.Links, link); len(page.Links) < limit {
			return nil
		}
		page.Cursor, page.More = link.Cursor, page.More || link.Cursor != low && q.Newest || link.Cursor != high && !q.Newest
		return errEnough
	}, selectLinks+f.where+order, f.args...)
	return page, err
}

func matches(body []byte, fields map[string]string, needle string) bool {
	var members strictjson.Members
	for name, value := range fields {
		if !bytes.Contains(body, strictjson.Quote(nil, value)) {
			return false
		}
		if members == nil {
			members, _ = strictjson.Split(body) // a damaged record matches nothing
		}
		if members.Text(name) != value {
			return false
		}
	}
	if needle == "" {
		return true
	}
	quoted := strictjson.Quote(nil, needle)
	return bytes.Contains(bytes.ToLower(body), quoted[1:len(quoted)-1])
}

// span returns the first and last cursor that a query can match.
func (s *Store) span(ctx context.Context, q LogQuery) (low, high int64, err error) {
	read := s.reader(ctx)
	high, err = first(all(read, scanInt, `SELECT id FROM audit ORDER BY id DESC LIMIT 1`))
	if err == nil && s.shared != nil {
		err = s.shared.settle(ctx, high)
	}
	if err == nil {
		low, err = first(all(read, scanInt, `SELECT id FROM audit ORDER BY id LIMIT 1`))
	}
	if err != nil {
		return 0, 0, err
	}
	if q.Newest && q.Cursor > 0 {
		high = min(high, q.Cursor-1)
	} else if !q.Newest {
		low = max(low, q.Cursor+1)
	}
	// Records are nearly in order of time, so the bounds are set wide, and the
	// query itself tests each record.
	const disorder = time.Minute
	since := q.Since
	if n := callNumber(q.Fields["call"]); n != 0 && since.IsZero() {
		since = time.UnixMicro(n >> nodeBits)
	}
	if !since.IsZero() {
		low, err = seek(read, low, high, since.Add(-disorder))
	}
	if !q.Until.IsZero() && err == nil {
		var end int64
		end, err = seek(read, low, high, q.Until.Add(disorder))
		high = min(high, end)
	}
	return low, high, err
}

// seek returns the first cursor from low to high+1 whose record is not before t.
func seek(q querier, low, high int64, t time.Time) (int64, error) {
	for high++; low < high; {
		middle := low + (high-low)/2
		at, err := first(all(q, scanInt, `SELECT at FROM audit WHERE id >= ? ORDER BY id LIMIT 1`, middle))
		if err != nil {
			return 0, err
		}
		if at < t.UnixMilli() {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low, nil
}

// Scan calls yield with every record that matches, page after page, and returns
// the cursor at which it ended. It ignores the query's limit.
func (s *Store) Scan(ctx context.Context, q LogQuery, yield func(audit.Link) error) (cursor int64, err error) {
	// A busy log must not keep the scan going for ever.
	end := int64(math.MaxInt64)
	if !q.Newest {
		if _, end, err = s.span(ctx, q); err != nil {
			return q.Cursor, err
		}
	}
	for q.Limit = 1000; ; {
		page, err := s.Search(ctx, q)
		if err != nil {
			return q.Cursor, err
		}
		for _, link := range page.Links {
			if err := yield(link); err != nil {
				return q.Cursor, err
			}
		}
		if q.Cursor = page.Cursor; !page.More || q.Cursor >= end {
			return q.Cursor, nil
		}
	}
}
