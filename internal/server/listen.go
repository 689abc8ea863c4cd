package server

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/countersign-dev/countersign/internal/api"
	"github.com/countersign-dev/countersign/internal/auth"
	"github.com/countersign-dev/countersign/internal/config"
)

// A socket is a listener's place on the network.
type socket struct {
	bound   net.Listener
	plain   net.Listener // beside a TLS one; see secure
	names   []string     // in its certificate
	http    *http.Server
	exposed bool // not on loopback
}

func (l *listener) bind(ctx context.Context, cfg *config.Config, setting, address string) (err error) {
	if l.bound, err = new(net.ListenConfig).Listen(ctx, "tcp", address); err != nil {
		return cfg.Errorf(setting, "%v; end what is using the address, or set another", err)
	}
	at := l.bound.Addr().(*net.TCPAddr)
	host := at.IP.String()
	if l.exposed = !at.IP.IsLoopback(); at.IP.IsUnspecified() {
		host = "127.0.0.1"
	}
	l.URL = "http://" + net.JoinHostPort(host, strconv.Itoa(at.Port))
	if l.exposed {
		return cfg.CheckExposed(setting)
	}
	return nil
}

func (s *Server) serve(cfg *config.Config) {
	agents := auth.Site{Hosts: slices.Clone(cfg.Listen.Hosts), Origins: cfg.Listen.Origins}
	console := auth.Site{Hosts: slices.Clone(cfg.Listen.Hosts)}
	if public, err := url.Parse(cfg.Listen.ConsoleURL); err == nil && public.Host != "" {
		console.Hosts, console.Origins = append(console.Hosts, public.Hostname()), []string{public.Scheme + "://" + public.Host}
	}
	if public, err := url.Parse(cfg.Listen.AgentsURL); err == nil && public.Host != "" {
		agents.Hosts = append(agents.Hosts, public.Hostname())
	}
	s.start(s.agents, agents, cfg.Listen.Agents)
	s.start(s.console, console, cfg.Listen.Console)
}

func (s *Server) start(l *listener, site auth.Site, address string) {
	if host, _, _ := net.SplitHostPort(address); host != "" {
		site.Hosts = append(site.Hosts, host)
	}
	site.Exposed, site.Hosts = l.exposed, append(site.Hosts, l.names...)
	// Describing the JSON API takes milliseconds, which a start for /mcp need not wait for.
	routes := sync.OnceValue(func() *http.ServeMux {
		mux := http.NewServeMux()
		s.api(l, mux)
		return mux
	})
	document := sync.OnceValues(func() ([]byte, error) { return api.Document(s.api(l, http.NewServeMux())) })
	l.mux.HandleFunc("GET /openapi.json", func(w http.ResponseWriter, r *http.Request) {
		data, err := document()
		if err != nil {
			(&auth.Refusal{Status: http.StatusInternalServerError, Message: err.Error()}).ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(data)
	})
	l.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasPrefix(r.URL.Path, "/v1/") || strings.HasPrefix(r.URL.Path, "/api/"):
			routes().ServeHTTP(w, r)
		case l.fallback != nil:
			l.fallback.ServeHTTP(w, r)
		default:
			(&auth.Refusal{Status: http.StatusNotFound, Message: "there is nothing here; /mcp is on the agents listener, and /openapi.json lists this one's routes"}).ServeHTTP(w, r)
		}
	})
	guarded := impatient(site.Guard(l.mux))
	if l == s.agents {
		guarded = auth.AssumeJSON(guarded)
	}
	if l.wrap != nil {
		guarded = l.wrap(guarded)
	}
	l.http = &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/healthz" || r.URL.Path == "/readyz" { // a load balancer's probe has any Host
				s.health(w, r)
			} else {
				guarded.ServeHTTP(w, r)
			}
		}),
		// No WriteTimeout: a call may run, or wait for a person, for longer than any. See impatient.
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 2 * time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		BaseContext: func(net.Listener) context.Context { return auth.WithChallenge(s.alive, l.challenge) },
		ErrorLog:    slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	for _, socket := range l.sockets() {
		go func() {
			if err := l.http.Serve(socket); !errors.Is(err, http.ErrServerClosed) {
				s.failed <- err
			}
		}()
	}
}

func (s *Server) api(l *listener, mux *http.ServeMux) huma.API {
	routes := l.base(mux, api.Options{
		Gate: s.Gate, Store: s.Store, Log: s.log, Sources: l.sources, Load: &l.load, Status: s.status, Caller: s.findAgent,
		Servers: s.upstreams.health, ToolsChanged: s.upstreams.toolsChanged, Ready: s.upstreams.wait,
	})
	for _, add := range l.routes {
		add(routes)
	}
	return routes
}

func (s *Server) status() api.Status {
	cfg := s.Config()
	status := api.Status{Version: s.opts.Version, Mode: cfg.Mode, Taint: cfg.Taint}
	if problem := s.configError.Load(); problem != nil {
		status.ConfigError = *problem
	}
	return status
}

func (s *Server) health(w http.ResponseWriter, r *http.Request) {
	code, word := http.StatusOK, "ok"
	switch {
	case s.draining.Load():
		code, word = http.StatusServiceUnavailable, "draining"
	case !s.upstreams.ready():
		code, word = http.StatusServiceUnavailable, "starting"
	case r.URL.Path == "/readyz" && !s.storeAnswers(r.Context()):
		code, word = http.StatusServiceUnavailable, "no store"
	}
	w.Header().Set("Server", "countersign")
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_, _ = io.WriteString(w, `{"status":"`+word+`"}`+"\n")
}

// close gives answers that are on their way a moment to leave.
func (l *listener) close(ctx context.Context) {
	if l.http != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		if l.http.Shutdown(ctx) != nil {
			_ = l.http.Close()
		}
	}
	for _, socket := range l.sockets() {
		_ = socket.Close()
	}
}
