package chat

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/loop"
)

const (
	// leaseTime is how long a chat stands still after its node has died.
	leaseTime = 10 * time.Second
	// draftEvery is how often streamed text is stored, for readers on any node.
	draftEvery = 80 * time.Millisecond
	// sweepEvery is how often open chats are looked at when no call has changed.
	sweepEvery = 2 * time.Second
)

var errLost = fmt.Errorf("%w: another node has taken over the chat", countersign.ErrConflict)

// A driver holds the lease on one chat. Every write checks that it still does,
// so a driver that has lost it can neither save nor start a call.
type driver struct {
	*Service
	id, holder string
	chat       *loop.Chat
	agent      loop.Agent
	ctx        context.Context
	cancel     context.CancelCauseFunc

	// writing orders the driver's writes, and guards draft.
	writing sync.Mutex
	draft   strings.Builder
}

// acquire takes the lease on a chat, which it creates if fresh is given.
func (s *Service) acquire(id string, fresh *head, speaking bool) (*driver, error) {
	d := &driver{Service: s, id: id, holder: rand.Text(), agent: s.settings.Load().agent}
	if d.agent.Model == nil {
		return nil, errNoModel
	}
	err := s.store.Update(s.alive, []string{id}, func(tx ledger.Tx) (err error) {
		h := fresh
		if d.chat = new(loop.Chat); fresh == nil {
			if h, err = ledger.Decode[head](tx.Doc(headKind, id)); h == nil {
				return cmp.Or(err, errMissing)
			}
			if h.leased(s.store.Now()) {
				return errBusy
			}
			if d.chat, err = ledger.Decode[loop.Chat](tx.Doc(bodyKind, id)); d.chat == nil {
				return cmp.Or(err, errMissing)
			}
		}
		if speaking && d.chat.Paused() {
			return loop.ErrPaused
		}
		h.Holder, h.Until, h.Speaking, h.Draft = d.holder, s.store.Now().Add(leaseTime), speaking, ""
		h.Version, h.Updated, d.agent.Caller = h.Version+1, s.store.Now(), h.Agent
		return s.put(tx, h, d.chat)
	})
	if err != nil {
		return nil, err
	}
	d.ctx, d.cancel = context.WithCancelCause(s.alive)
	d.agent.Save = func(context.Context, *loop.Chat) error { return d.save(func(*head) {}) }
	d.agent.OnText = func(text string) {
		d.writing.Lock()
		defer d.writing.Unlock()
		d.draft.WriteString(text)
	}
	return d, nil
}

// start drives the chat in the background, and then gives up the lease.
func (d *driver) start() <-chan error {
	ended := make(chan error, 1)
	if !d.spawn(func() { ended <- d.drive() }) {
		ended <- d.finish(countersign.ErrClosed)
	}
	return ended
}

func (d *driver) drive() error {
	done := make(chan struct{})
	var renewing sync.WaitGroup
	renewing.Go(func() { d.renew(done) })
	d.ready(d.ctx)
	err := d.agent.Resume(d.ctx, d.chat)
	close(done)
	renewing.Wait()
	if err != nil && d.alive.Err() == nil {
		d.log.Warn("a chat stopped", "chat", d.id, "error", err)
	}
	return d.finish(err)
}

// release gives up a lease under which nothing was done.
func (d *driver) release() { _ = d.finish(nil) } // If that fails, the lease runs out.

// finish gives up the lease. A chat that was cut short stays marked, so that some
// node takes it up again.
func (d *driver) finish(cause error) error {
	defer d.cancel(nil)
	err := d.save(func(h *head) {
		switch h.Speaking = false; {
		case cause == nil:
			h.Holder = ""
		case errors.Is(cause, loop.ErrModel):
			h.Holder, h.Failure = "", cause.Error()
		case errors.Is(cause, countersign.ErrNotFound):
			// Its run or call is gone for good, so the chat is left to expire.
			h.Holder, h.Calls = "", nil
		case d.alive.Err() != nil:
			h.Until = time.Time{}
		}
	})
	return cmp.Or(cause, err)
}

// save stores the chat durably. Only the goroutine that runs the agent calls it.
func (d *driver) save(change func(*head)) error {
	calls := map[string]countersign.Status{}
	for _, line := range d.chat.Open() {
		calls[line.Call] = line.Status
	}
	d.writing.Lock()
	defer d.writing.Unlock()
	d.draft.Reset()
	return d.update(d.chat, func(h *head) {
		h.Calls, h.Draft, h.Updated, h.Version = calls, "", d.store.Now(), h.Version+1
		if h.Lines = len(d.chat.Transcript); d.chat.Due {
			h.Failure = ""
		}
		change(h)
	})
}

func (d *driver) update(body *loop.Chat, change func(*head)) error {
	defer d.announce()
	return d.store.Update(context.WithoutCancel(d.ctx), []string{d.id}, func(tx ledger.Tx) error {
		h, err := ledger.Decode[head](tx.Doc(headKind, d.id))
		if h == nil || h.Holder != d.holder {
			return cmp.Or(err, errLost)
		}
		h.Until = d.store.Now().Add(leaseTime)
		if change(h); body != nil {
			tx.Sync()
		}
		return d.put(tx, h, body)
	})
}

// renew keeps the lease and stores the draft until done is closed.
func (d *driver) renew(done <-chan struct{}) {
	ticker := time.NewTicker(draftEvery)
	defer ticker.Stop()
	stored, renewed := "", time.Now()
	for {
		select {
		case <-done:
			return
		case <-ticker.C:
		}
		var err error
		d.writing.Lock()
		if draft := d.draft.String(); draft != stored || time.Since(renewed) > leaseTime/5 {
			stored, renewed = draft, time.Now()
			err = d.update(nil, func(h *head) {
				if h.Draft != draft {
					h.Draft, h.Version = draft, h.Version+1
				}
			})
		}
		d.writing.Unlock()
		if errors.Is(err, errLost) {
			d.cancel(err)
			return
		}
	}
}

// watch takes up chats that can go on: after a decision made anywhere, an expiry,
// or the end of their driver.
func (s *Service) watch() {
	inbox, stop := s.store.Watch("")
	defer stop()
	for {
		if err := s.sweep(); err != nil && s.alive.Err() == nil {
			s.log.Error("open chats could not be checked", "error", err)
		}
		select {
		case <-inbox:
			// A busy inbox must not keep the sweep running.
			time.Sleep(20 * time.Millisecond)
		case <-time.After(sweepEvery):
		case <-s.alive.Done():
			return
		}
	}
}

func (s *Service) sweep() error {
	const page = 200
	for before := ""; ; {
		heads, err := ledger.DecodeAll[head](s.store.Docs(s.alive, ledger.DocQuery{Kind: openKind, Before: before, Limit: page}))
		if err != nil {
			return err
		}
		for i := range heads {
			before = heads[i].ID
			if ripe, err := s.ripe(s.alive, &heads[i]); err != nil {
				return err
			} else if !ripe {
				continue
			}
			if d, err := s.acquire(heads[i].ID, nil, false); err == nil {
				d.start()
			} else if !errors.Is(err, errBusy) && !errors.Is(err, errMissing) && !errors.Is(err, errNoModel) {
				return err
			}
		}
		if len(heads) < page {
			return nil
		}
	}
}
