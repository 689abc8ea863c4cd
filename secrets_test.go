package countersign_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	cs "github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/gatetest"
)

const knownSecret = "not-a-real-" + "password-0451"

var secretive = cs.Policy{Secrets: map[string]string{"db": knownSecret}}

func TestASecretReachesOnlyTheTool(t *testing.T) {
	token := "ghp_" + strings.Repeat("aB3d", 9)
	leak := "has " + knownSecret + " and " + token + " and " + base64.StdEncoding.EncodeToString([]byte(knownSecret))
	var removing spy
	failing := spy{answer: func(context.Context, cs.Request) (cs.Output, error) { return cs.Output{}, errors.New(leak) }}
	def := remove
	def.Description, def.Preview = leak, func(context.Context, cs.Request) (string, error) { return leak, nil }
	w := newWorld(t)
	g := w.gate(secretive, saying(look, strings.Repeat("x ", 90)+leak), failing.tool(save), removing.tool(def), new(spy).tool(send))

	arguments := fmt.Sprintf(`{"text":%q}`, leak)
	run := g.Open(leak)
	withMeta := cs.Call{Run: run, Tool: "remove", Arguments: []byte(arguments), Meta: []byte(arguments), IdempotencyKey: knownSecret}
	pending := must(g.Call(t.Context(), g.Agent, withMeta))
	declined := g.Do(run, "remove", `{}`)
	g.Decline(declined.ID, leak)
	seen := []any{
		g.Tools(g.Agent), pending, g.Show(pending.ID), g.Approve(pending.ID), g.Do(run, "remove", `{}`), must(g.Run(t.Context(), g.Agent, run)),
		g.Do(run, "look", `{}`), g.Do(run, "save", arguments), g.Do(run, leak, `{}`), g.Do(leak, "look", `{}`), g.Do(run, "look", `{"a":`+leak),
		g.Show(g.Do(run, "send", fmt.Sprintf(`{"to":%q}`, "https://example.com/"+token)).ID),
		string(must(g.Admit(t.Context(), g.Agent, run, "server", true, []byte(arguments)))),
	}
	equal(t, string(removing.requests[0].Arguments), arguments)

	everything := must(json.Marshal(seen))
	for _, file := range must(filepath.Glob(w.path + "*")) {
		everything = append(everything, must(os.ReadFile(file))...)
	}
	for _, secret := range strings.Fields(leak) {
		if i := bytes.Index(everything, []byte(secret[:min(len(secret), 14)])); len(secret) > 3 && i >= 0 {
			t.Errorf("leaked: %q", everything[max(i-200, 0):i+len(secret)])
		}
	}
}

func TestAKnownSecretCannotLeave(t *testing.T) {
	var tool spy
	policy := secretive
	policy.Rules = allowAll.Rules
	g := newWorld(t).gate(policy, tool.tool(send), tool.tool(cs.Tool{Name: "fetch", Risk: cs.Read, Destinations: []string{"url"}}))
	equal(t, g.Want(cs.Denied, "", "send", fmt.Sprintf(`{"body":"%x"}`, knownSecret)).Rule, "secret")
	equal(t, g.Want(cs.Denied, "", "fetch", `{"url":"https://example.com/?`+knownSecret+`"}`).Rule, "secret")
	tool.want(t, 0)
}

func TestWhatOnlyLooksLikeASecretIsMaskedOnRecordAndStopsNoCall(t *testing.T) {
	var mail spy
	token := "ghp_" + strings.Repeat("aB3d", 9)
	g := newWorld(t).gate(allowAll, mail.tool(send))
	shown := string(g.Show(g.Want(cs.OK, "", "send", `{"body":"Tokens look like `+token+`, you know."}`).ID).Arguments)
	wantText(t, shown, "Tokens look like [REDACTED:github-token:", "], you know.")
	wantNoText(t, shown, token)
	mail.want(t, 1)
}

func TestAPlaceholderIsNeverWrittenOverItsSecret(t *testing.T) {
	var tool spy
	g := newWorld(t).gate(secretive, saying(look, "PASSWORD="+knownSecret), tool.tool(save))
	back := fmt.Sprintf(`{"text":%q}`, g.Want(cs.OK, "", "look", `{}`).Text())
	equal(t, g.Want(cs.Invalid, "", "save", back).Rule, "placeholder")
	g.Want(cs.OK, "", "look", back)
	tool.want(t, 0)
}

