package service

import (
	"crypto/sha256"
	"sync"
	"sync/atomic"
)

type key = [sha256.Size]byte

// remembered is how many of the latest values a recent is sure to keep.
const remembered = 4096

// A recent maps keys to stacks of values, and forgets the oldest. The zero value is empty.
type recent struct {
	used       atomic.Bool
	mu         sync.Mutex
	young, old map[key][]string
	puts       int
}

func (r *recent) put(k key, value string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.puts%remembered == 0 {
		r.young, r.old = map[key][]string{}, r.young
	}
	r.puts++
	r.young[k] = append(r.young[k], value)
	r.used.Store(true)
}

// get returns the latest value, or "".
func (r *recent) get(k key) string { return r.find(k, false) }

// take is get, and removes that value.
func (r *recent) take(k key) string { return r.find(k, true) }

func (r *recent) find(k key, remove bool) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, generation := range []map[key][]string{r.young, r.old} {
		if values := generation[k]; len(values) > 0 {
			if remove {
				generation[k] = values[:len(values)-1]
			}
			return values[len(values)-1]
		}
	}
	return ""
}
