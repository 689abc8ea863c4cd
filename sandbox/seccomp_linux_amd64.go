package sandbox

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_X86_64

// olderModeCalls are those that arm64 does without.
func olderModeCalls() []modeCall {
	return []modeCall{{unix.SYS_CHMOD, 1, false}, {unix.SYS_OPEN, 2, true}, {unix.SYS_CREAT, 1, false}, {unix.SYS_MKNOD, 1, false}}
}
