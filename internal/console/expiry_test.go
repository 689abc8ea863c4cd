package console_test

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/api"
	"github.com/countersign-dev/countersign/internal/auth"
	"github.com/countersign-dev/countersign/internal/console"
	"github.com/countersign-dev/countersign/internal/e2e"
	"github.com/countersign-dev/countersign/internal/identity"
	"github.com/countersign-dev/countersign/internal/store"
)

func TestLinksAndSessionsExpire(t *testing.T) {
	var ahead atomic.Int64
	now := func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
	st, err := store.OpenSQLite(t.Context(), filepath.Join(t.TempDir(), "store.db"), store.Options{Now: now})
	check(t, err)
	defer st.Close()
	token := auth.Sum(e2e.Token("dana"))
	sessions := &console.Sessions{Store: st, Directory: &identity.Directory{Store: st, Listed: new(auth.Tokens)}}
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
	b, _ := signIn(t, in, codeOf(early))
	ahead.Store(int64(console.LinkLife))
	if _, reply := signIn(t, in, codeOf(late)); !strings.Contains(reply.Body, "expired") {
		t.Errorf("an old link: %v", reply)
	}
	b.want(http.StatusOK, http.MethodGet, "/v1/me", "")
	ahead.Store(int64(console.SessionLife))
	b.want(http.StatusUnauthorized, http.MethodGet, "/v1/me", "")
}
