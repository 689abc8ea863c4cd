package store

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/ledger"
)

// outagePatience is how long steps wait for a database that has gone, as in a
// restart. After that each batch gets one try, so that callers hear at once.
const outagePatience = 5 * time.Second

// A pipe is what a batch keeps to spare round trips. Most batches take three:
// to lock and read, to read the stop switches, and to write and commit.
type pipe struct {
	// pending are writes that have yet to be sent. Any read sends them first.
	pending []Statement
	wrote   bool
	// unused names the locks that no call has as its key, or as a fingerprint
	// that is joinable or held by another node.
	unused map[string]bool
	// held are the calls that the batch gives to this node.
	held []int64
}

// A doubt is a transaction whose COMMIT was sent and not answered.
type doubt struct {
	batch int64
	held  []int64
	// abandoned says that its callers were told that it failed.
	abandoned bool
}

// lacks reports that no call has this key or joinable fingerprint. False says
// nothing.
func (p *pipe) lacks(name string) bool { return p != nil && p.unused[name] }

// saw notes a call that the batch writes.
func (p *pipe) saw(call *ledger.Call) {
	if p == nil {
		return
	}
	if delete(p.unused, call.Key); call.Joinable {
		delete(p.unused, call.Fingerprint)
	}
	if call.Node > 0 {
		p.held = append(p.held, callNumber(call.ID))
	}
}

func (d *postgres) queue(b *batch, query string, args ...any) {
	args = slices.Clone(args)
	for i, arg := range args {
		if data, ok := arg.([]byte); ok {
			args[i] = bytes.Clone(data) // its owner may reuse it
		}
	}
	b.pipe.pending, b.pipe.wrote = append(b.pipe.pending, Statement{Query: d.rewrite(query), Args: args}), true
}

func (d *postgres) flush(b *batch, more ...Statement) error {
	statements := slices.Concat(b.pipe.pending, more)
	if b.pipe.pending = nil; len(statements) == 0 {
		return nil
	}
	return d.send(b.ctx, statements...)
}

func (d *postgres) send(ctx context.Context, statements ...Statement) error {
	if err := d.s.writer.connect(ctx); err != nil {
		return err
	}
	return d.driver.Send(ctx, d.s.writer.conn, statements)
}

// opening starts a transaction that holds this node's own lock. While it does,
// nobody can declare the node dead, and no earlier transaction of the node is
// still open. A node that freezes loses its locks before those who wait give up.
func (d *postgres) opening(rest ...Statement) []Statement {
	return append([]Statement{
		{Query: `BEGIN ISOLATION LEVEL READ COMMITTED`},
		{Query: `SELECT set_config('idle_in_transaction_session_timeout', '5s', true), set_config('lock_timeout', '10s', true)`},
		{Query: `SELECT pg_advisory_xact_lock($1, $2)`, Args: []any{d.space, d.s.Node()}},
	}, rest...)
}

// begin takes the batch's locks, in an order that all nodes share, and reads
// what they name.
func (d *postgres) begin(b *batch) error {
	keys, names, held := make([]int64, len(b.locks)), make([]string, len(b.locks)), make([]string, len(b.locks))
	for i, name := range b.locks {
		sum := fnv.New64a()
		sum.Write([]byte(name))
		keys[i], names[i] = int64(sum.Sum64())^int64(d.space), text(name)
		b.pipe.unused[names[i]], held[i] = true, heldMark+names[i]
	}
	slices.Sort(keys)
	var head *audit.Head
	err := d.send(b.ctx, d.opening(
		Statement{Query: `SELECT COUNT(pg_advisory_xact_lock(key)) FROM unnest($1::bigint[]) AS key`, Args: []any{keys}},
		Statement{Query: `SELECT id, seq, hash FROM nodes WHERE id = $1 AND alive = 1`, Args: []any{d.s.Node()}, Row: func(scan func(...any) error) error {
			var hash []byte
			head = new(audit.Head)
			err := scan(&head.Chain, &head.Seq, &hash)
			copy(head.Hash[:], hash)
			return err
		}},
		Statement{Query: `SELECT id, active, body FROM runs WHERE id = ANY($1)`, Args: []any{names}, Row: func(scan func(...any) error) error {
			var id string
			var body []byte
			run := cachedRun{RunState: new(ledger.RunState)}
			err := scan(&id, &run.listed, &body)
			// A damaged run fails the step that reads it, and no other.
			if _, written := b.runs[id]; err == nil && !written && unmarshal(body, run.RunState) == nil {
				b.runs[id] = run
			}
			return err
		}},
		Statement{
			Query: `SELECT idempotency FROM calls WHERE idempotency = ANY($1) UNION ALL SELECT joinable FROM calls WHERE joinable = ANY($1)
				UNION ALL SELECT substr(joinable, 2) FROM calls WHERE joinable = ANY($2) AND node <> $3`,
			Args: []any{names, held, d.s.Node()}, Row: func(scan func(...any) error) error {
				var name string
				err := scan(&name)
				delete(b.pipe.unused, name)
				return err
			}},
	)...)
	if d.s.head = head; err == nil && head == nil {
		return errFenced
	}
	return err
}

