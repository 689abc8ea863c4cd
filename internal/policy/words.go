// Package policy decides whether a call may run. [Policy.Decide] depends on
// nothing but its [Input].
package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// A Risk says how much harm a mistaken call can do. A tool that has none is
// treated as External.
type Risk string

// The risks, from least to most.
const (
	Read         Risk = "read"
	Reversible   Risk = "reversible"
	Irreversible Risk = "irreversible"
	External     Risk = "external"
)

func (r Risk) rank() int {
	return slices.Index([]Risk{Read, Reversible, Irreversible, External}, r)
}

// Valid reports whether r is one of the four risks.
func (r Risk) Valid() bool { return r.rank() >= 0 }

// NeedsAuthority reports whether a call of this risk needs a person, a grant
// or a rule.
func (r Risk) NeedsAuthority() bool { return r != Read && r != Reversible }

// AtLeast returns the higher of two valid risks.
func (r Risk) AtLeast(floor Risk) Risk {
	if floor.rank() > r.rank() {
		return floor
	}
	return r
}

// A Verdict is a policy's answer. Only Allow lets a call run, so the zero
// Verdict refuses.
type Verdict string

// The verdicts.
const (
	Deny  Verdict = "deny"
	Block Verdict = "block"
	Ask   Verdict = "ask"
	Allow Verdict = "allow"
)

// A Role is a power that a caller holds.
type Role string

// The roles.
const (
	Agent    Role = "agent"
	Harness  Role = "harness"
	Approver Role = "approver"
	Admin    Role = "admin"
)

// A Caller is an authenticated name in a tenant. It comes from
// authentication, never from a tool's arguments.
type Caller struct {
	Name   string `json:"name"`
	Tenant string `json:"tenant"`
	Roles  []Role `json:"roles,omitempty"`
	// User is the person for whom an agent acts, if any.
	User string `json:"user,omitempty"`
	// Tools, if set, limits the caller to tools that match one of these
	// patterns, in which * stands for any text.
	Tools []string `json:"tools,omitzero"`
}

// Has reports whether the caller holds any of the roles.
func (c Caller) Has(roles ...Role) bool {
	return slices.ContainsFunc(roles, func(r Role) bool { return slices.Contains(c.Roles, r) })
}

// Person is the name that owns what the caller stores: the user for whom it
// acts, or else its own.
func (c Caller) Person() string { return cmp.Or(c.User, c.Name) }

// Is reports whether both are one caller, acting for the same user.
func (c Caller) Is(other Caller) bool {
	return c.Name == other.Name && c.Tenant == other.Tenant && c.User == other.User
}

// Check returns an error for a caller that is incomplete, or that could both
// make and approve calls.
func (c Caller) Check() error {
	if c.Name == "" || c.Tenant == "" {
		return errors.New("a caller needs a name and a tenant")
	}
	for _, r := range c.Roles {
		if r != Agent && r != Harness && r != Approver && r != Admin {
			return fmt.Errorf("caller %q has the unknown role %q; use agent, harness, approver or admin", c.Name, r)
		}
	}
	if c.Has(Agent, Harness) && c.Has(Approver, Admin) {
		return fmt.Errorf("caller %q could approve its own calls; give the approver or admin role to a separate caller", c.Name)
	}
	return nil
}

// Match reports whether name fits a pattern in which * stands for any text.
func Match(pattern, name string) bool {
	head, rest, wild := strings.Cut(pattern, "*")
	if !wild {
		return pattern == name
	}
	name, ok := strings.CutPrefix(name, head)
	for ok {
		head, rest, wild = strings.Cut(rest, "*")
		if !wild {
			return strings.HasSuffix(name, head)
		}
		_, name, ok = strings.Cut(name, head)
	}
	return false
}

// MatchAny reports whether name fits one of the patterns.
func MatchAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(p string) bool { return Match(p, name) })
}

// Uncamel returns text in lower case, with a space where each hump of a name
// such as sendEmail began.
func Uncamel(text string) string {
	var spaced strings.Builder
	previous := ' '
	for _, r := range text {
		if unicode.IsUpper(r) && unicode.IsLower(previous) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
		previous = r
	}
	return spaced.String()
}
