package tools

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/offlimits"
	"github.com/countersign-dev/countersign/internal/workspace"
)

const (
	maxFileBytes = 8 << 20
	maxPageBytes = 48 << 10
	maxLineBytes = 4 << 10
)

// files are the tools that work in a run's workspace.
type files struct {
	workspaces *workspace.Manager
	scrub      scrubber
}

type pathArg struct {
	Path string `json:"path" jsonschema:"minLength=1,maxLength=1024" jsonschema_description:"Relative to the workspace, such as src/main.go."`
}

func (f files) tool(name string, risk countersign.Risk, description string) countersign.Tool {
	return countersign.Tool{Name: name, Description: description, Risk: risk, Trusted: true, Unvouching: true, Dirs: []string{f.workspaces.Source()}}
}

// at calls use with the run's workspace and the real name of a path in it. An
// error from use is a definite failure.
func (f files) at(ctx context.Context, req countersign.Request, given string, write bool,
	use func(w *workspace.Workspace, name string) (countersign.Output, error),
) (out countersign.Output, _ error) {
	err := f.workspaces.With(ctx, family(req.Run), func(w *workspace.Workspace) error {
		name, err := f.resolve(w, given, write)
		if err == nil {
			out, err = use(w, name)
		}
		if errors.Is(err, fs.ErrNotExist) {
			out = failed("%s does not exist. Use list_files to see what does.", given)
		} else if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			out = failed("%s: %v.", given, pathErr.Err)
		} else if err != nil {
			out = failed("%s %v.", given, err)
		}
		// Behind a link stands a name that the model did not give.
		out.Untrusted = out.Untrusted || err == nil && name != f.local(given) && w.UntrustedNames([]string{name})
		return nil
	})
	if err != nil {
		return notStarted(err)
	}
	return out, nil
}

// local also takes a path in the source folder, which is how a user would name it.
func (f files) local(given string) string {
	if rel, err := filepath.Rel(f.workspaces.Source(), given); err == nil && filepath.IsAbs(given) {
		given = rel
	}
	return filepath.ToSlash(filepath.Clean(given))
}

// resolve follows links, so that protection is judged on the real name. It is
// os.Root that keeps the operation itself inside.
func (f files) resolve(w *workspace.Workspace, given string, write bool) (string, error) {
	local := f.local(given)
	paths, err := offlimits.Resolve(filepath.Join(w.Dir, local))
	if err != nil {
		return "", err
	}
	name, _ := filepath.Rel(w.Dir, paths[0])
	if !filepath.IsLocal(local) || !filepath.IsLocal(name) {
		return "", errors.New("leads out of the workspace. Give a relative path inside it")
	}
	if _, err := w.Root.Readlink(name); err == nil {
		return "", errors.New("is a link that leads nowhere")
	}
	if kind := max(f.workspaces.Protects(local), f.workspaces.Protects(name)); kind == offlimits.Secret || write && kind != offlimits.Open {
		return "", errors.New("is protected. Do not work around this; tell the user")
	}
	return filepath.ToSlash(name), nil
}

// load returns a regular file's content, never nil.
func load(w *workspace.Workspace, name string) ([]byte, fs.FileMode, error) {
	info, err := w.Root.Lstat(name)
	switch {
	case err != nil:
		return nil, 0, err
	case info.IsDir():
		return nil, 0, errors.New("is a folder. Use list_files, and name one file")
	case !info.Mode().IsRegular():
		return nil, 0, errors.New("is not a regular file")
	case info.Size() > maxFileBytes:
		return nil, 0, fmt.Errorf("has %d bytes, and the file tools take at most %d", info.Size(), maxFileBytes)
	}
	data, err := w.Root.ReadFile(name)
	return data, info.Mode().Perm(), err
}

var errNotText = errors.New("is not UTF-8 text, which is all that this tool takes")

type readArgs struct {
	pathArg
	Offset int `json:"offset,omitempty" jsonschema:"minimum=0,maximum=100000000" jsonschema_description:"Lines to skip."`
	Limit  int `json:"limit,omitempty" jsonschema:"minimum=1,maximum=2000,default=400" jsonschema_description:"Lines to return."`
	format
}

func (f files) read() (countersign.Tool, error) {
	return define(f.tool("read_file", countersign.Read,
		"Read a text file in the workspace. Use it before edit_file, and list_files if you do not know the path. "+
			"Returns up to limit lines; a last line in brackets gives the offset of the rest. detailed numbers the lines."),
		func(ctx context.Context, req countersign.Request, in readArgs) (countersign.Output, error) {
			return f.at(ctx, req, in.Path, false, func(w *workspace.Workspace, name string) (countersign.Output, error) {
				data, _, err := load(w, name)
				if err != nil {
					return countersign.Output{}, err
				}
				if !workspace.IsText(data) {
					return countersign.Output{}, errNotText
				}
				return countersign.Output{Text: page(f.scrub(string(data)), in), Untrusted: w.Untrusted(name, data)}, nil
			})
		})
}

