package chat

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/gatetest"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/e2e"
	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/notes"
	"github.com/countersign-dev/countersign/internal/scripted"
	"github.com/countersign-dev/countersign/internal/store"
	"github.com/countersign-dev/countersign/internal/store/pgdriver"
	"github.com/countersign-dev/countersign/loop"
)

// A cluster is services that share a store, whose clock a test can put forward.
type cluster struct {
	*gatetest.Gate
	scripted.Queue
	t     *testing.T
	model config.Model
	path  string // a file, or with -postgres a URL
	ahead atomic.Int64
	// hold, while locked, keeps the model from ending its reply.
	hold sync.RWMutex
}

type heldWriter struct {
	http.ResponseWriter
	hold *sync.RWMutex
}

func (w heldWriter) Write(data []byte) (int, error) {
	if strings.Contains(string(data), "stop_reason") {
		w.ResponseWriter.(http.Flusher).Flush()
		w.hold.RLock()
		defer w.hold.RUnlock()
	}
	return w.ResponseWriter.Write(data)
}

func newCluster(t *testing.T) *cluster {
	t.Helper()
	t.Parallel()
	c := &cluster{t: t, path: filepath.Join(t.TempDir(), "gate.db")}
	if *onPostgres {
		c.path = postgres.URL(t)
	}
	c.Gate = c.gate()
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scripted.Endpoint(c.Next).ServeHTTP(heldWriter{w, &c.hold}, r)
	}))
	t.Cleanup(endpoint.Close)
	c.model = config.Model{Name: "scripted", URL: endpoint.URL}
	c.Agent.User = c.Approver.Name
	for i := range 3 {
		c.Want(countersign.OK, "", "save_note", fmt.Sprintf(`{"title":"note","text":"%d"}`, i))
	}
	return c
}

func (c *cluster) gate() *gatetest.Gate {
	open := store.OpenSQLite
	if *onPostgres {
		open = pgdriver.Open
	}
	db, err := open(c.t.Context(), c.path, store.Options{Now: func() time.Time { return time.Now().Add(time.Duration(c.ahead.Load())) }})
	c.check(err)
	c.t.Cleanup(func() { c.check(db.Close()) })
	return gatetest.On(c.t, db, countersign.Policy{}, notes.Tools(db)...)
}

func (c *cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) node() *Service {
	if *onPostgres {
		return c.serve(c.gate())
	}
	return c.serve(c.Gate)
}

func (c *cluster) serve(g *gatetest.Gate) *Service {
	s := New(Options{Gate: g.Gate, Store: g.Store, Logger: slog.New(slog.DiscardHandler)})
	apply, err := s.Configure(c.model)
	c.check(err)
	apply()
	c.t.Cleanup(func() { c.check(s.Close(context.Background())) })
	return s
}

func (c *cluster) send(s *Service, in Message, turns ...scripted.Turn) *Chat {
	c.t.Helper()
	c.Add(turns...)
	chat, err := s.Send(c.t.Context(), c.Approver, in)
	c.check(err)
	return chat
}

func (c *cluster) until(s *Service, id, what string, holds func(*Chat) bool) (chat *Chat) {
	c.t.Helper()
	e2e.Eventually(c.t, what, func() bool {
		var err error
		chat, err = s.Get(c.t.Context(), c.Approver, id)
		c.check(err)
		return holds(chat)
	})
	return chat
}

func answered(text string) func(*Chat) bool {
	return func(chat *Chat) bool { return chat.Status == Done && strings.Contains(chat.Text, text) }
}

func deletes(id string) scripted.Turn { return scripted.Use("delete_note", `{"id":"`+id+`"}`) }

func approval(chat *Chat) Decision {
	return Decision{SessionID: chat.SessionID, ID: chat.Actions[0].ID, Digest: chat.Actions[0].Digest, Approve: true}
}

func TestRacingDecisionsOnTwoNodesContinueTheChatOnce(t *testing.T) {
	c := newCluster(t)
	nodes := []*Service{c.node(), c.node()}
	chat := c.send(nodes[0], Message{Message: "delete"}, deletes("1"), deletes("2"))
	var wg sync.WaitGroup
	for i := range 20 {
		wg.Go(func() {
			next, err := nodes[i%2].Decide(t.Context(), c.Approver, approval(chat))
			if err != nil && !errors.Is(err, errNotWaited) || err == nil && (next.Status != NeedsApproval || len(next.Notes) != 2) {
				t.Errorf("%+v, %v", next, err)
			}
		})
	}
	wg.Wait()
	// The repeats did not approve the next, unseen deletion.
	next, err := nodes[1].Decide(t.Context(), c.Approver, approval(chat))
	if err != nil || len(next.Notes) != 2 || string(next.Actions[0].Input) != `{"id":"2"}` || len(c.Requests()) != 2 {
		t.Errorf("%+v, %v, after %d turns", next, err, len(c.Requests()))
	}
}

