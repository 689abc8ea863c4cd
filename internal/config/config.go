// Package config reads countersign.yaml. To add a setting, add a field with the
// tags that decoder lists, and run `go test ./internal/config -update`.
package config

import (
	"time"

	"github.com/countersign-dev/countersign"
)

// Config is the whole file, with defaults filled in and references expanded.
type Config struct {
	State       Path                  `yaml:"state" value:"client" doc:"The folder for the SQLite file, keys and local credentials. Default: the user's state folder."`
	Database    string                `yaml:"database" doc:"A PostgreSQL URL, for several nodes. Default: SQLite in the state folder."`
	DatabaseKey string                `yaml:"database_key" value:"secret" doc:"The key of the PostgreSQL store as 64 hex digits, the same on every node. Default: it is kept in the database."`
	Retention   Retention             `yaml:"retention" doc:"How long records are kept. Default: for ever."`
	Listen      Listen                `yaml:"listen" doc:"Where the two listeners are."`
	Mode        string                `yaml:"mode" enum:"enforce,observe" doc:"observe records what would have been stopped, and stops nothing."`
	Taint       string                `yaml:"taint" enum:"guarded,strict" doc:"strict denies every external call in a run that has read untrusted content."`
	Approvals   Approvals             `yaml:"approvals" doc:"How calls wait for a person."`
	Budgets     Budgets               `yaml:"budgets" doc:"Caps on what a run, a tenant and a caller can use."`
	Results     Results               `yaml:"results" doc:"Limits on what tools return."`
	Model       Model                 `yaml:"model" doc:"The model behind the chat."`
	Callers     []Caller              `yaml:"callers" doc:"Who may connect. With none, the server makes local credentials."`
	Identity    Identity              `yaml:"identity" doc:"The providers that vouch for people and agents."`
	Servers     map[string]Server     `yaml:"servers" doc:"The MCP servers to guard, by name. With none, the note tools are served."`
	Notes       *bool                 `yaml:"notes" doc:"Whether the note tools are served. Default: only with no servers."`
	Tools       map[string]OwnTool    `yaml:"tools" doc:"Tools that Countersign runs itself: a built-in one by its name, or one declared from a command or an HTTP request."`
	Workspace   Path                  `yaml:"workspace" doc:"The folder that the file tools and shell work on. Each run gets its own copy."`
	HostedTools map[string]HostedTool `yaml:"hosted_tools" doc:"Tools that their caller runs itself, once the gate has decided."`
	Rules       []Rule                `yaml:"rules" doc:"Verdicts for the calls that match. Deny beats ask, and ask beats allow."`
	Trusted     []string              `yaml:"trusted_destinations" doc:"Addresses, domains and patterns that are always vouched for."`
	Protected   []string              `yaml:"protected_paths" doc:"Files and folders that no call may touch, besides Countersign's own."`
	Unprotected []string              `yaml:"unprotected_paths" doc:"Exceptions to the well-known credential and settings files that are protected."`
	Secrets     Secrets               `yaml:"secrets" doc:"What is scrubbed, besides the credentials in this file."`
	Hooks       Hooks                 `yaml:"hooks" doc:"How the tools that coding agents run themselves are guarded."`
	Notify      map[string]Channel    `yaml:"notify" doc:"Where to send word of calls that need a person, by name."`
	Log         Log                   `yaml:"log" doc:"How the server logs."`
	Metrics     *Metrics              `yaml:"metrics" doc:"Serve Prometheus metrics at /metrics on the console listener."`
	Traces      *Traces               `yaml:"traces" doc:"Send OpenTelemetry spans to a collector."`
	Drain       time.Duration         `yaml:"drain" doc:"How long running calls may take to finish at shutdown. Default: 30s."`

	// File is the absolute path of the file, or "" for the defaults.
	File string `yaml:"-"`
	// Credentials are the secret values that the file holds or refers to.
	Credentials []Credential `yaml:"-"`
	// SecretFiles are the files that ${file:PATH} read.
	SecretFiles []string `yaml:"-"`
	// Stamp is the Stamp of Files, from just before each was read.
	Stamp string `yaml:"-"`

	lines map[string]int // by setting
	// unresolved lists the settings that a client left at their defaults.
	unresolved []string
}

func defaults() *Config {
	return &Config{
		Listen:    Listen{Agents: "127.0.0.1:7411", Console: "127.0.0.1:7412"},
		Mode:      "enforce",
		Taint:     "guarded",
		Approvals: Approvals{Hold: 45 * time.Second, Expire: 24 * time.Hour},
		Drain:     30 * time.Second,
	}
}

// A Credential is a value that must reach neither the model nor the log.
type Credential struct {
	Setting, Value string
}

// Listen holds the addresses of the listeners, and the names that they answer to.
type Listen struct {
	Agents      string   `yaml:"agents" doc:"HOST:PORT for MCP and the agent API. Port 0 takes a free one. Default: 127.0.0.1:7411."`
	Console     string   `yaml:"console" doc:"HOST:PORT for approvers. Default: 127.0.0.1:7412."`
	ConsoleURL  string   `yaml:"console_url" doc:"Where people reach the console, if through a proxy. Links start with it."`
	AgentsURL   string   `yaml:"agents_url" doc:"Where agents reach their listener. A JWT must be meant for it."`
	TLS         *TLS     `yaml:"tls" doc:"The certificate of both listeners."`
	BehindProxy bool     `yaml:"behind_proxy" doc:"Says that a proxy ends TLS, so that a listener off loopback may start without it."`
	Hosts       []string `yaml:"hosts" doc:"Host names by which the listeners may be reached, besides localhost."`
	Origins     []string `yaml:"origins" doc:"Other sites, such as https://app.example.com, whose pages may send requests to the agents listener."`
}

