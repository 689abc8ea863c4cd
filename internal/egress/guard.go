// Package egress decides which network addresses tools may reach. A Guard
// resolves a name once, checks the answer and dials that address; a Proxy
// puts a Guard in front of a sandboxed process.
package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// ErrRefused marks a connection that the guard did not attempt.
var ErrRefused = errors.New("address refused")

// Options configure a Guard.
type Options struct {
	// Hosts lists what may be reached: "example.com", "*.example.com", "*"
	// (any public host), an IP address or a CIDR range. All but a range take
	// ":port" or ":*"; without one they mean ports 80 and 443, and a range
	// means every port. An address that is not public is reached only if it
	// is listed itself, or as "localhost", whatever name led to it.
	Hosts []string
	// Never lists ports of this machine that stay closed even if listed.
	Never []uint16
	// Resolve and Dial replace the system's resolver and dialer.
	Resolve func(ctx context.Context, host string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, to netip.AddrPort) (net.Conn, error)
}

// A Guard dials only what its options allow. It is safe for concurrent use.
type Guard struct {
	opts  Options
	rules []rule
}

// A rule matches either a name pattern or a range of addresses.
type rule struct {
	name  string
	addrs netip.Prefix
	ports []uint16 // empty: every port
}

// New checks opts and returns their Guard.
func New(opts Options) (*Guard, error) {
	g := &Guard{opts: opts}
	for _, host := range opts.Hosts {
		r, ok := parseRule(host)
		if !ok {
			return nil, fmt.Errorf("host %q: write a name (example.com, *.example.com), an IP address or a CIDR range, with an optional :port and no scheme or path", host)
		}
		g.rules = append(g.rules, r)
		if r.name == "localhost" {
			g.rules = append(g.rules,
				rule{addrs: netip.MustParsePrefix("127.0.0.1/32"), ports: r.ports},
				rule{addrs: netip.MustParsePrefix("::1/128"), ports: r.ports})
		}
	}
	if opts.Resolve == nil {
		g.opts.Resolve = func(ctx context.Context, host string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		}
	}
	if opts.Dial == nil {
		g.opts.Dial = func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
			return (&net.Dialer{Timeout: 10 * time.Second}).DialContext(ctx, "tcp", to.String())
		}
	}
	return g, nil
}

func parseRule(s string) (rule, bool) {
	s = strings.TrimSpace(s)
	if prefix, err := netip.ParsePrefix(s); err == nil {
		return rule{addrs: prefix.Masked()}, true
	}
	r := rule{ports: []uint16{80, 443}}
	if host, port, err := net.SplitHostPort(s); err == nil {
		s, r.ports = host, nil
		if port != "*" {
			n, err := strconv.ParseUint(port, 10, 16)
			if err != nil || n == 0 {
				return r, false
			}
			r.ports = []uint16{uint16(n)}
		}
	}
	if addr, err := netip.ParseAddr(strings.Trim(s, "[]")); err == nil {
		addr = addr.Unmap()
		r.addrs = netip.PrefixFrom(addr, addr.BitLen())
		return r, true
	}
	r.name = canonical(s)
	return r, r.name == "*" || isName(strings.TrimPrefix(r.name, "*."))
}

func canonical(host string) string { return strings.ToLower(strings.TrimSuffix(host, ".")) }

func isName(s string) bool {
	return s != "" && len(s) <= 253 && s[0] != '.' && strings.Trim(s, "abcdefghijklmnopqrstuvwxyz0123456789-_.") == ""
}

func (r rule) hasPort(port uint16) bool { return len(r.ports) == 0 || slices.Contains(r.ports, port) }

func (g *Guard) listsName(host string, port uint16) bool {
	return slices.ContainsFunc(g.rules, func(r rule) bool {
		suffix, wild := strings.CutPrefix(r.name, "*")
		return r.hasPort(port) && (r.name == host || wild && strings.HasSuffix(host, suffix))
	})
}

func (g *Guard) listsAddr(addr netip.Addr, port uint16) bool {
	return slices.ContainsFunc(g.rules, func(r rule) bool { return r.hasPort(port) && r.addrs.Contains(addr) })
}

