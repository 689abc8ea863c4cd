package main

import (
	"bytes"
	"fmt"
	"net/http"
	"strconv"
	"sync"
)

const protocol = "2025-06-18"

// echo is an MCP server whose tools return their argument `text`. It finds
// members by searching, so that it costs little beside what is measured; that
// is sound only because the benchmark writes the arguments.
type echo struct{ buffers sync.Pool }

type echoBuffers struct {
	request bytes.Buffer
	reply   []byte
}

func (e *echo) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	buf, ok := e.buffers.Get().(*echoBuffers)
	if !ok {
		buf = new(echoBuffers)
	}
	defer e.buffers.Put(buf)
	buf.request.Reset()
	if _, err := buf.request.ReadFrom(r.Body); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if buf.reply = e.answer(buf.reply[:0], buf.request.Bytes()); len(buf.reply) == 0 {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(buf.reply)))
	_, _ = w.Write(buf.reply)
}

// answer appends the reply to a request, and nothing for a notification.
func (e *echo) answer(out, request []byte) []byte {
	id := member(request, "id")
	if id == nil {
		return out
	}
	out = fmt.Appendf(out, `{"jsonrpc":"2.0","id":%s,`, id)
	switch string(member(request, "method")) {
	case `"tools/call"`:
		out = append(out, `"result":{"content":[{"type":"text","text":`...)
		return append(append(out, member(request, "text")...), `}]}}`...)
	case `"initialize"`:
		return append(out, `"result":{"protocolVersion":"`+protocol+`","capabilities":{"tools":{}},"serverInfo":{"name":"echo","version":"1"}}}`...)
	case `"tools/list"`:
		out = append(out, `"result":{"tools":[`...)
		for _, name := range []string{"read", "write", "send"} {
			out = fmt.Appendf(out, `{"name":%q,"description":"Returns its text.","inputSchema":%s},`, name, echoSchema)
		}
		return append(out[:len(out)-1], `]}}`...)
	}
	return append(out, `"error":{"code":-32601,"message":"no such method"}}`...)
}

const echoSchema = `{"type":"object","properties":{"text":{"type":"string"},"to":{"type":"string"}},"required":["text"],"additionalProperties":false}`

// member returns the first member of this name, at any depth, if it is a
// string or a number.
func member(message []byte, name string) []byte {
	_, rest, found := bytes.Cut(message, []byte(`"`+name+`":`))
	if !found || len(rest) == 0 {
		return nil
	}
	if rest[0] != '"' {
		return rest[:max(0, bytes.IndexAny(rest, ",}"))]
	}
	for end := 1; ; end++ {
		next := bytes.IndexByte(rest[end:], '"')
		if next < 0 {
			return nil
		}
		end += next
		if backslashes := end - len(bytes.TrimRight(rest[:end], `\`)); backslashes%2 == 0 {
			return rest[:end+1]
		}
	}
}
