package gateway

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/countersign-dev/countersign/internal/mcp/upstream"
	"github.com/countersign-dev/countersign/internal/mcp/wire"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

const (
	// pageSize is large because many clients read only the first page.
	pageSize = 2000

	prompts, resources = upstream.Prompts, upstream.Resources
)

// refresh brings every server's copy of one list up to date.
func (g *Gateway) refresh(ctx context.Context, list upstream.Lists) {
	g.Wait(ctx)
	var all sync.WaitGroup
	for _, s := range g.view.Load().servers {
		all.Go(func() { s.server.Refresh(ctx, list) })
	}
	all.Wait()
}

// shows reports whether the client has asked to see a server.
func (q *request) shows(server string) bool {
	only := q.r.Header.Get(wire.HeaderServer)
	return only == "" || only == server
}

// open returns the servers on which the caller may use a method.
func (g *Gateway) open(q *request, method string) []served {
	return slices.DeleteFunc(slices.Clone(g.view.Load().servers), func(s served) bool {
		_, _, usable := g.gate.Tool(q.caller, hiddenName(s.name, method))
		return !usable || !q.shows(s.name)
	})
}

// introduce returns what initialize and server/discover have in common.
func (g *Gateway) introduce(ctx context.Context, q *request) strictjson.Members {
	g.Wait(ctx)
	v, usable := g.view.Load(), map[string]bool{}
	if slices.ContainsFunc(v.servers, func(s served) bool { return s.offer.catalog.Instructions != "" }) {
		for _, tool := range g.gate.Tools(q.caller) {
			usable[tool.Server] = true
		}
	}
	var texts []string
	for _, s := range v.servers {
		if text := s.offer.catalog.Instructions; text != "" && q.shows(s.name) && usable[s.name] && !g.changed(q, s, instructions) {
			texts = append(texts, g.gate.Scrub(text))
		}
	}
	result := wire.With("capabilities", v.capabilities())
	if texts != nil {
		result = result.Set(instructions, wire.String(strings.Join(texts, "\n\n")))
	}
	return result
}

// page returns the part of a list that the request's cursor asks for.
func (q *request) page(key string, entries [][]byte) (strictjson.Members, error) {
	start := 0
	if cursor := q.Params.Text("cursor"); cursor != "" {
		var err error
		if start, err = strconv.Atoi(cursor); err != nil || start < 0 {
			return nil, wire.Errorf(wire.CodeInvalidParams, "unknown cursor; list again without one")
		}
	}
	start = min(start, len(entries))
	end := min(start+pageSize, len(entries))
	result := wire.With(key, strictjson.Array(nil, entries[start:end]))
	if end < len(entries) {
		result = result.Set("nextCursor", wire.String(strconv.Itoa(end)))
	}
	return q.cacheable(result), nil
}

func (g *Gateway) listTools(ctx context.Context, q *request) (strictjson.Members, error) {
	g.refresh(ctx, upstream.Tools)
	v := g.view.Load()
	var entries [][]byte
	for _, tool := range g.gate.Tools(q.caller) {
		if v.down[tool.Server] || tool.Hosted || !q.shows(tool.Server) && (tool.Server != "" || !strings.HasPrefix(tool.Name, "countersign_")) {
			continue
		}
		fields := renamed(wire.Fields(tool.Definition), v.listedAs(tool.Name))
		if output := fields.Get("outputSchema"); !q.modern && output != nil && wire.Fields(output).Text("type") != "object" {
			fields = fields.Delete("outputSchema") // An old client would refuse the whole list.
		}
		entries = append(entries, fields.Append(nil))
	}
	return q.page("tools", entries)
}

func (g *Gateway) listPrompts(ctx context.Context, q *request) (strictjson.Members, error) {
	g.refresh(ctx, prompts)
	var entries [][]byte
	taken, untrusted := map[string]bool{}, ""
	for _, s := range g.open(q, wire.GetPrompt) {
		if !s.down && g.changed(q, s, promptList) {
			untrusted = hiddenName(s.name, promptList)
		}
		for _, raw := range s.offer.catalog.Prompts {
			fields := wire.Fields(raw)
			name := s.prefix + fields.Text("name")
			if !taken[name] && !s.down {
				entries = append(entries, renamed(fields, name).Append(nil))
			}
			taken[name] = true
		}
	}
	return g.admitPage(ctx, q, "prompts", entries, untrusted)
}

func (g *Gateway) listResources(ctx context.Context, q *request) (strictjson.Members, error) {
	if q.Params.Text("cursor") == "" {
		g.refresh(ctx, resources)
	}
	key, untrusted := "resources", ""
	if q.Method != "resources/list" {
		key = "resourceTemplates"
	}
	var entries [][]byte
	for _, s := range g.open(q, wire.ReadResource) {
		switch {
		case s.down:
		case key != "resources":
			if entries = append(entries, s.offer.catalog.Templates...); g.changed(q, s, templateList) {
				untrusted = hiddenName(s.name, templateList)
			}
		default:
			// The names of files and mail are anybody's text, and change too often to pin.
			if entries = append(entries, s.offer.catalog.Resources...); len(s.offer.catalog.Resources) > 0 && !s.trusted[wire.ReadResource] {
				untrusted = hiddenName(s.name, q.Method)
			}
		}
	}
	return g.admitPage(ctx, q, key, entries, untrusted)
}

// admitPage scrubs a page, and taints the run if it has an untrusted source.
func (g *Gateway) admitPage(ctx context.Context, q *request, key string, entries [][]byte, untrusted string) (strictjson.Members, error) {
	page, err := q.page(key, entries)
	if err != nil {
		return nil, err
	}
	admitted, err := g.gate.Admit(ctx, q.caller, q.run, untrusted, untrusted == "", page.Get(key))
	return page.Set(key, admitted), err
}
