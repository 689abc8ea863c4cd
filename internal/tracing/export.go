package tracing

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/post"
)

const (
	queueSize, batchSize = 8192, 512
	exportEvery          = time.Second
	exportTimeout        = 10 * time.Second
	// closeTimeout is how long the last spans may delay a shutdown.
	closeTimeout = 2 * time.Second
)

// A span has the shape of OTLP's JSON encoding, whose kinds are numbered as the
// API's are.
type span struct {
	Trace      string         `json:"traceId"`
	ID         string         `json:"spanId"`
	Parent     string         `json:"parentSpanId,omitempty"`
	State      string         `json:"traceState,omitempty"`
	Name       string         `json:"name"`
	Kind       trace.SpanKind `json:"kind"`
	Start      int64          `json:"startTimeUnixNano,string"`
	End        int64          `json:"endTimeUnixNano,string"`
	Attributes []attribute    `json:"attributes"`
	Status     struct {
		Code int `json:"code,omitzero"`
	} `json:"status"`

	sampled bool
}

const statusError = 2

type attribute struct {
	Key   string `json:"key"`
	Value struct {
		Text string `json:"stringValue"`
	} `json:"value"`
}

// attributes takes pairs of key and value, and leaves out the empty ones.
func attributes(pairs ...string) (all []attribute) {
	for pair := range slices.Chunk(pairs, 2) {
		if a := (attribute{Key: pair[0]}); pair[1] != "" {
			a.Value.Text = pair[1]
			all = append(all, a)
		}
	}
	return all
}

// A Tracer sends spans to a collector in batches. No call waits for it: spans
// that the collector cannot take are dropped.
type Tracer struct {
	// Dropped counts those spans.
	Dropped atomic.Int64

	url      string
	headers  map[string]string
	resource []attribute
	percent  int
	log      *slog.Logger
	warned   time.Time

	queue         chan *span
	closing, done chan struct{}
	abort         context.CancelFunc
}

// New returns a running tracer for checked settings. Close it when calls have ended.
func New(settings config.Traces, version string, log *slog.Logger) *Tracer {
	t := &Tracer{
		url: settings.URL, headers: map[string]string{"Content-Type": "application/json"}, percent: *cmp.Or(settings.Percent, new(100)), log: log,
		resource: attributes("service.name", cmp.Or(settings.Service, "countersign"), "service.version", version),
		queue:    make(chan *span, queueSize), closing: make(chan struct{}), done: make(chan struct{}),
	}
	maps.Copy(t.headers, settings.Headers)
	if u, err := url.Parse(t.url); err == nil && strings.Trim(u.Path, "/") == "" {
		t.url = u.JoinPath("v1", "traces").String()
	}
	ctx, abort := context.WithCancel(context.Background())
	t.abort = abort
	go t.run(ctx)
	return t
}

// Close sends the spans that are left.
func (t *Tracer) Close() {
	close(t.closing)
	defer time.AfterFunc(closeTimeout, t.abort).Stop()
	<-t.done
}

func (t *Tracer) end(s *span, name string, failed bool, attributes []attribute) {
	if !s.sampled {
		return
	}
	if s.Name, s.End, s.Attributes = name, time.Now().UnixNano(), attributes; failed {
		s.Status.Code = statusError
	}
	select {
	case t.queue <- s:
	default:
		t.Dropped.Add(1)
	}
}

func (t *Tracer) run(ctx context.Context) {
	defer close(t.done)
	ticker := time.NewTicker(exportEvery)
	defer ticker.Stop()
	var batch []*span
	for {
		select {
		case s := <-t.queue:
			if batch = append(batch, s); len(batch) < batchSize {
				continue
			}
		case <-ticker.C:
		case <-t.closing:
			for len(t.queue) > 0 {
				batch = append(batch, <-t.queue)
			}
			t.export(ctx, batch)
			return
		}
		t.export(ctx, batch)
		batch = nil
	}
}

func (t *Tracer) export(ctx context.Context, spans []*span) {
	if len(spans) == 0 {
		return
	}
	type object = map[string]any
	body, err := json.Marshal(object{"resourceSpans": []object{{
		"resource":   object{"attributes": t.resource},
		"scopeSpans": []object{{"scope": object{"name": "countersign"}, "spans": spans}},
	}}})
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, exportTimeout)
		defer cancel()
		err = post.To(ctx, t.url, body, t.headers)
	}
	if err == nil {
		return
	}
	if t.Dropped.Add(int64(len(spans))); time.Since(t.warned) > time.Minute {
		t.warned = time.Now()
		t.log.Warn("spans were dropped, because the collector did not take them", "error", err)
	}
}
