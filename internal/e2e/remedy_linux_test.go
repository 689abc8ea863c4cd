package e2e_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/countersign-dev/countersign/internal/e2e"
	"github.com/countersign-dev/countersign/internal/needs"
)

// Each host is a user and mount namespace of the test's own, so that its limits
// and mounts change nothing outside.
func TestWithoutNamespacesNothingRunsAndTheNamedRemedyWorks(t *testing.T) {
	t.Parallel()
	needs.Program(t, "bwrap")
	needs.Program(t, "mount")
	if os.Getuid() != 0 {
		needs.Missing(t, "root, so that bubblewrap is root's inside a user namespace too")
	}
	in := e2e.New(t, "")
	onHost := func(setUp string) string {
		host := exec.CommandContext(t.Context(), "sh", "-ec", setUp+`; exec "$0" exec -- echo it ran`, e2e.Binary(t))
		root := []syscall.SysProcIDMap{{Size: 1}}
		host.Dir, host.Env = in.Home, in.Env
		host.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS, UidMappings: root, GidMappings: root}
		out, _ := host.CombinedOutput()
		return string(out)
	}
	setting := regexp.MustCompile(`sysctl user\.(\w+)=(\d+)`)
	for _, limit := range []string{"0 >/proc/sys/user/max_user_namespaces", "1 >/proc/sys/user/max_user_namespaces", "0 >/proc/sys/user/max_net_namespaces"} {
		refusal := onHost("echo " + limit)
		named := setting.FindStringSubmatch(refusal)
		if named == nil || strings.Contains(refusal, "it ran") {
			t.Fatalf("after echo %s: %s", limit, refusal)
		}
		if out := onHost("echo " + limit + "; echo " + named[2] + " >/proc/sys/user/" + named[1]); out != "it ran\n" {
			t.Errorf("after %s: %s", named[0], out)
		}
	}
	if out := onHost("mount --bind /dev/null /proc/version"); strings.Contains(out, "it ran") || !strings.Contains(out, "/proc are masked") {
		t.Errorf("with a masked /proc: %s", out)
	}
}
