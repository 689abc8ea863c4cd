//go:build amd64 || arm64

package sandbox

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

const (
	retAllow   = unix.SECCOMP_RET_ALLOW
	retDeny    = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	retMissing = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS) // programs then fall back to an older call
	retKill    = unix.SECCOMP_RET_KILL_PROCESS

	x32Bit        = 0x40000000
	newNamespaces = unix.CLONE_NEWNS | unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
		unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
)

// A program is classic BPF over struct seccomp_data.
type program []unix.SockFilter

func (p program) load(offset uint32) program {
	return append(p, unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset})
}

// arg loads the low half of an argument; the kernel ignores the rest in the calls checked here.
func (p program) arg(n uint32) program { return p.load(16 + 8*n) }

func (p program) ret(action uint32) program {
	return append(p, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action})
}

// when runs body, which must return, if the loaded word passes the test against k.
func (p program) when(test uint16, k uint32, body program) program {
	return append(append(p, unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: k, Jf: uint8(len(body))}), body...)
}

// among returns action if the loaded word is one of values.
func (p program) among(action uint32, values ...uint32) program {
	for _, v := range values {
		p = p.when(unix.BPF_JEQ, v, program{}.ret(action))
	}
	return p
}

func denyBits(arg, bits uint32) program {
	return program{}.arg(arg).when(unix.BPF_JSET, bits, program{}.ret(retDeny)).ret(retAllow)
}

// A modeCall is a system call that sets a file's mode.
type modeCall struct {
	number, mode uint32
	// opens says that the mode follows open's flags, and is junk unless they create a file.
	opens bool
}

// seccompFilter returns the filter in the form that bubblewrap loads.
func seccompFilter() []byte {
	// Another architecture numbers its calls differently, and would pass every test below.
	p := program{}.load(4)
	p = append(p, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: auditArch, Jt: 1}).ret(retKill)
	p = p.load(0).when(unix.BPF_JGE, x32Bit, program{}.ret(retMissing))

	p = p.among(retDeny,
		unix.SYS_PTRACE, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV, unix.SYS_PIDFD_GETFD,
		unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG,
		unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
		unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_OPEN_TREE, unix.SYS_MOVE_MOUNT,
		unix.SYS_FSOPEN, unix.SYS_FSPICK, unix.SYS_MOUNT_SETATTR, unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_SETNS)
	p = p.among(retMissing,
		// Their arguments lie in memory, where a filter cannot read them.
		unix.SYS_IO_URING_SETUP, unix.SYS_CLONE3, unix.SYS_OPENAT2,
		// They hold memory that no process is charged for.
		unix.SYS_MEMFD_CREATE, unix.SYS_MEMFD_SECRET, unix.SYS_SHMGET, unix.SYS_MSGGET)
	// It takes any amount of disk at once, between two measurements.
	p = p.among(unix.SECCOMP_RET_ERRNO|uint32(unix.EOPNOTSUPP), unix.SYS_FALLOCATE)

	p = p.when(unix.BPF_JEQ, unix.SYS_CLONE, denyBits(0, newNamespaces))
	p = p.when(unix.BPF_JEQ, unix.SYS_UNSHARE, denyBits(0, newNamespaces))
	p = p.when(unix.BPF_JEQ, unix.SYS_IOCTL, program{}.arg(1).among(retDeny, unix.TIOCSTI, unix.TIOCLINUX).ret(retAllow))

	// A socket file in a mounted folder leads to a process outside.
	p = p.when(unix.BPF_JEQ, unix.SYS_SOCKET, program{}.arg(0).
		among(retAllow, unix.AF_INET, unix.AF_INET6).
		when(unix.BPF_JEQ, unix.AF_NETLINK, program{}.arg(2).among(retAllow, unix.NETLINK_ROUTE).ret(retDeny)).
		ret(retDeny))
	// One end of a datagram pair can still send to such a file.
	pairType := append(program{}.arg(1), unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: 0xf})
	p = p.when(unix.BPF_JEQ, unix.SYS_SOCKETPAIR, pairType.among(retAllow, unix.SOCK_STREAM, unix.SOCK_SEQPACKET).ret(retDeny))

	// A set-user-ID file left in a writable folder would hand our identity to whoever runs it.
	for _, call := range append(olderModeCalls(), []modeCall{
		{unix.SYS_FCHMOD, 1, false}, {unix.SYS_FCHMODAT, 2, false}, {unix.SYS_FCHMODAT2, 2, false}, {unix.SYS_OPENAT, 3, true}, {unix.SYS_MKNODAT, 2, false},
	}...) {
		body := denyBits(call.mode, unix.S_ISUID)
		if call.opens {
			body = program{}.arg(call.mode-1).when(unix.BPF_JSET, unix.O_CREAT|unix.O_TMPFILE&^unix.O_DIRECTORY, body).ret(retAllow)
		}
		p = p.when(unix.BPF_JEQ, call.number, body)
	}

	filter, _ := binary.Append(nil, binary.NativeEndian, p.ret(retAllow)) // fixed-size values cannot fail
	return filter
}
