package scrub

import (
	"encoding/binary"
	"math/bits"
)

// An index finds many literals of one length, its width, without looking at
// every position. Wherever a literal stands, one of its first stride grams
// starts at a multiple of stride, so only those positions are probed.
type index struct {
	width, stride int
	multiplier    uint64  // hashes a gram: shifted so that the bytes after it drop out
	shift         uint    // leaves a hash that is a position in offsets
	offsets       []uint8 // by hash of a gram: bit n is set if a literal has it at offset n
	heads         []int32 // by hash of a literal: its first entry, counted from 1
	entries       []entry
}

type entry struct {
	key      [2]uint64
	id, next int32
}

const golden = 0x9e3779b97f4a7c15

// newIndex returns an index for grams of up to 8 bytes and a stride of 2, 4 or 8.
// It is to be filled with add and then sealed.
func newIndex(gram, stride int) index {
	unused := 64 - 8*gram
	return index{width: gram + stride - 1, stride: stride, multiplier: (uint64(golden)>>unused | 1) << unused}
}

// add enters the literal that text starts with.
func (x *index) add(text []byte, id int) {
	x.entries = append(x.entries, entry{key: x.key(text), id: int32(id)}) //nolint:gosec // ids count slice elements
}

func (x *index) seal() {
	if len(x.entries) == 0 {
		return
	}
	// A chance hit costs as much as fifty probes, so the table is kept sparse.
	grams := bits.Len(uint(len(x.entries) * x.stride)) //nolint:gosec // positive
	size := min(max(min(grams+8, 17), grams+4), 23)
	x.shift = uint(64 - size) //nolint:gosec // positive
	x.offsets = make([]uint8, 1<<size)
	x.heads = make([]int32, 4<<bits.Len(uint(len(x.entries))))
	for i := range x.entries {
		e := &x.entries[i]
		for n := range x.stride {
			gram := e.key[0]>>(8*n) | e.key[1]<<(64-8*n)
			x.offsets[gram*x.multiplier>>x.shift] |= 1 << n
		}
		head := x.head(e.key)
		e.next, *head = *head, int32(i+1)
	}
}

func (x *index) key(text []byte) [2]uint64 {
	if x.width < 8 {
		return [2]uint64{load(text) & (1<<(8*x.width) - 1)}
	}
	return [2]uint64{load(text), load(text[x.width-8:]) >> (128 - 8*x.width)}
}

func (x *index) head(key [2]uint64) *int32 {
	high, low := bits.Mul64(key[0]^golden, key[1]^golden>>1)
	return &x.heads[(high^low)&uint64(len(x.heads)-1)] //nolint:gosec // positive
}

// load returns the first 8 bytes of text, padded with zeros.
func load(text []byte) uint64 {
	if len(text) >= 8 {
		return binary.LittleEndian.Uint64(text)
	}
	var padded [8]byte
	copy(padded[:], text)
	return binary.LittleEndian.Uint64(padded[:])
}

// scan calls hit for each literal in text, in order of position.
func (x *index) scan(text []byte, hit func(id, at int)) {
	if len(x.entries) == 0 {
		return
	}
	for i := 0; ; i += x.stride {
		if i = x.skip(text, i); i >= len(text) {
			return
		}
		for set := x.offsets[load(text[i:])*x.multiplier>>(x.shift&63)]; set != 0; {
			offset := bits.Len8(set) - 1
			set &^= 1 << offset
			at := i - offset
			if at < 0 || at+x.width > len(text) {
				continue
			}
			key := x.key(text[at:])
			for n := *x.head(key); n != 0; n = x.entries[n-1].next {
				if e := &x.entries[n-1]; e.key == key {
					hit(int(e.id), at)
				}
			}
		}
	}
}

// skip advances i, in strides, over positions whose gram is in no literal.
func (x *index) skip(text []byte, i int) int {
	switch x.stride {
	case 2:
		return skipBy[[2]byte](x, text, i)
	case 4:
		return skipBy[[4]byte](x, text, i)
	default:
		return skipBy[[8]byte](x, text, i)
	}
}

// skipBy is where nearly all scanning time is spent. The stride is the length of
// an array type so that it is a constant, which removes the bounds checks on text.
func skipBy[Stride [2]byte | [4]byte | [8]byte](x *index, text []byte, i int) int {
	var unit Stride
	stride := len(unit)
	offsets, multiplier, shift := x.offsets, x.multiplier, x.shift&63
	for ; i+64 <= len(text); i += 8 * stride {
		block := (*[64]byte)(text[i : i+64])
		probe := func(n int) bool {
			return offsets[binary.LittleEndian.Uint64(block[n*stride:])*multiplier>>shift] != 0
		}
		switch {
		case probe(0):
			return i
		case probe(1):
			return i + stride
		case probe(2):
			return i + 2*stride
		case probe(3):
			return i + 3*stride
		case probe(4):
			return i + 4*stride
		case probe(5):
			return i + 5*stride
		case probe(6):
			return i + 6*stride
		case probe(7):
			return i + 7*stride
		}
	}
	last := max(len(text)-8, 0)
	for ; i < last; i += stride {
		if offsets[binary.LittleEndian.Uint64(text[i:])*multiplier>>shift] != 0 {
			return i
		}
	}
	for rest := load(text[last:]); i < len(text) && offsets[rest>>(8*(i-last))*multiplier>>shift] == 0; {
		i += stride
	}
	return i
}

// rarest returns the offset in text of the literal whose grams should be met
// least often, judging by how common their bytes are in prose and code.
func (x *index) rarest(text []byte) int {
	best, lowest := 0, 0
	for at := 0; at+x.width <= len(text); at++ {
		cost := 0
		for n := range x.stride {
			odds := 1
			for _, c := range text[at+n : at+n+x.width-x.stride+1] {
				odds *= frequency(c)
			}
			cost += odds
		}
		if at == 0 || cost < lowest {
			best, lowest = at, cost
		}
	}
	return best
}

func frequency(c byte) int {
	switch c {
	case ' ', 'e', 't', 'a', 'o', 'i', 'n', 's', 'r':
		return 12
	case 'l', 'c', 'd', 'h', 'u', 'p', 'm', 'f', '-', '.', '"', '\\':
		return 5
	case 'g', 'b', 'y', 'w', 'v', '_', '/', '0', 'E', 'T', 'S', 'A', 'R':
		return 2
	}
	return 1
}
