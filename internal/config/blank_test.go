package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-dev/countersign/internal/config"
)

func TestABlankRestrictionIsRefused(t *testing.T) {
	const jwt = "identity: {agents: {issuer: 'https://login.example', roles: {agent: a}, "
	for text, setting := range map[string]string{
		"secrets: {exceptions: [{kind: jwt, tool: }]}":                           "tool",
		"secrets: {exceptions: [{kind: jwt, value: ''}]}":                        "value",
		"secrets: {exceptions: [{value: a, kind: }]}":                            "kind",
		"callers: [{name: a, token: x, roles: agent, tenant: '${NO_TENANT:-}'}]": "tenant",
		jwt + "tenant_claim: }}":                                                 "tenant_claim",
		jwt + "tenant: ''}}":                                                     "tenant",
		"notify: {a: {desktop: true, tenant: }}":                                 "tenant",
		"rules: [{verdict: ask, quorum: }]":                                      "quorum",
		"rules: [{verdict: ask, not_self: }]":                                    "not_self",
		"budgets: {spend: }":                                                     "spend",
		"budgets: {tokens: }":                                                    "tokens",
		"budgets: {time: }":                                                      "time",
		"hosted_tools: {a: {preview: }}":                                         "preview",
		"hosted_tools: {a: {private: }}":                                         "private",
		"hosted_tools: {a: {shell: }}":                                           "shell",
	} {
		if _, err := config.Parse(file, []byte(text)); !strings.Contains(fmt.Sprint(err), "."+setting+": it is empty") {
			t.Errorf("%q: got %v", text, err)
		}
	}
	parse(t, "budgets: {spend: 0}\nrules: [{verdict: ask, not_self: false}]")
}

func TestAClientOverlooksOnlyABlankThatAVariableLeaves(t *testing.T) {
	path := filepath.Join(t.TempDir(), config.FileName)
	for text, valid := range map[string]bool{
		"notify: {a: {desktop: true, tenant: '${NO_TENANT:-}'}}": true,
		"notify: {a: {desktop: true, tenant: '${NO_TENANT}'}}":   true,
		"rules: [{verdict: allow, when: ''}]":                    false,
		"hosted_tools: {a: {callers: }}":                         false,
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := config.LoadForClient(path); (err == nil) != valid {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
