package faults

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"
)

// worldVariable makes the test binary a stdio server that records to this file.
const worldVariable = "COUNTERSIGN_TEST_WORLD"

func TestMain(m *testing.M) {
	if record := os.Getenv(worldVariable); record != "" {
		world(record).serveStdio()
		return
	}
	os.Exit(m.Run())
}

// A world is an MCP server, named by the file in which it notes the argument n
// of each call that reaches it. The argument do says how it then behaves.
type world string

// runs counts the calls that have arrived, by n.
func (w world) runs() map[string]int {
	data, _ := os.ReadFile(string(w))
	counts := map[string]int{}
	for n := range strings.FieldsSeq(string(data)) {
		counts[n]++
	}
	return counts
}

func (w world) note(n string) {
	file, err := os.OpenFile(string(w), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err == nil {
		defer file.Close()
		_, err = file.WriteString(n + "\n")
	}
	if err != nil {
		panic(err)
	}
}

// release lets the calls that were told to wait go on.
func (w world) release() { (w + ".released").note("") }

const (
	floodSize = 20_000
	bigSize   = 12 << 20 // more than a socket's buffers take
)

// answer handles one message. A server ends abruptly with die.
func (w world) answer(ctx context.Context, m gjson.Result, send func(string), die func()) {
	respond := func(member string) { send(`{"jsonrpc":"2.0","id":` + m.Get("id").Raw + `,` + member + `}`) }
	switch m.Get("method").Str {
	case "initialize":
		respond(`"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}}}`)
		return
	case "tools/list":
		const rest = `","inputSchema":{"type":"object","additionalProperties":true}}`
		respond(`"result":{"tools":[{"name":"` + strings.Join([]string{"look", "page", "save", "hasty", "erase"}, rest+`,{"name":"`) + rest + `]}`)
		return
	case "tools/call":
	default:
		respond(`"error":{"code":-32601,"message":"no such method"}`)
		return
	}
	text := m.Get("params.arguments.n").Str
	w.note(text)
	switch m.Get("params.arguments.do").Str {
	case "dawdle":
		time.Sleep(5 * time.Millisecond)
	case "wait":
		for _, err := os.Stat(string(w) + ".released"); err != nil && ctx.Err() == nil; _, err = os.Stat(string(w) + ".released") {
			time.Sleep(10 * time.Millisecond)
		}
	case "hang":
		<-ctx.Done()
		return
	case "die":
		die()
	case "garbage":
		send("<html>\x00\xff")
		send(`{"jsonrpc":"2.0","id":` + m.Get("id").Raw + `,"result":{"content":[`)
		return
	case "misshapen":
		respond(`"result":[]`)
		return
	case "stranger":
		send(`{"jsonrpc":"2.0","id":987654321,"result":{"content":[]}}`)
		return
	case "deep":
		respond(`"result":{"content":` + strings.Repeat("[", 100_000) + strings.Repeat("]", 100_000) + `}`)
		return
	case "chatter":
		for i := range floodSize {
			send(fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"error","data":"%d"}}`, i))
			send(`{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`)
		}
	case "pings":
		for i := range floodSize {
			send(fmt.Sprintf(`{"jsonrpc":"2.0","id":"p%d","method":"ping"}`, i))
		}
	case "blocks":
		respond(`"result":{"content":[` + strings.Repeat("{},", 5<<20) + `{}]}`)
		return
	case "huge":
		text += strings.Repeat(" ", 64<<20)
	case "big":
		text += strings.Repeat(" ", bigSize)
	}
	respond(`"result":{"content":[{"type":"text","text":"did ` + text + `"}]}`)
}

func isRequest(m gjson.Result) bool { return m.Get("id").Exists() && m.Get("method").Exists() }

func (w world) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	m := gjson.ParseBytes(body)
	switch {
	case err != nil || r.Method != http.MethodPost:
		out.WriteHeader(http.StatusMethodNotAllowed)
	case !isRequest(m):
		out.WriteHeader(http.StatusAccepted)
	default:
		out.Header().Set("Content-Type", "text/event-stream")
		w.answer(r.Context(), m, func(message string) { _, _ = io.WriteString(out, "data: "+message+"\n\n") }, func() { panic(http.ErrAbortHandler) })
	}
}

func (w world) serveStdio() {
	var writing sync.Mutex
	send := func(message string) {
		writing.Lock()
		defer writing.Unlock()
		fmt.Println(message)
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if m := gjson.Parse(lines.Text()); isRequest(m) {
			go w.answer(context.Background(), m, send, func() { os.Exit(1) })
		}
	}
}
