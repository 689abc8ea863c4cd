package countersign

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/countersign-dev/countersign/internal/policy"
	"github.com/countersign-dev/countersign/internal/protected"
	"github.com/countersign-dev/countersign/internal/scrub"
	"github.com/countersign-dev/countersign/internal/taint"
)

// A Policy is what an operator decides. The zero Policy is a safe one.
type Policy struct {
	// Rules change the verdict that a call's risk and its run's taint would give.
	Rules   []Rule
	Budgets Budgets
	// Strict denies every external call in a tainted run.
	Strict bool
	// Observe records what rules, taint, budgets and protected paths would have
	// stopped, and lets it run. Validation, ownership, scrubbing and stop switches
	// still hold.
	Observe bool
	// TrustedDestinations are vouched for in every run: addresses, domains, URL
	// prefixes and patterns.
	TrustedDestinations []string

	// Protected lists files and folders that no call may read or write, besides
	// well-known credential files. Unprotected lists exceptions to those.
	Protected, Unprotected []string
	// Secrets are scrubbed wherever they appear, by name.
	Secrets map[string]string
	// SecretExceptions let through text that only looks like a secret.
	SecretExceptions []SecretException

	// Expire is how long a call waits for a person. The default is 24 hours.
	Expire time.Duration
	// MaxPending caps a run's pending calls, and apart from them its blocked
	// ones. The default is 100.
	MaxPending int
	// MaxResult is the size in bytes at which a result is cut for the model.
	// The default is 16 MiB.
	MaxResult int
}

const defaultMaxResult = 16 << 20

// settings is a compiled Policy. One call uses one settings throughout.
type settings struct {
	Policy
	rules    *policy.Policy
	trusted  *taint.List
	paths    *protected.Paths
	scrubber *scrub.Scrubber
	limiters sync.Map // caller -> *rate.Limiter
}

// SetPolicy replaces the policy for calls that start from now on. After an
// error, the old one stays.
func (g *Gate) SetPolicy(p Policy) error {
	if p.Expire < 0 || p.MaxPending < 0 || p.MaxResult < 0 {
		return fmt.Errorf("%w: Expire, MaxPending and MaxResult cannot be negative", ErrInvalid)
	}
	p.Expire = cmp.Or(p.Expire, 24*time.Hour)
	p.MaxPending = cmp.Or(p.MaxPending, 100)
	p.MaxResult = cmp.Or(p.MaxResult, defaultMaxResult)
	s := &settings{Policy: p}
	var errs [4]error
	s.rules, errs[0] = policy.New(policy.Options{Rules: p.Rules, Strict: p.Strict, Budgets: p.Budgets})
	s.trusted, errs[1] = taint.NewList(p.TrustedDestinations)
	s.paths, errs[2] = protected.New(p.Protected, p.Unprotected)
	s.scrubber, errs[3] = scrub.New(scrub.Options{Key: g.sign("scrub"), Known: p.Secrets, Exceptions: p.SecretExceptions})
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	g.settings.Store(s)
	return nil
}

// Scrub replaces the secrets in text with placeholders. The gate scrubs all
// that it handles; this is for text that does not pass through it.
func (g *Gate) Scrub(text string) string { return g.settings.Load().scrubber.Text(text) }

// ScrubJSON is Scrub for valid JSON, which stays valid.
func (g *Gate) ScrubJSON(raw []byte) []byte { return g.settings.Load().scrubber.JSON(raw) }
