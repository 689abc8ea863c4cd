package main

import (
	"time"

	"golang.org/x/sys/unix"
)

// cpuTime returns what all of a process's threads have used, in the kernel too.
func cpuTime(pid int) (time.Duration, error) {
	// This is the id that clock_getcpuclockid(3) gives. /proc counts in steps of 10 ms.
	clock := int32(^pid<<3 | 2)
	var now unix.Timespec
	err := unix.ClockGettime(clock, &now)
	return time.Duration(now.Nano()), err
}
