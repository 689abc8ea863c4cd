package gateway

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/mcp/wire"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

// A relay is the way from a call's server to its client. The gate carries it to
// whichever goroutine runs the tool.
type relay struct {
	gateway   *Gateway
	caller    countersign.Caller
	run       string
	abilities abilities
	progress  bool
	logLevel  string

	// In a conversation.
	questions chan question
	left      <-chan struct{}

	mu    sync.Mutex
	to    *request // nil while no request follows the call
	early strictjson.Members
	timer *time.Timer
	// waiting is what to say while the call is held, and said how often it was.
	waiting string
	said    int
}

func (g *Gateway) newRelay(q *request, call *countersign.Call) *relay {
	r := &relay{gateway: g, caller: q.caller, run: call.Run, abilities: q.abilities, logLevel: q.logLevel, progress: q.progressToken() != nil}
	if !q.modern && r.abilities != 0 && !q.canStream() {
		r.abilities = 0
	}
	if call.Relay = r; r.progress {
		call.OnHold = r.held
	}
	r.attach(q)
	return r
}

func (q *request) progressToken() []byte {
	if token := q.meta.Get(wire.MetaProgress); wire.IsID(token) {
		return token
	}
	return nil
}

func (r *relay) attach(q *request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.to = q; q.progressToken() != nil {
		r.timer = time.AfterFunc(heartbeat, r.beat)
	}
}

func (r *relay) detach(q *request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.to != q {
		return
	}
	if r.to = nil; r.timer != nil {
		r.timer.Stop()
	}
}

func (r *relay) held(result countersign.Result) {
	r.mu.Lock()
	r.waiting = "Call " + result.ID + " is under way."
	if result.Status == countersign.Pending {
		r.waiting = "Call " + result.ID + " waits for a person's approval."
	}
	r.mu.Unlock()
	r.beat()
}

// beat shows the client that its call is alive. If the client has gone, its
// request's context says so.
func (r *relay) beat() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.to == nil || r.to.progressToken() == nil {
		return
	}
	r.timer.Reset(heartbeat)
	if r.waiting == "" {
		_ = r.to.keepAlive()
		return
	}
	_ = r.to.send(wire.Message{Method: wire.Progress, Params: wire.With(wire.MetaProgress, r.to.progressToken()).
		Set("progress", []byte(strconv.Itoa(r.said))).Set("message", wire.String(r.waiting))})
	r.said++
}

// A client is a relay as one tool's server may use it: nothing passes before the
// gate has scrubbed it and tainted the run.
type client struct {
	*relay
	tool    string
	trusted bool
}

func (c client) admit(ctx context.Context, raw strictjson.Members) (strictjson.Members, error) {
	admitted, err := c.gateway.gate.Admit(ctx, c.caller, c.run, c.tool, c.trusted, raw.Append(nil))
	if err != nil {
		return nil, err
	}
	return strictjson.Reopen(admitted)
}

// Notify implements upstream.Client.
func (c client) Notify(ctx context.Context, method string, params strictjson.Members) {
	c.mu.Lock()
	to, said := c.to, c.said
	c.mu.Unlock()
	switch {
	case to == nil:
		return
	case method == wire.Progress && to.progressToken() != nil:
		params = shifted(params, said)
	case method == wire.Log && (to.logLevel != "" || !to.modern) && wire.Severity(params.Text("level")) >= wire.Severity(to.logLevel):
	case method == "notifications/elicitation/complete" && !to.modern && c.abilities&canElicitURL != 0:
	default:
		return
	}
	params, err := c.admit(ctx, params)
	if err != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if method == wire.Progress {
		if c.said != said {
			return // It would now be a step back.
		}
		c.waiting, params = "", params.Set(wire.MetaProgress, to.progressToken())
	}
	_ = to.send(wire.Message{Method: method, Params: params}) // A notification may be lost.
}

// shifted counts a server's progress on from the gateway's own, as progress must increase.
func shifted(params strictjson.Members, by int) strictjson.Members {
	for _, name := range []string{"progress", "total"} {
		if n, err := strconv.ParseFloat(string(params.Get(name)), 64); err == nil && by > 0 {
			params = params.Set(name, strconv.AppendFloat(nil, n+float64(by), 'g', -1, 64))
		}
	}
	return params
}

// Ask implements upstream.Client.
func (c client) Ask(ctx context.Context, requests strictjson.Members) (answers strictjson.Members, err error) {
	for _, request := range requests {
		fields := wire.Fields(request.Value)
		if need := needs(fields); need == 0 {
			return nil, wire.Errorf(wire.CodeNoMethod, "countersign does not relay %.64q", fields.Text("method"))
		} else if c.abilities&need != need {
			return nil, &wire.Error{
				Code: wire.CodeMissingCapability, Message: "the client does not support " + fields.Text("method"),
				Data: wire.With("requiredCapabilities", need.capabilities()).Append(nil),
			}
		}
	}
	if requests, err = c.admit(ctx, requests); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, inputPatience, fmt.Errorf("the client gave no input within %v", inputPatience))
	defer cancel()
	defer context.AfterFunc(c.gateway.draining, cancel)()
	c.mu.Lock()
	to := c.to
	c.mu.Unlock()
	switch {
	case c.questions != nil:
		answers, err = c.askModern(ctx, requests)
	case to == nil:
		err = errors.New("the client has gone")
	default:
		answers, err = c.gateway.askOld(ctx, to, requests)
	}
	if err != nil {
		return nil, err
	}
	// No rule sees these, so at least no secret leaves in them.
	return strictjson.Reopen(c.gateway.gate.ScrubJSON(answers.Append(nil)))
}
