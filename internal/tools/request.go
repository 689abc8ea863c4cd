package tools

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/config"
	"github.com/countersign-dev/countersign/internal/egress"
	"github.com/countersign-dev/countersign/internal/tracing"
)

// A request is the template of a declared tool's HTTP request.
type request struct {
	method  string
	url     template
	headers map[string]template
	body    any
}

func httpTool(spec config.OwnTool, closed []uint16, scrub scrubber) (countersign.Tool, error) {
	r := request{method: strings.ToUpper(spec.HTTP.Method), url: parseTemplate(spec.HTTP.URL), headers: map[string]template{}, body: spec.HTTP.Body}
	if r.body != nil {
		r.method = cmp.Or(r.method, http.MethodPost)
	}
	r.method = cmp.Or(r.method, http.MethodGet)
	base, err := url.Parse(r.url[0])
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" || len(r.url) > 1 && base.Path == "" {
		return countersign.Tool{}, errors.New("the url must start like https://api.example.com/, before any argument")
	}
	guard, err := egress.New(egress.Options{Hosts: append([]string{egress.HostPort(base)}, spec.Hosts...), Never: closed})
	if err != nil {
		return countersign.Tool{}, err
	}
	transport := guard.Transport()
	transport.DisableKeepAlives = true // on a reused connection, net/http may send a request twice

	templates := []template{r.url}
	for name, value := range spec.HTTP.Headers {
		r.headers[name] = parseTemplate(value)
		templates = append(templates, r.headers[name])
	}
	_, _ = mapStrings(r.body, func(text string) (any, error) {
		templates = append(templates, parseTemplate(text))
		return nil, nil
	})
	t := countersign.Tool{
		Timeout: time.Minute,
		Preview: func(_ context.Context, req countersign.Request) (string, error) {
			m, err := filled(req.Arguments, r.fill)
			return strings.TrimSpace(fmt.Sprintf("%s %s\n\n%s", r.method, m.url, m.body)), err
		},
		Run: func(ctx context.Context, req countersign.Request) (countersign.Output, error) {
			m, err := filled(req.Arguments, r.fill)
			if err != nil {
				return countersign.Output{}, err
			}
			if r.method != http.MethodGet && m.header.Get("Idempotency-Key") == "" {
				m.header.Set("Idempotency-Key", req.IdempotencyKey)
			}
			return m.send(ctx, transport, r.method, scrub)
		},
	}
	t.InputSchema, err = declaredSchema(spec.Arguments, templates)
	return t, err
}

// A message is a request with its arguments in place.
type message struct {
	url    string
	header http.Header
	body   []byte
}

func (r request) fill(args map[string]any) (m message, err error) {
	if m.url, err = r.url.fill(args, escapeURL); err != nil {
		return m, err
	}
	m.header = http.Header{}
	if r.body != nil {
		m.header.Set("Content-Type", "application/json")
		body, err := mapStrings(r.body, func(text string) (any, error) {
			t := parseTemplate(text)
			if name, ok := t.whole(); ok {
				return args[name], nil
			}
			return t.fill(args, verbatim)
		})
		if err != nil {
			return m, err
		}
		var encoded bytes.Buffer
		encoder := json.NewEncoder(&encoded)
		if encoder.SetEscapeHTML(false); encoder.Encode(body) != nil {
			return m, errors.New("the declared body cannot be written as JSON")
		}
		m.body = encoded.Bytes()
	}
	for name, t := range r.headers {
		value, err := t.fill(args, escapeHeader)
		if err != nil {
			return m, err
		}
		m.header.Set(name, value)
	}
	return m, nil
}

func escapeURL(before, value string) (string, error) {
	if strings.Contains(before, "?") {
		return url.QueryEscape(value), nil
	}
	// Some servers decode a path before they resolve it.
	parts := strings.FieldsFunc(value, func(r rune) bool { return r == '/' || r == '\\' })
	if len(parts) == 0 || slices.Contains(parts, ".") || slices.Contains(parts, "..") {
		return "", errors.New("is part of a path, so it cannot be empty or hold . or .. between slashes")
	}
	return url.PathEscape(value), nil
}

func escapeHeader(_, value string) (string, error) {
	if strings.ContainsFunc(value, unicode.IsControl) {
		return "", errors.New("goes in a header, so it must be one line of text")
	}
	return value, nil
}

// mapStrings returns a copy of a decoded value with each string replaced.
func mapStrings(value any, replace func(string) (any, error)) (_ any, err error) {
	switch v := value.(type) {
	case string:
		return replace(v)
	case []any:
		v = slices.Clone(v)
		for i := range v {
			if v[i], err = mapStrings(v[i], replace); err != nil {
				return nil, err
			}
		}
		return v, nil
	case map[string]any:
		v = maps.Clone(v)
		for key := range v {
			if v[key], err = mapStrings(v[key], replace); err != nil {
				return nil, err
			}
		}
		return v, nil
	}
	return value, nil
}

// send follows no redirect, since the headers hold credentials.
func (m message) send(ctx context.Context, transport http.RoundTripper, method string, scrub scrubber) (countersign.Output, error) {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	req, err := http.NewRequestWithContext(ctx, method, m.url, bytes.NewReader(m.body))
	if err != nil {
		return notStarted(errors.New("the declared url is malformed"))
	}
	req.Header = m.header
	tracing.PassOn(ctx, req.Header)
	resp, err := transport.RoundTrip(req)
	switch {
	case errors.Is(err, egress.ErrRefused):
		return notStarted(fmt.Errorf("%w; the operator can list it under the tool's hosts", err))
	case err != nil && !connected.Load():
		return notStarted(fmt.Errorf("there is no trusted connection to %s; try again later", req.URL.Host))
	case err != nil:
		return countersign.Output{}, err
	}
	defer resp.Body.Close()
	text, _, _, err := readText(resp)
	if err != nil {
		text = fmt.Sprintf("[The body could not be read: %.200s.]", err)
	}
	text = scrub.ends(text, detailedOutput, "Ask for less.")
	status := fmt.Sprintf("The server answered %d %s.", resp.StatusCode, http.StatusText(resp.StatusCode))
	switch {
	case resp.StatusCode < http.StatusMultipleChoices:
		return countersign.Output{Text: cmp.Or(text, status)}, nil
	case resp.StatusCode >= http.StatusInternalServerError, resp.StatusCode < http.StatusBadRequest:
		// Either may follow a write that took effect.
		return countersign.Output{}, errors.New(status + "\n" + text)
	}
	return failed("%s\n%s", status, text), nil
}
