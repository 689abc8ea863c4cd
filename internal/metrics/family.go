package metrics

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// maxSeries bounds a family. Past it, new label values all count as "other".
const maxSeries = 2000

// labels are the values of a family's labels.
type labels [3]string

// A family is a counter or, with bounds, a histogram.
type family struct {
	name, help string
	labels     []string
	bounds     []float64

	mu     sync.Mutex
	series map[labels]*series
}

type series struct {
	sum float64
	// buckets has a count for each bound, and one for what is above them all.
	buckets []int64
}

func (f *family) add(value float64, key labels) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := f.series[key]
	if s == nil && len(f.series) >= maxSeries {
		key = labels{"other", "other", "other"}
		s = f.series[key]
	}
	if s == nil {
		if f.series == nil {
			f.series = map[labels]*series{}
		}
		s = &series{buckets: make([]int64, len(f.bounds)+1)}
		f.series[key] = s
	}
	i, _ := slices.BinarySearch(f.bounds, value)
	s.sum += value
	s.buckets[i]++
}

func (f *family) write(p *Page) {
	f.mu.Lock()
	defer f.mu.Unlock()
	kind := "counter"
	if f.bounds != nil {
		kind = "histogram"
	}
	p.Family(f.name, kind, f.help)
	for _, key := range slices.SortedFunc(maps.Keys(f.series), func(a, b labels) int { return slices.Compare(a[:], b[:]) }) {
		s := f.series[key]
		var pairs []string
		for i, name := range f.labels {
			pairs = append(pairs, name, key[i])
		}
		if f.bounds == nil {
			p.Sample(s.sum, pairs...)
			continue
		}
		var count int64
		for i, bound := range append(slices.Clone(f.bounds), math.Inf(1)) {
			count += s.buckets[i]
			p.sample("_bucket", float64(count), append(pairs, "le", number(bound)))
		}
		p.sample("_sum", s.sum, pairs)
		p.sample("_count", float64(count), pairs)
	}
}

// ContentType is that of a Page.
const ContentType = "text/plain; version=0.0.4; charset=utf-8"

// A Page is an answer to a scrape, in Prometheus's text format.
type Page struct {
	strings.Builder
	family string
}

// Family begins the samples of one metric.
func (p *Page) Family(name, kind, help string) {
	p.family = name
	fmt.Fprintf(p, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
}

// Sample adds a value to the family, with pairs of label and label value.
func (p *Page) Sample(value float64, pairs ...string) { p.sample("", value, pairs) }

var escaper = sync.OnceValue(func() *strings.Replacer { return strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`) })

func (p *Page) sample(suffix string, value float64, pairs []string) {
	var set []string
	for pair := range slices.Chunk(pairs, 2) {
		set = append(set, pair[0]+`="`+escaper().Replace(strings.ToValidUTF8(pair[1], "\uFFFD"))+`"`)
	}
	if suffix = p.family + suffix; set != nil {
		suffix += "{" + strings.Join(set, ",") + "}"
	}
	fmt.Fprintln(p, suffix, number(value))
}

func number(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }
