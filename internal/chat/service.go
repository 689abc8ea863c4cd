// Package chat keeps people's chats in the store and drives them with package
// loop. Any node can serve any chat: a lease lets one drive it at a time, and
// each node looks for chats that can go on.
package chat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/loop"
)

// maxChats is how many chats one person can have at a time.
const maxChats = 1000

var (
	errNoModel = errors.New(`no model is configured; add one to countersign.yaml: ` +
		`model: {provider: anthropic, name: claude-sonnet-5-6, key: "${ANTHROPIC_API_KEY}"}. To try a chat without one, run countersign demo`)
	errMissing   = errors.New("there is no such chat, or it has expired; leave sessionId out to start a new one")
	errNotWaited = errors.New("no such call is waiting in this chat")
	errBusy      = errors.New("the chat is still answering an earlier message; send this one when it has")
	errTooMany   = fmt.Errorf("you have %d chats, which is the limit; go on with one of them, or wait until some expire", maxChats)
)

// Options configure a Service.
type Options struct {
	Gate  *countersign.Gate
	Store ledger.Store
	// Ready, if set, returns once the gate has all its tools, or ctx has ended.
	Ready func(context.Context)
	// Logger hears of failures in background work. The default is slog's.
	Logger *slog.Logger
}

// A Service serves every person's chats. It is safe for concurrent use.
type Service struct {
	gate  *countersign.Gate
	store ledger.Store
	ready func(context.Context)
	log   *slog.Logger

	settings atomic.Pointer[settings]
	watching sync.Once

	alive context.Context
	stop  context.CancelCauseFunc
	work  sync.WaitGroup

	mu sync.Mutex
	// changed is closed, and replaced, whenever this node changes a chat.
	changed chan struct{}
}

// New returns a service that has no model until [Service.Configure]. Close it
// before the gate.
func New(opts Options) *Service {
	s := &Service{gate: opts.Gate, store: opts.Store, ready: opts.Ready, log: cmp.Or(opts.Logger, slog.Default()), changed: make(chan struct{})}
	if s.ready == nil {
		s.ready = func(context.Context) {}
	}
	s.settings.Store(new(settings))
	s.alive, s.stop = context.WithCancelCause(context.Background())
	return s
}

// Interrupt stops every chat that this node drives, at the next point where
// another node, or the next start, can go on with it.
func (s *Service) Interrupt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop(countersign.ErrClosed)
}

// Close is Interrupt, and waits for the chats to be saved until ctx ends.
func (s *Service) Close(ctx context.Context) error {
	s.Interrupt()
	done := make(chan struct{})
	go func() {
		s.work.Wait()
		close(done)
	}()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("chats are still running: %w", context.Cause(ctx))
	}
}

// spawn runs f in the background, unless the service is closing.
func (s *Service) spawn(f func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.alive.Err() != nil {
		return false
	}
	s.work.Go(f)
	return true
}

// agentFor returns the caller that acts for a person. It has none of the
// person's roles, so nothing that the model does can approve a call.
func agentFor(person countersign.Caller) countersign.Caller {
	return countersign.Caller{
		Name: "chat", Tenant: person.Tenant, User: person.Person(), Tools: person.Tools,
		Roles: []countersign.Role{countersign.Agent, countersign.Harness},
	}
}

// A Message is what a person sends.
type Message struct {
	SessionID string `json:"sessionId,omitempty" nullable:"true" doc:"The chat to go on with. Leave it out to start one."`
	Message   string `json:"message" doc:"At most 32 KiB."`
	Async     bool   `json:"async,omitzero" doc:"Answer at once, with the status working."`
}

