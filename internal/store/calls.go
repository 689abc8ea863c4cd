package store

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/policy"
)

const (
	selectCalls = `SELECT node, due, body, arguments, evidence, result FROM calls`
	// selectEvidence leaves a large result on disk.
	selectEvidence = `SELECT node, due, body, arguments, evidence, CASE WHEN evidence IS NULL THEN result END FROM calls`
)

// A callRow is a call whose body has yet to be decoded, which is most of the
// cost of reading it. It is good until the next row is read.
type callRow struct {
	node, due                   sql.NullInt64
	body                        sql.RawBytes
	arguments, evidence, result []byte
}

func (r *callRow) scan(rows *sql.Rows) error {
	return rows.Scan(&r.node, &r.due, &r.body, &r.arguments, &r.evidence, &r.result)
}

func (r *callRow) decode() (*ledger.Call, error) {
	call := &ledger.Call{Stored: true, Node: r.node.Int64, Due: fromMillis(r.due.Int64), Evidence: r.evidence}
	err := unmarshal(r.body, call)
	call.Arguments, call.Result = r.arguments, r.result
	return call, err
}

func scanCall(rows *sql.Rows) (*ledger.Call, error) {
	var row callRow
	if err := row.scan(rows); err != nil {
		return nil, err
	}
	return row.decode()
}

func (q querier) call(id string) (*ledger.Call, error) {
	call, err := first(all(q, scanCall, selectCalls+` WHERE id = ?`, callNumber(id)))
	if call != nil && call.ID != id {
		return nil, err
	}
	return call, err
}

// Call returns a stored call.
func (s *Store) Call(ctx context.Context, id string) (*ledger.Call, error) {
	return s.reader(ctx).call(id)
}

func (b *batch) Call(id string) (*ledger.Call, error) { return querier(b.query).call(id) }

func (b *batch) Keyed(key string) (*ledger.Call, error) {
	if b.pipe.lacks(key) {
		return nil, nil
	}
	return first(all(b.query, scanCall, selectCalls+` WHERE idempotency = ?`, key))
}

func (b *batch) Joinable(fingerprint, run string) ([]*ledger.Call, error) {
	if b.pipe.lacks(fingerprint) || b.s.dialect.exclusive() && !b.mayJoin(fingerprint) {
		return nil, b.err
	}
	return all(b.query, scanCall, selectCalls+` WHERE joinable = ? AND (run = ? OR inbox = 'unknown' OR node IS NOT NULL) ORDER BY id`,
		fingerprint, ledger.Root(run))
}

func (b *batch) Waiting(run string, status ledger.Status) (int, error) {
	n, err := first(all(b.query, scanInt, `SELECT COUNT(*) FROM calls WHERE run = ? AND inbox = ?`, ledger.Root(run), string(status)))
	return int(n), err
}

// Calls lists calls, the newest first.
func (s *Store) Calls(ctx context.Context, q ledger.CallQuery) ([]*ledger.Call, error) {
	var f filter
	if q.Run != "" {
		f.add(`run = ?`, text(q.Run))
	} else {
		f = inboxFilter(q)
	}
	if q.Before != "" {
		f.add(`id < ?`, callNumber(q.Before))
	}
	size := 0
	var row callRow
	query, scan := selectCalls, func(rows *sql.Rows) (*ledger.Call, error) {
		if err := row.scan(rows); err != nil {
			return nil, err
		}
		shown := row.evidence
		if shown == nil {
			shown = row.result
		}
		if q.Holding != nil && !q.Holding(shown) {
			size += len(row.arguments) + len(row.evidence) + len(row.result)
			return nil, nil
		}
		return row.decode()
	}
	if q.Evidence {
		query = selectEvidence
	}
	var calls []*ledger.Call
	err := s.reader(ctx).each(func(rows *sql.Rows) error {
		call, err := scan(rows)
		if err != nil {
			return err
		}
		if call != nil {
			calls, size = append(calls, call), size+call.Size()
		}
		if q.Bytes > 0 && size >= q.Bytes {
			return errEnough
		}
		return nil
	}, query+f.where+` ORDER BY id DESC LIMIT ?`, append(f.args, q.Limit)...)
	return calls, err
}

