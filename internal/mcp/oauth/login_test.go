package oauth

import (
	"net/url"
	"testing"
)

func TestSignInStaysOnHTTPSAndOffThisMachine(t *testing.T) {
	for _, test := range []struct {
		server, target string
		allowed        bool
	}{
		{"https://mcp.example", "https://auth.example/token", true},
		{"http://127.0.0.1:9/mcp", "http://localhost:8/token", true},
		{"https://mcp.example", "http://auth.example/token", false},
		{"http://mcp.example", "http://mcp.example/token", false},
		{"https://mcp.example", "http://127.0.0.1:8/", false},
		{"https://mcp.example", "https://[::1]/", false},
		{"https://mcp.example", "javascript:alert(1)", false},
	} {
		target, _ := url.Parse(test.target)
		if err := (Account{URL: test.server}).allows(target); (err == nil) != test.allowed {
			t.Errorf("from %s to %s: %v", test.server, test.target, err)
		}
	}
}
