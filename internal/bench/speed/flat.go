package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"
)

const namedAddress = "dana@example.com"

// flat shows whether a call's cost depends on what has gone before, or on how
// much is configured.
func (b *bench) flat(ctx context.Context) error {
	s, err := b.serve(ctx, b.usual())
	if err != nil {
		return err
	}
	defer s.remove()
	h := &histories{s: s, agent: s.agent(), texts: b.prose(200), long: map[int]string{}}
	defer h.agent.close()
	var others fleet
	defer others.remove()
	configured := func(config func(n int) string, do func(*session) error) func(int) (op, error) {
		return func(n int) (op, error) {
			s, err := others.serve(ctx, b, config(n))
			if err != nil {
				return op{}, err
			}
			client, err := openSession(ctx, s.agents, true)
			return op{pids: []int{s.pid()}, do: func() error { return do(client) }}, err
		}
	}
	read := func(c *session) error { return c.echo(ctx, "read", h.texts) }
	list := func(c *session) error {
		reply, err := c.do(ctx, http.MethodPost, c.url, []byte(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`))
		return holds(reply, err, `"spare_1"`)
	}
	tools := func(n int) string { return guarded(b.upstream(fmt.Sprint("?spare=", n-ownTools)), usualRules) }
	rules := func(n int) string { return guarded(b.upstream(""), n) }
	rulesElsewhere := func(n int) string {
		var more strings.Builder
		for i := usualRules; i < n; i++ {
			fmt.Fprintf(&more, "  - {name: rule-%d, tool: spare_%[1]d, verdict: deny, when: '%s'}\n", i, condition(i))
		}
		return b.usual() + more.String()
	}

	b.growthTable("As things grow")
	return b.growths(
		growth{"a read, by its place in the run", 10, 10_000, h.nth(ctx, "read", "", "ok")},
		growth{"a write, by its place", 10, 10_000, h.nth(ctx, "write", "", "ok")},
		growth{"a send to an address that the user named, by its place in a tainted run", 10, 10_000, h.nth(ctx, "send", namedAddress, "pending")},
		growth{"a fetch of a link from the last result, by its place in a tainted run", 10, 10_000, h.nth(ctx, "fetch", "https://news.example/%d", "ok")},
		growth{"a send to an address from nowhere, by its place in a tainted run", 10, 10_000, h.nth(ctx, "send", "stranger-%d@example.org", "blocked")},
		growth{"a send to strangers in a long tainted run, by addresses", 50, 500, func(n int) (op, error) {
			var list strings.Builder
			for i := range n {
				fmt.Fprintf(&list, "stranger-%%d-%d@example.org, ", i)
			}
			return h.nth(ctx, "send", list.String(), "blocked")(10_000)
		}},
		growth{"a read, by tools", 10, 1000, configured(tools, read)},
		growth{"listing tools, by tools", 100, 1000, configured(tools, list)},
		growth{"a read, by rules, all but 40 on other tools", usualRules, 1000, configured(rulesElsewhere, read)},
		growth{"a read, by rules on its tool", usualRules, 1000, configured(rules, read)},
	)
}

// histories makes runs in which one call in five has been a write.
type histories struct {
	s     *server
	agent agent
	texts *pool
	long  map[int]string
	links int
}

// run returns a run that has had this many calls. A long one is used again,
// since a few calls more do not change it.
func (h *histories) run(ctx context.Context, calls int) (string, error) {
	if run, ok := h.long[calls]; ok {
		return run, nil
	}
	run, err := h.agent.openRun(ctx, "Read the news, and send a summary to "+namedAddress)
	if err != nil {
		return "", err
	}
	step := func(a agent, i int) error {
		_, err := a.call(ctx, run, [...]string{"read", "read", "write", "read", "read"}[i%5], textArguments(h.texts, ""), "ok")
		return err
	}
	if calls > 1000 {
		h.long[calls] = run
		return run, h.s.together(calls, step)
	}
	for i := 0; i < calls && err == nil; i++ {
		err = step(h.agent, i)
	}
	return run, err
}

// nth times the nth call of a run. The call before it returns a new link, whose
// number stands for %d in the destination.
func (h *histories) nth(ctx context.Context, tool, destination, status string) func(int) (op, error) {
	return func(n int) (op, error) {
		var run string
		var arguments []byte
		return op{
			pids: []int{h.s.pid()},
			before: func() (err error) {
				if run, err = h.run(ctx, n-2); err != nil {
					return err
				}
				h.links++
				arguments = textArguments(h.texts, strings.ReplaceAll(destination, "%d", fmt.Sprint(h.links)))
				_, err = h.agent.call(ctx, run, "link", fmt.Appendf(nil, `{"text":"%d"}`, h.links), "ok")
				return err
			},
			do: func() error {
				_, err := h.agent.call(ctx, run, tool, arguments, status)
				return err
			},
		}, nil
	}
}
