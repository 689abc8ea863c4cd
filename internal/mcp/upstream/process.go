package upstream

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/countersign-dev/countersign/internal/mcp/wire"
)

// stopPatience is how long a process has to end after its input is closed, and
// again after it is asked to.
const stopPatience = time.Second

// A process is a server on the far end of two pipes.
type process struct {
	conn          *conn
	cmd           *exec.Cmd
	stdin, stdout *os.File
	stderr        tail
	lines         chan []byte // unbuffered, so that a line not taken was not sent
	drained       chan struct{}
	exited        chan struct{}
}

// environment returns what programs need to find their files, their language
// and the network, and then extra.
func environment(extra map[string]string) []string {
	env := []string{} // nil would mean everything
	for name := range strings.FieldsSeq(`PATH HOME USER LOGNAME SHELL TERM TMPDIR TZ LANG LC_ALL LC_CTYPE
		SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS
		APPDATA LOCALAPPDATA COMSPEC HOMEDRIVE HOMEPATH PATHEXT PROCESSOR_ARCHITECTURE PROGRAMFILES
		SYSTEMDRIVE SYSTEMROOT TEMP TMP USERNAME USERPROFILE`) {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	for name, value := range extra {
		env = append(env, name+"="+value)
	}
	return env
}

func startProcess(c *conn) (transport, error) {
	spec := c.server.spec
	p := &process{conn: c, lines: make(chan []byte), drained: make(chan struct{}), exited: make(chan struct{})}
	p.cmd = exec.Command(spec.Command[0], spec.Command[1:]...) //nolint:gosec,noctx // The operator's command; close ends it.
	p.cmd.Dir, p.cmd.Env, p.cmd.Stderr, p.cmd.WaitDelay = spec.Dir, environment(spec.Env), &p.stderr, 100*time.Millisecond

	// Pipes of our own let the last result be read after the process has ended.
	in, stdin, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer in.Close()
	stdout, out, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, stdin.Close())
	}
	defer out.Close()
	p.stdin, p.stdout, p.cmd.Stdin, p.cmd.Stdout = stdin, stdout, in, out

	started := make(chan error)
	go p.run(started)
	if err := <-started; err != nil {
		return nil, errors.Join(fmt.Errorf("its command cannot start: %w", err), stdin.Close(), stdout.Close())
	}
	go p.read()
	go p.write()
	return p, nil
}

func (p *process) run(started chan<- error) {
	// Linux signals a child when the thread that started it ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(p.exited)
	ownGroup(p.cmd)
	err := p.cmd.Start()
	if started <- err; err != nil {
		return
	}
	_ = p.cmd.Wait() // ProcessState says how it ended.
	killGroup(p.cmd.Process)
	select {
	case <-p.drained:
	case <-time.After(stopPatience):
	}
	p.conn.fail(fmt.Errorf("its process ended (%v)", p.cmd.ProcessState))
}

func (p *process) read() {
	r := bufio.NewReaderSize(p.stdout, 64<<10)
	for {
		line, err := wire.ReadLine(r, wire.MaxResult)
		if errors.Is(err, wire.ErrTooLarge) {
			// Whose result it was is not known, and that call must not wait for ever.
			p.conn.fail(err)
		}
		if err != nil {
			close(p.drained)
			p.broken("output")
			return
		}
		for _, message := range wire.Each(line) {
			p.take(message)
		}
	}
}

func (p *process) take(message []byte) {
	if m, err := wire.Parse(message); err == nil {
		p.conn.receive(m, nil)
	} else if id := meantFor(message, err); id != nil {
		// With neither a result nor an error, which is how exchange knows it.
		p.conn.receive(wire.Message{ID: id, Params: wire.With("fault", wire.String(err.Error()))}, nil)
	}
}

// meantFor returns the id of the request that a faulty line was to answer, or nil
// if the line may be anything else. Servers print banners and logs where they
// should not, and a log may quote a message.
func meantFor(line []byte, fault error) []byte {
	if !bytes.HasPrefix(line, []byte("{")) {
		return nil
	}
	has := func(name string) bool { return gjson.GetBytes(line, name).Exists() }
	e, _ := errors.AsType[*wire.Error](fault)
	if !has("jsonrpc") || has("method") || e.Code == wire.CodeParse && !has("result") && !has("error") {
		return nil
	}
	if id := []byte(gjson.GetBytes(line, "id").Raw); wire.IsID(id) {
		return id
	}
	return nil
}

// broken fails the conn, unless the process's end does so first and says more.
func (p *process) broken(pipe string) {
	if sleep(p.conn.ctx, stopPatience) == nil {
		p.conn.fail(fmt.Errorf("it closed its %s", pipe))
	}
}

func (p *process) write() {
	for {
		select {
		case line := <-p.lines:
			if _, err := p.stdin.Write(line); err != nil {
				p.broken("input")
				return
			}
		case <-p.conn.ctx.Done():
			return
		}
	}
}

func (p *process) post(ctx context.Context, m wire.Message) error {
	select {
	case <-p.drained: // It has ended or is about to.
		select {
		case <-p.conn.ctx.Done():
		case <-ctx.Done():
			return notSent("it is not reading its input", context.Cause(ctx))
		}
	default:
		select {
		case p.lines <- append(wire.OneLine(m.Encode()), '\n'):
			return nil
		case <-p.conn.ctx.Done():
		case <-ctx.Done():
			return notSent("it is not reading its input", context.Cause(ctx))
		}
	}
	return &NotSentError{Advice: "its process has ended; repeat the call", Cause: context.Cause(p.conn.ctx), curable: true}
}

func (p *process) exchange(ctx context.Context, c *call, m wire.Message) (wire.Message, error) {
	if err := p.post(ctx, m); err != nil {
		return wire.Message{}, err
	}
	select {
	case response := <-c.response:
		return legible(response)
	case <-ctx.Done():
	case <-p.conn.ctx.Done():
		ctx = p.conn.ctx
	}
	if len(c.response) > 0 {
		return legible(<-c.response)
	}
	return wire.Message{}, context.Cause(ctx)
}

func legible(response wire.Message) (wire.Message, error) {
	if response.Result == nil && response.Error == nil {
		return wire.Message{}, errors.New("its answer is not MCP: " + response.Params.Text("fault"))
	}
	return response, nil
}

func (p *process) listen(ctx context.Context) error {
	p.conn.listening.Store(true)
	<-ctx.Done()
	return errNoStream
}

func (p *process) close() {
	defer p.stdout.Close()
	_ = p.stdin.Close()
	for _, insist := range []func(*os.Process){stopGroup, killGroup} {
		select {
		case <-p.exited:
			return
		case <-time.After(stopPatience):
			insist(p.cmd.Process)
		}
	}
	<-p.exited
}

// A tail keeps the last whole lines written to it. A line is never cut, since
// half a secret would get past the scrubber.
type tail struct {
	mu       sync.Mutex
	text     []byte
	skipping bool
}

func (t *tail) Write(b []byte) (int, error) {
	const keep = 8 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, b...)
	for t.skipping || len(t.text) > keep {
		_, rest, found := bytes.Cut(t.text, []byte("\n"))
		if t.text, t.skipping = rest, !found; !found {
			break
		}
	}
	return len(b), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(bytes.TrimSpace(t.text))
}
