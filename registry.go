package countersign

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/countersign-dev/countersign/internal/policy"
)

// registry holds the tools. Calls read a snapshot and take no lock.
type registry struct {
	mu       sync.Mutex
	byServer map[string][]*tool // "" holds the tools of Register
	current  atomic.Pointer[catalog]
}

type catalog struct {
	byName map[string]*tool
	all    []*tool
}

// publish makes a new snapshot. A name that two servers use is disabled in both,
// so that neither can take over the other's calls. The caller holds r.mu.
func (r *registry) publish() {
	c := &catalog{byName: map[string]*tool{}}
	at := map[string]int{}
	disable := func(t, other *tool) *tool {
		clash := *t
		clash.clashes = true
		clash.fault = fmt.Sprintf("%s has a tool of the same name; give one of the servers a prefix", ownerOf(other))
		return &clash
	}
	for _, server := range slices.Sorted(maps.Keys(r.byServer)) {
		for _, t := range r.byServer[server] {
			if i, taken := at[t.Name]; !taken {
				at[t.Name] = len(c.all)
			} else if first := c.all[i]; first.server == "" {
				t = disable(t, first)
			} else {
				c.all[i], t = disable(first, t), disable(t, first)
			}
			c.all = append(c.all, t)
		}
	}
	for name, i := range at {
		c.byName[name] = c.all[i]
	}
	r.current.Store(c)
}

func ownerOf(t *tool) string {
	if t.server == "" {
		return "the gate"
	}
	return "the server " + t.server
}

func (r *registry) find(name string) *tool { return r.current.Load().byName[name] }

// Register adds tools that the program itself provides. They refuse unknown
// arguments. After an error, none has been added.
func (g *Gate) Register(tools ...Tool) error {
	prepared := make([]*tool, len(tools))
	for i, def := range tools {
		var err error
		if prepared[i], err = prepare("", def); err != nil {
			return err
		}
	}
	return g.registry.add(prepared)
}

func (r *registry) add(tools []*tool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	own := slices.Clone(r.byServer[""])
	for _, t := range tools {
		if slices.ContainsFunc(own, func(other *tool) bool { return other.Name == t.Name }) {
			return fmt.Errorf("tool %s is registered twice; rename one", t.Name)
		}
		own = append(own, t)
	}
	if r.byServer == nil {
		r.byServer = map[string][]*tool{}
	}
	r.byServer[""] = own
	r.publish()
	return nil
}

// SetTools replaces the tools of one server, or removes them. A tool that cannot
// be used is disabled, and [Gate.Tools] shows an approver why. A Definition is
// pinned when it is first seen; one that differs later is held until
// [Gate.AcceptChange]. So is a tool that the server's first list lacked, if it is
// external or hidden.
func (g *Gate) SetTools(ctx context.Context, server string, tools []Tool) error {
	if server == "" {
		return fmt.Errorf("%w: a server needs a name", ErrInvalid)
	}
	prepared := make([]*tool, len(tools))
	for i, def := range tools {
		var err error
		if prepared[i], err = prepare(server, def); err != nil {
			g.log.Warn("a tool is disabled", "server", server, "error", g.Scrub(err.Error()))
		}
	}
	g.registry.mu.Lock()
	defer g.registry.mu.Unlock()
	return g.pinAndPublish(ctx, server, prepared)
}

// A ToolInfo describes a tool, scrubbed of secrets.
type ToolInfo struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	InputSchema json.RawMessage `json:"inputSchema,omitzero"`
	// Definition is the whole MCP definition.
	Definition   json.RawMessage `json:"-"`
	Server       string          `json:"server,omitempty"`
	Risk         Risk            `json:"risk"`
	Trusted      bool            `json:"trusted"`
	Destinations []string        `json:"destinations,omitempty"`
	// Previews says that the tool has a preview, and Hosted that its caller runs it.
	Previews bool `json:"previews"`
	Hosted   bool `json:"hosted,omitzero"`
	// Fault says why the tool is disabled.
	Fault string `json:"fault,omitempty"`
	// Change is the diff of a held tool's definition, and Digest names the new one.
	Change string `json:"change,omitempty"`
	Digest string `json:"digest,omitempty"`
}

