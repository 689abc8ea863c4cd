package config

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// unseen are characters that come with text copied from a page.
const (
	unseen       = "\u00a0\u200b"
	unseenRemedy = "a no-break or zero-width space; type it again with plain spaces"
)

// pasted says what is wrong with a value that looks right but would match
// nothing, and so would turn a deny rule off without a word.
func pasted(n *yaml.Node, at string) string {
	plain := n.Style == 0
	matched := slices.Contains([]string{"tool", "server", "shell"}, at[strings.LastIndexByte(at, '.')+1:])
	switch {
	case plain && strings.TrimLeft(n.Value, "“”‘’„«") != n.Value:
		return `it is in typographic quotes, which YAML takes as part of the text; use "`
	case plain && strings.Trim(n.Value, unseen) != n.Value, matched && strings.ContainsAny(n.Value, unseen):
		return "it holds " + unseenRemedy
	}
	return ""
}
