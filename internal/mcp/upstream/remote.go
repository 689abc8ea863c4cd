package upstream

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/countersign-dev/countersign/internal/mcp/wire"
	"github.com/countersign-dev/countersign/internal/tracing"
)

const (
	// maxResumes bounds the tries to pick up a stream that brings nothing new.
	maxResumes = 5
	// streamEnd is how long a stream has to end after its response, so that its
	// connection can be used again.
	streamEnd = 50 * time.Millisecond
	// statusClientClosed is how proxies report a request that they had passed on.
	statusClientClosed = 499
)

// A remote is a server behind Streamable HTTP. It uses a RoundTripper and no
// http.Client, so no redirect is followed: that would send a write again, and
// credentials elsewhere.
type remote struct {
	conn    *conn
	url     *url.URL
	header  http.Header
	pool    pool
	session atomic.Pointer[string]
}

func newRemote(c *conn) (transport, error) {
	u, err := url.Parse(c.server.spec.URL)
	if err != nil {
		return nil, errors.New("its url is malformed")
	}
	t := &remote{conn: c, url: u, header: http.Header{"User-Agent": {"countersign"}}}
	if t.pool, err = newPool(u, http.ProxyFromEnvironment); err != nil {
		return nil, err
	}
	if password, _ := u.User.Password(); u.User != nil {
		(&http.Request{Header: t.header}).SetBasicAuth(u.User.Username(), password)
	}
	for name, value := range c.server.spec.Headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, fmt.Errorf("its header %q has a character that HTTP does not allow, such as a line break", name)
		}
		t.header.Set(name, value)
	}
	t.header.Set("Accept", wire.Accept)
	t.header.Set("Content-Type", "application/json")
	return t, nil
}

func (t *remote) request(ctx context.Context, method string, body []byte) *http.Request {
	r := http.Request{Method: method, URL: t.url, Host: t.header.Get("Host"), Header: maps.Clone(t.header)}
	if body != nil {
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	}
	if t.conn.modern.Load() {
		r.Header[wire.HeaderVersion] = []string{wire.Modern}
	} else if t.conn.version != "" {
		r.Header[wire.HeaderVersion] = []string{t.conn.version}
	}
	if session := t.session.Load(); session != nil {
		r.Header[wire.HeaderSession] = []string{*session}
	}
	return r.WithContext(ctx)
}

func (t *remote) send(r *http.Request) (*http.Response, error) {
	var token string
	tokens := t.conn.server.spec.Tokens
	if tokens != nil {
		var err error
		if token, err = tokens.Token(r.Context()); err != nil {
			return nil, notSent("there is no token for it; if that lasts, run: countersign login "+t.conn.server.spec.Name, err)
		}
		if token != "" {
			r.Header["Authorization"] = []string{"Bearer " + token}
		}
	}
	resp, err := t.pool.RoundTrip(r)
	if err != nil {
		op, _ := errors.AsType[*net.OpError](err)
		_, distrusted := errors.AsType[*tls.CertificateVerificationError](err)
		if distrusted || op != nil && (op.Op == "dial" || op.Op == "proxyconnect") {
			t.conn.server.invalidate(Tools, false) // Has the supervisor look.
			return nil, notSent("it cannot be reached", err)
		}
		return nil, err
	}
	if resp.StatusCode == http.StatusUnauthorized && tokens != nil {
		tokens.Rejected(token)
	}
	return resp, nil
}

func (t *remote) exchange(ctx context.Context, c *call, m wire.Message) (wire.Message, error) {
	body := m.Encode()
	r := t.request(ctx, http.MethodPost, body)
	tracing.PassOn(ctx, r.Header)
	if t.conn.modern.Load() {
		wire.SetHeaders(r.Header, m, c.Mirrors)
	}
	if c.Repeatable {
		// With both of these net/http tries again on a stale connection. Without
		// GetBody it cannot, whatever the headers.
		r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		r.Header["X-Idempotency-Key"] = t.header["X-Idempotency-Key"]
	}
	resp, err := t.send(r)
	if err != nil {
		return wire.Message{}, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return t.refusal(resp, m.ID)
	}
	if session := resp.Header.Get(wire.HeaderSession); session != "" && m.Method == wire.Initialize {
		t.session.Store(&session)
	}
	if wire.IsStream(resp.Header) {
		return t.follow(ctx, resp.Body, c, m.ID)
	}
	data, err := wire.ReadBody(resp.Body, resp.ContentLength, wire.MaxResult)
	if err != nil {
		return wire.Message{}, err
	}
	response, err := wire.Parse(data)
	if err != nil {
		return wire.Message{}, errors.New("its answer is not MCP: " + err.Error())
	}
	if response.Method != "" || !bytes.Equal(response.ID, m.ID) && (response.ID != nil || response.Error == nil) {
		return wire.Message{}, errors.New("it answered another request")
	}
	return response, nil
}

