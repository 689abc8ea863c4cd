package loop

import (
	"slices"

	"github.com/countersign-dev/countersign"
)

// A Chat is the whole state of one conversation. Its zero value is a new chat,
// and it survives JSON. Only an [Agent] changes it, on one goroutine at a time.
type Chat struct {
	Run string `json:"run"`
	// System and Tools are fixed by the first message, and Messages only grows,
	// because a model's signed thinking is bound to all that came before it.
	System   string    `json:"system"`
	Tools    []Tool    `json:"tools"`
	Messages []Message `json:"messages"`
	// Transcript is the conversation as people see it.
	Transcript []Line `json:"transcript"`

	// Steps answer the calls of the last message, for as long as any is unanswered.
	Steps []Step `json:"steps,omitempty"`
	// News holds outcomes of earlier calls until the history can take a message.
	News []string `json:"news,omitempty"`
	// Due says that the model has yet to reply to the last message.
	Due bool `json:"due,omitzero"`
	// Turns counts the model's turns since the user last spoke.
	Turns int `json:"turns,omitzero"`
}

// A Step is the progress of one of the model's calls.
type Step struct {
	// Started is saved before the call is made, so that it is never made twice.
	Started bool `json:"started,omitzero"`
	// Call is the id that the gate gave it.
	Call   string      `json:"call,omitempty"`
	Result *ToolResult `json:"result,omitzero"`
}

// The further roles of a transcript.
const (
	// ToolRole is a call, in the gate's words.
	ToolRole Role = "tool"
	// Notice is the loop's own word, such as why it stopped.
	Notice Role = "notice"
)

// A Line is one entry of a transcript. A call's line follows the call's status.
type Line struct {
	Role   Role               `json:"role" enum:"user,assistant,tool,notice"`
	Text   string             `json:"text"`
	Tool   string             `json:"tool,omitempty"`
	Call   string             `json:"call,omitempty"`
	Status countersign.Status `json:"status,omitempty" enum:"ok,error,invalid,denied,blocked,pending,running,declined,expired,unknown"`
}

// Paused reports whether the chat cannot go on until a call has ended.
func (c *Chat) Paused() bool { return len(c.Steps) > 0 }

// Open returns the lines of the calls that were pending, running or blocked when
// the chat last saw them. Once one has changed, call [Agent.Resume].
func (c *Chat) Open() []Line {
	return slices.DeleteFunc(slices.Clone(c.Transcript), func(l Line) bool { return !open(l.Status) && l.Status != countersign.Blocked })
}

// Text returns the answer to the user's last message so far: the model's latest
// words, and any notice that followed them.
func (c *Chat) Text() (text string) {
	for _, line := range slices.Backward(c.Transcript) {
		if line.Role == ToolRole && c.Paused() {
			continue
		}
		if line.Role == User || line.Role == ToolRole {
			break
		}
		if text != "" {
			line.Text += "\n\n"
		}
		if text = line.Text + text; line.Role == Assistant {
			break
		}
	}
	return text
}

func (c *Chat) say(role Role, text string) {
	if text != "" {
		c.Transcript = append(c.Transcript, Line{Role: role, Text: text})
	}
}

// stop ends the model's turns until the user speaks again.
func (c *Chat) stop(why string) {
	c.Due = false
	c.say(Notice, why)
}

// note puts a call in the transcript, or brings its line up to date.
func (c *Chat) note(tool string, res countersign.Result) {
	i := slices.IndexFunc(c.Transcript, func(l Line) bool { return l.Call == res.ID })
	if i < 0 {
		i, c.Transcript = len(c.Transcript), append(c.Transcript, Line{Role: ToolRole, Tool: tool, Call: res.ID})
	}
	c.Transcript[i].Text, c.Transcript[i].Status = res.Message, res.Status
}

// size is about how many bytes a request for the chat has.
func (c *Chat) size() int {
	size := len(c.System)
	for _, t := range c.Tools {
		size += len(t.Name) + len(t.Description) + len(t.Schema)
	}
	for _, m := range c.Messages {
		written := len(m.Text)
		for _, use := range m.Uses {
			written += len(use.Name) + len(use.Input)
		}
		size += max(written, len(m.Raw))
		for _, result := range m.Results {
			size += len(result.Text)
		}
	}
	return size
}

// awaits reports whether the chat last saw a call pending or running.
func (c *Chat) awaits(call string) bool {
	return slices.ContainsFunc(c.Transcript, func(l Line) bool { return l.Call == call && open(l.Status) })
}