// Send adds a message to one of the person's chats, or to a new one. The chat
// goes on if ctx ends.
func (s *Service) Send(ctx context.Context, person countersign.Caller, in Message) (*Chat, error) {
	if err := loop.CheckMessage(in.Message); err != nil {
		return nil, err
	}
	if s.settings.Load().model == "" {
		return nil, errNoModel
	}
	// A chat keeps the tools that it starts with.
	s.ready(ctx)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	d, err := s.open(ctx, person, in)
	if err != nil {
		return nil, err
	}
	id := d.id
	if err := d.agent.Tell(d.ctx, d.chat, in.Message); err != nil {
		d.release()
		return nil, err
	}
	told := len(d.chat.Messages)
	ended := d.start()
	if in.Async {
		return s.Get(ctx, person, id)
	}
	select {
	case err = <-ended:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	// After a later failure of the model, the answer must show what has run.
	if err != nil && (!errors.Is(err, loop.ErrModel) || len(d.chat.Messages) == told) {
		return nil, err
	}
	return s.settle(ctx, person, id, false)
}

// open takes the lease on the chat that a message is for, once any decision
// made elsewhere has been dealt with.
func (s *Service) open(ctx context.Context, person countersign.Caller, in Message) (*driver, error) {
	for in.SessionID != "" {
		if _, err := s.settle(ctx, person, in.SessionID, true); err != nil {
			return nil, err
		}
		if d, err := s.acquire(in.SessionID, nil, true); !errors.Is(err, errBusy) {
			return d, err
		}
	}
	if heads, err := s.heads(ctx, person); err != nil || len(heads) >= maxChats {
		return nil, cmp.Or(err, errTooMany)
	}
	id := s.store.NewID("chat_")
	title := fmt.Sprintf("%.80s", strings.Join(strings.Fields(s.gate.Scrub(in.Message)), " "))
	return s.acquire(id, &head{ID: id, Agent: agentFor(person), Title: title}, true)
}

// A Decision is a person's answer to one of a chat's actions.
type Decision struct {
	SessionID string `json:"sessionId"`
	ID        string `json:"id,omitempty" doc:"The action's id."`
	Digest    string `json:"digest,omitempty" doc:"The action's digest, as it was shown."`
	Approve   bool   `json:"approve"`
	Reason    string `json:"reason,omitempty" doc:"Passed to the model with a denial."`
	Async     bool   `json:"async,omitzero" doc:"Answer at once, with the status working."`
}

// Decide passes the person's own decision to the gate, and lets the chat go on.
// A repeated decision changes nothing.
func (s *Service) Decide(ctx context.Context, person countersign.Caller, in Decision) (*Chat, error) {
	if in.SessionID == "" {
		return nil, errNotWaited
	}
	chat, err := s.Get(ctx, person, in.SessionID)
	switch {
	case err != nil:
		return nil, err
	case len(chat.Actions) == 0:
		return nil, errNotWaited
	case in.ID == "":
		return nil, fmt.Errorf("%w: a decision needs the id and the digest of the action", countersign.ErrInvalid)
	case !slices.ContainsFunc(chat.Transcript, func(l loop.Line) bool { return l.Call == in.ID }):
		return nil, errNotWaited
	}
	if _, err := s.gate.Decide(ctx, person, in.ID, countersign.Approval{Approve: in.Approve, Digest: in.Digest, Reason: in.Reason}); err != nil {
		return nil, err
	}
	if in.Async {
		return s.Get(ctx, person, in.SessionID)
	}
	return s.settle(ctx, person, in.SessionID, false)
}

// settle returns the chat once it has gone as far as it can, whichever node
// drives it. If exclusive, it does not wait for the answer to another message.
func (s *Service) settle(ctx context.Context, person countersign.Caller, id string, exclusive bool) (*Chat, error) {
	for {
		changed := s.changes()
		h, err := s.head(ctx, person, id)
		if err != nil {
			return nil, err
		}
		if h.leased(s.store.Now()) {
			if exclusive && h.Speaking {
				return nil, errBusy
			}
			if err := s.pause(ctx, changed); err != nil {
				return nil, err
			}
			continue
		}
		chat, err := s.view(ctx, person, h)
		if err != nil || chat.Status != Working {
			return chat, err
		}
		d, err := s.acquire(id, nil, false)
		if err == nil {
			select {
			case err = <-d.start():
			case <-ctx.Done():
				err = context.Cause(ctx)
			}
		}
		if err != nil && !errors.Is(err, errBusy) && !errors.Is(err, loop.ErrModel) {
			return nil, err
		}
	}
}

func (s *Service) changes() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed
}

func (s *Service) announce() {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.changed)
	s.changed = make(chan struct{})
}

// pause waits until this node has changed a chat, or another may have.
func (s *Service) pause(ctx context.Context, changed <-chan struct{}) error {
	select {
	case <-changed:
	case <-time.After(250 * time.Millisecond):
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-s.alive.Done():
		return countersign.ErrClosed
	}
	return nil
}
