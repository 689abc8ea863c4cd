package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/sqlstore"
)

// A way is a way in. It sends arguments to the tool mirror, and returns the answer.
type way struct {
	name string
	pids []int
	call func(arguments []byte) ([]byte, error)
}

// inputs times each way in on each kind of content, sent and returned.
func (b *bench) inputs(ctx context.Context) (failures error) {
	gate, closeGate, err := b.library(ctx)
	if err != nil {
		return err
	}
	defer closeGate()
	s, err := b.serve(ctx, b.usual())
	if err != nil {
		return err
	}
	defer s.remove()
	api := s.agent()
	defer api.close()
	mcp, err := openSession(ctx, s.agents, true)
	if err != nil {
		return err
	}
	defer mcp.close()
	stdio, err := s.stdio(ctx)
	if err != nil {
		return err
	}
	defer stdio.close()

	caller := countersign.Caller{Name: "assistant", Tenant: "acme", Roles: []countersign.Role{countersign.Agent}}
	ways := []way{
		{"library", nil, func(arguments []byte) ([]byte, error) {
			res, err := gate.Call(ctx, caller, countersign.Call{Tool: "mirror", Arguments: arguments})
			return res.Result, err
		}},
		{"HTTP API", []int{s.pid()}, func(arguments []byte) ([]byte, error) { return api.call(ctx, "", "mirror", arguments, "ok") }},
		{"MCP", []int{s.pid()}, func(arguments []byte) ([]byte, error) { return mcp.call(ctx, "mirror", arguments) }},
		{"stdio", []int{s.pid(), stdio.cmd.Process.Pid}, func(arguments []byte) ([]byte, error) {
			return stdio.ask(append(append(callOpening(nil, 1, "mirror"), arguments...), "}}"...))
		}},
	}
	columns := []string{"content, each way"}
	for _, w := range ways {
		columns = append(columns, w.name)
	}
	b.table("By way in and kind of content", columns...)
	measure := func(name string, k kind, size int) {
		if !b.rows.MatchString(name) {
			return
		}
		cells := []string{name}
		for _, w := range ways {
			small, large, ratio, err := b.times(growth{name + ", " + w.name, size, 10 * size, func(size int) (op, error) { return b.mirrored(w, k, size), nil }})
			failures, cells = errors.Join(failures, err), append(cells, fmt.Sprintf("%s, %s (%s)", small, large, ratio))
		}
		b.row(cells...)
	}
	measure("prose, 200 B and 2 kB", kinds()[0], 200)
	for _, k := range kinds() {
		measure(k.name+", 100 kB and 1 MB", k, 100_000)
	}
	return failures
}

func (b *bench) mirrored(w way, k kind, size int) op {
	contents := newPool(b.seed, size, k.piece)
	var arguments, content []byte
	return op{
		pids: w.pids,
		before: func() error {
			arguments, content = k.result(contents)
			return nil
		},
		do: func() error {
			reply, err := w.call(arguments)
			if err != nil {
				return err
			}
			return check(reply, content, true)
		},
	}
}

// library returns a gate in this process, with the guards of the usual config.
func (b *bench) library(ctx context.Context) (*countersign.Gate, func(), error) {
	policy := countersign.Policy{
		Budgets: countersign.Budgets{Calls: 1e9, CallsPerSecond: 1e6},
		Secrets: map[string]string{"database": knownSecret},
	}
	for i := range usualRules {
		policy.Rules = append(policy.Rules, countersign.Rule{Tool: "mirror", When: condition(i), Verdict: countersign.Deny})
	}
	store, err := sqlstore.Open(ctx, filepath.Join(b.dir, "library.db"))
	if err != nil {
		return nil, nil, err
	}
	gate, err := countersign.New(countersign.Options{Store: store, Policy: policy})
	if err != nil {
		return nil, nil, errors.Join(err, store.Close())
	}
	closeAll := func() {
		_ = gate.Close(ctx)
		_ = store.Close()
	}
	err = gate.Register(
		countersign.Tool{Name: "mirror", Risk: countersign.Read, InputSchema: []byte(mirrorSchema), Run: func(_ context.Context, req countersign.Request) (countersign.Output, error) {
			return countersign.Output{Result: req.Arguments}, nil
		}},
		// With a tool that has destinations, the gate keeps evidence of every result.
		countersign.Tool{Name: "send", Destinations: []string{"to"}, InputSchema: fmt.Appendf(nil, echoSchema, "send")},
	)
	if err != nil {
		closeAll()
		return nil, nil, err
	}
	return gate, closeAll, nil
}

// A bridge is a running `countersign stdio`.
type bridge struct {
	cmd     *exec.Cmd
	stdin   io.WriteCloser
	answers *bufio.Scanner
}

func (s *server) stdio(ctx context.Context) (*bridge, error) {
	c := &bridge{cmd: s.command(ctx, agentToken, "stdio")}
	stdin, errIn := c.cmd.StdinPipe()
	stdout, errOut := c.cmd.StdoutPipe()
	if err := errors.Join(errIn, errOut, c.cmd.Start()); err != nil {
		return nil, err
	}
	c.stdin, c.answers = stdin, bufio.NewScanner(stdout)
	c.answers.Buffer(make([]byte, 4<<20), 64<<20)
	_, err := c.ask([]byte(initialize))
	if err == nil {
		_, err = io.WriteString(stdin, initialized+"\n")
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *bridge) ask(request []byte) ([]byte, error) {
	if _, err := c.stdin.Write(append(request, '\n')); err != nil {
		return nil, err
	}
	if !c.answers.Scan() {
		return nil, errors.Join(errors.New("countersign stdio has ended"), c.answers.Err())
	}
	return c.answers.Bytes(), nil
}

func (c *bridge) close() {
	_ = c.stdin.Close()
	_ = c.cmd.Wait()
}