func page(text string, in readArgs) string {
	var out strings.Builder
	total, next := 0, in.Offset
	for line := range strings.Lines(text) {
		if total++; total <= in.Offset || next == in.Offset+in.Limit || out.Len() > maxPageBytes {
			continue
		}
		if next++; in.detailed() {
			fmt.Fprintf(&out, "%d\t", total)
		}
		if len(line) > maxLineBytes {
			line = fmt.Sprintf("%s[the line is cut; it has %d bytes]\n", line[:boundary(line, maxLineBytes)], len(line))
		}
		out.WriteString(line)
	}
	if next < total {
		fmt.Fprintf(&out, "[Lines %d to %d of %d. Call again with offset %d for more.]", in.Offset+1, next, total, next)
	} else if out.Len() == 0 {
		fmt.Fprintf(&out, "[The file has %d lines.]", total)
	}
	return out.String()
}

type listArgs struct {
	Path    string `json:"path,omitempty" jsonschema:"minLength=1,maxLength=1024,default=." jsonschema_description:"A folder, relative to the workspace."`
	Pattern string `json:"pattern,omitempty" jsonschema:"minLength=1,maxLength=200,default=*,pattern=^[^{}]*$" jsonschema_description:"Names below path to list: * is the folder itself, ** everything, **/*.go one kind."`
	Offset  int    `json:"offset,omitempty" jsonschema:"minimum=0,maximum=100000000" jsonschema_description:"Entries to skip."`
	Limit   int    `json:"limit,omitempty" jsonschema:"minimum=1,maximum=1000,default=200"`
	format
}

func (f files) list() (countersign.Tool, error) {
	return define(f.tool("list_files", countersign.Read,
		"List or find files in the workspace by name. Use it when you do not know a path. Returns one path a line, sorted, "+
			"with / after a folder; a last line in brackets gives the offset of the rest. detailed adds sizes in bytes."),
		func(ctx context.Context, req countersign.Request, in listArgs) (countersign.Output, error) {
			if !doublestar.ValidatePattern(in.Pattern) {
				return failed("The pattern is malformed. Close each [, as in **/*.[ch]."), nil
			}
			return f.at(ctx, req, in.Path, false, func(w *workspace.Workspace, dir string) (countersign.Output, error) {
				return f.walk(ctx, w, dir, in)
			})
		})
}

func (f files) walk(ctx context.Context, w *workspace.Workspace, dir string, in listArgs) (countersign.Output, error) {
	var out strings.Builder
	var names []string
	total, deep := 0, strings.Contains(in.Pattern, "/") || strings.Contains(in.Pattern, "**")
	err := fs.WalkDir(w.Root.FS(), dir, func(name string, e fs.DirEntry, err error) error {
		switch {
		case name == dir && err == nil && !e.IsDir():
			return errors.New("is a file. Use read_file, or name its folder")
		case name == dir || err != nil:
			return err
		}
		closed := path.Base(name) == ".git" || f.workspaces.Protects(name) == offlimits.Secret
		if !closed && doublestar.MatchUnvalidated(in.Pattern, strings.TrimPrefix(name, dir+"/")) {
			if total++; total > in.Offset && len(names) < in.Limit {
				names = append(names, name)
				out.WriteString(listing(name, e, in.detailed()))
			}
		}
		if e.IsDir() && (closed || !deep) {
			return fs.SkipDir
		}
		return ctx.Err()
	})
	if next := in.Offset + len(names); next < total {
		fmt.Fprintf(&out, "[Entries %d to %d of %d. Call again with offset %d for more.]", in.Offset+1, next, total, next)
	} else if names == nil {
		fmt.Fprintf(&out, "[%d entries match.]", total)
	}
	return countersign.Output{Text: out.String(), Untrusted: w.UntrustedNames(names)}, err
}

func listing(name string, e fs.DirEntry, detailed bool) string {
	if strings.ContainsAny(name, "\n\t") {
		name = fmt.Sprintf("%q", name)
	}
	if e.IsDir() {
		return name + "/\n"
	}
	if detailed {
		if info, err := e.Info(); err == nil {
			return fmt.Sprintf("%s\t%d\n", name, info.Size())
		}
	}
	return name + "\n"
}
