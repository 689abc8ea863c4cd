//go:build unix && !linux

package upstream

import "syscall"

// endWithParent has no means here: the server sees its input close.
func endWithParent(*syscall.SysProcAttr) {}
