package setup

import (
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/gatetest"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/hook"
	"github.com/countersign-dev/countersign/internal/hook/service"
	"github.com/countersign-dev/countersign/internal/state"
)

type machine struct {
	Site
	t     *testing.T
	state state.Dir
}

// newMachine makes a HOME that holds files, by their paths within it.
func newMachine(t *testing.T, files map[string]string) machine {
	t.Helper()
	home, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	states := t.TempDir()
	for name, value := range map[string]string{"HOME": home, "XDG_STATE_HOME": states, "XDG_CONFIG_HOME": "", "CLAUDE_CONFIG_DIR": "", "CODEX_HOME": "", "COUNTERSIGN_CONFIG": ""} {
		t.Setenv(name, value)
	}
	m := machine{t: t, state: state.Dir(filepath.Join(states, "countersign")), Site: Site{
		Home: home, Project: filepath.Join(home, "app"), Binary: "/opt/it's here/countersign",
		Config: filepath.Join(home, ".config", "countersign", "countersign.yaml"),
	}}
	for name, text := range files {
		m.write(name, strings.ReplaceAll(text, "PROJECT", m.Project))
	}
	return m
}

func (m machine) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m machine) write(name, text string) {
	m.t.Helper()
	m.must(os.MkdirAll(filepath.Dir(filepath.Join(m.Home, name)), 0o700))
	m.must(os.WriteFile(filepath.Join(m.Home, name), []byte(text), 0o600))
}

// files returns all that HOME holds. A folder's text is "/".
func (m machine) files() map[string]string {
	m.t.Helper()
	files, root := map[string]string{}, os.DirFS(m.Home)
	m.must(fs.WalkDir(root, ".", func(name string, d fs.DirEntry, err error) error {
		if files[name] = "/"; err == nil && !d.IsDir() {
			var data []byte
			data, err = fs.ReadFile(root, name)
			files[name] = string(data)
		}
		return err
	}))
	return files
}

func (m machine) init() *Plan {
	m.t.Helper()
	plan, err := m.Plan()
	m.must(err)
	_, err = plan.Apply(m.t.Context())
	m.must(err)
	return plan
}

func (m machine) undo() {
	m.t.Helper()
	_, err := m.Undo(m.state)
	m.must(err)
}

func (m machine) config() *config.Config {
	m.t.Helper()
	cfg, err := config.Load(m.Config)
	m.must(err)
	return cfg
}

const filesystem = `{"command": "npx", "args": ["-y", "@modelcontextprotocol/server-filesystem", "/srv"]}`

func everyHost() map[string]string {
	return map[string]string{
		".claude.json":          `{"numStartups": 12345678901234567890, "mcpServers": {"files": ` + filesystem + `}, "projects": {"PROJECT": {"mcpServers": {"db": {"type": "stdio", "command": "no-such-db-server", "args": []}}}}}`,
		".claude/settings.json": "{\n\t\"hooks\": {\"PreToolUse\": [{\"matcher\": \"Bash\", \"hooks\": [{\"type\": \"command\", \"command\": \"mine\"}]}]} // mine\n}",
		".cursor/mcp.json": "\ufeff{\r\n    // servers\r\n    \"mcpServers\": {\r\n        \"gh\": {\r\n            \"command\": \"github-mcp-server\",\r\n" +
			"            /* rotate yearly */\r\n            \"env\": {\"GITHUB_TOKEN\": \"fake-value-for-tests\", \"PORT\": 1, \"TEAM\": \"${env:NO_SUCH_VARIABLE}\"},\r\n        },\r\n    },\r\n}\r\n",
		".gemini/settings.json":                     `{"mcpServers": {"files": {"command": "npx", "args": ["@modelcontextprotocol/server-filesystem", "$HOME"], "timeout": 5}}} // no line break`,
		".codex/config.toml":                        "",
		".config/Claude/claude_desktop_config.json": `{"mcpServers": {"disk": ` + filesystem + `}}`,
		".config/Code/User/mcp.json":                `{"servers": {"asks": {"command": "x", "env": {"KEY": "${input:key}"}}, "old": {"type": "sse", "url": "http://127.0.0.1:1/sse"}}}`,
		"app/.vscode/mcp.json":                      `{"servers": {"web": {"command": "npx", "args": ["@playwright/mcp", "--output-dir", "${workspaceFolder}/out"]}}}`,
		"app/.mcp.json":                             `{"mcpServers": {"unwanted": {"command": "x"}}}`,
		"app/.claude/settings.local.json":           `{"disabledMcpjsonServers": ["unwanted"]}`,
	}
}

