package audit

import (
	"crypto/ed25519"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The kinds of Checkpoint.
const (
	// KindHeads says where the chains ended at a time.
	KindHeads = "heads"
	// KindCut says where they begin, once retention has removed the records from
	// before a time.
	KindCut = "cut"
)

// A Checkpoint is a signed statement of a place in each chain. Kept out of the
// store's reach, it shows a log that was later cut or rewritten, hashes and all.
type Checkpoint struct {
	Kind  string    `json:"kind"`
	Time  time.Time `json:"time"`
	Heads []Head    `json:"heads"`
	// Key is the Ed25519 public key that made the Signature.
	Key       []byte `json:"key"`
	Signature []byte `json:"signature"`
}

// Sign returns a checkpoint. Its time is cut to the millisecond.
func Sign(key ed25519.PrivateKey, kind string, at time.Time, heads []Head) Checkpoint {
	c := Checkpoint{Kind: kind, Time: at.UTC().Truncate(time.Millisecond), Heads: heads, Key: key.Public().(ed25519.PublicKey)}
	c.Signature = ed25519.Sign(key, c.message())
	return c
}

func (c Checkpoint) message() []byte {
	m := binary.BigEndian.AppendUint64([]byte("countersign "+c.Kind+"\n"), uint64(c.Time.UnixMilli()))
	for _, head := range c.Heads {
		m = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(m, uint64(head.Chain)), uint64(head.Seq))
		m = append(m, head.Hash[:]...)
	}
	return m
}

func (c Checkpoint) String() string { return "the checkpoint of " + c.Time.Format(time.RFC3339) }

// Check returns an error that wraps ErrBroken unless the checkpoint is of this
// kind and is as it was signed, by key if that is not nil.
func (c Checkpoint) Check(kind string, key ed25519.PublicKey) error {
	if c.Kind != kind || len(c.Key) != ed25519.PublicKeySize || !ed25519.Verify(c.Key, c.message(), c.Signature) {
		return fmt.Errorf("%w, or a checkpoint has: %s does not match its signature", ErrBroken, c)
	}
	if key != nil && !key.Equal(ed25519.PublicKey(c.Key)) {
		return fmt.Errorf("%w, or the store replaced: %s was signed with another key than the store's", ErrBroken, c)
	}
	return nil
}

// ReadCheckpoints reads one or more checkpoints, each a JSON object.
func ReadCheckpoints(r io.Reader) ([]Checkpoint, error) {
	var all []Checkpoint
	for decoder := json.NewDecoder(transform.NewReader(r, unicode.BOMOverride(transform.Nop))); ; {
		var c Checkpoint
		err := decoder.Decode(&c)
		if errors.Is(err, io.EOF) && len(all) > 0 {
			return all, nil
		}
		if errors.Is(err, io.EOF) || err == nil && c.Signature == nil {
			err = errors.New("it is missing, or has no signature")
		}
		if err != nil {
			return nil, fmt.Errorf("checkpoint %d is not what `countersign audit checkpoint` prints: %w", len(all)+1, err)
		}
		all = append(all, c)
	}
}
