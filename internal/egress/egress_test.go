package egress

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"
)

// fakeNet answers every name with one list of addresses, and connects to nothing.
type fakeNet struct {
	answer  string
	lookups int
	dialled []string
}

func (f *fakeNet) options(hosts ...string) Options {
	return Options{
		Hosts: hosts,
		Never: []uint16{7412},
		Resolve: func(context.Context, string) (addrs []netip.Addr, _ error) {
			f.lookups++
			for s := range strings.FieldsSeq(f.answer) {
				addrs = append(addrs, netip.MustParseAddr(s))
			}
			return addrs, nil
		},
		Dial: func(_ context.Context, to netip.AddrPort) (net.Conn, error) {
			f.dialled = append(f.dialled, to.String())
			return nil, io.EOF
		},
	}
}

func TestGuardDialsOnlyTheCheckedAddress(t *testing.T) {
	const public = "203.0.113.7"
	for _, c := range []struct {
		hosts, address, answer, dialled string
		lookups                         int
	}{
		{"a.test", "A.test.:443", public, public + ":443", 1},
		{"a.test", "a.test:22", public, "", 0},
		{"a.test", "data.a.test:443", public, "", 0},
		{"*.a.test", "x.a.test:80", public, public + ":80", 1},
		{"*.a.test", "xa.test:80", public, "", 0},
		{"a.test", public + ":443", "", "", 0},
		{"*", public + ":443", "", public + ":443", 0},
		{"a.test", "a.test:443", "10.0.0.1 " + public, public + ":443", 1},
		{"a.test:81 10.0.0.0/8", "a.test:81", "10.0.0.1", "10.0.0.1:81", 1},
		{"a.test:81 10.0.0.1:82", "a.test:81", "10.0.0.1", "", 1},
		{"localhost:81", "localhost:81", "127.0.0.1", "127.0.0.1:81", 1},
		{"127.0.0.1:*", "127.0.0.1:7412", "", "", 0},
		{"127.0.0.0/8", "127.0.0.2:7412", "", "", 0},
		{"0.0.0.0:*", "0.0.0.0:7412", "", "", 0},
		{"10.0.0.1:81", "10.0.0.1:81", "", "10.0.0.1:81", 0},
		{"*.a.test", "x/y.a.test:80", public, "", 0},
		{"*.a.test", ".a.test:80", public, "", 0},
		{"*.a.test", strings.Repeat("x", 250) + ".a.test:80", public, "", 0},
		{"*", ":80", public, "", 0},
		{"*", "2130706433:80", "127.0.0.1", "", 1},
	} {
		f := &fakeNet{answer: c.answer}
		g, err := New(f.options(strings.Fields(c.hosts)...))
		if err != nil {
			t.Fatal(err)
		}
		_, err = g.DialContext(t.Context(), "tcp", c.address)
		if got := strings.Join(f.dialled, " "); got != c.dialled || f.lookups != c.lookups || errors.Is(err, ErrRefused) != (got == "") {
			t.Errorf("%+v: dialled %q after %d look-ups: %v", c, got, f.lookups, err)
		}
	}
}

func TestGuardRefusesAddressesThatAreNotPublic(t *testing.T) {
	addrs := strings.Fields(`127.0.0.2 0.0.0.0 0.1.2.3 10.1.1.1 172.16.0.1 192.168.0.1 169.254.1.1 100.64.0.1 224.0.0.1 255.255.255.255
		::1 :: fe80::1 fe80::1%eth0 fd00::1 ::ffff:127.0.0.1 ::7f00:1 64:ff9b::a00:1 2002:7f00:1:: 2002:7f00:1::%eth0`)
	own, _ := ownAddrs()
	if !slices.Contains(own, netip.MustParseAddr("127.0.0.1")) {
		t.Errorf("this machine's addresses are %v", own)
	}
	for _, addr := range own {
		addrs = append(addrs, addr.String())
	}
	for _, addr := range addrs {
		f := &fakeNet{answer: addr}
		g, _ := New(f.options("*"))
		for _, host := range []string{"a.test", addr} {
			if _, err := g.DialContext(t.Context(), "tcp", net.JoinHostPort(host, "80")); !errors.Is(err, ErrRefused) {
				t.Errorf("%s as %s: %v", addr, host, err)
			}
		}
	}
}

func TestAHostThatCannotBeReadIsRefused(t *testing.T) {
	for _, host := range []string{"https://a.test", "a.test:0", "a.test:http", ""} {
		if _, err := New(Options{Hosts: []string{host}}); err == nil {
			t.Errorf("%q was accepted", host)
		}
	}
}

