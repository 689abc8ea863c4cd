// Package sandbox runs a command so that it can harm nothing outside the
// folders it was given: no other files, no network but named hosts, an empty
// environment, and limits that end a runaway with a kill.
//
// Start with [New], then [Sandbox.Run]. It needs Linux and bubblewrap; without
// them it returns [ErrUnavailable] and never runs a command unconfined. The
// importing program is started again inside the sandbox to finish setting it
// up, which takes no code in main.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/countersign-dev/countersign/internal/egress"
	"github.com/countersign-dev/countersign/internal/offlimits"
)

var (
	// ErrUnavailable means that this host has no working sandbox. The error
	// that wraps it says how to get one.
	ErrUnavailable = errors.New("no working sandbox, so nothing was run")
	// ErrNotFound means that the program could not be started inside the sandbox.
	ErrNotFound = errors.New("the program could not be started in the sandbox")
)

// Options say what commands may reach. The zero value gives them the system's
// programs and libraries, read-only, and an empty /tmp.
type Options struct {
	// Read and Write list folders and files to mount, at their own paths.
	// Inside them, .env files and key folders are hidden, and git's folder
	// and agent settings are read-only.
	Read  []string
	Write []string
	// Hide lists more paths, or patterns with * and **, that stay out of reach inside any mount.
	Hide []string
	// Hosts lists what may be reached through the proxy: names, *.names,
	// addresses and CIDR ranges. Ports are 80 and 443 unless ":port" follows.
	// A private or loopback address must be listed itself.
	Hosts []string
	// Credentials are added to requests by the proxy; commands never hold them.
	Credentials []Credential
	// ClosedPorts are ports of this machine that stay closed even if listed.
	ClosedPorts []uint16
	Limits      Limits
}

// A Credential is a header that the proxy adds to each request for one origin:
// URL (such as https://api.example.com), Header (default Authorization) and Value.
type Credential = egress.Credential

// Limits bound a command with all its children. Zero means the default.
type Limits struct {
	Time      time.Duration // wall clock; default 10 minutes
	CPU       time.Duration // default 10 minutes
	Memory    Size          // default 2 GiB
	Processes int           // threads count too; default 512
	Disk      Size          // files written, /tmp included; default 1 GiB
	Output    Size          // stdout and stderr together; default 64 MiB
}

// A Size is a number of bytes.
type Size int64

func (s Size) String() string { return humanize.IBytes(uint64(max(s, 0))) }

// A Command is one program to run.
type Command struct {
	Argv []string
	// Dir is the working folder. Default: the current one if it is mounted,
	// else the first writable folder, else the first readable one, else /tmp.
	Dir string
	// Env adds NAME=value pairs to PATH, HOME, LANG and the proxy's variables.
	Env []string
	// Read and Write are mounted besides those in the Options. They may lie
	// below a hidden folder, the rest of which stays hidden.
	Read, Write []string
	// A nil stream is the null device.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Service marks a long-lived server. The limits on time, CPU and output
	// then apply only if they were set, and nothing is quarantined, since over
	// its life people make such files too.
	Service bool
}

// A Result says how a command ended.
type Result struct {
	// ExitCode is the command's status, or 128 plus the signal that ended it.
	ExitCode int
	// Killed names the limit that ended the command, with its value, or is empty.
	Killed string
	// Quarantined lists the protected names, such as .git or .mcp.json, that
	// the command created. Each was renamed so that no program acts on it.
	Quarantined []string
}

// A Sandbox runs commands under one set of Options, each in namespaces of its
// own. It is safe for concurrent use.
type Sandbox struct {
	opts  Options
	proxy *egress.Proxy
	host  *host
}

// New checks opts and looks for the host's means of confinement.
func New(opts Options) (*Sandbox, error) {
	l := opts.Limits
	if l.Time < 0 || l.CPU < 0 || l.Memory < 0 || l.Processes < 0 || l.Disk < 0 || l.Output < 0 {
		return nil, errors.New("sandbox: a limit cannot be negative")
	}
	s := &Sandbox{opts: opts}
	var err error
	if s.opts.Hide, err = offlimits.Resolve(opts.Hide...); err != nil {
		return nil, err
	}
	if s.opts.Read, s.opts.Write, err = mountable(opts.Read, opts.Write, s.opts.Hide); err != nil {
		return nil, err
	}
	if len(opts.Hosts)+len(opts.Credentials) > 0 {
		s.proxy, err = egress.NewProxy(egress.Options{Hosts: opts.Hosts, Never: opts.ClosedPorts}, opts.Credentials)
		if err != nil {
			return nil, fmt.Errorf("sandbox: %w", err)
		}
	}
	if s.host, err = findHost(); err != nil {
		return nil, err
	}
	return s, nil
}

