package chat_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/countersign-dev/countersign/internal/demo"
	"github.com/countersign-dev/countersign/internal/e2e"
	"github.com/countersign-dev/countersign/internal/pgtest"
)

func TestAChatOnPostgreSQLMovesBetweenNodesAndOutlivesOne(t *testing.T) {
	t.Parallel()
	config := e2e.Callers + model(t, "anthropic", demo.Script) + fmt.Sprintf("database: %q\n", pgtest.New(t).URL(t))
	first, second := e2e.Serve(t, config), e2e.Serve(t, config)
	here, there := first.Approver("dana"), second.Approver("dana")

	// PostgreSQL's text cannot hold a NUL.
	id := want(t, here.Post(messages, `{"message":"Save a note called Tr\u0000vel: é \u0000 pass"}`), 200, "status", "done", "notes.0.title", "Tr\x00vel").Get("sessionId")
	want(t, there.Get(messages+"/chats"), 200, "chats.0.sessionId", id)
	want(t, there.Get(messages+"?sessionId=%00"), 404)
	want(t, second.Approver("other-approver").Get(messages+"?sessionId="+id), 404)
	asked := want(t, there.Post(messages, message(id, "Delete note 1")), 200, "status", "needs_approval")
	want(t, here.Post(messages, message(id, "Never mind")), 409)
	want(t, here.Post(decisions, decision(asked, false)), 200, "status", "done", "notes.#", "1")

	asked = want(t, here.Post(messages, message(id, "Delete note 1")), 200, "status", "needs_approval")
	first.Kill()
	var clicks sync.WaitGroup
	for range 4 {
		clicks.Go(func() {
			if reply := there.Post(decisions, decision(asked, true)); reply.Status != 200 && reply.Status != 404 {
				t.Error(reply)
			}
		})
	}
	clicks.Wait()
	want(t, there.Get(messages), 200, "status", "done", "text", "deleted", "notes", "[]")
	want(t, there.Get("/v1/audit?tool=delete_note"), 200, `records.#(event=="outcome")#|#`, "1")
	want(t, second.Approver("root").Get("/v1/audit/verify"), 200, "intact", "true")
}
