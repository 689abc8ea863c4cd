// Package upstream is the gateway's client of MCP servers: over HTTP or stdio,
// of either era, reconnected when they fail, and never sent a write twice.
package upstream

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/countersign-dev/countersign/internal/mcp/wire"
)

const (
	// startTimeout bounds a handshake, which may wait for npx to download the server.
	startTimeout = 2 * time.Minute
	// triedAfter is when a server that is still starting counts as tried.
	triedAfter = 10 * time.Second
	// waitPatience is when it stops holding up clients, some of which give up at 10 s.
	waitPatience = 8 * time.Second
	// callPatience is how long a call waits for a server that is starting.
	callPatience = 15 * time.Second
	// pollEvery is how often the tools are listed again, which also tests the
	// server. After maxFailures in a row, an HTTP server is connected afresh.
	pollEvery   = time.Minute
	maxFailures = 3

	minBackoff, maxBackoff = 100 * time.Millisecond, 30 * time.Second
)

// A Spec says how to reach a server: by URL, or by running Command.
type Spec struct {
	Name string
	// Protocol pins a revision. By default the newest that the server speaks is used.
	Protocol string

	URL     string
	Headers map[string]string
	// Tokens, if set, supplies the Authorization header.
	Tokens Tokens

	Command []string
	Dir     string
	// Env is added to a minimal environment. Nothing else is inherited.
	Env map[string]string
}

// Tokens supplies bearer tokens.
type Tokens interface {
	// Token returns the token to send, or "" if there is none.
	Token(ctx context.Context) (string, error)
	// Rejected reports that the server answered 401 to what Token returned.
	Rejected(token string)
}

// Check reports what is wrong with the spec.
func (s Spec) Check() error {
	u, err := url.Parse(s.URL)
	switch {
	case (s.URL == "") == (len(s.Command) == 0):
		return errors.New("give either url or command")
	case s.URL != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https"):
		return errors.New("url must start with http:// or https:// and name a host")
	case s.Protocol != "" && !slices.Contains(wire.Versions(), s.Protocol):
		return fmt.Errorf("protocol must be one of %s", strings.Join(wire.Versions(), ", "))
	}
	return nil
}

// Same reports whether both specs reach the same server in the same way.
// Tokens are not compared.
func (s Spec) Same(o Spec) bool {
	return s.Name == o.Name && s.Protocol == o.Protocol && s.URL == o.URL && s.Dir == o.Dir &&
		maps.Equal(s.Headers, o.Headers) && slices.Equal(s.Command, o.Command) && maps.Equal(s.Env, o.Env)
}

// Events are how a Server reports. All must be set.
type Events struct {
	// Catalog gets what the server offers, on connecting and whenever lists
	// have changed. Its error counts as the server's failure.
	Catalog func(ctx context.Context, catalog Catalog, changed Lists) error
	// Updated gets the URI of a watched resource that has changed. It must not block.
	Updated func(uri string)
	// Status gets each new status.
	Status func(Status)
}

// A State is how a server is doing.
type State string

// The states. A server is Starting on its first try, and on the first after it was Up.
const (
	Starting State = "starting"
	Up       State = "up"
	Down     State = "down"
)

// A Status is a server's state and the reason for it.
type Status struct {
	State    State
	Since    time.Time
	Protocol string
	Restarts int
	// Err is the last failure. It and Stderr, the end of what the process last
	// wrote there, may hold anything that the server wrote.
	Err    error
	Stderr string
}

// A Server keeps one MCP server connected.
type Server struct {
	spec     Spec
	events   Events
	identity []byte
	conn     atomic.Pointer[conn] // nil unless the server is up
	ctx      context.Context
	stop     context.CancelCauseFunc
	wake     chan struct{}
	stopped  chan struct{}
	began    time.Time

	// Only the supervisor uses these.
	catalog Catalog
	pinned  string
	rested  time.Time // when lists may next be read

	mu      sync.Mutex
	changed chan struct{} // closed and replaced by each update
	status  Status
	tries   int // finished attempts to connect
	watched map[string]bool
	loaded  map[Lists]time.Time

	stale, announced, loading Lists
}

// Start connects in the background, and keeps trying until Close. The spec must
// have passed Check. Version is the gateway's own.
func Start(spec Spec, version string, events Events) *Server {
	s := &Server{
		spec: spec, events: events, identity: wire.Identity(version), pinned: spec.Protocol, began: time.Now(),
		wake: make(chan struct{}, 1), stopped: make(chan struct{}), changed: make(chan struct{}),
		status: Status{State: Starting, Since: time.Now()}, watched: map[string]bool{}, loaded: map[Lists]time.Time{},
	}
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	go s.supervise()
	return s
}

// Close disconnects, and returns once the server's processes have ended.
func (s *Server) Close() {
	s.stop(errors.New("it was shut down"))
	<-s.stopped
}

// Status returns the server's status.
func (s *Server) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.status
}

// Tried reports whether the first attempt to connect has ended, or has taken so
// long that nobody should wait for it.
func (s *Server) Tried() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tries > 0 || time.Since(s.began) >= triedAfter
}

// Wait returns once the first attempt to connect has ended or is overdue, or
// ctx has ended.
func (s *Server) Wait(ctx context.Context) {
	ctx, cancel := context.WithDeadline(ctx, s.began.Add(waitPatience))
	defer cancel()
	s.await(ctx, func() bool { return s.tries > 0 })
}

func (s *Server) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	close(s.changed)
	s.changed = make(chan struct{})
}

// await hurries the supervisor until done, which runs under the mutex, is true.
func (s *Server) await(ctx context.Context, done func() bool) {
	for {
		s.mu.Lock()
		ok, changed := done(), s.changed
		s.mu.Unlock()
		if ok {
			return
		}
		s.nudge()
		select {
		case <-changed:
		case <-ctx.Done():
			return
		case <-s.stopped:
			return
		}
	}
}

