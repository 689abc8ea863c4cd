// Package setup puts the gate in front of the agents that a user already has, and takes it away again.
package setup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign/internal/hook"
)

// A Site is one user's machine, seen from one folder.
type Site struct {
	Home string
	// Project is the folder whose own settings count, besides the user's.
	Project string
	// Binary is the path of countersign, and Config that of its config file. Both are absolute.
	Binary, Config string
}

// The clients that have MCP servers but no hooks.
const (
	claudeDesktop hook.Host = "claude-desktop"
	vsCode        hook.Host = "vscode"
)

// A list is a place where a host keeps MCP servers.
type list struct {
	host hook.Host
	file string
	path []string
	// project is the folder that the list is for, or "" if it is for all.
	project string
}

func (s Site) claudeDir() string {
	return cmp.Or(os.Getenv("CLAUDE_CONFIG_DIR"), filepath.Join(s.Home, ".claude"))
}

func (s Site) claudeState() string {
	return filepath.Join(cmp.Or(os.Getenv("CLAUDE_CONFIG_DIR"), s.Home), ".claude.json")
}

// lists returns where hosts may keep servers, given the projects that Claude Code knows.
func (s Site) lists(claudeProjects []string) []list {
	servers := []string{"mcpServers"}
	lists := []list{
		{hook.ClaudeCode, s.claudeState(), servers, ""},
		{hook.Cursor, filepath.Join(s.Home, ".cursor", "mcp.json"), servers, ""},
		{hook.Gemini, filepath.Join(s.Home, ".gemini", "settings.json"), servers, ""},
	}
	for _, project := range claudeProjects {
		lists = append(lists, list{hook.ClaudeCode, s.claudeState(), []string{"projects", project, "mcpServers"}, project})
	}
	bases := []string{filepath.Join(s.Home, ".config"), filepath.Join(s.Home, "Library", "Application Support"), filepath.Join(s.Home, "AppData", "Roaming")}
	if base, err := os.UserConfigDir(); err == nil && !slices.Contains(bases, base) {
		bases = append(bases, base)
	}
	for _, base := range bases {
		lists = append(lists, list{claudeDesktop, filepath.Join(base, "Claude", "claude_desktop_config.json"), servers, ""})
		for _, edition := range []string{"Code", "Code - Insiders"} {
			lists = append(lists,
				list{vsCode, filepath.Join(base, edition, "User", "mcp.json"), []string{"servers"}, ""},
				list{vsCode, filepath.Join(base, edition, "User", "settings.json"), []string{"mcp", "servers"}, ""})
		}
	}
	if p := s.Project; p != "" {
		lists = append(lists,
			list{hook.ClaudeCode, filepath.Join(p, ".mcp.json"), servers, p},
			list{vsCode, filepath.Join(p, ".vscode", "mcp.json"), []string{"servers"}, p})
	}
	if p := s.Project; p != "" && p != s.Home {
		lists = append(lists,
			list{hook.Cursor, filepath.Join(p, ".cursor", "mcp.json"), servers, p},
			list{hook.Gemini, filepath.Join(p, ".gemini", "settings.json"), servers, p})
	}
	return lists
}

// hookFile returns the file in which the user's hooks for a host belong, and whether the host is installed.
func (s Site) hookFile(host hook.Host) (file string, installed bool) {
	switch host {
	case hook.ClaudeCode:
		file = filepath.Join(s.claudeDir(), "settings.json")
		installed = exists(s.claudeState()) || s.Project != "" && (exists(filepath.Join(s.Project, ".mcp.json")) || exists(filepath.Join(s.Project, ".claude")))
	case hook.Codex:
		file = filepath.Join(cmp.Or(os.Getenv("CODEX_HOME"), filepath.Join(s.Home, ".codex")), "hooks.json")
	case hook.Gemini:
		file = filepath.Join(s.Home, ".gemini", "settings.json")
	case hook.Cursor:
		file = filepath.Join(s.Home, ".cursor", "hooks.json")
	}
	return file, installed || exists(filepath.Dir(file))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// maxSettings is the size of the largest file that is read. Claude Code's own grows to megabytes.
const maxSettings = 128 << 20

// readFile returns nil, and no error, for a file that does not exist.
func readFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular() || info.Size() > maxSettings:
		return nil, fmt.Errorf("it is not a file of at most %d MiB", maxSettings>>20)
	}
	return os.ReadFile(path)
}

// readDocument gives an empty document for a file that does not exist.
func readDocument(path string) (*document, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	return parseDocument(data)
}

// Routes reports whether a host reaches the MCP server of this name only through the gate that s.Config describes.
// With no name, it reports whether that is so of all its servers. When in doubt, the answer is no.
func (s Site) Routes(host hook.Host, server string) bool {
	found := false
	documents := map[string]*document{}
	for _, l := range s.lists([]string{s.Project}) {
		if l.host != host {
			continue
		}
		if documents[l.file] == nil {
			doc, err := readDocument(l.file)
			if err != nil {
				return false
			}
			documents[l.file] = doc
		}
		for _, name := range documents[l.file].names(l.path...) {
			if server != "" && toolSafe(name) != toolSafe(server) {
				continue
			}
			var e entry
			if decode(documents[l.file].find(append(slices.Clip(l.path), name)...), &e) != nil || !s.routed(e) {
				return false
			}
			found = true
		}
	}
	// An entry that was added by hand, where these lists do not reach.
	return found || server == "countersign"
}

// toolSafe spells a server's name as hosts do within a tool's.
func toolSafe(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' {
			return r
		}
		return '_'
	}, name)
}

// short writes a path as a person would.
func (s Site) short(path string) string {
	if rest, ok := strings.CutPrefix(path, s.Home+string(filepath.Separator)); ok {
		return "~" + string(filepath.Separator) + rest
	}
	return path
}
