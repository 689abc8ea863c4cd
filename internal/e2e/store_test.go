package e2e_test

import (
	"database/sql"
	"net/http"
	"os"
	"strings"
	"testing"

	_ "modernc.org/sqlite"

	"github.com/countersign-dev/countersign/internal/e2e"
	"github.com/countersign-dev/countersign/internal/pgtest"
)

func wantFailure(t *testing.T, out e2e.Output, text string) {
	t.Helper()
	if out.Code == 0 || !strings.Contains(out.Stderr, text) {
		t.Fatalf("want a failure that says %q, got %+v", text, out)
	}
}

func TestAStoreMovesToPostgreSQLAndComesBackFromABackup(t *testing.T) {
	t.Parallel()
	cluster, bank := pgtest.New(t), newBank(t)
	url, spare := cluster.URL(t), cluster.URL(t)
	config := bank.config(100)
	in := e2e.Serve(t, config)
	agent, dana := in.Agent("assistant"), in.Approver("dana")
	const write = `{"tool":"post","arguments":{"n":1},"idempotency_key":"one"}`
	first, pending := agent.Post("/v1/calls", write), agent.Call("", "wire", `{"n":2}`)
	checkpoint := in.Write("checkpoint.json", in.Must("", "audit", "checkpoint"))

	moved := e2e.New(t, config+"\nstate: "+string(in.State)+"\ndatabase: "+url)
	wantFailure(t, moved.Run("", "store", "move"), "another process")
	in.Stop()
	before := in.Must("", "audit", "export")
	moved.Must("", "store", "move")
	wantFailure(t, moved.Run("", "store", "move"), "there is no store")
	if after := moved.Must("", "audit", "export"); !strings.HasPrefix(after, before) {
		t.Fatalf("the log was\n%s\nand is\n%s", before, after)
	}
	in.Configure(config + "\ndatabase: " + url + "\ndatabase_key: " + moved.Must("", "store", "key"))
	in.Start()
	if again := agent.Post("/v1/calls", write); again.Get("id") != first.Get("id") || again.Get("status") != "ok" {
		t.Fatalf("the key gave %v, and now %v", first, again)
	}
	dana.Decide(pending.Get("id"), true)
	if done := agent.Await(pending.Get("id")); done.Get("status") != "ok" || bank.times(1) != 1 || bank.times(2) != 1 {
		t.Fatal(done)
	}
	if listed := in.Must(e2e.Token("dana"), "runs", "list"); !strings.Contains(listed, "assistant") {
		t.Errorf("runs list printed %s", listed)
	}
	in.Must("", "audit", "verify", "--checkpoint", checkpoint)

	backup := in.Home + "/backup.db"
	in.Must("", "store", "backup", backup)
	key := in.Must("", "store", "key")
	in.Stop()
	restored := e2e.New(t, config+"\ndatabase: "+spare)
	wantFailure(t, restored.Run("", "store", "restore", backup), "database_key")
	restored.Configure(config + "\ndatabase: " + spare + "\ndatabase_key: " + key)
	restored.Must("", "store", "restore", backup)
	restored.Must("", "store", "restore", "--in-place")
	restored.Start()
	if again := restored.Agent("assistant").Post("/v1/calls", write); again.Get("id") != first.Get("id") || bank.times(1) != 1 {
		t.Fatalf("the key gave %v, and now %v", first, again)
	}
	restored.Must("", "audit", "verify", "--checkpoint", checkpoint)
}

func TestVerifyFindsACutLogByTheServersCheckpointOrOneKeptElsewhere(t *testing.T) {
	t.Parallel()
	in := e2e.Serve(t, newBank(t).config(100))
	for range 3 {
		if reply := in.Agent("assistant").Call("", "post", `{"n":1}`); reply.Status != http.StatusOK {
			t.Fatal(reply)
		}
	}
	backup := in.Home + "/backup.db"
	in.Must("", "store", "backup", backup)
	in.Stop()
	in.Must("", "audit", "verify")

	db, err := sql.Open("sqlite", in.State.Database())
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	if _, err := db.Exec(`DELETE FROM audit WHERE seq > 2; UPDATE nodes SET seq = 2, hash = (SELECT hash FROM audit WHERE seq = 2)`); err != nil {
		t.Fatal(err)
	}
	wantFailure(t, in.Run("", "audit", "verify"), "cut or rewritten")
	in.Start()
	in.Stop()
	wantFailure(t, in.Run("", "audit", "verify"), "cut or rewritten")

	// Whoever can cut the log can also take away the checkpoint beside it.
	kept := in.Home + "/kept.json"
	if err := os.Rename(in.State.Path("checkpoint.json"), kept); err != nil {
		t.Fatal(err)
	}
	in.Must("", "audit", "verify")
	wantFailure(t, in.Run("", "audit", "verify", "--checkpoint", kept), "cut or rewritten")

	wantFailure(t, in.Run("", "store", "restore", backup), "has records already")
	fresh := e2e.New(t, "")
	fresh.Must("", "store", "restore", backup)
	fresh.Must("", "audit", "verify", "--checkpoint", kept)
}
