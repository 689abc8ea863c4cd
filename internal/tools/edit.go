package tools

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/workspace"
)

// family names the workspace of a run: child runs share their root's.
func family(run string) string { return ledger.Root(run) }

type changeArgs struct {
	pathArg
	writing
	format
}

type writeArgs struct {
	changeArgs
	Content string `json:"content" jsonschema:"maxLength=2000000"`
}

type editArgs struct {
	changeArgs
	Old string `json:"old_string" jsonschema:"minLength=1,maxLength=200000" jsonschema_description:"The exact text to replace, with enough around it to be unique."`
	New string `json:"new_string" jsonschema:"maxLength=200000"`
	All bool   `json:"replace_all,omitempty" jsonschema_description:"Replace every occurrence."`
}

func (f files) changer(name, description string) countersign.Tool {
	t := writes(f.tool(name, countersign.Reversible, description+" Returns one line; dry_run and detailed add the diff."))
	t.Undo = f.undo
	return t
}

func (f files) write() (countersign.Tool, error) {
	return define(f.changer("write_file", "Create a text file in the workspace, with its folders, or replace all of one. To change part of a file, use edit_file."),
		func(ctx context.Context, req countersign.Request, in writeArgs) (countersign.Output, error) {
			return f.change(ctx, req, in.changeArgs, func([]byte) ([]byte, error) { return []byte(in.Content), nil })
		})
}

func (f files) delete() (countersign.Tool, error) {
	return define(f.changer("delete_file", "Delete one file in the workspace. Use it for a file that is no longer wanted; it cannot delete a folder."),
		func(ctx context.Context, req countersign.Request, in changeArgs) (countersign.Output, error) {
			return f.change(ctx, req, in, func(before []byte) ([]byte, error) {
				if before == nil {
					return nil, fs.ErrNotExist
				}
				return nil, nil
			})
		})
}

func (f files) edit() (countersign.Tool, error) {
	return define(f.changer("edit_file", "Replace exact text in a file in the workspace. Use it after read_file, for any change short of a whole new file."),
		func(ctx context.Context, req countersign.Request, in editArgs) (countersign.Output, error) {
			return f.change(ctx, req, in.changeArgs, in.apply)
		})
}

func (in editArgs) apply(before []byte) ([]byte, error) {
	if before == nil {
		return nil, fs.ErrNotExist
	}
	text := string(before)
	// Models write \n, whatever the file uses.
	if n := strings.Count(text, "\r\n"); n > 0 && n == strings.Count(text, "\n") {
		crlf := strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n")
		in.Old, in.New = crlf.Replace(in.Old), crlf.Replace(in.New)
	}
	switch n := strings.Count(text, in.Old); {
	case !workspace.IsText(before):
		return nil, errNotText
	case n == 0:
		return nil, errors.New("does not hold old_string. Read the file again and copy the text exactly, with its indentation")
	case n > 1 && !in.All:
		return nil, fmt.Errorf("holds old_string %d times. Add the lines around it to make it unique, or set replace_all", n)
	case len(text)+n*(len(in.New)-len(in.Old)) > maxFileBytes:
		return nil, fmt.Errorf("would grow past %d bytes, the most that the file tools take", maxFileBytes)
	}
	return []byte(strings.ReplaceAll(text, in.Old, in.New)), nil
}

// A fileUndo is what it takes to undo one change. The old content is kept
// beside the workspace, under the call's id.
type fileUndo struct {
	Workspace string      `json:"workspace"`
	Call      string      `json:"call"`
	Path      string      `json:"path"`
	Existed   bool        `json:"existed"`
	Mode      fs.FileMode `json:"mode"`
	After     string      `json:"after"`
}

func version(content []byte) string {
	if content == nil {
		return "absent"
	}
	return fmt.Sprintf("%x", sha256.Sum256(content))
}

// current is load, with nil for a file that is absent.
func current(w *workspace.Workspace, name string) ([]byte, fs.FileMode, error) {
	data, mode, err := load(w, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, 0o644, nil
	}
	return data, mode, err
}

// change replaces a file with what next makes of it. Nil stands for no file.
func (f files) change(ctx context.Context, req countersign.Request, in changeArgs, next func(before []byte) ([]byte, error)) (countersign.Output, error) {
	return f.at(ctx, req, in.Path, true, func(w *workspace.Workspace, name string) (out countersign.Output, _ error) {
		before, mode, err := current(w, name)
		if err != nil {
			return out, err
		}
		after, err := next(before)
		if err != nil {
			return out, err
		}
		if after == nil && name != f.local(in.Path) {
			return out, errors.New("leads through a link. Name the file itself")
		}
		switch {
		case in.DryRun:
		case after == nil:
			out.Text = "Deleted " + name + ".\n"
		default:
			out.Text = fmt.Sprintf("Wrote %s (%d bytes).\n", name, len(after))
		}
		if in.DryRun || in.detailed() {
			out.Text += workspace.Patch(name, before, after, f.scrub)
			out.Untrusted = before != nil && w.Untrusted(name, before)
		}
		if in.DryRun {
			return out, nil
		}
		if req.Tainted {
			if err := w.Taint(); err != nil {
				return out, err
			}
		}
		if before != nil {
			if err := os.WriteFile(w.Aside(req.Call), before, 0o600); err != nil {
				return out, err
			}
		}
		out.Undo = fileUndo{Workspace: w.ID, Call: req.Call, Path: name, Existed: before != nil, Mode: mode, After: version(after)}
		return out, store(w, name, after, mode)
	})
}

// store replaces a file whole or not at all, or removes it for nil.
func store(w *workspace.Workspace, name string, content []byte, mode fs.FileMode) error {
	if content == nil {
		return w.Root.Remove(name)
	}
	if err := w.Root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	temp := path.Join(path.Dir(name), ".countersign")
	defer w.Root.Remove(temp) //nolint:errcheck // It is gone after a success.
	f, err := w.Root.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	return w.Root.Rename(temp, name)
}

func (f files) undo(ctx context.Context, req countersign.Request) (string, error) {
	gone := fmt.Errorf("%w: the run's workspace has been applied or discarded", countersign.ErrChanged)
	return countersign.Typed(func(ctx context.Context, _ countersign.Caller, u fileUndo) (string, error) {
		err := f.workspaces.Existing(ctx, family(req.Run), func(w *workspace.Workspace) error {
			if w.ID != u.Workspace {
				return gone
			}
			name, err := f.resolve(w, u.Path, true)
			if err != nil || name != u.Path {
				return countersign.ErrChanged
			}
			if now, _, err := current(w, name); err != nil || version(now) != u.After {
				return countersign.ErrChanged
			}
			var before []byte
			if u.Existed {
				if before, err = os.ReadFile(w.Aside(u.Call)); err != nil {
					return err
				}
			}
			return store(w, name, before, u.Mode)
		})
		if errors.Is(err, workspace.ErrNone) {
			err = gone
		}
		return u.Path + " is as it was before the call.", err
	})(ctx, req)
}
