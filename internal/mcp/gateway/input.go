package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/mcp/wire"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

const (
	// inputPatience is how long a call waits for its client's input.
	inputPatience = 10 * time.Minute
	// maxPaused bounds one caller's calls that wait for a modern client to come back.
	maxPaused = 256
)

// inputs holds the questions that clients have yet to answer on this node.
type inputs struct {
	mu     sync.Mutex
	asked  map[requestKey]chan wire.Message // of old clients, by request id
	paused map[who]map[string]*conversation // of modern clients, by requestState

	drained bool
}

// A question is a set of requests for a modern client.
type question struct {
	requests strictjson.Members
	answers  chan strictjson.Members
}

// A conversation is one call in the gate that a modern client follows through
// several requests, one for each round of input. So a write is approved and
// claimed once, and the server's own requestState never leaves the gateway.
type conversation struct {
	relay  *relay
	digest [32]byte // of the call, which each request must repeat
	cancel context.CancelCauseFunc

	result    chan countersign.Result
	delivered chan error
	failed    chan error

	// While it is paused.
	question question
	expiry   *time.Timer
}

// answer takes an old client's response. One that nobody waits for is dropped.
func (in *inputs) answer(session sessionKey, m wire.Message) {
	in.mu.Lock()
	defer in.mu.Unlock()
	id, _ := strictjson.Unquote(m.ID)
	key := requestKey{session, id}
	if waiting := in.asked[key]; waiting != nil {
		delete(in.asked, key)
		waiting <- m
	}
}

// askOld sends requests on the stream of an old client's call, one by one.
func (g *Gateway) askOld(ctx context.Context, q *request, requests strictjson.Members) (answers strictjson.Members, err error) {
	for _, request := range requests {
		answer, err := g.askOnce(ctx, q, wire.Fields(request.Value))
		if err != nil {
			return nil, err
		}
		answers = append(answers, strictjson.Member{Name: request.Name, Value: answer})
	}
	return answers, nil
}

func (g *Gateway) askOnce(ctx context.Context, q *request, request strictjson.Members) ([]byte, error) {
	in, key, response := &g.inputs, requestKey{q.session, rand.Text()}, make(chan wire.Message, 1)
	in.mu.Lock()
	if in.asked == nil {
		in.asked = map[requestKey]chan wire.Message{}
	}
	in.asked[key] = response
	in.mu.Unlock()
	defer func() {
		in.mu.Lock()
		defer in.mu.Unlock()
		delete(in.asked, key)
	}()
	id := wire.String(key.id)
	if err := q.send(wire.Message{ID: id, Method: request.Text("method"), Params: wire.Fields(request.Get("params"))}); err != nil {
		return nil, err
	}
	select {
	case m := <-response:
		if m.Error != nil {
			return nil, m.Error
		}
		return m.Result, nil
	case <-q.r.Context().Done():
		return nil, errNoStream
	case <-ctx.Done():
		_ = q.send(wire.Message{Method: wire.Canceled, Params: wire.With("requestId", id)}) // A courtesy.
		return nil, context.Cause(ctx)
	}
}