// Tools lists the tools that an agent may use. For an approver or an admin it
// lists those of all the callers within reach, disabled and held ones too.
func (g *Gate) Tools(caller Caller) []ToolInfo {
	set := g.settings.Load()
	infos := []ToolInfo{}
	for _, t := range g.listed(set, caller) {
		info := ToolInfo{
			Name: t.Name, Description: set.scrubber.Text(t.Description),
			InputSchema: set.scrubber.JSON(t.shown), Definition: set.scrubber.JSON(t.listing),
			Server: t.server, Risk: t.Risk, Trusted: t.Trusted, Destinations: t.Destinations,
			Previews: t.previews(), Hosted: t.hosted(), Fault: set.scrubber.Text(t.fault),
		}
		if t.held(caller) { // only a person is shown a held tool
			info.Change, info.Digest = set.scrubber.Text(t.diff()), t.digest
		}
		infos = append(infos, info)
	}
	return infos
}

// Tool returns a tool as it was registered, hidden or not, if the caller can see
// it. Its Run is left out, since only the pipeline runs tools.
func (g *Gate) Tool(caller Caller, name string) (def Tool, server string, ok bool) {
	t := g.registry.find(name)
	if t == nil || !t.visible(caller) {
		return Tool{}, "", false
	}
	def = t.Tool
	def.Run = nil
	return def, t.server, true
}

func (g *Gate) listed(set *settings, caller Caller) []*tool {
	person := caller.Has(Approver, Admin)
	var tools, own []*tool
	previews, cuts := false, set.MaxResult < defaultMaxResult
	for _, t := range g.registry.current.Load().all {
		switch {
		case t.own != nil:
			own = append(own, t)
		case t.Hidden && (!person || !t.held(caller)), person && !t.overseenBy(caller):
		case person || set.offers(t, caller):
			tools = append(tools, t)
			previews, cuts = previews || t.previews(), cuts || t.MaxResult > 0
		}
	}
	// The gate's own tools cost the model context, so each is listed only
	// where it has a use.
	for _, t := range own {
		if !person && (t.Name == previewTool && previews || t.Name == resultTool && cuts) {
			tools = append(tools, t)
		}
	}
	return tools
}

// offers reports whether some call of the tool by the caller could run.
func (s *settings) offers(t *tool, caller Caller) bool {
	if !t.visible(caller) || t.fault != "" || t.held(caller) {
		return false
	}
	return s.Observe || !s.rules.Forbids(caller, t.server, t.Name)
}

// visible reports whether the caller and the tool are each on the other's list.
func (t *tool) visible(c Caller) bool {
	if t.own != nil {
		return true
	}
	return (c.Tools == nil || policy.MatchAny(c.Tools, t.Name)) &&
		(t.Callers == nil || slices.ContainsFunc(t.Callers, func(pattern string) bool {
			if tenant, name, both := strings.Cut(pattern, "/"); both {
				return policy.Match(tenant, c.Tenant) && policy.Match(name, c.Name)
			}
			return policy.Match(pattern, c.Name)
		}))
}

// overseenBy reports whether any caller within a person's reach could see the tool.
func (t *tool) overseenBy(person Caller) bool {
	return person.Has(Admin) || t.Callers == nil || slices.ContainsFunc(t.Callers, func(pattern string) bool {
		tenant, _, both := strings.Cut(pattern, "/")
		return !both || policy.Match(tenant, person.Tenant)
	})
}

// unknownTool words the refusal of a name that is missing or not the caller's.
func (g *Gate) unknownTool(set *settings, caller Caller, name string) string {
	const most = 40
	var names []string
	for _, t := range g.listed(set, caller) {
		if len(names) == most {
			names = append(names, "and more")
			break
		}
		names = append(names, t.Name)
	}
	if names == nil {
		return fmt.Sprintf("unknown tool %.80q; there are no tools", name)
	}
	return fmt.Sprintf("unknown tool %.80q; available tools: %s", name, strings.Join(names, ", "))
}
