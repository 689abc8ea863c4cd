// Package notify tells people of calls that need them.
//
// An [Outbox] stands between the gate and its store, and queues a notice in the
// transaction that makes a call pending or unknown. send.go delivers what is
// queued, at least once, and the other files word it for each medium.
package notify

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/ledger"
)

// Options configure an Outbox. All are required.
type Options struct {
	// Console is the address that links start with.
	Console string
	Log     *slog.Logger
	// Count hears how each attempt ended: sent, failed, abandoned or stale.
	Count func(channel, outcome string)
}

// An Outbox is a store that also queues notices. With no channels it adds
// nothing to a step.
type Outbox struct {
	ledger.Store
	opts Options

	routes atomic.Pointer[[]*route]
	// sending ends the attempts that are under way.
	sending context.Context
	abort   context.CancelFunc
	senders sync.WaitGroup
}

// A route is a channel with the goroutine that sends to it.
type route struct {
	Channel
	wake, stop chan struct{}
}

// New returns an outbox with no channels. Close it before the store.
func New(store ledger.Store, opts Options) *Outbox {
	o := &Outbox{Store: store, opts: opts}
	o.routes.Store(new([]*route))
	o.sending, o.abort = context.WithCancel(context.Background())
	return o
}

// Use replaces the channels. What is queued under a name goes to the channel
// that now has it.
func (o *Outbox) Use(channels []Channel) {
	routes := make([]*route, len(channels))
	for i, channel := range channels {
		routes[i] = &route{channel, make(chan struct{}, 1), make(chan struct{})}
		o.senders.Go(func() { o.serve(routes[i]) })
	}
	for _, old := range *o.routes.Swap(&routes) {
		close(old.stop)
	}
}

// Close gives attempts that are under way a moment to end. The rest stays queued.
func (o *Outbox) Close() {
	o.Use(nil)
	defer time.AfterFunc(2*time.Second, o.abort).Stop()
	o.senders.Wait()
}

// Update implements [ledger.Store].
func (o *Outbox) Update(ctx context.Context, locks []string, step func(ledger.Tx) error) error {
	if routes := *o.routes.Load(); len(routes) > 0 {
		return o.queueing(ctx, locks, step, routes)
	}
	return o.Store.Update(ctx, locks, step)
}

func (o *Outbox) queueing(ctx context.Context, locks []string, step func(ledger.Tx) error, routes []*route) error {
	var queued []*route
	err := o.Store.Update(ctx, locks, func(tx ledger.Tx) (err error) {
		queued = nil
		stepErr := step(ledger.Tap{Tx: tx, Heard: func(e *audit.Entry) {
			if !needsPerson(e) {
				return
			}
			for _, r := range routes {
				if r.hears(e.Tenant, e.Status) {
					n := notice{ID: o.NewID("msg_"), Call: e.Call, Status: ledger.Status(e.Status), Digest: e.Digest, Created: e.Time}
					err, queued = errors.Join(err, n.put(tx, r.Name, e.Time)), append(queued, r)
				}
			}
		}})
		if stepErr != nil {
			return stepErr
		}
		return err
	})
	for _, r := range queued {
		select {
		case r.wake <- struct{}{}:
		default:
		}
	}
	return err
}

// needsPerson reports whether the entry records a call's becoming pending or
// unknown. A blocked call is left out, so that an attacker cannot pester people
// into a quick yes.
func needsPerson(e *audit.Entry) bool {
	status := ledger.Status(e.Status)
	return (status == ledger.Pending || status == ledger.Unknown) &&
		slices.Contains([]string{audit.EventCall, audit.EventResume, audit.EventEdit, audit.EventOutcome}, e.Event)
}

const kind = "outbox"

// A notice is what one channel has yet to hear of one call. It holds none of the
// call's text.
type notice struct {
	// ID stays the same in every attempt.
	ID       string        `json:"id"`
	Call     string        `json:"call"`
	Status   ledger.Status `json:"status"`
	Digest   string        `json:"digest,omitempty"`
	Created  time.Time     `json:"created"`
	Attempts int           `json:"attempts,omitzero"`
	// Key is the id of its document, which starts with the time of the next
	// attempt. So a listing finds only what is due.
	Key string `json:"key"`
}

func keyAt(due time.Time) string { return fmt.Sprintf("%015d", due.UnixMilli()) }

func (n *notice) put(tx ledger.Tx, channel string, due time.Time) error {
	n.Key = keyAt(due) + n.ID
	return ledger.Put(tx, ledger.Doc{Kind: kind, ID: n.Key, Scope: channel, Expires: n.Created.Add(keepFor)}, n)
}
