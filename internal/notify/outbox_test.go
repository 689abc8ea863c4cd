package notify

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/tidwall/gjson"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/gatetest"
	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/e2e"
	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/pgtest"
	"github.com/countersign-dev/countersign/internal/store"
	"github.com/countersign-dev/countersign/internal/store/pgdriver"
)

const (
	console    = "https://gate.example.com"
	knownValue = "a-fake-" + "database-password"
)

func signingKey() string {
	return "whsec_" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat("fake", 8)))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type request struct {
	path, body string
	header     http.Header
}

func (r request) get(path string) string { return gjson.Get(r.body, path).String() }

// A receiver remembers requests, and answers each with status, or else 200.
type receiver struct {
	*httptest.Server
	status atomic.Int64
	header http.Header

	mu       sync.Mutex
	requests []request
}

func newReceiver(t *testing.T) *receiver {
	r := &receiver{header: http.Header{}}
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		status := max(int(r.status.Load()), http.StatusOK)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.requests = append(r.requests, request{req.URL.Path, string(body), req.Header})
		maps.Copy(w.Header(), r.header)
		w.WriteHeader(status)
	}))
	t.Cleanup(r.Close)
	return r
}

func (r *receiver) all() []request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.requests)
}

func (r *receiver) webhook(name, more string) string {
	return fmt.Sprintf("%s: {webhook: %s/%[1]s, secret: %[3]q, %s},", name, r.URL, signingKey(), more)
}

func channels(t *testing.T, yaml string) []Channel {
	t.Helper()
	cfg, err := config.Parse("countersign.yaml", []byte("state: state\nnotify: {"+yaml+"}"))
	check(t, err)
	all, err := Channels(cfg)
	check(t, err)
	return all
}

// A node is a gate behind an outbox, with a clock that can be put forward.
type node struct {
	*gatetest.Gate
	t      *testing.T
	outbox *Outbox
	ahead  atomic.Int64
	counts sync.Map // outcome -> *atomic.Int64
}

func newNode(t *testing.T, yaml string) *node {
	return nodeOn(t, store.OpenSQLite, filepath.Join(t.TempDir(), "gate.db"), yaml)
}

func nodeOn(t *testing.T, open func(context.Context, string, store.Options) (*store.Store, error), where, yaml string) *node {
	n := &node{t: t}
	s, err := open(t.Context(), where, store.Options{Now: func() time.Time { return time.Now().Add(time.Duration(n.ahead.Load())) }})
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	n.outbox = New(s, Options{Console: console, Log: slog.New(slog.DiscardHandler), Count: func(_, outcome string) { n.count(outcome).Add(1) }})
	t.Cleanup(n.outbox.Close)
	n.outbox.Use(channels(t, yaml))
	tool := func(def countersign.Tool, err error) countersign.Tool {
		return countersign.Func(def, func(context.Context, countersign.Caller, struct {
			Text string `json:"text,omitempty"`
		}) (string, error) {
			return "done", err
		})
	}
	policy := countersign.Policy{Secrets: map[string]string{"db": knownValue}, Expire: 1000 * time.Hour,
		Rules: []countersign.Rule{{Tool: "erase", When: `has(args.text) && args.text == "by two"`, Verdict: countersign.Ask, Signers: countersign.Signers{Quorum: 2}}}}
	n.Gate = gatetest.On(t, n.outbox, policy,
		tool(countersign.Tool{Name: "read", Risk: countersign.Read}, nil),
		tool(countersign.Tool{Name: "erase", Risk: countersign.Irreversible, Trusted: true}, nil),
		tool(countersign.Tool{Name: "send", Risk: countersign.External}, nil),
		tool(countersign.Tool{Name: "lost", Risk: countersign.Reversible, Trusted: true}, countersign.ErrUnknown))
	return n
}

func (n *node) count(outcome string) *atomic.Int64 {
	count, _ := n.counts.LoadOrStore(outcome, new(atomic.Int64))
	return count.(*atomic.Int64)
}

func (n *node) await(outcome string, count int64) {
	n.t.Helper()
	e2e.Eventually(n.t, fmt.Sprint(count, " attempts are ", outcome), func() bool { return n.count(outcome).Load() >= count })
}

