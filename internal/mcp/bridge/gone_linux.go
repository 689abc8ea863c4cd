package bridge

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// whenUnread calls gone once nobody can read out any more. The watch lasts as
// long as the process, so it is only for a standard stream.
func whenUnread(out io.Writer, gone func()) {
	if out != io.Writer(os.Stdout) {
		return
	}
	go func() {
		// With no events asked for, poll reports only an error or a hang-up.
		watched := []unix.PollFd{{Fd: int32(unix.Stdout)}}
		for {
			if _, err := unix.Poll(watched, -1); !errors.Is(err, unix.EINTR) {
				break
			}
		}
		if watched[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0 {
			gone()
		}
	}()
}
