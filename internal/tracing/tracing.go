// Package tracing makes OpenTelemetry spans of calls, and continues the caller's
// trace.
package tracing

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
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
func (t *Tracer) begin(ctx context.Context, meta, from json.RawMessage, kind trace.SpanKind) (context.Context, json.RawMessage, trace.Span) {
	ctx, s := t.tracer.Start(propagation.TraceContext{}.Extract(ctx, open(from)), "", trace.WithSpanKind(kind))
	c := open(meta)
	c.Members = c.Delete("tracestate") // it may be that of a parent which was not used
	propagation.TraceContext{}.Inject(ctx, c)
	return ctx, c.Append(nil), s
}

// end names a span, whose tool is not known to exist until now, and sends it.
func (t *Tracer) end(s trace.Span, name string, failed bool, attributes []attribute.KeyValue) {
	if !s.IsRecording() || !t.collector.admit() {
		return
	}
	s.SetName(text(name))
	s.SetAttributes(attributes...)
	if failed {
		s.SetStatus(codes.Error, "")
	}
	s.End()
}

// attributes takes pairs of key and value, and leaves out the empty ones.
func attributes(pairs ...string) (all []attribute.KeyValue) {
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			all = append(all, attribute.String(pair[0], text(pair[1])))
		}
	}
	return all
}

// text makes a string valid UTF-8, without which its whole batch could not be encoded.
func text(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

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
