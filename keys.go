package countersign

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strings"
)

// joined encodes parts so that no other list of parts encodes the same.
func joined(dst []byte, parts []string) []byte {
	for _, part := range parts {
		dst = append(binary.AppendUvarint(dst, uint64(len(part))), part...)
	}
	return dst
}

// hashOf returns a 128-bit name for a list of strings.
func hashOf(parts ...string) string {
	var buf [256]byte
	sum := sha256.Sum256(joined(buf[:0], parts))
	return hex.EncodeToString(sum[:16])
}

// sign returns a value that only holders of the store's key can compute. The
// first part names its purpose.
func (g *Gate) sign(parts ...string) []byte {
	mac := hmac.New(sha256.New, g.store.Key())
	mac.Write(joined(nil, parts))
	return mac.Sum(nil)
}

func newSealer(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// seal encrypts what a call must keep unscrubbed. It opens only for that call.
func (g *Gate) seal(call string, plain []byte) []byte {
	if plain == nil {
		return nil
	}
	return g.sealer.Seal(nil, nil, plain, []byte(call))
}

func (g *Gate) unseal(call string, sealed []byte) ([]byte, error) {
	if sealed == nil {
		return nil, nil
	}
	plain, err := g.sealer.Open(nil, nil, sealed, []byte(call))
	if err != nil {
		return nil, fmt.Errorf("open the stored arguments of %s, perhaps with another key: %w", call, err)
	}
	return plain, nil
}

// wellFormed reports whether id could be one of ours. Nothing else is sent to
// the store.
func wellFormed(id string) bool {
	return id != "" && len(id) <= 128 && strings.Trim(id, "abcdefghijklmnopqrstuvwxyz0123456789_.") == ""
}