func TestADecisionInTheInboxContinuesTheChatOnAnotherNode(t *testing.T) {
	c := newCluster(t)
	first, second := c.node(), c.node()
	chat := c.send(first, Message{Message: "delete"}, deletes("1"), scripted.Turn{Text: "gone"})
	c.check(first.Close(t.Context()))
	c.Approve(chat.Actions[0].ID)
	if chat = c.until(second, chat.SessionID, "the model answers", answered("gone")); len(chat.Notes) != 2 {
		t.Errorf("%+v", chat)
	}
}

func TestAChatHasOneDriverAndItsDraftIsSeenEverywhere(t *testing.T) {
	c := newCluster(t)
	first, second := c.node(), c.node()
	c.hold.Lock()
	release := sync.OnceFunc(c.hold.Unlock)
	defer release()
	chat := c.send(first, Message{Message: "hello", Async: true}, scripted.Turn{Text: "a reply in several pieces"})
	drafting := c.until(second, chat.SessionID, "the draft shows", func(chat *Chat) bool { return chat.Draft == "a reply in several pieces" })
	if _, err := second.Send(t.Context(), c.Approver, Message{SessionID: chat.SessionID, Message: "and"}); !errors.Is(err, errBusy) {
		t.Errorf("a second message: %v", err)
	}
	if _, err := second.acquire(chat.SessionID, nil, false); !errors.Is(err, errBusy) {
		t.Errorf("a second driver: %v", err)
	}
	release()
	if next, err := second.Await(t.Context(), c.Approver, chat.SessionID, drafting.Version, e2e.Patience); err != nil || next.Draft != "" || len(next.Transcript) != 2 {
		t.Errorf("%+v, %v", next, err)
	}
}

func TestAnInterruptedReplyIsTakenUpAtTheNextStart(t *testing.T) {
	c := newCluster(t)
	first := c.node()
	c.hold.Lock()
	release := sync.OnceFunc(c.hold.Unlock)
	defer release()
	chat := c.send(first, Message{Message: "hello", Async: true}, scripted.Turn{Text: "lost"}, scripted.Turn{Text: "again"})
	c.until(first, chat.SessionID, "the draft shows", func(chat *Chat) bool { return chat.Draft != "" })
	c.check(first.Close(t.Context()))
	release()
	c.until(c.node(), chat.SessionID, "the model answers", answered("again"))
}

func TestADriverThatLostItsLeaseStartsNoCall(t *testing.T) {
	c := newCluster(t)
	s := c.node()
	stalled, err := s.open(t.Context(), c.Approver, Message{Message: "save"})
	c.check(err)
	c.check(stalled.agent.Tell(t.Context(), stalled.chat, "save"))
	c.Add(scripted.Turn{Text: "taken over"}, scripted.Use("save_note", `{"title":"late","text":"late"}`))
	c.ahead.Add(int64(leaseTime))
	_, err = s.settle(t.Context(), c.Approver, stalled.id, false)
	c.check(err)
	if err := <-stalled.start(); !errors.Is(err, errLost) {
		t.Errorf("the stalled driver ended with %v", err)
	}
	if chat := c.until(s, stalled.id, "the model answers", answered("taken over")); len(chat.Notes) != 3 {
		t.Errorf("%+v", chat.Notes)
	}
}

func TestAChatExpiresWhenIdleButNotWhileADecisionWaits(t *testing.T) {
	c := newCluster(t)
	s := c.node()
	idle := c.send(s, Message{Message: "hello"}, scripted.Turn{Text: "hi"})
	waiting := c.send(s, Message{Message: "delete"}, deletes("1"), scripted.Turn{Text: "it expired"})
	c.ahead.Add(int64(29 * time.Minute))
	if list, err := s.List(t.Context(), c.Approver); len(list) != 2 {
		t.Fatal(list, err)
	}
	c.ahead.Add(int64(2 * time.Minute))
	if _, err := s.Send(t.Context(), c.Approver, Message{SessionID: idle.SessionID, Message: "again"}); !errors.Is(err, errMissing) {
		t.Errorf("a message to an expired chat: %v", err)
	}
	if list, err := s.List(t.Context(), c.Approver); len(list) != 1 || list[0].SessionID != waiting.SessionID || !list[0].Waiting {
		t.Fatal(list, err)
	}
	c.ahead.Add(int64(24 * time.Hour))
	if _, err := s.Decide(t.Context(), c.Approver, approval(waiting)); err == nil {
		t.Error("an expired call was approved")
	}
	if chat := c.until(s, waiting.SessionID, "the model answers", answered("it expired")); len(chat.Notes) != 3 {
		t.Errorf("%+v", chat.Notes)
	}
}

