package config

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/countersign-dev/countersign"
)

// check finds the faults that no single value shows.
func (c *Config) check() []error {
	return slices.Concat(c.checkStore(), c.checkListen(), c.checkCallers(), c.checkServers(), c.checkSandboxes(), c.checkTimes(), c.checkModel(),
		c.checkIdentity(), c.checkNotify(), c.checkObserving())
}

func (c *Config) checkListen() (problems []error) {
	for setting, address := range map[string]string{"listen.agents": c.Listen.Agents, "listen.console": c.Listen.Console} {
		_, port, err := net.SplitHostPort(address)
		if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
			problems = append(problems, c.Errorf(setting, `%q is not an address; write HOST:PORT, such as "127.0.0.1:7411"`, address))
		}
	}
	if c.Listen.Agents == c.Listen.Console && !strings.HasSuffix(c.Listen.Agents, ":0") {
		problems = append(problems, c.Errorf("listen.console", "agents and approvers cannot share an address; give each its own port"))
	}
	if c.Listen.ConsoleURL != "" && !isHTTP(c.Listen.ConsoleURL) {
		problems = append(problems, c.Errorf("listen.console_url", "write it like https://countersign.example.com"))
	}
	for i, host := range c.Listen.Hosts {
		if strings.ContainsAny(host, ":/*") {
			problems = append(problems, c.Errorf(item("listen.hosts", i), "write the name alone, such as gate.example.com"))
		}
	}
	for i, origin := range c.Listen.Origins {
		if !isHTTP(origin) || strings.Count(origin, "/") != 2 {
			problems = append(problems, c.Errorf(item("listen.origins", i), "write the scheme and host alone, such as https://app.example.com"))
		}
	}
	return problems
}

func (c *Config) checkCallers() (problems []error) {
	tokens := map[[sha256.Size]byte]string{}
	approves := map[[2]string]bool{}
	for i := range c.Callers {
		caller, at := &c.Callers[i], item("callers", i)
		caller.Tenant = cmp.Or(caller.Tenant, DefaultTenant)
		has := func(a, b string) bool { return slices.Contains(caller.Roles, a) || slices.Contains(caller.Roles, b) }
		approver, identity := has("approver", "admin"), [2]string{caller.Tenant, caller.Name}
		hash, err := caller.Hash()
		earlier, named := approves[identity]
		switch {
		case caller.Name == "" || len(caller.Roles) == 0:
			err = errors.New("a caller needs a name and at least one role")
		case approver && has("agent", "harness"), named && earlier != approver:
			err = fmt.Errorf("%s could approve its own calls; give the approver or admin role to a caller with another name and token", caller.Name)
		case err == nil && tokens[hash] != "":
			err = fmt.Errorf("%s has the same token as %s; give each caller its own", caller.Name, tokens[hash])
		}
		if err != nil {
			problems = append(problems, c.Errorf(at, "%v", err))
		}
		tokens[hash], approves[identity] = caller.Name, approver
	}
	return problems
}

// Hash returns the SHA-256 of the caller's token.
func (c Caller) Hash() (hash [sha256.Size]byte, err error) {
	if (c.Token == "") == (c.TokenSHA256 == "") {
		return hash, errors.New(`give either token, such as "${AGENT_TOKEN}", or token_sha256`)
	}
	if c.Token != "" {
		return sha256.Sum256([]byte(c.Token)), nil
	}
	decoded, err := hex.DecodeString(c.TokenSHA256)
	if err != nil || len(decoded) != len(hash) {
		return hash, errors.New("token_sha256 must be 64 hex digits; get them with: printf %s TOKEN | sha256sum")
	}
	return [sha256.Size]byte(decoded), nil
}

func (c *Config) checkServers() (problems []error) {
	for _, name := range slices.Sorted(maps.Keys(c.Servers)) {
		s, at := c.Servers[name], "servers."+name
		problems = append(problems, c.checkTools(at+".tools", s.Tools)...)
		switch {
		case name == "" || name == Builtin || name == Hosted:
			problems = append(problems, c.Errorf(at, "Countersign uses that name for its own tools; choose another"))
		case (s.URL == "") == (len(s.Command) == 0):
			problems = append(problems, c.Errorf(at, "give either url or command"))
		case s.URL != "" && !isHTTP(s.URL):
			problems = append(problems, c.Errorf(at+".url", "it must start with http:// or https:// and name a host"))
		case s.URL != "" && len(s.Env) > 0:
			problems = append(problems, c.Errorf(at+".env", "only a command has an environment; for a url use headers"))
		case !s.SignsIn() && !reflect.ValueOf(s.OAuth).IsZero():
			problems = append(problems, c.Errorf(at+".oauth", "only a url without an Authorization header signs in with OAuth; remove one of them"))
		case s.URL == "" && len(s.Headers) > 0:
			problems = append(problems, c.Errorf(at+".headers", "only a url has headers; for a command use env"))
		case len(s.Command) == 1 && strings.Contains(s.Command[0], " ") && !strings.ContainsAny(strings.Fields(s.Command[0] + "x")[0], `/\`):
			problems = append(problems, c.Errorf(at+".command", "no shell splits the command; write it as a list, such as [npx, -y, some-server]"))
		}
	}
	return problems
}

func (c *Config) checkTools(at string, tools map[string]Tool) (problems []error) {
	for _, name := range slices.Sorted(maps.Keys(tools)) {
		settings, tool := tools[name], countersign.Tool{Name: name}
		settings.Apply(&tool)
		err := tool.Check()
		if settings.Output == "trusted" && (settings.TrustedWhen != "" || settings.TrustedFields != nil) {
			err = errors.New("`output: trusted` trusts every result whole; remove it to use trusted_when or trusted_fields")
		}
		if err != nil {
			problems = append(problems, c.Errorf(at+"."+name, "%v", err))
		}
	}
	return problems
}

func (c *Config) checkTimes() (problems []error) {
	if c.Approvals.Expire == 0 {
		problems = append(problems, c.Errorf("approvals.expire", "no call could ever be approved; give a time such as 24h"))
	}
	return problems
}

func isHTTP(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
}

func item(list string, i int) string { return list + "[" + strconv.Itoa(i) + "]" }
