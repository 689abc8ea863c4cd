//go:build amd64 || arm64

package sandbox

import (
	"strings"
	"testing"
)

// These hosts cannot be set up in a test. The words are bubblewrap's own.
func TestTheRemedyFitsWhatStoppedBubblewrap(t *testing.T) {
	const refused = "bwrap: No permissions to create a new namespace, likely because the kernel does not allow non-privileged user namespaces."
	ubuntu := map[string]string{"kernel.apparmor_restrict_unprivileged_userns": "1", "kernel.unprivileged_userns_clone": "1"}
	for _, c := range []struct {
		settings     map[string]string
		stderr, want string
	}{
		{ubuntu, "bwrap: setting up uid map: Permission denied", "bwrap-userns-restrict"},
		{ubuntu, "bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted", "bwrap-userns-restrict"},
		{ubuntu, "bwrap: Can't find source path /srv/gone: No such file or directory", "listed paths"},
		{ubuntu, refused, "seccomp"},
		{map[string]string{"kernel.unprivileged_userns_clone": "0"}, refused, "unprivileged_userns_clone=1"},
		{map[string]string{"user.max_user_namespaces": "96345"}, "bwrap: unshare user ns: No space left on device", "on the host"},
		{nil, "bwrap: Unknown option --bind-fd", "update bubblewrap"},
	} {
		if got := remedy(c.stderr, func(name string) string { return c.settings[name] }); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
