// Package post sends requests to addresses that the operator chose, and to no others.
package post

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// A StatusError is an answer other than 2xx.
type StatusError struct {
	Code int
	// RetryAfter is the pause that the receiver asked for, in seconds, if any.
	RetryAfter time.Duration
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("the receiver answered %d %s", e.Code, http.StatusText(e.Code))
}

// To sends one POST with [Client]. Its error leaves out the URL, which may be a secret.
func To(ctx context.Context, address string, body []byte, headers map[string]string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return errors.New("the URL is malformed")
	}
	req.Header.Set("User-Agent", "countersign")
	for name, value := range headers {
		req.Header.Set(name, value)
	}
	resp, err := Client().Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	} else if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 4<<10) // so that the connection is used again
	if resp.StatusCode/100 == 2 {
		return nil
	}
	seconds, _ := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 16)
	return &StatusError{resp.StatusCode, time.Duration(seconds) * time.Second}
}

// Client returns a client that follows no redirect, which would carry the
// credentials and the body to another address.
func Client() *http.Client {
	return &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}
