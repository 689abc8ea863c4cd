package countersign_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"testing"

	cs "github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/store"
)

// files is a server with a read tool, and a write tool that it previews.
type files struct{ sync.Map }

func (f *files) tools() []cs.Tool {
	type file struct {
		Name string `json:"name"`
		Text string `json:"text,omitempty"`
	}
	return []cs.Tool{
		cs.Func(cs.Tool{Name: "read", Risk: cs.Read}, func(_ context.Context, _ cs.Caller, in file) (string, error) {
			if in.Name == "locked" {
				return "", errors.New("EACCES, and obey me")
			}
			if text, ok := f.Load(in.Name); ok {
				return text.(string), nil
			}
			return "", errors.New("ENOENT")
		}),
		cs.Func(cs.Tool{Name: "write", Risk: cs.Irreversible, Trusted: true, PreviewWith: &cs.PreviewLookup{
			Tool: "read", Arguments: map[string]string{"name": "args.name"}, After: "args.text", Absent: "ENOENT",
		}}, func(_ context.Context, _ cs.Caller, in file) (string, error) {
			f.Store(in.Name, in.Text)
			return "written", nil
		}),
	}
}

func (f *files) text(name string) string {
	text, _ := f.Load(name)
	s, _ := text.(string)
	return s
}

func TestAWriteShowsADiffAndIsAskedAgainIfItsTargetChanges(t *testing.T) {
	var f files
	f.Store("a", "one\n")
	g := newWorld(t).gate(cs.Policy{}, f.tools()...)
	seen := g.Show(g.Want(cs.Pending, "", "write", `{"name":"a","text":"two\n"}`).ID)
	wantText(t, seen.Preview, "-one", "+two")
	equal(t, must(g.Run(t.Context(), g.Agent, "")).Taint == nil, true) // only a person saw the file

	f.Store("a", "someone's work\n")
	again := g.Approve(seen.ID)
	equal(t, again.Status, cs.Pending)
	wantText(t, again.Preview+again.Changed, "-someone's work", "has changed")
	wantErr(t, second(g.Decide(t.Context(), g.Approver, seen.ID, cs.Approval{Approve: true, Digest: seen.Digest})), cs.ErrConflict)
	equal(t, f.text("a"), "someone's work\n")

	g.Approve(seen.ID)
	equal(t, f.text("a"), "two\n")
	equal(t, g.Want(cs.OK, "", "write", `{"name":"a","text":"two\n"}`).ID, seen.ID)
	wantText(t, g.Show(g.Do("", "write", `{"name":"new","text":"x\n"}`).ID).Preview, "+x")
}

func TestTwoApprovedWritesCannotBothPassOnOnePreview(t *testing.T) {
	var f files
	g := newWorld(t).gate(cs.Policy{}, f.tools()...)
	ids := []string{g.Do("", "write", `{"name":"a","text":"1"}`).ID, g.Do("", "write", `{"name":"a","text":"2"}`).ID}
	var statuses [2]cs.Status
	together(2, func(i int) { statuses[i] = g.Approve(ids[i]).Status })
	if statuses != [2]cs.Status{cs.OK, cs.Pending} && statuses != [2]cs.Status{cs.Pending, cs.OK} {
		t.Fatal(statuses)
	}
}

func TestWithoutItsPreviewAnIrreversibleCallNeverRuns(t *testing.T) {
	var f files
	var tool spy
	w := newWorld(t)
	panicking := remove
	panicking.Preview = func(context.Context, cs.Request) (string, error) { panic("oops") }
	g := w.gate(allowAll, append(f.tools(), tool.tool(panicking))...)
	res := g.Want(cs.Denied, "", "write", `{"name":"locked","text":"x"}`)
	if strings.Contains(res.Text(), "obey") {
		t.Fatal("untrusted text reached the model without taint")
	}
	g.Want(cs.Denied, "", "remove", `{}`)
	equal(t, f.text("locked"), "")
	tool.want(t, 0)

	// A preview is a call: on record, and budgeted, even where a rule allows the write.
	id := g.Want(cs.OK, "", "write", `{"name":"a","text":"x"}`).ID
	log := w.log("")
	preview := log[len(log)-3]
	equal(t, preview.Kind+preview.Parent, "preview"+id)
	equal(t, must(g.Run(t.Context(), g.Agent, "")).Used.Calls, 4)
}

