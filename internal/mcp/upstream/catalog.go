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
// Only a failure to list tools is an error; another list stays as it was.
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
			entries, err = c.list(ctx, l.method, l.key)
			_, refused := errors.AsType[*wire.Error](err)
			if err != nil && l.list != Tools {
				continue
			}
			if err != nil && (declared || !refused) {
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

func (c *conn) list(ctx context.Context, method, key string) ([][]byte, error) {
	var all [][]byte
	var params strictjson.Members
	seen, size := map[string]bool{}, 0
	for range maxPages {
		page, err := c.own(ctx, method, params)
		if err != nil {
			return nil, err
		}
		if raw := page.Get(key); wire.Present(raw) {
			entries, err := strictjson.Elements(raw)
			if err != nil {
				return nil, err
			}
			if size += len(raw); size > wire.MaxResult {
				return nil, wire.ErrTooLarge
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
	return nil, fmt.Errorf("the list has more than %d pages", maxPages)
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
	ctx, cancel := context.WithTimeout(c.ctx, startTimeout)
	defer cancel()
	catalog := s.catalog
	catalog.Capabilities, catalog.Instructions = c.capabilities, c.instructions
	changed, err := c.load(ctx, &catalog, lists)
	if err != nil {
		return err
	}
	if changed |= announced; changed == 0 && !first {
		return nil
	}
	if err := s.events.Catalog(ctx, catalog, changed); err != nil {
		return err
	}
	s.catalog = catalog
	return nil
}
