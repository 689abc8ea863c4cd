package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/countersign-dev/countersign/internal/mcp/wire"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

const (
	// maxPages and wire.MaxResult bound one list.
	maxPages = 10_000
	// freshFor is how long a list stands if its server would not announce a change.
	freshFor = 500 * time.Millisecond
	// refreshPatience is how long a client waits for a fresh list before it
	// gets the last one.
	refreshPatience = 2 * time.Second
	// listPatience bounds each list other than the tools, which must not wait
	// for a server to page through a whole bucket.
	listPatience = 5 * time.Second
)

// Lists is a set of a server's lists.
type Lists uint8

// The lists. Resources includes their templates.
const (
	Tools Lists = 1 << iota
	Prompts
	Resources

	allLists = Tools | Prompts | Resources
)

// Capability names the capability under which a server offers one list.
func (l Lists) Capability() string {
	return map[Lists]string{Tools: "tools", Prompts: "prompts", Resources: "resources"}[l]
}

// Each returns the lists of the set one by one.
func (l Lists) Each() []Lists {
	return slices.DeleteFunc([]Lists{Tools, Prompts, Resources}, func(one Lists) bool { return l&one == 0 })
}

// Changed names the notification which says that one list has changed.
func (l Lists) Changed() string { return "notifications/" + l.Capability() + "/list_changed" }

func changedBy(method string) Lists {
	switch method {
	case "notifications/tools/list_changed":
		return Tools
	case "notifications/prompts/list_changed":
		return Prompts
	case "notifications/resources/list_changed":
		return Resources
	}
	return 0
}

// A Catalog is what a server offers, each entry as the server wrote it.
type Catalog struct {
	Capabilities strictjson.Members
	Instructions string

	Tools, Prompts, Resources, Templates [][]byte
}

// load reads lists into the catalog and returns those that differ from before.
// Only a failure to list tools is an error; another list stays as it was, or
// keeps the pages that came in time.
func (c *conn) load(ctx context.Context, catalog *Catalog, lists Lists) (changed Lists, err error) {
	for _, l := range []struct {
		list        Lists
		method, key string
		into        *[][]byte
	}{
		{Tools, "tools/list", "tools", &catalog.Tools},
		{Prompts, "prompts/list", "prompts", &catalog.Prompts},
		{Resources, "resources/list", "resources", &catalog.Resources},
		{Resources, "resources/templates/list", "resourceTemplates", &catalog.Templates},
	} {
		if lists&l.list == 0 {
			continue
		}
		var entries [][]byte
		// Some servers have tools and do not say so.
		if declared := c.capabilities.Get(l.list.Capability()) != nil; declared || l.list == Tools {
			patience := listPatience
			if l.list == Tools {
				patience = startTimeout
			}
			entries, err = c.list(ctx, patience, l.method, l.key)
			_, refused := errors.AsType[*wire.Error](err)
			if err != nil && l.list != Tools && entries == nil {
				continue
			}
			if err != nil && l.list == Tools && (declared || !refused) {
				return 0, fmt.Errorf("%s: %w", l.method, err)
			}
		}
		if !slices.EqualFunc(entries, *l.into, bytes.Equal) {
			*l.into = entries
			changed |= l.list
		}
	}
	return changed, nil
}

// list reads every page. With an error it returns those before it.
func (c *conn) list(ctx context.Context, patience time.Duration, method, key string) ([][]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var all [][]byte
	var params strictjson.Members
	seen, size := map[string]bool{}, 0
	for range maxPages {
		page, err := c.own(ctx, method, params)
		if err != nil {
			return all, err
		}
		if raw := page.Get(key); wire.Present(raw) {
			entries, err := strictjson.Elements(raw)
			if err != nil {
				return all, err
			}
			if size += len(raw); size > wire.MaxResult {
				return all, wire.ErrTooLarge
			}
			all = append(all, entries...)
		}
		cursor := page.Get("nextCursor")
		if !wire.Present(cursor) || seen[string(cursor)] {
			return distinct(all), nil
		}
		seen[string(cursor)] = true
		params = wire.With("cursor", cursor)
	}
	return all, fmt.Errorf("the list has more than %d pages", maxPages)
}

// distinct drops repeats. An empty cursor is a valid one, but some servers mean
// "no more" by it and answer it with their first page.
func distinct(entries [][]byte) [][]byte {
	seen := make(map[string]bool, len(entries))
	return slices.DeleteFunc(entries, func(entry []byte) bool {
		repeat := seen[string(entry)]
		seen[string(entry)] = true
		return repeat
	})
}

// invalidate has lists read again. Announced says that the server asked for it.
func (s *Server) invalidate(lists Lists, announced bool) {
	s.mu.Lock()
	s.stale |= lists
	if announced {
		s.announced |= lists
	}
	s.mu.Unlock()
	s.nudge()
}

func (s *Server) isStale() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stale != 0
}

// Refresh brings one list up to date, and waits briefly for that. It costs
// nothing if the server announces its changes and has announced none.
func (s *Server) Refresh(ctx context.Context, list Lists) {
	c := s.conn.Load()
	if c == nil {
		s.nudge()
		return
	}
	s.mu.Lock()
	announces := c.listening.Load() && c.offers(list.Capability(), "listChanged")
	if s.loading&list == 0 && !announces && time.Since(s.loaded[list]) > freshFor {
		s.stale |= list
	}
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, refreshPatience)
	defer cancel()
	s.await(ctx, func() bool { return (s.stale|s.loading)&list == 0 || s.conn.Load() != c })
}

// reload reads the stale lists and reports what has changed.
func (s *Server) reload(c *conn, first bool) error {
	// A server that announces changes without end must not keep the gate busy.
	if err := sleep(c.ctx, time.Until(s.rested)); err != nil {
		return err
	}
	s.mu.Lock()
	lists, announced := s.stale, s.announced
	s.stale, s.announced, s.loading = 0, 0, lists
	s.mu.Unlock()
	defer s.update(func() {
		s.loading = 0
		for _, list := range lists.Each() {
			s.loaded[list] = time.Now()
		}
	})
	catalog := s.catalog
	catalog.Capabilities, catalog.Instructions = c.capabilities, c.instructions
	changed, err := c.load(c.ctx, &catalog, lists)
	if err != nil {
		return err
	}
	if changed |= announced; changed == 0 && !first {
		return nil
	}
	if err := s.events.Catalog(c.ctx, catalog, changed); err != nil {
		return err
	}
	if s.catalog = catalog; announced != 0 {
		s.rested = time.Now().Add(minBackoff)
	}
	return nil
}