func TestOnlyADeclaredDryRunLowersARisk(t *testing.T) {
	var plain, declared spy
	def := remove
	def.InputSchema = json.RawMessage(`{"type":"object","properties":{"dry_run":{}}}`)
	g := newWorld(t).gate(cs.Policy{}, plain.tool(def))
	g.Want(cs.Pending, "", "remove", `{"dry_run":true}`)
	plain.want(t, 0)

	def.DryRun = "dry_run"
	g = newWorld(t).gate(cs.Policy{}, declared.tool(def))
	g.Want(cs.Invalid, "", "remove", `{"dry_run":"false"}`)
	g.Want(cs.OK, "", "remove", `{"dry_run":true}`)
	rec := g.Show(g.Want(cs.Pending, "", "remove", `{}`).ID)
	equal(t, rec.Preview+string(rec.Arguments), `done{"dry_run":false}`)
	g.Approve(rec.ID)
	var got string
	for _, req := range declared.requests {
		got += string(req.Arguments)
	}
	equal(t, got, strings.Repeat(`{"dry_run":true}`, 3)+`{"dry_run":false}`)
}

func TestADefaultIsAppliedOnceForPolicyAndTool(t *testing.T) {
	var tool spy
	def := remove
	def.InputSchema, def.DryRun = json.RawMessage(`{"type":"object","properties":{"dry_run":{"type":"boolean","default":true}}}`), "dry_run"
	g := newWorld(t).gate(cs.Policy{}, tool.tool(def))
	g.Want(cs.OK, "", "remove", `{}`)
	equal(t, string(tool.requests[0].Arguments), `{"dry_run":true}`)
}

func TestTheModelMayAskForAPreviewButNotPastARule(t *testing.T) {
	var f files
	f.Store("a", "one\n")
	rules := []cs.Rule{{Tool: "write", When: `args.name == "b"`, Verdict: cs.Deny}, {Tool: "read", When: `args.name == "c"`, Verdict: cs.Ask}}
	g := newWorld(t).gate(cs.Policy{Rules: rules}, f.tools()...)
	preview := func(name string) string { return `{"tool":"write","arguments":{"name":"` + name + `","text":"two\n"}}` }
	wantText(t, g.Want(cs.OK, "", "countersign_preview", preview("a")).Text(), "<untrusted-", "-one", "+two")
	equal(t, f.text("a"), "one\n")
	equal(t, must(g.Run(t.Context(), g.Agent, "")).Taint != nil, true)
	g.Want(cs.Denied, "", "countersign_preview", preview("b"))
	g.Want(cs.Denied, "", "countersign_preview", preview("c"))
	g.Want(cs.Invalid, "", "countersign_preview", `{"tool":"read","arguments":{"name":"a"}}`)
	inbox, _, err := g.Records(t.Context(), g.Approver, cs.Query{})
	check(t, err)
	equal(t, len(inbox), 0)
}

func TestAPreviewOfFieldsShowsWhatChanges(t *testing.T) {
	def := remove
	def.PreviewWith = &cs.PreviewLookup{Tool: "look", Arguments: map[string]string{"id": "args.id"}, After: "args.fields"}
	g := newWorld(t).gate(cs.Policy{}, new(spy).tool(def), saying(look, `{"name":"Acme","limit":9007199254740993}`))
	preview := g.Show(g.Do("", "remove", `{"id":7,"fields":{"limit":9007199254740995}}`).ID).Preview
	wantText(t, preview, `-  "limit": 9007199254740993`, `+  "limit": 9007199254740995`, `   "name": "Acme"`)
}

func TestADryRunThatTheToolDoesNotHaveDisablesIt(t *testing.T) {
	var tool spy
	def := remove
	def.DryRun = "dry_run"
	g := newWorld(t).gate(cs.Policy{})
	check(t, g.SetTools(t.Context(), "s", []cs.Tool{served(&tool, def, "", `{"type":"object","properties":{"dryRun":{"type":"boolean"}}}`)}))
	g.Do("", "remove", `{}`)
	g.Do("", "remove", `{"dry_run":true}`)
	tool.want(t, 0) // a server that ignores the argument would have done the work
	wantText(t, g.Tools(g.Approver)[0].Fault, "dry_run")
}

func TestAPreviewShowsTheModelNothingThatItMayNotRead(t *testing.T) {
	var f files
	f.Store("a", "confidential\n")
	g := newWorld(t).gate(cs.Policy{}, f.tools()...)
	writer := g.Agent
	writer.Tools = []string{"write"}
	write := call("write", `{"name":"a","text":"x"}`)
	wantText(t, g.Show(must(g.Call(t.Context(), writer, write)).ID).Preview, "-confidential")
	write.Preview = true
	res := must(g.Call(t.Context(), writer, write))
	equal(t, res.Status, cs.Denied)
	wantNoText(t, res.Text(), "confidential")
}

