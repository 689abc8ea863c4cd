package upstream

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/mcp/direct"
)

func TestOnlyAPlainServerIsCalledDirectly(t *testing.T) {
	proxy := func(r *http.Request) (*url.URL, error) {
		switch r.URL.Host {
		case "proxied.test":
			return url.Parse("http://proxy.test")
		case "misproxied.test":
			return nil, errors.New("the proxy's address is malformed")
		}
		return nil, nil
	}
	for address, plain := range map[string]bool{
		"http://server.test/mcp": true,
		"http://[::1]:9000/mcp":  true,
		"https://server.test":    false,
		"http://bücher.test":     false,
		"http://proxied.test":    false,
		"http://misproxied.test": false,
	} {
		u, _ := url.Parse(address)
		p, err := newPool(u, proxy)
		if _, is := p.(*direct.Transport); err != nil || is != (plain && direct.Supported) {
			t.Errorf("%s: %T, %v", address, p, err)
		}
	}
}

func TestAHeaderThatHTTPCannotCarryIsRefusedAndItsValueNotShown(t *testing.T) {
	for name, value := range map[string]string{"Api Key": "s3cret", "Authorization": "s3cret\nmore", "X-Key": "s3cret\x00"} {
		_, err := newRemote(&conn{server: &Server{spec: Spec{URL: "http://server.test", Headers: map[string]string{name: value}}}})
		if err == nil || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: %v", name, err)
		}
	}
}