func (n *node) queued() []notice {
	n.t.Helper()
	all, err := ledger.DecodeAll[notice](n.outbox.Docs(n.t.Context(), ledger.DocQuery{Kind: kind, AnyScope: true}))
	check(n.t, err)
	return all
}

// drained waits until nothing more can be sent.
func (n *node) drained() {
	n.t.Helper()
	e2e.Eventually(n.t, "the outbox is empty", func() bool { return len(n.queued()) == 0 })
}

func TestAPendingCallIsAnnouncedOnceSignedAndScrubbed(t *testing.T) {
	t.Parallel()
	r := newReceiver(t)
	n := newNode(t, r.webhook("hook", ""))
	const arguments = `{"text":"use ` + knownValue + `"}`
	id := n.Want(countersign.Pending, "", "erase", arguments).ID
	n.Want(countersign.Pending, "", "erase", arguments) // joins
	n.drained()

	got := r.all()
	if len(got) != 1 {
		t.Fatalf("got %v", got)
	}
	verifier, err := webhooks.NewWebhook(signingKey())
	check(t, err)
	check(t, verifier.Verify([]byte(got[0].body), got[0].header))
	if got[0].get("type") != "call.pending" || got[0].get("data.link") != console+"/inbox/"+id || !strings.Contains(got[0].get("data.text"), `"use `) {
		t.Errorf("got %s", got[0].body)
	}
	if strings.Contains(got[0].body, knownValue) || strings.Contains(got[0].body, n.Show(id).Digest) {
		t.Errorf("a secret or the digest is in %s", got[0].body)
	}
}

func TestOnlyPendingAndUnknownCallsAreAnnounced(t *testing.T) {
	t.Parallel()
	r := newReceiver(t)
	n := newNode(t, r.webhook("hook", ""))
	n.Want(countersign.Invalid, "", "missing", `{}`)
	n.Want(countersign.OK, "", "read", `{}`)
	n.Want(countersign.Blocked, "", "send", `{}`)
	lost := n.Want(countersign.Unknown, "", "lost", `{}`).ID
	id := n.Want(countersign.Pending, "", "erase", `{"text":"by two"}`).ID
	_, err := n.Decide(t.Context(), n.Approver, id, countersign.Approval{Approve: true, Digest: n.Show(id).Digest})
	check(t, err)
	n.drained()

	var heard []string
	for _, got := range r.all() {
		heard = append(heard, got.get("type")+" "+got.get("data.call"))
	}
	if text := r.all()[1].get("data.text"); !strings.Contains(text, "has read untrusted content") || !strings.HasPrefix(r.all()[1].get("data.title"), "Approval needed") {
		t.Errorf("the approver is told %q", text)
	}
	if want := []string{"call.unknown " + lost, "call.pending " + id}; !slices.Equal(heard, want) {
		t.Errorf("got %v, want %v", heard, want)
	}
}

func TestAChannelHearsOnlyOfItsTenantAndEvents(t *testing.T) {
	t.Parallel()
	r := newReceiver(t)
	n := newNode(t, r.webhook("ours", "tenant: test, brief: true")+r.webhook("theirs", "tenant: globex")+r.webhook("pager", "events: unknown"))
	n.Want(countersign.Pending, "", "erase", `{"text":"the plans"}`)
	n.drained()
	if got := r.all(); len(got) != 1 || got[0].path != "/ours" || strings.Contains(got[0].body, "plans") {
		t.Errorf("got %v", got)
	}
}

func TestAFailedDeliveryIsTriedAgainLaterAndLaterAndThenGivenUp(t *testing.T) {
	t.Parallel()
	r := newReceiver(t)
	r.status.Store(http.StatusBadGateway)
	n := newNode(t, r.webhook("hook", ""))
	n.Want(countersign.Pending, "", "erase", `{}`)
	n.await("failed", 2)
	queued := n.queued()[0]
	if earliest := keyAt(queued.Created.Add(3 * firstPause)); queued.Key < earliest {
		t.Errorf("after pauses of one and two seconds it is due at %s, before %s", queued.Key, earliest)
	}
	n.ahead.Add(int64(giveUpAfter))
	n.await("abandoned", 1)
	n.drained()
	for _, got := range r.all() {
		if got.header.Get("Webhook-Id") != queued.ID || got.body != r.all()[0].body {
			t.Errorf("an attempt differs from the first: %v", got)
		}
	}
}

