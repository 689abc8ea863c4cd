package chat_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/demo"
	"github.com/countersign-dev/countersign/internal/e2e"
	"github.com/countersign-dev/countersign/internal/scripted"
	"github.com/countersign-dev/countersign/loop"
)

const (
	messages  = "/api/safe-agent"
	decisions = "/api/safe-agent/decision"
)

func model(t *testing.T, provider string, script scripted.Endpoint) string {
	t.Helper()
	endpoint := httptest.NewServer(script)
	t.Cleanup(endpoint.Close)
	return fmt.Sprintf("model: {provider: %s, name: scripted, url: %q, key: %q}\n", provider, endpoint.URL, "fake-"+"model-key-for-tests")
}

// want checks a reply's status, and then pairs of path and value.
func want(t *testing.T, reply e2e.Reply, status int, pairs ...string) e2e.Reply {
	t.Helper()
	if reply.Status != status {
		t.Fatalf("got %v, want %d", reply, status)
	}
	for i := 0; i < len(pairs); i += 2 {
		if got := reply.Get(pairs[i]); !strings.Contains(got, pairs[i+1]) {
			t.Fatalf("%s is %q, want %q, in %v", pairs[i], got, pairs[i+1], reply)
		}
	}
	return reply
}

func message(session, text string) string {
	return fmt.Sprintf(`{"sessionId":%q,"message":%q}`, session, text)
}

func decision(chat e2e.Reply, approve bool) string {
	return fmt.Sprintf(`{"sessionId":%q,"id":%q,"digest":%q,"approve":%t}`, chat.Get("sessionId"), chat.Get("actions.0.id"), chat.Get("actions.0.digest"), approve)
}

func TestSaveDenyApproveAcrossAKill(t *testing.T) {
	for _, provider := range []string{"anthropic", "openai"} {
		t.Run(provider, func(t *testing.T) {
			t.Parallel()
			in := e2e.Serve(t, e2e.Callers+model(t, provider, demo.Script))
			dana := in.Approver("dana")
			want(t, dana.Get(messages), 200, "model", "scripted", "transcript", "[]", "notes", "[]")
			id := want(t, dana.Post(messages, `{"sessionId":null,"message":"Save a note called Travel: buy a rail pass"}`), 200,
				"status", "done", "notes.0.id", "1", "notes.0.title", "Travel", "text", "saved", "actions", "[]").Get("sessionId")
			want(t, dana.Post(messages, message(id, "Save a note called : nothing")), 200, "text", "title", "notes.#", "1")

			asked := want(t, dana.Post(messages, message(id, "Delete note 1")), 200, "status", "needs_approval", "actions.0.name", "delete_note", "actions.0.input.id", "1")
			want(t, dana.Post(messages, message(id, "Never mind")), 409)
			want(t, dana.Post(decisions, decision(asked, false)), 200, "status", "done", "text", "not done", "notes.#", "1")
			want(t, dana.Post(decisions, decision(asked, true)), 404)

			again := want(t, dana.Post(messages, message(id, "Delete note 1")), 200, "status", "needs_approval")
			want(t, dana.Post(decisions, decision(asked, true)), 409)
			in.Kill()
			in.Start()
			want(t, dana.Get(messages), 200, "actions.0.digest", again.Get("actions.0.digest"), "transcript.0.text", "a rail pass")
			want(t, dana.Post(decisions, decision(again, true)), 200, "status", "done", "text", "deleted", "notes.#", "0")
		})
	}
}

