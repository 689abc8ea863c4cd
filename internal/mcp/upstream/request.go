package upstream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/countersign-dev/countersign/internal/mcp/wire"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

// maxRounds bounds how often one call may come back for more input.
const maxRounds = 32

// A NotSentError is a failure after which the server is known not to have acted:
// the request never left, or was turned away at the door.
type NotSentError struct {
	// Advice is in the gateway's own words. Only Cause can hold the server's.
	Advice string
	Cause  error
	// curable says that a new process, session or token may do better.
	curable bool
}

func (e *NotSentError) Error() string { return e.Advice + ": " + e.Cause.Error() }

func notSent(advice string, cause error) error { return &NotSentError{Advice: advice, Cause: cause} }

func wasSent(err error) bool {
	_, unsent := errors.AsType[*NotSentError](err)
	return !unsent
}

// An Owner is whose request it is. The zero Owner is the gateway itself.
type Owner struct{ Tenant, Caller, Run string }

// A Client is whoever waits for a request's result.
type Client interface {
	// Notify passes on progress or a log line.
	Notify(ctx context.Context, method string, params strictjson.Members)
	// Ask puts requests, each {method, params}, to the client, and returns its
	// results under the same names. Some may be missing.
	Ask(ctx context.Context, requests strictjson.Members) (strictjson.Members, error)
}

// A Request is the same for servers of both eras.
type Request struct {
	Method string
	Params strictjson.Members // without _meta
	Meta   strictjson.Members // without the keys that the protocol reserves
	// Repeatable allows a second try on a stale connection. Any other request
	// is sent at most once.
	Repeatable bool
	Mirrors    []wire.Mirror

	Owner        Owner
	Client       Client // nil if nobody waits
	Capabilities []byte // what Client can be asked
	Progress     bool   // Client wants progress
	LogLevel     string // the lowest level that Client asked for
}

// Do sends a request and returns its result, a JSON object. A server that needs
// input gets it from r.Client first. If the server answers with an error, that
// is a *wire.Error. After any other error the server may have acted, unless it
// is a *[NotSentError].
func (s *Server) Do(ctx context.Context, r *Request) ([]byte, error) {
	for again := r.Repeatable; ; again = false {
		c, err := s.connection(ctx)
		if err != nil {
			return nil, fmt.Errorf("server %s: %w", s.spec.Name, err)
		}
		result, err := c.do(ctx, r)
		if err == nil {
			return result, nil
		}
		if e, ok := errors.AsType[*NotSentError](err); !again || !ok || !e.curable {
			return nil, fmt.Errorf("server %s: %w", s.spec.Name, err)
		}
	}
}

func (c *conn) do(ctx context.Context, r *Request) ([]byte, error) {
	c.lowerLogLevel(ctx, r.LogLevel)
	var input strictjson.Members
	for round := range maxRounds {
		result, err := c.roundTrip(ctx, r, input)
		if err != nil {
			if round > 0 && !wasSent(err) {
				// The server has seen the call, and its last word was that it had not finished.
				return nil, wire.Errorf(wire.CodeInternal, "the input that the server asked for did not reach it: %v", err)
			}
			return nil, err
		}
		if result[0] != '{' {
			return nil, errors.New("its result is not a JSON object")
		}
		if !c.modern.Load() {
			return result, nil
		}
		fields := wire.Fields(result)
		switch kind := fields.Text("resultType"); kind {
		case "", "complete":
			return result, nil
		case "input_required":
			if input, err = gather(ctx, r.Client, fields, round); err != nil {
				return nil, err
			}
		default:
			return nil, fmt.Errorf("its result has the unknown type %.64q", kind)
		}
	}
	return nil, wire.Errorf(wire.CodeInternal, "the server asked for input %d times without finishing", maxRounds)
}

// gather returns the parameters with which to go on with an unfinished call.
// The server is idle meanwhile, so a failure here is a definite one.
func gather(ctx context.Context, client Client, unfinished strictjson.Members, round int) (strictjson.Members, error) {
	var input strictjson.Members
	if state := unfinished.Get("requestState"); wire.Present(state) {
		input = input.Set("requestState", state)
	}
	requests := wire.Fields(unfinished.Get("inputRequests"))
	var answers strictjson.Members
	var err error
	switch {
	case len(requests) == 0:
		if err = sleep(ctx, time.Duration(round)*50*time.Millisecond); err == nil {
			return input, nil
		}
	case client == nil:
		err = errors.New("no MCP client is waiting for this call")
	default:
		answers, err = client.Ask(ctx, requests)
	}
	if e, ok := errors.AsType[*wire.Error](err); ok && e.Code == wire.CodeMissingCapability {
		return nil, e
	}
	if err != nil {
		return nil, wire.Errorf(wire.CodeInternal, "the server needs input from the client, and got none: %v", err)
	}
	return input.Set("inputResponses", answers.Append(nil)), nil
}

// lowerLogLevel makes an old server, which has one level for everybody, say
// enough for the client that wants the most.
func (c *conn) lowerLogLevel(ctx context.Context, level string) {
	if level == "" || c.modern.Load() || c.capabilities.Get("logging") == nil {
		return
	}
	want := int32(wire.Severity(level)) + 1 //nolint:gosec // At most 8.
	if have := c.severity.Load(); have != 0 && have <= want {
		return
	}
	c.severity.Store(want)
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	// A server that refuses sends fewer logs, which is no reason to fail the call.
	_, _ = c.own(ctx, wire.SetLevel, wire.With("level", wire.String(level)))
}

// own sends a request on the gateway's own account.
func (c *conn) own(ctx context.Context, method string, params strictjson.Members) (strictjson.Members, error) {
	result, err := c.roundTrip(ctx, &Request{Method: method, Params: params, Repeatable: true}, nil)
	return wire.Fields(result), err
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
