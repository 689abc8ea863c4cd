// Package tracing makes OpenTelemetry spans of calls, and continues the caller's
// trace. It takes W3C trace context from OpenTelemetry's API, and leaves out its
// SDK and exporters, which bring in gRPC and would cost every server memory.
package tracing

import (
	"context"
	"crypto/rand"
	"encoding/json"
	chance "math/rand/v2"
	"net/http"
	"strings"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

// Continue gives each request's context the trace that its headers name.
func Continue(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))))
	})
}

// PassOn names the context's trace, if it has one, in a request's headers.
func PassOn(ctx context.Context, header http.Header) {
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(header))
}

// A carrier is MCP's _meta, where the keys are those of the headers.
type carrier struct{ strictjson.Members }

func open(meta json.RawMessage) *carrier {
	var c carrier
	if len(meta) > 0 {
		c.Members, _ = strictjson.Split(meta) // what is not an object names no trace
	}
	return &c
}

func (c *carrier) Get(key string) string { return c.Text(key) }
func (c *carrier) Set(key, value string) {
	c.Members = c.Members.Set(key, strictjson.Quote(nil, value))
}
func (*carrier) Keys() []string { return propagation.TraceContext{}.Fields() }

// begin starts a span under the one that from names, or else the context's. It
// returns the context and meta with the new span in that place.
func (t *Tracer) begin(ctx context.Context, meta, from json.RawMessage, kind trace.SpanKind) (context.Context, json.RawMessage, *span) {
	parent := trace.SpanContextFromContext(propagation.TraceContext{}.Extract(ctx, open(from)))
	s := &span{Kind: kind, Start: time.Now().UnixNano()}
	if parent.IsValid() {
		s.Parent = parent.SpanID().String()
	} else {
		var id trace.TraceID
		_, _ = rand.Read(id[:])
		parent = parent.WithTraceID(id).WithTraceFlags(trace.TraceFlags(0).WithSampled(chance.IntN(100) < t.percent))
	}
	var id trace.SpanID
	_, _ = rand.Read(id[:])
	s.Trace, s.ID, s.State, s.sampled = parent.TraceID().String(), id.String(), parent.TraceState().String(), parent.IsSampled()

	ctx = trace.ContextWithSpanContext(ctx, parent.WithSpanID(id).WithRemote(false))
	c := open(meta)
	c.Members = c.Delete("tracestate") // it may be that of a parent which was not used
	propagation.TraceContext{}.Inject(ctx, c)
	return ctx, c.Append(nil), s
}

// Call implements [countersign.Tracer].
func (t *Tracer) Call(ctx context.Context, caller countersign.Caller, meta json.RawMessage) (json.RawMessage, func(string, countersign.Result, error)) {
	_, meta, s := t.begin(ctx, meta, meta, trace.SpanKindServer)
	return meta, func(tool string, res countersign.Result, err error) {
		failed := err != nil || res.Status == countersign.Error || res.Status == countersign.Unknown
		t.end(s, strings.TrimSpace("call "+tool), failed, attributes(
			"gen_ai.tool.name", tool, "gen_ai.tool.call.id", res.ID,
			"countersign.tenant", caller.Tenant, "countersign.caller", caller.Name, "countersign.run", res.Run,
			"countersign.status", string(res.Status), "countersign.verdict", string(res.Verdict), "countersign.rule", res.Rule))
	}
}

// Run implements [countersign.Tracer].
func (t *Tracer) Run(ctx context.Context, call, tool string, meta, from json.RawMessage) (context.Context, json.RawMessage, func(bool)) {
	ctx, meta, s := t.begin(ctx, meta, from, trace.SpanKindClient)
	return ctx, meta, func(failed bool) {
		t.end(s, "execute_tool "+tool, failed, attributes("gen_ai.operation.name", "execute_tool", "gen_ai.tool.name", tool, "gen_ai.tool.call.id", call))
	}
}
