// Package api is the JSON API of both listeners. It translates requests for the
// gate, which makes every decision and checks every role.
//
// Other packages add their routes with [Handle].
package api

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path"
	"reflect"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/auth"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/store"
)

const (
	// MaxBody is the size limit of a request that carries arguments or a result.
	// Other requests may have 2 MiB.
	MaxBody     = 32 << 20
	defaultBody = 2 << 20
	// maxWait is where ?wait= is cut.
	maxWait = 5 * time.Minute
	// transferLimit is how long a client has to send a request.
	transferLimit = time.Minute
)

// Public is the key in an operation's Metadata that lets anyone use it.
const Public = "public"

// Options are what the routes need.
type Options struct {
	Gate  *countersign.Gate
	Store *store.Store
	Log   *slog.Logger
	// Sources name the listener's callers.
	Sources []auth.Source
	// Load, if set, bounds what each of them has open.
	Load *auth.Load
	// Status describes the server.
	Status func() Status
	// Servers gives the health of the MCP servers.
	Servers func() []ServerHealth
	// Caller finds a configured caller, for trying a call in its name.
	Caller func(tenant, name string) (countersign.Caller, bool)
	// ToolsChanged is told when a person has released a held tool.
	ToolsChanged func()
	// Ready returns once every server has been tried, or ctx has ended.
	Ready func(ctx context.Context)
}

type routes struct {
	Options
	api huma.API
}

// Agents adds the agents listener's routes to mux.
func Agents(mux *http.ServeMux, opts Options) huma.API {
	r := newRoutes(mux, opts, "Countersign agent API", countersign.Agent, countersign.Harness)
	r.calls()
	r.hosted()
	r.harness()
	r.grants()
	r.me()
	return r.api
}

// Console adds the console listener's routes to mux.
func Console(mux *http.ServeMux, opts Options) huma.API {
	r := newRoutes(mux, opts, "Countersign console API", countersign.Approver, countersign.Admin)
	r.approvals()
	r.runs()
	r.stops()
	r.tools()
	r.audit()
	r.grants()
	r.me()
	return r.api
}

type logKey struct{}

func newRoutes(mux *http.ServeMux, opts Options, title string, roles ...countersign.Role) routes {
	api := humago.New(mux, huma.Config{
		OpenAPI: &huma.OpenAPI{
			OpenAPI: "3.1.0",
			Info:    &huma.Info{Title: title, Version: "1"},
			Components: &huma.Components{
				Schemas:         huma.NewMapRegistry("#/components/schemas/", schemaNamer()),
				SecuritySchemes: map[string]*huma.SecurityScheme{"bearer": {Type: "http", Scheme: "bearer"}},
			},
			Security: []map[string][]string{{"bearer": {}}},
		},
		Formats:       map[string]huma.Format{"application/json": {Marshal: marshal, Unmarshal: unmarshal}, "json": {Marshal: marshal, Unmarshal: unmarshal}},
		DefaultFormat: "application/json",
		Transformers:  []huma.Transformer{plainProblem},

		RejectUnknownQueryParameters: true,
	})
	api.UseMiddleware(func(ctx huma.Context, next func(huma.Context)) {
		req, w := humago.Unwrap(ctx)
		inner := context.WithValue(ctx.Context(), logKey{}, &opts)
		if ctx.Operation().Metadata[Public] != true {
			caller, refusal := auth.Authenticate(req, opts.Sources, roles...)
			if refusal != nil {
				refusal.ServeHTTP(w, req)
				return
			}
			inner = auth.With(inner, caller)
		}
		// What a form can send is refused, whatever it holds.
		if kind, _, _ := strings.Cut(req.Header.Get("Content-Type"), ";"); kind != "" && req.ContentLength != 0 && strings.TrimSpace(kind) != "application/json" {
			(&auth.Refusal{Status: http.StatusUnsupportedMediaType, Message: "send JSON, with the header `Content-Type: application/json`"}).ServeHTTP(w, req)
			return
		}
		if limit := ctx.Operation().MaxBodyBytes; limit > 0 && req.ContentLength > limit {
			message := fmt.Sprintf("the request has %d bytes, and the limit is %d; send less at a time", req.ContentLength, limit)
			(&auth.Refusal{Status: http.StatusRequestEntityTooLarge, Message: message}).ServeHTTP(w, req)
			return
		}
		if caller := auth.From(inner); opts.Load != nil && caller.Name != "" {
			opts.Load.Admit(w, req, caller, func() { next(huma.WithContext(ctx, inner)) })
			return
		}
		next(huma.WithContext(ctx, inner))
	})
	return routes{opts, api}
}

