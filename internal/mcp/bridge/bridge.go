// Package bridge lets an MCP client that speaks stdio use the gateway's HTTP
// endpoint. It keeps no state that matters: the server may restart under it.
package bridge

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/countersign-dev/countersign/internal/mcp/wire"
)

const (
	// maxRequests bounds the requests whose answers have not been written. The next is refused.
	maxRequests = 4096
	// relisten is the wait before a lost stream of notifications is opened again.
	relisten = time.Second
)

// A Target is the URL of an MCP endpoint and the token for it.
type Target struct{ URL, Token string }

// Options say where and how to relay.
type Options struct {
	// Find returns the endpoint. With start, it starts a server if none runs.
	Find func(ctx context.Context, start bool) (Target, error)
	// Run, if set, is the run of every call.
	Run string
	// Server, if set, narrows the lists to that server's.
	Server string
}

type bridge struct {
	Options
	id     string
	pool   *http.Transport
	target atomic.Pointer[Target]
	// lasting ends with the input, and with it whatever only listens.
	lasting context.Context
	workers sync.WaitGroup
	// unanswered counts flights, and the answers that wait for the client to read.
	unanswered atomic.Int32

	writing sync.Mutex
	out     io.Writer

	mu               sync.Mutex
	session, version string
	listening        bool
	flights          map[string]context.CancelFunc
}

// Serve relays messages until in ends and the requests that it held are answered.
func Serve(ctx context.Context, in io.Reader, out io.Writer, opts Options) error {
	target, err := opts.Find(ctx, true)
	if err != nil {
		return err
	}
	b := &bridge{Options: opts, id: rand.Text(), out: out, flights: map[string]context.CancelFunc{}}
	b.target.Store(&target)
	b.pool = &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: b.dial, ForceAttemptHTTP2: true,
		DisableCompression: true, MaxIdleConnsPerHost: 64, IdleConnTimeout: 30 * time.Second,
	}
	defer b.pool.CloseIdleConnections()
	// An answer that the bridge takes counts as delivered. So it hangs up for a client
	// that has died, and the gateway keeps the result of a write for the retry.
	attended, hangUp := context.WithCancel(ctx)
	defer hangUp()
	whenUnread(out, hangUp)
	var stop context.CancelFunc
	b.lasting, stop = context.WithCancel(attended)
	err = b.read(attended, bufio.NewReaderSize(in, 64<<10))
	stop()
	b.workers.Wait()
	b.leave(ctx)
	return err
}

func (b *bridge) read(ctx context.Context, in *bufio.Reader) error {
	for {
		line, err := wire.ReadLine(in, wire.MaxRequest)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, wire.ErrTooLarge):
			b.fail(nil, wire.Errorf(wire.CodeInvalidRequest, "nothing ran: %v", err))
		case err != nil:
			return err
		default:
			// PowerShell begins what it pipes with a byte order mark.
			if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))); len(line) > 0 {
				for _, message := range wire.Each(line) {
					b.take(ctx, message)
				}
			}
		}
	}
}

