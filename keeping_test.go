package countersign_test

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	cs "github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/store"
	"github.com/countersign-dev/countersign/internal/store/pgdriver"
)

const day = 24 * time.Hour

func TestRetentionKeepsWhatWaitsRecentKeysAndTaintThatCouldReturn(t *testing.T) {
	w, ctx := newWorld(t), t.Context()
	var saver, mailer spy
	g := w.gate(cs.Policy{Expire: 90 * day}, saver.tool(save), saver.tool(remove), mailer.tool(send), page, saying(look, "ann@example.com"))
	open := func(name string) string {
		run, err := g.OpenRun(ctx, g.Agent, cs.RunOptions{Name: name})
		check(t, err)
		return run.ID
	}
	idle, named, live, waiting := open(""), open("named"), open(""), open("")
	var writes []string
	for _, run := range []string{idle, named, live, ""} {
		g.Want(cs.OK, run, "page", `{}`)
		writes = append(writes, g.Want(cs.OK, run, "save", `{"text":"ann@example.com"}`).ID)
	}
	pending := g.Want(cs.Pending, waiting, "remove", `{}`)
	withKey := func(key string) string {
		c := keyed("save", `{}`, key)
		c.Run = waiting
		res, err := g.Call(ctx, g.Agent, c)
		check(t, err)
		return res.ID
	}
	old := withKey("old")
	w.pass(20 * day)
	recent := withKey("recent")
	g.Want(cs.OK, live, "page", `{}`)
	w.pass(20 * day)

	n, err := w.Prune(ctx, store.Retention{Calls: 30 * day})
	check(t, err)
	equal(t, n, store.Pruned{Calls: 8, Runs: 1})
	wantErr(t, second(g.Run(ctx, g.Agent, idle)), cs.ErrNotFound)
	equal(t, g.Show(writes[2]).Status, cs.OK)
	equal(t, withKey("recent"), recent)
	equal(t, withKey("old") == old, false)
	equal(t, g.Approve(pending.ID).Status, cs.OK)
	// The writes that the look-up might echo are gone, so it vouches for nothing.
	for _, run := range []string{open("named"), ""} {
		g.Want(cs.OK, run, "look", `{}`)
		g.Want(cs.Blocked, run, "send", `{"to":"ann@example.com"}`)
	}
	check(t, second(w.Verify(ctx)))
}

func TestARestoredStoreRunsNoWriteAgain(t *testing.T) {
	w, ctx := newWorld(t), t.Context()
	started, finish := make(chan struct{}), make(chan struct{})
	slow := spy{answer: func(context.Context, cs.Request) (cs.Output, error) {
		close(started)
		<-finish
		return cs.Output{Text: "done"}, nil
	}}
	var tools spy
	policy := cs.Policy{Secrets: map[string]string{"db": knownSecret}}
	g := w.gate(policy, slow.tool(save), tools.tool(remove))
	run := g.Open("tidy up")
	approved, waiting := g.Want(cs.Pending, run, "remove", `{"n":1}`), g.Want(cs.Pending, run, "remove", `{"n":2}`)
	// A gate without the tool leaves an approved call unclaimed.
	check(t, g.Close(ctx))
	g = w.gate(policy, slow.tool(save))
	check(t, second(g.Decide(ctx, g.Approver, approved.ID, cs.Approval{Approve: true, Digest: g.Show(approved.ID).Digest})))
	check(t, second(g.Grant(ctx, g.Agent, cs.Grant{Run: run, Tool: "remove", DespiteTaint: true})))
	write := keyed("save", `{}`, "k")
	go func() { _, _ = g.Call(ctx, g.Agent, write) }()
	<-started
	backup := filepath.Join(t.TempDir(), "backup.db")
	err := w.Backup(ctx, backup)
	close(finish)
	check(t, err)
	equal(t, w.Backup(ctx, backup) == nil, false)

	into := &world{t: t, path: filepath.Join(t.TempDir(), "gate.db")}
	open := store.OpenSQLite
	if *onPostgres {
		into.path, open = cluster.URL(t), pgdriver.Open
	}
	opener := func(ctx context.Context, opts store.Options) (*store.Store, error) { return open(ctx, into.path, opts) }
	check(t, second(store.Restore(ctx, backup, opener)))
	wantText(t, second(store.Restore(ctx, backup, opener)).Error(), "has records already")
	into.open()
	equal(t, string(into.Key()), string(w.Key()))
	after := into.gate(policy, tools.tool(save), tools.tool(remove))

	equal(t, after.Show(approved.ID).Status, cs.Unknown)
	res, err := after.Call(ctx, after.Agent, write)
	check(t, err)
	equal(t, res.Status, cs.Unknown)
	wantText(t, after.Show(waiting.ID).Changed, "restored")
	equal(t, after.Show(after.Want(cs.Pending, run, "remove", `{"n":3}`).ID).Taint != nil, true)
	tools.want(t, 0)
	docs, err := into.Docs(ctx, ledger.DocQuery{Kind: ledger.RequestKind, AnyScope: true})
	check(t, err)
	equal(t, len(docs), 1)
	v, err := into.Verify(ctx)
	check(t, err)
	equal(t, len(v.Heads) > 1, true)
}
