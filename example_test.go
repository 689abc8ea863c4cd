package countersign_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/sqlstore"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}

// Guard a function: the model's call waits for a person, and then runs once.
func Example() {
	ctx, dir := context.Background(), must(os.MkdirTemp("", "example"))
	defer os.RemoveAll(dir)

	store := must(sqlstore.Open(ctx, filepath.Join(dir, "gate.db")))
	defer store.Close()
	gate := must(countersign.New(countersign.Options{Store: store}))
	defer gate.Close(ctx)

	type refund struct {
		Order string `json:"order" jsonschema:"pattern=^[0-9]+$"`
	}
	err := gate.Register(countersign.Func(
		countersign.Tool{Name: "refund", Description: "Refund an order.", Risk: countersign.Irreversible, Trusted: true},
		func(_ context.Context, caller countersign.Caller, in refund) (string, error) {
			return "refunded " + in.Order + " for " + caller.Tenant, nil
		}))
	if err != nil {
		log.Panic(err)
	}

	agent := countersign.Caller{Name: "assistant", Tenant: "acme", Roles: []countersign.Role{countersign.Agent}}
	res := must(gate.Call(ctx, agent, countersign.Call{Tool: "refund", Arguments: []byte(`{"order":"42"}`)}))
	fmt.Println(res.Status)

	// Outside the model's loop, a person reads the call and approves it.
	person := countersign.Caller{Name: "support-lead", Tenant: "acme", Roles: []countersign.Role{countersign.Approver}}
	shown := must(gate.Record(ctx, person, res.ID, 0))
	must(gate.Decide(ctx, person, res.ID, countersign.Approval{Approve: true, Digest: shown.Digest}))

	res = must(gate.Result(ctx, agent, res.ID, time.Minute))
	fmt.Println(res.Status, res.Text())
	// Output:
	// pending
	// ok refunded 42 for acme
}