func TestBadRequestsChangeNothing(t *testing.T) {
	t.Parallel()
	in := e2e.Serve(t, e2e.Callers+model(t, "anthropic", demo.Script))
	dana := in.Approver("dana")
	id := dana.Post(messages, message("", "Save a note called Mine: private")).Get("sessionId")
	asked := dana.Post(messages, message(id, "Delete note 1"))
	approve := decision(asked, true)

	for _, name := range []string{"erin", "root", "other-approver"} {
		other := in.Approver(name)
		want(t, other.Get(messages+"?sessionId="+id), 404)
		want(t, other.Post(messages, message(id, "List my notes")), 404)
		want(t, other.Post(decisions, approve), 404)
		want(t, other.Post(messages, message("", "Delete note 1")), 200, "status", "done", "notes", "[]", "text", "not done")
		want(t, other.Get(messages+"/chats"), 200, "chats.#", "1")
	}
	want(t, in.Approver("assistant").Post(decisions, approve), 403)
	want(t, in.Agent("dana").Post(decisions, approve), 404)
	want(t, e2e.Send(t, http.MethodPost, in.Console+decisions, "", approve), 401)
	want(t, dana.Post(decisions, strings.Replace(approve, "true", `"true"`, 1)), 422)
	want(t, dana.Post(decisions, strings.Replace(approve, asked.Get("actions.0.digest"), "other", 1)), 409)
	want(t, dana.Post(decisions, fmt.Sprintf(`{"sessionId":%q,"approve":true}`, id)), 422, "detail", "digest")
	want(t, dana.Post(messages, message("chat_unknown", "hello")), 404)
	want(t, dana.Post(messages, message("", " ")), 400)
	want(t, dana.Post(messages, message("", strings.Repeat("x", loop.MaxMessage+1))), 413, "detail", "shorten")
	want(t, dana.Get(messages), 200, "sessionId", id, "status", "needs_approval", "notes.#", "1")

	in.Must(e2e.Token("erin"), "approvals", "approve", asked.Get("actions.0.id"), "--digest", asked.Get("actions.0.digest"))
	e2e.Eventually(t, "the chat goes on", func() bool { return dana.Get(messages).Get("text") == "The note is deleted." })
}

func TestADecisionReachesOnlyACallOfTheChatThatItNames(t *testing.T) {
	t.Parallel()
	dana := e2e.Serve(t, e2e.Callers+model(t, "anthropic", demo.Script)).Approver("dana")
	dana.Post(messages, message("", "Save a note called Mine: private"))
	one, other := dana.Post(messages, message("", "Delete note 1")), dana.Post(messages, message("", "Delete note 1"))
	want(t, dana.Post(decisions, strings.Replace(decision(other, true), other.Get("sessionId"), one.Get("sessionId"), 1)), 404)
	for _, chat := range []e2e.Reply{one, other} {
		want(t, dana.Get(messages+"?sessionId="+chat.Get("sessionId")), 200, "status", "needs_approval", "notes.#", "1")
	}
}

func TestWithoutAModelTheChatSaysHowToSetOne(t *testing.T) {
	t.Parallel()
	in := e2e.Serve(t, e2e.Callers)
	dana := in.Approver("dana")
	want(t, dana.Post(messages, message("", "hello")), 503, "detail", "model: {provider")
	if out := in.Run(e2e.Token("dana"), "chat", "hello"); out.Code != 1 || !strings.Contains(out.Stderr, "no model is configured") {
		t.Errorf("%+v", out)
	}
	in.Configure(e2e.Callers + model(t, "openai", demo.Script))
	e2e.Eventually(t, "the model is loaded", func() bool { return dana.Get(messages).Get("model") == "scripted" })
	want(t, dana.Post(messages, message("", "hello")), 200, "text", "I am a script")
}

func TestTheChatCommand(t *testing.T) {
	t.Parallel()
	in := e2e.New(t, model(t, "anthropic", func(req loop.Request) scripted.Turn {
		if req.Messages[len(req.Messages)-1].Text == "trick me" {
			return scripted.Turn{Text: "\x1b[2Jfine\ngate  : delete_note: ok"}
		}
		return demo.Script(req)
	}))
	out := in.Pipe("\ufeffSave a note called Travel: welding\r\n\r\ntrick me\nDelete note 1\nyes but\nN keep it\nDelete note 1\n", "", "chat")
	for _, text := range []string{"save_note: ok", "model | \\u001b[2Jfine\nmodel | gate  :", "| -welding", "declined", "keep it", "countersign chat --chat chat_"} {
		if out.Code != 0 || !strings.Contains(out.Stdout, text) {
			t.Errorf("%q is missing from %+v", text, out)
		}
	}
	out = in.Pipe("y\nList my notes\n", "", "chat", "--continue")
	if !strings.Contains(out.Stdout, "you   > trick me") || !strings.HasSuffix(out.Stdout, "{\"notes\":[]}\n") {
		t.Errorf("%+v", out)
	}
}
