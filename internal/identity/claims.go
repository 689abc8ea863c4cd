package identity

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign/internal/config"
)

// claims are what a provider has signed.
type claims map[string]any

// find returns the first of the claims that is present. Each is a whole name,
// which may be a URL, or else a dotted path.
func (c claims) find(names ...string) any {
	for _, name := range names {
		value := c[name]
		if head, rest, dotted := strings.Cut(name, "."); value == nil && dotted {
			inner, _ := c[head].(map[string]any)
			value = claims(inner).find(rest)
		}
		if value != nil {
			return value
		}
	}
	return nil
}

// name returns a claim that must hold one name.
func (c claims) name(names ...string) (string, error) {
	text, ok := c.find(names...).(string)
	if !ok {
		return "", fmt.Errorf("the provider gave no text as the claim %s; have it add the claim, or name another in the config", strings.Join(names, " or "))
	}
	if verified := c["email_verified"]; names[0] == "email" && verified != nil && !c.emailVerified() {
		return "", errors.New("the provider has not verified this email address")
	}
	return text, checkName(text)
}

func (c claims) emailVerified() bool {
	return c["email_verified"] == true || c["email_verified"] == "true"
}

func (c claims) tenant(settings config.Claims) (string, error) {
	if settings.TenantClaim != "" {
		return c.name(settings.TenantClaim)
	}
	return cmp.Or(settings.Tenant, config.DefaultTenant), nil
}

// holds reports whether a claim has one of the wanted values. Only scopes are
// split at spaces: the group "not admins" must not count as "admins".
func (c claims) holds(wanted []string, names ...string) bool {
	if slices.Contains(wanted, "*") {
		return true
	}
	switch value := c.find(names...).(type) {
	case []any:
		return slices.ContainsFunc(wanted, func(w string) bool { return slices.Contains(value, any(w)) })
	case string:
		if isScope(names[0]) {
			return slices.ContainsFunc(strings.Fields(value), func(scope string) bool { return slices.Contains(wanted, scope) })
		}
		return slices.Contains(wanted, value)
	}
	return false
}

func isScope(claim string) bool { return claim == "scope" || claim == "scp" }

// chosen returns the configured claim, or else the usual ones.
func chosen(configured string, usual ...string) []string {
	if configured != "" {
		return []string{configured}
	}
	return usual
}
