package main

import (
	"time"

	"golang.org/x/sys/unix"
)

// ownCPUTime returns what this process and its ended children have used.
func ownCPUTime() (total time.Duration) {
	for _, who := range []int{unix.RUSAGE_SELF, unix.RUSAGE_CHILDREN} {
		var used unix.Rusage
		_ = unix.Getrusage(who, &used) // it fails only for another who
		total += time.Duration(used.Utime.Nano() + used.Stime.Nano())
	}
	return total
}

// cpuTime returns what all of a process's threads have used, in the kernel too.
func cpuTime(pid int) (time.Duration, error) {
	// This is the id that clock_getcpuclockid(3) gives. /proc counts in steps of 10 ms.
	clock := int32(^pid<<3 | 2)
	var now unix.Timespec
	err := unix.ClockGettime(clock, &now)
	return time.Duration(now.Nano()), err
}
