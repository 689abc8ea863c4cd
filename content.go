package countersign

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/countersign-dev/countersign/internal/strictjson"
)

// outcomeOf turns what a tool returned into a status and an MCP result.
func outcomeOf(out Output, failure error, write bool) (Status, []byte) {
	if failure == nil {
		result, failed, err := out.encode()
		switch {
		case err != nil:
			failure = fmt.Errorf("its result cannot be used: %w", err)
		case failed:
			return Error, result
		default:
			return OK, result
		}
	}
	if write && !errors.Is(failure, ErrNotStarted) {
		return Unknown, textResult(failure.Error(), true)
	}
	return Error, textResult(failure.Error(), true)
}

func (out Output) encode() (result []byte, failed bool, err error) {
	if len(out.Result)+len(out.Text) > maxOutputBytes {
		return nil, false, fmt.Errorf("it is over the limit of %d MiB; ask for less", maxOutputBytes>>20)
	}
	if out.Result != nil {
		members, err := strictjson.Split(out.Result)
		// Blocks that cannot be opened could not be marked. Counting commas spares a pass.
		if content := members.Get("content"); bytes.Count(content, []byte(",")) >= strictjson.MaxEntries {
			_, err = strictjson.Elements(content)
		}
		return out.Result, out.Failed || string(members.Get("isError")) == "true", err
	}
	if out.Data == nil {
		return textResult(out.Text, out.Failed), out.Failed, nil
	}
	data, err := encode(out.Data)
	if err != nil {
		return nil, false, err
	}
	if out.Text == "" {
		out.Text = string(data)
	}
	result = textResult(out.Text, out.Failed)
	// Before 2026-07-28, MCP's structured content must be an object.
	if data[0] == '{' {
		result = slices.Concat(result[:len(result)-1], []byte(`,"structuredContent":`), data, []byte("}"))
	}
	return result, out.Failed, nil
}

func textBlock(dst []byte, text string) []byte {
	return append(strictjson.Quote(append(dst, `{"type":"text","text":`...), text), '}')
}

func textResult(text string, failed bool) []byte {
	result := append(textBlock(append(make([]byte, 0, len(text)+80), `{"content":[`...), text), ']')
	if failed {
		result = append(result, `,"isError":true`...)
	}
	return append(result, '}')
}

// withNotice adds the gate's own words to a result, after the tool's.
func withNotice(result []byte, notice string) []byte {
	members, _ := strictjson.Reopen(result)
	blocks, _ := strictjson.Elements(members.Get("content"))
	return members.Set("content", strictjson.Array(nil, append(blocks, textBlock(nil, notice)))).Append(nil)
}

// resultText returns a result's text blocks, or if it has none, its JSON.
func resultText(result []byte) string {
	members, _ := strictjson.Reopen(result)
	blocks, _ := strictjson.Elements(members.Get("content"))
	var texts []string
	for _, block := range blocks {
		if fields, _ := strictjson.Reopen(block); fields.Text("type") == "text" {
			texts = append(texts, fields.Text("text"))
		}
	}
	if structured := members.Get("structuredContent"); texts == nil && structured != nil {
		return string(structured)
	} else if texts == nil {
		return string(result)
	}
	return strings.Join(texts, "\n")
}

// resultValue returns what CEL sees of a result: its structured content, or its
// text as JSON, or its text.
func resultValue(result []byte) any {
	members, _ := strictjson.Reopen(result)
	if value, err := strictjson.Value(members.Get("structuredContent")); err == nil {
		return value
	}
	text := resultText(result)
	if value, err := strictjson.Value([]byte(text)); err == nil {
		return value
	}
	return text
}

// encode is json.Marshal without the escapes meant for HTML.
func encode(value any) ([]byte, error) {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n")), err
}

// pretty lays out a decoded JSON value with sorted keys, for a diff.
func pretty(value any) string {
	compact, _ := encode(value) // a decoded value always encodes
	var buf bytes.Buffer
	_ = json.Indent(&buf, compact, "", "  ")
	return buf.String() + "\n"
}

// scalars returns the short values of an object, by key, to name its target.
func scalars(object map[string]any) []string {
	var values []string
	for _, key := range slices.Sorted(maps.Keys(object)) {
		switch value := object[key].(type) {
		case string, json.Number:
			values = append(values, strings.Join(strings.Fields(fmt.Sprintf("%.200s", value)), " "))
		}
	}
	if values == nil {
		return []string{"target"}
	}
	return values
}
