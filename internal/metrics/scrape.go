package metrics

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// A Reading holds values that are taken at the time of a scrape.
type Reading []prometheus.Metric

// Gauge adds a value that may rise and fall. labels may be nil.
func (r *Reading) Gauge(name, help string, value float64, labels map[string]string) {
	r.add(prometheus.GaugeValue, name, help, value, labels)
}

// Counter adds a total that is kept elsewhere.
func (r *Reading) Counter(name, help string, value float64) {
	r.add(prometheus.CounterValue, name, help, value, nil)
}

func (r *Reading) add(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
	desc := prometheus.NewDesc(prometheus.BuildFQName(namespace, "", name), help, nil, labels)
	metric, err := prometheus.NewConstMetric(desc, kind, value)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	*r = append(*r, metric)
}

// Handler answers a scrape with the reading, all that has been counted, and the
// client's own metrics of the Go runtime and the process.
func (m *Meter) Handler(reading Reading) http.Handler {
	now := prometheus.NewRegistry()
	now.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		for _, metric := range reading {
			out <- metric
		}
	}))
	return promhttp.HandlerFor(prometheus.Gatherers{now, m.instruments().registry, prometheus.DefaultGatherer}, promhttp.HandlerOpts{})
}