// Approvals says how calls wait for a person.
type Approvals struct {
	Hold       time.Duration `yaml:"hold" doc:"How long an MCP call is held before it is answered pending. Default: 45s."`
	Expire     time.Duration `yaml:"expire" doc:"How long a call can wait for a decision. Default: 24h."`
	MaxPending int           `yaml:"max_pending" doc:"How many calls of one run may wait at once. Default: 100."`
}

// A Limit is written as a whole number or as "unlimited". Once loaded it is as
// the gate takes it: zero for the default, and countersign.None for a written 0.
type Limit int64

// Budgets cap what a run, a tenant and a caller can use.
type Budgets struct {
	Calls          Limit               `yaml:"calls" doc:"Calls per run. Default: 5000."`
	ExternalCalls  Limit               `yaml:"external_calls" doc:"External calls per run. Default: 10."`
	Repeats        Limit               `yaml:"repeats" doc:"Identical calls in a row. Default: 20."`
	Tokens         Limit               `yaml:"tokens" narrows:"true" doc:"Model tokens per run. Default: no cap."`
	Time           time.Duration       `yaml:"time" narrows:"true" doc:"How long after it was opened a run may make calls. Default: no cap."`
	Spend          *countersign.Amount `yaml:"spend" narrows:"true" doc:"Tool prices and model usage, per tenant and UTC day. Default: no cap."`
	Sums           []Sum               `yaml:"sums" doc:"Caps on the totals of arguments, per tenant and UTC day."`
	CallsPerSecond Limit               `yaml:"calls_per_second" doc:"Calls a second, per caller. Default: 1000."`
}

// A Sum caps the daily total of one argument.
type Sum struct {
	Name     string             `yaml:"name" doc:"Sums with one name share a total. Default: the argument."`
	Tool     string             `yaml:"tool" required:"true" doc:"The tools whose calls count; * stands for any text."`
	Argument string             `yaml:"argument" required:"true" doc:"The argument to add up, as a dotted path."`
	Limit    countersign.Amount `yaml:"limit" required:"true" doc:"The most that the total may reach in a day."`
}

// Results limits what tools return.
type Results struct {
	MaxSize Size `yaml:"max_size" doc:"Where a result is cut for the model, such as 256KiB. Default: 16MiB."`
}

// A Caller is a name with a token and roles.
type Caller struct {
	Name        string   `yaml:"name" required:"true" doc:"The name that records show."`
	Tenant      string   `yaml:"tenant" narrows:"true" doc:"Callers reach only their own tenant's calls and runs. Default: default."`
	Roles       []string `yaml:"roles" required:"true" enum:"agent,harness,approver,admin" doc:"Any of agent and harness, or any of approver and admin."`
	Token       string   `yaml:"token" value:"secret" doc:"The bearer token, best as ${NAME} or ${file:PATH}."`
	TokenSHA256 string   `yaml:"token_sha256" doc:"The token's SHA-256 in hex, in place of the token."`
	User        string   `yaml:"user" narrows:"true" doc:"The person for whom an agent acts, or whose calls alone an approver sees. With * an agent names one in each request."`
	Tools       []string `yaml:"tools" narrows:"true" doc:"The only tools that the caller sees; * stands for any text. Default: all."`
}

// A Rule gives a verdict to the calls that meet all of its conditions.
type Rule struct {
	Name         string   `yaml:"name" doc:"Shown with each verdict that the rule gives."`
	Tool         string   `yaml:"tool" narrows:"true" doc:"The tool's name; * stands for any text."`
	Server       string   `yaml:"server" narrows:"true" doc:"The server's name; * stands for any text."`
	When         string   `yaml:"when" narrows:"true" value:"literal" doc:"A CEL condition over tool, server, risk, args, caller and run."`
	Shell        string   `yaml:"shell" narrows:"true" value:"literal" doc:"A pattern such as 'git push *', matched against every command of a script."`
	Verdict      string   `yaml:"verdict" required:"true" enum:"deny,ask,allow" doc:"One of deny, ask and allow."`
	DespiteTaint bool     `yaml:"despite_taint" doc:"Lets an allow rule count in a tainted run, and an ask rule turn a block into an ask."`
	Approvers    []string `yaml:"approvers" narrows:"true" doc:"The only names that may approve what an ask rule matches."`
	Quorum       int      `yaml:"quorum" narrows:"true" doc:"How many different approvers it takes. Default: 1."`
	NotSelf      bool     `yaml:"not_self" narrows:"true" doc:"Excludes the person for whom the agent acts from approving."`
}

// Secrets adds to what is scrubbed, and makes exceptions.
type Secrets struct {
	Known      map[string]string `yaml:"known" value:"secret" doc:"Further secret values by name, as ${NAME} or ${file:PATH}."`
	Exceptions []Exception       `yaml:"exceptions" doc:"Matches of token patterns to let through. Known values never are."`
}

// An Exception lets through the pattern matches that meet all of its fields.
type Exception struct {
	Kind  string `yaml:"kind" narrows:"true" doc:"A kind as placeholders name it, such as jwt."`
	Value string `yaml:"value" narrows:"true" value:"literal" doc:"A regular expression, searched for in the text that would be masked."`
	Tool  string `yaml:"tool" narrows:"true" doc:"The tools that it holds for; * stands for any text."`
}
