//go:build amd64 || arm64

package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// host is what this machine offers for confinement.
type host struct {
	bwrap    string
	landlock int    // ABI version; 0 if it is missing, or too old to allow renames
	pids     string // the control group in which to cap root's processes, if any
	filter   []byte
	// ownsDevices says that /dev/null is this user's, as it is root's. A command
	// could then change its mode, for the whole host.
	ownsDevices bool
}

func findHost() (*host, error) {
	h := &host{filter: seccompFilter()}
	// PATH is not searched: a folder on it may be one that an agent can write.
	for _, path := range []string{"/usr/bin/bwrap", "/usr/local/bin/bwrap", "/bin/bwrap"} {
		var st unix.Stat_t
		if unix.Stat(path, &st) == nil && st.Uid == 0 && st.Mode&0o022 == 0 {
			h.bwrap = path
			break
		}
	}
	if h.bwrap == "" {
		return nil, fmt.Errorf("%w: there is no /usr/bin/bwrap owned by root; install bubblewrap (apt install bubblewrap, dnf install bubblewrap)", ErrUnavailable)
	}
	if abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION); errno == 0 && abi >= 2 {
		h.landlock = int(abi)
	}
	if os.Getuid() == 0 {
		h.pids = findPids()
	}
	var st unix.Stat_t
	h.ownsDevices = unix.Stat(os.DevNull, &st) == nil && int(st.Uid) == os.Getuid()
	return h, nil
}

// onOwnThread runs f on a thread that lasts as long as f does. Where it is
// needed, the thread's /dev is read-only, which bubblewrap's mounts inherit and
// cannot ask for themselves. It reports false if we lack the right to do that.
func (h *host) onOwnThread(f func()) (sealed bool) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		if unix.Gettid() == os.Getpid() { // the main thread's mounts are what /proc shows as ours
			sealed = h.onOwnThread(f)
			runtime.UnlockOSThread()
			return
		}
		if sealed = !h.ownsDevices; sealed || unix.Unshare(unix.CLONE_NEWNS) != nil {
			defer runtime.UnlockOSThread()
		} else { // the thread stays locked, and so ends with this goroutine
			sealed = unix.MountSetattr(unix.AT_FDCWD, "/dev", 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}) == nil
		}
		f()
	}()
	<-done
	return sealed
}

func (h *host) protections() []Protection {
	files := "only listed paths are mounted (bubblewrap); no second layer, since this kernel lacks Landlock ABI 2"
	if h.landlock > 0 {
		files = fmt.Sprintf("only listed paths are mounted (bubblewrap), and Landlock ABI %d repeats the rule", h.landlock)
	}
	if !h.onOwnThread(func() {}) {
		files += "; but the modes of /dev/null and its like can be changed, since we are root without CAP_SYS_ADMIN: run as an ordinary user"
	}
	watched := fmt.Sprintf("measured every %v, then killed", watchEvery)
	processes := watched + "; the kernel refuses more than twice the limit"
	if os.Getuid() == 0 && h.pids == "" {
		processes = watched + "; no kernel cap, since root is exempt and no pids control group can be made"
	}
	return []Protection{
		{"files", files},
		{"network", "an empty network namespace; listed hosts through the proxy"},
		{"other processes", "own process, IPC and user namespaces, with no capabilities"},
		{"system calls", "seccomp: no Unix sockets, tracing, mounts, namespaces, io_uring or 32-bit programs"},
		{"time, output", "killed at the limit"},
		{"cpu, memory", watched},
		{"disk", watched + "; the kernel caps /tmp and each file"},
		{"processes", processes},
	}
}

const groupPrefix = "countersign-"

// findPids returns our own version 1 pids control group, if we may add to it.
// The kernel exempts root from RLIMIT_NPROC, so only this caps root's forks.
func findPids() string {
	groups, _ := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(groups)) {
		_, own, ok := strings.Cut(strings.TrimSpace(line), ":pids:")
		dir := filepath.Join("/sys/fs/cgroup/pids", own)
		if !ok || unix.Access(filepath.Join(dir, "tasks"), unix.W_OK) != nil {
			continue
		}
		// A process that was killed leaves its empty groups behind.
		left, _ := filepath.Glob(filepath.Join(dir, groupPrefix+"*"))
		for _, group := range left {
			owner, _, _ := strings.Cut(strings.TrimPrefix(filepath.Base(group), groupPrefix), "-")
			if _, err := os.Stat("/proc/" + owner); err != nil {
				_ = syscall.Rmdir(group)
			}
		}
		return dir
	}
	return ""
}

// newGroup makes a control group for at most limit tasks and opens its task
// list. The caller removes the folder.
func (h *host) newGroup(limit int) (dir string, tasks *os.File, err error) {
	dir, err = os.MkdirTemp(h.pids, groupPrefix+strconv.Itoa(os.Getpid())+"-")
	if err != nil {
		return "", nil, err
	}
	if err = os.WriteFile(filepath.Join(dir, "pids.max"), []byte(strconv.Itoa(min(limit, 1<<22))), 0); err != nil {
		return dir, nil, err
	}
	tasks, err = os.OpenFile(filepath.Join(dir, "tasks"), os.O_WRONLY, 0)
	return dir, tasks, err
}
