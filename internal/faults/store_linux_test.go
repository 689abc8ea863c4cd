package faults

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
	_ "modernc.org/sqlite"

	"github.com/countersign-dev/countersign/internal/e2e"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// limit sets one of the server's soft limits, and returns what lifts it.
func (r *rig) limit(resource int, value uint64) (lift func()) {
	r.t.Helper()
	var old unix.Rlimit
	check(r.t, unix.Prlimit(r.pid(), resource, nil, &old))
	check(r.t, unix.Prlimit(r.pid(), resource, &unix.Rlimit{Cur: value, Max: old.Max}, nil))
	return func() { check(r.t, unix.Prlimit(r.pid(), resource, &old, nil)) }
}

// refuseWrites leaves the store no room, and returns what makes room again.
func (r *rig) refuseWrites() (mend func()) {
	if r.database == "" {
		return r.limit(unix.RLIMIT_FSIZE, 0)
	}
	r.sql(`CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
		CREATE TRIGGER no_room BEFORE INSERT ON audit EXECUTE FUNCTION no_room()`)
	return func() { r.sql(`DROP FUNCTION no_room CASCADE`) }
}

// outlast checks what the server does while its store cannot be written, and
// once it can again.
func (r *rig) outlast(fault func() (mend func())) {
	pending := r.expect("pending", call{tool: "erase", n: "wpending"}).id
	midway := call{tool: "save", n: "wmidway", do: "wait", keyed: true}
	var callers sync.WaitGroup
	callers.Go(func() {
		if got := r.expect("ok", midway); strings.Contains(got.Body, "did wmidway") {
			r.t.Errorf("a result was released before its record: %v", got.Reply)
		}
	})
	r.awaitArrival(midway.n)

	mend := fault()
	r.release()
	refused := []call{{tool: "save", n: "wapi", keyed: true}, {tool: "save", n: "wmcp", mcp: true}, {tool: "page", n: "read"}}
	for _, c := range refused {
		callers.Go(func() {
			if got := r.expect("", c); strings.Contains(got.Body, "did "+c.n) || !strings.Contains(got.Body, "nothing ran") && !strings.Contains(got.Body, "withheld") {
				r.t.Errorf("%+v: %v", c, got.Reply)
			}
		})
	}
	callers.Go(func() {
		if reply := r.decide(pending, true); reply.Status != http.StatusServiceUnavailable {
			r.t.Errorf("an approval that cannot be recorded got %v", reply)
		}
	})
	callers.Wait()
	for _, n := range []string{"wapi", "wmcp", "wpending"} {
		r.ran(n, 0)
	}

	mend()
	for _, c := range append(refused, midway) {
		if got := r.expect("ok", c); !strings.Contains(got.Body, "did "+c.n) {
			r.t.Errorf("%+v: %v", c, got.Reply)
		}
	}
	r.decide(pending, true)
	if reply := r.insist(agents, "GET /v1/calls/"+pending+"?wait=1m", ""); reply.Get("status") != "ok" {
		r.t.Error(reply)
	}
	r.checkLog()
}

func TestAFullDiskStopsCallsUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, "", false)
	r.outlast(r.refuseWrites)

	// The disk now fills in the middle of a transaction, and the server is killed so.
	log, err := os.Stat(r.State.Database() + "-wal")
	check(t, err)
	r.limit(unix.RLIMIT_FSIZE, uint64(log.Size())+100_000)
	var made []call
	for got := (answer{status: "ok"}); got.status != "" && len(made) < 1000; {
		made = append(made, call{tool: "save", n: fmt.Sprint("w", len(made)), keyed: true})
		got = r.ask(made[len(made)-1])
	}
	r.ran(made[len(made)-1].n, 0)
	r.kill()
	r.start()
	for _, c := range made {
		if got := r.ask(c); got.status != "ok" && got.status != "unknown" {
			t.Errorf("%+v: %v", c, got.Reply)
		}
	}
	r.checkLog()
}

func TestALockedDatabaseStopsCallsUntilItIsFree(t *testing.T) {
	t.Parallel()
	r := newRig(t, false)
	r.outlast(func() func() {
		db := r.db()
		tx, err := db.BeginTx(t.Context(), nil)
		if err == nil && r.database != "" {
			_, err = tx.ExecContext(t.Context(), `LOCK TABLE audit IN EXCLUSIVE MODE`)
		}
		check(t, err)
		return func() { _, _ = tx.Rollback(), db.Close() }
	})
}

func TestADamagedDatabaseNeverLetsAWriteRunAgain(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, "", false)
	done := call{tool: "save", n: "wdone", keyed: true}
	r.expect("ok", done)
	r.point(nil)
	r.Stop()
	path := r.State.Database()
	whole, err := os.ReadFile(path)
	check(t, err)
	const page = 4096
	for name, damaged := range map[string][]byte{
		"emptied":           nil,
		"cut short":         whole[:len(whole)/2],
		"not a database":    bytes.Repeat([]byte("x"), len(whole)),
		"overwritten later": append(whole[:page:page], make([]byte, len(whole)-page)...),
	} {
		check(t, os.WriteFile(path, damaged, 0o600))
		server := r.Command("", "serve")
		var printed bytes.Buffer
		server.Stderr = &printed
		check(t, server.Start())
		exited := make(chan error, 1)
		go func() { exited <- server.Wait() }()
		e2e.Eventually(t, "the server starts or gives up", func() bool { return len(exited) > 0 || r.pid() != 0 })
		if len(exited) == 0 {
			t.Errorf("%s: the server started", name)
			_ = server.Process.Kill()
		}
		if <-exited; !strings.Contains(printed.String(), "is damaged") || !strings.Contains(printed.String(), "backup") {
			t.Errorf("%s: no cause and remedy in %q", name, &printed)
		}
		if left, _ := os.ReadFile(path); !bytes.Equal(left, damaged) {
			t.Errorf("%s: the file was changed", name)
		}
		_ = os.Remove(path + "-wal")
	}
	check(t, os.WriteFile(path, whole, 0o600))
	r.start()
	r.expect("ok", done)
	r.checkLog()
}

// kept counts the calls that a retry would join.
func (r *rig) kept() (n int) {
	db := r.db()
	defer db.Close()
	check(r.t, db.QueryRowContext(r.t.Context(), `SELECT COUNT(*) FROM calls WHERE joinable NOT LIKE '~%'`).Scan(&n))
	return n
}
