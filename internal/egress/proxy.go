package egress

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"time"
)

// maxConns bounds the connections that one confined process holds open in ours.
const maxConns = 128

// A Credential is a header that the proxy adds to each request for one origin.
type Credential struct {
	URL    string // the origin, such as https://api.example.com
	Header string // default: Authorization
	Value  string
}

// A Proxy is an HTTP proxy that reaches only what its Guard allows. It ends
// TLS for origins that have a credential, and tunnels all other TLS untouched.
type Proxy struct {
	guard       *Guard
	transport   *http.Transport
	credentials map[string][]Credential // by origin
	tls         *tls.Config
	root        []byte
}

// NewProxy returns a proxy for opts. A credential's origin is allowed without
// being listed again.
func NewProxy(opts Options, credentials []Credential) (*Proxy, error) {
	p := &Proxy{credentials: map[string][]Credential{}}
	opts.Hosts = append([]string(nil), opts.Hosts...)
	var secure []string
	for _, c := range credentials {
		u, err := url.Parse(c.URL)
		if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == "" || u.User != nil ||
			strings.Trim(u.Path, "/") != "" || strings.Contains(u.Host, "*") {
			return nil, errors.New("a credential's url must be an origin, such as https://api.example.com")
		}
		if c.Value == "" || strings.ContainsAny(c.Value, "\r\n") {
			return nil, fmt.Errorf("the credential for %s needs a value of one line", u.Host)
		}
		if c.Header == "" {
			c.Header = "Authorization"
		}
		p.credentials[origin(u)] = append(p.credentials[origin(u)], c)
		opts.Hosts = append(opts.Hosts, HostPort(u))
		if u.Scheme == "https" {
			secure = append(secure, canonical(u.Hostname()))
		}
	}
	var err error
	if p.guard, err = New(opts); err != nil {
		return nil, err
	}
	p.transport = p.guard.Transport()
	p.transport.DisableCompression = true
	if len(secure) > 0 {
		p.tls, p.root, err = issue(secure)
	}
	return p, err
}

// HostPort returns the host and port that an http or https URL leads to.
func HostPort(u *url.URL) string {
	port := u.Port()
	switch {
	case port != "":
	case u.Scheme == "https":
		port = "443"
	default:
		port = "80"
	}
	return net.JoinHostPort(canonical(u.Hostname()), port)
}

func origin(u *url.URL) string { return u.Scheme + "://" + HostPort(u) }

// Root returns the PEM certificate that a client must trust to have
// credentials added over TLS, or nil if there are none. Its key is never stored.
func (p *Proxy) Root() []byte { return p.root }

// Serve answers on l until ctx ends, then closes l and every connection.
func (p *Proxy) Serve(ctx context.Context, l net.Listener) {
	var conns sync.WaitGroup
	defer conns.Wait()
	defer context.AfterFunc(ctx, func() { _ = l.Close() })()
	slots := make(chan struct{}, maxConns)
	for {
		slots <- struct{}{}
		conn, err := l.Accept()
		if err != nil {
			return
		}
		conns.Go(func() {
			serveConn(ctx, conn, p.handle)
			<-slots
		})
	}
}

// serveConn speaks HTTP on one connection until it closes or ctx ends.
func serveConn(ctx context.Context, conn net.Conn, handler http.HandlerFunc) {
	ctx, done := context.WithCancel(ctx)
	defer done()
	server := http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 30 * time.Second,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          log.New(io.Discard, "", 0),
		BaseContext:       func(net.Listener) context.Context { return ctx },
	}
	_ = server.Serve(&oneConn{Conn: conn, ctx: ctx, done: done})
	_ = conn.Close()
}

// oneConn is a listener that yields one connection, itself, and ends with it.
type oneConn struct {
	net.Conn
	ctx      context.Context
	done     context.CancelFunc
	accepted bool
}

func (c *oneConn) Accept() (net.Conn, error) {
	if !c.accepted {
		c.accepted = true
		return c, nil
	}
	<-c.ctx.Done()
	return nil, net.ErrClosed
}

func (c *oneConn) Addr() net.Addr { return c.LocalAddr() }

func (c *oneConn) Close() error {
	c.done()
	return c.Conn.Close()
}

func (p *Proxy) handle(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Method == http.MethodConnect:
		p.connect(w, r)
	case r.URL.Scheme == "http" || r.URL.Scheme == "https":
		p.forward(w, r, r.URL)
	default:
		http.Error(w, "countersign: this is a proxy; send a whole http or https URL", http.StatusBadRequest)
	}
}

// forward sends r to target's origin. The Host header follows target, so a
// credential cannot be steered to another site behind the same address.
func (p *Proxy) forward(w http.ResponseWriter, r *http.Request, target *url.URL) {
	if strings.EqualFold(r.Method, http.MethodTrace) || strings.EqualFold(r.Method, "TRACK") {
		fail(w, r, fmt.Errorf("%w: TRACE would echo credentials", ErrRefused))
		return
	}
	(&httputil.ReverseProxy{
		Transport:    p.transport,
		ErrorHandler: fail,
		ErrorLog:     log.New(io.Discard, "", 0),
		Rewrite: func(pr *httputil.ProxyRequest) {
			out := pr.Out
			out.URL.Scheme, out.URL.Host, out.URL.Opaque, out.Host = target.Scheme, target.Host, "", ""
			for _, c := range p.credentials[origin(target)] {
				out.Header.Set(c.Header, c.Value)
			}
		},
	}).ServeHTTP(w, r)
}

func (p *Proxy) connect(w http.ResponseWriter, r *http.Request) {
	ctx := r.Context()
	target := &url.URL{Scheme: "https", Host: strings.TrimSuffix(r.Host, ":443")}
	if p.credentials[origin(target)] == nil {
		target.Scheme, target.Host = "http", r.Host // some clients tunnel plain HTTP too
	}
	var upstream net.Conn
	if p.credentials[origin(target)] == nil {
		var err error
		if upstream, err = p.guard.DialContext(ctx, "tcp", r.Host); err != nil {
			fail(w, r, err)
			return
		}
		defer upstream.Close()
	}
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, "HTTP/1.1 200 Connection established\r\n\r\n"); err != nil {
		return
	}
	if upstream == nil {
		if target.Scheme == "https" {
			conn = tls.Server(conn, p.tls)
		}
		serveConn(ctx, conn, func(w http.ResponseWriter, r *http.Request) { p.forward(w, r, target) })
		return
	}
	defer context.AfterFunc(ctx, func() { _ = upstream.Close() })()
	go func() {
		_, _ = io.CopyN(upstream, buffered, int64(buffered.Reader.Buffered()))
		_, _ = io.Copy(upstream, conn)
		if half, ok := upstream.(interface{ CloseWrite() error }); ok {
			_ = half.CloseWrite()
		}
	}()
	_, _ = io.Copy(conn, upstream)
}

func fail(w http.ResponseWriter, _ *http.Request, err error) {
	status := http.StatusBadGateway
	if errors.Is(err, ErrRefused) {
		status = http.StatusForbidden
	}
	http.Error(w, "countersign: "+err.Error(), status)
}