func TestInitRoutesEveryHostOnceAndUndoRestoresEveryByte(t *testing.T) {
	m := newMachine(t, everyHost())
	before := m.files()
	if _, err := m.Plan(); err != nil || !maps.Equal(before, m.files()) {
		t.Fatalf("planning changed files, or failed: %v", err)
	}
	plan := m.init()
	after, cfg := m.files(), m.config()
	if got := slices.Sorted(maps.Keys(cfg.Servers)); !slices.Equal(got, []string{"db", "files", "files-2", "gh", "web"}) {
		t.Errorf("the servers are %v", got)
	}
	if gh := cfg.Servers["gh"]; gh.Env["GITHUB_TOKEN"] != "fake-value-for-tests" || gh.Env["PORT"] != "1" || gh.Tools["get_*"].Risk != "read" {
		t.Errorf("gh is %+v", gh)
	}
	if second := cfg.Servers["files-2"]; second.Prefix == "" || second.Command[2] != m.Home || cfg.Servers["web"].Command[3] != m.Project+"/out" {
		t.Errorf("the servers are %+v", cfg.Servers)
	}
	for name, wants := range map[string][]string{
		".config/countersign/countersign.yaml": {"Model-labelled", "${file:"},
		".claude.json":                         {"12345678901234567890", `"--server","db"`},
		".claude/settings.json":                {"// mine", `"mine"`, "|| exit 2", `"onFailure": "block"`, "PostToolUseFailure"},
		".cursor/mcp.json":                     {"\ufeff{\r\n    // servers", "/* rotate yearly */", `"--server","gh"],` + "\r\n"},
		".cursor/hooks.json":                   {`"failClosed": true`, `"version": 1`},
		".gemini/settings.json":                {`"timeout": 5`, "BeforeAgent", "// no line break"},
		".codex/hooks.json":                    {"hook codex"},
	} {
		for _, want := range wants {
			if !strings.Contains(after[name], want) || strings.Contains(after[name], "fake-value") {
				t.Errorf("%s lacks %q, or holds the token:\n%s", name, want, after[name])
			}
		}
	}
	if len(plan.Notes) != 4 || plan.Unread != nil {
		t.Errorf("notes %q, unread %v", plan.Notes, plan.Unread)
	}
	if !m.Routes(hook.ClaudeCode, "db") || !m.Routes(hook.Cursor, "") || m.Routes(hook.ClaudeCode, "unwanted") || m.Routes(hook.ClaudeCode, "gh") {
		t.Error("Routes is wrong")
	}

	if again := m.init(); again.Changes() != nil || !maps.Equal(after, m.files()) {
		t.Errorf("a second run changed %v", again.Changes())
	}
	if m.undo(); !maps.Equal(before, m.files()) {
		t.Errorf("after undo:\n%q", m.files())
	}
	if left, _ := os.ReadDir(string(m.state)); len(left) > 0 {
		t.Errorf("left in the state folder: %v", left)
	}
}

func TestAProjectsOwnEntryOfTheSameNameIsNotTakenAsRouted(t *testing.T) {
	m := newMachine(t, map[string]string{".claude.json": `{"mcpServers": {"files": ` + filesystem + `}}`})
	m.init()
	m.write("app/.mcp.json", `{"mcpServers": {"files": `+filesystem+`}}`)
	if m.Routes(hook.ClaudeCode, "files") {
		t.Error("the hook would leave an unguarded server to the gate")
	}
}

