package console

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/api"
	"github.com/countersign-dev/countersign/internal/auth"
	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/store"
)

const (
	// streamLife makes a client come back, and so show its credentials again.
	streamLife = 30 * time.Second
	// streamRest bounds what a busy inbox costs for each client.
	streamRest = 100 * time.Millisecond
)

// An InboxEvent is the state of one viewer's inbox.
type InboxEvent struct {
	api.Counts
	Newest string `json:"newest,omitempty" doc:"The id and digest of the newest call."`
}

func inboxOf(ctx context.Context, st *store.Store, viewer countersign.Caller) (InboxEvent, error) {
	tenant, user := api.Scope(viewer)
	n, err := st.Waiting(ctx, tenant, user)
	if err != nil {
		return InboxEvent{}, err
	}
	event := InboxEvent{Counts: api.Counts{Pending: n[ledger.Pending], Blocked: n[ledger.Blocked], Unknown: n[ledger.Unknown]}}
	calls, err := st.Calls(ctx, ledger.CallQuery{
		Inbox: []ledger.Status{ledger.Pending, ledger.Blocked, ledger.Unknown}, Tenant: tenant, User: user, Limit: 1, Evidence: true,
	})
	if len(calls) > 0 {
		event.Newest = calls[0].ID + " " + calls[0].Digest
	}
	return event, err
}

// Events adds the route that streams changes to the viewer's inbox.
func Events(routes huma.API, st *store.Store) {
	op := api.Op("GET /v1/events", "followInbox", "Follow the inbox as server-sent events")
	op.Description = "The first event comes at once, and another after each change. The stream ends after 30 seconds; open it again."
	schema := routes.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[InboxEvent](), true, "")
	op.Responses = map[string]*huma.Response{"200": {Description: "OK", Content: map[string]*huma.MediaType{"text/event-stream": {Schema: schema}}}}
	huma.Register(routes, op, func(ctx context.Context, _ *struct{}) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(out huma.Context) {
			_, w := humago.Unwrap(out)
			stream(ctx, w, st, auth.From(ctx))
		}}, nil
	})
}

// stream sends only what differs for this viewer, so that it tells nothing of
// other tenants, not even when they are active.
func stream(ctx context.Context, w http.ResponseWriter, st *store.Store, viewer countersign.Caller) {
	ctx, cancel := context.WithTimeout(ctx, streamLife)
	defer cancel()
	changed, stop := st.Watch("")
	defer stop()
	control := http.NewResponseController(w)
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no") // asks nginx to pass each event on at once
	var last *InboxEvent
	for {
		event, err := inboxOf(ctx, st, viewer)
		if err != nil {
			if problem := api.Problem(ctx, err); last == nil {
				(&auth.Refusal{Status: problem.GetStatus(), Message: problem.Error()}).ServeHTTP(w, nil)
			}
			return
		}
		if last == nil || event != *last {
			last = &event
			data, _ := json.Marshal(event) // numbers and a string
			if _, err := fmt.Fprintf(w, "data: %s\n\n", data); err != nil || control.Flush() != nil {
				return
			}
		}
		time.Sleep(streamRest)
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}
