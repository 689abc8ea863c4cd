package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/countersign-dev/countersign/internal/strictjson"
)

const (
	protocol = "2025-06-18"
	// ownTools is how many tools the echo server has besides spare ones.
	ownTools = 8
)

// echo is an MCP server whose tools return what they are given. It finds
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
	spare, _ := strconv.Atoi(r.URL.Query().Get("spare"))
	if buf.reply = answer(buf.reply[:0], buf.request.Bytes(), spare); len(buf.reply) == 0 {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	if r.URL.Query().Has("sse") {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "event: message\ndata: %s\n\n", buf.reply)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(buf.reply)))
	_, _ = w.Write(buf.reply)
}

// serveLines is the echo server on stdio.
func serveLines(in io.Reader, out io.Writer) error {
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, 64<<20)
	for lines.Scan() {
		if reply := answer(nil, lines.Bytes(), 0); len(reply) > 0 {
			if _, err := out.Write(append(reply, '\n')); err != nil {
				return err
			}
		}
	}
	return lines.Err()
}

// answer appends the reply to a request, and nothing for a notification. The
// list of tools is padded with spare ones.
func answer(out, request []byte, spare int) []byte {
	id := member(request, "id")
	if id == nil {
		return out
	}
	out = fmt.Appendf(out, `{"jsonrpc":"2.0","id":%s,`, id)
	switch string(member(request, "method")) {
	case `"tools/call"`:
		return append(result(append(out, `"result":`...), request), '}')
	case `"initialize"`:
		return append(out, `"result":{"protocolVersion":"`+protocol+`","capabilities":{"tools":{}},"serverInfo":{"name":"echo","version":"1"}}}`...)
	case `"tools/list"`:
		out = append(out, `"result":{"tools":[{"name":"mirror","inputSchema":`+mirrorSchema+`}`...)
		names := []string{"read", "write", "send", "fetch", "page", "link", "replace"}
		for i := range spare {
			names = append(names, fmt.Sprint("spare_", i))
		}
		for _, name := range names {
			out = fmt.Appendf(out, `,{"name":%q,"description":"The tool %[1]s returns text.","inputSchema":`+echoSchema+`}`, name)
		}
		return append(out, `]}}`...)
	}
	return append(out, `"error":{"code":-32601,"message":"no such method"}}`...)
}

// result appends what a tool returns: for mirror its arguments, for page as
// much text as its argument says, for link a link, and for the others their
// argument.
func result(out, request []byte) []byte {
	const opening, closing = `{"content":[{"type":"text","text":`, `}]}`
	switch string(member(request, "name")) {
	case `"mirror"`:
		message, _ := strictjson.Reopen(request)
		params, _ := strictjson.Reopen(message.Get("params"))
		return append(out, params.Get("arguments")...)
	case `"link"`:
		return fmt.Appendf(out, opening+`"The story is at https://news.example/%s today."`+closing, text(request, "text"))
	case `"page"`:
		size, _ := strconv.Atoi(strings.Trim(string(member(request, "text")), `"`))
		return fmt.Appendf(out, opening+`"%s"`+closing, page(size))
	}
	return append(append(append(out, opening...), member(request, "text")...), closing...)
}

// page returns the lines that the tool of that name does, escaped for JSON.
func page(size int) []byte {
	var text []byte
	words, r := strings.Fields(vocabulary), rand.New(rand.NewPCG(1, uint64(size)))
	for len(text) < size {
		for range 10 {
			text = append(append(text, words[r.IntN(len(words))]...), ' ')
		}
		text = append(text, `\n`...)
	}
	return text
}

const (
	echoSchema = `{"type":"object","properties":{"text":{"type":"string"},"to":{"type":"string"},"for_%[1]s":{"type":"integer"}},` +
		`"required":["text"],"additionalProperties":false}`
	mirrorSchema = `{"type":"object","properties":{"structuredContent":{"type":"object","additionalProperties":true},` +
		`"content":{"type":"array","items":{"type":"object","properties":{"type":{"enum":["text","image"]}},"required":["type"],"additionalProperties":true}}}}`
)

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
