package taint_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/taint"
)

func FuzzAListedSiteVouchesForNoOtherHost(f *testing.F) {
	for _, seed := range []string{"example.org/docs/a", "a.example.com:443/", "example.org@evil.test/docs/", `evil.test\.example.com`, "evil.test#.example.com"} {
		f.Add(seed)
	}
	list, err := taint.NewList([]string{"https://example.org/docs/", "*.example.com"})
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, rest string) {
		dests := []taint.Destination{{Value: "https://" + rest}}
		taint.Trace(dests, taint.Evidence{List: list})
		link, err := url.Parse(dests[0].Value)
		if err != nil || !dests[0].Origin.Vouched() {
			return
		}
		if host := strings.TrimSuffix(strings.ToLower(link.Hostname()), "."); host != "example.org" && !strings.HasSuffix(host, ".example.com") {
			t.Errorf("%q is vouched for, and leads to %q", dests[0].Value, host)
		}
	})
}
