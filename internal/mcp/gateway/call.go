package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"unicode"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/mcp/wire"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

// The gateway's own keys in _meta.
const (
	metaOwn    = "countersign/"
	metaStatus = metaOwn + "status"
	metaCall   = metaOwn + "call"
	metaKey    = metaOwn + "idempotency_key"
	metaError  = metaOwn + "error"  // the JSON-RPC error that a server answered with
	metaParams = metaOwn + "params" // carries a call's unknown parameters through the gate
)

// A presenter turns the gate's result into a response.
type presenter func(countersign.Result) (strictjson.Members, error)

func (g *Gateway) callTool(ctx context.Context, q *request) (strictjson.Members, error) {
	name, ok := strictjson.Unquote(q.Params.Get("name"))
	if !ok {
		return nil, wire.Errorf(wire.CodeInvalidParams, "%s needs the name of a tool", wire.CallTool)
	}
	v := g.view.Load()
	if _, known := v.tools[cmp.Or(v.aliases[name], name)]; !known {
		g.Wait(ctx)
		v = g.view.Load()
	}
	call := q.call(cmp.Or(v.aliases[name], name), q.Params.Get("arguments"))
	if mirrors := v.tools[call.Tool]; q.modern && mirrors != nil && q.session.id == "" {
		if err := wire.CheckHeaders(q.r.Header, q.Message, mirrors); err != nil {
			return nil, err
		}
	}
	if call.Run == "" && g.runOf != nil && !wire.Present(q.Params.Get("requestState")) {
		call.Run = g.runOf(q.caller, q.meta.Text("claudecode/toolUseId"), call.Arguments)
	}
	if unknown := unknownParams(q.Params); len(unknown) > 0 {
		call.Meta = wire.Fields(call.Meta).Set(metaParams, unknown.Append(nil)).Append(nil)
	}
	call.IdempotencyKey = cmp.Or(q.meta.Text(metaKey), q.meta.Text("idempotency_key"), q.meta.Text("idempotencyKey"))
	return g.call(ctx, q, call, q.presentTool)
}

// unknownParams returns the parameters of a tool call that no revision defines.
// A server that ignores case must find none of the defined ones among them.
func unknownParams(params strictjson.Members) (unknown strictjson.Members) {
	for _, m := range params {
		if !slices.ContainsFunc([]string{"name", "arguments", "_meta", "task", "inputResponses", "requestState"}, func(known string) bool {
			return strings.EqualFold(known, m.Name)
		}) {
			unknown = append(unknown, m)
		}
	}
	return unknown
}

// call returns a call with the request's run, and the _meta that is for the server.
func (q *request) call(tool string, arguments []byte) countersign.Call {
	call := countersign.Call{Run: q.run, Tool: tool, Arguments: arguments}
	if !wire.Present(arguments) {
		call.Arguments = []byte("{}")
	}
	meta := slices.DeleteFunc(slices.Clone(q.meta), func(m strictjson.Member) bool {
		return strings.HasPrefix(m.Name, metaOwn) ||
			slices.Contains([]string{wire.MetaProgress, wire.MetaVersion, wire.MetaCapabilities, wire.MetaClientInfo, wire.MetaLogLevel}, m.Name)
	})
	if len(meta) > 0 {
		call.Meta = meta.Append(nil)
	}
	return call
}

// call takes a call through the gate. It either answers the request, or returns
// what to answer with.
func (g *Gateway) call(ctx context.Context, q *request, call countersign.Call, present presenter) (strictjson.Members, error) {
	call.Hold = g.view.Load().hold
	if q.modern && (q.abilities != 0 || q.Params.Get("requestState") != nil) {
		return g.converse(ctx, q, call, present)
	}
	defer g.newRelay(q, &call).detach(q)
	call.Deliver = func(result countersign.Result) error { return g.deliver(ctx, q, result, present) }
	_, err := g.gate.Call(ctx, q.caller, call)
	return nil, err
}

