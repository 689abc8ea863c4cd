// Package countersign stands between "the model wants to call a tool" and "the
// tool runs". It assumes that the model is wrong, or steered by a stranger's
// text, and keeps that from doing harm.
//
// Start with [New], register tools made by [Func], and pass each of the model's
// tool calls to [Gate.Call]. A call that needs a person is [Pending] until
// [Gate.Decide] approves or declines it.
//
// A call passes through these files in order: call.go, validate.go, own.go,
// decide.go, preview.go, claim.go, execute.go and release.go. An approved call
// goes through them again from resume.go.
package countersign

import (
	"cmp"
	"context"
	"crypto/cipher"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/countersign-dev/countersign/internal/policy"
	"github.com/countersign-dev/countersign/internal/protected"
	"github.com/countersign-dev/countersign/internal/scrub"
	"github.com/countersign-dev/countersign/internal/taint"
)

// Options configure a Gate.
type Options struct {
	// Store is required. The gate does not close it.
	Store  Store
	Policy Policy
	// Console is the address of the approval console, for links in refusals.
	Console string
	// Logger hears of failures in background work. The default is slog's.
	Logger *slog.Logger
	// Tracer, if set, times calls and their tools.
	Tracer Tracer
	// Revoked, if set, is asked before an approved call runs. If it reports that
	// the caller has lost its access since the call was made, the call is denied.
	Revoked func(context.Context, Record) (bool, error)
}

// A Policy is what an operator decides. The zero Policy is a safe one.
type Policy struct {
	Rules   []Rule
	Budgets Budgets
	// Strict denies every external call in a tainted run.
	Strict bool
	// Observe records what rules, taint and budgets would have stopped, and
	// lets it run. Validation, ownership, scrubbing and stop switches still hold.
	Observe bool
	// TrustedDestinations are vouched for in every run: addresses, domains, URL
	// prefixes and patterns.
	TrustedDestinations []string

	// Protected lists files and folders that no call may read or write, besides
	// well-known credential files. Unprotected lists exceptions to those.
	Protected, Unprotected []string
	// Secrets are scrubbed wherever they appear, by name.
	Secrets          map[string]string
	SecretExceptions []SecretException

	// Expire is how long a call waits for a person. The default is 24 hours.
	Expire time.Duration
	// MaxPending caps a run's pending calls, and apart from them its blocked
	// ones. The default is 100.
	MaxPending int
	// MaxResult is the size in bytes at which a result is cut for the model.
	// The default is 16 MiB.
	MaxResult int
}

const defaultMaxResult = 16 << 20

// settings is a compiled Policy. One call uses one settings throughout.
type settings struct {
	Policy
	rules    *policy.Policy
	trusted  *taint.List
	paths    *protected.Paths
	scrubber *scrub.Scrubber
	limiters sync.Map // caller -> *rate.Limiter
}

// A Gate is the one pipeline through which tools run. It is safe for concurrent
// use, and several may share a store.
type Gate struct {
	store   Store
	console string
	log     *slog.Logger
	tracer  Tracer
	sealer  cipher.AEAD
	revoked func(context.Context, Record) (bool, error)
	// boundaryKey makes the marks around untrusted text unpredictable.
	boundaryKey string
	settings    atomic.Pointer[settings]
	registry    registry

	relays   sync.Map // call id -> *Call, while its caller waits
	turns    sync.Map // [tenant, tool] -> *sync.Mutex, see resume
	resuming sync.Map // call id and digest -> struct{}

	mu      sync.RWMutex
	closing chan struct{}
	work    sync.WaitGroup
}

// New returns a running gate. Writes that an earlier process left unfinished
// become Unknown. Close it when done.
func New(opts Options) (*Gate, error) {
	if opts.Store == nil {
		return nil, errors.New("a gate needs a store; open one with sqlstore.Open")
	}
	g := &Gate{
		store:   opts.Store,
		console: strings.TrimSuffix(opts.Console, "/"),
		log:     cmp.Or(opts.Logger, slog.Default()),
		tracer:  opts.Tracer,
		revoked: opts.Revoked,
		closing: make(chan struct{}),
	}
	g.boundaryKey = string(g.sign("boundary"))
	var err error
	if g.sealer, err = newSealer(g.sign("seal")); err != nil {
		return nil, err
	}
	if err := g.SetPolicy(opts.Policy); err != nil {
		return nil, err
	}
	if err := g.registerOwnTools(); err != nil {
		return nil, err
	}
	if err := g.tend(context.Background()); err != nil {
		return nil, fmt.Errorf("recover unfinished calls: %w", err)
	}
	g.spawn(g.upkeep)
	return g, nil
}

