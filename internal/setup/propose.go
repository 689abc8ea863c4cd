package setup

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/mcp/upstream"
	"github.com/countersign-dev/countersign/internal/policy"
)

//go:embed presets
var presets embed.FS

// presetFor returns the name of the preset for a server, by the package or address that it comes from, or "".
func presetFor(server config.Server) string {
	source := strings.Join(server.Command, " ") + " " + server.URL
	for name, marks := range map[string]string{
		"filesystem": "server-filesystem mcp/filesystem",
		"github":     "github-mcp-server modelcontextprotocol/server-github api.githubcopilot.com/mcp",
		"playwright": "@playwright/mcp playwright-mcp mcp/playwright",
		"notion":     "notion-mcp-server mcp/notion",
	} {
		if slices.ContainsFunc(strings.Fields(marks), func(mark string) bool { return strings.Contains(source, mark) }) {
			return name
		}
	}
	return ""
}

// listTimeout bounds the wait for one server's tools. npx may have to fetch it first.
const listTimeout = 30 * time.Second

// listTools starts a server just long enough to hear its tools.
func listTools(ctx context.Context, name string, server config.Server) ([][]byte, error) {
	spec := upstream.Spec{Name: name, URL: server.URL, Headers: server.Headers, Command: server.Command, Env: server.Env, Dir: string(server.Dir)}
	if err := spec.Check(); err != nil {
		return nil, err
	}
	type answer struct {
		tools [][]byte
		err   error
	}
	first := make(chan answer, 1)
	offer := func(a answer) {
		select {
		case first <- a:
		default:
		}
	}
	running := upstream.Start(spec, "init", upstream.Events{
		Catalog: func(_ context.Context, catalog upstream.Catalog, _ upstream.Lists) error {
			offer(answer{tools: catalog.Tools})
			return nil
		},
		Updated: func(string) {},
		Status: func(status upstream.Status) {
			if status.State == upstream.Down {
				offer(answer{err: status.Err})
			}
		},
	})
	defer running.Close()
	select {
	case a := <-first:
		return a.tools, a.err
	case <-time.After(listTimeout):
		return nil, fmt.Errorf("it did not answer in %s", listTimeout)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// A definition is what a proposal reads of a tool.
type definition struct {
	Name        string
	InputSchema struct{ Properties map[string]any }
	Annotations struct{ ReadOnlyHint, DestructiveHint, OpenWorldHint *bool }
}

func definitions(tools [][]byte) []definition {
	defs := make([]definition, len(tools))
	for i, tool := range tools {
		_ = json.Unmarshal(tool, &defs[i]) // a field of the wrong type is left unset, which is the cautious reading
	}
	return defs
}

// propose guesses a tool's settings from its name and its server's hints. No output is proposed as trusted.
func (d definition) propose() string {
	says := func(hint *bool, value bool) bool { return hint != nil && *hint == value }
	words := nameWords(d.Name)
	has := func(verbs string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(strings.Fields(verbs), word) })
	}
	hints, risk := d.Annotations, "external"
	switch {
	case has("send post publish share invite pay transfer deploy upload reply forward push run exec execute eval"):
	case has("delete remove drop destroy purge overwrite reset"):
		risk = "irreversible"
	case says(hints.ReadOnlyHint, true),
		hints.ReadOnlyHint == nil && has("get list read search find fetch describe show view") && !has("create update write set add edit move and or"):
		risk = "read"
	case says(hints.OpenWorldHint, false) && says(hints.DestructiveHint, false):
		risk = "reversible"
	case says(hints.OpenWorldHint, false):
		risk = "irreversible"
	}
	addresses := "url urls uri link endpoint host webhook"
	if risk == "external" {
		addresses += " to cc bcc recipient recipients email emails phone channel channel_id iban account destination owner repo"
	}
	destinations := slices.DeleteFunc(slices.Sorted(maps.Keys(d.InputSchema.Properties)), func(name string) bool {
		return !slices.Contains(strings.Fields(addresses), strings.ToLower(name))
	})
	line := fmt.Sprintf("%s: {risk: %s, output: untrusted", yamlText(strings.ReplaceAll(d.Name, "${", "$${")), risk)
	if len(destinations) > 0 {
		line += ", destinations: " + yamlList(destinations)
	}
	return line + "}"
}

// nameWords splits a name such as sendEmail or send_email.
func nameWords(name string) []string {
	return strings.FieldsFunc(policy.Uncamel(name), func(r rune) bool { return !unicode.IsLetter(r) })
}

// toolLines returns the lines under a server's `tools:`.
func toolLines(server config.Server, defs []definition) []string {
	var lines []string
	if preset, err := presets.ReadFile("presets/" + presetFor(server) + ".yaml"); err == nil {
		lines = strings.Split(strings.TrimSpace(strings.ReplaceAll(string(preset), "\r", "")), "\n")
	} else if len(defs) > 0 {
		lines = []string{"# Guessed from the tools' names and the server's own hints, which may be wrong."}
		seen := map[string]bool{}
		for _, d := range defs {
			// A name with a * would be a pattern, and speak for other tools.
			if d.Name != "" && !strings.Contains(d.Name, "*") && !seen[d.Name] {
				lines, seen[d.Name] = append(lines, d.propose()), true
			}
		}
	}
	return append(lines, `"*": {risk: external, output: untrusted}`)
}
