//go:build amd64 || arm64

package sandbox

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/countersign-dev/countersign/internal/offlimits"
	"github.com/countersign-dev/countersign/sandbox/internal/inner"
)

const (
	proxyPort = 3128
	home      = "/tmp/home"
	rootsFile = "/run/countersign/roots.pem"
	// maxMounts keeps within bubblewrap's limit on arguments.
	maxMounts = 1000

	rightsFile   = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | rightsOutput
	rightsRead   = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR
	rightsOutput = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
	rightsAll    = unix.LANDLOCK_ACCESS_FS_TRUNCATE<<1 - 1
)

// An access is how a path is mounted. The stricter of two wins.
type access int

const (
	writable access = iota
	readable
	hidden
)

// A plan is what bubblewrap and the inner stage are told, for one command.
type plan struct {
	args      []string   // for bubblewrap
	seal      []string   // more of them, once every mount point is made
	steps     []byte     // for the inner stage
	files     []*os.File // inherited from inner.ExtraFD on
	rights    uint64     // those that Landlock handles here
	system    []string   // the system's paths that are mounted
	protected []found
	absent    []string // hidden paths that the command could create
}

func (p *plan) arg(args ...string) { p.args = append(p.args, args...) }

func (p *plan) step(op byte, text string, numbers ...uint64) {
	p.steps = append(p.steps, op)
	for _, n := range numbers {
		p.steps = append(strconv.AppendUint(p.steps, n, 10), ' ')
	}
	p.steps = append(append(p.steps, text...), 0)
}

// inherit passes f on, and returns its number there.
func (p *plan) inherit(f *os.File) int {
	p.files = append(p.files, f)
	return inner.ExtraFD + len(p.files) - 1
}

func (p *plan) close() {
	for _, f := range p.files {
		_ = f.Close()
	}
}

func (p *plan) allow(path string, rights uint64, dir bool) {
	if !dir {
		rights &= rightsFile
	}
	if p.rights != 0 {
		p.step(inner.OpAllow, path, rights&p.rights)
	}
}

