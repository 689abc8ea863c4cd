// Package state is the folder that a server and its clients share: the lock
// that says a server is alive, its addresses, and the local credentials.
package state

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// A Dir is the absolute path of a state folder.
type Dir string

// Default returns the user's state folder for Countersign.
func Default() (Dir, error) {
	if base := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(base) {
		return Dir(filepath.Join(base, "countersign")), nil
	}
	if base := os.Getenv("LocalAppData"); runtime.GOOS == "windows" && base != "" {
		return Dir(filepath.Join(base, "countersign")), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", err
	}
	return Dir(filepath.Join(home, ".local", "state", "countersign")), nil
}

// Path returns the path of a file in the folder.
func (d Dir) Path(name string) string { return filepath.Join(string(d), name) }

// Database returns the path of the SQLite file.
func (d Dir) Database() string { return d.Path("countersign.db") }

// Log returns where a server that a client started writes its messages.
func (d Dir) Log() string { return d.Path("server.log") }

// Create makes the folder if need be, and closes it to other users.
func (d Dir) Create() error {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return fmt.Errorf("create the state folder: %w; set `state:` to a folder that you can write", err)
	}
	info, err := os.Stat(string(d))
	if err != nil || runtime.GOOS == "windows" || info.Mode().Perm()&0o077 == 0 {
		return err
	}
	if info.Mode()&fs.ModeSticky != 0 {
		return fmt.Errorf("the state folder %s is shared between users; set `state:` to a folder of its own", d)
	}
	if err := os.Chmod(string(d), 0o700); err != nil { //nolint:gosec // a folder needs its search bit
		return fmt.Errorf("make the state folder private: %w; set `state:` to a folder that you own", err)
	}
	return nil
}

// A Server says where a running server can be reached.
type Server struct {
	PID     int    `json:"pid"`
	Agents  string `json:"agents"`  // base URL of the agents listener
	Console string `json:"console"` // base URL of the console listener
	Config  string `json:"config"`  // its config file, or ""
}

const (
	serverFile = "server.json"
	serverLock = "server.lock"
)

// ErrOwned means that another server is using the folder.
var ErrOwned = errors.New("a server is already using this state folder")

// Own claims the folder for this process until release is called or the
// process ends, however it ends.
func (d Dir) Own(ctx context.Context) (release func(), err error) {
	// Clients hold the lock for an instant when they ask whether a server runs.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	// A dead server's addresses go before the lock is taken, so that no client reads
	// them as ours. Rival servers take turns, so that none removes the winner's.
	done, err := d.lock(ctx, "claim.lock")
	if err != nil {
		return nil, err
	}
	defer done()
	if !d.Owned() {
		if err := os.Remove(d.Path(serverFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	unlock, err := d.lock(ctx, serverLock)
	if errors.Is(err, context.DeadlineExceeded) {
		running, _ := d.Running()
		return nil, fmt.Errorf("%w (%s, process %d); end it with `countersign shutdown`, or give this one its own `state:`", ErrOwned, d, running.PID)
	}
	if err != nil {
		return nil, err
	}
	return func() {
		d.Withdraw()
		unlock()
	}, nil
}

// Starting makes clients take turns at starting a server.
func (d Dir) Starting(ctx context.Context) (done func(), err error) { return d.lock(ctx, "start.lock") }

func (d Dir) lock(ctx context.Context, name string) (func(), error) {
	lock := flock.New(d.Path(name))
	if _, err := lock.TryLockContext(ctx, 5*time.Millisecond); err != nil {
		return nil, fmt.Errorf("lock %s: %w", lock.Path(), err)
	}
	return func() { _ = lock.Unlock() }, nil
}

// Publish tells clients where the server that owns the folder listens.
func (d Dir) Publish(s Server) error {
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return d.signal(serverFile, append(data, '\n'))
}

// Withdraw makes clients wait for the next server, while this one drains.
func (d Dir) Withdraw() { _ = os.Remove(d.Path(serverFile)) }

// Owned reports whether a live process owns the folder.
func (d Dir) Owned() bool {
	lock := flock.New(d.Path(serverLock), flock.SetFlag(os.O_RDONLY))
	free, err := lock.TryRLock()
	_ = lock.Close()
	return err == nil && !free
}

// Running returns the live server's addresses. Those that a killed server left
// behind do not count: another program may have its ports by now.
func (d Dir) Running() (Server, bool) {
	var s Server
	if !d.Owned() {
		return s, false
	}
	data, err := os.ReadFile(d.Path(serverFile))
	return s, err == nil && json.Unmarshal(data, &s) == nil
}

// A Credential names one of the tokens that a server makes when its config has no callers.
type Credential string

// The local credentials. Agent is the one to paste into an MCP client. Harness
// is the same caller with the harness role too, for hooks and the user's own code.
const (
	Agent    Credential = "agent"
	Harness  Credential = "harness"
	Approver Credential = "approver"
	// Hook is the only one made when the config has callers. It is the first that is both agent and harness.
	Hook Credential = "hook"
)

// Token reads a local credential.
func (d Dir) Token(c Credential) (string, error) {
	data, err := os.ReadFile(d.Path(string(c) + ".token"))
	return strings.TrimSpace(string(data)), err
}

// EnsureToken returns a local credential, making it if need be. Only the
// folder's owner may call it.
func (d Dir) EnsureToken(c Credential) (string, error) {
	token, err := d.Token(c)
	if token != "" || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return token, err
	}
	token = "cst_" + rand.Text() // the prefix that the scrubber knows
	return token, d.WriteFile(string(c)+".token", []byte(token+"\n"))
}

const shutdownFile = "shutdown"

// Shutdown asks the folder's server to drain and exit, and waits until it has.
// The request is a file, so it needs no signal and reaches no other process.
func (d Dir) Shutdown(ctx context.Context) error {
	if err := d.signal(shutdownFile, nil); err != nil {
		return err
	}
	defer d.ShutdownAsked()
	for d.Owned() {
		select {
		case <-ctx.Done():
			return fmt.Errorf("the server is still running: %w", ctx.Err())
		case <-time.After(20 * time.Millisecond):
		}
	}
	return nil
}

// ShutdownAsked reports, once, that [Dir.Shutdown] was called.
func (d Dir) ShutdownAsked() bool { return os.Remove(d.Path(shutdownFile)) == nil }
