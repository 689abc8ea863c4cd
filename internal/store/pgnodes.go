package store

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/ledger"
)

const (
	// defaultLease is how long a node may be silent before the others take it for
	// dead. It beats ten times in a lease.
	defaultLease = 10 * time.Second
	// nowMillis is the database's clock.
	nowMillis = `(EXTRACT(EPOCH FROM clock_timestamp()) * 1000)::bigint`
)

func (d *postgres) lease() time.Duration { return cmp.Or(d.s.opts.Lease, defaultLease) }

// register starts a new node with a chain of its own.
func (d *postgres) register(ctx context.Context, s *Store) (int64, error) {
	var zero audit.Hash
	for range 1 << nodeBits {
		// Ids hold only the low bits of a node's id, which no live node may share.
		node, err := first(all(s.reader(ctx), scanInt, `INSERT INTO nodes (id, seen, alive, seq, hash, base_seq, base_hash)
			SELECT fresh, `+nowMillis+`, 1, 0, ?, 0, ? FROM nextval(pg_get_serial_sequence('nodes', 'id')) AS fresh
			WHERE NOT EXISTS (SELECT 1 FROM nodes WHERE alive = 1 AND (id - fresh) % ? = 0) RETURNING id`, zero[:], zero[:], 1<<nodeBits))
		if err != nil {
			return 0, err
		}
		if node != 0 {
			_, err = d.beat(ctx, node)
			return node, errors.Join(err, d.orphan(ctx))
		}
	}
	return 0, errors.New("the store has as many live nodes as it can take")
}

// rejoin gives a node that was taken for dead a new identity. The calls that it
// held are unknown until it records their outcomes.
func (d *postgres) rejoin(ctx context.Context) error {
	node, err := d.register(ctx, d.s)
	if node != 0 {
		d.s.opts.Log.Warn("the other nodes took this one for dead; it has joined again", "was", d.s.Node(), "node", node)
		d.s.node.Store(node)
	}
	return err
}

// leave ends this node's membership, so that nobody waits for its lease.
func (d *postgres) leave() error {
	ctx, cancel := context.WithTimeout(context.Background(), outagePatience)
	defer cancel()
	if _, err := d.s.db.ExecContext(ctx, `UPDATE nodes SET alive = 0 WHERE id = $1`, d.s.Node()); err != nil {
		return err
	}
	return d.orphan(ctx)
}

// beat shows that a node lives, and sets its clock by the database's. It reports
// false for a node that has been taken for dead.
func (d *postgres) beat(ctx context.Context, node int64) (alive bool, err error) {
	sent := time.Now()
	seen, err := first(all(d.s.reader(ctx), scanInt, `UPDATE nodes SET seen = `+nowMillis+` WHERE id = ? AND alive = 1 RETURNING seen`, node))
	if seen == 0 {
		return false, err
	}
	// The database read its clock between the question and the answer. Moving no
	// further than that demands keeps a slow answer from shaking ours.
	there := time.UnixMilli(seen)
	least, most := time.Until(there)-time.Millisecond, there.Sub(sent)+time.Millisecond
	d.s.skew.Store(int64(min(max(time.Duration(d.s.skew.Load()), least), most)))
	return true, nil
}

// keepAlive beats, and reaps the nodes that do not. Silence counts only while
// this node has itself been reaching the database: after an outage, every node
// gets a whole lease to come back.
func (d *postgres) keepAlive(ctx context.Context) {
	lease := d.lease()
	steady, last := time.Now(), time.Now()
	for pause(ctx, lease/10) {
		ctx, cancel := context.WithTimeout(ctx, databaseWait)
		alive, err := d.beat(ctx, d.s.Node())
		if !alive || time.Since(last) > lease/2 {
			steady = time.Now()
		}
		last = time.Now()
		// Whatever fails here is tried again at the next beat.
		switch {
		case err != nil:
		case !alive:
			_ = d.s.submit(&step{exec: (*batch).begin}) // which rejoins
		case time.Since(steady) > lease:
			_ = d.reap(ctx)
			fallthrough
		default:
			_ = d.orphan(ctx)
		}
		cancel()
	}
}

// reap declares silent nodes dead. It takes each one's own lock, so that none is
// in a transaction, and its next one finds that it is fenced.
func (d *postgres) reap(ctx context.Context) error {
	dead, err := all(d.s.reader(ctx), scanInt, `WITH silent AS MATERIALIZED (
			SELECT id FROM nodes WHERE alive = 1 AND seen < `+nowMillis+` - ? FOR UPDATE SKIP LOCKED)
		UPDATE nodes SET alive = 0 WHERE id IN (SELECT id FROM silent WHERE pg_try_advisory_xact_lock(?, id::int)) RETURNING id`,
		d.lease().Milliseconds(), d.space)
	for _, node := range dead {
		d.s.opts.Log.Warn("a node has gone silent; the writes that it was running become unknown", "node", node)
	}
	return err
}

// orphan hands the calls of dead nodes to the gate's upkeep. It takes no run's
// lock, so a step may write a dead node back; the next beat mends that.
func (d *postgres) orphan(ctx context.Context) error {
	_, err := d.s.db.ExecContext(ctx, `UPDATE calls SET node = $1 WHERE id IN (SELECT id FROM calls
		WHERE node IS NOT NULL AND node IN (SELECT id FROM nodes WHERE alive = 0) FOR UPDATE SKIP LOCKED)`, ledger.Orphaned)
	return err
}

// attend starts a node's background work, which ends when the store closes.
func (d *postgres) attend() {
	ctx, cancel := context.WithCancel(context.Background())
	for _, work := range []func(context.Context){d.keepAlive, d.listen, d.poll} {
		d.s.stopped.Go(func() { work(ctx) })
	}
	d.s.stopped.Go(func() {
		<-d.s.stop
		cancel()
	})
}

// pause waits, and reports false if ctx ended first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
