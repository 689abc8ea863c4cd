package pgtest

import (
	"os"
	"os/exec"
	"syscall"
)

const immediately = syscall.SIGQUIT

// confine runs a program in dir, and ends it if the test process dies.
// PostgreSQL refuses to run as root, so root gives both to nobody.
func confine(cmd *exec.Cmd, dir string) error {
	const nobody = 65534
	cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Pdeathsig: immediately}
	if os.Geteuid() != 0 {
		return nil
	}
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	return os.Chown(dir, nobody, nobody)
}
