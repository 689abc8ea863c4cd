// Package scrub masks secrets in JSON and in text: known values in their
// common encodings, and credentials that are recognised by their shape.
//
// One pass looks for short literal anchors, and a matcher runs only around a
// hit, so the cost is linear and clean input is never copied.
package scrub

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"unsafe"
)

// Options configure a [Scrubber].
type Options struct {
	// Key keys the hash in placeholders. If it is empty a random one is used,
	// and a secret's placeholder differs from one Scrubber to the next.
	Key []byte
	// Known maps names to secret values. A value of 8 bytes or more is found
	// anywhere. One of 4 to 7 is found only as a whole word, and only if it is
	// neither a plain word nor a number under 6 digits. The rest are ignored.
	Known map[string]string
	// Exceptions let some pattern matches through.
	Exceptions []Exception
}

// A Scrubber replaces secrets with placeholders. It is immutable and safe for
// concurrent use.
type Scrubber struct {
	key        []byte
	known      func() *knownSet
	exceptions []exception
	tool       string
}

// New returns a Scrubber. Its search tables are built on first use.
func New(opts Options) (*Scrubber, error) {
	s := &Scrubber{key: bytes.Clone(opts.Key)}
	if len(s.key) == 0 {
		s.key = []byte(rand.Text())
	}
	for i, e := range opts.Exceptions {
		compiled, err := e.compile()
		if err != nil {
			return nil, fmt.Errorf("secret exception %d: %w", i+1, err)
		}
		s.exceptions = append(s.exceptions, compiled)
	}
	secrets := secretsOf(opts.Known)
	s.known = sync.OnceValue(func() *knownSet { return newKnownSet(secrets) })
	return s, nil
}

// For returns a Scrubber that also applies the exceptions made for tool.
func (s *Scrubber) For(tool string) *Scrubber {
	for _, e := range s.exceptions {
		if e.covers(tool) != e.covers(s.tool) {
			scoped := *s
			scoped.tool = tool
			return &scoped
		}
	}
	return s
}

// JSON scrubs the strings, keys and numbers of valid JSON and keeps it valid; a
// masked number becomes a string. Other bytes stay as they were. When there is
// nothing to mask it returns raw itself.
func (s *Scrubber) JSON(raw []byte) []byte {
	scrubbed, _, _ := s.scrub(raw, true)
	return scrubbed
}

// Arguments is [Scrubber.JSON] with two more answers: the name of a known value
// that raw carries, if any, and whether raw already held a placeholder. Text
// that only imitates a placeholder does not count.
func (s *Scrubber) Arguments(raw []byte) (scrubbed []byte, known string, placeholder bool) {
	return s.scrub(raw, true)
}

// Text scrubs text of any kind, including JSON that is broken or cut off.
func (s *Scrubber) Text(text string) string {
	// scrub never writes to its input, and returns either that or a new slice.
	scrubbed, _, _ := s.scrub(unsafe.Slice(unsafe.StringData(text), len(text)), false) //nolint:gosec // see above
	return unsafe.String(unsafe.SliceData(scrubbed), len(scrubbed))                    //nolint:gosec // see above
}

// maxPasses bounds rescanning. A mask ends a word, which can expose a token
// that was glued to the masked one.
const maxPasses = 4

func (s *Scrubber) scrub(text []byte, isJSON bool) (scrubbed []byte, known string, placeholder bool) {
	for pass := range maxPasses {
		spans, marked := settle(s.find(text, 0))
		if pass == 0 {
			placeholder = marked
		}
		if isJSON && len(spans) > 0 {
			spans = fitJSON(text, spans)
		}
		if len(spans) == 0 {
			break
		}
		for _, sp := range spans {
			if known == "" && sp.secret != nil {
				known = sp.secret.name
			}
		}
		text = s.mask(text, spans)
	}
	return text, known, placeholder
}

// find returns every match in text, unordered. Stretches where escapes could
// hide one are decoded and searched too, once for each level of nesting.
func (s *Scrubber) find(text []byte, depth int) []span {
	known := s.known()
	spans := s.findPatterns(text, known.find(text))
	if depth == maxDepth {
		return spans
	}
	slices.SortStableFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	for from, next, own := 0, 0, len(spans); ; {
		start, end := known.obscured(text, from)
		if start == end {
			return spans
		}
		// Context is better judged decoded, wherever the stretch holds all of it.
		for ; next < own && spans[next].start < end; next++ {
			if sp := &spans[next]; sp.rank == byContext && (start == 0 || sp.start >= start+maxContext) && sp.end < end {
				sp.end = sp.start
			}
		}
		buffer := buffers.Get().(*[]byte)
		*buffer = unescape((*buffer)[:0], text[start:end])
		inner := s.find(*buffer, depth+1)
		buffers.Put(buffer)
		relocate(inner, text[start:end], start)
		spans = append(spans, inner...)
		from = end
	}
}
