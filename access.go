package countersign

import (
	"fmt"
	"strings"
)

// need returns an error unless the caller is well-formed and holds one of the
// roles.
func need(caller Caller, roles ...Role) error {
	if err := caller.Check(); err != nil {
		return fmt.Errorf("%w: %w", ErrForbidden, err)
	}
	if caller.Has(roles...) {
		return nil
	}
	names := make([]string, len(roles))
	for i, role := range roles {
		names[i] = string(role)
	}
	return fmt.Errorf("%w: this needs the role %s, which %s does not have", ErrForbidden, strings.Join(names, " or "), caller.Name)
}

// oversees reports whether what belongs to owner is within the viewer's reach.
// A viewer that is tied to a user reaches only what was done for that user.
func oversees(viewer, owner Caller) bool {
	return viewer.Has(Admin) || viewer.Tenant == owner.Tenant && (viewer.User == "" || viewer.User == owner.User)
}

// scopeOf returns the tenant and the user to which a viewer's listings are
// narrowed. An empty one stands for all.
func scopeOf(viewer Caller) (tenant, user string) {
	if viewer.Has(Admin) {
		return "", ""
	}
	return viewer.Tenant, viewer.User
}

// reaches reports whether a caller may use or manage a run.
func reaches(c Caller, run *Run) bool {
	switch {
	case c.Is(run.Caller):
		return true
	case !c.Has(Agent):
		return oversees(c, run.Caller)
	}
	forAgent := run.Agent == "" || run.Agent == c.Name
	forUser := run.Caller.User == "" || run.Caller.User == c.User
	return !run.Standing && c.Tenant == run.Caller.Tenant && forAgent && forUser
}
