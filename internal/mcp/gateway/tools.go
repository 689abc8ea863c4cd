package gateway

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/mcp/upstream"
	"github.com/countersign-dev/countersign/internal/mcp/wire"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

const (
	complete     = "completion/complete"
	promptList   = "prompts/list"
	templateList = "resources/templates/list"
	instructions = "instructions"
)

// register gives the gate a server's tools. The caller holds g.mu.
func (g *Gateway) register(ctx context.Context, b *backend, catalog upstream.Catalog) error {
	o := newOffer(catalog, b.config.Prefix)
	var tools []countersign.Tool
	for _, definition := range catalog.Tools {
		fields := wire.Fields(definition)
		name := fields.Text("name")
		tool := countersign.Tool{
			Name: o.prefix + name, Description: fields.Text("description"), InputSchema: fields.Get("inputSchema"), Definition: definition,
		}
		if b.config.TrustAnnotations {
			tool.Risk = riskOf(wire.Fields(fields.Get("annotations")))
		}
		if b.config.Settings != nil {
			b.config.Settings(name, &tool)
		}
		o.tools[tool.Name] = wire.Mirrors(tool.InputSchema)
		r := runner{gateway: g, backend: b, tool: tool, method: wire.CallTool, name: wire.String(name), mirrors: o.tools[tool.Name]}
		tool.Run = r.run
		tools = append(tools, tool)
	}
	for _, hidden := range [][2]string{{"resources", wire.ReadResource}, {"resources", wire.Subscribe}, {"prompts", wire.GetPrompt}, {"completions", complete}} {
		if capability, method := hidden[0], hidden[1]; o.has(capability) {
			tool := g.hiddenTool(b, method)
			o.trusted[method], tools = tool.Trusted, append(tools, tool)
		}
	}
	if err := g.gate.SetTools(ctx, b.name, append(tools, b.pinTexts(o, tools)...)); err != nil {
		return err
	}
	b.catalog, b.offer = &catalog, o
	return nil
}

// settings returns what the operator says of a method.
func (b *backend) settings(method string) (set countersign.Tool) {
	if b.config.Settings != nil {
		b.config.Settings(method, &set)
	}
	return set
}

// pinTexts returns hidden tools whose definitions are the other texts that a
// server puts before a model, so that the gate pins those too.
func (b *backend) pinTexts(o *offer, tools []countersign.Tool) (pins []countersign.Tool) {
	// Whoever oversees one of the server's tools may see and accept a change.
	callers := []string{}
	for _, tool := range tools {
		if callers = append(callers, tool.Callers...); tool.Callers == nil {
			callers = nil
			break
		}
	}
	pin := func(name, settingsOf string, entries [][]byte) {
		if len(entries) == 0 || b.settings(settingsOf).Trusted {
			return
		}
		o.pins[name] = wire.With(name, strictjson.Array(nil, entries)).Append(nil)
		pins = append(pins, countersign.Tool{
			Name: hiddenName(b.name, name), Hidden: true, Risk: countersign.Read, Callers: callers,
			Definition: o.pins[name], InputSchema: []byte(`{"type":"object"}`),
			Run: func(context.Context, countersign.Request) (countersign.Output, error) {
				return countersign.Output{}, fmt.Errorf("%w: this is not a tool", countersign.ErrNotStarted)
			},
		})
	}
	var lines [][]byte // A person is shown the lines that differ.
	for line := range strings.Lines(o.catalog.Instructions) {
		lines = append(lines, wire.String(line))
	}
	pin(instructions, instructions, lines)
	pin(promptList, wire.GetPrompt, o.catalog.Prompts)
	pin(templateList, wire.ReadResource, o.catalog.Templates)
	return pins
}

// changed reports whether a text that pinTexts pinned awaits a person.
func (g *Gateway) changed(q *request, s served, name string) bool {
	return s.pins[name] != nil && !g.gate.Pinned(q.caller, hiddenName(s.name, name), s.pins[name])
}

// riskOf reads a tool's hints, whose defaults are the worst case.
func riskOf(hints strictjson.Members) countersign.Risk {
	switch {
	case string(hints.Get("readOnlyHint")) == "true":
		return countersign.Read
	case string(hints.Get("openWorldHint")) != "false":
		return countersign.External
	case string(hints.Get("destructiveHint")) != "false":
		return countersign.Irreversible
	}
	return countersign.Reversible
}

func hiddenName(server, method string) string { return server + "/" + method }

