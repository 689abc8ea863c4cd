package wire_test

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/countersign-dev/countersign/internal/mcp/wire"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

func FuzzAMessageSurvivesEncoding(f *testing.F) {
	for _, seed := range []string{
		`{"jsonrpc":"2.0","id":9007199254740993,"method":"m","params":{"a":[1,{"b":"}"}],"_meta":{}}}`,
		"{\"jsonrpc\":\"2.0\",\r\n\"id\":\"a\",\"result\":{\n\"x\":1.10}}", `{"jsonrpc":"2.0","id":null,"error":"text"}`,
		`{"jsonrpc":"2.0","id":1,"error":{"code":1,"message":"m","data":[1]}}`, `[]`, `{"id":{}}`,
		"{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\r}}",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := wire.Parse(data)
		if err != nil {
			if _, err := wire.Parse(wire.Failure(m.ID, err).Encode()); err != nil {
				t.Errorf("the refusal of %q is malformed: %v", data, err)
			}
			return
		}
		line := wire.OneLine(m.Encode())
		again, err := wire.Parse(line)
		if err != nil || bytes.ContainsAny(line, "\r\n") || !bytes.Equal(strictjson.Compact(again.Encode()), strictjson.Compact(line)) {
			t.Errorf("%q became %q: %v", data, line, err)
		}
	})
}

func FuzzAnyTextSurvivesAHeader(f *testing.F) {
	for _, seed := range []string{"plain", "Hello, 世界", " padded ", "a\r\nb: c", "=?base64?literal?=", ""} {
		f.Add(seed)
	}
	mirrors := wire.Mirrors([]byte(`{"properties":{"a":{"properties":{"b":{"x-mcp-header":"B"}}},"c":{"x-mcp-header":"no good"}}}`))
	f.Fuzz(func(t *testing.T, text string) {
		call := func(text string) wire.Message {
			arguments := wire.With("a", wire.With("b", wire.String(text)).Append(nil)).Set("c", []byte("1"))
			return wire.Message{Method: wire.CallTool, Params: wire.With("name", wire.String("t")).Set("arguments", arguments.Append(nil))}
		}
		h := http.Header{}
		wire.SetHeaders(h, call(text), mirrors)
		if value := h.Get("Mcp-Param-B"); len(h) != 3 || strings.ContainsAny(value, "\r\n\x00") || strings.TrimSpace(value) != value {
			t.Errorf("%q gave the headers %q", text, h)
		}
		if same, other := wire.CheckHeaders(h, call(text), mirrors), wire.CheckHeaders(h, call(text+"x"), mirrors); same != nil || other == nil {
			t.Errorf("%q: its own body gave %v, and another %v", text, same, other)
		}
	})
}

func TestEventsAreReadAsServersWriteThem(t *testing.T) {
	events := wire.NewEvents(strings.NewReader(": hello\r\n\r\nid: 1\nretry: 250\ndata:\n\nevent: message\r\ndata: {\"a\":\r\ndata:1}\r\n\r\nid: 2\ndata: cut off"))
	data, err := events.Next()
	if string(data) != "{\"a\":\n1}" || err != nil || events.LastID != "1" || events.Retry != 250*time.Millisecond {
		t.Errorf("Next = %q, %v, after %q and %v", data, err, events.LastID, events.Retry)
	}
	if data, err := events.Next(); !errors.Is(err, io.EOF) || events.LastID != "1" {
		t.Errorf("an unfinished event gave %q, %v, and resumes after %q", data, err, events.LastID)
	}
}

func FuzzEventsKeepTheirData(f *testing.F) {
	f.Add("{}", "id: 1\n: x")
	f.Fuzz(func(t *testing.T, data, noise string) {
		if strings.ContainsAny(data, "\r\n") || strings.TrimSpace(data) == "" {
			return
		}
		events := wire.NewEvents(strings.NewReader("data: " + data + "\n\n" + noise))
		got, err := events.Next()
		for rest := err; rest == nil; {
			_, rest = events.Next()
		}
		if string(got) != data || err != nil {
			t.Errorf("Next = %q, %v; want %q", got, err, data)
		}
	})
}

func TestAnOverlongLineIsSkipped(t *testing.T) {
	long := strings.Repeat("x", 90)
	r := bufio.NewReaderSize(strings.NewReader(long+"\r\n"+long+long+"\nlast"), 16)
	var got []string
	for {
		line, err := wire.ReadLine(r, 100)
		if errors.Is(err, wire.ErrTooLarge) {
			line = []byte("too large")
		} else if err != nil {
			break
		}
		got = append(got, string(line))
	}
	if want := []string{long, "too large", "last"}; !reflect.DeepEqual(got, want) {
		t.Errorf("lines = %q, want %q", got, want)
	}
}

func TestABodyOverTheLimitIsRefused(t *testing.T) {
	for _, length := range []int64{5, -1} {
		_, over := wire.ReadBody(strings.NewReader("12345"), length, 4)
		data, err := wire.ReadBody(strings.NewReader("12345"), length, 5)
		if !errors.Is(over, wire.ErrTooLarge) || err != nil || string(data) != "12345" {
			t.Errorf("length %d: over the limit %v, at it %q, %v", length, over, data, err)
		}
	}
}

func TestWhatHasNoEndOrNoMeaningIsRefused(t *testing.T) {
	for _, message := range []string{`{"jsonrpc":"2.0","id":1}`, `{"jsonrpc":"2.0","method":"m","id":"` + strings.Repeat("x", 1024) + `"}`} {
		if _, err := wire.Parse([]byte(message)); err == nil {
			t.Errorf("%.60s was accepted", message)
		}
	}
	line := "data: " + strings.Repeat("x", wire.MaxResult/64) + "\n"
	var lines []io.Reader
	for range 65 {
		lines = append(lines, strings.NewReader(line))
	}
	if _, err := wire.NewEvents(io.MultiReader(lines...)).Next(); !errors.Is(err, wire.ErrTooLarge) {
		t.Errorf("an endless event gave %v", err)
	}
	r := strings.NewReader(line)
	allocations := testing.AllocsPerRun(1, func() { r.Reset(line); _, _ = wire.ReadLine(bufio.NewReader(r), 100) })
	if allocations > 50 {
		t.Errorf("%v parts of an overlong line were kept", allocations)
	}
}

func TestAHeaderCannotSayWhatTheBodyDoesNot(t *testing.T) {
	mirrors := wire.Mirrors([]byte(`{"properties":{"n":{"x-mcp-header":"N"},"a":{"x-mcp-header":"a:b"},"b":{"x-mcp-header":"é"}}}`))
	for _, c := range []struct {
		arguments, header string
		agree             bool
	}{{`{"n":4.2e1,"a":"x","b":"x"}`, "42.0", true}, {`{"n":42}`, "43", false}, {`{}`, "42", false}, {`{"n":""}`, "=?base64?!?=", false}} {
		m := wire.Message{Method: "m", Params: wire.With("arguments", []byte(c.arguments))}
		if err := wire.CheckHeaders(http.Header{wire.HeaderMethod: {"m"}, "Mcp-Param-N": {c.header}}, m, mirrors); (err == nil) != c.agree {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
