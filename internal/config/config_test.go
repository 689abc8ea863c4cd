package config_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/state"
)

var update = flag.Bool("update", false, "rewrite the JSON Schema")

const sample = `state: ./state
listen: {agents: "127.0.0.1:7411", console: "127.0.0.1:7412"}
taint: guarded
approvals: {hold: 45s, expire: 24h}
budgets: {calls: 5000, external_calls: 10, repeats: 20,
          calls_per_second: 1000}
model: {provider: anthropic, name: some-model, url: "http://127.0.0.1:1", key: "${MODEL_KEY}"}
callers:
  - {name: assistant, tenant: acme, roles: [agent, harness], token: "${AGENT_TOKEN}"}
  - {name: dana, tenant: acme, roles: [approver], token: "${DANA_TOKEN}"}
servers:
  mail:
    url: http://127.0.0.1:9000/mcp
    tools:
      read_inbox: {risk: read, output: untrusted}
      send_email: {risk: external, output: trusted, destinations: [to, cc]}
      "*": {risk: irreversible}
rules:
  - {name: no-bulk-mail, tool: send_email, when: 'size(args.to) > 20', verdict: deny}
  - {name: no-push, shell: "git push *", verdict: deny}
`

const file = "/etc/gate/countersign.yaml"

func setVariables(t *testing.T) {
	for _, name := range []string{"MODEL_KEY", "AGENT_TOKEN", "DANA_TOKEN"} {
		t.Setenv(name, "fake-"+name)
	}
}