// deliver answers with a call's result. After an error, the gate keeps the
// result of a write for the client's retry.
func (g *Gateway) deliver(ctx context.Context, q *request, result countersign.Result, present presenter) error {
	// Read first: a client may hang up the moment that it has its answer.
	gone := ctx.Err()
	response, err := present(result)
	return cmp.Or(gone, g.respond(q, response, err))
}

// stamp opens a result and adds the call's status and id, which no server can
// imitate. It also returns the server's JSON-RPC error, if it answered with one.
func stamp(result countersign.Result) (fields strictjson.Members, refusal *wire.Error) {
	fields = wire.Fields(result.Result)
	meta := wire.Fields(fields.Get("_meta"))
	if raw := meta.Get(metaError); raw != nil && result.Status == countersign.Error {
		if refusal = new(wire.Error); json.Unmarshal(raw, refusal) != nil {
			refusal = nil
		}
	}
	meta = slices.DeleteFunc(meta, func(m strictjson.Member) bool {
		return m.Name == wire.MetaServerInfo || strings.HasPrefix(m.Name, metaOwn) && (m.Name != metaError || refusal == nil)
	})
	// Only the gateway asks a client for input.
	fields = fields.Delete("resultType").Delete("requestState").Delete("inputRequests")
	return fields.Set("_meta", append(meta, outcome(result)...).Append(nil)), refusal
}

func outcome(result countersign.Result) strictjson.Members {
	members := strictjson.Members{
		{Name: metaStatus, Value: wire.String(string(result.Status))}, {Name: metaCall, Value: wire.String(result.ID)},
		{Name: metaOwn + "untrusted", Value: []byte("true")},
	}
	if !result.Untrusted {
		return members[:2]
	}
	return members
}

// presentTool keeps failures as results, which the model gets to read, unless
// the protocol has the client act on them.
func (q *request) presentTool(result countersign.Result) (strictjson.Members, error) {
	if result.Status == countersign.Invalid && result.Rule == countersign.RuleUnknownTool {
		return nil, &wire.Error{Code: wire.CodeInvalidParams, Message: result.Message, Data: outcome(result).Append(nil)}
	}
	fields, refusal := stamp(result)
	if refusal != nil && (q.modern && refusal.Code == wire.CodeMissingCapability || !q.modern && refusal.Code == wire.CodeURLElicitation) {
		return nil, refusal
	}
	if structured := fields.Get("structuredContent"); !q.modern && structured != nil && structured[0] != '{' {
		fields = withoutStructure(fields, structured)
	}
	return fields, nil
}

// withoutStructure suits an old client, which takes only objects as structured content.
func withoutStructure(fields strictjson.Members, structured []byte) strictjson.Members {
	if blocks, _ := strictjson.Elements(fields.Get("content")); len(blocks) == 0 {
		text := wire.With("type", wire.String("text")).Set("text", wire.String(string(structured))).Append(nil)
		fields = fields.Set("content", strictjson.Array(nil, [][]byte{text}))
	}
	return fields.Delete("structuredContent")
}

// presentHidden makes an error of anything but success, as only a tool's result
// can say that it failed.
func presentHidden(result countersign.Result) (strictjson.Members, error) {
	fields, refusal := stamp(result)
	if result.Status == countersign.OK {
		return fields, nil
	}
	if refusal != nil {
		return nil, refusal
	}
	refusal = &wire.Error{Code: wire.CodeInternal, Message: result.Text(), Data: outcome(result).Append(nil)}
	if result.Status == countersign.Invalid {
		refusal.Code = wire.CodeInvalidParams
	}
	return nil, refusal
}

func hiddenCall(q *request, s served, method string, arguments strictjson.Members) countersign.Call {
	return q.call(hiddenName(s.name, method), arguments.Append(nil))
}

