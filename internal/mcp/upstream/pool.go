package upstream

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/countersign-dev/countersign/internal/mcp/direct"
)

// A pool holds the HTTP connections to one server.
type pool interface {
	http.RoundTripper
	CloseIdleConnections()
}

func newPool(u *url.URL, proxyFor func(*http.Request) (*url.URL, error)) (pool, error) {
	// A write on a connection that the server is just closing has an unknown
	// outcome, so close first: Node and uvicorn wait 5 s, load balancers 60.
	idle := 4 * time.Second
	if u.Scheme == "https" {
		idle = 50 * time.Second
	}
	dialer := &net.Dialer{Timeout: replyTimeout}
	proxy, err := proxyFor(&http.Request{URL: u})
	international := strings.ContainsFunc(u.Host, func(r rune) bool { return r > unicode.MaxASCII })
	if direct.Supported && u.Scheme == "http" && proxy == nil && err == nil && !international {
		address := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "80"))
		return direct.New(func(ctx context.Context) (net.Conn, error) { return dialer.DialContext(ctx, "tcp", address) }, idle)
	}
	return &http.Transport{
		Proxy:               proxyFor,
		DialContext:         dialer.DialContext,
		TLSHandshakeTimeout: replyTimeout,
		ForceAttemptHTTP2:   true,
		DisableCompression:  true,
		MaxIdleConnsPerHost: 1024,
		IdleConnTimeout:     idle,
	}, nil
}
