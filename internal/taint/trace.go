package taint

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"github.com/countersign-dev/countersign/internal/strictjson"
)

// maxTraced is how many values of one call are searched for. The rest, like
// values longer than maxToken, have no origin unless the operator lists them.
const maxTraced = 1000

// A Source is the result of an earlier call in the run.
type Source struct {
	Call, Tool string
	// Arguments and Result are raw JSON. Result has MCP's shape.
	Arguments, Result []byte
	// Trusted marks a trusted tool's successful result.
	Trusted bool
	// Fields are the paths that are trusted in an otherwise untrusted result,
	// within its structuredContent or a text block that is JSON.
	Fields []string
	// Computed marks a result that a tainted model could have shaped at will, as
	// it can a shell's. Nothing in it counts as a copied link or a given id.
	Computed bool
	// LaterWrites is how many of the first entries of Evidence.Written were
	// started after this result was received, and so cannot have shaped it.
	LaterWrites int
}

// Evidence is what a run has been told, and by whom.
type Evidence struct {
	Requests []string
	List     *List
	Sources  []Source // newest first
	// Written holds the writes made while the run was tainted, newest first. A
	// result does not vouch for a value that one of them may have planted, so the
	// model cannot launder it through a write and a read.
	Written []*Write
}

// A search is one value, and the best origin found for it so far.
type search struct {
	value
	found Destination
}

// Trace fills in the origin of each destination. One that names several
// addresses gets the origin of the least trusted. A result does not vouch for
// what it only echoes from its own call's arguments.
func Trace(dests []Destination, e Evidence) {
	requests := requestText(e.Requests)
	searches := make([][]*search, len(dests))
	var open []*search
	budget := maxTraced
	for i, d := range dests {
		for _, v := range parts(d.Value) {
			s := &search{value: v, found: Destination{Origin: Nowhere}}
			searches[i] = append(searches[i], s)
			budget--
			traced := budget >= 0 && len(v.raw) <= maxToken
			switch {
			case traced && requests.has(v):
				s.found.Origin = Request
			case e.List.has(v):
				s.found.Origin = Operator
			case traced:
				open = append(open, s)
			}
		}
	}
	written := writes{all: e.Written}
	for i := 0; i < len(e.Sources) && len(open) > 0; i++ {
		r := reading{Source: e.Sources[i]}
		open = slices.DeleteFunc(open, func(s *search) bool {
			r.examine(s, &written)
			return s.found.Origin == Trusted
		})
	}
	for i := range dests {
		least := slices.MinFunc(searches[i], func(a, b *search) int { return a.found.Origin.rank() - b.found.Origin.rank() }).found
		least.Argument, least.Value = dests[i].Argument, dests[i].Value
		dests[i] = least
	}
}

// Given reports whether id stands whole, in just this spelling, in a request or
// in a result that did not merely echo it.
func Given(id string, e Evidence) bool {
	v := value{kind: opaque, raw: id, key: id}
	if requestText(e.Requests).has(v) {
		return true
	}
	written := writes{all: e.Written}
	return slices.ContainsFunc(e.Sources, func(source Source) bool {
		r := reading{Source: source}
		return !r.Computed && r.mayHold(v) && r.all().has(v) && !r.echoes(v, false) && !written.planted(v, r.LaterWrites, false)
	})
}

func requestText(requests []string) text {
	t := newText(strings.Join(requests, "\n"))
	t.prose = true
	return t
}

func (t text) has(v value) bool {
	_, _, ok := t.find(v)
	return ok
}

// A reading decodes a source only as far as the searches need.
type reading struct {
	Source
	whole, fields *text
	said          *said
}

func (r *reading) examine(s *search, written *writes) {
	vouches := r.Trusted || len(r.Fields) > 0
	if !vouches && s.found.Origin == Link || !r.mayHold(s.value) {
		return
	}
	record := func(origin Origin, t text, start, end int) {
		s.found = Destination{Origin: origin, Call: r.Call, Tool: r.Tool, Excerpt: t.excerpt(start, end)}
	}
	if vouches {
		t := r.trusted()
		if start, end, ok := t.find(s.value); ok && !r.echoes(s.value, true) && !written.planted(s.value, r.LaterWrites, true) {
			record(Trusted, t, start, end)
			return
		}
	}
	if r.Trusted || s.found.Origin == Link {
		return
	}
	t := r.all()
	start, end, ok := t.find(s.value)
	switch {
	case !ok || r.echoes(s.value, false):
	case s.surelyLink() && !r.Computed && !written.planted(s.value, r.LaterWrites, false):
		record(Link, t, start, end)
	default:
		record(Untrusted, t, start, end) // Sources come newest first, so the first mention wins.
	}
}

func (r *reading) mayHold(v value) bool { return r.whole != nil || mentions(r.Result, v) }

// Mentions returns a quick test of a raw result. If it is false, the result
// makes no difference to [Trace] for these destinations.
func Mentions(dests []Destination) func(result []byte) bool {
	signs := sync.OnceValue(func() (all []sign) {
		for _, d := range dests {
			for _, v := range parts(d.Value) {
				if len(all) == maxTraced {
					return all
				}
				all = append(all, signOf(v))
			}
		}
		return all
	})
	return func(result []byte) bool {
		return slices.ContainsFunc(signs(), func(s sign) bool { return s.in(result) })
	}
}