// aboutResource returns the arguments for a resource. An unlisted web address
// could carry data out, so it is also given as the destination url.
func aboutResource(o *offer, uri string) strictjson.Members {
	arguments := wire.With("uri", wire.String(uri))
	scheme, _, _ := strings.Cut(uri, ":")
	// URL parsers pass over spaces and control characters.
	scheme = strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || unicode.IsControl(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, scheme)
	if !o.resources[uri] && slices.Contains([]string{"http", "https", "ftp", "ws", "wss"}, scheme) {
		return arguments.Set("url", wire.String(uri))
	}
	return arguments
}

// namesDestination reports whether arguments are as aboutResource makes them. A
// hidden tool can also be called by name, with arguments of the agent's choosing.
func namesDestination(o *offer, arguments strictjson.Members) bool {
	uri := arguments.Text("uri")
	if uri == "" {
		return false
	}
	if len(arguments) == 1 {
		return len(aboutResource(o, uri)) == 1
	}
	return len(arguments) == 2 && arguments.Text("url") == uri
}

func (g *Gateway) resourceServer(ctx context.Context, q *request, uri string) (served, error) {
	if uri == "" {
		return served{}, wire.Errorf(wire.CodeInvalidParams, "%s needs a uri", q.Method)
	}
	s, ok := forResource(g.open(q, wire.ReadResource), uri)
	if !ok {
		g.refresh(ctx, resources)
		s, ok = forResource(g.open(q, wire.ReadResource), uri)
	}
	if !ok {
		return s, &wire.Error{Code: wire.CodeNoResource, Message: "no server has this resource", Data: wire.With("uri", wire.String(uri)).Append(nil)}
	}
	return s, nil
}

func (g *Gateway) readResource(ctx context.Context, q *request) (strictjson.Members, error) {
	uri := q.Params.Text("uri")
	s, err := g.resourceServer(ctx, q, uri)
	if err != nil {
		return nil, err
	}
	return g.call(ctx, q, hiddenCall(q, s, wire.ReadResource, aboutResource(s.offer, uri)), func(result countersign.Result) (strictjson.Members, error) {
		fields, err := presentHidden(result)
		return q.cacheable(fields), err
	})
}

func (g *Gateway) promptServer(ctx context.Context, q *request, name string) (served, string, error) {
	s, own, ok := forPrompt(g.open(q, wire.GetPrompt), name)
	if !ok {
		g.refresh(ctx, prompts)
		s, own, ok = forPrompt(g.open(q, wire.GetPrompt), name)
	}
	if !ok {
		return s, "", wire.Errorf(wire.CodeInvalidParams, "unknown prompt %.80q", name)
	}
	return s, own, nil
}

// arguments returns the request's parameters, less the protocol's own.
func (q *request) arguments() strictjson.Members {
	return q.Params.Delete("_meta").Delete("inputResponses").Delete("requestState")
}

func (g *Gateway) getPrompt(ctx context.Context, q *request) (strictjson.Members, error) {
	s, name, err := g.promptServer(ctx, q, q.Params.Text("name"))
	if err != nil {
		return nil, err
	}
	return g.call(ctx, q, hiddenCall(q, s, wire.GetPrompt, renamed(q.arguments(), name)), presentHidden)
}

func (g *Gateway) complete(ctx context.Context, q *request) (strictjson.Members, error) {
	var s served
	var err error
	ref := wire.Fields(q.Params.Get("ref"))
	if ref.Text("type") == "ref/prompt" {
		var name string
		s, name, err = g.promptServer(ctx, q, ref.Text("name"))
		ref = renamed(ref, name)
	} else {
		s, err = g.resourceServer(ctx, q, ref.Text("uri"))
	}
	if err != nil {
		return nil, err
	}
	if !s.has("completions") {
		return wire.With("completion", []byte(`{"values":[]}`)), nil
	}
	q.abilities = 0 // A completion cannot ask for input.
	return g.call(ctx, q, hiddenCall(q, s, complete, q.arguments().Set("ref", ref.Append(nil))), presentHidden)
}
