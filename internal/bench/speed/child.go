package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"
)

// childFlag makes this program the echo server or the baseline proxy, so that
// each has a process of its own, as the gateway does.
const childFlag = "-child"

// runChild serves on a free loopback port, which it prints, until its standard
// input is closed.
func runChild(role string, args []string) error {
	var handler http.Handler
	switch {
	case role == "echo":
		handler = &echo{}
	case role == "stdio":
		return serveLines(os.Stdin, os.Stdout)
	case role == "proxy" && len(args) == 1:
		target, err := url.Parse(args[0])
		if err != nil {
			return err
		}
		handler = baseline(target)
	default:
		return fmt.Errorf("there is no child %q", role)
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Printf("http://%s\n", listener.Addr())
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// baseline forwards bytes and checks nothing.
func baseline(target *url.URL) http.Handler {
	buffers := &bufferPool{}
	proxy := &httputil.ReverseProxy{
		Rewrite:    func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport:  &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true},
		BufferPool: buffers,
	}
	// A body that is streamed races with a quick answer, which net/http takes as
	// the end of the request. So it is read first.
	bodies := sync.Pool{New: func() any { return new(bytes.Buffer) }}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := bodies.Get().(*bytes.Buffer)
		defer bodies.Put(body)
		body.Reset()
		if _, err := body.ReadFrom(r.Body); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body.Bytes()))
		proxy.ServeHTTP(w, r)
	})
}

const copyBuffer = 32 << 10

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte {
	if buf, ok := p.pool.Get().(*[copyBuffer]byte); ok {
		return buf[:]
	}
	return make([]byte, copyBuffer)
}

func (p *bufferPool) Put(buf []byte) { p.pool.Put((*[copyBuffer]byte)(buf)) }

// A child is a running echo server or proxy.
type child struct {
	url   string
	cmd   *exec.Cmd
	stdin io.Closer
}

func startChild(ctx context.Context, args ...string) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	c := &child{cmd: exec.CommandContext(ctx, self, append([]string{childFlag}, args...)...)}
	c.cmd.Stderr = os.Stderr
	if c.stdin, err = c.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := c.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := c.cmd.Start(); err != nil {
		return nil, err
	}
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		c.stop()
		return nil, fmt.Errorf("the %s did not start: %w", args[0], err)
	}
	c.url = strings.TrimSpace(line)
	return c, nil
}

func (c *child) stop() {
	_ = c.stdin.Close()
	_ = c.cmd.Wait()
}
