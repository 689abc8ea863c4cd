package identity

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/auth"
	"github.com/countersign-dev/countersign/internal/config"
)

const (
	// MetadataPath is where RFC 9728 puts a protected resource's description.
	MetadataPath = "/.well-known/oauth-protected-resource"
	// A signature is checked once in each verifiedFor, so that a call pays for a hash alone.
	verifiedFor = time.Minute
	maxVerified = 1 << 14
)

// bearers checks agents' JWTs under one config.
type bearers struct {
	config.JWT
	directory *Directory
	provider  *provider
	// console is the console's client id, whose tokens are never an agent's.
	console string

	mu       sync.RWMutex
	verified map[auth.Hash]verified
}

type verified struct {
	caller countersign.Caller
	until  time.Time
}

func (d *Directory) newBearers(settings config.Identity) *bearers {
	if settings.Agents == nil {
		return nil
	}
	b := &bearers{JWT: *settings.Agents, directory: d, verified: map[auth.Hash]verified{}}
	if old := d.agents.Load(); old != nil {
		b.provider = old.provider
	}
	b.provider = d.providerFor(b.Issuer, b.provider)
	if len(b.Audience) == 0 {
		b.Audience = []string{d.AgentsURL + "/mcp", d.AgentsURL, d.AgentsURL + "/"}
	}
	// A person must have one name on both listeners, or not_self would not know them.
	if people := settings.Console; people != nil {
		b.console, b.UserClaim = people.ClientID, cmp.Or(b.UserClaim, people.NameClaim, "email")
	}
	b.UserClaim = cmp.Or(b.UserClaim, "sub")
	return b
}

func (b *bearers) identify(ctx context.Context, raw string) (countersign.Caller, error) {
	if strings.Count(raw, ".") != 2 {
		return countersign.Caller{}, auth.ErrUnknown
	}
	hash := auth.Sum(raw)
	b.mu.RLock()
	known := b.verified[hash]
	b.mu.RUnlock()
	if time.Now().Before(known.until) {
		return known.caller, nil
	}
	token, c, err := b.provider.verify(ctx, raw)
	switch {
	case err != nil:
		return countersign.Caller{}, err
	case b.console != "" && (slices.Contains(token.Audience, b.console) || c["azp"] == b.console || c["client_id"] == b.console):
		return countersign.Caller{}, errors.New("this token was issued for the console; an agent needs one from a client of its own")
	case !slices.ContainsFunc(token.Audience, func(aud string) bool { return slices.Contains(b.Audience, aud) }):
		return countersign.Caller{}, fmt.Errorf("this token is meant for another service; ask for one with the audience %s", b.Audience[0])
	}
	if known.caller, err = b.caller(ctx, c); err != nil {
		return countersign.Caller{}, err
	}
	known.until = time.Now().Add(min(verifiedFor, time.Until(token.Expiry)))
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.verified) >= maxVerified {
		clear(b.verified)
	}
	b.verified[hash] = known
	return known.caller, nil
}

func (b *bearers) caller(ctx context.Context, c claims) (countersign.Caller, error) {
	client, nameErr := c.name(chosen(b.NameClaim, "client_id", "azp", "cid", "sub")...)
	tenant, tenantErr := c.tenant(b.Claims)
	if err := cmp.Or(nameErr, tenantErr); err != nil {
		return countersign.Caller{}, err
	}
	caller := countersign.Caller{Name: config.JWTPrefix + client, Tenant: tenant, Tools: b.Tools}
	// RFC 9068: where no person is involved, the subject is the client.
	if subject, _ := c["sub"].(string); subject == "" || c.find("client_id", "azp", "cid") != subject {
		user, err := c.name(b.UserClaim)
		if err == nil {
			caller.User, err = b.directory.person(ctx, tenant, user)
		}
		if err != nil {
			return countersign.Caller{}, fmt.Errorf("this token does not say for whom the agent acts: %w", err)
		}
	}
	from := chosen(b.RolesClaim, "scope", "scp")
	if c.holds(b.Roles.Agent, from...) {
		caller.Roles = append(caller.Roles, countersign.Agent)
	}
	if c.holds(b.Roles.Harness, from...) {
		caller.Roles = append(caller.Roles, countersign.Harness)
	}
	if caller.Roles == nil {
		return countersign.Caller{}, &auth.Refusal{Status: http.StatusForbidden, Code: "insufficient_scope", Message: fmt.Sprintf(
			"this token gives no role; its claim %s needs one of %q", from[0], slices.Concat(b.Roles.Agent, b.Roles.Harness))}
	}
	return caller, nil
}

// scopes are what an MCP client should ask for: the least that makes calls.
func (b *bearers) scopes() []string {
	if !isScope(cmp.Or(b.RolesClaim, "scope")) || slices.Contains(b.Roles.Agent, "*") {
		return nil
	}
	return b.Roles.Agent[:min(len(b.Roles.Agent), 1)]
}

// Challenge returns the parameters of WWW-Authenticate that lead a client to the provider, if there is one.
func (d *Directory) Challenge() string {
	b := d.agents.Load()
	if b == nil {
		return ""
	}
	challenge := fmt.Sprintf(", resource_metadata=%q", d.AgentsURL+MetadataPath+"/mcp")
	for _, scope := range b.scopes() {
		challenge += fmt.Sprintf(", scope=%q", scope)
	}
	return challenge
}

// Metadata describes the resource whose path follows [MetadataPath].
func (d *Directory) Metadata(w http.ResponseWriter, r *http.Request) {
	b := d.agents.Load()
	if b == nil {
		(&auth.Refusal{Status: http.StatusNotFound, Message: "this server has no identity provider for agents; send a caller's token as `Authorization: Bearer TOKEN`"}).ServeHTTP(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(struct {
		Resource string   `json:"resource"`
		Name     string   `json:"resource_name"`
		Servers  []string `json:"authorization_servers"`
		Methods  []string `json:"bearer_methods_supported"`
		Scopes   []string `json:"scopes_supported,omitempty"`
	}{d.AgentsURL + strings.TrimPrefix(r.URL.Path, MetadataPath), "Countersign", []string{b.Issuer}, []string{"header"}, b.scopes()})
}
