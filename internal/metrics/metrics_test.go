package metrics

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

func TestLabelValuesStayTextAndAreBounded(t *testing.T) {
	const odd = "a\"} 1\nforged{b=\"\\"
	m := New(nil)
	m.instruments().ran.with(odd).Observe(0.1)
	m.instruments().ran.with(odd).Observe(700)
	m.instruments().taints.with("acme", "not text \xff").Inc()
	for i := range 2 * maxSeries {
		m.instruments().calls.with("acme", strconv.Itoa(i), "allow").Inc()
	}
	page := httptest.NewRecorder()
	m.Handler(nil).ServeHTTP(page, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(page.Body)
	if err != nil {
		t.Fatal(err)
	}

	ran := families["countersign_tool_duration_seconds"].Metric[0]
	if h := ran.Histogram; ran.Label[0].GetValue() != odd || h.GetSampleCount() != 2 || h.GetSampleSum() != 700.1 ||
		h.Bucket[2].GetCumulativeCount() != 0 || h.Bucket[3].GetUpperBound() != 0.1 || h.Bucket[3].GetCumulativeCount() != 1 {
		t.Errorf("got %v", ran)
	}
	calls, total := families["countersign_calls_total"].Metric, 0.0
	for _, series := range calls {
		total += series.Counter.GetValue()
	}
	if len(calls) != maxSeries+1 || total != 2*maxSeries {
		t.Errorf("%d series count %v calls", len(calls), total)
	}
}
