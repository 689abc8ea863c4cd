package store

import (
	"context"
	"crypto/ed25519"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/state"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

// A Verified is the result of checking a whole log.
type Verified struct {
	Records int64        `json:"records"`
	Heads   []audit.Head `json:"heads"`
	// Checkpoints counts those that the log was held against, and Outlived those
	// of them that name records which retention has removed.
	Checkpoints int `json:"checkpoints"`
	Outlived    int `json:"outlived,omitzero"`
	// Cut is the time before which retention has removed records.
	Cut time.Time `json:"cut,omitzero"`
}

// Verify checks every kept record against its chain, and the chains against
// these checkpoints and the one in Options.Checkpoint. If the log has been
// changed, the error wraps [audit.ErrBroken] and says where.
func (s *Store) Verify(ctx context.Context, checkpoints ...audit.Checkpoint) (v Verified, err error) {
	kept, err := s.kept() // before the log is read, which must not be the older of the two
	if err != nil {
		return v, err
	}
	err = s.whole(ctx, true, func(t session) error {
		v, err = s.verify(t.query, slices.Concat(checkpoints, kept))
		return err
	})
	return v, err
}

func (s *Store) verify(q querier, checkpoints []audit.Checkpoint) (v Verified, err error) {
	bases, cut, err := s.bases(q)
	if err != nil {
		return v, err
	}
	if v.Heads, err = all(q, scanHead, selectHeads); err != nil {
		return v, err
	}
	v.Cut, v.Checkpoints = cut, len(checkpoints)
	awaited := map[audit.Head]*audit.Checkpoint{}
	for i, c := range checkpoints {
		heads, outlived, err := s.expected(c, bases, cut)
		if err != nil {
			return v, err
		}
		if outlived {
			v.Outlived++
		}
		for _, head := range heads {
			awaited[head] = &checkpoints[i]
		}
	}

	verifier := audit.NewVerifier(bases)
	err = walk(q, verifier, func(link audit.Link, _ filing) bool {
		delete(awaited, link.Head)
		return true
	}, selectLinks+` ORDER BY id`)
	if v.Records = verifier.Records; err == nil {
		err = verifier.End(v.Heads)
	}
	if err != nil {
		return v, err
	}
	for head, c := range awaited {
		return v, lost(*c, head)
	}
	return v, nil
}

// walk checks each record that a query lists, until take refuses one.
func walk(q querier, verifier *audit.Verifier, take func(audit.Link, filing) bool, query string, args ...any) error {
	var broken error
	err := q.each(func(rows *sql.Rows) error {
		link, filed, err := scanLink(rows)
		if err != nil {
			return err
		}
		if !take(link, filed) {
			return errEnough
		}
		if broken = verifier.Add(link); broken == nil && filingOf(link.Body) != filed {
			broken = fmt.Errorf("%w: record %d of chain %d is filed under another tenant or time", audit.ErrBroken, link.Seq, link.Chain)
		}
		if broken != nil {
			return errEnough
		}
		return nil
	}, query, args...)
	return errors.Join(err, broken)
}

func filingOf(body []byte) filing {
	members, _ := strictjson.Reopen(body) // its hash shows that we wrote it
	at, _ := time.Parse(time.RFC3339, members.Text("time"))
	return filing{tenant: members.Text("tenant"), at: at.UnixMilli()}
}

func lost(c audit.Checkpoint, head audit.Head) error {
	return fmt.Errorf("%w: it was cut or rewritten, since it no longer has record %d of chain %d as %s has it", audit.ErrBroken, head.Seq, head.Chain, c)
}

// bases returns where each chain begins, and the time before which retention
// has removed records. Only its signed word lets a chain begin past its start.
func (s *Store) bases(q querier) ([]audit.Head, time.Time, error) {
	bases, err := all(q, scanHead, `SELECT id, base_seq, base_hash FROM nodes ORDER BY id`)
	signed, errCut := q.setting(cutSetting)
	if err = errors.Join(err, errCut); err != nil {
		return nil, time.Time{}, err
	}
	var cut audit.Checkpoint
	if signed != nil {
		_ = json.Unmarshal(signed, &cut) // a damaged one fails its check
		if err := cut.Check(audit.KindCut, s.publicKey()); err != nil {
			return nil, time.Time{}, err
		}
	}
	if !slices.Equal(begun(bases), cut.Heads) {
		return nil, time.Time{}, fmt.Errorf("%w: its oldest records were removed, and not by retention", audit.ErrBroken)
	}
	return bases, cut.Time, nil
}

// begun leaves out the heads that are at the start of their chains.
func begun(heads []audit.Head) []audit.Head {
	return slices.DeleteFunc(slices.Clone(heads), func(h audit.Head) bool { return h == audit.Head{Chain: h.Chain} })
}

// expected returns the records that a checkpoint says the log must have, and
// whether retention has gone past others.
func (s *Store) expected(c audit.Checkpoint, bases []audit.Head, cut time.Time) (heads []audit.Head, outlived bool, err error) {
	if err := c.Check(audit.KindHeads, s.publicKey()); err != nil {
		return nil, false, err
	}
	for _, head := range c.Heads {
		var base audit.Head
		if i, ok := slices.BinarySearchFunc(bases, head.Chain, func(h audit.Head, chain int64) int { return int(h.Chain - chain) }); ok {
			base = bases[i]
		}
		switch {
		case base == head:
		case base.Seq > head.Seq && c.Time.Before(cut.Add(time.Minute)): // a record bears a time from just before its commit
			outlived = true
		default:
			heads = append(heads, head)
		}
	}
	return heads, outlived, nil
}

func (s *Store) signingKey() ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(derive(s.key, "checkpoints"))
}

