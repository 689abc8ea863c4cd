package gateway

import (
	"net/http"

	"github.com/countersign-dev/countersign/internal/mcp/wire"
)

// takeBatch takes messages in turn, and answers them on one stream.
func (g *Gateway) takeBatch(q *request, messages [][]byte) {
	if q.session.id != "" && !g.joinSession(q) {
		return
	}
	if !q.canStream() {
		q.fail(http.StatusNotAcceptable, nil, wire.Errorf(wire.CodeInvalidRequest, "nothing ran: a batch needs Accept: %s", wire.Accept))
		return
	}
	for _, message := range messages {
		if q.r.Context().Err() != nil {
			return
		}
		one := &request{reply: reply{w: q.w, r: q.r, batched: true, streaming: q.streaming}, caller: q.caller, session: q.session, run: q.run}
		g.take(one, message)
		one.end()
		q.streaming = one.streaming
	}
}
