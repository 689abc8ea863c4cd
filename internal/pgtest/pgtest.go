// Package pgtest runs throwaway PostgreSQL clusters for tests.
package pgtest

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/countersign-dev/countersign/internal/needs"
)

// A Cluster is a PostgreSQL server that listens on a socket in its own folder.
// The zero Cluster starts when it is first used, so that the tests of a package
// can share one and close it in TestMain.
type Cluster struct {
	// Durable makes commits reach the disk, as a benchmark needs.
	Durable bool

	once     sync.Once
	err      error
	bin, dir string
	server   *exec.Cmd
}

// New returns a Cluster that ends with the test.
func New(t testing.TB) *Cluster {
	c := new(Cluster)
	t.Cleanup(c.Close)
	return c
}

// URL returns the address of an empty schema.
func (c *Cluster) URL(t testing.TB) string {
	t.Helper()
	bin := programs()
	if bin == "" {
		needs.Missing(t, "PostgreSQL's initdb and postgres")
	}
	if c.once.Do(func() { c.err = c.create(bin) }); c.err != nil {
		t.Fatal(c.err)
	}
	schema := "test_" + strings.ToLower(rand.Text())
	if err := c.exec(`CREATE SCHEMA ` + schema); err != nil {
		t.Fatal(err)
	}
	return c.base() + "&search_path=" + schema
}

func (c *Cluster) base() string {
	return "postgres:///postgres?user=postgres&sslmode=disable&port=5432&host=" + url.QueryEscape(c.dir)
}

func programs() string {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if path, err := exec.LookPath("initdb"); err == nil {
		found = append(found, path)
	}
	if len(found) == 0 {
		return ""
	}
	return filepath.Dir(found[len(found)-1])
}

func (c *Cluster) create(bin string) (err error) {
	c.bin = bin
	if c.dir, err = os.MkdirTemp("", "pgtest"); err != nil {
		return err
	}
	// A collation that is not bytewise, as most real databases have.
	initdb := exec.Command(filepath.Join(bin, "initdb"), "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync",
		"--locale=C", "--locale-provider=icu", "--icu-locale=en")
	if err := confine(initdb, c.dir); err != nil {
		return err
	}
	if out, err := initdb.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, out)
	}
	return c.Start()
}

// Start starts a server that was crashed, and waits until it answers.
func (c *Cluster) Start() error {
	log, err := os.Create(filepath.Join(c.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	server := exec.Command(filepath.Join(c.bin, "postgres"), "-D", "data", "-k", c.dir, "-p", "5432", "-c", "listen_addresses=",
		"-c", "max_connections=300", "-c", fmt.Sprint("fsync=", c.Durable))
	server.Stdout, server.Stderr = log, log
	if err = confine(server, c.dir); err == nil {
		err = server.Start()
	}
	if err != nil {
		return err
	}
	c.server = server
	for deadline := time.Now().Add(90 * time.Second); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if err = c.exec(`SELECT 1`); err == nil {
			return nil
		}
	}
	said, _ := os.ReadFile(log.Name())
	return fmt.Errorf("PostgreSQL did not start: %w\n%s", err, said)
}

func (c *Cluster) exec(statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := pgx.Connect(ctx, c.base())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}

// Crash ends the server without a checkpoint, so that it must recover.
func (c *Cluster) Crash() {
	if c.server != nil {
		_ = c.server.Process.Signal(immediately)
		_ = c.server.Wait()
		c.server = nil
	}
}

// Close ends the server and removes its files.
func (c *Cluster) Close() {
	if c.Crash(); c.dir != "" {
		_ = os.RemoveAll(c.dir)
	}
}
