package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/countersign-dev/countersign/internal/config"
)

// A certificate is read again when its files change, so that a renewal needs no restart.
type certificate struct {
	cert, key string
	log       *slog.Logger

	mu    sync.Mutex
	stamp string
	pair  *tls.Certificate
}

// current returns the last good pair: a renewal writes its two files one after the other.
func (c *certificate) current(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	stamp := config.Stamp(c.cert, c.key)
	c.mu.Lock()
	defer c.mu.Unlock()
	if stamp != c.stamp || c.pair == nil {
		pair, err := tls.LoadX509KeyPair(c.cert, c.key)
		switch c.stamp = stamp; {
		case err == nil:
			c.pair = &pair
		case c.pair == nil:
			return nil, err
		default:
			c.log.Warn("the TLS certificate was not reloaded; the last good one stays in use", "error", err)
		}
	}
	return c.pair, nil
}

// secure puts TLS on both listeners, if the config has it. Each then also gets
// a plain socket on loopback, which only the state folder names: this machine's
// commands and hooks need neither trust in the certificate nor a handshake.
func (s *Server) secure(ctx context.Context, cfg *config.Config) error {
	if cfg.Listen.TLS == nil {
		return nil
	}
	c := &certificate{cert: string(cfg.Listen.TLS.Cert), key: string(cfg.Listen.TLS.Key), log: s.log}
	pair, err := c.current(nil)
	if err != nil {
		return cfg.Errorf("listen.tls", "%v; give a certificate and its key as PEM files that the server can read", err)
	}
	names := slices.DeleteFunc(slices.Clone(pair.Leaf.DNSNames), func(name string) bool { return strings.Contains(name, "*") })
	for _, l := range []*listener{s.agents, s.console} {
		if l.plain, err = new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"); err != nil {
			return err
		}
		l.bound = tls.NewListener(l.bound, &tls.Config{GetCertificate: c.current, MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"}})
		at := url.URL{Scheme: "https", Host: strings.TrimPrefix(l.URL, "http://")}
		if pair.Leaf.VerifyHostname(at.Hostname()) != nil {
			at.Host = net.JoinHostPort(cmp.Or(append(names, at.Hostname())...), at.Port())
		}
		l.URL, l.names = at.String(), names
	}
	return nil
}

// local returns the URL at which this machine's commands reach the listener.
func (l *listener) local() string {
	if l.plain != nil {
		return "http://" + l.plain.Addr().String()
	}
	return l.URL
}

// sockets returns all that the listener has bound.
func (l *listener) sockets() []net.Listener {
	return slices.DeleteFunc([]net.Listener{l.bound, l.plain}, func(socket net.Listener) bool { return socket == nil })
}
