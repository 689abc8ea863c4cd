package notify

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/post"
)

const (
	// pollEvery finds retries, and what other nodes have left.
	pollEvery = time.Second
	// Timeout bounds one attempt.
	Timeout = 20 * time.Second
	// lease is how long a notice belongs to the node that is sending it.
	lease = time.Minute

	firstPause, longestPause = time.Second, 15 * time.Minute
	// A notice is tried for giveUpAfter. One whose channel has gone vanishes
	// after keepFor.
	giveUpAfter, keepFor = 24 * time.Hour, 7 * 24 * time.Hour
)

func (o *Outbox) serve(r *route) {
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	var warned time.Time
	for {
		err := o.sendDue(r)
		if err != nil && time.Since(warned) > time.Minute {
			warned = time.Now()
			o.opts.Log.Warn("a notification was not delivered, and will be tried again", "channel", r.Name, "error", err)
		}
		wake, tick := r.wake, ticker.C
		if busy, ok := errors.AsType[*post.StatusError](err); ok && busy.RetryAfter > 0 {
			wake, tick = nil, time.After(min(busy.RetryAfter, longestPause))
		}
		select {
		case <-r.stop:
			return
		case <-wake:
		case <-tick:
		}
	}
}

// sendDue works through the channel's notices that are due, until one fails.
func (o *Outbox) sendDue(r *route) error {
	const batch = 256
	for {
		query := ledger.DocQuery{Kind: kind, Scope: r.Name, Before: keyAt(o.Now().Add(time.Millisecond)), Limit: batch}
		due, err := ledger.DecodeAll[notice](o.Docs(o.sending, query))
		for _, n := range slices.Backward(due) {
			select {
			case <-r.stop:
				return nil
			default:
			}
			if err := o.attempt(r, &n); err != nil {
				return err
			}
		}
		if len(due) < batch {
			return err
		}
	}
}

// attempt takes a notice, unless another sender has, and delivers it or puts it
// off.
func (o *Outbox) attempt(r *route, n *notice) error {
	n.Attempts++
	if taken, err := o.move(r, n, o.Now().Add(lease)); !taken {
		return err
	}
	outcome, failure := o.deliver(r, n)
	var next time.Time
	if failure != nil {
		pause := min(firstPause<<min(n.Attempts-1, 20), longestPause)
		if outcome, next = "failed", o.Now().Add(pause); next.Sub(n.Created) > giveUpAfter {
			outcome, next = "abandoned", time.Time{}
			o.opts.Log.Error("a notification was given up", "channel", r.Name, "call", n.Call, "attempts", n.Attempts, "error", failure)
		}
	}
	_, err := o.move(r, n, next)
	o.opts.Count(r.Name, outcome)
	return errors.Join(failure, err)
}

func (o *Outbox) deliver(r *route, n *notice) (outcome string, err error) {
	ctx, cancel := context.WithTimeout(o.sending, Timeout)
	defer cancel()
	call, err := o.Call(ctx, n.Call)
	if err != nil {
		return "", err
	}
	// The channel may have passed to another tenant since the notice was queued.
	if call == nil || call.Status != n.Status || call.Digest != n.Digest || !r.hears(call.Caller.Tenant, string(n.Status)) {
		return "stale", nil
	}
	return "sent", r.send(ctx, describe(n, &call.Record, o.opts.Console, r.IsBrief()))
}

// move sets when a notice is next due, or with a zero time removes it. It reports
// false if another sender has moved it first.
func (o *Outbox) move(r *route, n *notice, due time.Time) (moved bool, err error) {
	var next notice
	err = o.Store.Update(o.sending, []string{n.ID}, func(tx ledger.Tx) error {
		doc, err := tx.Doc(kind, n.Key)
		if next, moved = *n, doc != nil; !moved {
			return err
		}
		if tx.DeleteDoc(kind, n.Key); due.IsZero() {
			return nil
		}
		return next.put(tx, r.Name, due)
	})
	if err != nil {
		return false, err
	}
	*n = next
	return moved, nil
}