// askModern hands requests to whichever HTTP request now follows the call.
func (r *relay) askModern(ctx context.Context, requests strictjson.Members) (strictjson.Members, error) {
	if answers := r.takeEarlyAnswers(requests); answers != nil {
		return answers, nil
	}
	ask := question{requests, make(chan strictjson.Members, 1)}
	for questions := r.questions; ; {
		select {
		case questions <- ask:
			questions = nil
		case answers := <-ask.answers:
			return answers, nil
		case <-r.left:
			return nil, errors.New("the client has gone")
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// takeEarlyAnswers returns the answers that came with the first request, if they
// cover what is asked. A server never gets one that it did not ask for.
func (r *relay) takeEarlyAnswers(requests strictjson.Members) (answers strictjson.Members) {
	r.mu.Lock()
	early := r.early
	r.early = nil
	r.mu.Unlock()
	for _, request := range requests {
		if early.Get(request.Name) == nil {
			return nil
		}
		answers = append(answers, strictjson.Member{Name: request.Name, Value: early.Get(request.Name)})
	}
	return answers
}

func (q *request) answers() (strictjson.Members, error) {
	raw := q.Params.Get("inputResponses")
	if !wire.Present(raw) {
		return nil, nil
	}
	answers, err := strictjson.Reopen(raw)
	if err != nil || slices.ContainsFunc(answers, func(m strictjson.Member) bool { return m.Value[0] != '{' }) {
		return nil, wire.Errorf(wire.CodeInvalidParams, "inputResponses must be an object whose values are results")
	}
	return answers, nil
}

// converse makes or resumes a call for a modern client that can give input. It
// answers with the call's result, or returns an input_required one.
func (g *Gateway) converse(ctx context.Context, q *request, call countersign.Call, present presenter) (strictjson.Members, error) {
	answers, err := q.answers()
	if err != nil {
		return nil, err
	}
	var c *conversation
	if wire.Present(q.Params.Get("requestState")) {
		if c = g.inputs.resume(q.session.who, q.Params.Text("requestState"), digest(q)); c == nil {
			return nil, wire.Errorf(wire.CodeInvalidParams, "this requestState is unknown, used, expired, or from another call or node")
		}
		c.relay.attach(q)
		c.question.answers <- answers
	} else {
		c = g.begin(ctx, q, call, answers)
	}
	defer c.relay.detach(q)
	select {
	case result := <-c.result:
		c.delivered <- g.deliver(ctx, q, result, present)
		return nil, nil
	case err := <-c.failed:
		return nil, err
	case <-ctx.Done():
		c.cancel(context.Cause(ctx))
		return nil, context.Cause(ctx)
	case c.question = <-c.relay.questions:
	}
	requests := c.question.requests.Append(nil)
	c.digest = digest(q)
	c.relay.detach(q)
	state, err := g.inputs.pause(q.session.who, c)
	if err != nil {
		c.cancel(err)
		return nil, err
	}
	return wire.With("resultType", []byte(`"input_required"`)).Set("inputRequests", requests).Set("requestState", wire.String(state)), nil
}

func (g *Gateway) begin(ctx context.Context, q *request, call countersign.Call, early strictjson.Members) *conversation {
	c := &conversation{relay: g.newRelay(q, &call), result: make(chan countersign.Result), delivered: make(chan error, 1), failed: make(chan error, 1)}
	ctx, c.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	c.relay.questions, c.relay.left, c.relay.early = make(chan question), ctx.Done(), early
	call.Deliver = func(result countersign.Result) error {
		select {
		case c.result <- result:
			return <-c.delivered
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	go func() {
		defer c.cancel(nil)
		defer func() {
			// As net/http would, had the call stayed on its goroutine.
			if p := recover(); p != nil {
				c.failed <- fmt.Errorf("the call panicked: %v", p)
			}
		}()
		_, err := g.gate.Call(ctx, q.caller, call)
		// After a delivery nobody is left to read this. Without one, somebody may be.
		c.failed <- cmp.Or(err, errors.New("the call ended before its result could be sent; repeat it"))
	}()
	return c
}

func digest(q *request) [32]byte {
	// Clients encode the arguments afresh for each round.
	arguments, err := strictjson.Value(q.Params.Get("arguments"))
	if err != nil {
		arguments = string(q.Params.Get("arguments"))
	}
	return strictjson.Sum([]any{q.r.Header.Get(wire.HeaderRun), q.Method, q.Params.Text("name"), q.Params.Text("uri"), arguments})
}

// pause returns the requestState that resumes c. It is a random handle, which
// needs no signature: it means nothing to another caller or a second time.
func (in *inputs) pause(caller who, c *conversation) (string, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.drained {
		return "", countersign.ErrClosed
	}
	if len(in.paused[caller]) >= maxPaused {
		return "", fmt.Errorf("%d of this caller's calls already wait for input; answer them first", maxPaused)
	}
	if in.paused == nil {
		in.paused = map[who]map[string]*conversation{}
	}
	if in.paused[caller] == nil {
		in.paused[caller] = map[string]*conversation{}
	}
	state, digest := rand.Text(), c.digest
	in.paused[caller][state] = c
	c.expiry = time.AfterFunc(inputPatience, func() {
		if in.resume(caller, state, digest) != nil {
			c.cancel(errors.New("the client did not come back with its input"))
		}
	})
	return state, nil
}

func (in *inputs) resume(caller who, state string, digest [32]byte) *conversation {
	in.mu.Lock()
	defer in.mu.Unlock()
	c := in.paused[caller][state]
	if c == nil || c.digest != digest {
		return nil
	}
	c.expiry.Stop()
	if delete(in.paused[caller], state); len(in.paused[caller]) == 0 {
		delete(in.paused, caller)
	}
	return c
}

// drain gives up on the calls that wait for a client to come back.
func (in *inputs) drain() {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, paused := range in.paused {
		for _, c := range paused {
			c.expiry.Stop()
			c.cancel(countersign.ErrClosed)
		}
	}
	in.paused, in.drained = nil, true
}
