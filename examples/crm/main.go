// Crm guards two tools on a SQLite table of contacts, using only Countersign's
// public packages. It plays the model's part and the approver's from a script,
// and prints each step:
//
//	go run ./examples/crm
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	_ "modernc.org/sqlite"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/sqlstore"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) (err error) {
	dir, err := os.MkdirTemp("", "crm")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	contacts, err := openCRM(ctx, filepath.Join(dir, "crm.db"))
	if err != nil {
		return err
	}
	defer contacts.db.Close()
	store, err := sqlstore.Open(ctx, filepath.Join(dir, "gate.db"))
	if err != nil {
		return err
	}
	defer store.Close()
	gate, err := countersign.New(countersign.Options{Store: store})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, gate.Close(ctx)) }()
	if err := gate.Register(contacts.tools()...); err != nil {
		return err
	}
	return play(ctx, gate, out)
}

func play(ctx context.Context, gate *countersign.Gate, out io.Writer) (err error) {
	agent := countersign.Caller{Name: "assistant", Tenant: "acme", Roles: []countersign.Role{countersign.Agent}}
	approver := countersign.Caller{Name: "manager", Tenant: "acme", Roles: []countersign.Role{countersign.Approver}}
	say := func(step string, status countersign.Status, text string) {
		fmt.Fprintf(out, "%s: %s\n    %s\n\n", step, status, strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n    "))
	}
	call := func(step, tool, arguments string) (res countersign.Result) {
		if err == nil {
			res, err = gate.Call(ctx, agent, countersign.Call{Tool: tool, Arguments: []byte(arguments)})
			say(step, res.Status, res.Text())
		}
		return res
	}
	const update = `{"contact_id":%q,"fields":{"owner":"sales-vn"},"dry_run":%t,"idempotency_key":"move-bakery"}`

	call("Find the bakery", "crm_find_contact", `{"query":"bakery"}`)
	call("Update another tenant's contact", "crm_update_contact", fmt.Sprintf(update, "c_00000000000c", false))
	call("Dry run", "crm_update_contact", fmt.Sprintf(update, "c_00000000000a", true))
	pending := call("Update", "crm_update_contact", fmt.Sprintf(update, "c_00000000000a", false))
	if err != nil {
		return err
	}

	shown, err := gate.Record(ctx, approver, pending.ID, 0)
	if err != nil {
		return err
	}
	if _, err := gate.Decide(ctx, approver, shown.ID, countersign.Approval{Approve: true, Digest: shown.Digest}); err != nil {
		return err
	}
	done, err := gate.Record(ctx, approver, pending.ID, time.Minute)
	say("The manager approves this preview", done.Status, shown.Preview)
	call("Retry with the same key, which gets the stored result", "crm_update_contact", fmt.Sprintf(update, "c_00000000000a", false))
	if err != nil {
		return err
	}
	undone, err := gate.Undo(ctx, approver, pending.ID)
	say("The manager undoes it", undone.Status, countersign.Result{Result: undone.Result}.Text())
	return err
}
