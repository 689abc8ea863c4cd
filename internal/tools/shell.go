package tools

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/workspace"
	"github.com/countersign-dev/countersign/sandbox"
)

const (
	conciseOutput  = 8 << 10
	detailedOutput = 64 << 10
)

// A runner runs a tool's commands in its sandbox.
type runner struct {
	sandbox *sandbox.Sandbox
	// unavailable says why there is no sandbox. Every call is then refused.
	unavailable error
	env         []string
	timeout     time.Duration
	// workspaces is set if commands run in the run's workspace.
	workspaces *workspace.Manager
	// hosts can be reached, and shared says that a mounted folder may hold
	// what another run wrote.
	hosts  []string
	shared bool
	scrub  scrubber
}

func (r runner) run(ctx context.Context, req countersign.Request, argv []string, limit int, advice string) (out countersign.Output, err error) {
	if r.unavailable != nil {
		return notStarted(r.unavailable)
	}
	var output bytes.Buffer
	c := sandbox.Command{Argv: argv, Env: r.env, Stdout: &output, Stderr: &output}
	var result sandbox.Result
	started := r.workspaces == nil
	if out.Untrusted = r.shared; started {
		result, err = r.sandbox.Run(ctx, c)
	} else {
		err = r.workspaces.With(ctx, family(req.Run), func(w *workspace.Workspace) (err error) {
			// A command can copy anything that it reads into any file.
			if out.Untrusted = r.shared || w.AnyUntrusted(); out.Untrusted || req.Tainted || len(r.hosts) > 0 {
				if err := w.Taint(); err != nil {
					return err
				}
			}
			if c.Dir, c.Write, started = w.Dir, []string{w.Dir}, true; w.Git != "" {
				c.Read = []string{w.Git}
			}
			result, err = r.sandbox.Run(ctx, c)
			return err
		})
	}
	switch {
	case err != nil && (!started || errors.Is(err, sandbox.ErrUnavailable) || errors.Is(err, sandbox.ErrNotFound)):
		return notStarted(err)
	case err != nil:
		return out, err
	}
	out.Text, out.Failed = r.scrub.ends(output.String(), limit, advice), result.ExitCode != 0
	if out.Text != "" && !strings.HasSuffix(out.Text, "\n") {
		out.Text += "\n"
	}
	for _, path := range result.Quarantined {
		out.Text += fmt.Sprintf("[%q is a protected name, so it was renamed.]\n", filepath.Base(path))
	}
	if result.Killed != "" {
		out.Text += fmt.Sprintf("[Killed: the command passed its %s. Do less at a time.]", result.Killed)
	} else {
		out.Text += fmt.Sprintf("[Exit status %d.]", result.ExitCode)
	}
	return out, nil
}

type shellArgs struct {
	Command string `json:"command" jsonschema:"minLength=1,maxLength=30000" jsonschema_description:"A bash script."`
	Key     string `json:"idempotency_key,omitempty" jsonschema:"minLength=1,maxLength=128" jsonschema_description:"Any unique text. Use the same one when you retry."`
	format
}

func (r runner) shell() (countersign.Tool, error) {
	return define(countersign.Tool{
		Name: "shell",
		Description: "Run a bash script in a sandbox, in the workspace. Use it to build, test and search; to read or change one file, use the file tools. " +
			"Each call starts afresh: only files in the workspace last, and background processes are killed. git's history is read-only. " +
			"Network: " + cmp.Or(strings.Join(r.hosts, ", "), "none") + ". Returns the output, cut to 8 KiB (detailed: 64 KiB), then the exit status.",
		Shell: "command", Trusted: len(r.hosts) == 0, Dirs: []string{r.workspaces.Source()}, IdempotencyKey: "idempotency_key", Timeout: r.timeout,
	}, func(ctx context.Context, req countersign.Request, in shellArgs) (countersign.Output, error) {
		if strings.ContainsRune(in.Command, 0) {
			return failed("The script holds a NUL byte. Remove it."), nil
		}
		limit := conciseOutput
		if in.detailed() {
			limit = detailedOutput
		}
		return r.run(ctx, req, []string{"bash", "-c", "--", in.Command}, limit, "Send long output to a file, and read that in parts.")
	})
}