func TestAChatThatCarriesOnTakesMessagesWhileACallWaits(t *testing.T) {
	c := newCluster(t)
	c.model.Waiting = "carry_on"
	s := c.node()
	chat := c.send(s, Message{Message: "delete"}, deletes("1"), scripted.Turn{Text: "it is pending"})
	chat = c.send(s, Message{SessionID: chat.SessionID, Message: "meanwhile"}, scripted.Turn{Text: "yes?"}, scripted.Turn{Text: "gone"})
	if chat.Paused || chat.Status != NeedsApproval || chat.Text != "yes?" {
		t.Fatalf("%+v", chat)
	}
	if chat, err := s.Decide(t.Context(), c.Approver, approval(chat)); err != nil || chat.Text != "gone" || len(chat.Notes) != 2 {
		t.Errorf("%+v, %v", chat, err)
	}
}

func TestAModelFailureAfterADecisionStillShowsWhatRan(t *testing.T) {
	c := newCluster(t)
	s := c.node()
	if _, err := s.Send(t.Context(), c.Approver, Message{Message: "hello"}); !errors.Is(err, loop.ErrModel) {
		t.Errorf("a failure before anything ran: %v", err)
	}
	chat, err := s.Decide(t.Context(), c.Approver, approval(c.send(s, Message{Message: "delete"}, deletes("1"))))
	if err != nil || chat.Status != Done || chat.Error == "" || len(chat.Notes) != 2 || chat.Transcript[1].Status != countersign.OK {
		t.Fatalf("%+v, %v", chat, err)
	}
	if chat = c.send(s, Message{SessionID: chat.SessionID, Message: "and?"}, scripted.Turn{Text: "back"}); chat.Error != "" {
		t.Errorf("the failure stays: %+v", chat)
	}
}

func TestTheLoopActsForThePersonWithoutTheirPowers(t *testing.T) {
	c := newCluster(t)
	chat := c.send(c.node(), Message{Message: "delete"}, deletes("1"))
	agent, decision := c.Show(chat.Actions[0].ID).Caller, approval(chat)
	_, err := c.Decide(t.Context(), agent, decision.ID, countersign.Approval{Approve: true, Digest: decision.Digest})
	if agent.User != c.Approver.Name || !errors.Is(err, countersign.ErrForbidden) {
		t.Errorf("%+v approving: %v", agent, err)
	}
}

func TestAPersonsChatsAreBounded(t *testing.T) {
	c := newCluster(t)
	s := c.node()
	c.check(c.Store.Update(t.Context(), nil, func(tx ledger.Tx) (err error) {
		for i := range maxChats {
			err = errors.Join(err, s.put(tx, &head{ID: fmt.Sprint(i), Agent: agentFor(c.Approver), Updated: time.Now()}, nil))
		}
		return err
	}))
	if _, err := s.Send(t.Context(), c.Approver, Message{Message: "one more"}); !errors.Is(err, errTooMany) {
		t.Error(err)
	}
}

// A syncedTx notes that its step is to be on disk before it returns.
type syncedTx struct {
	ledger.Tx
	syncs *atomic.Int32
}

func (tx syncedTx) Sync() { tx.syncs.Add(1) }

type syncedStore struct {
	ledger.Store
	syncs atomic.Int32
}

func (s *syncedStore) Update(ctx context.Context, locks []string, step func(ledger.Tx) error) error {
	return s.Store.Update(ctx, locks, func(tx ledger.Tx) error { return step(syncedTx{tx, &s.syncs}) })
}

func TestAChatIsSavedDurablyAndThenLeftAlone(t *testing.T) {
	c := newCluster(t)
	db := &syncedStore{Store: c.Store}
	c.Store = db
	s := c.serve(c.Gate)
	chat := c.send(s, Message{Message: "hello"}, scripted.Turn{Text: "hi"})
	if open, err := db.Docs(t.Context(), ledger.DocQuery{Kind: openKind}); db.syncs.Load() == 0 || len(open) > 0 || err != nil {
		t.Errorf("after %d syncs, %d chats are open: %v", db.syncs.Load(), len(open), err)
	}
	if same, err := s.Await(t.Context(), c.Approver, chat.SessionID, chat.Version, time.Millisecond); err != nil || same.Version != chat.Version {
		t.Errorf("%+v, %v", same, err)
	}
}

func TestANodeWithNoModelDrivesNoChat(t *testing.T) {
	c := newCluster(t)
	first := c.node()
	chat := c.send(first, Message{Message: "delete"}, deletes("1"))
	c.check(first.Close(t.Context()))
	bare := New(Options{Gate: c.Gate.Gate, Store: c.Store})
	if _, err := bare.Decide(t.Context(), c.Approver, approval(chat)); !errors.Is(err, errNoModel) {
		t.Error(err)
	}
}
