package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/mcp/wire"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

// A request is one message from a client, and the means to answer it.
type request struct {
	wire.Message
	reply

	caller  countersign.Caller
	session sessionKey // its id is empty if there is none
	run     string
	meta    strictjson.Members

	modern    bool
	abilities abilities
	logLevel  string
	answered  bool
}

// ServeHTTP serves MCP's Streamable HTTP transport.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	q := &request{reply: reply{w: w, r: r}, caller: g.caller(r), run: r.Header.Get(wire.HeaderRun)}
	q.session = sessionKey{whoIs(q.caller), r.Header.Get(wire.HeaderSession)}
	defer q.end()
	switch {
	case !q.caller.Has(countersign.Agent):
		q.fail(http.StatusForbidden, nil, wire.Errorf(wire.CodeInvalidRequest, "MCP needs the token of a caller with the agent role"))
	case r.Method == http.MethodPost:
		g.post(q)
	case q.session.id == "" || r.Method != http.MethodGet && r.Method != http.MethodDelete:
		w.Header().Set("Allow", http.MethodPost)
		q.fail(http.StatusMethodNotAllowed, nil, wire.Errorf(wire.CodeInvalidRequest, "this is an MCP endpoint: POST messages to it (GET and DELETE need a session)"))
	case !g.joinSession(q):
	case r.Method == http.MethodGet:
		g.sessionStream(q)
	default:
		var l *listener
		g.changeSession(q.session, func(s *session) { l, *s = s.listener, session{ended: true} })
		g.forget(l)
		w.WriteHeader(http.StatusNoContent)
	}
}

func (g *Gateway) post(q *request) {
	// A page can send other types to any address without asking first.
	if !strings.HasPrefix(strings.ToLower(q.r.Header.Get("Content-Type")), "application/json") {
		q.fail(http.StatusUnsupportedMediaType, nil, wire.Errorf(wire.CodeInvalidRequest, "send Content-Type: application/json"))
		return
	}
	body, err := wire.ReadBody(q.r.Body, q.r.ContentLength, wire.MaxRequest)
	if err != nil {
		status := http.StatusBadRequest
		if errors.Is(err, wire.ErrTooLarge) {
			status = http.StatusRequestEntityTooLarge
		}
		q.fail(status, nil, wire.Errorf(wire.CodeInvalidRequest, "nothing ran: %v", err))
		return
	}
	if messages := wire.Batch(body); messages != nil && cmp.Or(q.r.Header.Get(wire.HeaderVersion), wire.Batching) == wire.Batching {
		g.takeBatch(q, messages)
	} else {
		g.take(q, body)
	}
	if !q.begun() {
		q.w.WriteHeader(http.StatusAccepted)
	}
}

// take acts on one message, and answers it if it is a request.
func (g *Gateway) take(q *request, message []byte) {
	var err error
	if q.Message, err = wire.Parse(message); err == nil {
		err = q.negotiate()
	}
	if err == nil && q.batched && q.Method == wire.Initialize {
		err = wire.Errorf(wire.CodeInvalidRequest, "send initialize alone, not in a batch")
	}
	if err != nil {
		q.fail(http.StatusBadRequest, q.ID, err)
		return
	}
	if !q.modern && q.Method != wire.Initialize && q.session.id != "" && !g.joinSession(q) {
		return
	}
	switch {
	case q.Method == "":
		g.inputs.answer(q.session, q.Message)
	case q.ID != nil:
		g.answer(q)
	case q.Method == wire.Canceled:
		g.sessions.cancel(requestKey{q.session, string(q.Params.Get("requestId"))})
	}
}