// memoryFile returns a file that holds data and has no name on any disk.
func memoryFile(data []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate("countersign", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("%w: memfd_create: %w; one sandbox cannot run inside another", ErrUnavailable, err)
	}
	f := os.NewFile(uintptr(fd), "memory")
	if _, err := f.WriteAt(data, 0); err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

func (s *Sandbox) plan(p *plan, c Command, limits Limits) error {
	filter, err := memoryFile(s.host.filter)
	if err != nil {
		return err
	}
	p.arg("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL", "--die-with-parent", "--new-session",
		"--hostname", "sandbox", "--seccomp", strconv.Itoa(p.inherit(filter)), "--clearenv",
		"--setenv", inner.Trigger, "1", "--setenv", "GOMAXPROCS", "1")
	p.step(inner.OpShare, "/proc")
	p.step(inner.OpShare, "/tmp")
	p.step(inner.OpShare, "/dev/shm")
	p.startLandlock(s.host.landlock)
	p.mountSystem(limits, s.proxy != nil)
	if err := p.writeEtc(); err != nil {
		return err
	}

	env := []string{"HOME=" + home, "LANG=C.UTF-8", "PATH=" + p.searchPath(c)}
	if s.proxy != nil {
		more, err := p.useProxy(s.proxy.Root())
		if err != nil {
			return err
		}
		env = append(env, more...)
	}
	if err := p.mount(c, s.opts.Hide); err != nil {
		return err
	}
	dir, err := workingDir(c)
	if err != nil {
		return err
	}
	p.arg(p.seal...)
	p.arg("--remount-ro", "/proc", "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", dir, "--", "/proc/self/fd/"+strconv.Itoa(inner.ExeFD))

	p.step(inner.OpLimit, "", unix.RLIMIT_CORE, 0)
	p.step(inner.OpLimit, "", unix.RLIMIT_FSIZE, uint64(limits.Disk)+1)
	p.step(inner.OpLimit, "", unix.RLIMIT_NPROC, uint64(forkCap(limits)))
	p.command(c.Argv, append(env, c.Env...))
	return nil
}

// forkCap is where the kernel refuses new processes. It lies above the limit,
// so that a runaway is seen and killed rather than left spinning at the cap.
func forkCap(limits Limits) int { return max(2*limits.Processes, 16) }

// scratchSize is the size of /tmp and of /dev/shm, with room to pass the limit and be seen.
func scratchSize(limits Limits) Size { return (limits.Disk>>16 + 2) << 16 }

func (p *plan) startLandlock(abi int) {
	if abi == 0 {
		return
	}
	p.rights = rightsAll
	if abi < 3 {
		p.rights &^= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	var scopes uint64
	if abi >= 6 {
		scopes = unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET | unix.LANDLOCK_SCOPE_SIGNAL
	}
	p.step(inner.OpLandlock, "", p.rights, scopes)
	p.allow("/", unix.LANDLOCK_ACCESS_FS_READ_DIR, true)
}

func (p *plan) mountSystem(limits Limits, network bool) {
	paths := []string{"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives"}
	if network {
		paths = append(paths, "/etc/ssl/certs", "/etc/ssl/openssl.cnf", "/etc/pki/tls/certs", "/etc/pki/ca-trust", "/etc/ca-certificates")
	}
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil {
			continue
		}
		p.system = append(p.system, path)
		if target, err := os.Readlink(path); err == nil && filepath.Dir(path) == "/" {
			p.arg("--symlink", target, path)
			continue
		}
		p.arg("--ro-bind", path, path)
		if filepath.Dir(path) == "/" {
			p.allow(path, rightsRead, true)
		}
	}
	size := strconv.FormatInt(int64(scratchSize(limits)), 10)
	p.arg("--proc", "/proc", "--dev", "/dev", "--size", size, "--tmpfs", "/dev/shm", "--size", size, "--tmpfs", "/tmp", "--dir", home)
	p.allow("/proc", rightsRead, true)
	p.allow("/dev", rightsRead|rightsOutput, true)
	p.allow("/dev/shm", rightsAll, true)
	p.allow("/tmp", rightsAll, true)
}

// writeEtc gives programs a name for their user and for their own loopback
// interface, without showing them the host's accounts or hosts.
func (p *plan) writeEtc() error {
	for _, file := range [][2]string{
		{"/etc/passwd", fmt.Sprintf("sandbox:x:%d:%d::%s:/bin/sh\n", os.Getuid(), os.Getgid(), home)},
		{"/etc/group", fmt.Sprintf("sandbox:x:%d:\n", os.Getgid())},
		{"/etc/hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n"},
	} {
		f, err := memoryFile([]byte(file[1]))
		if err != nil {
			return err
		}
		p.arg("--file", strconv.Itoa(p.inherit(f)), file[0])
	}
	// A copy costs less than a mount.
	if cache, err := os.Open("/etc/ld.so.cache"); err == nil {
		p.arg("--file", strconv.Itoa(p.inherit(cache)), cache.Name())
	}
	p.allow("/etc", rightsRead, true)
	return nil
}

// searchPath is our own PATH, less what is not mounted, with the system's folders after it.
func (p *plan) searchPath(c Command) string {
	dirs := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool {
		return !offlimits.Within(dir, c.Read...)
	})
	return strings.Join(append(dirs, "/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin"), ":")
}

// useProxy returns the variables that point programs at the proxy and, if it
// ends TLS, make them trust it besides the system's authorities.
func (p *plan) useProxy(root []byte) ([]string, error) {
	p.step(inner.OpListen, "", proxyPort)
	env := []string{"NODE_USE_ENV_PROXY=1"}
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"} {
		env = append(env, fmt.Sprintf("%s=http://127.0.0.1:%d", name, proxyPort))
	}
	if root == nil {
		return env, nil
	}
	debian, _ := os.ReadFile("/etc/ssl/certs/ca-certificates.crt")
	fedora, _ := os.ReadFile("/etc/pki/tls/certs/ca-bundle.crt")
	roots, err := memoryFile(slices.Concat(root, debian, fedora))
	if err != nil {
		return nil, err
	}
	p.arg("--ro-bind-data", strconv.Itoa(p.inherit(roots)), rootsFile)
	p.allow(filepath.Dir(rootsFile), rightsRead, true)
	for _, name := range []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO"} {
		env = append(env, name+"="+rootsFile)
	}
	return env, nil
}

