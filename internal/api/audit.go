package api

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/auth"
	"github.com/countersign-dev/countersign/internal/store"
)

// A Filter selects records of the log. All of its set fields must match.
type Filter struct {
	Text    string    `query:"text" maxLength:"1000" doc:"Text anywhere in the record, in any letter case."`
	Call    string    `query:"call"`
	Run     string    `query:"run"`
	Tenant  string    `query:"tenant"`
	Caller  string    `query:"caller"`
	Tool    string    `query:"tool"`
	Event   string    `query:"event"`
	Status  string    `query:"status"`
	Verdict string    `query:"verdict"`
	Rule    string    `query:"rule"`
	Since   time.Time `query:"since"`
	Until   time.Time `query:"until"`
}

// Fields returns the members that a record must have, by name.
func (f Filter) Fields() map[string]string {
	fields := map[string]string{
		"call": f.Call, "run": f.Run, "tenant": f.Tenant, "caller": f.Caller, "tool": f.Tool,
		"event": f.Event, "status": f.Status, "verdict": f.Verdict, "rule": f.Rule,
	}
	maps.DeleteFunc(fields, func(_, value string) bool { return value == "" })
	return fields
}

// A Search asks for one page of the log.
type Search struct {
	Filter
	Page
	Order string `query:"order" enum:"newest,oldest" doc:"Which come first. Default: newest. With oldest, the cursor also finds records that are written later."`
}

// An AuditRecord is one record of the log, at its place in its chain.
type AuditRecord struct {
	audit.Head
	audit.Entry
	Cursor        string `json:"cursor" doc:"Continues a search from this record."`
	ArgumentsText string `json:"arguments_text,omitempty" doc:"The arguments as exact JSON text."`
	Text          string `json:"text" doc:"The whole record as it is exported."`
}

// AuditPage is a page of the log. It can be empty and have a next.
type AuditPage struct {
	Records []AuditRecord `json:"records"`
	Next    string        `json:"next,omitempty" doc:"The cursor of the next page, while part of the log has yet to be searched."`
	Cursor  string        `json:"cursor" doc:"Where this page ended. Poll with it and order=oldest to follow the log."`
}

// A Verification is the outcome of checking every record against its chain.
type Verification struct {
	Intact  bool         `json:"intact"`
	Problem string       `json:"problem,omitempty" doc:"The first change that was found."`
	Records int64        `json:"records"`
	Heads   []audit.Head `json:"heads" doc:"Where each chain ends."`

	Checkpoints int       `json:"checkpoints,omitzero" doc:"How many signed checkpoints the log was held against."`
	Outlived    int       `json:"outlived,omitzero" doc:"How many of those name records that retention has removed."`
	Cut         time.Time `json:"cut,omitzero" doc:"The time before which retention has removed records."`
}

// A Log is the audit log as far as one reader may see it. Commands use it on a
// store whose server is stopped.
type Log struct {
	Store *store.Store
	// Tenant and User narrow it, unless they are empty.
	Tenant, User string
	// Checkpoints are held against it by Verify, besides the server's own.
	Checkpoints []audit.Checkpoint
}

// Scope returns the tenant and user to which a viewer's listings are narrowed.
func Scope(viewer countersign.Caller) (tenant, user string) {
	if viewer.Has(countersign.Admin) {
		return "", ""
	}
	return viewer.Tenant, viewer.User
}

func (r routes) log(viewer countersign.Caller) Log {
	tenant, user := Scope(viewer)
	return Log{Store: r.Store, Tenant: tenant, User: user}
}

func (l Log) query(f Filter) store.LogQuery {
	q := store.LogQuery{Tenant: l.Tenant, Fields: f.Fields(), Text: f.Text, Since: f.Since, Until: f.Until}
	if l.User != "" {
		q.Fields["user"] = l.User
	}
	return q
}

// Search returns one page.
func (l Log) Search(ctx context.Context, s Search) (AuditPage, error) {
	q := l.query(s.Filter)
	q.Newest, q.Limit = s.Order != "oldest", s.Limit
	if s.Cursor != "" {
		var err error
		if q.Cursor, err = strconv.ParseInt(s.Cursor, 10, 63); err != nil {
			return AuditPage{}, huma.Error422UnprocessableEntity("the cursor is not one that a page returned")
		}
	}
	found, err := l.Store.Search(ctx, q)
	page := AuditPage{Cursor: strconv.FormatInt(found.Cursor, 10)}
	if found.More {
		page.Next = page.Cursor
	}
	for _, link := range found.Links {
		record := AuditRecord{Head: link.Head, Cursor: strconv.FormatInt(link.Cursor, 10), Text: string(link.AppendJSON(nil))}
		if json.Unmarshal(link.Body, &record.Entry) != nil {
			record.Entry = audit.Entry{Event: "damaged"}
		}
		record.ArgumentsText = string(record.Arguments)
		page.Records = append(page.Records, record)
	}
	return page, err
}

// Export writes the matching records as JSON Lines, the oldest first.
func (l Log) Export(ctx context.Context, f Filter, w io.Writer) error {
	out := bufio.NewWriterSize(w, 64<<10)
	_, err := l.Store.Scan(ctx, l.query(f), func(link audit.Link) error {
		_, err := out.Write(append(link.AppendJSON(out.AvailableBuffer()), '\n'))
		return err
	})
	return errors.Join(err, out.Flush())
}

// Verify checks the whole log, of every tenant. A change is not an error.
func (l Log) Verify(ctx context.Context) (Verification, error) {
	v, err := l.Store.Verify(ctx, l.Checkpoints...)
	if errors.Is(err, audit.ErrBroken) {
		return Verification{Problem: err.Error(), Records: v.Records}, nil
	}
	return Verification{Intact: err == nil, Records: v.Records, Heads: v.Heads, Checkpoints: v.Checkpoints, Outlived: v.Outlived, Cut: v.Cut}, err
}

func (r routes) audit() {
	Handle(r.api, Op("GET /v1/audit", "searchAudit", "Search or follow the log"), func(ctx context.Context, caller countersign.Caller, in *Search) (AuditPage, error) {
		return r.log(caller).Search(ctx, *in)
	})

	Handle(r.api, Op("GET /v1/audit/verify", "verifyAudit", "Check every record against its chain"),
		func(ctx context.Context, caller countersign.Caller, _ *struct{}) (Verification, error) {
			return r.log(caller).Verify(ctx)
		})

	op := Op("GET /v1/audit/export", "exportAudit", "Download the log as JSON Lines, the oldest first")
	op.Responses = map[string]*huma.Response{"200": {Description: "OK", Content: map[string]*huma.MediaType{"application/jsonl": {Schema: &huma.Schema{Type: huma.TypeString}}}}}
	huma.Register(r.api, op, func(ctx context.Context, in *Filter) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(out huma.Context) {
			out.SetHeader("Content-Type", "application/jsonl")
			out.SetHeader("Content-Disposition", `attachment; filename="countersign-audit.jsonl"`)
			if err := r.log(auth.From(ctx)).Export(ctx, *in, out.BodyWriter()); err != nil {
				_ = Problem(ctx, err)
				panic(http.ErrAbortHandler) // a cut export must not pass for a whole one
			}
		}}, nil
	})
}
