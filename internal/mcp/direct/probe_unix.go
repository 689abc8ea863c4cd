//go:build unix

package direct

import (
	"errors"
	"net"
	"syscall"
)

// Supported says that this system can tell, without waiting, that an idle
// connection has been closed. Without that, a write that was sent on one would
// have an unknown outcome.
const Supported = true

func probe(conn net.Conn) func() bool {
	raw, err := conn.(syscall.Conn).SyscallConn()
	var one [1]byte
	var empty bool
	read := func(fd uintptr) bool {
		_, err := syscall.Read(int(fd), one[:])
		empty = errors.Is(err, syscall.EAGAIN)
		return true
	}
	return func() bool { return err == nil && raw.Read(read) == nil && empty }
}