// SetPolicy replaces the policy for calls that start from now on. After an
// error, the old one stays.
func (g *Gate) SetPolicy(p Policy) error {
	if p.Expire < 0 || p.MaxPending < 0 || p.MaxResult < 0 {
		return fmt.Errorf("%w: Expire, MaxPending and MaxResult cannot be negative", ErrInvalid)
	}
	p.Expire = cmp.Or(p.Expire, 24*time.Hour)
	p.MaxPending = cmp.Or(p.MaxPending, 100)
	p.MaxResult = cmp.Or(p.MaxResult, defaultMaxResult)
	s := &settings{Policy: p}
	var errs [4]error
	s.rules, errs[0] = policy.New(policy.Options{Rules: p.Rules, Strict: p.Strict, Budgets: p.Budgets})
	s.trusted, errs[1] = taint.NewList(p.TrustedDestinations)
	s.paths, errs[2] = protected.New(p.Protected, p.Unprotected)
	s.scrubber, errs[3] = scrub.New(scrub.Options{Key: g.sign("scrub"), Known: p.Secrets, Exceptions: p.SecretExceptions})
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	g.settings.Store(s)
	return nil
}

// Scrub replaces the secrets in text with placeholders. The gate scrubs all
// that it handles; this is for text that does not pass through it.
func (g *Gate) Scrub(text string) string { return g.settings.Load().scrubber.Text(text) }

// ScrubJSON is Scrub for valid JSON, which stays valid.
func (g *Gate) ScrubJSON(raw []byte) []byte { return g.settings.Load().scrubber.JSON(raw) }

// Close refuses new calls, answers those that wait for a person with Pending,
// and waits for running ones until ctx ends. Writes that are still running then
// become Unknown when the store is next opened.
func (g *Gate) Close(ctx context.Context) error {
	g.mu.Lock()
	if !g.closed() {
		close(g.closing)
	}
	g.mu.Unlock()
	drained := make(chan struct{})
	go func() {
		g.work.Wait()
		close(drained)
	}()
	select {
	case <-drained:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("calls are still running: %w", context.Cause(ctx))
	}
}

func (g *Gate) closed() bool {
	select {
	case <-g.closing:
		return true
	default:
		return false
	}
}

// enter counts work that Close must wait for. If it reports true, the caller
// owes g.work.Done.
func (g *Gate) enter() bool {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if g.closed() {
		return false
	}
	g.work.Add(1)
	return true
}

// spawn runs f in the background, unless the gate is closing.
func (g *Gate) spawn(f func()) bool {
	if !g.enter() {
		return false
	}
	go func() {
		defer g.work.Done()
		f()
	}()
	return true
}

// need returns an error unless the caller is well-formed and holds one of the
// roles.
func need(caller Caller, roles ...Role) error {
	if err := caller.Check(); err != nil {
		return fmt.Errorf("%w: %w", ErrForbidden, err)
	}
	if caller.Has(roles...) {
		return nil
	}
	names := make([]string, len(roles))
	for i, role := range roles {
		names[i] = string(role)
	}
	return fmt.Errorf("%w: this needs the role %s, which %s does not have", ErrForbidden, strings.Join(names, " or "), caller.Name)
}

// oversees reports whether what belongs to owner is within the viewer's reach.
// A viewer that is tied to a user reaches only what was done for that user.
func oversees(viewer, owner Caller) bool {
	return viewer.Has(Admin) || viewer.Tenant == owner.Tenant && (viewer.User == "" || viewer.User == owner.User)
}

// tenantOf returns the tenant that a viewer's listings cover, or "" for all.
func tenantOf(viewer Caller) string {
	if viewer.Has(Admin) {
		return ""
	}
	return viewer.Tenant
}
