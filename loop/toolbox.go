package loop

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/countersign-dev/countersign"
	"github.com/countersign-dev/countersign/internal/strictjson"
)

const (
	// maxName is the longest tool name that every model API accepts.
	maxName = 64
	// maxResult is as much of a result's text as a model is given.
	maxResult = 128 << 10

	heldBack = "Nothing ran. An earlier call of this turn has not ended, and this one may depend on it. " +
		"Make it again if it does not, or once that call has ended."
)

// A Toolbox is a gate as one conversation's model sees it. Packages anthropic
// and openai put it into the types of those SDKs.
type Toolbox struct {
	Gate *countersign.Gate
	// Caller needs the Agent role.
	Caller countersign.Caller
	// Run is an id from [countersign.Gate.OpenRun], or empty for the caller's
	// standing run.
	Run string
	// Hold is how long a call waits for a person before the model is told that
	// it is pending.
	Hold time.Duration
}

// Tools lists the tools that the gate runs for the caller. A name that a model
// API would refuse is replaced by a stable alias.
func (b Toolbox) Tools() []Tool {
	var tools []Tool
	infos := b.Gate.Tools(b.Caller)
	for _, info := range infos {
		if name := alias(info.Name); !info.Hosted && resolve(infos, name).Name == info.Name {
			tools = append(tools, offer(name, info))
		}
	}
	return tools
}

// offer moves the keywords that model APIs refuse at the top of a schema into the
// description, since one such tool would fail every request. The gate still
// enforces the whole schema.
func offer(name string, info countersign.ToolInfo) Tool {
	schema, _ := strictjson.Split(info.InputSchema) // The gate has compiled it.
	var moved strictjson.Members
	for _, keyword := range []string{"oneOf", "anyOf", "allOf", "enum", "not"} {
		if value := schema.Get(keyword); value != nil {
			schema, moved = schema.Delete(keyword), moved.Set(keyword, value)
		}
	}
	if moved != nil {
		info.Description += "\nThe arguments must also satisfy this schema: " + string(moved.Append(nil))
	}
	if schema.Get("properties") == nil {
		schema = schema.Set("properties", []byte("{}"))
	}
	return Tool{Name: name, Description: info.Description, Schema: schema.Set("type", []byte(`"object"`)).Append(nil)}
}

func alias(name string) string {
	plain := strings.Map(func(r rune) rune {
		if r == '-' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' {
			return r
		}
		return '_'
	}, name)
	if plain == name && len(name) <= maxName {
		return name
	}
	return fmt.Sprintf("%.*s_%.5x", maxName-11, plain, sha256.Sum256([]byte(name)))
}

// resolve returns the tool that a model means. An alias wins, so that no tool
// can take another's calls by being named as its alias.
func resolve(infos []countersign.ToolInfo, name string) countersign.ToolInfo {
	found := countersign.ToolInfo{Name: name}
	for _, info := range infos {
		if info.Name == name {
			found = info
		} else if alias(info.Name) == name {
			return info
		}
	}
	return found
}

// Answer takes a reply's calls through the gate, in order, and returns exactly
// one result for each. Unless stop is StopToolUse none is made, since it may
// have been cut off. No write is made behind a call that has not ended. The
// results are complete even if the gate fails, which the error then reports.
func (b Toolbox) Answer(ctx context.Context, stop Stop, uses []ToolUse) ([]ToolResult, error) {
	var (
		results []ToolResult
		failure error
		behind  bool
	)
	infos := b.Gate.Tools(b.Caller)
	for _, use := range uses {
		tool := resolve(infos, use.Name)
		result := ToolResult{ID: use.ID, IsError: true}
		switch {
		case stop != StopToolUse:
			result.Text = notAsked(stop)
		case failure != nil:
			result.Text = "Nothing ran, because the gate failed on an earlier call."
		case tool.Hosted:
			result.Text = notOffered
		case behind && tool.Risk != countersign.Read && !b.asks(tool, use):
			result.Text = heldBack
		default:
			res, err := b.Gate.Call(ctx, b.Caller, b.call(tool, use, behind && tool.Risk != countersign.Read))
			if errors.Is(err, countersign.ErrBehind) {
				result.Text = heldBack
				break
			}
			if failure = err; err != nil {
				result.Text = "The gate failed, so this call has no result. Tell the user."
				break
			}
			result, behind = resultOf(use.ID, res), behind || open(res.Status)
		}
		results = append(results, result)
	}
	return results, failure
}

const notOffered = "Nothing ran. That tool is not available in this conversation."

func notAsked(stop Stop) string {
	return fmt.Sprintf("Nothing ran. Your reply ended with %q, so this call may be incomplete.", stop)
}

func (b Toolbox) call(tool countersign.ToolInfo, use ToolUse, behind bool) countersign.Call {
	return countersign.Call{Run: b.Run, Tool: tool.Name, Arguments: json.RawMessage(use.Input), Hold: b.Hold, Behind: behind}
}

// asks reports whether the policy puts a call to a person. Such a call need not
// queue behind another, so that the person sees both at once. A grant may yet
// cover it, which only the call itself shows.
func (b Toolbox) asks(tool countersign.ToolInfo, use ToolUse) bool {
	return b.Gate.Explain(b.Caller, b.call(tool, use, false), countersign.Situation{}).Status == countersign.Pending
}

// open reports whether a call has yet to end.
func open(status countersign.Status) bool {
	return slices.Contains([]countersign.Status{countersign.Pending, countersign.Running}, status)
}

func resultOf(id string, res countersign.Result) ToolResult {
	text := res.Text()
	if over := len(text) - maxResult; over > 0 {
		// The end is kept, as it closes the boundary around untrusted text.
		const tail = 2 << 10
		text = strings.ToValidUTF8(fmt.Sprintf("%s\n[%d bytes are left out here. Ask for less at a time.]\n%s",
			text[:maxResult-tail], over, text[len(text)-tail:]), "")
	}
	if strings.TrimSpace(text) == "" {
		text = res.Message
	}
	return ToolResult{ID: id, Text: text, IsError: res.Status != countersign.OK}
}
