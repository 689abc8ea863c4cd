//go:build amd64 || arm64

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/countersign-dev/countersign/sandbox/internal/inner"
)

// A limitError is the cause with which a command's context ends at a limit.
type limitError string

func (e limitError) Error() string { return string(e) }

func overLimit(name string, value any) error {
	return limitError(fmt.Sprintf("%s limit (%v)", name, value))
}

func (s *Sandbox) run(parent context.Context, c Command, limits Limits) (Result, error) {
	var p plan
	defer p.close()
	if s.host.pids != "" {
		dir, tasks, err := s.host.newGroup(forkCap(limits))
		defer os.Remove(dir)
		if err != nil {
			return Result{}, fmt.Errorf("%w: making a control group: %w", ErrUnavailable, err)
		}
		p.step(inner.OpJoin, "", uint64(p.inherit(tasks)))
	}
	if err := s.plan(&p, c, limits); err != nil {
		return Result{}, err
	}

	ctx, stop := context.WithCancelCause(parent)
	defer stop(nil)
	if limits.Time > 0 {
		defer time.AfterFunc(limits.Time, func() { stop(overLimit("time", limits.Time)) }).Stop()
	}
	var result Result
	var err error
	// The kernel kills the sandbox when the thread that started it ends.
	s.host.onOwnThread(func() { result, err = s.supervise(ctx, stop, &p, c, limits) })
	var limit limitError
	if cause := context.Cause(ctx); errors.As(cause, &limit) {
		result.Killed, result.ExitCode, err = string(limit), 128+int(syscall.SIGKILL), nil
	} else if cause != nil {
		err = cause
	}
	if !c.Service {
		var failed error
		result.Quarantined, failed = quarantine(c.Write, s.opts.Hide, p.protected)
		for _, path := range p.absent {
			if _, statErr := os.Lstat(path); statErr == nil {
				result.Quarantined, failed = append(result.Quarantined, path), errors.Join(failed, setAside(path))
			}
		}
		err = errors.Join(err, failed)
	}
	return result, err
}

// supervise starts bubblewrap and returns once nothing is left inside it.
func (s *Sandbox) supervise(ctx context.Context, stop context.CancelCauseFunc, p *plan, c Command, limits Limits) (Result, error) {
	out := &output{left: int64(limits.Output), limit: limits.Output, stop: stop}
	cmd := exec.CommandContext(ctx, s.host.bwrap, p.args...)
	cmd.Env = []string{}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	// Until it is set up the sandbox would outlive bubblewrap, but is still in its group.
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.Stdout, cmd.Stderr = out.to(c.Stdout, nil), out.to(c.Stderr, &out.early)
	disk := newDiskMeter(c.Write)
	report, err := start(cmd, p, c.Stdin)
	if err != nil {
		return Result{}, fmt.Errorf("%w: starting bubblewrap: %w", ErrUnavailable, err)
	}
	defer report.Close()

	failure, shared := receive(report)
	if len(shared) == 0 {
		_ = cmd.Wait()
		return Result{}, setupError(failure + string(out.early))
	}
	w := &watcher{limits: limits, proc: shared[0], scratch: shared[1:3], disk: disk}
	helpCtx, done := context.WithCancel(context.WithoutCancel(ctx))
	var helpers sync.WaitGroup
	helpers.Go(func() { w.watch(helpCtx, stop) })
	helpers.Go(func() {
		select {
		case <-ctx.Done():
		case <-helpCtx.Done():
		}
		w.kill()
	})
	if s.proxy != nil {
		if l, err := net.FileListener(shared[3]); err != nil {
			stop(fmt.Errorf("sandbox: starting the proxy: %w", err))
		} else {
			helpers.Go(func() { s.proxy.Serve(helpCtx, l) })
		}
	}
	err = cmd.Wait()
	done()
	helpers.Wait()
	w.drain()
	if cmd.ProcessState == nil {
		return Result{}, err
	}
	result := Result{ExitCode: cmd.ProcessState.ExitCode()}
	// A writer that the kernel stopped may have ended between two measurements.
	if result.ExitCode != 0 && (result.ExitCode == 128+int(syscall.SIGXFSZ) || w.overDisk()) {
		stop(overLimit("disk", limits.Disk))
	}
	for _, f := range shared {
		_ = f.Close()
	}
	if result.ExitCode == inner.NotFound {
		if failure, _ = receive(report); failure != "" {
			return result, fmt.Errorf("%w: %q: %s; check its name, and that its folder and its interpreter's are mounted", ErrNotFound, c.Argv[0], failure)
		}
	}
	return result, nil
}

