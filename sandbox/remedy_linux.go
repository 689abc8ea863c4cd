//go:build amd64 || arm64

package sandbox

import (
	"fmt"
	"os"
	"strings"
)

// setupError explains why bubblewrap stopped before the inner stage ran.
func setupError(stderr string) error {
	return fmt.Errorf("%w: %s; %s", ErrUnavailable, strings.TrimSpace(stderr), remedy(stderr, sysctl))
}

// sysctl returns a kernel setting, or "" if this kernel has none of that name.
func sysctl(name string) string {
	value, _ := os.ReadFile("/proc/sys/" + strings.ReplaceAll(name, ".", "/"))
	return strings.TrimSpace(string(value))
}

// remedy says what to change, given bubblewrap's words and the kernel's settings.
func remedy(stderr string, sysctl func(name string) string) string {
	said := func(words string) bool { return strings.Contains(stderr, words) }
	switch {
	case said("Unknown option"):
		return "update bubblewrap to 0.10, or to your distribution's patched 0.8 or 0.9"
	case said("ENOSPC"), said("user ns: No space"):
		return "the kernel's limit on namespaces is reached; raise it: sysctl " + spentLimits(sysctl)
	case said("mount proc"):
		return "parts of /proc are masked here, so a new one cannot be mounted; run the container with --security-opt systempaths=unconfined, " +
			"or the systemd unit without ProtectKernelTunables, ProtectKernelLogs and ProtectHostname"
	case !said("namespace") && !said("not permitted") && !said("uid map"):
		return "check that the listed paths can be read"
	case sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1" && !said("No permissions to create"):
		// AppArmor lets the namespace be made, and then refuses what is done in it.
		return "AppArmor restricts user namespaces here; allow them for bubblewrap alone: apt install apparmor-profiles && " +
			"cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d && apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"
	case sysctl("kernel.unprivileged_userns_clone") == "0":
		return "allow unprivileged user namespaces: sysctl kernel.unprivileged_userns_clone=1"
	}
	return "something around this process forbids user namespaces; run it outside any other sandbox or chroot, " +
		"in a container whose seccomp and AppArmor profiles allow them, or in a systemd unit without RestrictNamespaces"
}

// spentLimits returns new settings for the limits that are low, or else a higher one for user namespaces.
func spentLimits(sysctl func(name string) string) string {
	var settings []string
	for _, kind := range []string{"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"} {
		name := "user.max_" + kind + "_namespaces"
		if digits := len(sysctl(name)); digits > 0 && digits < len("1000") {
			settings = append(settings, name+"=16384")
		}
	}
	if settings == nil {
		return "user.max_user_namespaces, on the host if this is a container"
	}
	return strings.Join(settings, " ")
}