func TestASecretLearnedDuringACallIsScrubbedFromItsResult(t *testing.T) {
	const token = "plainly-fake-" + "fresh-token"
	var g *gatetest.Gate
	g = newWorld(t).gate(cs.Policy{}, cs.Tool{
		Name: "whoami", Risk: cs.Read, InputSchema: []byte(`{"type":"object"}`),
		Run: func(context.Context, cs.Request) (cs.Output, error) {
			return cs.Output{Text: "you sent " + token}, g.SetPolicy(cs.Policy{Secrets: map[string]string{"token": token}})
		},
	})
	if got := g.Want(cs.OK, "", "whoami", `{}`).Text(); strings.Contains(got, token) {
		t.Errorf("the result is %q", got)
	}
}

func TestADryRunCannotCarryAKnownSecretOut(t *testing.T) {
	var tool spy
	def := cs.Tool{Name: "post", DryRun: "dry_run", InputSchema: []byte(`{"type":"object","properties":{"dry_run":{},"text":{}}}`)}
	g := newWorld(t).gate(secretive, tool.tool(def))
	g.Want(cs.Denied, "", "post", `{"dry_run":true,"text":"`+knownSecret+`"}`)
	tool.want(t, 0)
}

func TestASecretIsScrubbedBeforeItIsCut(t *testing.T) {
	token := "ghp_" + strings.Repeat("aB3d", 9)
	policy := secretive
	policy.Budgets = cs.Budgets{Calls: cs.Unlimited, CallsPerSecond: cs.Unlimited, Sums: []cs.Sum{{Tool: "pay", Argument: "amount"}}}
	policy.Rules = []cs.Rule{{Shell: "mysql *", Verdict: cs.Deny}, {Tool: "rule", When: `{"a": true}[args.key]`, Verdict: cs.Deny}}
	typed, previewed := look, remove
	typed.InputSchema = []byte(`{"type":"object","properties":{"n":{"type":"integer"},"e":{"enum":["a"]},"p":{"pattern":"^a$"}}}`)
	previewed.PreviewWith = &cs.PreviewLookup{Tool: "page", Arguments: map[string]string{"id": "args.id"}}
	w := newWorld(t)
	var tool spy
	g := w.gate(policy, page, tool.tool(send), tool.tool(save), tool.tool(typed), tool.tool(previewed),
		tool.tool(cs.Tool{Name: "shell", Shell: "command"}), tool.tool(cs.Tool{Name: "rule"}), tool.tool(cs.Tool{Name: "pay"}))
	g.Want(cs.OK, "", "page", `{}`)
	leaks := map[string]bool{}
	for _, secret := range []string{knownSecret, token} {
		for pad := 0; pad < 200; pad += 8 {
			text := strings.Repeat("x", pad) + "/" + secret
			for _, c := range []cs.Call{
				call("send", `{"to":"`+text+`"}`), call("shell", `{"command":"mysql `+text+`"}`), call("save", `{"path":"`+text+`/.env"}`),
				call("rule", `{"key":"`+text+`"}`), call("pay", `{"amount":"`+text+`"}`), call("remove", `{"id":"`+text+`"}`),
				call("look", `{"n":"`+text+`","e":"`+text+`","p":"`+text+`"}`), call("look", `{"`+text+`":1}`),
				call("look", `{"`+text+`":1,"`+text+`":1}`), call(text, `{}`), {Run: text, Tool: "look"},
			} {
				res := must(g.Call(t.Context(), g.Agent, c))
				if seen := must(json.Marshal([]any{res, g.Show(res.ID)})); bytes.Contains(seen, []byte(secret[:12])) {
					leaks[fmt.Sprintf("%.6s: %.60s", c.Tool, strings.ReplaceAll(res.Message, "x", ""))] = true
				}
			}
		}
	}
	for leak := range leaks {
		t.Error("part of a secret leaked from", leak)
	}
}
