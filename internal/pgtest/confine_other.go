//go:build !linux

package pgtest

import (
	"os/exec"
	"syscall"
)

const immediately = syscall.SIGQUIT

func confine(cmd *exec.Cmd, dir string) error {
	cmd.Dir = dir
	return nil
}