// DialContext connects to address, a host and port, if the guard allows it.
// A name that is not listed is never looked up, since a look-up carries data out.
func (g *Guard) DialContext(ctx context.Context, _, address string) (net.Conn, error) {
	addrs, port, err := g.check(ctx, address)
	if err != nil {
		return nil, err
	}
	for _, addr := range addrs {
		var conn net.Conn
		if conn, err = g.opts.Dial(ctx, netip.AddrPortFrom(addr, port)); err == nil {
			return conn, nil
		}
	}
	return nil, err
}

func (g *Guard) check(ctx context.Context, address string) ([]netip.Addr, uint16, error) {
	host, portText, err := net.SplitHostPort(address)
	n, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil {
		return nil, 0, fmt.Errorf("%w: %q is not a host and port", ErrRefused, address)
	}
	host, port := canonical(host), uint16(n)

	var addrs []netip.Addr
	literal, err := netip.ParseAddr(host)
	switch {
	case err == nil && (g.listsAddr(literal.Unmap(), port) || g.listsName("*", port)):
		addrs = []netip.Addr{literal}
	case err != nil && isName(host) && g.listsName(host, port):
		if addrs, err = g.opts.Resolve(ctx, host); err != nil {
			return nil, 0, err
		}
	default:
		return nil, 0, fmt.Errorf("%w: %q is not among the allowed hosts", ErrRefused, address)
	}

	own, err := ownAddrs()
	if err != nil {
		return nil, 0, fmt.Errorf("listing this machine's addresses: %w", err)
	}
	var allowed []netip.Addr
	for _, addr := range addrs {
		addr = addr.Unmap()
		local := addr.IsLoopback() || addr.IsUnspecified() || slices.Contains(own, addr)
		if local && slices.Contains(g.opts.Never, port) {
			return nil, 0, fmt.Errorf("%w: %q is Countersign's own listener", ErrRefused, address)
		}
		if !local && public(addr) || g.listsAddr(addr, port) {
			allowed = append(allowed, addr)
		}
	}
	if len(allowed) == 0 {
		return nil, 0, fmt.Errorf("%w: %q leads to a private, loopback or link-local address that is not listed", ErrRefused, address)
	}
	return allowed, port, nil
}

func ownAddrs() ([]netip.Addr, error) {
	found, err := net.InterfaceAddrs()
	var own []netip.Addr
	for _, a := range found {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil {
			own = append(own, prefix.Addr().Unmap())
		}
	}
	return own, err
}

// reserved holds what netip counts as global unicast but is not the public
// internet, with the IPv6 ranges that embed an IPv4 address, and Azure's host agent.
var reserved = sync.OnceValue(func() (prefixes []netip.Prefix) {
	for s := range strings.FieldsSeq(`0.0.0.0/8 100.64.0.0/10 168.63.129.16/32 192.0.0.0/24 192.88.99.0/24 198.18.0.0/15 240.0.0.0/4
		::/96 ::ffff:0:0:0/96 64:ff9b:1::/48 100::/64 2001::/32 2002::/16 fec0::/10`) {
		prefixes = append(prefixes, netip.MustParsePrefix(s))
	}
	return prefixes
})

func public(addr netip.Addr) bool {
	if netip.MustParsePrefix("64:ff9b::/96").Contains(addr) { // NAT64
		return public(netip.AddrFrom4([4]byte(addr.AsSlice()[12:])))
	}
	return addr.IsGlobalUnicast() && !addr.IsPrivate() && addr.Zone() == "" &&
		!slices.ContainsFunc(reserved(), func(p netip.Prefix) bool { return p.Contains(addr) })
}

// Transport returns an HTTP transport whose every connection, a redirect's
// included, goes through the guard. It ignores proxy settings in the environment.
func (g *Guard) Transport() *http.Transport {
	return &http.Transport{
		DialContext:            g.DialContext,
		ForceAttemptHTTP2:      true,
		TLSHandshakeTimeout:    10 * time.Second,
		IdleConnTimeout:        30 * time.Second,
		MaxIdleConns:           32,
		MaxResponseHeaderBytes: 256 << 10,
	}
}