func (s *Server) nudge() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *Server) live() *conn {
	if c := s.conn.Load(); c != nil && c.ctx.Err() == nil {
		return c
	}
	return nil
}

// connection returns the live conn. If there is none, it waits for the next
// attempt to make one, unless that is a process's restart and is not yet due.
func (s *Server) connection(ctx context.Context) (*conn, error) {
	if c := s.live(); c != nil {
		return c, nil
	}
	ctx, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	s.mu.Lock()
	tries := s.tries
	s.mu.Unlock()
	s.await(ctx, func() bool {
		return s.live() != nil || s.tries > tries || s.spec.URL == "" && s.status.State == Down
	})
	if c := s.live(); c != nil {
		return c, nil
	}
	err := s.Status().Err
	if err == nil {
		return nil, notSent("it is still starting; try again shortly", errors.New("it has not answered yet"))
	}
	if e, ok := errors.AsType[*NotSentError](err); ok {
		return nil, e
	}
	return nil, notSent("it is down, and will be tried again; `countersign doctor` says why", err)
}

func (s *Server) setStatus(state State, c *conn, err error, tried bool) {
	var status Status
	s.update(func() {
		if tried {
			s.tries++
		}
		if s.status.State == Up {
			s.status.Restarts++
		}
		if s.status.State != state {
			s.status.State, s.status.Since = state, time.Now()
		}
		s.status.Err, s.status.Stderr = err, ""
		if p, ok := c.transport.(*process); ok && err != nil {
			s.status.Stderr = p.stderr.String()
		}
		if state == Up {
			s.status.Protocol = c.version
			s.conn.Store(c)
		} else {
			s.conn.Store(nil)
		}
		status = s.status
	})
	s.events.Status(status)
}

func (s *Server) supervise() {
	defer close(s.stopped)
	var wait backoff
	for s.ctx.Err() == nil {
		began := time.Now()
		c, err := s.connect()
		state := Down
		if err == nil {
			s.setStatus(Up, c, nil, true)
			state, err = Starting, s.serve(c)
			c.close(err)
		}
		if s.ctx.Err() != nil {
			return
		}
		s.setStatus(state, c, err, state == Down)
		s.rest(wait.after(began))
	}
}

// rest waits between attempts. A client cuts the wait short for an HTTP server,
// which costs little to try.
func (s *Server) rest(d time.Duration) {
	wake := s.wake
	if s.spec.URL == "" {
		wake = nil
	}
	due := time.After(d)
	if sleep(s.ctx, minBackoff) == nil {
		select {
		case <-due:
		case <-wake:
		case <-s.ctx.Done():
		}
	}
}

// connect returns a conn that is ready for calls, or a closed one and an error.
func (s *Server) connect() (*conn, error) {
	c, err := s.dial(s.pinned)
	if err != nil && s.pinned == "" && s.spec.URL == "" && c.transport != nil && s.ctx.Err() == nil {
		// Some old servers exit or hang if their first message is not initialize.
		if c, err = s.dial(wire.LatestOld); err == nil {
			s.pinned = wire.LatestOld
		}
	}
	if err != nil {
		return c, err
	}
	s.invalidate(allLists, false)
	if err := s.reload(c, true); err != nil {
		c.close(err)
		return c, err
	}
	return c, nil
}

func (s *Server) dial(pinned string) (*conn, error) {
	c := &conn{server: s, calls: map[uint64]*call{}, abandoned: map[Owner]time.Time{}, watches: map[string]context.CancelFunc{}}
	c.ctx, c.fail = context.WithCancelCause(s.ctx)
	var err error
	if s.spec.URL != "" {
		c.transport, err = newRemote(c)
	} else {
		c.transport, err = startProcess(c)
	}
	if err == nil {
		ctx, cancel := context.WithTimeoutCause(c.ctx, startTimeout, fmt.Errorf("it did not answer within %v", startTimeout))
		defer cancel()
		err = c.handshake(ctx, pinned)
	}
	if err != nil {
		c.close(err)
	}
	return c, err
}

func (c *conn) close(cause error) {
	c.fail(cause)
	if c.transport != nil {
		c.transport.close()
	}
}

// serve keeps the catalog current until the conn breaks.
func (s *Server) serve(c *conn) error {
	go c.listen()
	s.mu.Lock()
	watched := slices.Collect(maps.Keys(s.watched))
	s.mu.Unlock()
	go func() {
		for _, uri := range watched {
			_ = c.watch(c.ctx, uri) // The resource may be gone, and then has no updates.
		}
	}()
	poll := time.NewTicker(pollEvery)
	defer poll.Stop()
	for failures := 0; ; {
		select {
		case <-c.ctx.Done():
			return context.Cause(c.ctx)
		case <-poll.C:
			s.invalidate(Tools, false)
		case <-s.wake:
			if !s.isStale() {
				continue
			}
			err := s.reload(c, false)
			if err == nil {
				if failures > 0 {
					poll.Reset(pollEvery)
				}
				failures = 0
				continue
			}
			// A passing fault must not cost a session. A process is never ended for
			// it, since one that is too busy to list its tools may be doing a write.
			if failures++; failures >= maxFailures && s.spec.URL != "" {
				return err
			}
			poll.Reset(min(minBackoff<<min(failures, 10), pollEvery))
		}
	}
}

// A backoff doubles the wait after each short-lived attempt.
type backoff struct{ last time.Duration }

func (b *backoff) after(began time.Time) time.Duration {
	if time.Since(began) > maxBackoff {
		b.last = 0
	}
	b.last = min(max(2*b.last, minBackoff), maxBackoff)
	return b.last
}
