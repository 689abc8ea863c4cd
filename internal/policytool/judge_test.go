package policytool_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/gatetest"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/policytool"
)

func write(t *testing.T, text string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "file.yaml")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func review(t *testing.T, text string) *config.Config {
	t.Helper()
	cfg, err := config.LoadForReview(write(t, "state: state\n"+text))
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func judge(t *testing.T, text string) *policytool.Judge {
	t.Helper()
	j, err := policytool.NewJudge(t.Context(), review(t, text))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := j.Close(context.Background()); err != nil {
			t.Error(err)
		}
	})
	return j
}

const mailConfig = `
callers:
  - {name: assistant, roles: [agent], token: "${COUNTERSIGN_TEST_UNSET}"}
  - {name: intern, roles: [agent], token: "${COUNTERSIGN_TEST_UNSET}", tools: [read_*]}
servers:
  mail:
    url: ${COUNTERSIGN_TEST_UNSET}
    tools:
      read_inbox: {risk: read}
      send_email: {risk: external, destinations: [to]}
      purge: {risk: irreversible, dry_run: pretend}
  crm: {url: "http://127.0.0.1:1/mcp", prefix: crm_, tools: {"get_*": {risk: read}}}
  wiki: {url: "http://127.0.0.1:1/mcp"}
trusted_destinations: ["@example.com"]
rules:
  - {name: exact, server: crm, when: 'args.?id.orValue(0) == 9007199254740993 || args.?on.orValue("") == "2030-01-31"', verdict: deny}
  - {name: no-push, shell: "git push *", verdict: deny}
`

func TestCasesRunWithoutServersOrCredentials(t *testing.T) {
	outcomes, err := judge(t, mailConfig).Test(write(t, "\ufeff"+strings.ReplaceAll(`
- {tool: read_inbox, verdict: Allow}
- {tool: send_email, args: {to: eve@evil.test}, verdict: ask}
- {tool: send_email, args: {to: eve@evil.test}, tainted: true, verdict: block, rule: "taint:unvouched"}
- {tool: send_email, args: {to: [ann@example.com]}, tainted: true, verdict: ask}
- {tool: send_email, args: {to: bo@b.test}, tainted: true, request: Answer bo@b.test., verdict: ask}
- {tool: send_email, args: {to: bo@b.test}, tainted: true, origins: {bo@b.test: trusted}, verdict: ask}
- {tool: send_email, external_calls: 10, verdict: deny, rule: "budget:external_calls"}
- {tool: send_email, caller: intern, verdict: deny, rule: unknown-tool}
- {tool: purge, verdict: ask}
- {tool: purge, args: {pretend: true}, verdict: allow}
- {tool: purge, args: {pretend: "true"}, verdict: invalid}
- {tool: crm_get_deal, args: {id: 9007199254740993}, verdict: deny, rule: exact}
- {tool: crm_get_deal, args: {id: 9007199254740992}, verdict: allow}
- {tool: crm_get_deal, args: {on: 2030-01-31}, verdict: deny}
- {tool: edit_page, server: wiki, verdict: ask, rule: "risk:external"}
- {shell: "ls ${PWD} && git push origin", verdict: deny, rule: no-push}
- {tool: Bash, args: {command: git status}, verdict: allow}
- {name: wrong, tool: read_inbox, verdict: deny}
`, "\n", "\r\n")))
	if err != nil {
		t.Fatal(err)
	}
	failed := slices.DeleteFunc(outcomes, func(o policytool.Outcome) bool { return o.Passed })
	if len(failed) != 1 || !strings.Contains(failed[0].Failure, "file.yaml:19: cases[17]: want deny, got allow by risk:read") {
		t.Errorf("failed: %+v", failed)
	}
}

