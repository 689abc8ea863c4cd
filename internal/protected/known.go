package protected

import (
	"path"
	"strings"

	"github.com/countersign-dev/countersign/internal/offlimits"
)

// wellKnown judges a folded path by its name alone.
func wellKnown(name string, write bool) (Level, string) {
	base, use := path.Base(name), offlimits.UseOf(name)
	// Python's virtual environments are often called .env, and hold no credentials.
	if use == offlimits.Credential {
		use = offlimits.UseOf(strings.ReplaceAll(name, "/.env/", "/"))
	}
	switch {
	case use == offlimits.Credential && !strings.HasSuffix(base, ".pub"), base == ".env*",
		strings.HasPrefix(name, "/proc/") && (base == "environ" || base == "mem"):
		return Forbidden, "a place where credentials are kept"
	case !write:
	case use >= offlimits.Control:
		return Forbidden, "a setting that controls git or an agent, which no call may change"
	case use == offlimits.Trigger:
		return Sensitive, "something that other programs will run"
	}
	return Open, ""
}
