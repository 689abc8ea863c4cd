// Package wire reads and writes the Model Context Protocol's messages as raw
// JSON, so that what passes through keeps its unknown fields and exact numbers.
//
// The protocol has two eras. Up to 2025-11-25 ("old") a client opens a session
// with initialize, and a server may send requests of its own. From 2026-07-28
// ("modern") each request stands alone.
package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/countersign-dev/countersign/internal/strictjson"
)

// Protocol revisions.
const (
	Modern    = "2026-07-28"
	LatestOld = "2025-11-25"
	// Batching is the one revision that has batches.
	Batching = "2025-03-26"
)

// Versions returns every revision spoken here, newest first.
func Versions() []string {
	return []string{Modern, LatestOld, "2025-06-18", Batching, "2024-11-05"}
}

// IsOld reports whether version is a known revision of the old era.
func IsOld(version string) bool { return slices.Contains(Versions()[1:], version) }

// The largest message taken from a client, and from a server.
const (
	MaxRequest = 16 << 20
	MaxResult  = 64 << 20
)

// Keys of _meta that the protocol reserves.
const (
	MetaProgress     = "progressToken"
	MetaVersion      = "io.modelcontextprotocol/protocolVersion"
	MetaCapabilities = "io.modelcontextprotocol/clientCapabilities"
	MetaClientInfo   = "io.modelcontextprotocol/clientInfo"
	MetaServerInfo   = "io.modelcontextprotocol/serverInfo"
	MetaLogLevel     = "io.modelcontextprotocol/logLevel"
	MetaSubscription = "io.modelcontextprotocol/subscriptionId"
)

// Methods that more than one side of the gateway handles.
const (
	Initialize      = "initialize"
	Discover        = "server/discover"
	Listen          = "subscriptions/listen"
	CallTool        = "tools/call"
	GetPrompt       = "prompts/get"
	ReadResource    = "resources/read"
	Subscribe       = "resources/subscribe"
	Unsubscribe     = "resources/unsubscribe"
	SetLevel        = "logging/setLevel"
	Ping            = "ping"
	Initialized     = "notifications/initialized"
	Canceled        = "notifications/cancelled"
	Progress        = "notifications/progress"
	Log             = "notifications/message"
	Acknowledged    = "notifications/subscriptions/acknowledged"
	ResourceUpdated = "notifications/resources/updated"
)

// Error codes.
const (
	CodeParse             = -32700
	CodeInvalidRequest    = -32600
	CodeNoMethod          = -32601
	CodeInvalidParams     = -32602
	CodeInternal          = -32603
	CodeNoResource        = -32002 // old era only
	CodeHeaderMismatch    = -32020
	CodeMissingCapability = -32021
	CodeBadVersion        = -32022
	CodeURLElicitation    = -32042 // old era only
)

// An Error is the error member of a response.
type Error struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

// Errorf returns an Error without data.
func Errorf(code int, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return fmt.Sprintf("%s (MCP error %d)", e.Message, e.Code) }

// JSON returns the error as it is sent.
func (e *Error) JSON() []byte {
	m := strictjson.Members{{Name: "code", Value: fmt.Append(nil, e.Code)}, {Name: "message", Value: String(e.Message)}}
	if e.Data != nil {
		m = m.Set("data", e.Data)
	}
	return m.Append(nil)
}

// A Message is a request (Method and ID), a notification (Method alone) or a
// response (Result or Error). Its raw fields are well-formed JSON.
type Message struct {
	ID     []byte
	Method string
	Params strictjson.Members
	Result []byte
	Error  *Error
}

