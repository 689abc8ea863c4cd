package setup

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/shell"
)

// A scope is where one of Claude Code's settings files applies.
type scope struct {
	file    string
	project string // "" for the user's own settings
}

func (s Site) claudeScopes() []scope {
	scopes := []scope{{file: filepath.Join(s.claudeDir(), "settings.json")}}
	if s.Project != "" {
		if shared := filepath.Join(s.Project, ".claude", "settings.json"); shared != scopes[0].file {
			scopes = append(scopes, scope{shared, s.Project})
		}
		scopes = append(scopes, scope{filepath.Join(s.Project, ".claude", "settings.local.json"), s.Project})
	}
	return scopes
}

// errNoEffect marks a permission that the gate has no use for, since its defaults already say the same.
var errNoEffect = errors.New("no effect")

// importRule translates one of Claude Code's permission rules, such as "Bash(git push:*)".
// Both take deny before ask and ask before allow, so each rule stands alone.
// routed maps the host's names for its servers to the gate's.
func (s Site) importRule(permission, verdict string, sc scope, routed map[string]string) (config.Rule, error) {
	rule := config.Rule{Name: "claude-code " + verdict + " " + permission, Verdict: verdict}
	if sc.project != "" {
		rule.Name += " in " + s.short(sc.project)
	}
	tool, specifier, _ := strings.Cut(strings.TrimSpace(permission), "(")
	if specifier = strings.TrimSuffix(specifier, ")"); specifier == "*" {
		specifier = ""
	}
	var conditions []string
	inProject := sc.project != ""
	switch rule.Tool = tool; {
	case strings.HasPrefix(tool, "mcp__"):
		if inProject || specifier != "" {
			return rule, errors.New("an MCP call does not say which project it comes from")
		}
		server, name, _ := strings.Cut(strings.TrimPrefix(tool, "mcp__"), "__")
		if name == "" {
			name, rule.Tool = "*", tool+"__*"
		}
		if routed[server] != "" {
			rule.Server, rule.Tool = routed[server], name
		}
	case verdict == "allow" && tool != "Bash" && tool != "WebFetch" && tool != "Edit" && tool != "Write":
		return rule, errNoEffect
	case tool == "Bash":
		if rule.Shell = specifier; specifier != "" {
			if _, err := shell.Compile(specifier); err != nil {
				return rule, errors.New("it is not a single command")
			}
		}
	case tool == "WebFetch" && specifier != "":
		domain, ok := strings.CutPrefix(specifier, "domain:")
		if !ok {
			return rule, errors.New("it names no domain")
		}
		host := strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSuffix(domain, ".")), `\*`, `[^/?#@:\\]+`)
		conditions = append(conditions, `args.url.matches(`+quote(`(?i)^[a-z]+://([^/?#\\]*@)?`+host+`\.?(:\d*)?([/?#]|$)`)+`)`)
	case tool == "Read" || tool == "Edit" || tool == "Write":
		tools := `["Write", "Edit", "MultiEdit", "NotebookEdit"]`
		if tool == "Read" {
			tools = `["Read", "Grep", "Glob"]`
		}
		if specifier == "" && inProject {
			specifier = "/**"
		}
		rule.Tool, conditions, inProject = "", append(conditions, "tool in "+tools), false
		if specifier != "" {
			pattern, err := s.pathPattern(specifier, verdict, sc)
			if err != nil {
				return rule, err
			}
			conditions = append(conditions, `["file_path", "path", "notebook_path"].exists(k, k in args && args[k].matches(`+quote(pattern)+`))`)
		}
	case specifier != "" || inProject && tool != "WebFetch":
		return rule, errors.New("the gate has no such condition")
	}
	if inProject {
		conditions = append(conditions, `(args.cwd + "/").startsWith(`+quote(filepath.ToSlash(sc.project)+"/")+`)`)
	}
	rule.When = strings.Join(conditions, " && ")
	return rule, nil
}

// quote writes a CEL string.
func quote(text string) string {
	if strings.Contains(text, `\`) && !strings.ContainsAny(text, "\"\r\n") {
		return `r"` + text + `"`
	}
	return strconv.Quote(text)
}

// pathPattern turns one of Claude Code's gitignore-like patterns into a regular expression over absolute paths.
func (s Site) pathPattern(pattern, verdict string, sc scope) (string, error) {
	base := sc.project
	anyDepth := !strings.Contains(strings.TrimSuffix(pattern, "/"), "/")
	switch {
	case strings.ContainsAny(pattern, `[\!`):
		return "", errors.New("its pattern has a class, an escape or a negation")
	case strings.HasPrefix(pattern, "//"):
		base, pattern = "/", pattern[2:]
	case strings.HasPrefix(pattern, "~/"):
		base, pattern = s.Home, pattern[2:]
	case strings.HasPrefix(pattern, "/"):
		if pattern = pattern[1:]; base == "" {
			base = filepath.Dir(sc.file)
		}
	case base == "" && verdict == "allow":
		return "", errNoEffect
	case base == "":
		// It is relative to whichever project is open, so it may lie anywhere.
		base, anyDepth = "/", true
	}
	prefix := "^" + regexp.QuoteMeta(strings.TrimSuffix(filepath.ToSlash(base), "/")) + "/"
	if anyDepth {
		prefix += "(.*/)?"
	}
	pattern = strings.TrimSuffix(strings.TrimSuffix(strings.TrimPrefix(pattern, "./"), "/**"), "/")
	return fmt.Sprintf("%s%s(/|$)", prefix, strings.NewReplacer(`\*\*/`, "(.*/)?", `\*\*`, ".*", `\*`, "[^/]*", `\?`, "[^/]").Replace(regexp.QuoteMeta(pattern))), nil
}
