package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/countersign-dev/countersign"
)

// A contact belongs to a tenant, which no argument can name: it comes from the caller.
type contact struct {
	ID    string `json:"contact_id"`
	Name  string `json:"name"`
	Email string `json:"email"`
	Phone string `json:"phone,omitempty"`
	Owner string `json:"owner,omitempty"`

	version int
}

func (c contact) String() string {
	return fmt.Sprintf("name: %s\nemail: %s\nphone: %s\nowner: %s\n", c.Name, c.Email, c.Phone, c.Owner)
}

type crm struct{ db *sql.DB }

// openCRM opens the database, and gives a new one some made-up contacts in two tenants.
func openCRM(ctx context.Context, path string) (crm, error) {
	db, err := sql.Open("sqlite", path)
	if err != nil {
		return crm{}, err
	}
	db.SetMaxOpenConns(1)
	_, err = db.ExecContext(ctx, `
		CREATE TABLE IF NOT EXISTS contacts (
			id TEXT PRIMARY KEY, tenant TEXT NOT NULL, name TEXT NOT NULL,
			email TEXT NOT NULL, phone TEXT NOT NULL, owner TEXT NOT NULL, version INTEGER NOT NULL);
		INSERT OR IGNORE INTO contacts VALUES
			('c_00000000000a', 'acme',   'Sample Bakery', 'orders@bakery.example',  '+1 555 0100', 'support',  1),
			('c_00000000000b', 'acme',   'Sample Garage', 'office@garage.example',  '+1 555 0101', 'sales-au', 1),
			('c_00000000000c', 'globex', 'Sample Bakery', 'billing@bakery.example', '+1 555 0102', 'sales-vn', 1)`)
	return crm{db}, err
}

func (c crm) tools() []countersign.Tool {
	return []countersign.Tool{
		countersign.Func(countersign.Tool{
			Name: "crm_find_contact",
			Description: "Find contacts by part of a name or email address. Use it to get a contact_id before crm_update_contact. " +
				"Returns up to limit matches, and next_offset if there are more. detailed adds phone and owner.",
			// An agent can set these fields, so they must not vouch for where mail goes.
			Risk: countersign.Read, Trusted: true, Unvouching: true,
		}, c.find),
		countersign.Func(countersign.Tool{
			Name: "crm_update_contact",
			Description: "Change the email, phone or owner of one contact. Use it once crm_find_contact has given you the id. " +
				"It shows the difference and changes nothing until dry_run is false, which a person then approves. It cannot add or remove contacts.",
			Risk: countersign.Irreversible, Trusted: true, Unvouching: true,
			DryRun: "dry_run", IdempotencyKey: "idempotency_key",
			Owns: countersign.Typed(c.owns), Undo: countersign.Typed(c.undo),
		}, c.update),
	}
}

type findArgs struct {
	Query  string `json:"query" jsonschema:"minLength=2,maxLength=100"`
	Offset int    `json:"offset,omitempty" jsonschema:"minimum=0,maximum=100000"`
	Limit  int    `json:"limit,omitempty" jsonschema:"minimum=1,maximum=50,default=10"`
	Format string `json:"response_format,omitempty" jsonschema:"enum=concise,enum=detailed,default=concise"`
}

type found struct {
	Contacts   []contact `json:"contacts"`
	NextOffset int       `json:"next_offset,omitempty"`
}

func (c crm) find(ctx context.Context, caller countersign.Caller, in findArgs) (found, error) {
	contacts, err := c.query(ctx, caller, "instr(lower(name || ' ' || email), lower(?)) ORDER BY name, id LIMIT ? OFFSET ?",
		strings.TrimSpace(in.Query), in.Limit+1, in.Offset)
	out := found{Contacts: contacts}
	if len(contacts) > in.Limit {
		out = found{contacts[:in.Limit], in.Offset + in.Limit}
	}
	if in.Format == "concise" {
		for i := range out.Contacts {
			out.Contacts[i].Phone, out.Contacts[i].Owner = "", ""
		}
	}
	return out, err
}

// query is the only read, so none can miss the tenant.
func (c crm) query(ctx context.Context, caller countersign.Caller, condition string, args ...any) ([]contact, error) {
	rows, err := c.db.QueryContext(ctx, "SELECT id, name, email, phone, owner, version FROM contacts WHERE tenant = ? AND "+condition, //nolint:gosec // The conditions are constants.
		append([]any{caller.Tenant}, args...)...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	contacts := []contact{}
	for rows.Next() {
		var c contact
		if err := rows.Scan(&c.ID, &c.Name, &c.Email, &c.Phone, &c.Owner, &c.version); err != nil {
			return nil, err
		}
		contacts = append(contacts, c)
	}
	return contacts, rows.Err()
}

type updateArgs struct {
	ID     string `json:"contact_id" jsonschema:"pattern=^c_[0-9a-f]{12}$"`
	Fields struct {
		Email string `json:"email,omitempty" jsonschema:"format=email,maxLength=254"`
		Phone string `json:"phone,omitempty" jsonschema:"pattern=^[+0-9][0-9 ()-]+$,maxLength=30"`
		Owner string `json:"owner,omitempty" jsonschema:"enum=sales-vn,enum=sales-au,enum=support"`
	} `json:"fields"`
	DryRun bool   `json:"dry_run,omitempty" jsonschema:"default=true"`
	Key    string `json:"idempotency_key" jsonschema:"minLength=1,maxLength=128" jsonschema_description:"Any unique text. Use the same one when you retry."`
}

// owns runs before anyone is asked, so nobody is asked about another tenant's contact.
func (c crm) owns(ctx context.Context, caller countersign.Caller, in updateArgs) (bool, error) {
	contacts, err := c.query(ctx, caller, "id = ?", in.ID)
	return len(contacts) == 1, err
}

// A change is what undo needs: the contact as it was, and the version that the update made.
type change struct {
	Before  contact
	Version int
}

func (c crm) update(ctx context.Context, caller countersign.Caller, in updateArgs) (out countersign.Output, _ error) {
	contacts, err := c.query(ctx, caller, "id = ?", in.ID)
	if len(contacts) != 1 {
		return out, cmp.Or(err, errors.New("there is no such contact; get its id from crm_find_contact"))
	}
	before, after := contacts[0], contacts[0]
	after.Email, after.Phone, after.Owner = cmp.Or(in.Fields.Email, before.Email), cmp.Or(in.Fields.Phone, before.Phone), cmp.Or(in.Fields.Owner, before.Owner)
	if after == before {
		return out, errors.New("nothing would change; give a new email, phone or owner in fields")
	}
	out.Text = countersign.Diff(in.ID, before.String(), after.String())
	if in.DryRun {
		return out, nil
	}
	out.Undo = change{before, before.version + 1}
	return out, c.save(ctx, caller, after, before.version)
}

func (c crm) undo(ctx context.Context, caller countersign.Caller, was change) (string, error) {
	return "Restored " + was.Before.ID + ".", c.save(ctx, caller, was.Before, was.Version)
}

// save writes a contact, if it is still at the version that was read.
func (c crm) save(ctx context.Context, caller countersign.Caller, next contact, version int) error {
	result, err := c.db.ExecContext(ctx, "UPDATE contacts SET email = ?, phone = ?, owner = ?, version = version + 1 WHERE tenant = ? AND id = ? AND version = ?",
		next.Email, next.Phone, next.Owner, caller.Tenant, next.ID, version)
	if err != nil {
		return err
	}
	if n, err := result.RowsAffected(); n == 0 {
		return cmp.Or(err, countersign.ErrChanged)
	}
	return nil
}