// negotiate finds the request's era, and checks what a modern one must declare.
func (q *request) negotiate() error {
	if raw := q.Params.Get("_meta"); wire.Present(raw) {
		var err error
		if q.meta, err = strictjson.Reopen(raw); err != nil {
			return wire.Errorf(wire.CodeInvalidParams, "_meta: %v", err)
		}
	}
	header, stated := q.r.Header.Get(wire.HeaderVersion), q.meta.Text(wire.MetaVersion)
	if stated == "" && (header == "" || q.Method == wire.Initialize && header != wire.Modern) || wire.IsOld(header) && (stated == "" || stated == header) {
		return nil
	}
	q.modern, q.session.id = true, q.r.Header.Get(wire.HeaderBridge)
	capabilities := q.meta.Get(wire.MetaCapabilities)
	switch {
	case stated != "" && stated != header:
		return wire.Errorf(wire.CodeHeaderMismatch, "header mismatch: %s must be the version that _meta states", wire.HeaderVersion)
	case header != wire.Modern:
		data, err := json.Marshal(map[string]any{"supported": wire.Versions(), "requested": header})
		return errors.Join(err, &wire.Error{Code: wire.CodeBadVersion, Message: "unsupported protocol version", Data: data})
	case q.ID == nil || q.Method == "":
		return nil
	case stated == "" && q.Method == wire.Initialize:
		q.modern, q.session.id = false, "" // An old client that asks for a version it has only heard of.
		return nil
	case stated == "" || len(capabilities) == 0 || capabilities[0] != '{':
		return wire.Errorf(wire.CodeInvalidParams, "_meta needs %s and %s", wire.MetaVersion, wire.MetaCapabilities)
	}
	q.abilities, q.logLevel = abilitiesOf(capabilities), q.meta.Text(wire.MetaLogLevel)
	if q.logLevel != "" && wire.Severity(q.logLevel) < 0 {
		return wire.Errorf(wire.CodeInvalidParams, "unknown log level %.32q", q.logLevel)
	}
	return wire.CheckHeaders(q.r.Header, q.Message, nil)
}

// joinSession answers 404 unless the session is this caller's and has not ended.
func (g *Gateway) joinSession(q *request) bool {
	abilities, ok := readSessionID(q.session.who, q.session.id)
	state := g.sessions.get(q.session)
	if !ok || state.ended {
		q.fail(http.StatusNotFound, q.ID, wire.Errorf(wire.CodeInvalidRequest, "no such session; send initialize again"))
		return false
	}
	q.abilities, q.logLevel = abilities, state.level
	return true
}

func (g *Gateway) answer(q *request) {
	ctx := q.r.Context()
	if q.session.id != "" {
		// Without a session, an id does not say which of a caller's clients is meant.
		var f flight
		ctx, f.cancel = context.WithCancelCause(ctx)
		key := requestKey{q.session, string(q.ID)}
		g.sessions.takeOff(key, &f)
		defer f.cancel(nil)
		defer g.sessions.land(key, &f)
	}
	// A call may have been answered from within the gate.
	if result, err := g.dispatch(ctx, q); !q.answered {
		_ = g.respond(q, result, err) // If the client has gone, there is nobody to tell.
	}
}

// respond sends the response, and reports whether it could be written.
func (g *Gateway) respond(q *request, result strictjson.Members, failure error) error {
	q.answered = true
	if failure != nil {
		return g.refuse(q, failure)
	}
	if !q.modern {
		return q.succeed(q.ID, result.Delete("resultType"))
	}
	if result.Get("resultType") == nil {
		result = result.Set("resultType", []byte(`"complete"`))
	}
	return q.succeed(q.ID, result.Set("_meta", wire.Fields(result.Get("_meta")).Set(wire.MetaServerInfo, g.identity).Append(nil)))
}