// publicKey is nil for a reader that lacks the store's key.
func (s *Store) publicKey() ed25519.PublicKey {
	if s.key == nil {
		return nil
	}
	return s.signingKey().Public().(ed25519.PublicKey)
}

var errNoKey = errors.New("this needs the store's key: set database_key, or run it as the user who owns the state folder")

// Checkpoint signs where the chains end now.
func (s *Store) Checkpoint(ctx context.Context) (audit.Checkpoint, error) {
	if s.key == nil {
		return audit.Checkpoint{}, errNoKey
	}
	now := s.Now()
	heads, err := s.Heads(ctx)
	if err == nil && !s.opts.ReadOnly && s.shared == nil {
		// A loss of power must not take records that a checkpoint names.
		err = s.submit(&step{exec: (*batch).flush})
	}
	return audit.Sign(s.signingKey(), audit.KindHeads, now, begun(heads)), err
}

// kept returns the checkpoint in Options.Checkpoint, if there is one.
func (s *Store) kept() ([]audit.Checkpoint, error) {
	file, err := os.Open(s.opts.Checkpoint)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	kept, err := audit.ReadCheckpoints(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	return kept, nil
}

// KeepCheckpoint brings the checkpoint in Options.Checkpoint up to date. If the
// log has lost what the old one names, that one stays as the evidence, and the
// error wraps [audit.ErrBroken].
func (s *Store) KeepCheckpoint(ctx context.Context) error {
	kept, err := s.kept()
	if err != nil {
		return err
	}
	next, err := s.Checkpoint(ctx)
	if err != nil || len(next.Heads) == 0 && kept == nil {
		return err
	}
	for _, old := range kept {
		if slices.Equal(old.Heads, next.Heads) {
			return nil
		}
		if err := s.whole(ctx, true, func(t session) error { return s.extends(t.query, old, next.Heads) }); err != nil {
			return err
		}
	}
	line, err := json.Marshal(next)
	if err != nil {
		return err
	}
	return state.WriteFile(s.opts.Checkpoint, append(line, '\n'))
}

// extends checks that the chains which have moved since a checkpoint still have
// its records. It reads back only as far as those.
func (s *Store) extends(q querier, old audit.Checkpoint, now []audit.Head) error {
	bases, cut, err := s.bases(q)
	if err != nil {
		return err
	}
	heads, _, err := s.expected(old, bases, cut)
	for _, head := range heads {
		if slices.Contains(now, head) {
			continue
		}
		found, err := first(all(q, scanHead, `SELECT chain, seq, hash FROM audit WHERE chain = ? AND seq <= ? ORDER BY id DESC LIMIT 1`, head.Chain, head.Seq))
		if err != nil {
			return err
		}
		if found != head {
			return lost(old, head)
		}
	}
	return err
}
