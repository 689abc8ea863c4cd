package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/hook"
	"github.com/countersign-dev/countersign/internal/scrub"
	"github.com/countersign-dev/countersign/internal/shell"
	"github.com/countersign-dev/countersign/internal/state"
)

// A Change is what will happen to one file.
type Change struct {
	// Path is as a person would write it.
	Path  string
	Steps []string
}

// A Plan is what `init` would do. Making one changes and starts nothing.
type Plan struct {
	// Notes say what is left as it is, and why.
	Notes []string
	// Unrouted describes each server that a host now reaches without the gate, and what to do about it.
	Unrouted []string
	// Unread lists the settings files that could not be used.
	Unread []error

	site     Site
	config   *config.Config
	policy   *edit
	edits    []*edit
	servers  map[string]config.Server // to add, by the gate's name
	rules    []config.Rule
	rulesFor map[string]string // Claude Code's names for servers, to the gate's
}

// An edit is a file on its way to being changed.
type edit struct {
	backup
	before []byte // nil if there is no such file
	doc    *document
	steps  []string
}

// Plan works out what it takes to guard the site's agents.
func (s Site) Plan() (*Plan, error) {
	p := &Plan{site: s, servers: map[string]config.Server{}, rulesFor: map[string]string{}, policy: &edit{backup: backup{Path: s.Config}}}
	var err error
	if p.policy.before, err = readFile(s.Config); err != nil {
		return nil, fmt.Errorf("read %s: %w", s.Config, err)
	}
	if p.config, err = config.ParseForClient(s.Config, p.policy.before); err != nil {
		return nil, err
	}
	if p.policy.before == nil {
		p.policy.steps = []string{"create the policy"}
	}
	var projects []string
	if e := p.open(s.claudeState()); e != nil {
		projects = e.doc.names("projects")
	}
	for _, l := range s.lists(projects) {
		if e := p.open(l.file); e != nil {
			for _, name := range e.doc.names(l.path...) {
				routed := len(e.Entries)
				note := fmt.Sprintf("The server %q in %s is not routed through the gate", name, s.short(l.file))
				if err := p.route(e, l, name); err != nil {
					note += fmt.Sprintf(": %v.", err)
					p.Notes, p.Unrouted = append(p.Notes, note), append(p.Unrouted, note)
				} else if len(e.Entries) > routed {
					p.Unrouted = append(p.Unrouted, note+"; run `countersign init`.")
				}
			}
		}
	}
	for _, sc := range s.claudeScopes() {
		p.importRules(sc)
	}
	for _, host := range hook.Hosts() {
		if file, ok := s.hookFile(host); ok {
			p.hook(p.open(file), host)
		}
	}
	return p, nil
}

// open returns the edit of a settings file, or nil if the file cannot be used.
func (p *Plan) open(path string) *edit {
	// A file that is a link is changed at its target, so that it stays one.
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	i := slices.IndexFunc(p.edits, func(e *edit) bool { return e.Path == path })
	if i < 0 {
		e := &edit{backup: backup{Path: path}}
		var err error
		if e.before, err = readFile(path); err == nil {
			e.doc, err = parseDocument(e.before)
		}
		if i, p.edits = len(p.edits), append(p.edits, e); err != nil {
			p.unusable(e, err)
		}
	}
	if p.edits[i].doc == nil {
		return nil
	}
	return p.edits[i]
}

func (p *Plan) unusable(e *edit, err error) {
	e.doc, e.steps = nil, nil
	p.Unread = append(p.Unread, fmt.Errorf("%s is left as it is: %w", p.site.short(e.Path), err))
}

func (p *Plan) hook(e *edit, host hook.Host) {
	if e == nil {
		return
	}
	if changed, err := p.site.installHooks(e.doc, host); err != nil {
		p.unusable(e, err)
	} else if changed {
		e.Hooks, e.steps = host, append(e.steps, "install the hooks for "+string(host))
		if host == hook.Codex {
			p.Notes = append(p.Notes, "Codex runs a new hook only once you have trusted it: type /hooks there.")
		}
	}
}