// refuse sends an error with the code and status that the client's era expects.
func (g *Gateway) refuse(q *request, err error) error {
	e, status := *wire.Failure(nil, err).Error, http.StatusOK
	if errors.Is(err, countersign.ErrForbidden) || errors.Is(err, countersign.ErrNotFound) {
		e.Code = wire.CodeInvalidParams
	}
	e.Message = g.gate.Scrub(e.Message)
	if q.modern {
		switch e.Code {
		case wire.CodeNoResource:
			e.Code = wire.CodeInvalidParams
		case wire.CodeNoMethod:
			status = http.StatusNotFound
		case wire.CodeHeaderMismatch, wire.CodeMissingCapability:
			status = http.StatusBadRequest
		}
	}
	return q.finish(status, wire.Failure(q.ID, &e).Encode())
}

func (g *Gateway) dispatch(ctx context.Context, q *request) (strictjson.Members, error) {
	switch q.Method {
	case wire.CallTool:
		return g.callTool(ctx, q)
	case "tools/list":
		return g.listTools(ctx, q)
	case wire.Discover:
		versions, err := json.Marshal(wire.Versions())
		return q.cacheable(g.introduce(ctx, q).Set("supportedVersions", versions)), err
	}
	if q.modern {
		if q.Method == wire.Listen {
			return g.listen(ctx, q)
		}
	} else if result, ok, err := g.dispatchOld(ctx, q); ok {
		return result, err
	}
	family, _, _ := strings.Cut(q.Method, "/")
	if slices.Contains([]string{"prompts", "resources", "completion"}, family) {
		g.Wait(ctx)
	}
	switch v := g.view.Load(); {
	case q.Method == "prompts/list" && v.offers("prompts"):
		return g.listPrompts(ctx, q)
	case q.Method == wire.GetPrompt && v.offers("prompts"):
		return g.getPrompt(ctx, q)
	case (q.Method == "resources/list" || q.Method == "resources/templates/list") && v.offers("resources"):
		return g.listResources(ctx, q)
	case q.Method == wire.ReadResource && v.offers("resources"):
		return g.readResource(ctx, q)
	case q.Method == complete && v.offers("completions"):
		return g.complete(ctx, q)
	}
	return nil, wire.Errorf(wire.CodeNoMethod, "method not found: %.64s", q.Method)
}

// dispatchOld serves the methods that only the old era has.
func (g *Gateway) dispatchOld(ctx context.Context, q *request) (result strictjson.Members, ok bool, err error) {
	switch q.Method {
	case wire.Ping:
	case wire.Initialize:
		version := q.Params.Text("protocolVersion")
		if !wire.IsOld(version) {
			version = wire.LatestOld
		}
		result = g.introduce(ctx, q).Set("protocolVersion", wire.String(version)).Set("serverInfo", g.identity)
		q.w.Header().Set(wire.HeaderSession, newSessionID(q.session.who, abilitiesOf(q.Params.Get("capabilities"))))
	case wire.SetLevel:
		if level := q.Params.Text("level"); wire.Severity(level) < 0 {
			err = wire.Errorf(wire.CodeInvalidParams, "unknown log level %.32q", level)
		} else if err = q.needSession(); err == nil {
			g.changeSession(q.session, func(s *session) { s.level = level })
		}
	case wire.Subscribe:
		if err = q.needSession(); err == nil {
			err = g.subscribe(ctx, q, g.sessionListener(q), q.Params.Text("uri"))
		}
	case wire.Unsubscribe:
		if err = q.needSession(); err == nil {
			g.unsubscribe(g.sessionListener(q), q.Params.Text("uri"))
		}
	default:
		return nil, false, nil
	}
	return result, true, err
}

func (q *request) needSession() error {
	if q.session.id == "" {
		return wire.Errorf(wire.CodeInvalidRequest, "%s needs a session; send initialize first", q.Method)
	}
	return nil
}

// cacheable adds the hints that a modern client expects: no cache, since what a
// caller may see can change at any time, and each read must be on record.
func (q *request) cacheable(result strictjson.Members) strictjson.Members {
	if !q.modern {
		return result.Delete("ttlMs").Delete("cacheScope")
	}
	return result.Set("ttlMs", []byte("0")).Set("cacheScope", []byte(`"private"`))
}
