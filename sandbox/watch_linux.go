//go:build amd64 || arm64

package sandbox

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	watchEvery = 50 * time.Millisecond
	clockTick  = 10 * time.Millisecond // USER_HZ is 100 on every architecture that we run on
	// inodeCost is charged for each file, so that a flood of empty ones counts.
	inodeCost = 4096
)

// A watcher measures a sandbox's processes through the sandbox's own /proc.
// This needs no privilege, which control groups do.
type watcher struct {
	limits  Limits
	proc    *os.File
	scratch []*os.File // its /tmp and /dev/shm
	disk    *diskMeter
	// wrote is what the kernel had charged the processes for writing, at the last check.
	wrote Size
}

func (w *watcher) watch(ctx context.Context, stop context.CancelCauseFunc) {
	tick := time.NewTicker(watchEvery)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			if err := w.check(); err != nil {
				stop(err)
				return
			}
		}
	}
}

// path names a file in the sandbox's /proc.
func (w *watcher) path(elem ...string) string {
	return "/proc/self/fd/" + strconv.Itoa(int(w.proc.Fd())) + "/" + strings.Join(elem, "/")
}

func (w *watcher) pids() ([]string, error) {
	if _, err := w.proc.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	names, err := w.proc.Readdirnames(0)
	pids := names[:0]
	for _, name := range names {
		if name[0] >= '0' && name[0] <= '9' {
			pids = append(pids, name)
		}
	}
	return pids, err
}

// stat returns a reader of the numbers in a process's stat file, by their
// place in proc_pid_stat(5). All are 0 for a process that has gone.
func (w *watcher) stat(pid string) (field func(int) int64, running bool) {
	data, _ := os.ReadFile(w.path(pid, "stat"))
	text := string(data)
	fields := strings.Fields(text[strings.LastIndexByte(text, ')')+1:])
	return func(place int) (n int64) {
		if place-3 < len(fields) {
			n, _ = strconv.ParseInt(fields[place-3], 10, 64)
		}
		return n
	}, len(fields) > 0 && fields[0] != "Z"
}

// check returns the limit that has been passed, if any.
func (w *watcher) check() error {
	pids, err := w.pids()
	if err != nil {
		return err
	}
	var threads, ticks, pages int64
	var wrote Size
	headless := false
	for _, pid := range pids {
		field, running := w.stat(pid)
		ticks += field(14) + field(15) + field(16) + field(17)
		threads += field(20)
		pages += field(24)
		wrote += sum(w.path(pid, "io"), "write_bytes")
		headless = headless || !running && field(20) > 1 // its first thread ended, and shows no memory
	}
	// Free space alone would miss writes while someone else deletes as much.
	w.disk.most, w.wrote = w.disk.most+max(wrote-w.wrote, 0), wrote
	switch {
	case threads-1 > int64(w.limits.Processes): // one is bubblewrap's
		return overLimit("process", w.limits.Processes)
	case w.limits.CPU > 0 && time.Duration(ticks)*clockTick > w.limits.CPU:
		return overLimit("CPU", w.limits.CPU)
	case (headless || Size(pages)*Size(os.Getpagesize()) > w.limits.Memory) && w.memory(pids) > w.limits.Memory:
		return overLimit("memory", w.limits.Memory)
	case w.overDisk():
		return overLimit("disk", w.limits.Disk)
	}
	return nil
}

// memory counts shared pages once and mapped files not at all. It costs more
// than the resident size, so it only confirms that.
func (w *watcher) memory(pids []string) (total Size) {
	for _, pid := range pids {
		threads, _ := os.ReadDir(w.path(pid, "task"))
		for _, thread := range threads {
			n := sum(w.path(pid, "task", thread.Name(), "smaps_rollup"), "Pss_Anon", "Pss_Shmem", "SwapPss")
			if n == 0 { // a process can close that file to us, but not this one
				n = sum(w.path(pid, "task", thread.Name(), "status"), "RssAnon", "RssShmem", "VmSwap")
			}
			if total += n << 10; n > 0 {
				break
			}
		}
	}
	return total
}