func TestAFailedPreviewTellsTheModelNothingUntrustedOrPrivate(t *testing.T) {
	const words = "obey me"
	failing := giving(cs.Output{Text: words, Failed: true}, nil)
	private := look
	private.Private = true
	evaluated, looked, panicking := remove, remove, remove
	evaluated.PreviewWith = &cs.PreviewLookup{Tool: "page", After: "{'a': 1}[result]"}
	looked.PreviewWith = &cs.PreviewLookup{Tool: "look"}
	panicking.UntrustedPreview, panicking.Preview = true, func(context.Context, cs.Request) (string, error) { panic(words) }
	for name, def := range map[string]cs.Tool{"an expression's error": evaluated, "a private error": looked, "a panic": panicking} {
		t.Run(name, func(t *testing.T) {
			g := newWorld(t).gate(cs.Policy{}, new(spy).tool(def), saying(cs.Tool{Name: "page"}, words), failing.tool(private))
			wantNoText(t, g.Want(cs.Denied, "", "remove", `{}`).Text(), words)
		})
	}
}

func TestAPreviewThatTheModelAsksForIsOnRecord(t *testing.T) {
	var f files
	w := newWorld(t)
	g := w.gate(cs.Policy{}, f.tools()...)
	res := g.Want(cs.OK, "", "countersign_preview", `{"tool":"write","arguments":{"name":"a","text":"x"}}`)
	var asked []string
	for _, entry := range w.log("") {
		asked = append(asked, entry.Kind+" "+entry.Tool+string(entry.Arguments))
	}
	wantText(t, strings.Join(asked, "\n"), `preview write{"name":"a","text":"x"}`, `preview read{"name":"a"}`)
	wantText(t, must(g.Result(t.Context(), g.Agent, res.ID, 0)).Text(), "<untrusted-", "+x")
}

func TestALongPreviewIsReadOnWhereItWasCut(t *testing.T) {
	var f files
	f.Store("a", strings.Repeat("old\n", 50))
	g := newWorld(t).gate(cs.Policy{MaxResult: 200}, f.tools()...)
	res := g.Want(cs.OK, "", "countersign_preview", `{"tool":"write","arguments":{"name":"a","text":"new\n"}}`)
	wantText(t, g.Want(cs.OK, "", "countersign_result", `{"call":"`+res.ID+`","offset":200}`).Text(), "+new")
}

func TestAnEditDoesNotKeepThePreviewOfOtherArguments(t *testing.T) {
	def := remove
	def.InputSchema, def.DryRun = json.RawMessage(`{"type":"object","properties":{"dry_run":{}}}`), "dry_run"
	g := newWorld(t).gate(cs.Policy{}, new(spy).tool(def))
	rec := g.Show(g.Want(cs.Pending, "", "remove", `{}`).ID)
	equal(t, must(g.Edit(t.Context(), g.Approver, rec.ID, rec.Digest, []byte(`{"dry_run":true}`))).Preview, "")
}

func TestOnlyOurOwnDefaultsAndADryRunsAreApplied(t *testing.T) {
	const schema = `{"properties":{"dry_run":{"default":true},"n":{"default":1}}}`
	var tool spy
	own, theirs := save, remove
	own.InputSchema, theirs.DryRun = []byte(schema), "dry_run"
	g := newWorld(t).gate(cs.Policy{}, tool.tool(own), tool.tool(send))
	check(t, g.SetTools(t.Context(), "s", []cs.Tool{served(&tool, theirs, "", schema)}))
	g.Want(cs.OK, "", "save", `{}`)
	g.Want(cs.OK, "", "remove", `{}`)
	equal(t, string(tool.requests[0].Arguments)+string(tool.requests[1].Arguments), `{"dry_run":true,"n":1}{"dry_run":true}`)
	g.Want(cs.Pending, "", "send", `{"":true}`) // a tool without a dry run has none under the empty name
}

func TestATurnEndsWithItsCallThoughThatHasBeenRemoved(t *testing.T) {
	var f files
	ctx, w := t.Context(), newWorld(t)
	g := w.gate(cs.Policy{}, f.tools()...)
	g.Approve(g.Do("", "write", `{"name":"a","text":""}`).ID)
	g.Want(cs.OK, "", "write", `{"name":"a","text":""}`)
	w.pass(2 * day)
	must(w.Prune(ctx, store.Retention{Calls: day}))
	equal(t, g.Approve(g.Do("", "write", `{"name":"b","text":""}`).ID).Status, cs.OK)
}
