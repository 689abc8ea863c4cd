package server

import (
	"context"
	"crypto/subtle"
	"net/http"
	"time"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/auth"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/metrics"
	"github.com/countersign-dev/countersign/internal/notify"
	"github.com/countersign-dev/countersign/internal/tracing"
)

// newGate opens the gate behind notifications, metrics and traces. They start
// first, since opening it may make a dead process's writes unknown.
func (s *Server) newGate(cfg *config.Config, opts countersign.Options) (*countersign.Gate, error) {
	meter := metrics.New(opts.Store)
	outbox := notify.New(meter, notify.Options{Console: opts.Console, Log: s.log, Count: meter.Notified})
	opts.Store, s.onClose = outbox, append(s.onClose, outbox.Close)
	check := func(cfg *config.Config) (func(context.Context) error, error) {
		channels, err := notify.Channels(cfg)
		return func(context.Context) error {
			meter.On.Store(cfg.Metrics != nil)
			outbox.Use(channels)
			return nil
		}, err
	}
	apply, err := check(cfg)
	if err != nil {
		return nil, err
	}
	_ = apply(context.Background()) // it cannot fail
	s.onConfig = append(s.onConfig, check)

	var tracer *tracing.Tracer
	if cfg.Traces != nil {
		if tracer, err = tracing.New(*cfg.Traces, s.opts.Version, s.log); err != nil {
			return nil, err
		}
		opts.Tracer, s.onClose = tracer, append(s.onClose, tracer.Close)
		s.agents.wrap, s.console.wrap = tracing.Continue, tracing.Continue
	}
	s.console.mux.Handle("GET /metrics", &scrapes{s, meter, tracer})

	gate, err := countersign.New(opts)
	s.logGate.Store(gate)
	return gate, err
}

// scrapes answers Prometheus.
type scrapes struct {
	*Server
	meter  *metrics.Meter
	tracer *tracing.Tracer
}

func (s *scrapes) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	settings := s.Config().Metrics
	if settings == nil {
		(&auth.Refusal{Status: http.StatusNotFound, Message: "metrics are off; set metrics.token in the config"}).ServeHTTP(w, r)
		return
	}
	if got, want := auth.Sum(auth.Bearer(r)), auth.Sum(settings.Token); subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
		(&auth.Refusal{Status: http.StatusUnauthorized, Message: "send the config's metrics.token as a bearer token"}).ServeHTTP(w, r)
		return
	}
	s.meter.Handler(s.read(r.Context())).ServeHTTP(w, r)
}

func (s *scrapes) read(ctx context.Context) (now metrics.Reading) {
	truth := map[bool]float64{true: 1}

	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	counts, err := s.Store.Waiting(ctx, "", "")
	now.Gauge("store_up", "Whether the store answered this scrape.", truth[err == nil], nil)
	for _, status := range []ledger.Status{ledger.Pending, ledger.Blocked, ledger.Unknown} {
		if err == nil {
			now.Gauge("inbox_calls", "Calls that need a person, in the whole store.", float64(counts[status]), map[string]string{"status": string(status)})
		}
	}
	for _, server := range s.upstreams.health() {
		now.Gauge("server_up", "Whether an MCP server is up.", truth[server.State == "up"], map[string]string{"server": server.Name})
	}
	if s.tracer != nil {
		now.Counter("spans_dropped_total", "Spans that the collector did not take.", float64(s.tracer.Dropped()))
	}
	now.Gauge("config_ok", "Whether the config file as it stands is in force.", truth[s.configError.Load() == nil], nil)
	now.Gauge("build_info", "The version that is running.", 1, map[string]string{"version": s.opts.Version})
	return now
}

// probeTimeout is how long the store has to answer a probe or a scrape.
const probeTimeout = 2 * time.Second

// storeAnswers reports whether the database can be read.
func (s *Server) storeAnswers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	_, err := s.Store.Docs(ctx, ledger.DocQuery{Kind: "probe", Limit: 1})
	return err == nil
}
