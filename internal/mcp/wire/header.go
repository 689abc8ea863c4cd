package wire

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/countersign-dev/countersign/internal/strictjson"
)

// HTTP headers, in canonical form.
const (
	HeaderVersion = "Mcp-Protocol-Version"
	HeaderSession = "Mcp-Session-Id"
	HeaderMethod  = "Mcp-Method"
	HeaderName    = "Mcp-Name"

	// HeaderRun names the run of a call.
	HeaderRun = "Countersign-Run"
	// HeaderServer narrows the lists to one server's. It is a view, not a guard.
	HeaderServer = "Countersign-Server"
	// HeaderBridge names the stdio client behind a request. Such a client has no
	// stream to close when it cancels, and no headers to repeat arguments in.
	HeaderBridge = "Countersign-Bridge"

	// Accept is the Accept header of every POST.
	Accept = "application/json, text/event-stream"
)

const encodedPrefix, encodedSuffix = "=?base64?", "?="

// EncodeHeader makes any text safe as a header's value.
func EncodeHeader(text string) string {
	plain := strings.TrimSpace(text) == text && !strings.HasPrefix(text, encodedPrefix) &&
		!strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
	if plain {
		return text
	}
	return encodedPrefix + base64.StdEncoding.EncodeToString([]byte(text)) + encodedSuffix
}

func decodeHeader(value string) (string, bool) {
	inner, ok := strings.CutPrefix(value, encodedPrefix)
	if ok {
		inner, ok = strings.CutSuffix(inner, encodedSuffix)
	}
	if !ok {
		return value, true
	}
	text, err := base64.StdEncoding.DecodeString(inner)
	return string(text), err == nil
}

// A Mirror is an argument that a tool's schema asks to have repeated in a header.
type Mirror struct {
	header string
	path   []string
}

// Mirrors finds the x-mcp-header annotations of an input schema. It leaves out
// those that no client could honor.
func Mirrors(schema []byte) []Mirror {
	var found []Mirror
	var walk func(schema []byte, path []string)
	walk = func(schema []byte, path []string) {
		for _, property := range Fields(Fields(schema).Get("properties")) {
			path := append(slices.Clip(path), property.Name)
			if name := Fields(property.Value).Text("x-mcp-header"); isToken(name) {
				found = append(found, Mirror{http.CanonicalHeaderKey("Mcp-Param-" + name), path})
			}
			if len(path) < strictjson.MaxDepth {
				walk(property.Value, path)
			}
		}
	}
	walk(schema, nil)
	return found
}

func isToken(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool {
		return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
	})
}

// A mirrored is the value that one header must have.
type mirrored struct {
	header, text string
	number       bool
}

func mirror(m Message, mirrors []Mirror) []mirrored {
	values := append(make([]mirrored, 0, 2), mirrored{header: HeaderMethod, text: m.Method})
	switch m.Method {
	case CallTool, GetPrompt:
		values = append(values, mirrored{header: HeaderName, text: m.Params.Text("name")})
	case ReadResource:
		values = append(values, mirrored{header: HeaderName, text: m.Params.Text("uri")})
	}
	for _, mirror := range mirrors {
		raw := m.Params.Get("arguments")
		for _, name := range mirror.path {
			raw = Fields(raw).Get(name)
		}
		if text, ok := strictjson.Unquote(raw); ok {
			values = append(values, mirrored{header: mirror.header, text: text})
		} else if Present(raw) && raw[0] != '{' && raw[0] != '[' {
			values = append(values, mirrored{header: mirror.header, text: decimal(string(raw)), number: true})
		}
	}
	return values
}

// decimal spells 42.0 and 4.2e1 as 42, and leaves all else alone.
func decimal(s string) string {
	if f, err := strconv.ParseFloat(s, 64); err == nil && strings.ContainsAny(s, ".eE") {
		return strconv.FormatFloat(f, 'f', -1, 64)
	}
	return s
}

// SetHeaders adds the headers that repeat parts of a modern request.
func SetHeaders(h http.Header, m Message, mirrors []Mirror) {
	for _, v := range mirror(m, mirrors) {
		h[v.header] = []string{EncodeHeader(v.text)}
	}
}

// CheckHeaders returns an *Error unless a modern request's headers agree with
// its body.
func CheckHeaders(h http.Header, m Message, mirrors []Mirror) error {
	values := mirror(m, mirrors)
	for _, v := range values {
		if len(h[v.header]) != 1 {
			return mismatch("send the header %s once, with the value that the body has", v.header)
		}
		text, ok := decodeHeader(h[v.header][0])
		if v.number {
			text = decimal(text)
		}
		if !ok || text != v.text {
			return mismatch("the header %s differs from the body", v.header)
		}
	}
	for _, mirror := range mirrors {
		if h[mirror.header] != nil && !slices.ContainsFunc(values, func(v mirrored) bool { return v.header == mirror.header }) {
			return mismatch("the header %s has no counterpart in the body", mirror.header)
		}
	}
	return nil
}

func mismatch(format, header string) error {
	return &Error{Code: CodeHeaderMismatch, Message: "header mismatch: " + fmt.Sprintf(format, header)}
}
