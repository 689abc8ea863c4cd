package strictjson

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unsafe"
)

// A summer feeds a hash with a tag, a length and the content of each value, so
// that no two values share an encoding.
type summer struct {
	hash    hash.Hash
	pending []byte
}

const summerBuffer = 1024

var summers = sync.Pool{New: func() any {
	return &summer{hash: sha256.New(), pending: make([]byte, 0, 2*summerBuffer)}
}}

// Sum returns the SHA-256 of a value that [Value] decoded. Key order, escapes
// and the spelling of numbers (1.0 and 1) do not change it; all else does. Go's
// own integers and floats count as the numbers they print as.
func Sum(v any) (sum [32]byte) {
	s, _ := summers.Get().(*summer)
	defer summers.Put(s)
	s.hash.Reset()
	s.value(v)
	s.flush()
	copy(sum[:], s.hash.Sum(s.pending))
	return sum
}

func (s *summer) flush() {
	s.hash.Write(s.pending)
	s.pending = s.pending[:0]
}

func (s *summer) head(tag byte, n int) {
	if len(s.pending) >= summerBuffer {
		s.flush()
	}
	s.pending = binary.AppendVarint(append(s.pending, tag), int64(n))
}

func (s *summer) text(tag byte, text string) {
	s.head(tag, len(text))
	if len(text) < summerBuffer {
		s.pending = append(s.pending, text...)
		return
	}
	s.flush()
	s.hash.Write(unsafe.Slice(unsafe.StringData(text), len(text))) // A hash only reads.
}

func (s *summer) value(v any) {
	switch v := v.(type) {
	case nil:
		s.head('z', 0)
	case bool:
		s.text('b', strconv.FormatBool(v))
	case string:
		s.text('s', v)
	case json.Number:
		s.number(string(v))
	case int, int64, uint64, float64:
		s.number(fmt.Sprint(v))
	case []any:
		s.head('a', len(v))
		for _, element := range v {
			s.value(element)
		}
	case map[string]any:
		s.head('o', len(v))
		names := make([]string, 0, 8)
		for name := range v {
			names = append(names, name)
		}
		slices.Sort(names)
		for _, name := range names {
			s.text('s', name)
			s.value(v[name])
		}
	default:
		s.text('?', fmt.Sprintf("%#v", v))
	}
}

// number writes a sign, the significant digits and a power of ten.
func (s *summer) number(n string) {
	sign, exponent := byte('+'), 0
	if rest, ok := strings.CutPrefix(n, "-"); ok {
		sign, n = '-', rest
	}
	if i := strings.IndexAny(n, "eE"); i >= 0 {
		exponent, _ = strconv.Atoi(n[i+1:])
		n = n[:i]
	}
	whole, fraction, _ := strings.Cut(n, ".")
	all := strings.TrimLeft(whole+fraction, "0")
	digits := strings.TrimRight(all, "0")
	if digits == "" {
		s.head('0', 0)
		return
	}
	s.text(sign, digits)
	s.head('e', exponent-len(fraction)+len(all)-len(digits))
}
