//go:build linux

// Probe tries one thing to one target that the test made, and exits 0 if it
// worked. It imports little, so that it builds quickly for a second architecture.
package main

import (
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

func init() { runtime.LockOSThread() }

func main() {
	if err := try(os.Args[1], os.Args[2]); err != nil {
		os.Stderr.WriteString(err.Error())
		os.Exit(1)
	}
}

func try(action, target string) error {
	n, _ := strconv.Atoi(target)
	loopback := &syscall.SockaddrInet4{Port: n, Addr: [4]byte{127, 0, 0, 1}}
	switch action {
	case "read":
		_, err := os.ReadFile(target)
		return err
	case "write":
		return os.WriteFile(target, []byte("changed"), 0o600)
	case "chmod":
		return os.Chmod(target, 0o666)
	case "setuid":
		return syscall.Chmod(target, 0o4700)
	case "tcp":
		return send(syscall.AF_INET, syscall.SOCK_STREAM, loopback)
	case "udp":
		return send(syscall.AF_INET, syscall.SOCK_DGRAM, loopback)
	case "unix":
		return send(syscall.AF_UNIX, syscall.SOCK_STREAM, &syscall.SockaddrUnix{Name: target})
	case "pair":
		fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_DGRAM, 0)
		if err != nil {
			return err
		}
		return syscall.Sendto(fds[0], []byte("x"), 0, &syscall.SockaddrUnix{Name: target})
	case "signal":
		return syscall.Kill(n, syscall.SIGCONT)
	case "headless": // memory, in a process that shows none: its first thread has ended, and its maps are closed
		syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_DUMPABLE, 0, 0)
		go func() { _ = try("memory", target); os.Exit(0) }()
		syscall.Syscall(syscall.SYS_EXIT, 0, 0, 0)
	case "memory": // n MiB, held for a while
		block, err := syscall.Mmap(-1, 0, n<<20, syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
		for i := 0; i < len(block); i += 4096 {
			block[i] = 1
		}
		time.Sleep(30 * time.Second)
		return err
	}
	return syscall.EINVAL
}

// send succeeds if the listener answers.
func send(family, kind int, to syscall.Sockaddr) error {
	fd, err := syscall.Socket(family, kind, 0)
	if err != nil {
		return err
	}
	if err := syscall.Connect(fd, to); err != nil {
		return err
	}
	if _, err := syscall.Write(fd, []byte("x")); err != nil {
		return err
	}
	for {
		if _, err = syscall.Read(fd, make([]byte, 1)); err != syscall.EINTR {
			return err
		}
	}
}
