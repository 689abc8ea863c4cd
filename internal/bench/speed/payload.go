package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
)

const vocabulary = `the of and to in a is that for it as was with be by on not this are or from at which but have an they
you were their one all we can there been if more when will would who so no report meeting invoice customer schedule
quarter project review budget draft release server request account message folder office travel contract update order
delivery payment summary question answer problem change number people Monday Friday March October Lisbon Nairobi Osaka
key token access before after during because however therefore approved pending attached following regards thanks`

// prose appends one word, and now and then a number or the end of a sentence.
func prose(words []string) func([]byte, *rand.Rand) []byte {
	return func(text []byte, r *rand.Rand) []byte {
		text = append(text, words[r.IntN(len(words))]...)
		switch n := r.IntN(100); {
		case n < 1:
			return append(text, `.\n`...)
		case n < 3:
			return fmt.Appendf(text, " %d ", r.IntN(100000))
		case n < 9:
			return append(text, ". "...)
		case n < 14:
			return append(text, ", "...)
		}
		return append(text, ' ')
	}
}

// A pool hands out texts of one size, each different from all the others, at
// little more than the cost of a copy. They are escaped for a JSON string.
type pool struct {
	text   []byte
	starts []int // where each piece begins, and where the last ends
	size   int
	serial atomic.Int64
}

// newPool makes a pool from pieces that add appends.
func newPool(seed uint64, size int, add func([]byte, *rand.Rand) []byte) *pool {
	p, r := &pool{size: size}, rand.New(rand.NewPCG(seed, uint64(size)))
	for len(p.text) < size+256<<10 {
		p.starts = append(p.starts, len(p.text))
		p.text = add(p.text, r)
	}
	p.starts = append(p.starts, len(p.text))
	return p
}

func (b *bench) prose(size int) *pool {
	return newPool(b.seed, size, prose(strings.Fields(vocabulary)))
}

// append adds the next text to buf.
func (p *pool) append(buf []byte) []byte {
	n := p.serial.Add(1)
	buf = fmt.Appendf(buf, "%d ", n)
	return append(buf, p.cut(n)...)
}

// cut returns whole pieces, from a place that depends on n.
func (p *pool) cut(n int64) []byte {
	from := p.boundary(int(uint64(n) * 7919 % uint64(len(p.text)-p.size-8192)))
	return p.text[from:p.boundary(from+p.size)]
}

func (p *pool) boundary(offset int) int {
	i, _ := slices.BinarySearch(p.starts, offset)
	return p.starts[i]
}

// textArguments returns the echo tools' arguments, with the pool's next text.
func textArguments(texts *pool, to string) []byte {
	if to == "" {
		return fmt.Appendf(nil, `{"text":"%s"}`, texts.append(nil))
	}
	return fmt.Appendf(nil, `{"to":%q,"text":"%s"}`, to, texts.append(nil))
}
