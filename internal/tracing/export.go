package tracing

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"golang.org/x/time/rate"
	"google.golang.org/protobuf/proto"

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

// A Tracer sends spans to a collector in batches. No call waits for it: spans
// that the collector cannot take are dropped.
type Tracer struct {
	provider  *sdk.TracerProvider
	tracer    trace.Tracer
	collector *collector
}

// New returns a running tracer for checked settings. Close it when calls have ended.
func New(settings config.Traces, version string, log *slog.Logger) (*Tracer, error) {
	c := &collector{url: settings.URL, headers: map[string]string{"Content-Type": "application/x-protobuf"}, log: log}
	c.warnings.Interval = time.Minute
	maps.Copy(c.headers, settings.Headers)
	if u, err := url.Parse(c.url); err == nil && strings.Trim(u.Path, "/") == "" {
		c.url = u.JoinPath("v1", "traces").String()
	}
	exporter, err := otlptrace.New(context.Background(), c)
	if err != nil {
		return nil, err
	}
	provider := sdk.NewTracerProvider(
		sdk.WithBatcher(exporter, sdk.WithMaxQueueSize(queueSize), sdk.WithMaxExportBatchSize(batchSize),
			sdk.WithBatchTimeout(exportEvery), sdk.WithExportTimeout(exportTimeout)),
		sdk.WithSampler(sdk.ParentBased(sdk.TraceIDRatioBased(float64(*cmp.Or(settings.Percent, new(100)))/100))),
		sdk.WithResource(resource.NewSchemaless(attributes("service.name", cmp.Or(settings.Service, "countersign"), "service.version", version)...)),
	)
	return &Tracer{provider, provider.Tracer("countersign"), c}, nil
}

// Dropped returns how many spans were dropped.
func (t *Tracer) Dropped() int64 { return t.collector.dropped.Load() }

// Close sends the spans that are left.
func (t *Tracer) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if err := t.provider.Shutdown(ctx); err != nil {
		t.collector.warn(err)
	}
}

// A collector is an OTLP/HTTP client. OpenTelemetry's own links gRPC.
type collector struct {
	url     string
	headers map[string]string
	log     *slog.Logger

	warnings         rate.Sometimes
	waiting, dropped atomic.Int64
}

// admit reports whether the queue has room for one more span. The SDK would
// drop it too, but does not tell.
func (c *collector) admit() bool {
	if c.waiting.Add(1) <= queueSize {
		return true
	}
	c.waiting.Add(-1)
	c.dropped.Add(1)
	return false
}

func (*collector) Start(context.Context) error { return nil }
func (*collector) Stop(context.Context) error  { return nil }

// UploadTraces reports a failure itself, as the SDK would print it past the server's log.
func (c *collector) UploadTraces(ctx context.Context, batch []*otlp.ResourceSpans) error {
	var spans int64
	for _, source := range batch {
		for _, scope := range source.GetScopeSpans() {
			spans += int64(len(scope.GetSpans()))
		}
	}
	c.waiting.Add(-spans)
	// TracesData has the encoding of an export request, whose package imports gRPC.
	body, err := proto.Marshal(&otlp.TracesData{ResourceSpans: batch})
	if err == nil {
		err = post.To(ctx, c.url, body, c.headers)
	}
	if err != nil {
		c.dropped.Add(spans)
		c.warn(err)
	}
	return nil
}

func (c *collector) warn(err error) {
	c.warnings.Do(func() { c.log.Warn("spans were dropped, because the collector did not take them", "error", err) })
}
