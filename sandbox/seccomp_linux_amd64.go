package sandbox

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_X86_64

// olderModeCalls maps the calls that only this architecture has to the
// argument that holds a file's mode.
func olderModeCalls() [][2]uint32 {
	return [][2]uint32{{unix.SYS_CHMOD, 1}, {unix.SYS_OPEN, 2}, {unix.SYS_CREAT, 1}, {unix.SYS_MKNOD, 1}}
}
