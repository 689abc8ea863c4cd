package config

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/countersign-dev/countersign/internal/state"
	"github.com/countersign-dev/countersign/sandbox"
)

// A Sandbox says what a confined command may reach.
type Sandbox struct {
	Read        []Path            `yaml:"read" doc:"Folders and files to mount read-only."`
	Write       []Path            `yaml:"write" doc:"Folders and files to mount writable."`
	Hosts       []string          `yaml:"hosts" doc:"What may be reached through the proxy: names, *.names, addresses and CIDR ranges, with an optional :port. Default: nothing."`
	Credentials []ProxyCredential `yaml:"credentials" doc:"Headers that the proxy adds to requests, so that the command never holds them."`
	Limits      Limits            `yaml:"limits" doc:"Past any of these the command is killed, with all its children."`
}

// A ProxyCredential is a header that the sandbox's proxy adds for one origin.
type ProxyCredential struct {
	URL    string `yaml:"url" required:"true" doc:"The origin, such as https://api.example.com."`
	Header string `yaml:"header" doc:"The header's name. Default: Authorization."`
	Value  string `yaml:"value" required:"true" value:"secret" doc:"The header's value, such as 'Bearer ${API_TOKEN}'."`
}

// Limits bound a confined command.
type Limits struct {
	Time      time.Duration `yaml:"time" doc:"Wall-clock time. Default: 10m, and none for a server."`
	CPU       time.Duration `yaml:"cpu" doc:"Processor time. Default: 10m, and none for a server."`
	Memory    Size          `yaml:"memory" doc:"Memory in use. Default: 2GiB."`
	Processes int           `yaml:"processes" doc:"Processes and threads at once. Default: 512."`
	Disk      Size          `yaml:"disk" doc:"Files written, /tmp included. Default: 1GiB."`
	Output    Size          `yaml:"output" doc:"Standard output and error together. Default: 8MiB, and none for a server."`
}

// An OwnTool is a tool that Countersign runs itself: a built-in one, or one
// declared from a command or an HTTP request.
type OwnTool struct {
	Tool `yaml:",inline"`

	Description string            `yaml:"description" doc:"Tells the model when to use the tool. Required for command and http."`
	Arguments   map[string]any    `yaml:"arguments" doc:"For command and http: a JSON Schema for each argument. One without a default is required."`
	Command     []string          `yaml:"command" doc:"A program and its arguments, run in the sandbox. {{name}} stands for an argument."`
	InWorkspace bool              `yaml:"in_workspace" doc:"For command: run it in the run's workspace."`
	Env         map[string]string `yaml:"env" value:"passed" doc:"For command and shell: variables added to the empty environment."`
	Sandbox     *Sandbox          `yaml:"sandbox" doc:"For command and shell: what else it may reach."`
	HTTP        *HTTPRequest      `yaml:"http" doc:"The request that the tool makes. {{name}} stands for an argument."`
	Hosts       []string          `yaml:"hosts" narrows:"true" doc:"For fetch_url: what may be fetched. Default: any public host. For http: the private addresses that its host may have."`
	SMTP        *SMTP             `yaml:"smtp" doc:"For send_email: the mail server."`
}

// An HTTPRequest is the template of a declared tool's request.
type HTTPRequest struct {
	Method  string            `yaml:"method" enum:"get,post,put,patch,delete" doc:"Default: get, or post with a body."`
	URL     string            `yaml:"url" required:"true" doc:"The address. Arguments may stand in its path and query."`
	Headers map[string]string `yaml:"headers" value:"passed" doc:"Headers to send, such as Authorization."`
	Body    any               `yaml:"body" doc:"Sent as JSON. A value that is only {{name}} keeps the argument's type."`
}

// SMTP is the mail server of send_email.
type SMTP struct {
	Host     string `yaml:"host" required:"true" doc:"The server's name."`
	Port     int    `yaml:"port" doc:"Default: 587, or 465 with tls: implicit."`
	TLS      string `yaml:"tls" enum:"starttls,implicit,none" doc:"Default: starttls, without which nothing is sent."`
	Username string `yaml:"username" doc:"The account to sign in as, if any."`
	Password string `yaml:"password" value:"secret" doc:"Its password, best as ${NAME} or ${file:PATH}."`
	From     string `yaml:"from" required:"true" doc:"The sender of every message."`
}

// checkSandboxes keeps a server from running unconfined by a slip.
func (c *Config) checkSandboxes() (problems []error) {
	for _, name := range slices.Sorted(maps.Keys(c.Servers)) {
		s, at := c.Servers[name], "servers."+name+".sandbox"
		switch _, written := c.lines[at]; {
		case written && s.Sandbox == nil:
			problems = append(problems, c.Errorf(at, "it is empty; write {} for a sandbox with no folders and no network"))
		case written && s.URL != "":
			problems = append(problems, c.Errorf(at, "only a command can be confined; a url's server runs elsewhere"))
		}
	}
	return problems
}

// Hidden lists what stays out of every sandbox and workspace: the protected
// paths, and Countersign's own files under this config and under the default one.
func (c *Config) Hidden() []string {
	paths := c.Policy().Protected
	for i, path := range paths {
		if !filepath.IsAbs(path) {
			paths[i] = filepath.Join(string(filepath.Separator), "**", path)
		}
	}
	if dir, err := state.Default(); err == nil {
		paths = append(paths, string(dir))
	}
	return paths
}

// SandboxOptions returns s as the sandbox takes it. closed are the ports of our own listeners.
func (c *Config) SandboxOptions(s Sandbox, closed []uint16) sandbox.Options {
	l := s.Limits
	opts := sandbox.Options{Hide: c.Hidden(), Hosts: slices.Clone(s.Hosts), ClosedPorts: closed, Limits: sandbox.Limits{
		Time: l.Time, CPU: l.CPU, Memory: sandbox.Size(l.Memory), Processes: l.Processes, Disk: sandbox.Size(l.Disk), Output: sandbox.Size(l.Output),
	}}
	for _, path := range s.Read {
		opts.Read = append(opts.Read, string(path))
	}
	for _, path := range s.Write {
		opts.Write = append(opts.Write, string(path))
	}
	for _, credential := range s.Credentials {
		opts.Credentials = append(opts.Credentials, sandbox.Credential(credential))
	}
	return opts
}

// Pairs returns an environment as sorted NAME=value pairs.
func Pairs(env map[string]string) (pairs []string) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		pairs = append(pairs, name+"="+env[name])
	}
	return pairs
}

// ConfinedVariable holds a Confined, as JSON, for `countersign exec --server`.
// Other users can read a command line, but not an environment.
const ConfinedVariable = "COUNTERSIGN_CONFINED"

// Confined is a stdio server with its sandbox.
type Confined struct {
	Options sandbox.Options
	Argv    []string
	Env     []string
}

// Launch returns the command and environment that start a stdio server: its
// own, or those of our binary running it in its sandbox.
func (c *Config) Launch(name string, closed []uint16) (command []string, env map[string]string, err error) {
	s := c.Servers[name]
	if s.Sandbox == nil {
		return s.Command, s.Env, nil
	}
	confined := Confined{c.SandboxOptions(*s.Sandbox, closed), s.Command, Pairs(s.Env)}
	// On a host with no sandbox this server alone fails, saying why.
	if _, err := sandbox.New(confined.Options); err != nil && !errors.Is(err, sandbox.ErrUnavailable) {
		return nil, nil, c.Errorf("servers."+name+".sandbox", "%v", err)
	}
	self, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	encoded, err := json.Marshal(confined)
	return []string{self, "exec", "--server"}, map[string]string{ConfinedVariable: string(encoded)}, err
}
