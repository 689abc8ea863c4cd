package chat

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/notes"
	"github.com/countersign-dev/countersign/loop"
)

// The statuses of a chat.
const (
	Done          = "done"
	NeedsApproval = "needs_approval"
	Working       = "working"
)

// A Chat is all that a page needs to show one chat.
type Chat struct {
	SessionID  string       `json:"sessionId"`
	Status     string       `json:"status" enum:"done,needs_approval,working" doc:"A POST answers working only if it was async."`
	Text       string       `json:"text" doc:"The answer to the last message so far."`
	Actions    []Action     `json:"actions" doc:"The calls that wait for a decision."`
	Notes      []notes.Note `json:"notes"`
	Paused     bool         `json:"paused" doc:"New messages are refused until the actions are decided."`
	Transcript []loop.Line  `json:"transcript"`
	Draft      string       `json:"draft" doc:"The text that the model is writing."`
	Error      string       `json:"error,omitempty" doc:"Why the model gave no reply, if it failed."`
	Run        string       `json:"run"`
	Version    int64        `json:"version" doc:"Grows with each change."`
	Model      string       `json:"model" doc:"The model's name, or empty if none is configured."`
}

// An Action is a call that waits for a decision.
type Action struct {
	ID      string          `json:"id"`
	Digest  string          `json:"digest"`
	Name    string          `json:"name"`
	Input   json.RawMessage `json:"input"`
	Preview string          `json:"preview,omitempty"`
	Rule    string          `json:"rule"`
	Reason  string          `json:"reason"`
	// Changed says why an approved call is being asked again.
	Changed string    `json:"changed,omitempty"`
	Expires time.Time `json:"expires"`
}

// A Summary is one entry in a person's list of chats.
type Summary struct {
	SessionID string    `json:"sessionId"`
	Title     string    `json:"title"`
	Updated   time.Time `json:"updated"`
	Waiting   bool      `json:"waiting" doc:"A call of the chat has not ended."`
}

// List returns the person's chats, the most recently active first.
func (s *Service) List(ctx context.Context, person countersign.Caller) ([]Summary, error) {
	heads, err := s.heads(ctx, person)
	list := make([]Summary, len(heads))
	for i := range heads {
		list[i] = Summary{heads[i].ID, heads[i].Title, heads[i].Updated, heads[i].waiting()}
	}
	slices.SortStableFunc(list, func(a, b Summary) int { return b.Updated.Compare(a.Updated) })
	return list, err
}

// Get returns one of the person's chats. An empty id is the most recently active
// one, or if there is none, a chat that has no id yet.
func (s *Service) Get(ctx context.Context, person countersign.Caller, id string) (*Chat, error) {
	return s.Await(ctx, person, id, -1, 0)
}

// Await is Get once the chat's version is not after, or the wait is over.
func (s *Service) Await(ctx context.Context, person countersign.Caller, id string, after int64, wait time.Duration) (*Chat, error) {
	for deadline := time.Now().Add(wait); ; {
		changed := s.changes()
		h, err := s.find(ctx, person, id)
		if err != nil {
			return nil, err
		}
		if h.Version != after || !time.Now().Before(deadline) {
			return s.view(ctx, person, h)
		}
		if err := s.pause(ctx, changed); err != nil {
			return nil, err
		}
	}
}

func (s *Service) find(ctx context.Context, person countersign.Caller, id string) (*head, error) {
	if id == "" {
		list, err := s.List(ctx, person)
		if len(list) == 0 {
			return new(head), err
		}
		id = list[0].SessionID
	}
	return s.head(ctx, person, id)
}

// view shows a chat. Its body may be newer than h, and then so is a later version.
func (s *Service) view(ctx context.Context, person countersign.Caller, h *head) (*Chat, error) {
	body := new(loop.Chat)
	var err error
	if h.ID != "" {
		if body, err = ledger.Decode[loop.Chat](s.store.Doc(ctx, bodyKind, h.ID)); body == nil {
			return nil, cmp.Or(err, errMissing)
		}
	}
	chat := &Chat{
		SessionID: h.ID, Status: Done, Text: body.Text(), Actions: []Action{}, Paused: body.Paused(),
		Transcript: append([]loop.Line{}, body.Transcript...), Error: h.Failure, Run: body.Run, Version: h.Version, Model: s.settings.Load().model,
	}
	if h.Lines == len(body.Transcript) {
		chat.Draft = h.Draft
	}
	working := h.Holder != "" || body.Due
	for _, line := range body.Open() {
		call, err := s.gate.Record(ctx, person, line.Call, 0)
		if err != nil {
			return nil, err
		}
		working = working || call.Status != line.Status || call.Status == countersign.Running
		if call.Status == countersign.Pending {
			chat.Status = NeedsApproval
			chat.Actions = append(chat.Actions, Action{
				ID: call.ID, Digest: call.Digest, Name: call.Tool, Input: call.Arguments, Preview: call.Preview,
				Rule: call.Rule, Reason: call.Reason, Changed: call.Changed, Expires: call.Expires,
			})
		}
	}
	if working || chat.Paused && len(chat.Actions) == 0 {
		chat.Status = Working
	}
	chat.Notes, err = notes.List(ctx, s.store, person)
	return chat, err
}
