package console_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/api"
	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/auth"
	"github.com/countersign-dev/countersign/internal/console"
	"github.com/countersign-dev/countersign/internal/e2e"
	"github.com/countersign-dev/countersign/internal/identity"
	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/store"
)

// A watchedStore counts syncs, and runs first before its next step.
type watchedStore struct {
	ledger.Store
	first atomic.Pointer[func()]
	syncs atomic.Int32
}

type watchedTx struct {
	ledger.Tx
	store *watchedStore
}

func (tx watchedTx) Sync() { tx.store.syncs.Add(1) }

func (s *watchedStore) Update(ctx context.Context, locks []string, step func(ledger.Tx) error) error {
	if first := s.first.Swap(nil); first != nil {
		(*first)()
	}
	return s.Store.Update(ctx, locks, func(tx ledger.Tx) error { return step(watchedTx{tx, s}) })
}

func TestLinksAndSessionsEndWhenTheyShould(t *testing.T) {
	var ahead atomic.Int64
	now := func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
	st, err := store.OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "store.db"), store.Options{Now: now})
	check(t, err)
	defer st.Close()
	token := auth.Sum(e2e.Token("dana"))
	watched := &watchedStore{Store: st}
	sessions := &console.Sessions{Store: watched, Directory: &identity.Directory{Store: st, Listed: new(auth.Tokens)}}
	sessions.Directory.Listed.Replace(map[auth.Hash]countersign.Caller{token: {Name: "dana", Tenant: "acme", Roles: []countersign.Role{countersign.Approver}}})
	mux := http.NewServeMux()
	sessions.Register(api.Console(mux, api.Options{Sources: []auth.Source{sessions}, Status: func() api.Status { return api.Status{} }}))
	server := httptest.NewServer(mux)
	defer server.Close()
	in := &e2e.Install{Console: server.URL}

	early, err := sessions.Link(t.Context(), token)
	check(t, err)
	late, err := sessions.Link(t.Context(), token)
	check(t, err)
	won := make(chan browser, 1)
	watched.first.Store(new(func() { b, _ := signIn(t, in, codeOf(early)); won <- b }))
	if _, reply := signIn(t, in, codeOf(early)); reply.Status != http.StatusUnauthorized {
		t.Errorf("a link that was spent meanwhile: %v", reply)
	}
	b := <-won
	other, _ := signIn(t, in, tokenOf("dana"))
	syncs := watched.syncs.Load()
	if other.want(http.StatusOK, http.MethodDelete, "/v1/session", ""); watched.syncs.Load() == syncs {
		t.Error("a loss of power would undo a sign-out")
	}
	w, overTLS := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodPost, "https://localhost/v1/session", strings.NewReader(tokenOf("dana")))
	if mux.ServeHTTP(w, overTLS); !strings.Contains(w.Header().Get("Set-Cookie"), "; Secure") {
		t.Errorf("over TLS the headers are %v", w.Header())
	}
	ahead.Store(int64(console.LinkLife))
	if _, reply := signIn(t, in, codeOf(late)); !strings.Contains(reply.Body, "expired") {
		t.Errorf("an old link: %v", reply)
	}
	b.want(http.StatusOK, http.MethodGet, "/v1/me", "")
	ahead.Store(int64(console.SessionLife))
	b.want(http.StatusUnauthorized, http.MethodGet, "/v1/me", "")
}

func TestTheRetroReadsABoundedPartOfTheLog(t *testing.T) {
	st, err := store.OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "store.db"), store.Options{})
	check(t, err)
	defer st.Close()
	check(t, st.Update(t.Context(), nil, func(tx ledger.Tx) error {
		for range 2001 {
			tx.Append(&audit.Entry{Time: st.Now(), Event: audit.EventCall, Tenant: "acme"})
		}
		return nil
	}))
	mux, w := http.NewServeMux(), httptest.NewRecorder()
	dana := auth.SourceFunc(func(*http.Request) (countersign.Caller, error) {
		return countersign.Caller{Name: "dana", Tenant: "acme", Roles: []countersign.Role{countersign.Approver}}, nil
	})
	console.Dashboards(api.Console(mux, api.Options{Sources: []auth.Source{dana}}), st, func() []countersign.Rule { return nil })
	mux.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/v1/dashboard/retro?since=2001-01-01T00:00:00Z", nil))
	if !strings.Contains(w.Body.String(), `"partial":true`) {
		t.Error(w.Body)
	}
}
