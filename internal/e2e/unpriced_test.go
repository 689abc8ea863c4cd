package e2e_test

import (
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/e2e"
)

func TestASpendingCapThatMissesTheModelIsWarnedOf(t *testing.T) {
	t.Parallel()
	for prices, warned := range map[string]bool{"": true, ", output_price: 15": false} {
		in := e2e.Serve(t, "budgets: {spend: 10}\nmodel: {name: scripted, url: 'http://127.0.0.1:1'"+prices+"}")
		if strings.Contains(in.Log(), "does not count the model") != warned {
			t.Errorf("%q: the log says %s", prices, in.Log())
		}
	}
}