// start runs cmd with the descriptors that the inner stage expects, and
// returns our end of its report socket.
func start(cmd *exec.Cmd, p *plan, stdin io.Reader) (*os.File, error) {
	exe, err := os.OpenFile("/proc/self/exe", unix.O_PATH, 0)
	if err != nil {
		return nil, err
	}
	defer exe.Close()
	steps, err := memoryFile(p.steps)
	if err != nil {
		return nil, err
	}
	defer steps.Close()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "report"), os.NewFile(uintptr(pair[1]), "report")
	defer theirs.Close()
	cmd.ExtraFiles = append([]*os.File{exe, steps, theirs}, p.files...)

	// Only a pipe is handed over: through a file or terminal, the command could
	// change its mode. The copy is ours, or a blocked reader would hold up Wait.
	if isPipe(stdin) {
		cmd.Stdin = stdin
	} else if stdin != nil {
		var pipe io.WriteCloser
		if pipe, err = cmd.StdinPipe(); err == nil {
			go func() {
				_, _ = io.Copy(pipe, stdin)
				_ = pipe.Close()
			}()
		}
	}
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		_ = ours.Close()
		return nil, err
	}
	return ours, nil
}

func isPipe(r io.Reader) bool {
	f, ok := r.(*os.File)
	if !ok {
		return false
	}
	info, err := f.Stat()
	return err == nil && info.Mode()&os.ModeNamedPipe != 0
}

// receive reads one message of the inner stage: descriptors, or why it stopped.
func receive(report *os.File) (failure string, shared []*os.File) {
	text, control := make([]byte, 1024), make([]byte, unix.CmsgSpace(4*4))
	n, controlLen, _, _, err := unix.Recvmsg(int(report.Fd()), text, control, unix.MSG_CMSG_CLOEXEC)
	if errors.Is(err, unix.EINTR) {
		return receive(report)
	} else if err != nil {
		return err.Error(), nil
	}
	messages, _ := unix.ParseSocketControlMessage(control[:controlLen])
	if len(messages) == 0 {
		return string(text[:n]), nil
	}
	fds, _ := unix.ParseUnixRights(&messages[0])
	for _, fd := range fds {
		shared = append(shared, os.NewFile(uintptr(fd), "sandbox"))
	}
	return "", shared
}

// output shares one allowance between a command's two streams. They are always
// pipes, so the command never holds our terminal or an output file.
type output struct {
	mu    sync.Mutex
	left  int64
	limit Size
	stop  context.CancelCauseFunc
	early []byte // the start of stderr, where bubblewrap explains a failure
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(b []byte) (int, error) { return f(b) }

func (o *output) to(w io.Writer, keep *[]byte) io.Writer {
	if w == nil {
		w = io.Discard
	}
	return writerFunc(func(b []byte) (int, error) {
		o.mu.Lock()
		defer o.mu.Unlock()
		if keep != nil {
			*keep = append(*keep, b[:min(len(b), 1024-len(*keep))]...)
		}
		fits := b
		if o.limit > 0 {
			if int64(len(b)) > o.left {
				fits = b[:o.left]
				o.stop(overLimit("output", o.limit))
			}
			o.left -= int64(len(fits))
		}
		_, err := w.Write(fits)
		return len(b), err
	})
}