func (b *bridge) take(ctx context.Context, line []byte) {
	m, err := wire.Parse(line)
	switch {
	case err != nil:
		b.fail(m.ID, err)
	case m.Method == wire.Initialize && m.ID != nil:
		b.request(ctx, m, line) // What follows needs its session.
	case m.Method != "" && m.ID != nil:
		if m.Method == wire.Listen {
			ctx = b.lasting
		}
		b.launch(ctx, m, line)
	default:
		if m.Method == wire.Canceled {
			// The gateway hears of it first, or it would take the hang-up for a lost client.
			defer b.forget(m.Params.Get("requestId"))()
		}
		// Neither a notification nor a response has an answer to carry a failure.
		if resp, err := b.send(ctx, http.MethodPost, m, line); err == nil {
			_ = resp.Body.Close()
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		if m.Method == wire.Initialized && b.session != "" && !b.listening {
			b.listening = true
			b.workers.Go(b.listen)
		}
	}
}

// forget stops waiting for a request's answer, and returns what hangs up on it.
func (b *bridge) forget(id []byte) context.CancelFunc {
	b.mu.Lock()
	defer b.mu.Unlock()
	hangUp, waiting := b.flights[string(id)]
	if delete(b.flights, string(id)); !waiting {
		return func() {}
	}
	return hangUp
}

func (b *bridge) launch(ctx context.Context, m wire.Message, line []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.flights[string(m.ID)] != nil {
		b.fail(m.ID, wire.Errorf(wire.CodeInvalidRequest, "nothing ran: a request with this id is still in flight; give each its own"))
		return
	}
	if b.unanswered.Load() >= maxRequests {
		b.fail(m.ID, fmt.Errorf("nothing ran: %d requests are in flight; wait for their answers", maxRequests))
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	b.flights[string(m.ID)] = cancel
	b.unanswered.Add(1)
	b.workers.Go(func() {
		defer b.unanswered.Add(-1)
		defer cancel()
		b.request(ctx, m, line)
	})
}

// request relays a request and all that comes back for it, unless it is canceled.
func (b *bridge) request(ctx context.Context, m wire.Message, line []byte) {
	response, err := b.exchange(ctx, m, line)
	// Before the answer, after which the client may use the id again.
	b.mu.Lock()
	_, wanted := b.flights[string(m.ID)]
	delete(b.flights, string(m.ID))
	b.mu.Unlock()
	switch {
	case ctx.Err() != nil || !wanted && m.Method != wire.Initialize:
	case err != nil:
		b.fail(m.ID, err)
	default:
		b.write(response)
	}
}

func (b *bridge) exchange(ctx context.Context, m wire.Message, line []byte) ([]byte, error) {
	const lost = "the connection to countersign was lost (%w); repeat the call to learn what became of it"
	resp, err := b.send(ctx, http.MethodPost, m, line)
	if errors.Is(err, errUnreached) {
		return nil, fmt.Errorf("nothing ran: %w", err)
	} else if err != nil {
		return nil, fmt.Errorf(lost, err)
	}
	defer resp.Body.Close()
	var data []byte
	if wire.IsStream(resp.Header) {
		data, err = b.relay(resp.Body)
	} else {
		data, err = wire.ReadBody(resp.Body, resp.ContentLength, 2*wire.MaxResult)
	}
	if err != nil {
		return nil, fmt.Errorf(lost, err)
	}
	if resp.StatusCode == http.StatusOK && m.Method != wire.Initialize {
		return data, nil
	}
	switch response, err := wire.Parse(data); {
	case resp.StatusCode == http.StatusUnauthorized:
		return nil, errors.New("countersign does not know this token; set COUNTERSIGN_TOKEN to an agent's token")
	case err != nil:
		return nil, fmt.Errorf("countersign answered HTTP %d: %.300s", resp.StatusCode, data)
	case response.Error != nil:
		return nil, response.Error
	default:
		b.mu.Lock()
		defer b.mu.Unlock()
		b.session, b.version = resp.Header.Get(wire.HeaderSession), wire.Fields(response.Result).Text("protocolVersion")
		return data, nil
	}
}

// relay passes on a stream's messages up to a response, which it returns.
func (b *bridge) relay(body io.Reader) ([]byte, error) {
	for events := wire.NewEvents(body); ; {
		data, err := events.Next()
		if err != nil {
			return nil, err
		}
		if wire.Fields(data).Get("method") == nil {
			_, _ = io.Copy(io.Discard, body) // To the end, so that the connection is kept.
			return data, nil
		}
		b.write(data)
	}
}

// listen relays what an old client is told outside its requests.
func (b *bridge) listen() {
	ctx := context.WithValue(b.lasting, passive{}, true)
	for missed := false; ; missed = true {
		if resp, err := b.send(ctx, http.MethodGet, wire.Message{}, nil); err == nil {
			if wire.IsStream(resp.Header) {
				if missed {
					b.write(wire.Message{Method: "notifications/tools/list_changed"}.Encode())
				}
				_, _ = b.relay(resp.Body)
			}
			_ = resp.Body.Close()
		}
		select {
		case <-time.After(relisten):
		case <-ctx.Done():
			return
		}
	}
}

func (b *bridge) leave(ctx context.Context) {
	if b.session == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, passive{}, true), time.Second)
	defer cancel()
	if resp, err := b.send(ctx, http.MethodDelete, wire.Message{}, nil); err == nil {
		_ = resp.Body.Close()
	}
}

// passive marks the context of a request that is no reason to start a server.
type passive struct{}

var (
	errUnreached = errors.New("countersign cannot be reached")
	errMoved     = fmt.Errorf("%w: it has moved", errUnreached)
)

// dial looks for the server before each new connection, since another program
// may have the port of one that has ended.
func (b *bridge) dial(ctx context.Context, network, address string) (net.Conn, error) {
	target, err := b.Find(ctx, ctx.Value(passive{}) == nil)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errUnreached, err)
	}
	if b.target.Store(&target); target != ctx.Value(Target{}) {
		return nil, errMoved
	}
	conn, err := (&net.Dialer{Timeout: 10 * time.Second}).DialContext(ctx, network, address)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errUnreached, err)
	}
	return conn, nil
}

// send makes one request. It tries again only if nothing was sent.
func (b *bridge) send(ctx context.Context, method string, m wire.Message, body []byte) (resp *http.Response, err error) {
	for range 3 {
		target := *b.target.Load()
		var r *http.Request
		if r, err = http.NewRequestWithContext(context.WithValue(ctx, Target{}, target), method, target.URL, bytes.NewReader(body)); err != nil {
			return nil, err
		}
		r.GetBody = nil // Or net/http might send it twice.
		b.setHeaders(r.Header, m, target.Token)
		if resp, err = b.pool.RoundTrip(r); !errors.Is(err, errMoved) {
			break
		}
	}
	return resp, err
}

func (b *bridge) setHeaders(h http.Header, m wire.Message, token string) {
	b.mu.Lock()
	session, version := b.session, b.version
	b.mu.Unlock()
	stated := wire.Fields(m.Params.Get("_meta")).Text(wire.MetaVersion)
	switch {
	case stated != "":
		version = wire.EncodeHeader(stated)
		wire.SetHeaders(h, m, nil)
	case m.Method == wire.Initialize:
		session, version = "", ""
	case m.Method == wire.Canceled && session == "":
		version = wire.Modern
	}
	for name, value := range map[string]string{
		"Authorization": "Bearer " + token, "Accept": wire.Accept, "Content-Type": "application/json",
		wire.HeaderSession: session, wire.HeaderVersion: version,
		wire.HeaderBridge: b.id, wire.HeaderRun: b.Run, wire.HeaderServer: b.Server,
	} {
		if value != "" {
			h[name] = []string{value}
		}
	}
}

func (b *bridge) fail(id []byte, err error) { b.write(wire.Failure(id, err).Encode()) }

func (b *bridge) write(message []byte) {
	b.writing.Lock()
	defer b.writing.Unlock()
	// If the client has gone, its input ends too, and that ends the bridge.
	_, _ = b.out.Write(append(wire.OneLine(message), '\n'))
}
