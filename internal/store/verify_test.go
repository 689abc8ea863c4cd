package store

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/internal/audit"
)

// rewind cuts the log after a record, as someone would who knows its format.
func rewind(t *testing.T, s *Store, seq string) {
	for _, statement := range []string{
		`UPDATE nodes SET seq = ` + seq + `, hash = (SELECT hash FROM audit WHERE seq = ` + seq + `) WHERE seq > 0`,
		`DELETE FROM audit WHERE seq > ` + seq,
	} {
		must(s.db.ExecContext(t.Context(), statement))
	}
	check(t, s.submit(&step{exec: func(*batch) error { s.head = nil; return nil }}))
}

func wantBroken(t *testing.T, what string, err error) {
	t.Helper()
	if !errors.Is(err, audit.ErrBroken) {
		t.Errorf("%s gave %v", what, err)
	}
}

func second[T any](_ T, err error) error { return err }

func TestACheckpointShowsALogThatWasCutOrRewrittenWithItsHashes(t *testing.T) {
	everyDatabase(t, func(t *testing.T, open opener) {
		ctx, s := t.Context(), open(Options{})
		logEntries(t, s, 5, nil)
		checkpoint := must(s.Checkpoint(ctx))
		logEntries(t, s, 1, nil)
		must(s.Verify(ctx, checkpoint))

		rewind(t, s, "3")
		must(s.Verify(ctx))
		wantBroken(t, "a cut log", second(s.Verify(ctx, checkpoint)))
		logEntries(t, s, 9, nil)
		must(s.Verify(ctx))
		wantBroken(t, "a rewritten log", second(s.Verify(ctx, checkpoint)))

		checkpoint.Heads = must(s.Heads(ctx))
		wantBroken(t, "a changed checkpoint", second(s.Verify(ctx, checkpoint)))
		stranger := &Store{key: make([]byte, keyBytes)}
		wantBroken(t, "another's checkpoint", second(s.Verify(ctx, audit.Sign(stranger.signingKey(), audit.KindHeads, s.Now(), checkpoint.Heads))))
	})
}

func TestTheKeptCheckpointIsNotRenewedOverAChangedLog(t *testing.T) {
	everyDatabase(t, func(t *testing.T, open opener) {
		ctx, s := t.Context(), open(Options{Checkpoint: filepath.Join(t.TempDir(), "checkpoint.json")})
		for range 2 {
			logEntries(t, s, 3, nil)
			check(t, s.KeepCheckpoint(ctx))
		}
		if v := must(s.Verify(ctx)); v.Checkpoints != 1 {
			t.Errorf("%+v", v)
		}
		rewind(t, s, "4")
		logEntries(t, s, 9, nil)
		wantBroken(t, "renewing", s.KeepCheckpoint(ctx))
		wantBroken(t, "verifying", second(s.Verify(ctx)))
	})
}

const day = 24 * time.Hour

func logAged(t *testing.T, s *Store, n int, age time.Duration) {
	logEntries(t, s, n, func(_ int, e *audit.Entry) { e.Time = e.Time.Add(-age) })
}

func TestRetentionLeavesALogThatVerifies(t *testing.T) {
	everyDatabase(t, func(t *testing.T, open opener) {
		ctx, s := t.Context(), open(Options{})
		logAged(t, s, pruneStep, 9*day)
		old := audit.Sign(s.signingKey(), audit.KindHeads, s.Now().Add(-9*day), must(s.Heads(ctx)))
		check(t, s.Close())
		s = open(Options{})
		logAged(t, s, 20, 8*day)
		logAged(t, s, 3, day)
		recent := must(s.Checkpoint(ctx))
		must(s.Totals(ctx, "", time.Time{}))

		if n := must(s.Prune(ctx, Retention{})); n != (Pruned{}) {
			t.Errorf("the default removed %+v", n)
		}
		n := must(s.Prune(ctx, Retention{Log: 7 * day}))
		v := must(s.Verify(ctx, old, recent))
		if n.Records != pruneStep+20 || v.Records != 4 || v.Cut.IsZero() {
			t.Errorf("removed %+v, and left %+v", n, v)
		}
		if oldest := must(s.Totals(ctx, "", time.Time{}))[0]; oldest.Value != 3 {
			t.Errorf("the oldest tally is %+v", oldest)
		}

		must(s.db.ExecContext(ctx, `UPDATE nodes SET base_seq = seq, base_hash = hash`))
		must(s.db.ExecContext(ctx, `DELETE FROM audit`))
		wantBroken(t, "a cut made to look like retention", second(s.Verify(ctx)))

		// Whoever has the key can sign that cut, but a checkpoint from after its time shows it.
		forged := must(marshal(audit.Sign(s.signingKey(), audit.KindCut, v.Cut, begun(must(s.Heads(ctx))))))
		must(s.db.ExecContext(ctx, s.dialect.rewrite(putSetting), cutSetting, forged))
		must(s.Verify(ctx, old))
		wantBroken(t, "a backdated cut", second(s.Verify(ctx, recent)))
	})
}

func TestRetentionKeepsTheEvidenceOfAChange(t *testing.T) {
	everyDatabase(t, func(t *testing.T, open opener) {
		s := open(Options{})
		logAged(t, s, 5, 9*day)
		must(s.db.ExecContext(t.Context(), `UPDATE audit SET body = REPLACE(body, 'entry-2', 'entry-x')`))
		wantBroken(t, "pruning", second(s.Prune(t.Context(), Retention{Log: day})))
		wantBroken(t, "verifying", second(s.Verify(t.Context())))
	})
}
