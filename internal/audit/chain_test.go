package audit

import (
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"slices"
	"testing"
	"time"
)

func TestEveryChangeToAChainIsFound(t *testing.T) {
	base := Head{Chain: 1}
	var links []Link
	head := base
	for _, body := range []string{`{"n":1}`, `{"n":2}`, `{"n":3}`} {
		head = head.Next([]byte(body))
		links = append(links, Link{Head: head, Body: []byte(body)})
	}
	for name, change := range map[string]func([]Link) []Link{
		"none":            func(l []Link) []Link { return l },
		"a body":          func(l []Link) []Link { l[1].Body = []byte(`{}`); return l },
		"a hash":          func(l []Link) []Link { l[1].Hash[0]++; return l },
		"a number":        func(l []Link) []Link { l[1].Seq = 7; return l },
		"a gap":           func(l []Link) []Link { return slices.Delete(l, 1, 2) },
		"a cut end":       func(l []Link) []Link { return l[:2] },
		"a foreign chain": func(l []Link) []Link { return append(l, Link{Head: Head{}.Next(nil)}) },
	} {
		v := NewVerifier([]Head{base})
		var errs []error
		for _, link := range change(slices.Clone(links)) {
			errs = append(errs, v.Add(link))
		}
		if err := errors.Join(append(errs, v.End([]Head{head}))...); errors.Is(err, ErrBroken) != (name != "none") {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if new(Hash).UnmarshalText([]byte("00")) == nil {
		t.Error("a short hash was read")
	}
}

// Logs that are already written, and others' verifiers, depend on these bytes.
func TestAHashCoversAllBeforeItAndItsPlace(t *testing.T) {
	before := Head{Chain: 2, Seq: 4, Hash: Hash{1}}
	want := sha256.Sum256([]byte(string(before.Hash[:]) + "\x00\x00\x00\x00\x00\x00\x00\x02" + "\x00\x00\x00\x00\x00\x00\x00\x05" + "{}"))
	if got := before.Next([]byte("{}")); got != (Head{2, 5, want}) {
		t.Errorf("got %x", got.Hash)
	}
}

func TestACheckpointThatWasChangedOrSignedByAnotherIsRefused(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil)
	_, other, _ := ed25519.GenerateKey(nil)
	sign := func(key ed25519.PrivateKey) Checkpoint { return Sign(key, KindCut, time.Now(), []Head{{Chain: 1}}) }
	moved, keyless := sign(private), sign(private)
	moved.Heads[0].Seq++
	keyless.Key = nil
	for i, c := range []Checkpoint{sign(private), moved, keyless, sign(other)} {
		if err := c.Check(KindCut, public); errors.Is(err, ErrBroken) != (i > 0) {
			t.Errorf("checkpoint %d: got %v", i, err)
		}
	}
}