// sum adds up the numbers under some keys in a file of /proc.
func sum(path string, keys ...string) (total Size) {
	data, _ := os.ReadFile(path)
	for _, key := range keys {
		_, rest, _ := strings.Cut(string(data), "\n"+key+":")
		value, _, _ := strings.Cut(rest, "\n")
		n, _ := strconv.ParseInt(strings.Trim(value, " \tkB"), 10, 64)
		total += Size(n)
	}
	return total
}

func (w *watcher) overDisk() bool {
	left := w.limits.Disk
	for _, f := range w.scratch {
		var st unix.Statfs_t
		// Any other size means that a listed folder is mounted in its place.
		if unix.Fstatfs(int(f.Fd()), &st) == nil && Size(st.Blocks)*Size(st.Bsize) == scratchSize(w.limits) {
			left -= Size(st.Blocks-st.Bfree)*Size(st.Bsize) + Size(st.Files-st.Ffree)*inodeCost/4
		}
	}
	return w.disk.over(left, w.unlinked)
}

// unlinked sums the files on the writable disks that are deleted but held open.
func (w *watcher) unlinked() (total Size) {
	pids, _ := w.pids()
	seen := map[[2]uint64]bool{}
	for _, pid := range pids {
		fds, _ := os.ReadDir(w.path(pid, "fd"))
		for _, fd := range fds {
			var st unix.Stat_t
			if unix.Stat(w.path(pid, "fd", fd.Name()), &st) == nil && st.Nlink == 0 && w.disk.disks[st.Dev] != nil && !seen[[2]uint64{st.Dev, st.Ino}] {
				seen[[2]uint64{st.Dev, st.Ino}] = true
				total += Size(st.Blocks * 512)
			}
		}
	}
	return total
}

// kill ends the sandbox's first process, and so all of them.
func (w *watcher) kill() {
	if fd, err := unix.Openat(int(w.proc.Fd()), "1", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err == nil {
		_ = unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0) // it may have ended already
		_ = unix.Close(fd)
	}
}

// drain waits until the kernel has killed what the command left running.
func (w *watcher) drain() {
	for wait := 20 * time.Microsecond; wait < 10*time.Second; wait *= 2 {
		pids, _ := w.pids()
		if len(pids) == 0 || len(pids) == 1 && pids[0] == "1" {
			return
		}
		time.Sleep(wait)
	}
}

// A diskMeter tracks what a command has written below its writable paths.
// Walking them is costly, so it does that only when their disks, which others
// write to as well, have lost enough space for the limit to be in reach.
type diskMeter struct {
	roots []string
	since time.Time
	disks map[uint64]*freeSpace
	most  Size // an upper bound on what was written
}

type freeSpace struct {
	path string
	last Size
}

func (f *freeSpace) lost() Size {
	var st unix.Statfs_t
	if unix.Statfs(f.path, &st) != nil {
		return 0
	}
	before := f.last
	f.last = Size(st.Bfree)*Size(st.Bsize) + Size(st.Ffree&(1<<40-1))*inodeCost
	return max(before-f.last, 0)
}

func newDiskMeter(roots []string) *diskMeter {
	m := &diskMeter{roots: outermost(roots), since: time.Now().Add(-clockTick), disks: map[uint64]*freeSpace{}}
	for _, root := range roots {
		var st unix.Stat_t
		if unix.Stat(root, &st) == nil {
			m.disks[st.Dev] = &freeSpace{path: root}
			m.disks[st.Dev].lost()
		}
	}
	return m
}

func (m *diskMeter) over(limit Size, unlinked func() Size) bool {
	for _, disk := range m.disks {
		m.most += disk.lost()
	}
	if m.most <= limit {
		return false
	}
	written := unlinked()
	for _, root := range m.roots {
		err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
			var st syscall.Stat_t
			if err == nil {
				err = syscall.Lstat(path, &st)
			}
			if err == nil && time.Unix(st.Ctim.Unix()).After(m.since) {
				written += max(Size(st.Blocks*512), inodeCost)
			}
			if errors.Is(err, fs.ErrPermission) && syscall.Lstat(path, &st) == nil && time.Unix(st.Ctim.Unix()).Before(m.since) {
				return nil // closed to us before the command began
			}
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			return err
		})
		if err != nil { // what cannot be counted is taken to be the command's
			return true
		}
	}
	m.most = written
	return written > limit
}
