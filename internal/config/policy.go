package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/scrub"
	"github.com/countersign-dev/countersign/internal/taint"
)

// Policy returns what the file says for the gate. Countersign's own state,
// config, secret files and binary are protected paths. If the gate refuses the
// policy, pass its error to [Config.Locate].
func (c *Config) Policy() countersign.Policy {
	b := c.Budgets
	p := countersign.Policy{
		Strict: c.Taint == "strict", Observe: c.Mode == "observe", TrustedDestinations: c.Trusted,
		Expire: c.Approvals.Expire, MaxPending: c.Approvals.MaxPending, MaxResult: int(c.Results.MaxSize),
		Protected: c.paths(c.Protected), Unprotected: c.paths(c.Unprotected), Secrets: map[string]string{},
		Budgets: countersign.Budgets{
			Calls: int64(b.Calls), ExternalCalls: int64(b.ExternalCalls), Repeats: int64(b.Repeats), Tokens: int64(b.Tokens),
			Time: b.Time, CallsPerSecond: int64(b.CallsPerSecond),
		},
	}
	if b.Spend != nil {
		p.Budgets.Spend = cmp.Or(*b.Spend, countersign.None)
	}
	for _, sum := range b.Sums {
		p.Budgets.Sums = append(p.Budgets.Sums, countersign.Sum(sum))
	}
	for _, rule := range c.Rules {
		p.Rules = append(p.Rules, rule.forGate())
	}
	for _, e := range c.Secrets.Exceptions {
		p.SecretExceptions = append(p.SecretExceptions, countersign.SecretException(e))
	}
	for i, credential := range c.Credentials {
		name := credential.Setting
		if _, taken := p.Secrets[name]; taken {
			name = fmt.Sprint(name, ".", i)
		}
		p.Secrets[name] = credential.Value
	}
	// Without one of these there is nothing at that place to protect.
	binary, _ := os.Executable()
	userFile, _ := UserFile()
	own := append([]string{string(c.State), c.File, userFile, binary}, c.SecretFiles...)
	if tls := c.Listen.TLS; tls != nil {
		own = append(own, string(tls.Cert), string(tls.Key))
	}
	p.Protected = append(p.Protected, slices.DeleteFunc(own, func(path string) bool { return path == "" })...)
	return p
}

// paths makes entries absolute, but for patterns that may match anywhere.
func (c *Config) paths(entries []string) []string {
	paths := slices.Clone(entries)
	for i, entry := range entries {
		if path, err := resolve(c.Dir(), entry); err == nil && !strings.HasPrefix(entry, "*") {
			paths[i] = path
		}
	}
	return paths
}

func (r Rule) forGate() countersign.Rule {
	return countersign.Rule{
		Name: r.Name, Tool: r.Tool, Server: r.Server, When: r.When, Shell: r.Shell,
		Verdict: countersign.Verdict(r.Verdict), DespiteTaint: r.DespiteTaint,
		Signers: countersign.Signers{Approvers: r.Approvers, Quorum: r.Quorum, NotSelf: r.NotSelf},
	}
}

// Locate finds the lines behind a gate's refusal of [Config.Policy], or returns
// err as it is. Loading leaves this out so that rules are compiled only once.
func (c *Config) Locate(err error) error {
	var problems []error
	note := func(list string, i int, err error) {
		if err != nil && len(problems) < maxProblems {
			problems = append(problems, c.Errorf(item(list, i), "%v", err))
		}
	}
	for i, rule := range c.Rules {
		note("rules", i, rule.forGate().Check())
	}
	for i, entry := range c.Trusted {
		_, err := taint.NewList([]string{entry})
		note("trusted_destinations", i, err)
	}
	for i, e := range c.Secrets.Exceptions {
		_, err := scrub.New(scrub.Options{Exceptions: []scrub.Exception{scrub.Exception(e)}})
		note("secrets.exceptions", i, err)
	}
	return cmp.Or(errors.Join(problems...), err)
}

// Caller returns the caller as the gate knows it.
func (c Caller) Caller() countersign.Caller {
	caller := countersign.Caller{Name: c.Name, Tenant: cmp.Or(c.Tenant, DefaultTenant), User: c.User, Tools: c.Tools}
	for _, role := range c.Roles {
		caller.Roles = append(caller.Roles, countersign.Role(role))
	}
	return caller
}

// DefaultTenant is the tenant of the local credentials, and of a caller that names none.
const DefaultTenant = "default"