func mentions(raw []byte, v value) bool { return signOf(v).in(raw) }

// A sign spares most JSON from being decoded. It is a value's runs of ASCII
// letters and digits, which no encoder escapes, to look for in the raw bytes.
type sign []string

func signOf(v value) sign {
	switch v.kind {
	case phone:
		return nil
	case iban:
		return sign{v.key[:4]}
	default:
	}
	runs := strings.FieldsFunc(v.key+" "+v.rest, func(c rune) bool { return !isAlnum(c) })
	slices.SortFunc(runs, func(a, b string) int { return len(b) - len(a) })
	return runs[:min(len(runs), 8)]
}

func (s sign) in(raw []byte) bool {
	return !slices.ContainsFunc(s, func(run string) bool { return !containsFold(raw, []byte(run)) })
}

func containsFold(haystack, needle []byte) bool {
	for _, first := range slices.Compact([]byte{bytes.ToLower(needle[:1])[0], bytes.ToUpper(needle[:1])[0]}) {
		for rest := haystack; ; rest = rest[1:] {
			i := bytes.IndexByte(rest, first)
			if i < 0 || len(rest)-i < len(needle) {
				break
			}
			if rest = rest[i:]; bytes.EqualFold(rest[:len(needle)], needle) {
				return true
			}
		}
	}
	return false
}

func (r *reading) all() text {
	if r.whole == nil {
		var out []byte
		texts, structured := contents(r.Result)
		for _, raw := range texts {
			s, _ := strictjson.Unquote(raw)
			if looksStructured(s) && json.Valid([]byte(s)) {
				out = appendLeaves(out, []byte(s), true)
			} else {
				out = append(append(out, s...), '\n')
			}
		}
		r.whole = new(newText(string(appendLeaves(out, structured, true))))
	}
	return *r.whole
}

func (r *reading) trusted() text {
	if r.Trusted {
		return r.all()
	}
	if r.fields == nil {
		r.fields = new(newText(strings.Join(slices.Concat(fieldValues(r.Result, r.Fields)...), "\n")))
	}
	return *r.fields
}

func (r *reading) echoes(v value, template bool) bool {
	if r.said == nil {
		r.said = newSaid(r.Arguments)
	}
	return r.said.supplies(makingsOf(v, template))
}

// contents returns the raw strings that a result's blocks hold as text or as the
// address of a resource, and its structured content.
func contents(result []byte) (texts [][]byte, structured []byte) {
	members, _ := strictjson.Split(result)
	for _, block := range blocks(members) {
		for _, key := range []string{"text", "uri"} {
			if raw := block.Get(key); raw != nil {
				texts = append(texts, raw)
			}
		}
	}
	return texts, members.Get("structuredContent")
}

// blocks returns the content blocks of a result, with the resource itself in the
// place of a block that embeds one.
func blocks(result strictjson.Members) []strictjson.Members {
	elements, _ := strictjson.Elements(result.Get("content"))
	list := make([]strictjson.Members, len(elements))
	for i, element := range elements {
		list[i], _ = strictjson.Reopen(element)
		if list[i].Text("type") == "resource" {
			list[i], _ = strictjson.Reopen(list[i].Get("resource"))
		}
	}
	return list
}

// fieldValues returns the values at each path in a result's structured parts.
func fieldValues(result []byte, paths []string) [][]string {
	texts, structured := contents(result)
	documents := [][]byte{structured}
	for _, raw := range texts {
		if s, _ := strictjson.Unquote(raw); looksStructured(s) {
			documents = append(documents, []byte(s))
		}
	}
	values := make([][]string, len(paths))
	for _, document := range documents {
		if v, err := strictjson.Value(document); err == nil {
			for i, path := range paths {
				values[i] = collect(values[i], v, path, false)
			}
		}
	}
	return values
}

func looksStructured(s string) bool {
	s = strings.TrimSpace(s)
	return strings.HasPrefix(s, "{") || strings.HasPrefix(s, "[")
}

// scalars calls yield with each string, quotes included, and each number in raw
// JSON, until it returns false. It does not need the JSON to be complete.
func scalars(raw []byte, yield func(token []byte, isKey bool) bool) {
	for i := 0; i < len(raw); {
		end := i + 1
		switch c := raw[i]; {
		case c == '"':
			end = strictjson.StringEnd(raw, i)
		case c == '-' || isDigit(rune(c)):
			for end < len(raw) && strings.IndexByte("0123456789+-.eE", raw[end]) >= 0 {
				end++
			}
		default:
			i++
			continue
		}
		if !yield(raw[i:end], bytes.HasPrefix(bytes.TrimLeft(raw[end:], " \t\r\n"), []byte(":"))) {
			return
		}
		i = end
	}
}

// appendLeaves appends the strings and numbers of raw JSON, one to a line. Keys
// go last when only values are wanted in order, since a key can carry text too.
func appendLeaves(dst, raw []byte, keysInPlace bool) []byte {
	var keys []byte
	scalars(raw, func(token []byte, isKey bool) bool {
		out := &dst
		if isKey && !keysInPlace {
			out = &keys
		}
		if s, ok := strictjson.Unquote(token); ok {
			*out = append(append(*out, s...), '\n')
		} else {
			*out = append(append(*out, token...), '\n')
		}
		return true
	})
	return append(dst, keys...)
}
