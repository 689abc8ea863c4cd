package chat

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/loop"
)

// A chat is up to three documents with one id.
const (
	headKind = "chat"
	// The body is a loop.Chat.
	bodyKind = "chat-body"
	// A copy of the head is kept under openKind while the chat may have to go on
	// without a request.
	openKind = "chat-open"
)

// A head is the small part of a chat, which changes often.
type head struct {
	ID      string             `json:"id"`
	Agent   countersign.Caller `json:"agent"`
	Title   string             `json:"title"`
	Updated time.Time          `json:"updated"`
	Version int64              `json:"version"`

	// Holder has the lease Until then. One that is left behind marks a chat whose
	// driver did not finish.
	Holder string    `json:"holder,omitempty"`
	Until  time.Time `json:"until,omitzero"`
	// Speaking says that the holder is answering a new message.
	Speaking bool `json:"speaking,omitzero"`
	// Draft is the text that the model is writing, after that many Lines.
	Draft string `json:"draft,omitempty"`
	Lines int    `json:"lines"`
	// Failure is why the model last gave no reply.
	Failure string `json:"failure,omitempty"`
	// Calls holds the status that the chat last saw of each open call.
	Calls map[string]countersign.Status `json:"calls,omitempty"`
}

func (h *head) leased(now time.Time) bool { return h.Holder != "" && now.Before(h.Until) }

func (h *head) waiting() bool {
	for _, status := range h.Calls {
		if status != countersign.Blocked {
			return true
		}
	}
	return false
}

func scopeOf(c countersign.Caller) string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q%q", c.Tenant, c.Person())))
}

// put saves a head, and the body too unless it is nil. Whoever changes whether
// the chat expires gives the body.
func (s *Service) put(tx ledger.Tx, h *head, body *loop.Chat) error {
	var expires time.Time
	if h.Holder == "" && !h.waiting() {
		expires = h.Updated.Add(s.settings.Load().idle)
	}
	err := ledger.Put(tx, ledger.Doc{Kind: headKind, ID: h.ID, Scope: scopeOf(h.Agent), Expires: expires}, h)
	if h.Holder == "" && len(h.Calls) == 0 {
		tx.DeleteDoc(openKind, h.ID)
	} else {
		err = errors.Join(err, ledger.Put(tx, ledger.Doc{Kind: openKind, ID: h.ID, Expires: expires}, h))
	}
	if body != nil {
		err = errors.Join(err, ledger.Put(tx, ledger.Doc{Kind: bodyKind, ID: h.ID, Expires: expires}, body))
	}
	return err
}

// head finds one of the person's chats. Another's looks like a missing one.
func (s *Service) head(ctx context.Context, person countersign.Caller, id string) (*head, error) {
	if len(id) > 128 || strings.ContainsFunc(id, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errMissing
	}
	h, err := ledger.Decode[head](s.store.Doc(ctx, headKind, id))
	if err == nil && (h == nil || !h.Agent.Is(agentFor(person))) {
		return nil, errMissing
	}
	return h, err
}

func (s *Service) heads(ctx context.Context, person countersign.Caller) ([]head, error) {
	return ledger.DecodeAll[head](s.store.Docs(ctx, ledger.DocQuery{Kind: headKind, Scope: scopeOf(person), Limit: maxChats}))
}

// ripe reports whether a chat that nobody drives can go on.
func (s *Service) ripe(ctx context.Context, h *head) (bool, error) {
	if h.Holder != "" {
		return !h.leased(s.store.Now()), nil
	}
	for id, seen := range h.Calls {
		call, err := s.store.Call(ctx, id)
		if err != nil || call == nil {
			return false, err
		}
		if call.Status != seen {
			return true, nil
		}
	}
	return false, nil
}