// Parse reads one message without copying it. Its error is an *Error, and the
// message then still has its ID if that could be read.
func Parse(data []byte) (Message, error) {
	members, err := strictjson.Split(data)
	if err != nil {
		if isArray(data) {
			return Message{}, Errorf(CodeInvalidRequest, "nothing ran: send one message at a time; only revision %s has batches, of 1 to %d", Batching, maxBatch)
		}
		return Message{}, Errorf(CodeParse, "%v", err)
	}
	m := Message{ID: members.Get("id"), Method: members.Text("method"), Result: members.Get("result")}
	if string(m.ID) == "null" && m.Method == "" {
		m.ID = nil
	}
	if m.ID != nil && !IsID(m.ID) {
		return Message{}, Errorf(CodeInvalidRequest, "id must be a number or a string of at most %d bytes", maxID)
	}
	if string(members.Get("jsonrpc")) != `"2.0"` {
		return m, Errorf(CodeInvalidRequest, `jsonrpc must be "2.0"`)
	}
	if params := members.Get("params"); Present(params) {
		if m.Params, err = strictjson.Reopen(params); err != nil {
			return m, Errorf(CodeInvalidParams, "params: %v", err)
		}
	}
	if raw := members.Get("error"); Present(raw) {
		if m.Error = new(Error); json.Unmarshal(raw, m.Error) != nil {
			m.Error = &Error{Code: CodeInternal, Message: string(raw)}
		}
	}
	if m.Method == "" && m.Result == nil && m.Error == nil {
		return m, Errorf(CodeInvalidRequest, "a message needs a method, a result or an error")
	}
	return m, nil
}

const maxBatch = 100

func isArray(data []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(data), []byte("[")) }

// Batch returns the messages of a batch, and nil for anything else.
func Batch(data []byte) [][]byte {
	if !isArray(data) {
		return nil
	}
	if messages, _ := strictjson.Elements(data); len(messages) <= maxBatch {
		return messages
	}
	return nil
}

// Each returns the messages of a batch, or else data itself.
func Each(data []byte) [][]byte {
	if messages := Batch(data); messages != nil {
		return messages
	}
	return [][]byte{data}
}

const maxID = 1024

// IsID reports whether raw can be a request's id or a progress token.
func IsID(raw []byte) bool {
	return len(raw) > 0 && len(raw) <= maxID && (raw[0] == '"' || raw[0] == '-' || '0' <= raw[0] && raw[0] <= '9')
}

// Failure returns a response that carries err. An error that is no *Error is
// reported as an internal one.
func Failure(id []byte, err error) Message {
	e, ok := errors.AsType[*Error](err)
	if !ok {
		e = Errorf(CodeInternal, "%v", err)
	}
	return Message{ID: id, Error: e}
}

// Encode returns the message as JSON, with room to append a newline.
func (m Message) Encode() []byte {
	size := 64 + len(m.ID) + len(m.Method) + len(m.Result)
	for _, p := range m.Params {
		size += len(p.Name) + len(p.Value) + len(`"":,`)
	}
	b := append(make([]byte, 0, size), `{"jsonrpc":"2.0"`...)
	if m.ID != nil {
		b = append(append(b, `,"id":`...), m.ID...)
	}
	switch {
	case m.Method != "":
		b = m.Params.Append(append(strictjson.Quote(append(b, `,"method":`...), m.Method), `,"params":`...))
	case m.Error != nil:
		b = append(append(b, `,"error":`...), m.Error.JSON()...)
	default:
		b = append(append(b, `,"result":`...), m.Result...)
	}
	return append(b, '}')
}

// Present reports whether raw is a value other than null.
func Present(raw []byte) bool { return len(raw) > 0 && string(raw) != "null" }

// String returns s as JSON.
func String(s string) []byte { return strictjson.Quote(make([]byte, 0, len(s)+2), s) }

// Fields opens well-formed JSON. What is not an object has no fields.
func Fields(raw []byte) strictjson.Members {
	if len(raw) == 0 {
		return nil
	}
	members, _ := strictjson.Reopen(raw)
	return members
}

// With returns an object that has one member. Set adds more.
func With(name string, value []byte) strictjson.Members {
	return strictjson.Members{{Name: name, Value: value}}
}

// OneLine returns JSON without line breaks, as stdio and event streams need it.
func OneLine(raw []byte) []byte {
	if bytes.IndexByte(raw, '\n') < 0 && bytes.IndexByte(raw, '\r') < 0 {
		return raw
	}
	return strictjson.Compact(raw)
}

// Severity ranks a log level from 0 (debug) upwards, and is -1 for any other word.
func Severity(level string) int {
	return slices.Index([]string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}, level)
}

// Identity returns the name and version that the gateway gives to its peers.
func Identity(version string) []byte {
	return With("name", String("countersign")).Set("version", String(version)).Append(nil)
}