func TestUndoKeepsWhatWasWrittenSince(t *testing.T) {
	m := newMachine(t, everyHost())
	m.init()
	for _, name := range []string{".claude.json", ".claude/settings.json"} {
		m.write(name, strings.Replace(m.files()[name], "{", `{"later": 1,`, 1))
	}
	m.write(".config/countersign/countersign.yaml", m.files()[".config/countersign/countersign.yaml"]+"taint: strict\n")
	m.write(".config/Claude/claude_desktop_config.json", `{"mcpServers": {"notion": {"command": "notion-mcp-server"}}}`)
	m.Binary = "/opt/moved/countersign"
	m.init()
	if settings := m.files()[".claude/settings.json"]; strings.Contains(settings, "s here") || m.config().Servers["notion"].Command == nil {
		t.Errorf("the second run left %s", settings)
	}
	m.undo()
	files := m.files()
	for name, want := range map[string]string{".claude.json": filesystem, ".claude/settings.json": `"mine"`} {
		if _, err := parseDocument([]byte(files[name])); err != nil || !strings.Contains(files[name], want) || !strings.Contains(files[name], "later") || strings.Contains(files[name], "countersign") {
			t.Errorf("%s (%v):\n%s", name, err, files[name])
		}
	}
	if cfg := m.config(); cfg.Taint != "strict" {
		t.Error("the edited policy was lost")
	}
}

func TestAFileThatCannotBeReadIsNamedAndLeft(t *testing.T) {
	for _, text := range []string{`{"mcpServers": {`, "[]", "\xff\xfe{\x00}\x00", `{"hooks": []}`} {
		m := newMachine(t, map[string]string{".gemini/settings.json": text, ".codex/hooks.json": ""})
		plan := m.init()
		if len(plan.Unread) != 1 || !strings.Contains(plan.Unread[0].Error(), "settings.json") || m.files()[".gemini/settings.json"] != text {
			t.Errorf("%q: %v", text, plan.Unread)
		}
		if !json.Valid([]byte(m.files()[".codex/hooks.json"])) {
			t.Error("the other hosts were not set up")
		}
	}
}

func TestALinkedFileStaysLinked(t *testing.T) {
	m := newMachine(t, map[string]string{"dotfiles/claude.json": "{}", ".claude/x": ""})
	link := filepath.Join(m.Home, ".claude", "settings.json")
	m.must(os.Symlink("../dotfiles/claude.json", link))
	m.init()
	if _, err := os.Readlink(link); err != nil || !strings.Contains(m.files()["dotfiles/claude.json"], "PreToolUse") {
		t.Errorf("the link was replaced: %v", err)
	}
}

func TestAnExistingConfigKeepsItsText(t *testing.T) {
	const mine = "# mine\r\nservers:\r\n    mail: {url: \"http://127.0.0.1:1/mcp\"} # here\r\n\r\nrules:\r\n- {tool: x, verdict: deny}"
	m := newMachine(t, map[string]string{
		".config/countersign/countersign.yaml": mine, ".claude.json": `{"mcpServers": {"mail": ` + filesystem + `}}`,
		".claude/settings.json": `{"permissions": {"deny": ["Bash(git push:*)"]}}`,
	})
	m.init()
	text, cfg := m.files()[".config/countersign/countersign.yaml"], m.config()
	for line := range strings.Lines(mine) {
		if !strings.Contains(text, line) || len(cfg.Servers) != 2 || len(cfg.Rules) != 2 {
			t.Fatalf("lost %q:\n%s", line, text)
		}
	}
}

