package promises_test

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/e2e"
	"github.com/countersign-dev/countersign/internal/scripted"
)

// An answer is what a way in gives for a call. It has no status if the gate failed.
type answer struct{ status, id, text string }

// A conversation makes calls in one run, as a model does. To get the outcome of
// a call that was pending, it makes the call again.
type conversation func(tool, arguments string) answer

// A driver starts a conversation with the user's request.
type driver func(t *testing.T, request string) conversation

func (g *embedded) library(t *testing.T, request string) conversation {
	run := g.Open(request)
	return func(tool, arguments string) answer {
		res, err := g.Call(t.Context(), g.Agent, countersign.Call{Run: run, Tool: tool, Arguments: []byte(arguments)})
		if err != nil {
			return answer{text: err.Error()}
		}
		return answer{string(res.Status), res.ID, res.Text()}
	}
}

func (g *served) api(_ *testing.T, request string) conversation {
	run := g.Agent("assistant").OpenRun(request)
	return func(tool, arguments string) answer {
		reply := g.Agent("assistant").Call(run, tool, arguments)
		if reply.Status != http.StatusOK {
			return answer{text: reply.Body}
		}
		return answer{reply.Get("status"), reply.Get("id"), reply.Body}
	}
}

func toolsCall(tool, arguments string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%q,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, rand.Text(), tool, arguments)
}

func mcpAnswer(message string) answer {
	meta := gjson.Get(message, "result._meta")
	return answer{meta.Get("countersign/status").String(), meta.Get("countersign/call").String(), message}
}

func (g *served) mcp(t *testing.T, request string) conversation {
	run := g.Agent("assistant").OpenRun(request)
	return func(tool, arguments string) answer {
		return mcpAnswer(e2e.Send(t, http.MethodPost, g.Agents+"/mcp", e2e.Token("assistant"), toolsCall(tool, arguments), "Countersign-Run", run).Body)
	}
}

func (g *served) stdio(t *testing.T, request string) conversation {
	cmd := g.Command(e2e.Token("assistant"), "stdio", "--run", g.Agent("assistant").OpenRun(request))
	input, err := cmd.StdinPipe()
	check(t, err)
	output, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() {
		_ = input.Close()
		_ = cmd.Wait()
	})
	lines := bufio.NewScanner(output)
	return func(tool, arguments string) answer {
		fmt.Fprintln(input, toolsCall(tool, arguments))
		lines.Scan()
		return mcpAnswer(lines.Text())
	}
}

// loop scripts a model to make each call in its turn. The loop itself hands the
// model the outcome of a call that paused it.
func (g *served) loop(t *testing.T, request string) conversation {
	var session, paused string
	dana := g.Approver("dana")
	return func(tool, arguments string) answer {
		var chat e2e.Reply
		if paused == "" {
			g.model.set(scripted.Use(tool, arguments))
			chat = dana.Post("/api/safe-agent", fmt.Sprintf(`{"sessionId":%q,"message":%q}`, session, request))
			if chat.Status != http.StatusOK {
				return answer{text: chat.Body}
			}
			session, request = chat.Get("sessionId"), "Go on."
		} else {
			e2e.Eventually(t, "the chat has taken in the decision", func() bool {
				chat = dana.Get("/api/safe-agent?sessionId=" + session)
				return chat.Get("status") == "done" || g.show("dana", paused).status == "pending"
			})
		}
		line := gjson.Get(chat.Body, `transcript.#(role=="tool")#|@reverse|0`)
		a := answer{line.Get("status").String(), line.Get("call").String(), chat.Body}
		if paused = chat.Get("actions.0.id"); paused == "" {
			a.text += g.model.told()
		}
		return a
	}
}

var (
	callID       = regexp.MustCompile(`call_[a-z0-9]+`)
	hookRefusals = map[string]string{
		"needs a person's approval": "pending", "is blocked": "blocked", "is denied": "denied", "is invalid": "invalid", "declined": "declined",
	}
)

// hook is a host that reaches the office itself, and obeys the hook.
func (g *served) hook(o *office) driver {
	return func(t *testing.T, request string) conversation {
		session := rand.Text()
		event := func(name, fields string) e2e.Output {
			return g.Pipe(fmt.Sprintf(`{"session_id":%q,"cwd":%q,"hook_event_name":%q,%s}`, session, g.Home, name, fields), "", "hook", "claude-code")
		}
		same(t, event("UserPromptSubmit", `"prompt":`+quote(request)), e2e.Output{})
		return func(tool, arguments string) answer {
			use := fmt.Sprintf(`"tool_name":"mcp__office__%s","tool_use_id":%q,"tool_input":%s`, tool, rand.Text(), arguments)
			if out := event("PreToolUse", use); out.Code == 2 || gjson.Get(out.Stdout, "hookSpecificOutput.permissionDecision").Str == "deny" {
				a := answer{id: callID.FindString(out.Stdout), text: out.Stdout + out.Stderr}
				for words, status := range hookRefusals {
					if strings.Contains(a.text, words) {
						a.status = status
					}
				}
				return a
			}
			text, _ := o.run(tool, arguments)
			if replaced := gjson.Get(event("PostToolUse", use+`,"tool_response":`+quote(text)).Stdout, "hookSpecificOutput.updatedToolOutput"); replaced.Exists() {
				text = replaced.String()
			}
			return answer{status: "ok", text: text}
		}
	}
}