func parse(t *testing.T, text string) *config.Config {
	t.Helper()
	cfg, err := config.Parse(file, []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func secretsOf(cfg *config.Config) (values []string) {
	for _, c := range cfg.Credentials {
		values = append(values, c.Value)
	}
	slices.Sort(values)
	return values
}

func TestTheDocumentedConfigLoads(t *testing.T) {
	setVariables(t)
	cfg := parse(t, sample)
	send := cfg.Servers["mail"].Tools["send_email"]
	got := fmt.Sprintln(filepath.ToSlash(string(cfg.State)), cfg.Approvals.Hold, cfg.Budgets.ExternalCalls, cfg.Callers[1].Token, send.Risk, send.Destinations, cfg.Rules[1].Shell)
	if want := "/etc/gate/state 45s 10 fake-DANA_TOKEN external [to cc] git push *\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}
	if got := fmt.Sprint(secretsOf(cfg)); got != "[fake-AGENT_TOKEN fake-DANA_TOKEN fake-MODEL_KEY]" {
		t.Errorf("the known secrets are %s", got)
	}
}

func TestTheManualsExamplesLoad(t *testing.T) {
	setVariables(t)
	t.Setenv("SHOP_TOKEN", "fake-shop")
	page, err := os.ReadFile("../../docs/config.md")
	examples := strings.Split(string(page), "```yaml")[1:]
	if len(examples) == 0 {
		t.Fatal("the page has no examples", err)
	}
	for _, example := range examples {
		text, _, _ := strings.Cut(example, "```")
		if err := parse(t, text).Locate(nil); err != nil {
			t.Error(err)
		}
	}
}

func TestFilesAsPeopleSaveThemGiveTheSameConfig(t *testing.T) {
	setVariables(t)
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(sample)) {
		wide = append(wide, byte(unit&0xff), byte(unit>>8))
	}
	want := parse(t, sample)
	for name, text := range map[string]string{
		"BOM":             "\ufeff" + sample,
		"CRLF":            strings.ReplaceAll(sample, "\n", "\r\n"),
		"UTF-16":          string(wide),
		"letter case":     strings.NewReplacer("guarded", "Guarded", "risk: read", "risk: READ", "deny", "Deny", "[approver]", "[Approver]").Replace(sample),
		"closing ---":     sample + "---\n",
		"a lone role":     strings.Replace(sample, "[approver]", "approver", 1),
		"a quoted number": strings.Replace(sample, "5000", `"5_000"`, 1),
	} {
		got := parse(t, text)
		if !reflect.DeepEqual([]any{got.State, got.Taint, got.Budgets, got.Callers, got.Servers, got.Rules}, []any{want.State, want.Taint, want.Budgets, want.Callers, want.Servers, want.Rules}) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestErrorsNameFileLineAndRemedy(t *testing.T) {
	const agent = "callers:\n- {name: a, roles: [agent], token: fake-one}\n"
	for text, want := range map[string]string{
		"taint: strict\nbugets: {}":                                                   `:2: unknown key "bugets"; did you mean "budgets"?`,
		"budgets:\n  externalCalls: 3":                                                `:2: budgets: unknown key "externalCalls"; did you mean "external_calls"?`,
		"approvals:\n  zzzzzzzz: 3":                                                   `use one of: hold, expire`,
		"\ntaint: stricct":                                                            `:2: taint: "stricct" is not allowed here; did you mean "strict"?`,
		"approvals: {hold: 45}":                                                       `:1: approvals.hold: "45" is not a length of time; write it with a unit`,
		"approvals: {expire: 0s}":                                                     `:1: approvals.expire: no call could ever be approved`,
		"budgets: {calls: -1}":                                                        `budgets.calls: "-1" is not allowed here; write a whole number`,
		"results: {max_size: big}":                                                    `write it like 4096, 64KiB or 10MB`,
		"rules:\n- name: x\n  tool: y":                                                `:2: rules[0]: verdict is missing`,
		"rules:\n  name: x":                                                           `:2: rules: expected a list`,
		"rules: []\nrules: []":                                                        `:2: "rules" was already given on line 1`,
		"taint: strict\n---\ntaint: guarded":                                          `a second document starts here`,
		"rules: [{tool: “send”, verdict: deny}]":                                      `:1: rules[0].tool: it is in typographic quotes`,
		"rules: [{shell: 'git\u00a0push', verdict: deny}]":                            `:1: rules[0].shell: it holds a no-break or zero-width space`,
		"protected_paths:\n- /secret\u200b":                                           `:2: protected_paths[0]: it holds a no-break`,
		"taint:\u00a0strict\nmode: enforce":                                           `line 1 holds a no-break`,
		"```yaml\ntaint: strict\n```":                                                 "remove the ``` lines",
		"listen:\n\tagents: x":                                                        `indent with spaces, not tabs`,
		"model: {key: ${NAME}}":                                                       `put quotes around "${NAME}"`,
		"database: ${COUNTERSIGN_TEST_UNSET}":                                         `:1: database: the environment variable COUNTERSIGN_TEST_UNSET is unset`,
		"database: ${OPEN":                                                            `${ is never closed`,
		"database: ${file:nowhere}":                                                   `create the file or correct the path`,
		"listen: {agents: 7411}":                                                      `listen.agents: "7411" is not an address`,
		`listen: {agents: "127.0.0.1:7412"}`:                                          `cannot share an address`,
		"servers:\n  a: {prefix: x}":                                                  `:2: servers.a: give either url or command`,
		"servers:\n  a:\n    command: npx -y thing":                                   `:3: servers.a.command: no shell splits the command`,
		"servers:\n  a:\n    url: localhost:9000":                                     `:3: servers.a.url: it must start with http://`,
		"callers:\n- {name: a, roles: [agent]}":                                       `:2: callers[0]: give either token`,
		"callers: [{name: a, roles: [agent, admin], token: x}]":                       `could approve its own calls`,
		agent + "- {name: a, roles: [approver], token: x}":                            `:3: callers[1]: a could approve its own calls`,
		agent + "- {name: b, roles: [admin], token: fake-one}":                        `:3: callers[1]: b has the same token as a`,
		"rules:\n- verdict: allow\n  tool:":                                           `:3: rules[0].tool: it is empty`,
		"hosted_tools: {a: {destinations: 'to, cc'}}":                                 `a list goes in brackets`,
		"servers: {builtin: {command: x}}":                                            `choose another`,
		"servers:\n  a:\n    command: x\n    tools:\n      t: {bind: {b: 'caller.'}}": `:5: servers.a.tools.t: `,
		"servers: {a: {command: x, tools: {t: {preview: {tool: r, server: b}}}}}":     `there is no server "b"`,
		"- a\n- b": `expected keys and values`,
	} {
		_, err := config.Parse(file, []byte(text))
		if _, ok := errors.AsType[*config.Error](err); !ok || !strings.HasPrefix(err.Error(), file) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q:\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestASettingThatWouldGuardLessThanItSaysIsRefused(t *testing.T) {
	const caller, people = "callers: [{name: a, token: x, ", "identity: {console: {roles: {admin: a}, "
	for text, want := range map[string]string{
		caller + "roles: agent, tools: }]":                                                     "restrict nothing",
		caller + "roles: approver, user: '${COUNTERSIGN_TEST_UNSET:-}'}]":                      "restrict nothing",
		"hosted_tools: {a: {callers: }}":                                                       "restrict nothing",
		"tools: {fetch_url: {hosts: }}":                                                        "restrict nothing",
		"rules: [{verdict: ask, approvers: }]":                                                 "restrict nothing",
		"rules: [{verdict: ask, not_self: ture}]":                                              "true or false",
		"rules: [{verdict: allow, name: [a]}]":                                                 "a single value",
		"protected_paths: [a, ~]":                                                              "an item is empty",
		"servers: {[a]: {}}":                                                                   "plain text",
		"servers: {a: {command: x, sandbox: }}":                                                "write {}",
		"servers: {a: {url: 'https://a.test', sandbox: {}}}":                                   "only a command can be confined",
		"servers: {a: {command: x, tools: {t: {output: trusted, trusted_when: 'true'}}}}":      "trusts every result",
		"servers: {hosted: {command: x}}":                                                      "choose another",
		"servers: {'': {command: x}}":                                                          "choose another",
		"servers: {a: {url: 'https://a.test', headers: {authorization: x}, oauth: {port: 1}}}": "remove one of them",
		"callers: [{name: '', roles: agent, token: x}]":                                        "needs a name",
		"callers: [{name: a, roles: [], token: x}]":                                            "needs a name",
		"callers: [{name: a, roles: agent, token_sha256: ab}]":                                 "64 hex",
		"listen: {agents: ':7411', tls: {cert: a, key: b}}\n" + caller + "roles: agent}]":      "short enough to guess",
		people + "client_id: a, issuer: 'http://login.example'}}":                              "only a provider on loopback",
		people + "client_id: '', issuer: 'https://login.example'}}":                            "it is empty",
		people + "client_id: a, issuer: 'https://login.example', session: 13h}}":               "at most 12h",
		"listen: {origins: ['null']}":                                                          "scheme and host alone",
		"metrics: {token: short}":                                                              "16 characters",
		"retention: {log: 30s}":                                                                "at least a day",
		"database: x\ndatabase_key: abcd":                                                      "64 hex",
		"approvals: {hold: -1s}":                                                               "not a length of time",
		"results: {max_size: 15EiB}":                                                           "not a size",
		"approvals: &a {<<: *a}":                                                               "expected keys and values",
		"hosted_tools: {a: {input_schema: &a [*a]}}":                                           "too deeply nested",
	} {
		if _, err := config.Parse(file, []byte(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q:\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestEveryGuardInTheFileReachesTheGate(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("HOME", dir)
	t.Setenv("A_KEY", "fake-a")
	t.Setenv("B_KEY", "fake-b")
	cfg := parse(t, `
state: /state
listen: {tls: {cert: /tls/cert, key: /tls/key}}
budgets: {spend: 0}
protected_paths: [~/private, here, "*.vault"]
rules: [{verdict: ask, not_self: yes}, {verdict: ask, not_self: on}]
hosted_tools: {h: {<<: [{risk: read}, {callers: ops}]}, typed: {input_schema: {required: [a], maxProperties: 1}}}
servers:
  a:
    command: [run, "${A_KEY}:${B_KEY}", "~", "https://app:fake-in-url@a.test"]
    env: {GH_PAT: fake-pat, DB_PASS: fake-pass, X-Auth: fake-auth, WEBHOOK_URL: fake-hook}
    prefix: a_
    sandbox: {}
    tools:
      t: {preview: {tool: r}, owner: {tool: r, when: "true"}, undo: {tool: u, target: {tool: r}}}
      "t*": {}
      "*": {risk: read}`)
	var tool, other countersign.Tool
	cfg.Servers["a"].Apply("t", &tool)
	cfg.Servers["a"].Apply("top", &other)
	hosted, err := cfg.Hosted()
	if err != nil {
		t.Fatal(err)
	}
	p, hidden := cfg.Policy(), cfg.Hidden()
	usual, _ := state.Default()
	command, _, err := cfg.Launch("a", nil)
	for what, holds := range map[string]bool{
		"a budget of nothing": p.Budgets.Spend == countersign.None,
		"yes and on":          p.Rules[0].NotSelf && p.Rules[1].NotSelf,
		"credentials":         len(p.Secrets) == 7,
		"protected paths":     slices.Equal(p.Protected[:3], []string{dir + "/private", "/etc/gate/here", "*.vault"}) && slices.Contains(p.Protected, "/tls/key"),
		"hidden paths":        slices.Contains(hidden, "/**/*.vault") && slices.Contains(hidden, string(usual)),
		"look-ups":            tool.PreviewWith.Tool == "a_r" && tool.OwnsWith.Tool == "a_r" && tool.UndoWith.Tool == "a_u",
		"a server's folders":  slices.Contains(tool.Dirs, dir),
		"the longest pattern": other.Risk == "",
		"hosted tools":        len(hosted[0].Callers) == 1 && string(hosted[0].InputSchema) == config.AnyObject && string(hosted[1].InputSchema) == `{"required":["a"],"maxProperties":1}`,
		"a server's sandbox":  err == nil && slices.Contains(command, "--server"),
	} {
		if !holds {
			t.Error("lost on the way:", what)
		}
	}
}

func TestAFileIsReadWholeOrNotAtAll(t *testing.T) {
	path := filepath.Join(t.TempDir(), config.FileName)
	t.Setenv("COUNTERSIGN_CONFIG", path)
	load := func(text string, load func(string) (*config.Config, error)) (*config.Config, error) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return load(config.Find(""))
	}
	if _, err := load("#"+strings.Repeat(" ", 8<<20)+"\ntaint: strict", config.Load); err == nil {
		t.Error("a file over the limit was read in part")
	}
	if _, err := load("protected_paths: ${COUNTERSIGN_TEST_UNSET}", config.LoadForReview); err == nil {
		t.Error("a policy is judged without one of its parts")
	}
	if cfg, err := load("database: ${COUNTERSIGN_TEST_UNSET}", config.LoadForClient); err != nil {
		t.Error(err)
	} else if _, err := cfg.StoreKey(); err == nil {
		t.Error("a client that lacks the database would open another")
	}
}

func TestAVariableIsNeverReadAsYAMLOrExpandedAgain(t *testing.T) {
	const value = "x\"}\nmode: observe #${HOME}"
	t.Setenv("ODD", value)
	cfg := parse(t, "model: {name: \"${ODD}\", key: \"$${KEPT} ${COUNTERSIGN_TEST_UNSET:-else}\"}\nrules: [{verdict: deny, shell: 'rm ${X}'}]")
	if cfg.Model.Name != value || cfg.Mode != "enforce" || cfg.Model.Key != "${KEPT} else" || cfg.Rules[0].Shell != "rm ${X}" {
		t.Errorf("got %+v", cfg)
	}
}

func TestCredentialsBecomeKnownSecretsAndOrdinaryValuesDoNot(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "key"), []byte("\ufefffake-from-file\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, value := range map[string]string{
		"CRM": "fake-unnamed", "AWS_REGION": "eu-central-1", "WORK": dir, "SOME_TOKEN": "fake-argument", "PLAIN": "some-folder",
		"DB_URL": "postgres://app:fake-password@db.test/app",
	} {
		t.Setenv(name, value)
	}
	cfg, err := config.Parse(filepath.Join(dir, config.FileName), []byte(`
servers:
  a:
    command: [run, "--token=${SOME_TOKEN}", "${PLAIN}"]
    env: {X: "${CRM}", AWS_REGION: "${AWS_REGION}", W: "${WORK}", NODE_ENV: production, API_KEY: fake-literal, DB: "${DB_URL}"}
  b:
    url: https://b.test/mcp
    headers: {Authorization: Bearer fake-bearer, X-Other: "${file:key}", Accept: application/json}
secrets: {known: {extra: fake-extra}}
`))
	if err != nil {
		t.Fatal(err)
	}
	if cfg, _ := config.Parse(filepath.Join(dir, config.FileName), []byte(`servers: {a: {command: [run, "${file:key}", "${DB_URL}"]}}`)); len(cfg.Credentials) != 2 {
		t.Errorf("on a command line, the known secrets are %s", secretsOf(cfg))
	}
	if got := fmt.Sprint(secretsOf(cfg)); got != "[fake-argument fake-bearer fake-extra fake-from-file fake-literal fake-password fake-unnamed]" {
		t.Errorf("the known secrets are %s", got)
	}
}

func TestClientsDoNotNeedTheServersVariables(t *testing.T) {
	cfg, err := config.ParseForClient(file, []byte(strings.ReplaceAll(sample, "${", "${COUNTERSIGN_TEST_UNSET_")))
	if err != nil || len(cfg.Callers) != 2 {
		t.Fatalf("got %+v, %v", cfg, err)
	}
	if _, err := config.ParseForClient(file, []byte("state: ${COUNTERSIGN_TEST_UNSET}")); err == nil {
		t.Error("a client that cannot tell where the state is went on with the default")
	}
}

func TestAToolTakesItsOwnEntryOrElseTheLongestPattern(t *testing.T) {
	server := parse(t, `servers: {a: {command: x, tools: {"*": {risk: irreversible, output: trusted}, "get_*": {risk: read}, get_paid: {}}}}`).Servers["a"]
	for name, want := range map[string]string{"other": "irreversible true", "get_x": "read false", "get_paid": " false"} {
		var tool countersign.Tool
		if server.Apply(name, &tool); fmt.Sprintf("%s %t", tool.Risk, tool.Trusted) != want {
			t.Errorf("%s is %q and trusted: %t; want %q", name, tool.Risk, tool.Trusted, want)
		}
	}
}

func TestAnchorsAndMergesWork(t *testing.T) {
	cfg := parse(t, "approvals: {expire: 7d}\nservers:\n  a:\n    command: x\n    tools:\n      r: &read {risk: read, output: trusted}\n      s: {<<: *read, output: untrusted}\n      t: *read")
	tools := cfg.Servers["a"].Tools
	if tools["s"].Risk != "read" || tools["s"].Output != "untrusted" || tools["t"].Output != "trusted" || cfg.Approvals.Expire != 7*24*time.Hour {
		t.Errorf("got %+v", tools)
	}
}

func TestAliasesCannotMakeAHugeConfig(t *testing.T) {
	text := "rules:\n- &r {verdict: ask, approvers: [" + strings.Repeat("a,", 2000) + "]}\n" + strings.Repeat("- *r\n", 2000)
	if _, err := config.Parse(file, []byte(text)); err == nil || !strings.Contains(err.Error(), "aliases") {
		t.Errorf("got %v", err)
	}
}

func TestAConfigInTheWorkingFolderIsNeverFound(t *testing.T) {
	home := t.TempDir()
	for _, name := range []string{"HOME", "XDG_CONFIG_HOME", "AppData"} {
		t.Setenv(name, home)
	}
	t.Setenv("COUNTERSIGN_CONFIG", "")
	t.Chdir(t.TempDir())
	if err := os.WriteFile(config.FileName, []byte("mode: observe"), 0o600); err != nil {
		t.Fatal(err)
	}
	if found := config.Find(""); found != "" {
		t.Errorf("found %s", found)
	}
	own, _ := config.UserFile()
	if err := errors.Join(os.MkdirAll(filepath.Dir(own), 0o700), os.WriteFile(own, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	if found := config.Find(""); found != own {
		t.Errorf("found %q, want %s", found, own)
	}
}

func TestTheJSONSchemaIsCurrent(t *testing.T) {
	const path = "../../docs/config.schema.json"
	want, err := config.JSONSchema()
	if err == nil && *update {
		err = os.WriteFile(path, want, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := os.ReadFile(path); string(got) != string(want) {
		t.Error("docs/config.schema.json is out of date; run: go test ./internal/config -update")
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Add("servers: &a {x: {<<: *a}}\nrules: [*a, ~]\nstate: $${a}${b:-~/c}")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "file:") || strings.Contains(text, `\`) || strings.Contains(text, "\x00") {
			t.Skip("it could read a file")
		}
		_, err := config.Parse(file, []byte(text))
		if _, ok := errors.AsType[*config.Error](err); err != nil && !ok {
			t.Errorf("the error names no file: %v", err)
		}
	})
}