// schemaNamer names a type after its package too when its own name is taken.
func schemaNamer() func(reflect.Type, string) string {
	taken := map[string]reflect.Type{}
	return func(t reflect.Type, hint string) string {
		for t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		name := huma.DefaultSchemaNamer(t, hint)
		if t.Kind() != reflect.Struct || t.Name() == "" {
			return name
		}
		if first, ok := taken[name]; ok && first != t {
			pkg := path.Base(t.PkgPath())
			return strings.ToUpper(pkg[:1]) + pkg[1:] + name
		}
		taken[name] = t
		return name
	}
}

// Op describes an operation. The route is a method and a path, such as "GET /v1/me".
func Op(route, id, summary string) huma.Operation {
	method, path, _ := strings.Cut(route, " ")
	return huma.Operation{
		Method: method, Path: path, OperationID: id, Summary: summary,
		DefaultStatus: http.StatusOK, MaxBodyBytes: defaultBody, BodyReadTimeout: transferLimit,
	}
}

// carrying marks an operation whose body is a carrier, which huma must not decode.
func carrying(op huma.Operation) huma.Operation {
	op.SkipValidateBody, op.MaxBodyBytes = true, MaxBody
	return op
}

// Handle registers an operation that answers with a JSON body. I is a huma input
// struct. The gate's errors become their HTTP statuses.
func Handle[I, O any](api huma.API, op huma.Operation, handler func(ctx context.Context, caller countersign.Caller, in *I) (O, error)) {
	huma.Register(api, op, func(ctx context.Context, in *I) (*struct{ Body O }, error) {
		out, err := handler(ctx, auth.From(ctx), in)
		if err != nil {
			return nil, Problem(ctx, err)
		}
		return &struct{ Body O }{out}, nil
	})
}

// Problem gives an error its HTTP status. One that is not the sender's fault is
// logged, and is a 503.
func Problem(ctx context.Context, err error) huma.StatusError {
	if problem, ok := errors.AsType[huma.StatusError](err); ok {
		return problem
	}
	text := err.Error()
	opts, _ := ctx.Value(logKey{}).(*Options)
	if opts != nil {
		text = opts.Gate.Scrub(text)
	}
	switch {
	case errors.Is(err, countersign.ErrForbidden):
		return huma.Error403Forbidden(text)
	case errors.Is(err, countersign.ErrNotFound):
		return huma.Error404NotFound(text)
	case errors.Is(err, countersign.ErrConflict):
		return huma.Error409Conflict(text)
	case errors.Is(err, countersign.ErrInvalid):
		return huma.Error422UnprocessableEntity(text)
	case errors.Is(err, countersign.ErrStopped):
		return huma.Error429TooManyRequests(text)
	case opts != nil && !errors.Is(err, countersign.ErrClosed) && ctx.Err() == nil:
		opts.Log.ErrorContext(ctx, "a request failed", "error", text)
	}
	return huma.Error503ServiceUnavailable(text)
}

// duration reads a length of time from a request. An empty one is zero.
func duration(name, text string) (time.Duration, error) {
	if text == "" {
		return 0, nil
	}
	d, err := config.ParseDuration(text)
	if err != nil {
		return 0, huma.Error422UnprocessableEntity(name + ": " + err.Error())
	}
	return d, nil
}

// ByID is the input of an operation on one thing.
type ByID struct {
	ID string `path:"id"`
}

// Waiting is the input of an operation that can wait for a call to end.
type Waiting struct {
	ByID
	Wait string `query:"wait" doc:"How long to wait for the call to end, such as 5s. At most 5m."`
}

func (w Waiting) wait() (time.Duration, error) {
	if strings.Trim(w.Wait, "0123456789.") == "" && w.Wait != "" {
		w.Wait += "s"
	}
	d, err := duration("wait", w.Wait)
	return min(d, maxWait), err
}

// Page is the input of a listing.
type Page struct {
	Limit  int    `query:"limit" minimum:"1" maximum:"1000" doc:"The most items to return."`
	Cursor string `query:"cursor" doc:"The next of the previous page."`
}

// Done is the answer of an operation that has nothing to return.
type Done struct {
	OK bool `json:"ok"`
}

// Status describes the server to a caller.
type Status struct {
	Version string `json:"version"`
	Mode    string `json:"mode" enum:"enforce,observe" doc:"In observe mode nothing is stopped."`
	Taint   string `json:"taint" enum:"guarded,strict"`
	// ConfigError is for approvers and admins only.
	ConfigError string `json:"config_error,omitempty" doc:"Why the config file was not reloaded. The last good one is in force."`
}

// Me is who the caller is, and what it is talking to.
type Me struct {
	Caller countersign.Caller `json:"caller"`
	Status
}

func (r routes) me() {
	Handle(r.api, Op("GET /v1/me", "getMe", "Who am I"), func(_ context.Context, caller countersign.Caller, _ *struct{}) (Me, error) {
		me := Me{caller, r.Status()}
		if !caller.Has(countersign.Approver, countersign.Admin) {
			me.ConfigError = ""
		}
		return me, nil
	})
}
