package store

import (
	"maps"
	"sync"

	"github.com/countersign-dev/countersign/internal/ledger"
)

// maxCached bounds each kind of thing that is kept in memory.
const maxCached = 4096

type docKey struct{ kind, id string }

// A cache holds the runs and hot documents of an exclusive store, so that a
// call reads none from the database. Its values never change. Whoever has the
// store's turn may use all of it, and anyone may look up a run.
type cache struct {
	mu   sync.RWMutex // guards runs
	runs map[string]cachedRun
	// ahead names the runs that are newer than their rows.
	ahead map[string]struct{}
	// docs holds nil for a document that is known not to exist.
	docs map[docKey]*ledger.Doc
}

type cachedRun struct {
	*ledger.RunState
	// listed is the minute under which the row is listed, or 0 if there is no row.
	listed int64
}

func (c *cache) init() {
	c.runs, c.ahead, c.docs = map[string]cachedRun{}, map[string]struct{}{}, map[docKey]*ledger.Doc{}
}

func (c *cache) run(id string) (cachedRun, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	run, ok := c.runs[id]
	return run, ok
}

// keep takes in what a batch read and wrote.
func (c *cache) keep(b *batch) {
	if len(c.runs) > maxCached || len(c.docs) > maxCached {
		c.forget()
	}
	c.mu.Lock()
	maps.Copy(c.runs, b.runs)
	maps.Copy(c.ahead, b.changed)
	for id, row := range b.written {
		latest := c.runs[id].RunState // Try may have changed it meanwhile
		if c.runs[id] = (cachedRun{latest, row.listed}); latest == row.RunState {
			delete(c.ahead, id)
		}
	}
	c.mu.Unlock()
	for key, doc := range b.docs {
		if doc == nil || doc.Hot {
			c.docs[key] = doc
		} else {
			delete(c.docs, key)
		}
	}
}

// advance changes a cached run, which the next commit then writes.
func (c *cache) advance(run *ledger.RunState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.runs[run.ID], c.ahead[run.ID] = cachedRun{run, c.runs[run.ID].listed}, struct{}{}
}

func (c *cache) drop(run string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.runs, run)
}

// forget drops all that the database also has.
func (c *cache) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.runs, func(id string, _ cachedRun) bool {
		_, ahead := c.ahead[id]
		return !ahead
	})
	clear(c.docs)
}
