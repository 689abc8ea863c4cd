package audit

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// ErrBroken is wrapped by every error that reports a changed log.
var ErrBroken = errors.New("the audit log has been changed")

// A Hash links a record to all before it in its chain.
type Hash [sha256.Size]byte

// MarshalText returns the hash in hex.
func (h Hash) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h[:]), nil }

// UnmarshalText reads what MarshalText wrote.
func (h *Hash) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(h)) {
		return errors.New("a hash has 64 hex digits")
	}
	_, err := hex.Decode(h[:], text)
	return err
}

// A Head is a position in one chain. Each node writes a chain of its own, which
// starts at Seq 0 with the zero Hash.
type Head struct {
	Chain int64 `json:"chain"`
	Seq   int64 `json:"seq"`
	Hash  Hash  `json:"hash"`
}

// Next returns the head after a record with this body: SHA-256 of the previous
// hash, the chain and the sequence number (8 bytes each, big-endian), and the
// body.
func (h Head) Next(body []byte) Head {
	h.Seq++
	var prefix [sha256.Size + 16]byte
	copy(prefix[:], h.Hash[:])
	binary.BigEndian.PutUint64(prefix[sha256.Size:], uint64(h.Chain))
	binary.BigEndian.PutUint64(prefix[sha256.Size+8:], uint64(h.Seq))
	digest := sha256.New()
	digest.Write(prefix[:])
	digest.Write(body)
	digest.Sum(h.Hash[:0])
	return h
}

// A Link is an encoded [Entry] at its place in a chain.
type Link struct {
	Head
	// Cursor orders the links of all chains, for paging. It is not hashed.
	Cursor int64
	Body   []byte
}

// AppendJSON appends the link as one JSON object: chain, seq and hash, then the
// members of the body exactly as they were hashed.
func (l Link) AppendJSON(dst []byte) []byte {
	dst = fmt.Appendf(dst, `{"chain":%d,"seq":%d,"hash":"%x",`, l.Chain, l.Seq, l.Hash[:])
	return append(dst, l.Body[min(1, len(l.Body)):]...)
}

// A Verifier checks links in the order in which each chain was written.
type Verifier struct {
	at map[int64]Head
	// Records counts the links that have passed.
	Records int64
}

// NewVerifier starts each chain at its base: the head before its oldest kept
// record.
func NewVerifier(bases []Head) *Verifier {
	v := &Verifier{at: map[int64]Head{}}
	for _, base := range bases {
		v.at[base.Chain] = base
	}
	return v
}

// Add checks that the link follows the last one of its chain.
func (v *Verifier) Add(l Link) error {
	at, ok := v.at[l.Chain]
	if !ok {
		return fmt.Errorf("%w: record %d belongs to chain %d, which no node wrote", ErrBroken, l.Seq, l.Chain)
	}
	next := at.Next(l.Body)
	if l.Seq != next.Seq {
		return fmt.Errorf("%w: chain %d has record %d where record %d belongs", ErrBroken, l.Chain, l.Seq, next.Seq)
	}
	if l.Hash != next.Hash {
		return fmt.Errorf("%w: record %d of chain %d does not match its hash", ErrBroken, l.Seq, l.Chain)
	}
	v.at[l.Chain] = next
	v.Records++
	return nil
}

// End checks that each chain has ended at its recorded head.
func (v *Verifier) End(heads []Head) error {
	for _, head := range heads {
		if at := v.at[head.Chain]; at != head {
			return fmt.Errorf("%w: chain %d should end at record %d with hash %x, but ends at record %d with hash %x",
				ErrBroken, head.Chain, head.Seq, head.Hash[:6], at.Seq, at.Hash[:6])
		}
	}
	return nil
}

// Heads returns how far each chain has been checked.
func (v *Verifier) Heads() []Head {
	heads := make([]Head, 0, len(v.at))
	for _, chain := range slices.Sorted(maps.Keys(v.at)) {
		heads = append(heads, v.at[chain])
	}
	return heads
}
