package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// A project is a server whose workspace is a folder of files.
type project struct {
	*server
	agent  agent
	person *client
	run    string
}

func (b *bench) project(ctx context.Context, servers *fleet, files int, git bool) (*project, error) {
	dir, texts := filepath.Join(b.dir, fmt.Sprint("files-", files, "-", git)), b.prose(2000)
	for i := range files {
		folder := filepath.Join(dir, fmt.Sprint("folder", i/20))
		if err := errors.Join(os.MkdirAll(folder, 0o700), os.WriteFile(filepath.Join(folder, fmt.Sprint(i, ".txt")), texts.append(nil), 0o600)); err != nil {
			return nil, err
		}
	}
	if git {
		for _, args := range []string{"init -q", "add .", "-c user.name=speed -c user.email=speed@example.com commit -qm files"} {
			cmd := exec.CommandContext(ctx, "git", strings.Fields(args)...)
			cmd.Dir, cmd.Env = dir, []string{"HOME=" + b.dir}
			if out, err := cmd.CombinedOutput(); err != nil {
				return nil, fmt.Errorf("git %s: %w: %s", args, err, out)
			}
		}
	}
	s, err := servers.serve(ctx, b, b.usual()+fmt.Sprintf(`  - {name: confined, tool: shell, verdict: allow, despite_taint: true}
workspace: %q
tools: {read_file: , write_file: , list_files: , shell: }
`, dir))
	if err != nil {
		return nil, err
	}
	p := &project{server: s, agent: s.agent(), person: newClient(approverToken)}
	return p, errors.Join(p.reopen(ctx), p.edit(ctx, texts))
}

// reopen discards the run's workspace, and goes on in a new run.
func (p *project) reopen(ctx context.Context) (err error) {
	if p.run != "" {
		if _, err := p.person.do(ctx, http.MethodPost, p.console+"/v1/runs/"+p.run+"/workspace/discard", []byte("{}")); err != nil {
			return err
		}
	}
	p.run, err = p.agent.openRun(ctx, "Tidy the project")
	return err
}

func (p *project) edit(ctx context.Context, texts *pool) error {
	_, err := p.agent.call(ctx, p.run, "write_file", fmt.Appendf(nil, `{"path":"folder0/0.txt","content":"%s"}`, texts.append(nil)), "ok")
	return err
}

func (p *project) shell(ctx context.Context, script, expect string) error {
	reply, err := p.agent.call(ctx, p.run, "shell", fmt.Appendf(nil, `{"command":%q}`, script), "ok")
	return holds(reply, err, expect)
}

// workspaces times the file tools and the sandbox.
func (b *bench) workspaces(ctx context.Context, servers *fleet) error {
	return errors.Join(b.workspace(ctx, servers, "repository", true), b.workspace(ctx, servers, "folder", false))
}

func (b *bench) workspace(ctx context.Context, servers *fleet, source string, git bool) error {
	const few, many = 200, 2000
	projects := map[int]*project{}
	in := func(build func(*project) op) func(int) (op, error) {
		return func(files int) (op, error) {
			if projects[files] == nil {
				p, err := b.project(ctx, servers, files, git)
				if err != nil {
					return op{}, err
				}
				projects[files] = p
			}
			o := build(projects[files])
			o.pids = []int{projects[files].pid()}
			return o, nil
		}
	}
	texts := b.prose(2000)
	all := []growth{
		{"workspace of a " + source + ", a run's first write, by files", few, many, in(func(p *project) op {
			return op{before: func() error { return p.reopen(ctx) }, do: func() error { return p.edit(ctx, texts) }}
		})},
		{"workspace of a " + source + ", a later write, by files", few, many, in(func(p *project) op {
			return op{do: func() error { return p.edit(ctx, texts) }}
		})},
		{"workspace of a " + source + ", its diff, by files", few, many, in(func(p *project) op {
			return op{do: func() error {
				reply, err := p.person.do(ctx, http.MethodGet, p.console+"/v1/runs/"+p.run+"/workspace", nil)
				return holds(reply, err, "folder0/0.txt")
			}}
		})},
	}
	if git {
		return b.growths(all...)
	}
	if _, err := exec.LookPath("bwrap"); err != nil {
		fmt.Fprintln(os.Stderr, "speed: the sandbox is left out, because bubblewrap is not installed")
		return b.growths(all...)
	}
	return b.growths(append(all,
		growth{"sandbox, a short script, by files", few, many, in(func(p *project) op {
			return op{do: func() error { return p.shell(ctx, "echo $((6*7))", "42") }}
		})},
		growth{"sandbox, by lines of output", 20_000, 200_000, func(lines int) (op, error) {
			return in(func(p *project) op {
				return op{do: func() error { return p.shell(ctx, fmt.Sprint("seq ", lines), `1\n2\n3`) }}
			})(few)
		}},
	)...)
}
