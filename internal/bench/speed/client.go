package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
)

// A client is one connection. What its methods return is good until the next call.
type client struct {
	transport *http.Transport
	header    http.Header
	reply     bytes.Buffer
}

func newClient(token string) *client {
	return &client{
		transport: &http.Transport{DisableCompression: true, ResponseHeaderTimeout: patience},
		header: http.Header{
			"Authorization": {"Bearer " + token},
			"Content-Type":  {"application/json"},
			"Accept":        {"application/json, text/event-stream"},
		},
	}
}

func (c *client) close() { c.transport.CloseIdleConnections() }

// do returns the body of a 2xx answer.
func (c *client) do(ctx context.Context, method, url string, body []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = c.header
	res, err := c.transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer res.Body.Close()
	c.reply.Reset()
	if _, err := c.reply.ReadFrom(res.Body); err != nil {
		return nil, err
	}
	if res.StatusCode/100 != 2 {
		return nil, fmt.Errorf("%s %s: %s: %.300s", method, url, res.Status, c.reply.Bytes())
	}
	if id := res.Header.Get("Mcp-Session-Id"); id != "" && c.header.Get("Mcp-Session-Id") == "" {
		c.header = c.header.Clone()
		c.header.Set("Mcp-Session-Id", id)
	}
	return c.reply.Bytes(), nil
}

const (
	initialize  = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"` + protocol + `","capabilities":{},"clientInfo":{"name":"speed","version":"1"}}}`
	initialized = `{"jsonrpc":"2.0","method":"notifications/initialized"}`
)

// A session is an MCP client over HTTP.
type session struct {
	*client
	url     string
	guarded bool // answers must bear the gate's marks
	calls   int64
	request []byte
}

func openSession(ctx context.Context, base string, guarded bool) (*session, error) {
	s := &session{client: newClient(agentToken), url: base + "/mcp", guarded: guarded}
	s.header.Set("Mcp-Protocol-Version", protocol)
	for _, message := range []string{initialize, initialized} {
		if _, err := s.do(ctx, http.MethodPost, s.url, []byte(message)); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// echo calls a tool with the pool's next text, and checks that it comes back.
func (s *session) echo(ctx context.Context, tool string, texts *pool) error {
	s.calls++
	s.request = append(callOpening(s.request[:0], s.calls, tool), `{"text":"`...)
	from := len(s.request)
	s.request = append(texts.append(s.request), `"}}}`...)
	reply, err := s.do(ctx, http.MethodPost, s.url, s.request)
	if err != nil {
		return err
	}
	return check(reply, s.request[from:len(s.request)-len(`"}}}`)], s.guarded)
}

// call calls a tool, and leaves the check to its caller.
func (s *session) call(ctx context.Context, tool string, arguments []byte) ([]byte, error) {
	s.calls++
	s.request = append(append(callOpening(s.request[:0], s.calls, tool), arguments...), "}}"...)
	return s.do(ctx, http.MethodPost, s.url, s.request)
}

// callOpening appends a tools/call request as far as its arguments.
func callOpening(buf []byte, id int64, tool string) []byte {
	return fmt.Appendf(buf, `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"%s","arguments":`, id, tool)
}

// An agent is a client of the HTTP API.
type agent struct {
	*client
	url string
}

func (s *server) agent() agent { return agent{newClient(agentToken), s.agents} }

func (a agent) openRun(ctx context.Context, request string) (string, error) {
	reply, err := a.do(ctx, http.MethodPost, a.url+"/v1/runs", fmt.Appendf(nil, `{"user_request":%q}`, request))
	return text(reply, "id"), err
}

// call fails unless the call gets the status.
func (a agent) call(ctx context.Context, run, tool string, arguments []byte, status string) ([]byte, error) {
	reply, err := a.do(ctx, http.MethodPost, a.url+"/v1/calls", fmt.Appendf(nil, `{"run":%q,"tool":%q,"arguments":%s}`, run, tool, arguments))
	if err == nil && text(reply, "status") != status {
		err = fmt.Errorf("%s should be %s: %.400s", tool, status, reply)
	}
	return reply, err
}

// text returns the first string member of this name, still escaped.
func text(message []byte, name string) string { return string(bytes.Trim(member(message, name), `"`)) }

// holds fails unless a step succeeded and its output has the text.
func holds(output []byte, err error, text string) error {
	if err == nil && !bytes.Contains(output, []byte(text)) {
		return fmt.Errorf("the answer lacks %.80q: %.400s", text, output)
	}
	return err
}

// check fails unless a reply holds the text whole and, from the gate, marked as untrusted.
func check(reply, text []byte, guarded bool) error {
	at := bytes.Index(reply, text[:min(len(text), 32)])
	if at < 0 || !bytes.HasPrefix(reply[at:], text) {
		return fmt.Errorf("the text did not come back: %.400s", reply)
	}
	if guarded && !bytes.Contains(reply[:at], []byte("untrusted-")) {
		return fmt.Errorf("the result is not marked as untrusted: %.400s", reply)
	}
	return nil
}