// route points one of a host's entries at the gate, and gives the gate the server.
func (p *Plan) route(e *edit, l list, name string) error {
	s, path := p.site, append(slices.Clip(l.path), name)
	var old entry
	if err := decode(e.doc.find(path...), &old); err != nil {
		return fmt.Errorf("its entry is malformed (%w)", err)
	}
	if s.ours(old) {
		if l.host == hook.ClaudeCode && s.routed(old) {
			p.rulesFor[toolSafe(name)] = old.flag("--server")
		}
		if old.Command == s.Binary || !filepath.IsAbs(old.Command) || !s.routed(old) {
			return nil
		}
		e.steps = append(e.steps, fmt.Sprintf("point %q at %s", name, s.short(s.Binary)))
		return e.doc.set(s.Binary, append(path, "command")...)
	}
	if p.config.Listen.Agents != "" && strings.Contains(cmp.Or(old.HTTPURL, old.URL, old.ServerURL), "//"+p.config.Listen.Agents+"/") {
		return nil // the gate itself
	}
	if p.refused(l, name) {
		return errors.New("it is disabled")
	}
	server, err := s.server(l, old)
	if err != nil {
		return err
	}
	gateName := p.adopt(name, server)
	if l.host == hook.ClaudeCode {
		p.rulesFor[toolSafe(name)] = gateName
	}
	e.Entries = append(e.Entries, original{Path: path, Text: string(e.doc.find(path...).Pack())})
	e.steps = append(e.steps, fmt.Sprintf("route %q through the gate", name))
	err = errors.Join(
		e.doc.set(s.Binary, append(path, "command")...),
		e.doc.set([]string{"stdio", "--config", s.Config, "--server", gateName}, append(path, "args")...))
	if old.Type != "" {
		err = errors.Join(err, e.doc.set("stdio", append(path, "type")...))
	}
	e.doc.remove(connection(), path...)
	return err
}

// refused reports whether the user has told Claude Code not to start one of a project's servers.
func (p *Plan) refused(l list, name string) bool {
	if filepath.Base(l.file) != ".mcp.json" {
		return false
	}
	listed := func(file string, path ...string) bool {
		var names []string
		e := p.open(file)
		return e != nil && decode(e.doc.find(append(path, "disabledMcpjsonServers")...), &names) == nil && slices.Contains(names, name)
	}
	return listed(p.site.claudeState(), "projects", l.project) ||
		slices.ContainsFunc(p.site.claudeScopes(), func(sc scope) bool { return listed(sc.file) })
}

// adopt returns the gate's name for a server. Hosts that share a server share its entry.
func (p *Plan) adopt(name string, server config.Server) string {
	known := maps.Clone(p.servers)
	maps.Copy(known, p.config.Servers)
	for _, other := range slices.Sorted(maps.Keys(known)) {
		if sameServer(known[other], server) {
			return other
		}
	}
	base := cmp.Or(toolSafe(name), "server")
	name = base
	for n := 2; known[name].URL != "" || known[name].Command != nil; n++ {
		name = fmt.Sprintf("%s-%d", base, n)
	}
	p.servers[name] = server
	how := "it will be asked for its tools"
	if preset := presetFor(server); preset != "" {
		how = "with the model-labelled " + preset + " preset"
	}
	reach := cmp.Or(server.URL, shell.Join(server.Command...))
	if scrubber, err := scrub.New(scrub.Options{}); err == nil {
		reach = scrubber.Text(reach)
	}
	p.policy.steps = append(p.policy.steps, fmt.Sprintf("add the server %s (%s): %s", name, how, reach))
	return name
}

func (p *Plan) importRules(sc scope) {
	e := p.open(sc.file)
	if e == nil {
		return
	}
	count := 0
	for _, verdict := range []string{"deny", "ask", "allow"} {
		var permissions []string
		if err := decode(e.doc.find("permissions", verdict), &permissions); err != nil {
			p.Notes = append(p.Notes, fmt.Sprintf("permissions.%s in %s is not a list of rules, and is not imported.", verdict, p.site.short(sc.file)))
		}
		for _, permission := range permissions {
			rule, err := p.site.importRule(permission, verdict, sc, p.rulesFor)
			// By name, so that one that the user has since edited counts as imported.
			same := func(other config.Rule) bool { return other.Name == rule.Name }
			switch {
			case errors.Is(err, errNoEffect):
			case err != nil:
				p.Notes = append(p.Notes, fmt.Sprintf("The %s rule %.80q stays with Claude Code alone: %v.", verdict, permission, err))
			case !slices.ContainsFunc(p.config.Rules, same) && !slices.ContainsFunc(p.rules, same):
				p.rules, count = append(p.rules, rule), count+1
			}
		}
	}
	if count > 0 {
		p.policy.steps = append(p.policy.steps, fmt.Sprintf("import permission rules from %s (%d)", p.site.short(sc.file), count))
	}
}

// Changes lists the files that the plan changes, the policy first.
func (p *Plan) Changes() []Change {
	var changes []Change
	for _, e := range p.pending() {
		changes = append(changes, Change{p.site.short(e.Path), e.steps})
	}
	return changes
}

func (p *Plan) pending() []*edit {
	return slices.DeleteFunc(append([]*edit{p.policy}, p.edits...), func(e *edit) bool { return e.steps == nil })
}