func TestANoticeThatNoLongerHoldsIsDropped(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(n *node, r *receiver, id string){
		"decided": func(n *node, _ *receiver, id string) { n.Decline(id, "") },
		"edited": func(n *node, _ *receiver, id string) {
			_, err := n.Edit(n.t.Context(), n.Approver, id, n.Show(id).Digest, []byte(`{"text":"other"}`))
			check(n.t, err)
		},
		"another tenant": func(n *node, r *receiver, _ string) { n.outbox.Use(channels(n.t, r.webhook("hook", "tenant: globex"))) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newReceiver(t)
			r.status.Store(http.StatusBadGateway)
			n := newNode(t, r.webhook("hook", ""))
			id := n.Want(countersign.Pending, "", "erase", `{}`).ID
			n.await("failed", 1)
			change(n, r, id)
			n.await("stale", 1)
			r.status.Store(http.StatusOK)
			n.ahead.Add(int64(time.Hour))
			n.drained()
		})
	}
}

func TestAStepThatFailsQueuesNothing(t *testing.T) {
	t.Parallel()
	n := newNode(t, newReceiver(t).webhook("hook", ""))
	refused := errors.New("refused")
	err := n.outbox.Update(t.Context(), nil, func(tx ledger.Tx) error {
		tx.Append(&audit.Entry{Time: n.outbox.Now().Add(time.Hour), Event: audit.EventCall, Status: "pending"})
		return refused
	})
	if !errors.Is(err, refused) || len(n.queued()) > 0 {
		t.Errorf("got %v, and %v is queued", err, n.queued())
	}
}

func TestANoticeWhoseSenderDiedIsSentOnceItsLeaseEnds(t *testing.T) {
	t.Parallel()
	r := newReceiver(t)
	n := newNode(t, "")
	dead := &route{Channel: channels(t, r.webhook("hook", ""))[0], stop: make(chan struct{})}
	n.outbox.routes.Store(&[]*route{dead})
	n.Want(countersign.Pending, "", "erase", `{}`)
	seen := n.queued()[0]
	if taken, err := n.outbox.move(dead, new(seen), n.outbox.Now().Add(lease)); !taken {
		t.Fatal(err)
	}
	check(t, errors.Join(n.outbox.attempt(dead, &seen), n.outbox.sendDue(dead)))
	if len(r.all()) > 0 {
		t.Fatal("it was sent while another held it")
	}
	n.ahead.Add(int64(lease))
	check(t, n.outbox.sendDue(dead))
	if len(r.all()) != 1 || len(n.queued()) > 0 {
		t.Errorf("%d were sent, and %v is queued", len(r.all()), n.queued())
	}
}

func TestNodesOnOneDatabaseSendEachNoticeOnce(t *testing.T) {
	t.Parallel()
	url, r := pgtest.New(t).URL(t), newReceiver(t)
	var nodes []*node
	for range 3 {
		nodes = append(nodes, nodeOn(t, pgdriver.Open, url, r.webhook("hook", "")))
	}
	const calls = 60
	var callers sync.WaitGroup
	for i := range calls {
		callers.Go(func() { nodes[i%len(nodes)].Want(countersign.Pending, "", "erase", fmt.Sprintf(`{"text":"%d"}`, i)) })
	}
	callers.Wait()
	nodes[0].drained()
	heard := map[string]bool{}
	for _, got := range r.all() {
		heard[got.get("data.call")] = true
	}
	if len(heard) != calls || len(r.all()) != calls {
		t.Errorf("%d requests told of %d calls, of %d", len(r.all()), len(heard), calls)
	}
}

func TestANoticeOfACallThatIsGoneIsDropped(t *testing.T) {
	t.Parallel()
	if outcome, err := newNode(t, "").outbox.deliver(&route{}, &notice{Call: "call_gone"}); outcome != "stale" {
		t.Error(outcome, err)
	}
}