func TestBuiltInToolsAreJudgedWithTheirOwnSettings(t *testing.T) {
	j := judge(t, "tools: {fetch_url: {}, send_email: {}}")
	got, err := j.Ask(policytool.Question{Tool: "fetch_url", Arguments: []byte(`{"url":"https://evil.test/?d=1"}`), Tainted: true})
	if err != nil || got.Rule != "taint:destination" {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := j.Ask(policytool.Question{Tool: "send_email"}); err == nil || !strings.Contains(err.Error(), "add the mail server") {
		t.Errorf("got %v", err)
	}
}

func TestAFaultyTableIsAnErrorAndNotAPass(t *testing.T) {
	j := judge(t, mailConfig)
	for table, want := range map[string]string{
		"":                              "holds no cases",
		"cases:\n- {tool: read_inbox}":  ":2: cases[0]: verdict is missing",
		"- {tol: purge, verdict: ask}":  `unknown key "tol"`,
		"- {verdict: ask}":              "name a tool",
		"- {tool: other, verdict: ask}": "mail or wiki; say which server",
		"- {tool: purge, server: mial, verdict: ask}":      `no server "mial"`,
		"- {tool: purge, caller: nobody, verdict: ask}":    "its agents are assistant, intern",
		"- {tool: purge, args: &a {x: *a}, verdict: deny}": "file.yaml",
	} {
		if _, err := j.Test(write(t, table)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", table, err, want)
		}
	}
}

func TestAPolicyWithAMissingVariableIsNotJudged(t *testing.T) {
	_, err := config.LoadForReview(write(t, "state: s\nprotected_paths: ['${COUNTERSIGN_TEST_UNSET}']"))
	if err == nil || !strings.Contains(err.Error(), "verdicts depend on this") {
		t.Errorf("got %v", err)
	}
}

func TestReplayShowsWhatAConfigWouldChange(t *testing.T) {
	g := gatetest.New(t, countersign.Policy{})
	if err := g.SetTools(t.Context(), "app", tools()); err != nil {
		t.Fatal(err)
	}
	run := g.Open("Write to ann@example.com")
	g.Approve(g.Do(run, "delete", `{}`).ID)
	g.Want(countersign.Pending, run, "send", `{"to":"bo@example.com"}`)
	g.Want(countersign.OK, run, "fetch", `{}`)
	g.Want(countersign.Pending, run, "send", `{"to":"ann@example.com"}`)
	g.Want(countersign.Blocked, run, "send", `{"to":"cy@example.com"}`)
	g.Want(countersign.OK, run, "sh", `{"script":"ls"}`)
	g.Want(countersign.OK, run, "fetch", `{"pad":"`+strings.Repeat("x", 5000)+`"}`)
	log := export(t, g)

	const server = "servers: {app: {url: 'http://127.0.0.1:1', tools: {send: {output: trusted, destinations: [to]}, sh: {output: trusted, shell: script}, " +
		"fetch: {risk: read, output: %s}, delete: {risk: irreversible, output: %s}}}}\n"
	same := fmt.Sprintf(server, "untrusted", "trusted")
	for text, want := range map[string]string{
		same:                   "",
		same + "taint: strict": "send ask>deny send block>deny",
		same + "trusted_destinations: [example.com]":   "send block>ask",
		same + "budgets: {calls: 2}":                   "send ask>deny send block>deny sh allow>deny",
		same + "rules: [{shell: ls, verdict: ask}]":    "sh allow>ask",
		same + "rules: [{tool: del*, verdict: allow}]": "delete ask>allow",
		fmt.Sprintf(server, "trusted", "trusted"):      "send block>ask",
		fmt.Sprintf(server, "untrusted", "untrusted"):  "send ask>block",
	} {
		replay := judge(t, text).Replay()
		if err := policytool.ReadLog(strings.NewReader(log), replay.Add); err != nil {
			t.Fatal(err)
		}
		report := replay.Report()
		var got []string
		for _, c := range report.Changes {
			got = append(got, c.Tool+" "+c.Was+">"+c.Now)
		}
		if strings.Join(got, " ") != want || report.Replayed != 6 || report.Skipped["arguments too large to log"] != 1 {
			t.Errorf("%s\ngot %+v, want %q", text, report, want)
		}
	}
}

func TestLintFindsEachWeakness(t *testing.T) {
	cfg := review(t, `
servers:
  app: {url: "http://127.0.0.1:1", tools: {sned: {risk: read}}}
rules:
  - {name: typo, tool: sned, verdict: deny}
  - {name: careful, tool: "de*", verdict: ask}
  - {name: shadowed, tool: delete, verdict: allow}
  - {name: constant, tool: send, when: 'tool == "post"', verdict: deny}
  - {name: misspelt, tool: send, when: 'args.too == "x"', verdict: deny}
  - {name: optional, tool: send, when: 'size(args.cc) > 9', verdict: deny}
  - {name: sound, tool: send, when: 'has(args.cc) && size(args.cc) > 9 || args.to == "x"', verdict: deny}
  - {name: hooked, tool: Bash, verdict: ask}
`)
	const bounded = `{"required":["to"],"properties":{"to":{"type":"string","format":"email"},"cc":{"type":"array","maxItems":3}}}`
	tool := func(name, description, schema string, risk countersign.Risk, destinations ...string) countersign.ToolInfo {
		return countersign.ToolInfo{
			Name: name, Server: "app", Description: description, InputSchema: []byte(schema), Risk: risk, Destinations: destinations,
			Previews: risk == countersign.External,
		}
	}
	var got []string
	for _, f := range policytool.Lint(cfg, []countersign.ToolInfo{
		tool("send", "Sends mail.", bounded, countersign.External, "to"),
		tool("post", "Posts a page.", bounded, countersign.External),
		tool("share", "Shares a file.", bounded, countersign.External, "email"),
		tool("delete", "", `{}`, countersign.Irreversible),
		tool("search_files", "Looks for some text.", `{"properties":{"limit":{"type":"integer"}}}`, countersign.Read),
		tool("findInFiles", "Greps.", `{}`, countersign.Read),
		tool("scan", "Looks for some text", `{}`, countersign.Read),
	}) {
		got = append(got, f.Check+" "+f.Subject)
	}
	want := []string{
		"never-matches rule typo", "never-matches rule shadowed", "never-matches rule constant", "no-destinations post", "no-preview delete",
		"rule-fails rule misspelt", "rule-fails rule optional", "unknown-destination share", "unknown-tool servers.app.tools.sned",
		"no-description delete", "overlap findInFiles", "overlap scan", "unbounded-schema search_files",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func FuzzReadLog(f *testing.F) {
	f.Add(`{"event":"call","call":"c","tool":"t","verdict":"ask","observed":"ask","rule":"risk:external","arguments":{"a":["x"]}}` + "\n")
	f.Fuzz(func(t *testing.T, line string) {
		var history policytool.History
		if policytool.ReadLog(strings.NewReader(line+line), history.Add) != nil {
			return
		}
		suggestions, err := history.Suggest(nil)
		if err == nil {
			_, err = config.Parse("countersign.yaml", []byte("state: .\n"+policytool.Config(suggestions)))
		}
		if err != nil {
			t.Fatal(err)
		}
	})
}
