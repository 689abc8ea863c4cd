package tracing

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/config"
)

func TestEverySpanIsTakenOrCountedAsDropped(t *testing.T) {
	const calls = 2 * queueSize
	var taken, requests atomic.Int64
	stalled := make(chan struct{})
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		<-stalled
		body, _ := io.ReadAll(r.Body)
		traces, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(body)
		if err != nil || r.Header.Get("Content-Type") != "application/x-protobuf" || requests.Add(1) == 1 {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		taken.Add(int64(traces.SpanCount()))
	}))
	defer web.Close()
	tracer, err := New(config.Traces{URL: web.URL}, "1", slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer tracer.Close()

	for range calls {
		_, end := tracer.Call(t.Context(), countersign.Caller{}, nil)
		end("look\xff", countersign.Result{Run: "not text \xff"}, nil)
	}
	close(stalled)
	if err := tracer.provider.ForceFlush(t.Context()); err != nil {
		t.Error(err)
	}
	if taken.Load() == 0 || tracer.Dropped() < calls-queueSize-batchSize || taken.Load()+tracer.Dropped() != calls {
		t.Errorf("of %d spans, %d were taken and %d dropped", calls, taken.Load(), tracer.Dropped())
	}
}
