package setup

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/hook"
)

// An entry is an MCP server as any of the hosts describes it.
type entry struct {
	Type      string            `json:"type"`
	Command   string            `json:"command"`
	Args      []scalar          `json:"args"`
	Env       map[string]scalar `json:"env"`
	Cwd       string            `json:"cwd"`
	URL       string            `json:"url"`
	HTTPURL   string            `json:"httpUrl"`
	ServerURL string            `json:"serverUrl"`
	Headers   map[string]scalar `json:"headers"`
	Disabled  bool              `json:"disabled"`

	EnvFile, HeadersHelper, OAuth, Auth, AuthProviderType any
}

// connection lists the members that the gate takes over. The others, such as timeouts, stay with the host.
func connection() []string {
	return []string{"env", "cwd", "url", "httpUrl", "serverUrl", "headers"}
}

// A scalar is a string, which people also write as a number or a boolean.
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) error {
	if data[0] == '"' || data[0] == '{' || data[0] == '[' || data[0] == 'n' {
		return json.Unmarshal(data, (*string)(s))
	}
	*s = scalar(data)
	return nil
}

// ours reports whether the entry runs `countersign stdio`.
func (s Site) ours(e entry) bool {
	return len(e.Args) > 0 && e.Args[0] == "stdio" &&
		(e.Command == s.Binary || strings.HasPrefix(filepath.Base(e.Command), "countersign") || e.flag("--server") != "" && e.flag("--config") != "")
}

// routed reports whether the entry leads to this site's gate.
func (s Site) routed(e entry) bool {
	return s.ours(e) && filepath.Clean(config.Find(e.flag("--config"))) == filepath.Clean(s.Config)
}

func (e entry) flag(name string) string {
	if i := slices.Index(e.Args, scalar(name)); i >= 0 && i+1 < len(e.Args) {
		return string(e.Args[i+1])
	}
	return ""
}

// server translates an entry into the gate's config, or says why it cannot be.
func (s Site) server(l list, e entry) (config.Server, error) {
	url := cmp.Or(e.HTTPURL, e.URL, e.ServerURL)
	switch {
	case e.Disabled:
		return config.Server{}, errors.New("it is disabled")
	case e.Command == "" && url == "":
		return config.Server{}, errors.New("it has neither a command nor a URL")
	case e.Type == "sse" || e.Type == "ws" || e.Command == "" && e.Type == "" && strings.HasSuffix(strings.TrimSuffix(url, "/"), "/sse"):
		return config.Server{}, errors.New("it uses a transport other than stdio and Streamable HTTP")
	case e.EnvFile != nil || e.HeadersHelper != nil || e.OAuth != nil || e.Auth != nil || e.AuthProviderType != nil:
		return config.Server{}, errors.New("the host gets its credentials itself; add it under `servers:` by hand")
	}
	var failure error
	translate := func(value string) string {
		value, err := s.references(l, value)
		failure = cmp.Or(failure, err)
		return value
	}
	translateAll := func(values map[string]scalar) map[string]string {
		out := map[string]string{}
		for name, value := range values {
			out[name] = translate(string(value))
		}
		return out
	}
	if e.Command == "" {
		return config.Server{URL: translate(url), Headers: translateAll(e.Headers)}, failure
	}
	server := config.Server{Env: translateAll(e.Env), Dir: config.Path(translate(cmp.Or(e.Cwd, l.project)))}
	if e.Cwd != "" && !filepath.IsAbs(string(server.Dir)) && !strings.HasPrefix(e.Cwd, "$") && !strings.HasPrefix(e.Cwd, "~") {
		server.Dir = config.Path(filepath.Join(l.project, string(server.Dir)))
	}
	for _, word := range append([]scalar{scalar(e.Command)}, e.Args...) {
		server.Command = append(server.Command, translate(string(word)))
		if l.project == "" && !filepath.IsAbs(string(server.Dir)) && (e.Cwd != "" || word == "." || strings.HasPrefix(string(word), "./") || strings.HasPrefix(string(word), "../")) {
			failure = errPerProject
		}
	}
	return server, failure
}

var errPerProject = errors.New("it starts in whichever project is open, and the gate runs one copy for all")

var reference = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{[^}]*\}?|\$[A-Za-z_]\w*`) })

// references rewrites a host's ways of naming variables as the config's. An unset
// variable is empty, since otherwise it would keep the whole gate from starting.
func (s Site) references(l list, value string) (_ string, err error) {
	value = reference().ReplaceAllStringFunc(value, func(ref string) string {
		name, braced := strings.CutPrefix(ref, "${")
		name, closed := strings.CutSuffix(name, "}")
		variable, isEnv := strings.CutPrefix(name, "env:")
		switch {
		case !braced && l.host == hook.Gemini:
			return "${" + ref[1:] + ":-}"
		case !braced:
			return ref
		case l.host == claudeDesktop || !closed:
			return "$" + ref
		case name == "workspaceFolder" || name == "workspaceFolderBasename" || strings.HasPrefix(name, "CLAUDE_PROJECT_DIR"):
			if l.project == "" {
				err = errPerProject
			} else if name == "workspaceFolderBasename" {
				return filepath.Base(l.project)
			}
			return l.project
		case name == "userHome":
			return s.Home
		case name == "/" || name == "pathSeparator":
			return string(filepath.Separator)
		case strings.Contains(variable, ":-"):
			return "${" + variable + "}"
		case strings.Contains(variable, ":") || !isEnv && l.host == vsCode:
			err = fmt.Errorf("only the host knows %s", ref)
		}
		return "${" + variable + ":-}"
	})
	return value, err
}

// sameServer reports whether two servers are reached in the same way.
func sameServer(a, b config.Server) bool {
	return a.URL == b.URL && slices.Equal(a.Command, b.Command) && a.Dir == b.Dir && maps.Equal(a.Env, b.Env) && maps.Equal(a.Headers, b.Headers)
}