func TestClaudeCodesRulesKeepTheirMeaning(t *testing.T) {
	m := newMachine(t, map[string]string{
		".claude/settings.json": `{"permissions": {
			"allow": ["Bash(git push:*)", "Bash(rm *)", "Read", "mcp__wiki", "Edit(//srv/**)"],
			"ask": ["Bash(git push --force *)", "WebFetch(domain:*.example.com)"],
			"deny": ["Bash(rm -rf *)", "Read(./secrets/**)", "Edit(~/notes/*.md)", "mcp__wiki__wipe", "Bash(curl * | sh)"]}}`,
		"app/.claude/settings.json": `{"permissions": {"allow": ["Bash(kill *)"], "deny": ["Edit(/go.sum)", "Bash(make)"]}}`,
	})
	if plan := m.init(); len(plan.Notes) != 1 || !strings.Contains(plan.Notes[0], "curl") {
		t.Errorf("notes: %q", plan.Notes)
	}
	cfg := m.config()
	gate := gatetest.New(t, cfg.Policy())
	hooks := service.New(gate.Gate, func() *config.Config { return cfg })
	for _, tt := range []struct{ want, dir, tool, input string }{
		{"pass", "/", "Bash", `{"command":"git push origin main"}`},
		{"ask", "/", "Bash", `{"command":"git push --force origin"}`},
		{"pass", "/", "Bash", `{"command":"rm a"}`},
		{"deny", "/", "Bash", `{"command":"ls && rm -rf a"}`},
		{"pass", m.Project, "Bash", `{"command":"kill 1"}`},
		{"ask", m.Project + "2", "Bash", `{"command":"kill 1"}`},
		{"deny", m.Project + "/web", "Bash", `{"command":"make"}`},
		{"pass", m.Project, "Bash", `{"command":"make test"}`},
		{"deny", "/a", "Read", `{"file_path":"/a/secrets/b/c"}`},
		{"deny", "/a", "Grep", `{"pattern":"x","path":"/a/secrets"}`},
		{"pass", "/a", "Read", `{"file_path":"/a/secrets.go"}`},
		{"deny", m.Home, "Write", `{"file_path":"` + m.Home + `/notes/a.md"}`},
		{"pass", m.Home, "Write", `{"file_path":"` + m.Home + `/notes/a/b.md"}`},
		{"deny", m.Project, "Edit", `{"file_path":"` + m.Project + `/go.sum"}`},
		{"pass", m.Project, "Edit", `{"file_path":"` + m.Project + `/sub/go.sum"}`},
		{"pass", m.Project, "Edit", `{"file_path":"/srv/a"}`},
		{"ask", "/", "WebFetch", `{"url":"https://A.example.com:8/x"}`},
		{"pass", "/", "WebFetch", `{"url":"https://example.com/"}`},
		{"pass", "/", "WebFetch", `{"url":"https://a.example.com.example.org/"}`},
		{"pass", "/", "mcp__wiki__edit", `{}`},
		{"deny", "/", "mcp__wiki__wipe", `{}`},
	} {
		a, err := hooks.Handle(t.Context(), gate.Agent, hook.Event{
			Host: hook.ClaudeCode, Moment: hook.Before, Session: tt.dir + tt.tool + tt.input, Dir: tt.dir, Tool: tt.tool, Input: []byte(tt.input),
		})
		if got := map[bool]string{true: "deny"}[a.Deny != ""] + map[bool]string{true: "ask"}[a.Ask != ""]; err != nil || got != strings.TrimSuffix(tt.want, "pass") {
			t.Errorf("%+v: got %+v, %v", tt, a, err)
		}
	}
}

func TestProposalsAreCautious(t *testing.T) {
	for tool, want := range map[string]string{
		`{"name":"getWeather"}`:                                                          "getWeather: {risk: read, output: untrusted}",
		`{"name":"get_or_create_user"}`:                                                  "get_or_create_user: {risk: external, output: untrusted}",
		`{"name":"delete_all","annotations":{"readOnlyHint":true}}`:                      "delete_all: {risk: irreversible, output: untrusted}",
		`{"name":"send_email","inputSchema":{"properties":{"to":{},"cc":{},"body":{}}}}`: "send_email: {risk: external, output: untrusted, destinations: [cc, to]}",
		`{"name":"x: {risk: read}\n#"}`:                                                  `"x: {risk: read}\n#": {risk: read, output: untrusted}`,
	} {
		if got := definitions([][]byte{[]byte(tool)})[0].propose(); got != want {
			t.Errorf("%s\n got %s\nwant %s", tool, got, want)
		}
	}
}

func FuzzEditingKeepsAFileValid(f *testing.F) {
	for _, text := range everyHost() {
		f.Add(text)
	}
	f.Add("{\"a\":1, // one\n\"hooks\":{/* none */} // last\n,}")
	f.Fuzz(func(t *testing.T, text string) {
		doc, err := parseDocument([]byte(text))
		if err != nil {
			return
		}
		site := Site{Binary: "/bin/countersign", Config: "/c.yaml"}
		if _, err := site.installHooks(doc, hook.ClaudeCode); err != nil {
			return
		}
		doc.remove([]string{"a", "mcpServers"})
		if doc, err = parseDocument(doc.bytes()); err != nil {
			t.Fatal(err)
		}
		if changed, _ := site.installHooks(doc, hook.ClaudeCode); changed {
			t.Fatalf("the hooks were lost:\n%s", doc.bytes())
		}
		uninstallHooks(doc, hook.ClaudeCode)
		if _, err = parseDocument(doc.bytes()); err != nil {
			t.Fatal(err)
		}
	})
}