// Apply starts each new server once to hear its tools, backs up the files and changes them.
// It returns what the user should know of the servers. After an error, [Undo] restores what was changed.
func (p *Plan) Apply(ctx context.Context) (warnings []string, err error) {
	dir := p.config.StateDir()
	if err := dir.Create(); err != nil {
		return nil, err
	}
	tools, warnings := p.discover(ctx)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	secrets := map[string]string{}
	text, err := p.policyText(tools, func(server, key, value string) string {
		name := "init-secret-" + server + "-" + toolSafe(key)
		secrets[name] = value
		return "${file:" + dir.Path(name) + "}"
	})
	if err != nil {
		return nil, err
	}
	for name, value := range secrets {
		if err := dir.WriteFile(name, []byte(value+"\n")); err != nil {
			return nil, err
		}
		p.policy.Secrets = append(p.policy.Secrets, name)
	}
	if _, err := config.ParseForClient(p.site.Config, text); err != nil {
		return nil, fmt.Errorf("nothing was changed, because the new config would not load: %w", err)
	}
	for _, e := range p.pending() {
		after := text
		if e != p.policy {
			after = e.doc.bytes()
		}
		if err := replace(dir, e.backup, e.before, after); err != nil {
			return nil, fmt.Errorf("change %s: %w", p.site.short(e.Path), err)
		}
	}
	return warnings, nil
}

// discover asks the new servers that have no preset for their tools, all at once.
func (p *Plan) discover(ctx context.Context) (map[string][]definition, []string) {
	var mu sync.Mutex
	var wg sync.WaitGroup
	var warnings []string
	tools := map[string][]definition{}
	for name, server := range p.servers {
		if presetFor(server) != "" {
			continue
		}
		wg.Go(func() {
			// Only the config's own reader knows what its references stand for.
			alone := "servers:\n  " + strings.Join(serverLines(name, server, nil), "\n  ")
			var listed [][]byte
			cfg, err := config.Parse(p.site.Config, []byte(alone))
			if err == nil {
				listed, err = listTools(ctx, name, cfg.Servers[name])
			}
			mu.Lock()
			defer mu.Unlock()
			if tools[name] = definitions(listed); err != nil {
				warning := fmt.Sprintf("%s did not list its tools (%.300v), so each of them will wait for a person until you class it.", name, err)
				if server.URL != "" && len(server.Headers) == 0 {
					warning += " If it needs you to sign in, run `countersign login " + name + "`."
				}
				warnings = append(warnings, warning)
			}
		})
	}
	wg.Wait()
	slices.Sort(warnings)
	return tools, warnings
}

// policyText returns the config with the new servers and rules. keep stores a secret, and returns a reference to it.
func (p *Plan) policyText(tools map[string][]definition, keep func(server, key, value string) string) ([]byte, error) {
	// The gate has one set of names for all servers' tools. A preset stands for the names that its server has.
	taken := map[string]bool{}
	for _, server := range p.config.Servers {
		taken["preset "+presetFor(server)] = presetFor(server) != ""
		for name := range server.Tools {
			taken[server.Prefix+name] = true
		}
	}
	var servers, rules []string
	for _, name := range slices.Sorted(maps.Keys(p.servers)) {
		server := p.servers[name]
		var names []string
		if preset := presetFor(server); preset != "" {
			names = append(names, "preset "+preset)
		}
		for _, d := range tools[name] {
			names = append(names, d.Name)
		}
		if slices.ContainsFunc(names, func(name string) bool { return taken[name] }) {
			server.Prefix = name + "_"
			p.prefixRules(name, server.Prefix)
		}
		for _, tool := range names {
			taken[server.Prefix+tool] = true
		}
		for _, values := range []map[string]string{server.Env, server.Headers} {
			for key, value := range values {
				scheme, _, _ := strings.Cut(value, " ")
				if scheme += " "; !slices.Contains([]string{"Bearer ", "Basic ", "token "}, scheme) {
					scheme = ""
				}
				if secret := strings.TrimPrefix(value, scheme); isSecret(key, secret) {
					values[key] = scheme + keep(name, key, secret)
				}
			}
		}
		servers = append(servers, serverLines(name, server, toolLines(server, tools[name]))...)
	}
	for _, rule := range p.rules {
		rules = append(rules, ruleLine(rule))
	}
	text := p.policy.before
	if text == nil {
		text = []byte(configHeader)
	}
	text, err := addLines(text, "servers", servers)
	if err != nil {
		return nil, err
	}
	return addLines(text, "rules", rules)
}

func (p *Plan) prefixRules(server, prefix string) {
	for i, rule := range p.rules {
		if rule.Server == server {
			p.rules[i].Tool = prefix + rule.Tool
		}
	}
}

// isSecret reports whether a variable or header holds a credential outright, which does not belong in a policy.
func isSecret(key, value string) bool {
	named := slices.ContainsFunc(nameWords(key), func(word string) bool {
		return slices.Contains(strings.Fields("token key apikey secret password passwd pass pat auth authorization credentials cookie headers"), word)
	})
	return (named || strings.Contains(value, "://") && strings.Contains(value, "@")) &&
		len(value) >= 8 && value == strings.TrimSpace(value) && !strings.Contains(value, "${") && !filepath.IsAbs(value)
}

// StateDir returns the folder that holds the backups.
func (p *Plan) StateDir() state.Dir { return p.config.StateDir() }