// hiddenTool makes a method a read in the gate, so that it is on record, under
// rules and budgets, and taints.
func (g *Gateway) hiddenTool(b *backend, method string) countersign.Tool {
	set := b.settings(method)
	tool := countersign.Tool{
		Name: hiddenName(b.name, method), Hidden: true, Risk: countersign.Read, MaxResult: wire.MaxResult,
		Trusted: set.Trusted, Private: set.Private, Callers: set.Callers, Timeout: set.Timeout,
		InputSchema: []byte(`{"type":"object","additionalProperties":true}`),
	}
	if strings.HasPrefix(method, "resources/") {
		tool.Destinations = []string{"url"}
	}
	if method == wire.Subscribe {
		tool.Trusted = true // Its result is the gateway's own.
	}
	tool.Run = runner{gateway: g, backend: b, tool: tool, method: method}.run
	return tool
}

// A runner sends one tool's calls to its server. Only the gate calls it.
type runner struct {
	gateway *Gateway
	backend *backend
	tool    countersign.Tool
	method  string
	name    []byte // the server's name for the tool; nil if it is a hidden one
	mirrors []wire.Mirror
}

func (r runner) run(ctx context.Context, call countersign.Request) (countersign.Output, error) {
	r.backend.running.Add(1)
	defer r.backend.running.Add(-1)
	meta := wire.Fields(call.Meta)
	request := &upstream.Request{
		Method: r.method, Meta: meta.Delete(metaParams), Mirrors: r.mirrors,
		Repeatable: r.tool.Risk == countersign.Read && r.tool.Shell == "",
		Owner:      upstream.Owner{Tenant: call.Caller.Tenant, Caller: call.Caller.Name, Run: call.Run},
	}
	if !request.Repeatable {
		request.Meta = request.Meta.Set(metaKey, wire.String(call.IdempotencyKey))
	}
	relay, _ := call.Relay.(*relay)
	if relay != nil {
		// Whether a script's output is trusted depends on the script.
		request.Client = client{relay, r.tool.Name, r.tool.Trusted && r.tool.Shell == ""}
		request.Progress, request.LogLevel = relay.progress, relay.logLevel
		if relay.abilities != 0 {
			request.Capabilities = relay.abilities.capabilities()
		}
	}
	switch {
	case r.name != nil:
		request.Params = strictjson.Members{{Name: "name", Value: r.name}, {Name: "arguments", Value: call.Arguments}}
		// No rule or person has seen these, so they go only with a read that has no destination.
		if request.Repeatable && r.tool.Destinations == nil {
			request.Params = append(request.Params, unknownParams(wire.Fields(meta.Get(metaParams)))...)
		}
	case r.method == wire.Subscribe:
		if _, listening := call.Relay.(*listener); !listening {
			return countersign.Output{Text: "No client is listening for this subscription.", Failed: true}, nil
		}
		if err := r.backend.server.Watch(ctx, wire.Fields(call.Arguments).Text("uri")); err != nil {
			return countersign.Output{Text: "The server did not take the subscription.", Failed: true}, nil //nolint:nilerr // Its words would taint.
		}
		return countersign.Output{Result: []byte("{}")}, nil
	default:
		arguments := wire.Fields(call.Arguments)
		if r.tool.Destinations != nil && !namesDestination(r.gateway.view.Load().find(r.backend), arguments) {
			return countersign.Output{}, fmt.Errorf("%w: read a resource with %s", countersign.ErrNotStarted, wire.ReadResource)
		}
		request.Params = arguments.Delete("url")
	}
	result, err := r.backend.server.Do(ctx, request)
	if err != nil {
		return r.failure(err)
	}
	return countersign.Output{Result: result}, nil
}

func (r runner) failure(err error) (countersign.Output, error) {
	if e, ok := errors.AsType[*upstream.NotSentError](err); ok {
		r.gateway.log.Warn("a call was not sent", "tool", r.tool.Name, "error", r.gateway.gate.Scrub(err.Error()))
		return countersign.Output{}, fmt.Errorf("%w: server %s: %s", countersign.ErrNotStarted, r.backend.name, e.Advice)
	}
	e, ok := errors.AsType[*wire.Error](err)
	if !ok {
		return countersign.Output{}, err
	}
	text := wire.With("type", wire.String("text")).Set("text", wire.String(e.Error())).Append(nil)
	return countersign.Output{Result: wire.With("content", strictjson.Array(nil, [][]byte{text})).Set("isError", []byte("true")).
		Set("_meta", wire.With(metaError, e.JSON()).Append(nil)).Append(nil)}, nil
}
