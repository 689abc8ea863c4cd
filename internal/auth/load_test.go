package auth_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/auth"
	"github.com/countersign-dev/countersign/internal/policy"
)

// opening keeps a request that declares this size open while meanwhile runs, and
// returns its status and what it was answered.
func opening(load *auth.Load, name string, size int64, meanwhile func()) string {
	w, r := httptest.NewRecorder(), &http.Request{ContentLength: size, Body: io.NopCloser(strings.NewReader("{}"))}
	load.Admit(w, r, policy.Caller{Tenant: "acme", Name: name}, func() {
		if _, err := io.ReadAll(r.Body); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		} else if meanwhile != nil {
			meanwhile()
		}
	})
	return fmt.Sprint(w.Code, " ", w.Body)
}

func TestACallersOpenRequestsAreBoundedAndNobodyElses(t *testing.T) {
	for _, c := range []struct {
		open          int
		each, another int64
		want          string
	}{
		{auth.MaxOpen - 1, 2, 2, "200"},
		{auth.MaxOpen, 0, 0, "429"},
		{4, auth.MaxOpenBytes / 4, 2, "429"},
		{4, auth.MaxOpenBytes / 4, -1, "400"},
		{4, auth.MaxOpenBytes / 4, 1 << 62, "400"},
		{4, auth.MaxOpenBytes/4 - 1, -1, "200"},
	} {
		var load auth.Load
		var got, others string
		var nest func(n int)
		nest = func(n int) {
			if n == 0 {
				got, others = opening(&load, "busy", c.another, nil), opening(&load, "calm", c.another, nil)
			} else {
				opening(&load, "busy", c.each, func() { nest(n - 1) })
			}
		}
		nest(c.open)
		if !strings.HasPrefix(got, c.want) || c.want != "200" && !strings.Contains(got, "10000 requests open at once") || others != "200 " {
			t.Errorf("%+v: got %q, and another caller %q", c, got, others)
		}
		if got := opening(&load, "busy", auth.MaxOpenBytes, nil); got != "200 " {
			t.Errorf("%+v: once all have ended, got %q", c, got)
		}
	}
}
