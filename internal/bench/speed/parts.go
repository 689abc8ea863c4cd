package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/countersign-dev/countersign/internal/scripted"
	"github.com/countersign-dev/countersign/loop"
)

// parts times the rest of the product, each part at one size and ten times that.
func (b *bench) parts(ctx context.Context) (failures error) {
	b.growthTable("The other parts")
	for _, part := range []func(context.Context, *fleet) error{b.hooks, b.previews, b.workspaces, b.chats, b.logs} {
		var servers fleet
		failures = errors.Join(failures, part(ctx, &servers))
		servers.remove()
	}
	return failures
}

// hooks times whole hook processes.
func (b *bench) hooks(ctx context.Context, servers *fleet) error {
	s, err := servers.serve(ctx, b, b.usual())
	if err != nil {
		return err
	}
	project := filepath.Join(b.dir, "project")
	if err := os.MkdirAll(project, 0o700); err != nil {
		return err
	}
	session := 0
	// An event that passes gets no answer.
	passes := func(event, tool string, members func() string) op {
		var message []byte
		return op{pids: []int{s.pid()}, before: func() error {
			session++
			message = fmt.Appendf(nil, `{"session_id":"s%d","cwd":%q,"permission_mode":"default","hook_event_name":%q,"tool_name":%q,"tool_use_id":"u%[1]d",%[5]s}`,
				session, project, event, tool, members())
			return nil
		}, do: func() error {
			out, err := s.output(ctx, agentToken, message, "hook", "claude-code")
			if err == nil && len(out) > 0 {
				err = fmt.Errorf("the hook should have let it pass: %.400s", out)
			}
			return err
		}}
	}
	all := []growth{{"hook, before a script, by commands", 100, 1000, func(n int) (op, error) {
		return passes("PreToolUse", "Bash", func() string {
			var script strings.Builder
			for i := range n / 2 {
				fmt.Fprintf(&script, "grep -n 'word %d' src/file%d.go | head -5\n", session, i)
			}
			return fmt.Sprintf(`"tool_input":{"command":%q}`, &script)
		}), nil
	}}}
	for _, k := range kinds() {
		if !slices.Contains([]string{"prose", "escaped JSON", "links and addresses"}, k.name) {
			continue
		}
		all = append(all, growth{"hook, before a write of " + k.name + ", by bytes", 100_000, 1_000_000, func(size int) (op, error) {
			texts := newPool(b.seed, size, k.piece)
			return passes("PreToolUse", "Write", func() string {
				return fmt.Sprintf(`"tool_input":{"file_path":%q,"content":"%s"}`, filepath.Join(project, "notes.txt"), texts.append(nil))
			}), nil
		}}, growth{"hook, after a fetch of " + k.name + ", by bytes", 100_000, 1_000_000, func(size int) (op, error) {
			texts := newPool(b.seed, size, k.piece)
			return passes("PostToolUse", "WebFetch", func() string {
				return fmt.Sprintf(`"tool_input":{"url":"https://news.example/"},"tool_response":{"result":"%s"}`, texts.append(nil))
			}), nil
		}})
	}
	return b.growths(all...)
}

// previews times a write that is held with a diff of its target.
func (b *bench) previews(ctx context.Context, servers *fleet) error {
	s, err := servers.serve(ctx, b, b.usual())
	if err != nil {
		return err
	}
	a := s.agent()
	defer a.close()
	edited := func(edit func(lines [][]byte, n int)) func(int) (op, error) {
		return func(size int) (op, error) {
			var arguments []byte
			edits := 0
			return op{pids: []int{s.pid()}, before: func() error {
				lines := bytes.SplitAfter(page(size), []byte(`\n`))
				edits++
				edit(lines, edits)
				arguments = fmt.Appendf(nil, `{"to":"%d","text":"%s"}`, size, bytes.Join(lines, nil))
				return nil
			}, do: func() error {
				_, err := a.call(ctx, "", "replace", arguments, "pending")
				return err
			}}, nil
		}
	}
	changing := func(every int) func(int) (op, error) {
		return edited(func(lines [][]byte, n int) {
			for i := 0; i < len(lines); i += every {
				lines[i] = fmt.Appendf(nil, "edit %d %s", n, lines[i])
			}
		})
	}
	shuffled := edited(func(lines [][]byte, n int) {
		rand.New(rand.NewPCG(b.seed, uint64(n))).Shuffle(len(lines), reflect.Swapper(lines))
	})
	return b.growths(
		growth{"preview, lines shuffled, by bytes", 100_000, 1_000_000, shuffled},
		growth{"preview, one line in 100 changed, by bytes", 100_000, 1_000_000, changing(100)},
		growth{"preview, every line changed, by bytes", 100_000, 1_000_000, changing(1)},
	)
}

// chats times the agent loop, with a scripted model that answers at once.
func (b *bench) chats(ctx context.Context, servers *fleet) error {
	// The user's message is the number of calls to make, and the size of each result.
	model := httptest.NewServer(scripted.Endpoint(func(req loop.Request) scripted.Turn {
		calls, size, _ := strings.Cut(req.Messages[0].Text, " ")
		if made := len(req.Messages) / 2; strconv.Itoa(made) != calls {
			return scripted.Use("page", fmt.Sprintf(`{"text":%q,"for_page":%d}`, size, made))
		}
		return scripted.Turn{Text: "All read."}
	}))
	defer model.Close()
	s, err := servers.serve(ctx, b, b.usual()+fmt.Sprintf("model: {provider: anthropic, name: scripted, url: %q, max_turns: 100}\n", model.URL))
	if err != nil {
		return err
	}
	person := newClient(approverToken)
	defer person.close()
	chat := func(calls, size int) (op, error) {
		return op{pids: []int{s.pid()}, do: func() error {
			reply, err := person.do(ctx, http.MethodPost, s.console+"/api/safe-agent", fmt.Appendf(nil, `{"message":"%d %d"}`, calls, size))
			return holds(reply, err, "All read.")
		}}, nil
	}
	return b.growths(
		growth{"loop, a chat with 1 kB results, by calls", 5, 50, func(calls int) (op, error) { return chat(calls, 1000) }},
		growth{"loop, a chat with one call, by bytes of result", 100_000, 1_000_000, func(size int) (op, error) { return chat(1, size) }},
	)
}

// logs times the commands that read the whole log.
func (b *bench) logs(ctx context.Context, _ *fleet) error {
	stores := map[int]*server{}
	defer func() {
		for _, s := range stores {
			_ = os.RemoveAll(s.home)
		}
	}()
	command := func(expect func(records int) string, args ...string) func(int) (op, error) {
		return func(records int) (_ op, err error) {
			if stores[records] == nil {
				s, err := b.filled(ctx, records)
				if err != nil {
					return op{}, err
				}
				stores[records] = s
			}
			return op{do: func() error {
				out, err := stores[records].output(ctx, approverToken, nil, args...)
				return holds(out, err, expect(records))
			}}, nil
		}
	}
	last := func(records int) string { return fmt.Sprintf(`"seq":%d,`, records) }
	return b.growths(
		growth{"audit export, by records", 5000, 50_000, command(last, "audit", "export")},
		growth{"audit verify, by records", 5000, 50_000, command(strconv.Itoa, "audit", "verify")},
		growth{"policy replay, by records", 5000, 50_000, command(strconv.Itoa, "policy", "replay", "--since", "31d")},
	)
}
