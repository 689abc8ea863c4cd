package gateway

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/internal/mcp/upstream"
	"github.com/countersign-dev/countersign/internal/mcp/wire"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

// maxName leaves room for a client's own "mcp__countersign__" within the 64
// characters that model APIs allow.
const maxName = 46

// An offer is one server's catalog, indexed. It never changes.
type offer struct {
	catalog   upstream.Catalog
	prefix    string
	tools     map[string][]wire.Mirror // by the gate's name
	prompts   map[string]bool          // by the server's name
	resources map[string]bool          // URIs and templates
	templates []string
	trusted   map[string]bool   // by method
	pins      map[string][]byte // see pinTexts
}

func newOffer(catalog upstream.Catalog, prefix string) *offer {
	o := &offer{
		catalog: catalog, prefix: prefix, tools: map[string][]wire.Mirror{}, prompts: map[string]bool{},
		resources: map[string]bool{}, trusted: map[string]bool{}, pins: map[string][]byte{},
	}
	for _, prompt := range catalog.Prompts {
		o.prompts[wire.Fields(prompt).Text("name")] = true
	}
	for _, resource := range catalog.Resources {
		o.resources[wire.Fields(resource).Text("uri")] = true
	}
	for _, raw := range catalog.Templates {
		template := wire.Fields(raw).Text("uriTemplate")
		o.templates, o.resources[template] = append(o.templates, template), true
	}
	return o
}

func (o *offer) has(capability string) bool {
	return wire.Present(o.catalog.Capabilities.Get(capability))
}

// A served is a backend as it was when a view was made.
type served struct {
	*backend
	*offer
	seen, down bool
}

// A view is everything that requests need to know of the servers. It never
// changes, so reading it takes no lock.
type view struct {
	hold    time.Duration
	servers []served
	tools   map[string][]wire.Mirror
	aliases map[string]string // to the gate's name
	down    map[string]bool   // by server
}

// publish makes a new view. The caller holds g.mu.
func (g *Gateway) publish() {
	v := &view{hold: g.hold, tools: map[string][]wire.Mirror{}, aliases: map[string]string{}, down: map[string]bool{}}
	for _, b := range g.backends {
		v.down[b.name] = b.state == upstream.Down
		v.servers = append(v.servers, served{b, b.offer, b.catalog != nil, v.down[b.name]})
		for name, mirrors := range b.offer.tools {
			v.tools[name] = mirrors
		}
	}
	for name := range v.tools {
		short := alias(name)
		// No tool can take another's calls by being named as its alias.
		if _, taken := v.tools[short]; !taken && name > v.aliases[short] {
			v.aliases[short] = name
		}
	}
	g.view.Store(v)
}

// alias returns a name of at most maxName bytes that depends only on name.
func alias(name string) string {
	if len(name) <= maxName {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	suffix := "_" + hex.EncodeToString(sum[:5])
	return strings.ToValidUTF8(name[:maxName-len(suffix)], "") + suffix
}

// find returns a backend's offer, which is empty once it has been retired.
func (v *view) find(b *backend) *offer {
	for _, s := range v.servers {
		if s.backend == b {
			return s.offer
		}
	}
	return &offer{}
}

// listedAs returns the name under which clients see a tool.
func (v *view) listedAs(name string) string {
	if short := alias(name); v.aliases[short] == name {
		return short
	}
	return name
}

// offers reports whether some server has a capability, or may turn out to.
func (v *view) offers(capability string) bool {
	for _, s := range v.servers {
		if !s.seen || s.has(capability) {
			return true
		}
	}
	return false
}

// capabilities returns only what is relayed, and so no tasks or extensions.
func (v *view) capabilities() []byte {
	all := wire.With("tools", []byte(`{"listChanged":true}`))
	if v.offers("prompts") {
		all = all.Set("prompts", []byte(`{"listChanged":true}`))
	}
	if v.offers("resources") {
		resources := wire.With("listChanged", []byte("true"))
		for _, s := range v.servers {
			if string(wire.Fields(s.offer.catalog.Capabilities.Get("resources")).Get("subscribe")) == "true" {
				resources = resources.Set("subscribe", []byte("true"))
			}
		}
		all = all.Set("resources", resources.Append(nil))
	}
	for _, capability := range []string{"completions", "logging"} {
		if v.offers(capability) {
			all = all.Set(capability, []byte("{}"))
		}
	}
	return all.Append(nil)
}

// forPrompt returns the first server that lists a prompt, and its own name for it.
func forPrompt(servers []served, name string) (served, string, bool) {
	for _, s := range servers {
		if own, ok := strings.CutPrefix(name, s.prefix); ok && s.prompts[own] {
			return s, own, true
		}
	}
	return served{}, "", false
}

// forResource returns the server that lists a URI, or else has a template for
// it, or else is the only one that it can belong to: tools return links to
// resources that no list has.
func forResource(servers []served, uri string) (served, bool) {
	scheme, _, _ := strings.Cut(uri, ":")
	var templated, alike []served
	for _, s := range servers {
		if s.resources[uri] {
			return s, true
		}
	}
	for _, s := range servers {
		for _, template := range s.templates {
			if fits(template, uri) {
				templated = append(templated, s)
			}
		}
		for known := range s.resources {
			if strings.HasPrefix(known, scheme+":") {
				alike = append(alike, s)
				break
			}
		}
	}
	switch {
	case len(templated) > 0:
		return templated[0], true
	case len(alike) == 1:
		return alike[0], true
	case len(servers) == 1:
		return servers[0], true
	}
	return served{}, false
}

// fits reports whether uri has a template's literal parts, in order. It is
// looser than RFC 6570, as servers are: a variable may hold slashes.
func fits(template, uri string) bool {
	literal, template, variable := strings.Cut(template, "{")
	uri, ok := strings.CutPrefix(uri, literal)
	if !variable {
		return ok && uri == ""
	}
	for ok {
		_, template, _ = strings.Cut(template, "}")
		if literal, template, variable = strings.Cut(template, "{"); !variable {
			return strings.HasSuffix(uri, literal)
		}
		_, uri, ok = strings.Cut(uri, literal)
	}
	return false
}

// renamed returns a list's entry under another name.
func renamed(entry strictjson.Members, name string) strictjson.Members {
	return entry.Set("name", wire.String(name))
}
