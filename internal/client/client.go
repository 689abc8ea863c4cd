// Package client is how commands reach the server: it finds it, starts it if
// it is absent, and sends JSON requests.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// A Client talks to one listener as one caller.
type Client struct {
	// URL is the listener's base URL, with no slash at the end.
	URL   string
	Token string
}

// An Error is the server's refusal of a request.
type Error struct {
	Status int    `json:"status"`
	Detail string `json:"detail"`
}

func (e *Error) Error() string { return e.Detail }

// Get decodes the answer to a GET into out.
func (c *Client) Get(ctx context.Context, path string, out any) error {
	return c.Do(ctx, http.MethodGet, path, nil, out)
}

// Post sends in as JSON, and decodes the answer into out.
func (c *Client) Post(ctx context.Context, path string, in, out any) error {
	return c.Do(ctx, http.MethodPost, path, in, out)
}

// Do sends in as JSON unless it is nil, and decodes the answer into out unless
// that is nil. A status other than 2xx is an [*Error].
func (c *Client) Do(ctx context.Context, method, path string, in, out any) error {
	body, err := c.Open(ctx, method, path, in)
	if err != nil {
		return err
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	if err == nil && out != nil {
		err = json.Unmarshal(data, out)
	}
	if err != nil {
		return fmt.Errorf("read the answer from %s: %w", c.URL, err)
	}
	return nil
}

// Open is Do for an answer that is read as a stream. The caller closes it.
func (c *Client) Open(ctx context.Context, method, path string, in any) (io.ReadCloser, error) {
	var body bytes.Buffer
	if in != nil {
		encoder := json.NewEncoder(&body)
		encoder.SetEscapeHTML(false) // raw arguments must arrive as they were written
		if err := encoder.Encode(in); err != nil {
			return nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, c.URL+path, &body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Authorization", "Bearer "+c.Token)
	// The transport alone, so that no redirect is followed.
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("reach the server at %s: %w", c.URL, err)
	}
	if resp.StatusCode/100 == 2 {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	data, _ := io.ReadAll(io.LimitReader(resp.Body, 1<<16))
	refusal := &Error{}
	if json.Unmarshal(data, refusal) != nil || refusal.Detail == "" {
		refusal.Detail = fmt.Sprintf("%s answered %s: %.200s", c.URL, resp.Status, strings.TrimSpace(string(data)))
	}
	if refusal.Status = resp.StatusCode; refusal.Status == http.StatusUnauthorized {
		refusal.Detail = "the server does not know this token; set " + TokenVariable + " to a token of one of its callers"
	}
	return nil, refusal
}