func inboxFilter(q ledger.CallQuery) filter {
	var f filter
	statuses := []any{"", "", ""}
	for i, status := range q.Inbox[:min(len(q.Inbox), len(statuses))] {
		statuses[i] = string(status)
	}
	f.add(`inbox IS NOT NULL AND inbox IN (?, ?, ?)`, statuses...)
	f.unlessEmpty(`tenant = ?`, q.Tenant)
	f.unlessEmpty(`person = ?`, q.User)
	return f
}

// Waiting counts the calls in an inbox, by status. An empty tenant or user
// stands for all.
func (s *Store) Waiting(ctx context.Context, tenant, user string) (map[ledger.Status]int, error) {
	f := inboxFilter(ledger.CallQuery{Inbox: []ledger.Status{ledger.Pending, ledger.Blocked, ledger.Unknown}, Tenant: tenant, User: user})
	counts := map[ledger.Status]int{}
	err := s.reader(ctx).each(func(rows *sql.Rows) error {
		var status ledger.Status
		var n int
		err := rows.Scan(&status, &n)
		counts[status] = n
		return err
	}, `SELECT inbox, COUNT(*) FROM calls`+f.where+` GROUP BY inbox`, f.args...)
	return counts, err
}

// Due lists the calls that the gate's upkeep must look at.
func (s *Store) Due(ctx context.Context, limit int) ([]*ledger.Call, error) {
	return all(s.reader(ctx), scanCall, selectEvidence+` WHERE node = ? UNION ALL `+selectEvidence+` WHERE due <= ? LIMIT ?`,
		ledger.Orphaned, s.Now().UnixMilli(), limit)
}

func (b *batch) writeCall(call *ledger.Call) error {
	if callNumber(call.ID) == 0 {
		return fmt.Errorf("%q is not a call id from NewID", call.ID)
	}
	b.pipe.saw(call)
	bare := *call
	bare.Arguments, bare.Result = nil, nil
	body, err := marshalRow(&bare)
	if err != nil {
		return err
	}
	var inbox, joinable, wrote any
	if call.Status.NeedsPerson() {
		inbox = string(call.Status)
	}
	if call.Joinable {
		joinable = call.Fingerprint
		b.s.joinable.add(call.Fingerprint)
	} else if b.pipe != nil && call.Node != 0 && call.Risk != policy.Read {
		joinable = heldMark + call.Fingerprint
	}
	if call.Wrote {
		wrote = 1
	}
	args := []any{
		inbox, null(call.Key), joinable, null(call.Node), null(millis(call.Due)), wrote,
		string(body), nullBytes(call.Arguments), nullBytes(call.Evidence), nullBytes(call.Result), callNumber(call.ID),
	}
	// Only a call that has been in an inbox has an expiry or a settlement.
	if inbox != nil || !call.Expires.IsZero() || call.Settled != nil || call.Stored && call.Hosted && !call.Advisory {
		b.signals = append(b.signals, "")
	}
	if call.Stored {
		b.signals = append(b.signals, call.ID)
		_, err = b.exec(`UPDATE calls SET inbox = ?, idempotency = ?, joinable = ?, node = ?, due = ?, wrote = ?,
			body = ?, arguments = ?, evidence = ?, result = ? WHERE id = ?`, args...)
		return err
	}
	_, err = b.exec(`INSERT INTO calls (inbox, idempotency, joinable, node, due, wrote, body, arguments, evidence, result, id, run, tenant, person)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`, append(args, ledger.Root(call.Run), text(call.Caller.Tenant), text(call.Caller.User))...)
	return err
}
