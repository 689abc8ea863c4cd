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
)

// Options configure a Gate.
type Options struct {
	// Store is required. The gate does not close it.
	Store Store
	// Policy is the first one. [Gate.SetPolicy] replaces it.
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