// mount adds the listed paths, then covers what is protected inside them.
func (p *plan) mount(c Command, hide []string) error {
	listed := slices.Concat(c.Read, c.Write)
	visible := slices.Concat(listed, p.system)
	mounts := map[string]access{}
	set := func(path string, a access) { mounts[path] = max(mounts[path], a) }
	for _, path := range c.Write {
		set(path, writable)
	}
	for _, path := range c.Read {
		set(path, readable)
	}
	// A program named by its whole path brings its own file, and no more.
	if path, err := exec.LookPath(c.Argv[0]); err == nil && filepath.IsAbs(c.Argv[0]) && !offlimits.Within(filepath.Clean(path), visible...) {
		if target, err := filepath.EvalSymlinks(path); err == nil && !offlimits.Hidden(target, hide) {
			p.step(inner.OpPath, target)
			if !offlimits.Within(target, visible...) {
				set(target, readable)
			}
		}
	}

	p.protected = scan(listed, hide)
	for _, path := range hide {
		if _, err := os.Lstat(path); err != nil && offlimits.Within(path, c.Write...) {
			p.absent = append(p.absent, path)
		}
	}
	guarded := slices.Clone(p.protected)
	for _, path := range hide {
		guarded = append(guarded, found{path: path, kind: offlimits.Secret})
	}
	for _, f := range guarded {
		target, err := filepath.EvalSymlinks(f.path)
		switch {
		case err != nil:
		case f.kind == offlimits.Secret && offlimits.Within(target, visible...):
			set(target, hidden)
		case offlimits.Within(target, c.Write...):
			set(target, readable)
		}
	}
	// A mount point cannot be renamed. Without these, a command could move a
	// hidden path's parent, and the next command would find it uncovered.
	for _, path := range hide {
		for dir := filepath.Dir(path); mounts[path] == hidden && offlimits.Within(dir, c.Write...); dir = filepath.Dir(dir) {
			if _, ok := mounts[dir]; !ok {
				mounts[dir] = enclosing(mounts, dir)
			}
		}
	}
	if len(mounts) > maxMounts {
		return fmt.Errorf("sandbox: the listed folders hold over %d protected files; list smaller folders", maxMounts)
	}
	for _, path := range slices.Sorted(maps.Keys(mounts)) { // parents first
		if mounts[path] == hidden && enclosing(mounts, path) == hidden {
			continue
		}
		if err := p.bind(path, mounts[path]); err != nil {
			return fmt.Errorf("sandbox: cannot mount %q: %w", path, err)
		}
	}
	return nil
}

// enclosing returns the access of the nearest mount above path.
func enclosing(mounts map[string]access, path string) access {
	for path != "/" {
		path = filepath.Dir(path)
		if a, ok := mounts[path]; ok {
			return a
		}
	}
	return readable
}

// bind mounts by descriptor, so that a link swapped in meanwhile cannot bring another path in.
func (p *plan) bind(path string, a access) error {
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return err
	}
	f := os.NewFile(uintptr(fd), path)
	info, err := f.Stat()
	if err != nil || a == hidden {
		_ = f.Close()
	}
	switch {
	case err != nil:
		return err
	case a == writable:
		p.arg("--bind-fd", strconv.Itoa(p.inherit(f)), path)
		p.allow(path, rightsAll, info.IsDir())
	case a == readable:
		p.arg("--ro-bind-fd", strconv.Itoa(p.inherit(f)), path)
		p.allow(path, rightsRead, info.IsDir())
	case info.IsDir():
		p.arg("--tmpfs", path)
		p.seal = append(p.seal, "--remount-ro", path)
	default:
		p.arg("--ro-bind", os.DevNull, path) // devices cannot be opened there
	}
	return nil
}

func workingDir(c Command) (string, error) {
	listed := slices.Concat(c.Write, c.Read)
	dirs, err := offlimits.Resolve(cmp.Or(c.Dir, "."))
	if err == nil && offlimits.Within(dirs[0], listed...) {
		return dirs[0], nil
	}
	if c.Dir != "" {
		// A folder above a mount exists inside, with nothing else in it.
		if err == nil && slices.ContainsFunc(listed, func(path string) bool { return offlimits.Within(path, dirs[0]) }) {
			return dirs[0], nil
		}
		return "", fmt.Errorf("sandbox: the working folder %q is not among the mounted folders", c.Dir)
	}
	for _, path := range listed {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			return path, nil
		}
	}
	return "/tmp", nil
}

func (p *plan) command(argv, env []string) {
	values := map[string]string{}
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		values[name] = value
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		p.step(inner.OpEnv, name+"="+values[name])
	}
	for _, arg := range argv {
		p.step(inner.OpArg, arg)
	}
	if strings.Contains(argv[0], "/") {
		p.step(inner.OpPath, argv[0])
		return
	}
	for _, dir := range filepath.SplitList(values["PATH"]) {
		p.step(inner.OpPath, filepath.Join(dir, argv[0]))
	}
}