// refusal interprets a status other than 200.
func (t *remote) refusal(resp *http.Response, id []byte) (wire.Message, error) {
	data, _ := io.ReadAll(io.LimitReader(resp.Body, 1<<20)) // The status says enough without it.
	response, _ := wire.Parse(data)
	answered := id != nil && bytes.Equal(response.ID, id) && response.Method == "" && (response.Error != nil || response.Result != nil)
	status := fmt.Errorf("HTTP %d", resp.StatusCode)
	if response.Error != nil {
		status = fmt.Errorf("%w %q", status, response.Error.Message)
	}
	var err error
	switch code := resp.StatusCode; {
	case t.session.Load() != nil && (code == http.StatusNotFound || code == http.StatusBadRequest && !answered):
		err = &NotSentError{Advice: "it has forgotten the session; repeat the call", Cause: status, curable: true}
		t.conn.fail(err)
	case code == http.StatusUnauthorized:
		advice := "it wants credentials; set its headers, or run: countersign login " + t.conn.server.spec.Name
		err = &NotSentError{Advice: advice, Cause: status, curable: true}
	case answered:
		return response, nil
	case code == http.StatusTemporaryRedirect || code == http.StatusPermanentRedirect:
		err = notSent("it redirects, which is not followed; correct its url", fmt.Errorf("%w to %q", status, resp.Header.Get("Location")))
	case code == http.StatusNotFound || code == http.StatusMethodNotAllowed:
		err = notSent("its url must be a Streamable HTTP endpoint, which often ends in /mcp", status)
	case code >= 400 && code < 500 && code != http.StatusRequestTimeout && code != statusClientClosed:
		err = notSent(fmt.Sprintf("it refused the request (%d)", code), status)
	default:
		err = fmt.Errorf("it answered %w", status)
	}
	return wire.Message{}, err
}

// follow reads a call's stream up to the response. An old server may end the
// stream early and have it resumed, which sends nothing again.
func (t *remote) follow(ctx context.Context, body io.ReadCloser, c *call, id []byte) (wire.Message, error) {
	lastID, retry := "", minBackoff
	for idle := 0; ; idle++ {
		events := wire.NewEvents(body)
		response, err := t.read(events, c, id)
		if err == nil {
			timer := time.AfterFunc(streamEnd, func() { _ = body.Close() })
			_, _ = io.Copy(io.Discard, body)
			timer.Stop()
		}
		_ = body.Close()
		if events.LastID != "" && events.LastID != lastID {
			lastID, idle = events.LastID, 0
		}
		retry = max(retry, min(events.Retry, maxBackoff))
		if err == nil || lastID == "" || idle >= maxResumes || t.conn.modern.Load() || errors.Is(err, wire.ErrTooLarge) || sleep(ctx, retry) != nil {
			return response, err
		}
		var cause error
		if body, cause = t.open(ctx, lastID); cause != nil {
			// Not wrapped: whatever became of this request, the call itself was sent.
			return wire.Message{}, fmt.Errorf("%w, and cannot be resumed: %s", err, cause.Error())
		}
	}
}

// read passes on a stream's messages until the response to id.
func (t *remote) read(events *wire.Events, c *call, id []byte) (wire.Message, error) {
	for {
		data, err := events.Next()
		if err != nil {
			return wire.Message{}, fmt.Errorf("its stream ended before the result: %w", err)
		}
		for _, message := range wire.Each(data) {
			switch m, err := wire.Parse(message); {
			case err != nil: // Some servers send events of their own to keep the stream alive.
			case m.Method == "" && id != nil && bytes.Equal(m.ID, id):
				return m, nil
			default:
				t.conn.receive(m, c)
			}
		}
	}
}

func (t *remote) open(ctx context.Context, lastID string) (io.ReadCloser, error) {
	r := t.request(ctx, http.MethodGet, nil)
	r.Header.Set("Accept", "text/event-stream")
	r.Header.Del("Content-Type")
	if lastID != "" {
		r.Header.Set("Last-Event-Id", lastID)
	}
	resp, err := t.send(r)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode == http.StatusOK && wire.IsStream(resp.Header) {
		return resp.Body, nil
	}
	_ = resp.Body.Close()
	if code := resp.StatusCode; code >= 500 || code == http.StatusUnauthorized || code == http.StatusConflict || code == http.StatusTooManyRequests {
		return nil, fmt.Errorf("it answered HTTP %d", code)
	}
	return nil, errNoStream
}

func (t *remote) listen(ctx context.Context) error {
	body, err := t.open(ctx, "")
	if err != nil {
		// If the server has restarted, better that a list finds out than a write.
		if errors.Is(err, errNoStream) && t.session.Load() != nil {
			t.conn.server.invalidate(Tools, false)
		}
		return err
	}
	defer body.Close()
	t.conn.opened()
	_, err = t.read(wire.NewEvents(body), nil, nil)
	return err
}

func (t *remote) post(ctx context.Context, m wire.Message) error {
	resp, err := t.send(t.request(ctx, http.MethodPost, m.Encode()))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("it answered HTTP %d to %s", resp.StatusCode, m.Method)
	}
	return nil
}

// close ends the session only at shutdown: after a passing fault, calls may
// still be running in it.
func (t *remote) close() {
	if t.session.Load() != nil && t.conn.server.ctx.Err() != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		if resp, err := t.send(t.request(ctx, http.MethodDelete, nil)); err == nil {
			_ = resp.Body.Close()
		}
	}
	t.pool.CloseIdleConnections()
}
