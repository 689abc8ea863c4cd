package countersign

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

// A pin is the definition of a server's tool as it was first seen, or last
// accepted for everyone. That of a tool which came late is empty until then.
type pin struct {
	Digest     string          `json:"digest"`
	Definition json.RawMessage `json:"definition"`
	// Accepted holds, by tenant, a later digest that its approver accepted.
	Accepted map[string]string `json:"accepted,omitempty"`
}

const pinKind = "pin"

// pinDoc goes by the server's own name for the tool, which a new prefix leaves as it is.
func pinDoc(t *tool) ledger.Doc {
	definition, _ := strictjson.Split(t.Definition)
	return ledger.Doc{Kind: pinKind, ID: hashOf(t.server, cmp.Or(definition.Text("name"), t.Name))}
}

func (g *Gate) pinOf(t *tool) pin {
	return pin{Digest: t.digest, Definition: g.ScrubJSON(t.Definition)}
}

func (t *tool) held(c Caller) bool {
	return t.change != nil && (c.Has(Admin) || t.change.Accepted[c.Tenant] != t.digest)
}

func (t *tool) diff() string {
	after, _ := strictjson.Value(t.Definition)
	if t.change.Digest == "" {
		return Diff(t.Name, "", pretty(after))
	}
	before, _ := strictjson.Value(t.change.Definition)
	return Diff(t.Name, pretty(before), pretty(after))
}

// pinAndPublish compares a server's tools with their pins and makes them
// current. The caller holds the registry's lock.
func (g *Gate) pinAndPublish(ctx context.Context, server string, tools []*tool) error {
	checked := make([]*tool, len(tools))
	err := g.store.Update(ctx, []string{pinKind}, func(tx ledger.Tx) error {
		listing := ledger.Doc{Kind: pinKind, ID: hashOf(server, "")}
		listed, err := ledger.Decode[pin](tx.Doc(listing.Kind, listing.ID))
		if err == nil && listed == nil && len(tools) > 0 {
			err = ledger.Put(tx, listing, pin{})
		}
		if err != nil {
			return err
		}
		for i, t := range tools {
			fresh := *t
			fresh.change, checked[i] = nil, &fresh
			// A disabled tool of the first list must not count as late once its settings are mended.
			if t.Definition == nil || t.fault != "" && (listed != nil || t.digest == "") {
				continue
			}
			doc := pinDoc(t)
			pinned, err := ledger.Decode[pin](tx.Doc(doc.Kind, doc.ID))
			if err == nil && pinned == nil {
				// Any other risk is the operator's word that such a tool is expected.
				if pinned = new(g.pinOf(t)); listed != nil && (t.Hidden || t.Risk == External) {
					pinned = &pin{}
				}
				err = ledger.Put(tx, doc, pinned)
			}
			if err != nil {
				return err
			}
			if pinned.Digest != t.digest {
				fresh.change = pinned
			}
		}
		return nil
	})
	if err != nil {
		checked, err = checkedBefore(tools, g.registry.byServer[server]), fmt.Errorf("pin the tools of %s: %w", server, err)
	}
	g.warnOfHeld(server, checked)
	g.registry.byServer[server] = checked
	g.registry.publish()
	return err
}

// warnOfHeld logs the tools that have come to be held, which their agents only see vanish.
func (g *Gate) warnOfHeld(server string, tools []*tool) {
	known := map[string]bool{}
	for _, t := range g.registry.byServer[server] {
		known[t.digest] = t.change != nil
	}
	for _, t := range tools {
		if t.change != nil && !known[t.digest] {
			g.log.Warn("a new or changed definition is held until a person accepts it; see `countersign tools`", "server", server, "tool", g.Scrub(t.Name))
		}
	}
}

// checkedBefore returns those of tools that need no look at the store, since
// their definitions are the ones that were being served.
func checkedBefore(tools, served []*tool) []*tool {
	byName := map[string]*tool{}
	for _, old := range served {
		byName[old.Name] = old
	}
	var checked []*tool
	for _, t := range tools {
		if old := byName[t.Name]; old != nil && old.fault == "" && old.digest == t.digest {
			fresh := *t
			fresh.change = old.change
			checked = append(checked, &fresh)
		}
	}
	return checked
}

// refreshPins learns of changes that were accepted on another node.
func (g *Gate) refreshPins(ctx context.Context) error {
	g.registry.mu.Lock()
	defer g.registry.mu.Unlock()
	changed := false
	defer func() {
		if changed {
			g.registry.publish()
		}
	}()
	for _, tools := range g.registry.byServer {
		for i, t := range tools {
			if t.change == nil {
				continue
			}
			pinned, err := ledger.Decode[pin](g.store.Doc(ctx, pinKind, pinDoc(t).ID))
			if err != nil {
				return err
			}
			fresh := *t
			fresh.change = pinned
			if pinned != nil && pinned.Digest == t.digest {
				fresh.change = nil
			}
			tools[i], changed = &fresh, true
		}
	}
	return nil
}

// Pinned reports whether a tool has this definition, and is neither disabled nor
// held for the caller. A way in pins other text of a server's as the definition
// of a hidden tool, and asks before it passes that text on.
func (g *Gate) Pinned(caller Caller, name string, definition []byte) bool {
	t := g.registry.find(name)
	return t != nil && t.fault == "" && !t.held(caller) && bytes.Equal(t.Definition, definition)
}

// AcceptChange releases a held tool whose new definition has this digest: for
// the approver's tenant, or for all if the caller is an admin.
func (g *Gate) AcceptChange(ctx context.Context, caller Caller, name, digest string) error {
	if err := need(caller, Approver, Admin); err != nil {
		return err
	}
	t := g.registry.find(name)
	switch {
	case t == nil || t.Definition == nil || !t.overseenBy(caller):
		return fmt.Errorf("%w: no server has a tool %.80q", ErrNotFound, name)
	case t.digest != digest:
		return fmt.Errorf("%w: %s has another definition than the one you saw; look at it again", ErrConflict, name)
	}
	err := g.store.Update(ctx, []string{pinKind}, func(tx ledger.Tx) error {
		doc := pinDoc(t)
		pinned, err := ledger.Decode[pin](tx.Doc(doc.Kind, doc.ID))
		if err != nil {
			return err
		}
		if pinned == nil || caller.Has(Admin) {
			pinned = new(g.pinOf(t))
		} else {
			if pinned.Accepted == nil {
				pinned.Accepted = map[string]string{}
			}
			pinned.Accepted[caller.Tenant] = digest
		}
		entry := g.event("tool-accepted", caller)
		entry.Tool, entry.Server, entry.Digest = t.Name, t.server, digest
		audited(tx, entry)
		return ledger.Put(tx, doc, pinned)
	})
	if err != nil {
		return err
	}
	return g.refreshPins(ctx)
}
