package config

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"
)

const (
	// AnyUser is the user of a caller that names the person in each request.
	AnyUser = "*"
	// JWTPrefix starts the name of every agent that a provider vouches for, and no other name.
	JWTPrefix = "jwt:"
)

// TLS is the certificate of both listeners.
type TLS struct {
	Cert Path `yaml:"cert" required:"true" doc:"A PEM file with the certificate and its chain. It is read again when it changes."`
	Key  Path `yaml:"key" required:"true" doc:"A PEM file with the private key."`
}

// Identity names the providers whose word is taken on who someone is. Each part
// can give only its own listener's roles.
type Identity struct {
	Console *SignOn `yaml:"console" doc:"OpenID Connect sign-in for people."`
	Agents  *JWT    `yaml:"agents" doc:"JWT bearer tokens for agents."`
}

// Claims says how a provider's tokens are read.
type Claims struct {
	Issuer      string `yaml:"issuer" required:"true" doc:"The provider's issuer URL, exactly as its tokens give it."`
	Tenant      string `yaml:"tenant" narrows:"true" doc:"The tenant of everyone from this provider. Default: default."`
	TenantClaim string `yaml:"tenant_claim" narrows:"true" doc:"The claim that names the tenant, in place of tenant."`
	NameClaim   string `yaml:"name_claim" doc:"The claim that names the caller. Default: email for people; client_id, azp, cid or sub for agents."`
	RolesClaim  string `yaml:"roles_claim" doc:"The claim whose values give roles, by name or as a dotted path. Default: groups for people; scope or scp for agents."`
}

// SignOn is OpenID Connect sign-in for the console.
type SignOn struct {
	Claims       `yaml:",inline"`
	ClientID     string        `yaml:"client_id" required:"true" doc:"The console's client at the provider. Its redirect URI is the console's URL and /sign-in/callback."`
	ClientSecret string        `yaml:"client_secret" value:"secret" doc:"That client's secret, best as ${NAME} or ${file:PATH}. A public client has none."`
	Scopes       []string      `yaml:"scopes" doc:"The scopes to ask for besides openid. Default: profile and email."`
	Title        string        `yaml:"title" doc:"What the sign-in page calls the provider. Default: its host."`
	Session      time.Duration `yaml:"session" doc:"How long a sign-in lasts, up to 12h. Default: 12h."`
	Roles        PersonRoles   `yaml:"roles" required:"true" doc:"The values of roles_claim that give each role; * stands for everyone."`
}

// PersonRoles lists, for each role, the values of a claim that give it.
type PersonRoles struct {
	Approver    []string `yaml:"approver" doc:"Who decides on all of the tenant's calls."`
	OwnApprover []string `yaml:"own_approver" doc:"Who sees and decides only what agents do for them."`
	Admin       []string `yaml:"admin" doc:"Who sees every tenant, holds the stop switch and manages tokens."`
}

// JWT is how agents' bearer tokens from a provider are checked.
type JWT struct {
	Claims    `yaml:",inline"`
	Audience  []string   `yaml:"audience" doc:"A token must be meant for one of these. Default: the agents listener's URL, with or without /mcp."`
	UserClaim string     `yaml:"user_claim" doc:"The claim that names the person for whom the agent acts. Default: the console's name_claim, or without one sub."`
	Roles     AgentRoles `yaml:"roles" required:"true" doc:"The values of roles_claim that give each role; * stands for every token."`
	Tools     []string   `yaml:"tools" narrows:"true" doc:"The only tools that these agents see; * stands for any text. Default: all."`
}

// AgentRoles lists, for each role, the values of a claim that give it.
type AgentRoles struct {
	Agent   []string `yaml:"agent" doc:"Which tokens make calls."`
	Harness []string `yaml:"harness" doc:"Which tokens open runs and issue grants. Keep it from any that a model can reach."`
}

// Confidential reports whether what is sent to a URL is hidden from the network.
func Confidential(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Host != "" && (u.Scheme == "https" || u.Scheme == "http" && isLoopback(u.Hostname()))
}

func isLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

// CheckExposed refuses a listener off loopback whose tokens would cross the network in the clear.
func (c *Config) CheckExposed(setting string) error {
	if c.Listen.TLS != nil || c.Listen.BehindProxy {
		return nil
	}
	return c.Errorf(setting, "this address is open to the network, and tokens would cross it in the clear; "+
		"add `tls: {cert: FILE, key: FILE}` under listen, or `behind_proxy: true` if a proxy in front ends TLS")
}

// Guessable reports whether the caller has a token of under 16 bytes.
func (c Caller) Guessable() bool { return c.Token != "" && len(c.Token) < 16 }

func (c *Config) checkIdentity() (problems []error) {
	refuse := func(fault bool, setting, text string) {
		if fault {
			problems = append(problems, c.Errorf(setting, "%s", text))
		}
	}
	people, agents := c.Identity.Console, c.Identity.Agents
	public := c.Listen.BehindProxy
	for _, l := range []struct {
		setting, address, url string
		provider              bool
	}{{"listen.agents", c.Listen.Agents, c.Listen.AgentsURL, agents != nil}, {"listen.console", c.Listen.Console, c.Listen.ConsoleURL, people != nil}} {
		host, _, err := net.SplitHostPort(l.address)
		// A host name is judged once it has been resolved.
		exposed := err == nil && (host == "" || net.ParseIP(host) != nil && !isLoopback(host))
		public = public || exposed
		if err := c.CheckExposed(l.setting); exposed && err != nil {
			problems = append(problems, err)
		}
		refuse(l.provider && l.url == "" && (exposed || c.Listen.BehindProxy), l.setting+"_url", "the provider must know this listener by one URL; give it, such as https://gate.example.com")
		refuse(l.provider && l.url != "" && !Confidential(l.url), l.setting+"_url", "a provider's tokens must not cross the network in the clear; start it with https://")
	}
	refuse(c.Listen.AgentsURL != "" && (!isHTTP(c.Listen.AgentsURL) || strings.Count(strings.TrimSuffix(c.Listen.AgentsURL, "/"), "/") != 2),
		"listen.agents_url", "write the scheme and host alone, such as https://gate.example.com")
	for i, caller := range c.Callers {
		refuse(public && caller.Guessable(), item("callers", i), "its token is short enough to guess, and a listener is open to the network; make one with `openssl rand -hex 24`")
		refuse(strings.HasPrefix(caller.Name, JWTPrefix), item("callers", i), "names that start with "+JWTPrefix+" are for agents from identity.agents; choose another")
		refuse(caller.User == AnyUser && (slices.Contains(caller.Roles, "approver") || slices.Contains(caller.Roles, "admin")),
			item("callers", i), `only an agent or a harness can name its user; remove user: "*"`)
	}
	provider := func(at string, claims Claims, values ...[]string) {
		refuse(!Confidential(claims.Issuer), at+".issuer", "write it like https://login.example.com; only a provider on loopback may use http")
		refuse(claims.Tenant != "" && claims.TenantClaim != "", at+".tenant_claim", "give tenant or tenant_claim, not both")
		refuse(len(slices.Concat(values...)) == 0, at+".roles", "nobody would get a role; list the values of "+cmp.Or(claims.RolesClaim, "the claim")+" that give one")
	}
	if people != nil {
		provider("identity.console", people.Claims, people.Roles.Approver, people.Roles.OwnApprover, people.Roles.Admin)
		refuse(people.ClientID == "", "identity.console.client_id", "it is empty; register the console with the provider, and give its client id")
		refuse(people.Session > 12*time.Hour, "identity.console.session", "a sign-in lasts at most 12h")
	}
	if agents != nil {
		provider("identity.agents", agents.Claims, agents.Roles.Agent, agents.Roles.Harness)
		refuse(people != nil && slices.Contains(agents.Audience, people.ClientID), "identity.agents.audience",
			"this is the console's client_id, so a person's sign-in would work as an agent's token; give agents an audience of their own")
	}
	return problems
}