// commit sends the batch's writes with its COMMIT. That is always synchronous:
// other nodes act on what they read.
func (d *postgres) commit(b *batch) error {
	if b.pipe.wrote {
		d.batches++
		d.queue(b, `UPDATE nodes SET batch = ? WHERE id = ?`, d.batches, d.s.Node())
		d.announce(b)
		d.doubt = &doubt{batch: d.batches, held: b.pipe.held}
	}
	err := d.flush(b, Statement{Query: `COMMIT`})
	if err == nil {
		d.doubt = nil
	}
	return err
}

// resolve learns whether the transaction in doubt committed. If it did and was
// abandoned, nobody will run the calls that it claimed, so they are orphaned.
func (d *postgres) resolve() (committed bool, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), databaseWait)
	defer cancel()
	const last = `SELECT 1 FROM nodes WHERE id = $1 AND batch = $2`
	var orphans []int64
	if d.doubt.abandoned {
		orphans = d.doubt.held
	}
	err = d.send(ctx, d.opening(
		Statement{Query: last, Args: []any{d.s.Node(), d.doubt.batch}, Row: func(func(...any) error) error {
			committed = true
			return nil
		}},
		Statement{
			Query: `UPDATE calls SET node = $3 WHERE id = ANY($4) AND node = $1 AND EXISTS (` + last + `)`,
			Args:  []any{d.s.Node(), d.doubt.batch, ledger.Orphaned, orphans},
		},
		Statement{Query: `COMMIT`},
	)...)
	if err != nil {
		d.s.writer.disconnect()
		return false, err
	}
	d.doubt = nil
	return committed, nil
}

// transact runs steps as one transaction, and sets the error of each. It runs
// them again only when it knows that they have not committed.
func (d *postgres) transact(steps []*step) {
	err := d.persevere(steps)
	if err == nil {
		return
	}
	if d.doubt != nil {
		d.doubt.abandoned = true
	} else if _, refused := errors.AsType[refusal](err); refused && len(steps) > 1 {
		// What the database refuses of one step must not fail the others.
		d.transact(steps[:len(steps)/2])
		d.transact(steps[len(steps)/2:])
		return
	}
	for _, st := range steps {
		st.err = fmt.Errorf("write to the store: %w", err)
	}
}

// A refusal is an error that the same statements would meet again.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

func (d *postgres) persevere(steps []*step) error {
	// last is the latest try, and failure why it failed.
	var last *batch
	var failure error
	for began, wait := time.Now(), time.Millisecond; ; wait = min(4*wait, 200*time.Millisecond) {
		var committed bool
		var err error
		if d.doubt != nil {
			mine := !d.doubt.abandoned
			committed, err = d.resolve()
			committed = committed && mine
		}
		if err == nil && !committed {
			if _, refused := errors.AsType[refusal](failure); refused {
				return failure
			}
			last, failure = d.try(steps)
			committed, err = failure == nil, failure
		}
		if committed {
			if last.begun {
				d.down = time.Time{}
			}
			last.publish()
			return nil
		}
		if _, refused := errors.AsType[refusal](err); refused {
			d.down = time.Time{}
			continue
		}
		if d.down.IsZero() || began.Sub(d.failed) > time.Minute {
			d.down = began
		}
		d.failed = time.Now()
		// A second try is always due: the first may only have found an old connection dead.
		if time.Since(d.down) > outagePatience && (wait > time.Millisecond || time.Since(began) > outagePatience) {
			return err
		}
		time.Sleep(wait)
	}
}

// try runs steps once.
func (d *postgres) try(steps []*step) (*batch, error) {
	ctx, cancel := context.WithTimeout(context.Background(), databaseWait)
	defer cancel()
	b := newBatch(d.s, steps)
	b.ctx, b.pipe = ctx, &pipe{unused: make(map[string]bool, len(b.locks))}
	err := b.run(steps)
	if err == nil {
		return b, nil
	}
	if !errors.Is(err, errFenced) && lasting(ctx, err, d.s.writer.conn) {
		err = refusal{err}
	}
	d.s.writer.disconnect()
	if errors.Is(err, errFenced) {
		err = errors.Join(err, d.rejoin(ctx))
	}
	return b, err
}

// lasting reports whether an error lies with a batch's statements, and not with
// the connection, a deadlock or the state of the server.
func lasting(ctx context.Context, err error, conn *sql.Conn) bool {
	var coded interface{ SQLState() string }
	if !errors.As(err, &coded) {
		return conn != nil && conn.PingContext(ctx) == nil
	}
	// Bad data, a constraint, a limit, or more locks than the server has room for.
	return slices.ContainsFunc([]string{"22", "23", "54", "53200"}, func(class string) bool { return strings.HasPrefix(coded.SQLState(), class) })
}
