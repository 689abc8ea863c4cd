package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/config"
)

func TestListenersAndProvidersThatWouldExposeTokensAreRefused(t *testing.T) {
	const people = "console: {issuer: 'https://login.example', client_id: web, roles: {approver: a}}"
	const agents = "agents: {issuer: 'https://login.example', roles: {agent: a}"
	for text, want := range map[string]string{
		`listen: {agents: "0.0.0.0:7411"}`:        "listen.agents: this address is open to the network",
		`listen: {console: ":7412"}`:              "listen.console: this address is open to the network",
		`listen: {console: "[2001:db8::1]:7412"}`: "behind_proxy: true",
		"listen: {behind_proxy: true}\ncallers: [{name: a, roles: agent, token: agent-token}]": "short enough to guess",
		`listen: {agents: ":7411", behind_proxy: true}`:                                        "<nil>",
		`listen: {agents: ":7411", tls: {cert: a, key: b}}`:                                    "<nil>",
		`listen: {agents: "[::1]:7411", console: "localhost:7412"}`:                            "<nil>",
		`listen: {tls: {cert: a}}`:                                                             "key",
		`listen: {agents_url: "https://gate.example/mcp"}`:                                     "scheme and host alone",
		"identity: {" + people + ", " + agents + "}}":                                          "<nil>",
		"identity: {" + people + ", " + agents + ", audience: web}}":                           "audience of their own",
		"identity: {" + people + "}\nlisten: {behind_proxy: true}":                             "listen.console_url: the provider must know",
		"identity: {" + agents + "}}\nlisten: {agents_url: 'http://gate.example'}":             "start it with https://",
		"identity: {" + agents + ", tenant: a, tenant_claim: b}}":                              "not both",
		"identity: {agents: {issuer: 'http://login.example', roles: {agent: a}}}":              "only a provider on loopback",
		"identity: {agents: {issuer: 'https://login.example', roles: {approver: a}}}":          "approver",
		"identity: {agents: {issuer: 'https://login.example', roles: {}}}":                     "nobody would get a role",
		"callers: [{name: 'jwt:a', roles: agent, token: fake}]":                                "choose another",
		"callers: [{name: a, roles: approver, user: '*', token: fake}]":                        "only an agent",
	} {
		if _, err := config.Parse("", []byte(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}
