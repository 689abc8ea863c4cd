//go:build amd64 || arm64

package inner

import (
	"syscall"
	"unsafe"
)

// These are missing from package syscall, and the same on every architecture.
const (
	sysCloseRange      = 436
	sysLandlockCreate  = 444
	sysLandlockAddRule = 445
	sysLandlockApply   = 446
	closeRangeCloexec  = 4
	rulePathBeneath    = 1
	oPath              = 0x200000
)

// Init runs on the main thread, so what is set per thread here holds for the exec.
func init() {
	if _, ok := syscall.Getenv(Trigger); ok {
		run()
	}
}

func run() {
	var (
		paths, argv, env []string
		shared           []int
		ruleset          = -1
	)
	for plan := readPlan(); plan != ""; {
		op := plan[0]
		var text string
		text, plan = cut(plan[1:], 0)
		switch op {
		case OpShare:
			fd, err := syscall.Open(text, syscall.O_RDONLY|syscall.O_DIRECTORY, 0)
			must("opening "+text, err)
			shared = append(shared, fd)
		case OpListen:
			port, _ := number(text)
			shared = append(shared, listen(int(port)))
		case OpJoin:
			fd, _ := number(text)
			_, err := syscall.Write(int(fd), []byte("0"))
			must("joining the control group", err)
		case OpLimit:
			limit(text)
		case OpLandlock:
			handled, rest := number(text)
			scopes, _ := number(rest)
			attr := [3]uint64{handled, 0, scopes}
			fd, _, errno := syscall.RawSyscall(sysLandlockCreate, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
			must("starting Landlock", asError(errno))
			ruleset = int(fd)
		case OpAllow:
			rights, path := number(text)
			fd, err := syscall.Open(path, oPath, 0)
			must("opening "+path, err)
			must("allowing "+path, allow(ruleset, rights, fd))
			_ = syscall.Close(fd)
		case OpPath:
			paths = append(paths, text)
		case OpArg:
			argv = append(argv, text)
		case OpEnv:
			env = append(env, text)
		}
	}
	if ruleset >= 0 {
		_, _, errno := syscall.RawSyscall(sysLandlockApply, uintptr(ruleset), 0, 0)
		must("applying Landlock", asError(errno))
	}
	_, _, errno := syscall.RawSyscall(sysCloseRange, ExeFD, 1<<32-1, closeRangeCloexec)
	must("closing descriptors (Linux 5.11 or later is needed)", asError(errno))
	must("reporting", syscall.Sendmsg(ReportFD, []byte{0}, syscall.UnixRights(shared...), nil, 0))

	var failure error = syscall.ENOENT
	for _, path := range paths {
		if err := syscall.Exec(path, argv, env); err != syscall.ENOENT {
			failure = err
		}
	}
	must("starting the program", failure)
}

func readPlan() string {
	var st syscall.Stat_t
	must("reading the plan", syscall.Fstat(PlanFD, &st))
	plan := make([]byte, st.Size)
	if n, _ := syscall.Pread(PlanFD, plan, 0); n != len(plan) {
		must("reading the plan", syscall.EIO)
	}
	return string(plan)
}

func listen(port int) int {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	must("opening the proxy's socket", err)
	must("binding the proxy's socket", syscall.Bind(fd, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}))
	must("listening for the proxy", syscall.Listen(fd, 128))
	return fd
}

// limit lowers a resource limit; one that is lower already stays.
func limit(text string) {
	resource, rest := number(text)
	value, _ := number(rest)
	var now syscall.Rlimit
	must("reading a limit", syscall.Getrlimit(int(resource), &now))
	must("setting a limit", syscall.Setrlimit(int(resource), &syscall.Rlimit{Cur: min(value, now.Cur), Max: min(value, now.Max)}))
}

func allow(ruleset int, rights uint64, fd int) error {
	attr := struct {
		rights uint64
		fd     int32
	}{rights, int32(fd)}
	_, _, errno := syscall.RawSyscall6(sysLandlockAddRule, uintptr(ruleset), rulePathBeneath, uintptr(unsafe.Pointer(&attr)), 0, 0, 0)
	return asError(errno)
}

func cut(s string, sep byte) (before, after string) {
	for i := range len(s) {
		if s[i] == sep {
			return s[:i], s[i+1:]
		}
	}
	return s, ""
}

func number(s string) (n uint64, rest string) {
	digits, rest := cut(s, ' ')
	for i := range len(digits) {
		n = n*10 + uint64(digits[i]-'0')
	}
	return n, rest
}

func asError(errno syscall.Errno) error {
	if errno == 0 {
		return nil
	}
	return errno
}

func must(doing string, err error) {
	if err != nil {
		_, _ = syscall.Write(ReportFD, []byte(doing+": "+err.Error()))
		syscall.Exit(NotFound)
	}
}
