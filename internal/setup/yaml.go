package setup

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/countersign-dev/countersign/internal/config"
)

const configHeader = `# Countersign's policy. The settings under "tools" are proposals: review them.
#   risk:         read and reversible pass; irreversible and external wait for a person.
#   output:       untrusted if a stranger's text can be in the result, which taints the conversation.
#   destinations: the arguments that say where data goes. After taint, they must come from you.
# "countersign doctor" checks this file, and "countersign init --undo" puts your agents' settings back.
`

// yamlText writes a string so that YAML reads it as that string, in a block or between brackets.
func yamlText(text string) string {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_/"
	var read any
	if text != "" && strings.Trim(text, letters+"0123456789-.") == "" && strings.Trim(text, "-.") != "" &&
		yaml.Unmarshal([]byte(text), &read) == nil && read == text && !slices.Contains([]string{"y", "n", "yes", "no", "on", "off"}, strings.ToLower(text)) {
		return text
	}
	if quoted := strconv.Quote(text); !strings.ContainsAny(text, `"\`) || strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return quoted
	}
	return "'" + strings.ReplaceAll(text, "'", "''") + "'"
}

func yamlList(list []string) string {
	quoted := make([]string, len(list))
	for i, text := range list {
		quoted[i] = yamlText(text)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// serverLines writes one server, unindented.
func serverLines(name string, server config.Server, tools []string) []string {
	lines := []string{yamlText(name) + ":"}
	if server.URL != "" {
		lines = append(lines, "  url: "+yamlText(server.URL))
	} else {
		lines = append(lines, "  command: "+yamlList(server.Command))
	}
	if server.Dir != "" {
		lines = append(lines, "  dir: "+yamlText(string(server.Dir)))
	}
	// A server has one of the two.
	for setting, values := range map[string]map[string]string{"env": server.Env, "headers": server.Headers} {
		if len(values) > 0 {
			lines = append(lines, "  "+setting+":")
		}
		for _, key := range slices.Sorted(maps.Keys(values)) {
			lines = append(lines, "    "+yamlText(key)+": "+yamlText(values[key]))
		}
	}
	if server.Prefix != "" {
		lines = append(lines, "  prefix: "+yamlText(server.Prefix)+" # another server has tools of the same names")
	}
	lines = append(lines, "  tools:")
	for _, line := range tools {
		lines = append(lines, "    "+line)
	}
	return lines
}

func ruleLine(rule config.Rule) string {
	var fields []string
	for _, field := range [][2]string{
		{"name", strings.ReplaceAll(rule.Name, "${", "$${")}, {"verdict", rule.Verdict},
		{"server", rule.Server}, {"tool", rule.Tool}, {"shell", rule.Shell}, {"when", rule.When},
	} {
		if field[1] != "" {
			fields = append(fields, field[0]+": "+yamlText(field[1]))
		}
	}
	return "- {" + strings.Join(fields, ", ") + "}"
}

// addLines puts lines first under a top-level key of a YAML file, and leaves the rest as it is.
func addLines(file []byte, key string, lines []string) ([]byte, error) {
	if len(lines) == 0 {
		return file, nil
	}
	var doc yaml.Node
	if err := yaml.Unmarshal(file, &doc); err != nil {
		return nil, err
	}
	if !utf8.Valid(file) {
		return nil, fmt.Errorf("save the config as UTF-8, so that %s can be added to it", key)
	}
	newline := "\n"
	if bytes.Contains(file, []byte("\r\n")) {
		newline = "\r\n"
	}
	text := slices.Collect(strings.Lines(string(file)))
	if n := len(text); n > 0 && !strings.HasSuffix(text[n-1], "\n") {
		text[n-1] += newline
	}
	at, indent := -1, 2
	var pairs []*yaml.Node
	if len(doc.Content) > 0 {
		pairs = doc.Content[0].Content
	}
	for i := 0; i+1 < len(pairs); i += 2 {
		if name, value := pairs[i], pairs[i+1]; name.Value != key {
			continue
		} else if at = name.Line; len(value.Content) == 0 {
			text[at-1] = key + ":" + newline
		} else if value.Style&yaml.FlowStyle == 0 {
			first := text[value.Content[0].Line-1]
			indent = len(first) - len(strings.TrimLeft(first, " "))
		} else {
			return nil, fmt.Errorf("write the config's `%s:` with one entry to a line, so that more can be added", key)
		}
	}
	if at < 0 {
		text = append(text, newline, key+":"+newline)
		at = len(text)
	}
	indented := make([]string, len(lines))
	for i, line := range lines {
		indented[i] = strings.Repeat(" ", indent) + line + newline
	}
	return []byte(strings.Join(slices.Insert(text, at, indented...), "")), nil
}