// mountable resolves the paths to mount, and refuses those that must not be.
func mountable(read, write, hide []string) (_, _ []string, err error) {
	given := slices.Concat(read, write)
	paths, err := offlimits.Resolve(given...)
	if err != nil {
		return nil, nil, err
	}
	for i, path := range paths {
		if _, err := os.Stat(path); err != nil || given[i] == "" {
			return nil, nil, fmt.Errorf("sandbox: cannot mount %q: %w", given[i], cmp.Or(errors.Unwrap(err), os.ErrNotExist))
		}
		if filepath.Dir(path) == path || offlimits.Within(path, "/proc", "/sys") || path == "/dev" {
			return nil, nil, fmt.Errorf("sandbox: cannot mount %q: list the folders that the command needs", given[i])
		}
		// An earlier command may have put a link where a listed folder was.
		if abs, _ := filepath.Abs(given[i]); slices.ContainsFunc(paths[len(read):], func(dir string) bool {
			return abs != dir && offlimits.Within(abs, dir) && !offlimits.Within(path, dir)
		}) {
			return nil, nil, fmt.Errorf("sandbox: cannot mount %q: it is a link out of a writable folder; list its target if you mean that", given[i])
		}
		kind := offlimits.In(filepath.Base(filepath.Dir(path)), filepath.Base(path))
		if offlimits.Hidden(path, hide) || kind == offlimits.Secret || kind == offlimits.ReadOnly && i >= len(read) {
			return nil, nil, fmt.Errorf("sandbox: cannot mount %q: it is protected", given[i])
		}
	}
	return paths[:len(read):len(read)], paths[len(read):], nil
}

// Run runs c and waits until it and all its children have ended. A command
// that fails or meets a limit is a Result; an error means that it could not be
// run, or that ctx ended it.
func (s *Sandbox) Run(ctx context.Context, c Command) (Result, error) {
	if len(c.Argv) == 0 || c.Argv[0] == "" {
		return Result{}, errors.New("sandbox: no command was given")
	}
	if slices.ContainsFunc(slices.Concat(c.Argv, c.Env), func(s string) bool { return strings.ContainsRune(s, 0) }) {
		return Result{}, errors.New("sandbox: a command and its environment cannot hold a NUL byte")
	}
	read, write, err := mountable(c.Read, c.Write, nil)
	if err != nil {
		return Result{}, err
	}
	c.Read, c.Write = slices.Concat(s.opts.Read, read), slices.Concat(s.opts.Write, write)
	return s.run(ctx, c, s.limits(c.Service))
}

func (s *Sandbox) limits(service bool) Limits {
	l := s.opts.Limits
	l.Memory = cmp.Or(l.Memory, 2<<30)
	l.Processes = cmp.Or(l.Processes, 512)
	l.Disk = cmp.Or(l.Disk, 1<<30)
	if !service {
		l.Time = cmp.Or(l.Time, 10*time.Minute)
		l.CPU = cmp.Or(l.CPU, 10*time.Minute)
		l.Output = cmp.Or(l.Output, 64<<20)
	}
	return l
}

// A Protection is one thing that the sandbox enforces, and by what means.
type Protection struct {
	Name string `json:"name"`
	How  string `json:"how"`
}

// Probe runs a confined command to prove that the sandbox works on this host,
// and says what is enforced. Its error says how to get a working sandbox.
func Probe(ctx context.Context) ([]Protection, error) {
	s, err := New(Options{})
	if err != nil {
		return nil, err
	}
	result, err := s.Run(ctx, Command{Argv: []string{"true"}})
	if err != nil {
		return nil, err
	}
	if result.ExitCode != 0 {
		return nil, fmt.Errorf("%w: a confined `true` ended with status %d", ErrUnavailable, result.ExitCode)
	}
	return s.host.protections(), nil
}
