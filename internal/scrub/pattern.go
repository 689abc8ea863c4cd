package scrub

import (
	"slices"
	"strings"
	"sync"
)

// A pattern recognises one kind of secret, starting from a literal anchor.
type pattern struct {
	kind    string
	anchors string // separated by |
	shape   shape
	parts   []part // for a token: what follows the anchor
	lead    part   // and what precedes it, where it stands inside
	random  bool   // the anchor also starts ordinary names, so the rest must look generated
}

// rank puts patterns that fit any vendor's secrets after those that name one.
func (p *pattern) rank() rank {
	if len(p.parts) == 0 || p.shape == namedShape && p.random {
		return byContext
	}
	return byShape
}

// A shape selects the matcher that runs at an anchor.
type shape uint8

const (
	tokenShape shape = iota // the anchor and the parts are the secret
	tailShape               // the parts are
	namedShape              // the anchor is a name, and the parts are its value
	innerShape              // the lead, the anchor and the parts are the secret
	urlShape
	dsnShape
	fieldShape
	envShape
	headerShape
	keyShape
	puttyShape
	placeholderShape
)

// A part is a literal followed by a whole run of min to max characters of a class.
type part struct {
	literal  string
	class    class
	min, max int
}

type anchor struct {
	*pattern
	text   string
	offset int // of the indexed literal in text
}

type patternSet struct {
	index   index
	anchors []anchor
	kinds   map[string]bool // those that a placeholder can name
}

var compiledPatterns = sync.OnceValue(func() *patternSet {
	set := &patternSet{index: newIndex(3, 2), kinds: map[string]bool{}}
	all := append(patterns(), pattern{kind: knownKind, anchors: placeholderPrefix, shape: placeholderShape})
	for i := range all {
		set.kinds[all[i].kind] = true
		for text := range strings.SplitSeq(all[i].anchors, "|") {
			set.add(anchor{pattern: &all[i], text: text})
		}
	}
	set.index.seal()
	return set
})

// add indexes a. One that is a byte too short is entered with each byte that can
// follow it, or, since anything can follow the :// of a URL, precede it.
func (set *patternSet) add(a anchor) {
	id := len(set.anchors)
	switch {
	case len(a.text) >= set.index.width:
		a.offset = set.index.rarest([]byte(a.text))
		set.index.add([]byte(a.text[a.offset:]), id)
	case a.shape == urlShape:
		a.offset = -1
		for _, c := range alnum.members() {
			set.index.add(append([]byte{c}, a.text...), id)
		}
	default:
		for _, c := range a.parts[0].class.members() {
			set.index.add(append([]byte(a.text), c), id)
		}
	}
	set.anchors = append(set.anchors, a)
}

// kinds returns the names of all patterns, sorted.
func kinds() []string {
	var names []string
	for _, p := range patterns() {
		names = append(names, p.kind)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// A matcher holds what one scan remembers so as to read no stretch twice.
type matcher struct {
	text   []byte
	runs   [8]run // the latest long runs
	keyEnd int    // where the last private key ended

	valueEnd, rereads int // where the last assigned value ended, and how many names it held
}

type run struct {
	class      class
	start, end int
}

// findPatterns appends the pattern matches and placeholders in text to spans.
func (s *Scrubber) findPatterns(text []byte, spans []span) []span {
	set, m := compiledPatterns(), matcher{text: text}
	var reached map[*pattern]int // so that matches inside a match cost nothing
	set.index.scan(text, func(id, at int) {
		a := &set.anchors[id]
		if at -= a.offset; !hasAt(text, at, a.text) {
			return
		}
		start, end := m.match(a.pattern, at, at+len(a.text))
		if end <= start || end <= reached[a.pattern] {
			return
		}
		if reached == nil {
			reached = map[*pattern]int{}
		}
		reached[a.pattern] = end
		switch {
		case a.shape == placeholderShape:
			spans = append(spans, span{start: start, end: end, rank: marker})
		case !s.excepted(a.kind, text[start:end]):
			spans = append(spans, span{start: start, end: end, kind: a.kind, value: identity(text[start:end]), rank: a.rank()})
		}
	})
	return spans
}

// match returns the secret that belongs to the anchor text[at:after], or an empty span.
func (m *matcher) match(p *pattern, at, after int) (start, end int) {
	switch p.shape {
	case tokenShape:
		if !startsWord(m.text, at) {
			return 0, 0
		}
		if end = m.parts(p, after); end > 0 && inBlob(m.text, at, after) {
			return 0, 0
		}
		return at, end
	case tailShape:
		return after, m.parts(p, after)
	case namedShape:
		start = valueStart(m.text, after)
		return start, m.parts(p, start)
	case innerShape:
		// A lead of fixed length may follow anything. One that varies must be a whole run.
		start = p.lead.class.start(m.text, at, p.lead.max)
		if at-start < p.lead.min || p.lead.min < p.lead.max && p.lead.class.at(m.text, start-1) {
			return 0, 0
		}
		return start, m.parts(p, after)
	case urlShape:
		return urlPassword(m.text, at)
	case dsnShape:
		return dsnPassword(m.text, at)
	case fieldShape:
		return m.connectionPassword(at, after)
	case envShape:
		return m.envValue(at, after)
	case headerShape:
		return m.credentials(after)
	case keyShape:
		return m.privateKey(at, after)
	case puttyShape:
		return m.puttyKey(after)
	case placeholderShape:
		return at, placeholderEnd(m.text, after, compiledPatterns().kinds)
	}
	return 0, 0
}

// parts returns where p's parts end if they stand at start, or else 0.
func (m *matcher) parts(p *pattern, start int) int {
	if start == 0 {
		return 0
	}
	i := start
	for _, part := range p.parts {
		if !hasAt(m.text, i, part.literal) {
			return 0
		}
		i += len(part.literal)
		end := m.runEnd(part.class, i)
		if end-i < part.min || end-i > part.max {
			return 0
		}
		i = end
	}
	if alnum.at(m.text, i) || p.random && !looksRandom(m.text[start:min(i, start+64)]) {
		return 0
	}
	return dot.start(m.text, i, len("...")) // dots end the sentence
}

// runEnd is set.end, with a memory: a run that is full of anchors is read once.
func (m *matcher) runEnd(set class, i int) int {
	const short = 16
	if end := set.end(m.text[:min(i+short, len(m.text))], i); end < i+short {
		return end
	}
	for _, r := range m.runs {
		if r.class == set && r.start <= i && i < r.end {
			return r.end
		}
	}
	end := set.end(m.text, i)
	// The run that ends first is the least use to later anchors.
	slot := &m.runs[0]
	for n := range m.runs {
		if m.runs[n].end < slot.end {
			slot = &m.runs[n]
		}
	}
	*slot = run{set, i, end}
	return end
}

// inBlob reports whether the anchor text[at:after] is a chance part of base64 data.
func inBlob(text []byte, at, after int) bool {
	const reach, enough = 64, 32
	for _, alphabet := range []class{base64Std, base64URL} {
		if alphabet.end(text[:after], at) < after {
			continue
		}
		// Paths and long names have more separators and fewer capitals.
		before := text[alphabet.start(text, at, reach):at]
		if n := len(before); n >= enough && alnum.count(before)*5 >= n*4 && upper.count(before)*5 >= n && lower.count(before)+digit.count(before) > 0 {
			return true
		}
	}
	return false
}
