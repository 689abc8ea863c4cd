package main

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/gatetest"
)

func TestScript(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"contact: denied", "Dry run: ok", "Update: pending", "preview: ok", "stored result: ok", "undoes it: ok", "+owner: sales-vn"} {
		if !strings.Contains(out.String(), want) || strings.Contains(out.String(), "billing@") {
			t.Errorf("want %q, and nothing of the other tenant, in:\n%s", want, &out)
		}
	}
}

func TestUpdateHappensOnceAndOnlyAsPreviewed(t *testing.T) {
	c, err := openCRM(t.Context(), filepath.Join(t.TempDir(), "crm.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer c.db.Close()
	g := gatetest.New(t, countersign.Policy{}, c.tools()...)
	edit := func(set string) {
		if _, err := c.db.Exec("UPDATE contacts SET tenant = ?, "+set+" WHERE id = 'c_00000000000a'", g.Agent.Tenant); err != nil {
			t.Fatal(err)
		}
	}
	edit("version = 1")
	const dry = `{"contact_id":"c_00000000000a","fields":{"phone":"+1 555 0199"},"idempotency_key":"k"`
	const update = dry + `,"dry_run":false}`
	g.Want(countersign.OK, "", "crm_update_contact", dry+"}") // a dry run, by default
	id := g.Want(countersign.Pending, "", "crm_update_contact", update).ID

	edit("phone = '+1 555 0150'")
	if rec := g.Approve(id); rec.Status != countersign.Pending || !strings.Contains(rec.Preview, "-phone: +1 555 0150") {
		t.Fatalf("an approval of an old preview: %+v", rec)
	}
	g.Approve(id)
	g.Want(countersign.OK, "", "crm_update_contact", update)
	g.Want(countersign.Invalid, "", "crm_update_contact", strings.Replace(update, "0199", "0198", 1))
	if contacts, _ := c.query(t.Context(), g.Agent, "id = 'c_00000000000a'"); contacts[0].version != 2 || contacts[0].Phone != "+1 555 0199" {
		t.Errorf("after one update and its retries: %#v", contacts[0])
	}

	edit("version = 3")
	if _, err := g.Undo(t.Context(), g.Approver, id); !errors.Is(err, countersign.ErrConflict) {
		t.Errorf("an undo over someone's later edit: %v", err)
	}
}