func FuzzGuardNeverDialsAnUnlistedPrivateAddress(f *testing.F) {
	f.Add("*.a.test:80", "x.a.test:80")
	f.Add("[::1]:*", "[::ffff:10.0.0.1]:443")
	f.Fuzz(func(t *testing.T, host, address string) {
		fake := &fakeNet{answer: "10.0.0.1"}
		g, err := New(fake.options(host))
		if err != nil {
			return
		}
		_, _ = g.DialContext(t.Context(), "tcp", address)
		for _, to := range fake.dialled {
			if addr := netip.MustParseAddrPort(to).Addr(); addr.IsPrivate() && !g.rules[0].addrs.Contains(addr) {
				t.Errorf("%q let %q through to %s", host, address, to)
			}
		}
	})
}

func TestProxyAddsACredentialToItsOriginOnly(t *testing.T) {
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%s %q", r.Host, r.Header.Get("X-Key"))
	})
	secure, plain := httptest.NewTLSServer(echo), httptest.NewServer(echo)
	defer secure.Close()
	defer plain.Close()
	opts := (&fakeNet{answer: "203.0.113.7"}).options("example.com", "other.example.com")
	opts.Dial = func(_ context.Context, to netip.AddrPort) (net.Conn, error) {
		if to.Port() == 443 {
			return net.Dial("tcp", secure.Listener.Addr().String())
		}
		return net.Dial("tcp", plain.Listener.Addr().String())
	}
	p, err := NewProxy(opts, []Credential{{URL: "https://example.com", Header: "X-Key", Value: "fake"}, {URL: "http://plain.example.com", Value: "fake"}})
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AddCert(secure.Certificate())
	p.transport.TLSClientConfig = &tls.Config{RootCAs: roots.Clone()}
	roots.AppendCertsFromPEM(p.Root())
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() { p.Serve(ctx, l); close(done) }()
	defer func() { stop(); <-done }() // with the client's connections still open
	client := http.Client{Transport: &http.Transport{
		Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: l.Addr().String()}), TLSClientConfig: &tls.Config{RootCAs: roots},
	}}

	for _, c := range []struct{ method, url, host, want string }{
		{"GET", "https://example.com/", "", `example.com "fake"`},
		{"GET", "https://example.com/", "elsewhere.test", `example.com "fake"`},
		{"TRACE", "https://example.com/", "", "TRACE would echo"},
		{"TRACK", "https://example.com/", "", "TRACE would echo"},
		{"GET", "http://example.com/", "", `example.com ""`},
		{"GET", "https://example.com:8443/", "", "Forbidden"},
		{"GET", "https://plain.example.com/", "", "Forbidden"},
		{"GET", "https://other.example.com/", "", `other.example.com ""`},
		{"GET", "http://unlisted.test/", "", "not among the allowed hosts"},
		{"GET", "https://unlisted.test/", "", "Forbidden"},
	} {
		req, _ := http.NewRequestWithContext(ctx, c.method, c.url, nil)
		req.Host = c.host
		resp, err := client.Do(req)
		got := fmt.Sprint(err)
		if err == nil {
			body, _ := io.ReadAll(resp.Body)
			_ = resp.Body.Close()
			got = string(body)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%+v: %s", c, got)
		}
	}
}

func TestACredentialIsOneLineForOneOrigin(t *testing.T) {
	bad := []Credential{{URL: "https://a.test"}, {URL: "https://a.test", Value: "fake\r\nHost: b.test"}}
	for _, address := range []string{"ftp://a.test", "https://", "https://user@a.test", "https://a.test/only/here", "https://*.a.test"} {
		bad = append(bad, Credential{URL: address, Value: "fake"})
	}
	for _, c := range bad {
		if _, err := NewProxy((&fakeNet{}).options(), []Credential{c}); err == nil || !strings.Contains(err.Error(), "credential") {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestTheProxyLeavesNoConnectionOpen(t *testing.T) {
	for _, end := range []string{"Connection: close", "a tunnel"} {
		client, conn := net.Pipe()
		upstream, silent := net.Pipe()
		defer silent.Close()
		opts := (&fakeNet{answer: "203.0.113.7"}).options("a.test")
		opts.Dial = func(context.Context, netip.AddrPort) (net.Conn, error) { return upstream, nil }
		p, err := NewProxy(opts, nil)
		if err != nil {
			t.Fatal(err)
		}
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		if end == "a tunnel" {
			go fmt.Fprint(client, "CONNECT a.test:443 HTTP/1.1\r\nHost: a.test:443\r\n\r\n")
			go func() { _, _ = client.Read(make([]byte, 100)); stop() }()
		} else {
			go fmt.Fprint(client, "GET / HTTP/1.0\r\n\r\n")
			go func() { _, _ = io.Copy(io.Discard, client) }()
		}
		serveConn(ctx, conn, p.handle) // Until it returns, the connection holds one of the slots.
		if _, err := conn.Write(nil); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("%s: the client's connection gave %v", end, err)
		}
		if end == "a tunnel" {
			_, _ = io.Copy(io.Discard, silent)
		}
	}
}
