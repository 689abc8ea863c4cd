package auth

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// A Site is the names by which one listener may be reached.
type Site struct {
	// Exposed says that the listener is not on loopback, so that any IP address
	// may be its own.
	Exposed bool
	// Hosts are further host names, without ports.
	Hosts []string
	// Origins are the other sites, such as https://gate.example.com, whose pages
	// may send requests.
	Origins []string
}

// Guard refuses a request whose Host is not the site's, which is how DNS
// rebinding shows, or that another site's page sent. It also sets the headers
// that stop a browser from running, framing or keeping an answer; a handler
// that serves a page replaces them.
func (s Site) Guard(next http.Handler) http.Handler {
	// Shared by all responses. Their capacity is 1, so Header.Add copies them.
	csp := []string{"default-src 'none'; frame-ancestors 'none'"}
	nosniff, deny, noStore := []string{"nosniff"}, []string{"DENY"}, []string{"no-store"}
	sameOrigin := []string{"same-origin"}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h["X-Content-Type-Options"], h["Cache-Control"] = nosniff, noStore
		if !strings.HasPrefix(r.URL.Path, "/mcp") {
			h["Content-Security-Policy"], h["X-Frame-Options"] = csp, deny
			h["Referrer-Policy"], h["Cross-Origin-Resource-Policy"] = sameOrigin, sameOrigin
		}
		switch {
		case !s.ownHost(r.Host):
			(&Refusal{Status: http.StatusForbidden, Message: "the Host header is not a name of this server; if it should be, add it to listen.hosts"}).ServeHTTP(w, r)
		case !s.ownOrigin(r):
			(&Refusal{Status: http.StatusForbidden, Message: "a page of another site sent this request; if it may, add the site to listen.origins"}).ServeHTTP(w, r)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// AssumeJSON takes a body as JSON if it has no type, or the one that curl and
// urllib give it unasked. It is for a listener that takes bearer tokens only,
// which no form can send.
func AssumeJSON(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if kind := r.Header["Content-Type"]; len(kind) == 0 || kind[0] == "application/x-www-form-urlencoded" {
			r.Header.Set("Content-Type", "application/json")
		}
		next.ServeHTTP(w, r)
	})
}

func (s Site) ownHost(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	if ip, err := netip.ParseAddr(host); err == nil && (s.Exposed || ip.IsLoopback()) {
		return true
	}
	return strings.EqualFold(host, "localhost") || containsFold(s.Hosts, host)
}

func (s Site) ownOrigin(r *http.Request) bool {
	origin := r.Header["Origin"]
	if len(origin) == 0 {
		// A link from elsewhere may open the console, but change nothing.
		site := r.Header.Get("Sec-Fetch-Site")
		return r.Method == http.MethodGet || r.Method == http.MethodHead || site != "cross-site" && site != "same-site"
	}
	scheme, host, _ := strings.Cut(origin[0], "://")
	return len(origin) == 1 && ((scheme == "http" || scheme == "https") && strings.EqualFold(host, r.Host) || containsFold(s.Origins, origin[0]))
}

func containsFold(list []string, s string) bool {
	return slices.ContainsFunc(list, func(item string) bool { return strings.EqualFold(item, s) })
}
