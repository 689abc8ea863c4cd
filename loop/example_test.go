package loop_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/scripted"
	"github.com/countersign-dev/countersign/loop"
	"github.com/countersign-dev/countersign/loop/anthropic"
	"github.com/countersign-dev/countersign/sqlstore"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleAgent() {
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "example"))
	defer os.RemoveAll(dir)
	store := must(sqlstore.Open(ctx, filepath.Join(dir, "gate.db")))
	defer store.Close()
	gate := must(countersign.New(countersign.Options{Store: store}))
	defer gate.Close(ctx)
	check(gate.Register(countersign.Func(countersign.Tool{Name: "empty_trash", Risk: countersign.Irreversible, Trusted: true},
		func(context.Context, countersign.Caller, struct{}) (string, error) { return "Emptied.", nil })))

	// A script stands in for the API here. Give Key instead of URL.
	var script scripted.Queue
	script.Add(scripted.Use("empty_trash", "{}"), scripted.Turn{Text: "The trash is empty."})
	api := httptest.NewServer(scripted.Endpoint(script.Next))
	defer api.Close()

	agent := loop.Agent{
		Gate:   gate,
		Model:  must(anthropic.New(anthropic.Options{Name: "claude-sonnet-5-6", URL: api.URL})),
		Caller: countersign.Caller{Name: "assistant", Tenant: "acme", Roles: []countersign.Role{countersign.Agent, countersign.Harness}},
	}
	var chat loop.Chat
	check(agent.Send(ctx, &chat, "Empty the trash."))

	person := countersign.Caller{Name: "dana", Tenant: "acme", Roles: []countersign.Role{countersign.Approver}}
	call := must(gate.Record(ctx, person, chat.Open()[0].Call, 0))
	fmt.Println(call.Tool, "is", call.Status)
	must(gate.Decide(ctx, person, call.ID, countersign.Approval{Approve: true, Digest: call.Digest}))

	check(agent.Resume(ctx, &chat))
	fmt.Println(chat.Text())
	// Output:
	// empty_trash is pending
	// The trash is empty.
}
